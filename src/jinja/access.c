/* Attributes, items and slices, by the rules of Jinja's sandbox. */
#include "jinja/builtin.h"

static rp_value missing(rp_value key) {
    if (key.kind != RP_VALUE_STRING) return RP_UNDEFINED;
    key.kind = RP_VALUE_UNDEFINED;
    key.flavor = RP_FLAVOR_PLAIN;
    return key;
}

static rp_value bind(rp_heap *heap, const rp_builtin *method, rp_value receiver) {
    rp_value function = rp_container_new(heap, RP_VALUE_FUNCTION, RP_FLAVOR_PLAIN);
    rp_list_push(heap, function, receiver);
    if (function.object) function.builtin = method;
    return function;
}

rp_value rp_value_attribute(rp_heap *heap, rp_value value, rp_value name) {
    if (value.kind == RP_VALUE_UNDEFINED) return rp_value_refuse(heap, ".", value);
    const rp_builtin *method = rp_method_find(value, name);
    const bool has_keys = value.kind == RP_VALUE_DICT || value.kind == RP_VALUE_NAMESPACE;
    if (method) return bind(heap, method, value);
    const size_t index = has_keys ? rp_dict_find(heap, value, name) : 0;
    return index ? rp_list_at(value, index) : missing(name);
}

static rp_value character_at(rp_heap *heap, rp_value string, int64_t index) {
    const size_t at = rp_string_offset(heap, string, index < 0 ? index + 1 : index);
    if (index >= 0) {
        return at < string.size ? rp_string_slice(string, at, rp_string_after(string, at))
                                : RP_UNDEFINED;
    }
    const size_t end = index == -1 ? string.size : at;
    return end > 0 ? rp_string_slice(string, rp_string_before(string, end), end) : RP_UNDEFINED;
}

rp_value rp_value_item(rp_heap *heap, rp_value value, rp_value key) {
    if (value.kind == RP_VALUE_UNDEFINED) return rp_value_refuse(heap, "[]", value);
    if (value.kind == RP_VALUE_DICT && rp_value_is_key(key)) {
        const size_t index = rp_dict_find(heap, value, key);
        if (index) return rp_list_at(value, index);
    }
    if (key.kind == RP_VALUE_STRING) return rp_value_attribute(heap, value, key);
    if (!rp_value_is_integer(key)) return RP_UNDEFINED;
    if (value.kind == RP_VALUE_STRING) return character_at(heap, value, key.integer);
    if (value.kind != RP_VALUE_LIST) return RP_UNDEFINED;
    return rp_list_at(value, (size_t)key.integer + (key.integer < 0 ? rp_list_count(value) : 0));
}

static int64_t clamp_bound(rp_value bound, int64_t count, bool backward, int64_t absent) {
    if (bound.kind == RP_VALUE_NONE) return absent;
    const int64_t index = bound.integer < 0 ? bound.integer + count : bound.integer;
    return index < 0 ? -backward : index >= count ? count - backward : index;
}

static rp_value slice_list(rp_heap *heap, rp_value list, const rp_value bounds[2], int64_t step) {
    const int64_t count = (int64_t)rp_list_count(list);
    const bool backward = step < 0;
    if (step > count) step = count + 1; /* so that adding it cannot overflow */
    const int64_t start = clamp_bound(bounds[0], count, backward, backward ? count - 1 : 0);
    const int64_t stop = clamp_bound(bounds[1], count, backward, backward ? -1 : count);
    const rp_value slice = rp_container_new(heap, RP_VALUE_LIST, list.flavor);
    for (int64_t i = start; backward ? i > stop : i < stop; i += step) {
        rp_list_push(heap, slice, rp_list_at(list, (size_t)i));
    }
    return slice;
}

static rp_value slice_string(rp_heap *heap, rp_value string, const rp_value bounds[2],
                             int64_t step) {
    if (step == 1) {
        size_t begin = 0, end = string.size;
        if (bounds[0].kind != RP_VALUE_NONE)
            begin = rp_string_offset(heap, string, bounds[0].integer);
        if (bounds[1].kind != RP_VALUE_NONE)
            end = rp_string_offset(heap, string, bounds[1].integer);
        return rp_string_slice(string, begin, end > begin ? end : begin);
    }
    const rp_value characters = slice_list(heap, rp_value_iterate(heap, string), bounds, step);
    rp_object *text = rp_heap_object(heap);
    for (size_t i = 0; i < rp_list_count(characters); i++) {
        rp_text_append(heap, text, rp_list_at(characters, i));
    }
    return rp_text_finish(text);
}

rp_value rp_value_slice(rp_heap *heap, rp_value value, const rp_value bounds[3]) {
    for (int i = 0; i < 3; i++) {
        if (bounds[i].kind == RP_VALUE_NONE) continue;
        if (!rp_value_expect(heap, "[:]", bounds[i], RP_VALUE_INT)) return RP_UNDEFINED;
    }
    const int64_t step = bounds[2].kind == RP_VALUE_NONE ? 1 : bounds[2].integer;
    if (step == 0) return rp_value_fail(heap, "a slice's step cannot be zero");
    if (value.kind == RP_VALUE_STRING) return slice_string(heap, value, bounds, step);
    if (value.kind == RP_VALUE_LIST) return slice_list(heap, value, bounds, step);
    return rp_value_refuse(heap, "[:]", value);
}

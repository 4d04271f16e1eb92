/* The filters that iterate over their input. */
#include "jinja/builtin.h"

enum { REJECT = 1, BY_ATTRIBUTE = 2 };

static rp_value new_iterator(rp_heap *heap) {
    return rp_container_new(heap, RP_VALUE_LIST, RP_FLAVOR_ITERATOR);
}

/* A step of a path is an index if it is all digits. */
static rp_value path_key(rp_value step) {
    int64_t index = 0;
    if (step.size == 0 || step.size > 18) return step;
    for (size_t i = 0; i < step.size; i++) {
        if (step.data[i] < '0' || step.data[i] > '9') return step;
        index = 10 * index + (step.data[i] - '0');
    }
    return rp_value_int(index);
}

/* Follows an `attribute` argument such as "function.name". With none, gives the item itself. */
static rp_value follow(rp_heap *heap, rp_value item, rp_value path, rp_value fallback) {
    for (bool more = rp_value_is_given(path); more;) {
        rp_value key = path;
        more = false;
        if (path.kind == RP_VALUE_STRING) {
            const size_t dot = rp_string_find(heap, path, rp_value_text("."), 0);
            more = dot != RP_NOWHERE;
            key = path_key(more ? rp_string_slice(path, 0, dot) : path);
            if (more) path = rp_string_slice(path, dot + 1, path.size);
        }
        item = rp_value_item(heap, item, key);
        if (item.kind == RP_VALUE_UNDEFINED && rp_value_is_given(fallback)) item = fallback;
    }
    return item;
}

/* What each item is compared by. */
static rp_value sort_keys(rp_heap *heap, rp_value items, rp_value path, rp_value case_sensitive) {
    const rp_value keys = rp_list_new(heap);
    for (size_t i = 0; i < rp_list_count(items); i++) {
        rp_value key = follow(heap, rp_list_at(items, i), path, RP_NONE);
        if (key.kind == RP_VALUE_STRING && !rp_value_truth(case_sensitive)) {
            key = rp_string_case(heap, key, RP_CASE_LOWER);
        }
        rp_list_push(heap, keys, key);
    }
    return keys;
}

static rp_value length(rp_heap *heap, const rp_invocation *call) {
    const rp_value value = call->self;
    switch (value.kind) {
    case RP_VALUE_UNDEFINED: return rp_value_int(0);
    case RP_VALUE_STRING: return rp_value_int((int64_t)rp_string_length(heap, value));
    case RP_VALUE_LIST: return rp_value_int((int64_t)rp_list_count(value));
    case RP_VALUE_DICT: return rp_value_int((int64_t)rp_list_count(value) / 2);
    default: return rp_value_refuse(heap, "length", value);
    }
}

static rp_value to_list(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_list_new(heap);
    rp_list_extend(heap, list, rp_value_iterate(heap, call->self));
    return list;
}

static rp_value first_or_last(rp_heap *heap, const rp_invocation *call) {
    const rp_value items =
        call->self.kind == RP_VALUE_STRING ? call->self : rp_value_iterate(heap, call->self);
    return rp_value_item(heap, items, rp_value_int(call->builtin->variant));
}

static rp_value reverse(rp_heap *heap, const rp_invocation *call) {
    const rp_value bounds[] = {RP_NONE, RP_NONE, rp_value_int(-1)};
    if (call->self.kind == RP_VALUE_STRING) return rp_value_slice(heap, call->self, bounds);
    return rp_value_slice(heap, rp_value_iterate(heap, call->self), bounds);
}

static rp_value items(rp_heap *heap, const rp_invocation *call) {
    if (call->self.kind == RP_VALUE_UNDEFINED) return new_iterator(heap);
    if (!rp_value_expect(heap, "items", call->self, RP_VALUE_DICT)) return RP_UNDEFINED;
    rp_value pairs = rp_dict_pairs(heap, call->self);
    pairs.flavor = RP_FLAVOR_ITERATOR;
    return pairs;
}

static rp_value join(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_value_iterate(heap, call->self);
    rp_object *text = rp_heap_object(heap);
    for (size_t i = 0; i < rp_list_count(list) && rp_heap_charge(heap, 1); i++) {
        if (i > 0) rp_text_print(heap, text, call->arguments[0]);
        rp_text_print(heap, text, follow(heap, rp_list_at(list, i), call->arguments[1], RP_NONE));
    }
    return rp_text_finish(text);
}

static rp_value sort(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_value_iterate(heap, call->self);
    const rp_value keys = sort_keys(heap, list, call->arguments[2], call->arguments[1]);
    /* Jinja wraps each key in a list, so equal keys need no order: all may be none, for example. */
    for (size_t i = 0; i < rp_list_count(keys); i++) {
        const rp_value wrapped = rp_list_new(heap);
        rp_list_push(heap, wrapped, rp_list_at(keys, i));
        rp_list_set(heap, keys, i, wrapped);
    }
    return rp_list_sort(heap, list, keys, rp_value_truth(call->arguments[0]));
}

static rp_value dictsort(rp_heap *heap, const rp_invocation *call) {
    if (!rp_value_expect(heap, "dictsort", call->self, RP_VALUE_DICT)) return RP_UNDEFINED;
    const rp_value by = call->arguments[1], pairs = rp_dict_pairs(heap, call->self);
    if (rp_value_is_given(by) && !rp_string_is(by, "key") && !rp_string_is(by, "value")) {
        return rp_value_fail(heap, "'dictsort' sorts by 'key' or by 'value'");
    }
    const rp_value side = rp_value_int(rp_string_is(by, "value"));
    return rp_list_sort(heap, pairs, sort_keys(heap, pairs, side, call->arguments[0]),
                        rp_value_truth(call->arguments[2]));
}

static rp_value unique(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_value_iterate(heap, call->self);
    const rp_value keys = sort_keys(heap, list, call->arguments[1], call->arguments[0]);
    const rp_value seen = rp_dict_new(heap), result = new_iterator(heap);
    for (size_t i = 0; i < rp_list_count(keys); i++) {
        const size_t before = rp_list_count(seen);
        rp_dict_set(heap, seen, rp_list_at(keys, i), RP_NONE);
        if (rp_list_count(seen) > before) rp_list_push(heap, result, rp_list_at(list, i));
    }
    return result;
}

static rp_value extreme(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_value_iterate(heap, call->self);
    const rp_value keys = sort_keys(heap, list, call->arguments[1], call->arguments[0]);
    size_t best = 0;
    for (size_t i = 1; i < rp_list_count(keys); i++) {
        const int order = rp_value_compare(heap, rp_list_at(keys, i), rp_list_at(keys, best));
        if (order == call->builtin->variant) best = i;
    }
    return rp_list_at(list, best);
}

static rp_value sum(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_value_iterate(heap, call->self);
    rp_value total = rp_value_is_given(call->arguments[1]) ? call->arguments[1] : rp_value_int(0);
    for (size_t i = 0; i < rp_list_count(list) && rp_heap_charge(heap, 1); i++) {
        const rp_value term = follow(heap, rp_list_at(list, i), call->arguments[0], RP_NONE);
        total = rp_value_operate(heap, RP_OP_ADD, total, term);
    }
    return total;
}

/* The positional arguments from `begin` on, which go to the filter or test named before them. */
static rp_value passed_on(rp_heap *heap, const rp_invocation *call, int64_t begin) {
    if (rp_list_count(call->positional) <= (size_t)begin) return RP_UNDEFINED;
    return rp_value_slice(heap, call->positional,
                          (rp_value[]){rp_value_int(begin), RP_NONE, RP_NONE});
}

static rp_value named(rp_heap *heap, const rp_invocation *call, const char *name) {
    const size_t index = rp_dict_find(heap, call->named, rp_value_text(name));
    return index ? rp_list_at(call->named, index) : RP_UNDEFINED;
}

/* For `map` and `select`, anything false is empty, even none. */
static rp_value iterate_if_true(rp_heap *heap, rp_value value) {
    return rp_value_truth(value) ? rp_value_iterate(heap, value) : RP_UNDEFINED;
}

static rp_value map(rp_heap *heap, const rp_invocation *call) {
    const rp_value name = rp_list_at(call->positional, 0), rest = passed_on(heap, call, 1);
    const rp_value path = named(heap, call, "attribute"), fallback = named(heap, call, "default");
    const rp_builtin *filter = rp_filter_find(name);
    if (!filter && (rp_value_is_given(name) || !rp_value_is_given(path))) {
        return rp_builtin_unknown(heap, "filter", name);
    }
    const rp_value list = iterate_if_true(heap, call->self), result = new_iterator(heap);
    for (size_t i = 0; i < rp_list_count(list) && heap->status == RP_OK; i++) {
        const rp_value item = rp_list_at(list, i);
        rp_list_push(heap, result,
                     filter ? rp_builtin_call(heap, filter, item, rest, call->named)
                            : follow(heap, item, path, fallback));
    }
    return result;
}

static rp_value select_items(rp_heap *heap, const rp_invocation *call) {
    const bool reject = call->builtin->variant & REJECT;
    const size_t n_paths = call->builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    if (rp_list_count(call->positional) < n_paths) {
        return rp_value_fail(heap, "'%s' needs an attribute", call->builtin->name);
    }
    const rp_value path = n_paths ? rp_list_at(call->positional, 0) : RP_NONE;
    const rp_value name = rp_list_at(call->positional, n_paths);
    const rp_value rest = passed_on(heap, call, (int64_t)n_paths + 1);
    const rp_builtin *test = rp_test_find(name);
    if (!test && rp_list_count(call->positional) > n_paths) {
        return rp_builtin_unknown(heap, "test", name);
    }
    const rp_value list = iterate_if_true(heap, call->self), result = new_iterator(heap);
    for (size_t i = 0; i < rp_list_count(list) && rp_heap_charge(heap, 1); i++) {
        rp_value verdict = follow(heap, rp_list_at(list, i), path, RP_NONE);
        if (test) verdict = rp_builtin_call(heap, test, verdict, rest, call->named);
        if (rp_value_truth(verdict) != reject) rp_list_push(heap, result, rp_list_at(list, i));
    }
    return result;
}

static const rp_builtin filters[] = {
    {"count", length, 0, "", ""},
    {"dictsort", dictsort, 0, "asa", "case_sensitive by reverse"},
    {"first", first_or_last, 0, "", ""},
    {"items", items, 0, "", ""},
    {"join", join, 0, "aa", "d attribute"},
    {"last", first_or_last, -1, "", ""},
    {"length", length, 0, "", ""},
    {"list", to_list, 0, "", ""},
    {"map", map, 0, "*", ""},
    {"max", extreme, 1, "aa", "case_sensitive attribute"},
    {"min", extreme, -1, "aa", "case_sensitive attribute"},
    {"reject", select_items, REJECT, "*", ""},
    {"rejectattr", select_items, REJECT | BY_ATTRIBUTE, "*", ""},
    {"reverse", reverse, 0, "", ""},
    {"select", select_items, 0, "*", ""},
    {"selectattr", select_items, BY_ATTRIBUTE, "*", ""},
    {"sort", sort, 0, "aaa", "reverse case_sensitive attribute"},
    {"sum", sum, 0, "aa", "attribute start"},
    {"unique", unique, 0, "aa", "case_sensitive attribute"},
};

const rp_builtin *rp_list_filter_find(rp_value name) {
    return rp_builtin_find(filters, RP_COUNT(filters), name);
}

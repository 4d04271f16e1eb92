/* The methods of strings, lists and dicts. */
#include "jinja/builtin.h"

static rp_value strip(rp_heap *heap, const rp_invocation *call) {
    return rp_string_strip(heap, call->self, call->arguments[0], call->builtin->variant);
}

static rp_value split(rp_heap *heap, const rp_invocation *call) {
    return rp_string_split(heap, call->self, call->arguments[0], rp_call_integer(call, 1, -1),
                           call->builtin->variant);
}

static rp_value split_lines(rp_heap *heap, const rp_invocation *call) {
    return rp_string_lines(heap, call->self, rp_value_truth(call->arguments[0]));
}

static rp_value replace(rp_heap *heap, const rp_invocation *call) {
    return rp_string_replace(heap, call->self, call->arguments[0], call->arguments[1],
                             rp_call_integer(call, 2, -1));
}

static rp_value change_case(rp_heap *heap, const rp_invocation *call) {
    return rp_string_case(heap, call->self, call->builtin->variant);
}

static bool has_affix(rp_heap *heap, const rp_invocation *call, rp_value affix) {
    const rp_value string = call->self;
    if (!rp_value_expect(heap, call->builtin->name, affix, RP_VALUE_STRING)) return false;
    if (!rp_heap_charge(heap, 1) || affix.size > string.size) return false;
    const size_t at = call->builtin->variant == RP_SIDE_LEFT ? 0 : string.size - affix.size;
    return rp_value_equal(heap, rp_string_slice(string, at, at + affix.size), affix);
}

static rp_value test_affix(rp_heap *heap, const rp_invocation *call) {
    const rp_value affixes = call->arguments[0];
    if (affixes.flavor != RP_FLAVOR_TUPLE) return rp_value_bool(has_affix(heap, call, affixes));
    for (size_t i = 0; i < rp_list_count(affixes); i++) {
        if (has_affix(heap, call, rp_list_at(affixes, i))) return rp_value_bool(true);
    }
    return rp_value_bool(false);
}

static rp_value remove_affix(rp_heap *heap, const rp_invocation *call) {
    const rp_value string = call->self, affix = call->arguments[0];
    if (!has_affix(heap, call, affix)) return string;
    return call->builtin->variant == RP_SIDE_LEFT
               ? rp_string_slice(string, affix.size, string.size)
               : rp_string_slice(string, 0, string.size - affix.size);
}

static rp_value find(rp_heap *heap, const rp_invocation *call) {
    const size_t at = call->builtin->variant == RP_SIDE_LEFT
                          ? rp_string_find(heap, call->self, call->arguments[0], 0)
                          : rp_string_find_last(heap, call->self, call->arguments[0]);
    if (at == RP_NOWHERE) return rp_value_int(-1);
    return rp_value_int((int64_t)rp_string_length(heap, rp_string_slice(call->self, 0, at)));
}

static rp_value join(rp_heap *heap, const rp_invocation *call) {
    const rp_value items = rp_value_iterate(heap, call->arguments[0]);
    rp_object *text = rp_heap_object(heap);
    for (size_t i = 0; i < rp_list_count(items) && rp_heap_charge(heap, 1); i++) {
        if (!rp_value_expect(heap, "join", rp_list_at(items, i), RP_VALUE_STRING)) break;
        if (i > 0) rp_text_append(heap, text, call->self);
        rp_text_append(heap, text, rp_list_at(items, i));
    }
    return rp_text_finish(text);
}

static rp_value format(rp_heap *heap, const rp_invocation *call) {
    return rp_string_format(heap, call->self, call->positional, call->named);
}

static const rp_builtin string_methods[] = {
    {"capitalize", change_case, RP_CASE_CAPITAL, "", ""},
    {"endswith", test_affix, RP_SIDE_RIGHT, "A", "suffix"},
    {"find", find, RP_SIDE_LEFT, "S", "sub"},
    {"format", format, 0, "*", ""},
    {"join", join, 0, "A", "iterable"},
    {"lower", change_case, RP_CASE_LOWER, "", ""},
    {"lstrip", strip, RP_SIDE_LEFT, "s", "chars"},
    {"removeprefix", remove_affix, RP_SIDE_LEFT, "S", "prefix"},
    {"removesuffix", remove_affix, RP_SIDE_RIGHT, "S", "suffix"},
    {"replace", replace, 0, "SSi", "old new count"},
    {"rfind", find, RP_SIDE_RIGHT, "S", "sub"},
    {"rsplit", split, RP_SIDE_RIGHT, "si", "sep maxsplit"},
    {"rstrip", strip, RP_SIDE_RIGHT, "s", "chars"},
    {"split", split, RP_SIDE_LEFT, "si", "sep maxsplit"},
    {"splitlines", split_lines, 0, "a", "keepends"},
    {"startswith", test_affix, RP_SIDE_LEFT, "A", "prefix"},
    {"strip", strip, RP_SIDE_BOTH, "s", "chars"},
    {"title", change_case, RP_CASE_TITLE, "", ""},
    {"upper", change_case, RP_CASE_UPPER, "", ""},
};

static rp_value append(rp_heap *heap, const rp_invocation *call) {
    rp_list_push(heap, call->self, call->arguments[0]);
    return RP_NONE;
}

static rp_value pop_item(rp_heap *heap, const rp_invocation *call) {
    const int64_t index = rp_call_integer(call, 0, -1);
    const size_t count = rp_list_count(call->self), at = (size_t)index + (index < 0 ? count : 0);
    if (at >= count) return rp_value_fail(heap, "the index of 'pop' is out of range");
    const rp_value item = rp_list_at(call->self, at);
    rp_list_remove(heap, call->self, at, at + 1);
    return item;
}

static const rp_builtin list_methods[] = {
    {"append", append, 0, "A", "item"},
    {"pop", pop_item, 0, "i", "index"},
};

static rp_value get(rp_heap *heap, const rp_invocation *call) {
    const size_t index = rp_dict_find(heap, call->self, call->arguments[0]);
    if (index) return rp_list_at(call->self, index);
    return rp_list_count(call->positional) > 1 ? call->arguments[1] : RP_NONE;
}

static rp_value pop_key(rp_heap *heap, const rp_invocation *call) {
    const size_t index = rp_dict_find(heap, call->self, call->arguments[0]);
    if (!index && rp_list_count(call->positional) > 1) return call->arguments[1];
    if (!index) return rp_value_fail(heap, "the key of 'pop' is not in the dict");
    const rp_value item = rp_list_at(call->self, index);
    rp_list_remove(heap, call->self, index - 1, index + 1);
    return item;
}

static rp_value pairs(rp_heap *heap, const rp_invocation *call) {
    return rp_dict_pairs(heap, call->self);
}

static rp_value keys_or_values(rp_heap *heap, const rp_invocation *call) {
    const rp_value list = rp_list_new(heap);
    for (size_t i = (size_t)call->builtin->variant; i < rp_list_count(call->self); i += 2) {
        rp_list_push(heap, list, rp_list_at(call->self, i));
    }
    return list;
}

static const rp_builtin dict_methods[] = {
    {"get", get, 0, "Aa", "key default"},  {"items", pairs, 0, "", ""},
    {"keys", keys_or_values, 0, "", ""},   {"pop", pop_key, 0, "Aa", "key default"},
    {"values", keys_or_values, 1, "", ""},
};

const rp_builtin *rp_method_find(rp_value receiver, rp_value name) {
    switch (receiver.kind) {
    case RP_VALUE_STRING: return rp_builtin_find(string_methods, RP_COUNT(string_methods), name);
    case RP_VALUE_DICT: return rp_builtin_find(dict_methods, RP_COUNT(dict_methods), name);
    case RP_VALUE_LIST:
        if (receiver.flavor != RP_FLAVOR_PLAIN) return NULL;
        return rp_builtin_find(list_methods, RP_COUNT(list_methods), name);
    default: return NULL;
    }
}

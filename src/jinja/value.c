/* Truth, equality, order and iteration, by Python's rules. */
#include "jinja/value.h"

#include "jinja/text.h"

const char *rp_value_kind_name(rp_value value) {
    static const char *const names[] = {
        "an undefined value",
        "none",
        "a boolean",
        "an integer",
        "a float",
        "a string",
        "a list",
        "a dict",
        "a namespace",
        "a loop",
        "a macro",
        "a function",
    };
    return names[value.kind];
}

rp_value rp_value_refuse(rp_heap *heap, const char *what, rp_value value) {
    if (value.kind == RP_VALUE_UNDEFINED && value.size) {
        return rp_value_fail(heap, "'%.*s' is undefined", RP_SHOW(value));
    }
    return rp_value_fail(heap, "'%s' cannot take %s", what, rp_value_kind_name(value));
}

bool rp_value_expect(rp_heap *heap, const char *what, rp_value value, rp_value_kind kind) {
    if (value.kind == kind || (kind == RP_VALUE_INT && value.kind == RP_VALUE_BOOL)) return true;
    rp_value_refuse(heap, what, value);
    return false;
}

bool rp_value_truth(rp_value value) {
    switch (value.kind) {
    case RP_VALUE_UNDEFINED:
    case RP_VALUE_NONE: return false;
    case RP_VALUE_BOOL:
    case RP_VALUE_INT: return value.integer != 0;
    case RP_VALUE_FLOAT: return value.real != 0;
    case RP_VALUE_STRING: return value.size > 0;
    case RP_VALUE_LIST:
    case RP_VALUE_DICT: return value.flavor == RP_FLAVOR_ITERATOR || rp_list_count(value) > 0;
    default: return true;
    }
}

static int compare_numbers(rp_value a, rp_value b) {
    if (rp_value_is_integer(a) && rp_value_is_integer(b)) {
        return (a.integer > b.integer) - (a.integer < b.integer);
    }
    const double x = rp_value_real(a), y = rp_value_real(b);
    return x < y ? -1 : x > y ? 1 : x == y ? 0 : RP_UNORDERED;
}

static bool containers_equal(rp_heap *heap, rp_value a, rp_value b) {
    if (a.object == b.object) return true;
    if (rp_list_count(a) != rp_list_count(b) || !rp_heap_enter(heap)) return false;
    bool equal = (a.flavor == RP_FLAVOR_TUPLE) == (b.flavor == RP_FLAVOR_TUPLE);
    for (size_t i = 0; equal && i < rp_list_count(a); i++) {
        size_t other = i;
        if (a.kind == RP_VALUE_DICT) {
            other = rp_dict_find(heap, b, rp_list_at(a, i++));
            equal = other > 0;
        }
        equal = equal && rp_heap_charge(heap, 1) &&
                rp_value_equal(heap, rp_list_at(a, i), rp_list_at(b, other));
    }
    rp_heap_leave(heap);
    return equal;
}

bool rp_value_equal(rp_heap *heap, rp_value a, rp_value b) {
    if (rp_value_is_number(a) && rp_value_is_number(b)) return compare_numbers(a, b) == 0;
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case RP_VALUE_UNDEFINED:
    case RP_VALUE_NONE: return true;
    case RP_VALUE_STRING:
        return a.size == b.size && rp_heap_charge(heap, a.size / RP_BYTES_PER_STEP) &&
               memcmp(a.data, b.data, a.size) == 0;
    case RP_VALUE_LIST:
    case RP_VALUE_DICT: return containers_equal(heap, a, b);
    default: return a.object == b.object && a.data == b.data;
    }
}

static int compare_lists(rp_heap *heap, rp_value a, rp_value b) {
    if (!rp_heap_enter(heap)) return RP_UNORDERED;
    const size_t n = rp_list_count(a), m = rp_list_count(b);
    size_t i = 0;
    while (i < n && i < m && rp_heap_charge(heap, 1) &&
           rp_value_equal(heap, rp_list_at(a, i), rp_list_at(b, i))) {
        i++;
    }
    const int order = i < n && i < m ? rp_value_compare(heap, rp_list_at(a, i), rp_list_at(b, i))
                                     : (n > m) - (n < m);
    rp_heap_leave(heap);
    return order;
}

int rp_value_compare(rp_heap *heap, rp_value a, rp_value b) {
    if (rp_value_is_number(a) && rp_value_is_number(b)) return compare_numbers(a, b);
    if (a.kind == RP_VALUE_LIST && b.kind == RP_VALUE_LIST) return compare_lists(heap, a, b);
    if (a.kind == RP_VALUE_STRING && b.kind == RP_VALUE_STRING) {
        const size_t shared = a.size < b.size ? a.size : b.size;
        if (!rp_heap_charge_bytes(heap, shared)) return RP_UNORDERED;
        const int order = memcmp(a.data, b.data, shared); /* UTF-8 sorts as code points do */
        return order ? (order > 0) - (order < 0) : (a.size > b.size) - (a.size < b.size);
    }
    rp_heap_fail(heap, RP_INVALID, "cannot compare %s with %s", rp_value_kind_name(a),
                 rp_value_kind_name(b));
    return RP_UNORDERED;
}

rp_value rp_value_iterate(rp_heap *heap, rp_value value) {
    if (value.kind == RP_VALUE_LIST) return value;
    const rp_value list = rp_list_new(heap);
    if (value.kind == RP_VALUE_DICT) {
        for (size_t i = 0; i < rp_list_count(value); i += 2) {
            rp_list_push(heap, list, rp_list_at(value, i));
        }
    } else if (value.kind == RP_VALUE_STRING) {
        for (size_t at = 0, end; at < value.size && heap->status == RP_OK; at = end) {
            end = rp_string_after(value, at);
            rp_list_push(heap, list, rp_string_slice(value, at, end));
        }
    } else if (value.kind != RP_VALUE_UNDEFINED) {
        return rp_value_fail(heap, "%s is not iterable", rp_value_kind_name(value));
    }
    return list;
}

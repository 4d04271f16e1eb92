#include "jinja/operator.h"

#include <math.h>

const char *rp_operator_symbol(rp_operator op) {
    static const char *const symbols[] = {"or",     "and", "==", "!=", "<", "<=", ">",  ">=", "in",
                                          "not in", "+",   "-",  "~",  "*", "/",  "//", "%",  "**"};
    return symbols[op];
}

static bool contains(rp_heap *heap, rp_value whole, rp_value part) {
    if (whole.kind == RP_VALUE_STRING) {
        return rp_value_expect(heap, "in", part, RP_VALUE_STRING) &&
               rp_string_find(heap, whole, part, 0) != RP_NOWHERE;
    }
    if (whole.kind == RP_VALUE_DICT) return rp_dict_find(heap, whole, part) > 0;
    const rp_value items = rp_value_iterate(heap, whole);
    for (size_t i = 0; i < rp_list_count(items) && rp_heap_charge(heap, 1); i++) {
        if (rp_value_equal(heap, rp_list_at(items, i), part)) return true;
    }
    return false;
}

/* These return true on overflow, like the compiler's builtins. */
static bool power_overflows(int64_t base, int64_t exponent, int64_t *out) {
    for (*out = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*out, base, out)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

static bool integer_overflows(rp_operator op, int64_t a, int64_t b, int64_t *out) {
    switch (op) {
    case RP_OP_ADD: return __builtin_add_overflow(a, b, out);
    case RP_OP_SUBTRACT: return __builtin_sub_overflow(a, b, out);
    case RP_OP_MULTIPLY: return __builtin_mul_overflow(a, b, out);
    case RP_OP_POWER: return power_overflows(a, b, out);
    default: break;
    }
    if (b == 0 || (a == INT64_MIN && b == -1)) return true;
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0); /* Python rounds down */
    *out = op == RP_OP_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return false;
}

static double float_result(rp_operator op, double a, double b) {
    switch (op) {
    case RP_OP_ADD: return a + b;
    case RP_OP_SUBTRACT: return a - b;
    case RP_OP_MULTIPLY: return a * b;
    case RP_OP_DIVIDE: return a / b;
    case RP_OP_POWER: return pow(a, b);
    default: break;
    }
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    if (op == RP_OP_MODULO) return copysign(rest, b);
    return copysign(round((a - rest) / b), a / b);
}

static rp_value arithmetic(rp_heap *heap, rp_operator op, rp_value a, rp_value b) {
    const bool divides = op >= RP_OP_DIVIDE && op <= RP_OP_MODULO;
    if (divides && !rp_value_truth(b)) return rp_value_fail(heap, "division by zero");
    if (!rp_value_is_integer(a) || !rp_value_is_integer(b) || op == RP_OP_DIVIDE ||
        (op == RP_OP_POWER && b.integer < 0)) {
        return rp_value_float(float_result(op, rp_value_real(a), rp_value_real(b)));
    }
    int64_t result;
    if (integer_overflows(op, a.integer, b.integer, &result)) {
        return rp_value_fail(heap, "the result of '%s' exceeds 64 bits", rp_operator_symbol(op));
    }
    return rp_value_int(result);
}

static bool is_sequence(rp_value value) {
    return value.kind == RP_VALUE_STRING || value.kind == RP_VALUE_LIST;
}

static rp_value add_sequences(rp_heap *heap, rp_value a, rp_value b) {
    if (a.kind == RP_VALUE_LIST) {
        const rp_value sum = rp_container_new(heap, RP_VALUE_LIST, a.flavor);
        rp_list_extend(heap, sum, a);
        rp_list_extend(heap, sum, b);
        return sum;
    }
    if (a.flavor != RP_FLAVOR_MARKUP && b.flavor != RP_FLAVOR_MARKUP) {
        return rp_string_concat(heap, a, b);
    }
    rp_value sum = rp_string_concat(heap, rp_string_escape(heap, a), rp_string_escape(heap, b));
    sum.flavor = RP_FLAVOR_MARKUP;
    return sum;
}

static rp_value repeat(rp_heap *heap, rp_value sequence, int64_t times) {
    if (sequence.kind == RP_VALUE_LIST) {
        const rp_value list = rp_container_new(heap, RP_VALUE_LIST, sequence.flavor);
        for (; times > 0 && rp_heap_charge(heap, 1); times--) rp_list_extend(heap, list, sequence);
        return list;
    }
    rp_object *text = rp_heap_object(heap);
    for (; times > 0 && rp_heap_charge(heap, 1); times--) rp_text_append(heap, text, sequence);
    return rp_text_finish(text);
}

static rp_value calculate(rp_heap *heap, rp_operator op, rp_value a, rp_value b) {
    if (rp_value_is_number(a) && rp_value_is_number(b)) {
        rp_value result = arithmetic(heap, op, a, b);
        result.mark = a.mark ? a.mark : b.mark;
        return result;
    }
    if (op == RP_OP_ADD && a.kind == b.kind && is_sequence(a)) return add_sequences(heap, a, b);
    if (op == RP_OP_MODULO && a.kind == RP_VALUE_STRING) return rp_string_percent(heap, a, b);
    if (op == RP_OP_MULTIPLY) {
        if (is_sequence(a) && rp_value_is_integer(b)) return repeat(heap, a, b.integer);
        if (is_sequence(b) && rp_value_is_integer(a)) return repeat(heap, b, a.integer);
    }
    const char *symbol = rp_operator_symbol(op);
    if (a.kind == RP_VALUE_UNDEFINED) return rp_value_refuse(heap, symbol, a);
    if (b.kind == RP_VALUE_UNDEFINED) return rp_value_refuse(heap, symbol, b);
    return rp_value_fail(heap, "'%s' cannot take %s and %s", symbol, rp_value_kind_name(a),
                         rp_value_kind_name(b));
}

rp_value rp_value_operate(rp_heap *heap, rp_operator op, rp_value a, rp_value b) {
    switch (op) {
    case RP_OP_EQUAL: return rp_value_bool(rp_value_equal(heap, a, b));
    case RP_OP_NOT_EQUAL: return rp_value_bool(!rp_value_equal(heap, a, b));
    case RP_OP_LESS: return rp_value_bool(rp_value_compare(heap, a, b) < 0);
    case RP_OP_LESS_EQUAL: return rp_value_bool(rp_value_compare(heap, a, b) <= 0);
    case RP_OP_GREATER: return rp_value_bool(rp_value_compare(heap, b, a) < 0);
    case RP_OP_GREATER_EQUAL: return rp_value_bool(rp_value_compare(heap, b, a) <= 0);
    case RP_OP_IN: return rp_value_bool(contains(heap, b, a));
    case RP_OP_NOT_IN: return rp_value_bool(!contains(heap, b, a));
    case RP_OP_CONCAT:
        return rp_string_concat(heap, rp_value_to_string(heap, a), rp_value_to_string(heap, b));
    default: return calculate(heap, op, a, b);
    }
}

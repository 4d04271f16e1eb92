/* Jinja's tests: the names that follow `is`. */
#include "jinja/builtin.h"

#define KIND(name) (1 << RP_VALUE_##name)

/* An undefined value iterates as empty, and anything with a length and items is a sequence. */
enum { SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(DICT) };

static rp_value is_kind(rp_heap *heap, const rp_invocation *call) {
    (void)heap;
    return rp_value_bool(call->builtin->variant >> call->self.kind & 1);
}

static rp_value is_constant(rp_heap *heap, const rp_invocation *call) {
    (void)heap;
    return rp_value_bool(call->self.kind == RP_VALUE_BOOL &&
                         call->self.integer == call->builtin->variant);
}

static rp_value is_related(rp_heap *heap, const rp_invocation *call) {
    return rp_value_operate(heap, call->builtin->variant, call->self, call->arguments[0]);
}

static rp_value is_same(rp_heap *heap, const rp_invocation *call) {
    const rp_value a = call->self, b = call->arguments[0];
    return rp_value_bool(a.kind == b.kind && a.kind != RP_VALUE_UNDEFINED && a.object == b.object &&
                         rp_value_equal(heap, a, b));
}

static rp_value has_remainder(rp_heap *heap, const rp_invocation *call) {
    const rp_value divisor = call->builtin->kinds[0] ? call->arguments[0] : rp_value_int(2);
    const rp_value rest = rp_value_operate(heap, RP_OP_MODULO, call->self, divisor);
    return rp_value_bool(rp_value_equal(heap, rest, rp_value_int(call->builtin->variant)));
}

static const rp_builtin tests[] = {
    {"defined", is_kind, 0xFFFF - KIND(UNDEFINED), "", ""},
    {"undefined", is_kind, KIND(UNDEFINED), "", ""},
    {"none", is_kind, KIND(NONE), "", ""},
    {"boolean", is_kind, KIND(BOOL), "", ""},
    {"integer", is_kind, KIND(INT), "", ""},
    {"float", is_kind, KIND(FLOAT), "", ""},
    {"number", is_kind, KIND(BOOL) | KIND(INT) | KIND(FLOAT), "", ""},
    {"string", is_kind, KIND(STRING), "", ""},
    {"mapping", is_kind, KIND(DICT), "", ""},
    {"sequence", is_kind, SEQUENCES, "", ""},
    {"iterable", is_kind, SEQUENCES | KIND(LOOP), "", ""},
    {"callable", is_kind, KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION), "", ""},
    {"true", is_constant, true, "", ""},
    {"false", is_constant, false, "", ""},
    {"sameas", is_same, 0, "A", "other"},
    {"even", has_remainder, 0, "", ""},
    {"odd", has_remainder, 1, "", ""},
    {"divisibleby", has_remainder, 0, "A", "num"},
    {"in", is_related, RP_OP_IN, "A", "seq"},
    {"equalto", is_related, RP_OP_EQUAL, "A", "other"},
    {"eq", is_related, RP_OP_EQUAL, "A", "other"},
    {"==", is_related, RP_OP_EQUAL, "A", "other"},
    {"ne", is_related, RP_OP_NOT_EQUAL, "A", "other"},
    {"!=", is_related, RP_OP_NOT_EQUAL, "A", "other"},
    {"lessthan", is_related, RP_OP_LESS, "A", "other"},
    {"lt", is_related, RP_OP_LESS, "A", "other"},
    {"<", is_related, RP_OP_LESS, "A", "other"},
    {"le", is_related, RP_OP_LESS_EQUAL, "A", "other"},
    {"<=", is_related, RP_OP_LESS_EQUAL, "A", "other"},
    {"greaterthan", is_related, RP_OP_GREATER, "A", "other"},
    {"gt", is_related, RP_OP_GREATER, "A", "other"},
    {">", is_related, RP_OP_GREATER, "A", "other"},
    {"ge", is_related, RP_OP_GREATER_EQUAL, "A", "other"},
    {">=", is_related, RP_OP_GREATER_EQUAL, "A", "other"},
};

const rp_builtin *rp_test_find(rp_value name) {
    return rp_builtin_find(tests, RP_COUNT(tests), name);
}

/* The bounds that terms put on a number, and its rule. */
#include "grammar/compiler.h"

typedef struct {
    const rp_json *value; /* NULL if there is none */
    bool upper, exclusive;
} bound;

/* One of a term's four. In draft 4, the exclusive ones were flags beside the others. */
static bound bound_of(const rp_terms *terms, int32_t index, int which) {
    static const char *const names[] = {"minimum", "maximum", "exclusiveMinimum",
                                        "exclusiveMaximum"};
    const rp_json *value = rp_terms_get(terms, index, names[which]);
    return (bound){rp_json_type_of(value) == RP_JSON_BOOL ? NULL : value, which % 2,
                   which >= 2 || rp_json_is_true(rp_terms_get(terms, index, names[which + 2]))};
}

static rp_number_range range_of(const rp_terms *terms, bool whole) {
    rp_number_range range = rp_number_range_all(whole);
    for (int32_t i = 0; i < 4 * terms->count; i++) {
        const bound b = bound_of(terms, i / 4, i % 4);
        if (b.value) rp_number_range_narrow(&range, b.value, b.upper, b.exclusive);
    }
    return range;
}

/* A long double holds any integer of 64 bits, which a double does not. */
static long double exactly(const rp_json *number) {
    int64_t small;
    uint64_t large;
    if (rp_json_int(number, &small)) return (long double)small;
    return rp_json_uint(number, &large) ? (long double)large : rp_json_double(number);
}

static bool is_within(bound b, const rp_json *value) {
    const long double number = exactly(value), limit = exactly(b.value);
    return number == limit ? !b.exclusive : (number > limit) != b.upper;
}

bool rp_terms_bound(const rp_terms *terms, const rp_json *value) {
    for (int32_t i = 0; i < 4 * terms->count; i++) {
        const bound b = bound_of(terms, i / 4, i % 4);
        if (b.value && !is_within(b, value)) return false;
    }
    return true;
}

/* With an exponent a fraction can lie beyond any rp_number_range, so its bounds must cross. */
bool rp_terms_leave_no_number(const rp_terms *terms) {
    if (!(terms->types & RP_TYPE_FRACTION)) {
        const rp_number_range range = range_of(terms, true);
        return range.low > range.high;
    }
    bound tightest[2] = {0};
    for (int32_t i = 0; i < 4 * terms->count; i++) {
        const bound b = bound_of(terms, i / 4, i % 4);
        bound *old = &tightest[b.upper];
        if (b.value && (!old->value || !is_within(b, old->value))) *old = b;
    }
    return tightest[0].value && tightest[1].value &&
           (!is_within(tightest[0], tightest[1].value) ||
            !is_within(tightest[1], tightest[0].value));
}

rp_grammar_part rp_compile_number(rp_compiler *c, const rp_terms *terms, bool whole) {
    rp_number_range range = range_of(terms, whole);
    /* A strict reply must suit typed parsers too, and many take no exponent in an integer. */
    range.has_powers = whole && !c->reader.strict;
    rp_effort_spend(c->reader.effort, c->builder->numbers.count);
    for (size_t i = 0; i < c->builder->numbers.count; i++) {
        const rp_number_range *old = &c->builder->numbers.items[i].range;
        if (old->low == range.low && old->high == range.high && old->whole == whole &&
            old->least == range.least && old->most == range.most &&
            old->has_powers == range.has_powers) {
            return c->builder->numbers.items[i].rule;
        }
    }
    const rp_number_rule made = {range, rp_number_range_rule(c->builder, &range)};
    (void)RP_LIST_PUSH(c->reader.effort, c->builder->numbers, made);
    return made.rule;
}

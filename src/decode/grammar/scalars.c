/* The rules for numbers and strings. */
#include <string.h>

#include "decode/grammar/compiler.h"
#include "decode/grammar/formats.h"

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
    const rp_number_range range = range_of(terms, whole);
    rp_effort_spend(c->reader.effort, c->numbers.count);
    for (size_t i = 0; i < c->numbers.count; i++) {
        const rp_number_range *old = &c->numbers.items[i].range;
        if (old->low == range.low && old->high == range.high && old->whole == whole &&
            old->bounded == range.bounded) {
            return c->numbers.items[i].rule;
        }
    }
    const rp_number_rule made = {range, rp_number_range_rule(c->builder, &range)};
    (void)RP_LIST_PUSH(c->reader.effort, c->numbers, made);
    return made.rule;
}

static void append_field(rp_buffer *key, char tag, const char *text, size_t size) {
    rp_buffer_printf(key, "%c%zu:", tag, size);
    rp_buffer_append(key, text, size);
}

static rp_buffer describe(const rp_terms *terms, const rp_regex *regex, const char *const *excluded,
                          size_t n_excluded) {
    static const char *const keywords[] = {"pattern", "format"};
    rp_buffer key = {0};
    rp_buffer_printf(&key, "%d-%d", regex->least, regex->most);
    for (int32_t i = 0; i < 2 * terms->count; i++) {
        size_t size;
        const char *text = rp_json_string(rp_terms_get(terms, i / 2, keywords[i % 2]), &size);
        if (text) append_field(&key, keywords[i % 2][0], text, size);
    }
    for (size_t i = 0; i < n_excluded; i++)
        append_field(&key, '!', excluded[i], strlen(excluded[i]));
    return key;
}

static rp_status require(const rp_compiler *c, const rp_json *schema, const char *keyword,
                         const char *pattern, size_t size, rp_regex *regex) {
    const char *fault = rp_regex_require(regex, pattern, size);
    RP_TRY(rp_effort_check(c->reader.effort, c->reader.err));
    if (!fault) return RP_OK;
    rp_error why;
    rp_error_set(&why, "it has %s", fault);
    return rp_schema_ignore(&c->reader, schema, keyword, why.message);
}

static rp_status require_all(const rp_compiler *c, const rp_terms *terms, rp_regex *regex) {
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *schema = terms->schemas[i];
        size_t size;
        const char *pattern = rp_json_string(rp_terms_get(terms, i, "pattern"), &size);
        if (pattern) RP_TRY(require(c, schema, "pattern", pattern, size, regex));
        const char *format = rp_json_string(rp_terms_get(terms, i, "format"), NULL);
        if (!format) continue;
        pattern = rp_format_pattern(format);
        if (pattern) {
            RP_TRY(require(c, schema, "format", pattern, strlen(pattern), regex));
        } else {
            rp_error why;
            rp_error_set(&why, "\"%.100s\" is not a known one", format);
            RP_TRY(rp_schema_ignore(&c->reader, schema, "format", why.message));
        }
    }
    return RP_OK;
}

rp_status rp_compile_automaton(rp_compiler *c, const rp_terms *terms, const char *const *excluded,
                               size_t n_excluded, int32_t *out) {
    rp_effort *effort = c->reader.effort;
    rp_grammar *g = c->builder->grammar;
    rp_regex regex = {.effort = effort};
    rp_terms_counts(terms, "minLength", "maxLength", &regex.least, &regex.most);
    rp_known_string made = {describe(terms, &regex, excluded, n_excluded),
                            (int32_t)g->strings.count};
    if (made.key.failed) effort->status = RP_NO_MEMORY;
    rp_effort_spend(effort, made.key.size + c->strings.count);
    for (size_t i = 0; i < c->strings.count && effort->status == RP_OK; i++) {
        const rp_buffer *old = &c->strings.items[i].key;
        if (old->size != made.key.size || memcmp(old->data, made.key.data, old->size) != 0)
            continue;
        rp_buffer_free(&made.key);
        *out = c->strings.items[i].index;
        return RP_OK;
    }
    rp_regex_exclude(&regex, excluded, n_excluded);
    const rp_status status = require_all(c, terms, &regex);
    if (status == RP_OK && RP_LIST_ROOM(effort, g->strings, 1)) {
        rp_string_rule *rule = &g->strings.items[g->strings.count++];
        rule->borrowed = false;
        rp_automaton_build(&regex, &rule->automaton);
    }
    rp_regex_free(&regex);
    if (status != RP_OK || !RP_LIST_PUSH(effort, c->strings, made)) rp_buffer_free(&made.key);
    *out = made.index;
    return status == RP_OK ? rp_effort_check(effort, c->reader.err) : status;
}

rp_grammar_part rp_compile_string(rp_compiler *c, int32_t automaton) {
    const rp_automaton *a = &c->builder->grammar->strings.items[automaton].automaton;
    if (!rp_automaton_viable(a, RP_AUTOMATON_START, 0)) return RP_FAIL;
    return rp_state_text(c->builder, "\"",
                         rp_state_add(c->builder, RP_STATE_STRING, automaton, 0, RP_RETURN));
}

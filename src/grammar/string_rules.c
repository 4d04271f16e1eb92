/* The automata of strings. Each is built once for all of a builder's schemas, under an allowance of
 * its own, so that a pattern which is too costly takes nothing else with it. */
#include <string.h>

#include "grammar/compiler.h"
#include "grammar/formats.h"
#include "grammar/lazy.h"

static const char TOO_COSTLY[] = "too many states to build";

static void append_field(rp_buffer *key, char tag, const char *text, size_t size) {
    rp_buffer_printf(key, "%c%zu:", tag, size);
    rp_buffer_append(key, text, size);
}

static rp_buffer describe(const rp_string_spec *spec) {
    rp_buffer key = {0};
    rp_buffer_printf(&key, "%d-%d", spec->least, spec->most);
    for (int32_t i = 0; i < spec->n_patterns; i++) {
        const rp_pattern *pattern = &spec->patterns[i];
        append_field(&key, pattern->negated ? '-' : '+', pattern->text, pattern->size);
    }
    for (size_t i = 0; i < spec->n_excluded; i++) {
        append_field(&key, '!', spec->excluded[i], strlen(spec->excluded[i]));
    }
    return key;
}

/* Returns NULL, or what stands in the way. `out` must be freed either way. */
static const char *build(const rp_string_spec *spec, rp_effort *effort, rp_automaton *out) {
    rp_regex regex = {.effort = effort, .least = spec->least, .most = spec->most};
    rp_regex_exclude(&regex, spec->excluded, spec->n_excluded);
    const char *fault = NULL;
    for (int32_t i = 0; i < spec->n_patterns && !fault && effort->status == RP_OK; i++) {
        const rp_pattern *pattern = &spec->patterns[i];
        fault = rp_regex_require(&regex, pattern->text, pattern->size, pattern->negated);
    }
    if (!fault && effort->status == RP_OK) rp_automaton_build(&regex, out);
    rp_regex_free(&regex);
    return effort->status == RP_OK ? fault : TOO_COSTLY;
}

/* The first costly patterns may take a third of what is left. Later ones get less, so that dozens
 * of them still leave enough for the ordinary ones. Formats are ours and end by themselves, so they
 * may take half. The tables that remain count against the builder's effort. */
static const char *build_patterns(rp_grammar_builder *b, const rp_string_spec *spec,
                                  rp_automaton *out) {
    const size_t left = b->patterns.left;
    const bool is_format = spec->n_patterns == 1 && spec->least <= 1 && spec->patterns[0].keyword &&
                           strcmp(spec->patterns[0].keyword, "format") == 0;
    const size_t share = is_format ? 2 : left > RP_MAX_EFFORT ? 3 : 8;
    rp_effort own = rp_effort_split(&b->patterns, left / share);
    const char *fault = build(spec, &own, out);
    rp_effort_join(&b->patterns, &own);
    if (own.status == RP_NO_MEMORY) b->effort.status = RP_NO_MEMORY;
    if (fault || out->bytes > b->effort.left / 2) return fault ? fault : TOO_COSTLY;
    rp_effort_spend(&b->effort, out->bytes);
    return NULL;
}

/* A maximum length changes no table, so strings that differ only in that share theirs. */
static const char *borrow(rp_compiler *c, const rp_string_spec *spec, rp_automaton *out) {
    rp_string_spec unlimited = *spec;
    unlimited.most = INT32_MAX;
    int32_t index;
    const char *fault;
    if (rp_compile_automaton(c, &unlimited, &index, &fault) != RP_OK) return TOO_COSTLY;
    if (fault) return fault;
    *out = c->builder->grammar->strings.items[index].automaton;
    out->most = rp_smaller(out->most, spec->most);
    out->endless = false;
    return NULL;
}

/* Makes a string rule, and enters it or its fault under the key, which it takes over. */
static const rp_known_string *add_rule(rp_compiler *c, const rp_string_spec *spec, rp_buffer *key) {
    rp_grammar_builder *b = c->builder;
    rp_string_rule rule = {.borrowed = spec->most != INT32_MAX};
    const char *fault = rule.borrowed          ? borrow(c, spec, &rule.automaton)
                        : spec->n_patterns > 0 ? build_patterns(b, spec, &rule.automaton)
                                               : build(spec, &b->effort, &rule.automaton);
    const rp_known_string made = {*key, (int32_t)b->grammar->strings.count, fault};
    const bool is_entered = rp_effort_spend(&b->effort, key->capacity) &&
                            RP_LIST_ROOM(&b->effort, b->grammar->strings, 1) &&
                            RP_LIST_PUSH(&b->effort, b->strings, made);
    if (is_entered && !fault) {
        b->grammar->strings.items[b->grammar->strings.count++] = rule;
    } else if (!rule.borrowed) {
        rp_automaton_free(&rule.automaton);
    }
    if (!is_entered) return NULL;
    *key = (rp_buffer){0};
    return &b->strings.items[b->strings.count - 1];
}

rp_status rp_compile_automaton(rp_compiler *c, const rp_string_spec *spec, int32_t *out,
                               const char **fault) {
    rp_grammar_builder *b = c->builder;
    rp_effort *effort = &b->effort;
    rp_buffer key = describe(spec);
    if (key.failed) effort->status = RP_NO_MEMORY;
    rp_effort_spend(effort, key.size / 8 + b->strings.count / 4);
    const rp_known_string *known = NULL;
    for (size_t i = 0; i < b->strings.count && !known && effort->status == RP_OK; i++) {
        const rp_buffer *old = &b->strings.items[i].key;
        if (old->size == key.size && memcmp(old->data, key.data, key.size) == 0) {
            known = &b->strings.items[i];
        }
    }
    if (!known && effort->status == RP_OK) known = add_rule(c, spec, &key);
    rp_buffer_free(&key);
    *out = known ? known->index : 0;
    *fault = known ? known->fault : TOO_COSTLY;
    return rp_effort_check(effort, c->reader.err);
}

static rp_status give_way(rp_compiler *c, const rp_pattern *pattern, const char *fault) {
    if (!pattern->keyword) return rp_fail(c->reader.err, RP_INVALID, "the schema is too large");
    rp_error why;
    rp_error_set(&why, "it has %s", fault);
    return rp_schema_ignore(&c->reader, pattern->schema, pattern->keyword, why.message);
}

/* A string without escapes must not match this, or it would be read as another; or NULL. */
static const char *barred_pattern(rp_quoting quoting) {
    switch (quoting) {
    case RP_QUOTING_NONE: return "(^|\\n)" RP_XML_PARAMETER_END;
    case RP_QUOTING_XML_NAME: return "[>\\x00-\\x1f]";
    case RP_QUOTING_KEYWORD: return "^$|^ |[=()\\x00-\\x1f]";
    case RP_QUOTING_COLON: return "^$|^[ }]|[:\\x00-\\x1f]";
    default: return NULL;
    }
}

/* Formats come first: where a format and a pattern are too costly together, the pattern goes. */
static rp_status list_patterns(rp_compiler *c, const rp_terms *terms, rp_string_spec *spec) {
    for (int32_t i = 0; i < terms->count; i++) {
        const char *name = rp_json_string(rp_terms_get(terms, i, "format"), NULL);
        const rp_format *format = name ? rp_format_find(name) : NULL;
        if (format && format->pattern) {
            spec->patterns[spec->n_patterns++] = (rp_pattern){
                format->pattern, strlen(format->pattern), false, terms->schemas[i], "format"};
            if (format->max_length) spec->most = rp_smaller(spec->most, format->max_length);
        } else if (name && !format) {
            rp_error why;
            rp_error_set(&why, "\"%.100s\" is not a known one", name);
            RP_TRY(rp_schema_ignore(&c->reader, terms->schemas[i], "format", why.message));
        }
    }
    for (int32_t i = 0; i < terms->count; i++) {
        rp_pattern pattern = {.schema = terms->schemas[i], .keyword = "pattern"};
        pattern.text = rp_json_string(rp_terms_get(terms, i, "pattern"), &pattern.size);
        if (pattern.text) spec->patterns[spec->n_patterns++] = pattern;
    }
    return RP_OK;
}

rp_status rp_compile_string_terms(rp_compiler *c, const rp_terms *terms, rp_string_spec *spec,
                                  int32_t *automaton) {
    *spec = (rp_string_spec){0};
    rp_terms_counts(terms, "minLength", "maxLength", &spec->least, &spec->most);
    const char *barred = barred_pattern(rp_form_quoting(c, c->form));
    if (barred) {
        spec->patterns[spec->n_patterns++] =
            (rp_pattern){.text = barred, .size = strlen(barred), .negated = true};
    }
    RP_TRY(list_patterns(c, terms, spec));
    const char *fault;
    RP_TRY(rp_compile_automaton(c, spec, automaton, &fault));
    if (!fault) return RP_OK;
    /* Adding them one at a time shows which are at fault. */
    const int32_t count = spec->n_patterns;
    spec->n_patterns = 0;
    for (int32_t i = 0; i < count; i++) {
        spec->patterns[spec->n_patterns++] = spec->patterns[i];
        RP_TRY(rp_compile_automaton(c, spec, automaton, &fault));
        if (fault) RP_TRY(give_way(c, &spec->patterns[--spec->n_patterns], fault));
    }
    return rp_compile_automaton(c, spec, automaton, &fault);
}

static const rp_automaton *automaton_at(const rp_compiler *c, int32_t index) {
    return &c->builder->grammar->strings.items[index].automaton;
}

bool rp_strings_exist(const rp_compiler *c, int32_t automaton) {
    return rp_automaton_viable(automaton_at(c, automaton), RP_AUTOMATON_START, 0);
}

bool rp_strings_include(rp_compiler *c, int32_t automaton, const char *text, size_t size) {
    return rp_automaton_accepts(automaton_at(c, automaton), text, size, c->reader.effort);
}

int32_t rp_compile_string(rp_compiler *c, rp_state_kind kind, int32_t automaton, int32_t next) {
    if (!rp_strings_exist(c, automaton)) return RP_FAIL;
    const rp_quoting quoting = rp_form_quoting(c, c->form);
    const bool has_token = quoting == RP_QUOTING_TOKEN;
    if (has_token) next = rp_state_text(c->builder, RP_QUOTE_BYTE, next);
    int32_t inside = rp_state_add(c->builder, kind, automaton, (int32_t)quoting, next);
    /* No byte closes such a string, so its state can be left only after a character. */
    if (has_token && rp_strings_include(c, automaton, "", 0)) {
        inside = rp_state_fork(c->builder, inside, next);
    }
    return rp_state_text(c->builder, rp_quoting_opening(quoting), inside);
}

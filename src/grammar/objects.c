/* What a schema says of an object, as a list of its members: those that it names, and the sets of
 * other names that share one schema for their values. */
#include <stdlib.h>
#include <string.h>

#include "grammar/compiler.h"

enum { MAX_NAMED = 2048, MAX_NAME_SETS = 64, MAX_NAME_ALTERNATIVES = 256, MAX_NAME_DEPTH = 16 };

typedef struct {
    rp_compiler *c;
    const rp_terms *terms;
    bool is_open;                  /* names are wanted that are neither listed nor matched */
    RP_LIST(rp_terms) name_terms;  /* the alternatives of "propertyNames"; a name meets any one */
    RP_LIST(rp_member_rule) rules; /* the named members first */
    size_t n_named;
    const char **names; /* of those */
    /* Of "patternProperties", in the order of rp_terms_of_member. */
    rp_pattern patterns[RP_MAX_NAME_PATTERNS];
    int32_t automata[RP_MAX_NAME_PATTERNS], n_patterns;
    const char *fault;   /* if they cannot be enforced */
    bool skips_patterns; /* on the second try, after such a fault */
} plan;

static rp_status ignore(const plan *p, const char *keyword, const char *why) {
    for (int32_t i = 0; i < p->terms->count; i++) {
        if (!rp_terms_get(p->terms, i, keyword)) continue;
        RP_TRY(rp_schema_ignore(&p->c->reader, p->terms->schemas[i], keyword, why));
    }
    return RP_OK;
}

static void add_name(plan *p, const char *name, bool required) {
    rp_effort *effort = p->c->reader.effort;
    rp_effort_spend(effort, 16 + strlen(name));
    const rp_member_rule rule = {
        .name = name, .required = required, .rank = (int32_t)p->rules.count};
    (void)RP_LIST_PUSH(effort, p->rules, rule);
}

/* Keywords that are not enforced, and that may name or allow further members. */
static bool may_add_members(const rp_terms *terms, int32_t index) {
    static const char *const keywords[] = {
        "if",          "dependencies",  "dependentRequired",    "dependentSchemas",
        "$dynamicRef", "$recursiveRef", "unevaluatedProperties"};
    for (size_t i = 0; i < RP_COUNT(keywords); i++) {
        const rp_json *value = rp_terms_get(terms, index, keywords[i]);
        if (value && (rp_json_type_of(value) != RP_JSON_BOOL || rp_json_is_true(value)))
            return true;
    }
    return false;
}

/* Where a schema describes its members and is silent on others, they would be valid, but only let a
 * model ramble. So it is where a function's "properties" are empty, which is how one says that it
 * takes no arguments. */
static void find_properties(plan *p, int32_t least) {
    const rp_terms *terms = p->terms;
    bool described = false;
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *properties = rp_terms_get(terms, i, "properties");
        for (rp_json_member member = {0}; rp_json_next(properties, &member);) {
            add_name(p, member.key, false);
        }
        p->is_open |= rp_terms_get(terms, i, "additionalProperties") || may_add_members(terms, i);
        described |= rp_json_count(properties) > 0 ||
                     rp_json_count(rp_terms_get(terms, i, "patternProperties")) > 0 ||
                     (properties && terms->schemas[i] == p->c->parameters);
    }
    p->is_open |= !described || (p->n_patterns == 0 && (size_t)least > p->rules.count);
    for (int32_t i = 0; i < terms->count; i++) {
        const char *name;
        for (size_t k = 0; (name = rp_terms_required(terms, i, k)); k++) add_name(p, name, true);
    }
}

static rp_status find_patterns(plan *p) {
    for (int32_t i = 0; i < p->terms->count; i++) {
        const rp_json *patterns = rp_terms_get(p->terms, i, "patternProperties");
        for (rp_json_member member = {0}; !p->fault && rp_json_next(patterns, &member);) {
            if (p->n_patterns == RP_MAX_NAME_PATTERNS) {
                p->fault = "too many patterns";
                break;
            }
            rp_string_spec spec = {.most = INT32_MAX, .n_patterns = 1};
            spec.patterns[0] = p->patterns[p->n_patterns] =
                (rp_pattern){.text = member.key, .size = strlen(member.key)};
            RP_TRY(rp_compile_automaton(p->c, &spec, &p->automata[p->n_patterns++], &p->fault));
        }
    }
    return RP_OK;
}

static rp_status add_name_terms(plan *p, const rp_terms *terms, int depth) {
    const rp_schema_reader *reader = &p->c->reader;
    const int32_t choice = rp_terms_find_choice(terms);
    if (terms->types == 0) return RP_OK;
    if (depth == MAX_NAME_DEPTH || p->name_terms.count == MAX_NAME_ALTERNATIVES) {
        return rp_fail(reader->err, RP_INVALID, "'propertyNames' has too many alternatives");
    }
    if (choice < 0) {
        (void)RP_LIST_PUSH(reader->effort, p->name_terms, *terms);
        return rp_terms_ignore_rest(reader, terms, RP_TYPE_STRING, false);
    }
    for (size_t i = 0; i < rp_terms_count_branches(terms, choice); i++) {
        rp_terms branch;
        RP_TRY(rp_compile_branch(p->c, terms, choice, i, &branch));
        RP_TRY(add_name_terms(p, &branch, depth + 1));
    }
    return RP_OK;
}

/* The names that "propertyNames" lists become named members. */
static rp_status find_name_terms(plan *p) {
    rp_terms all = {.types = RP_TYPE_STRING};
    for (int32_t i = 0; i < p->terms->count; i++) {
        RP_TRY(rp_terms_add(&p->c->reader, &all, rp_terms_get(p->terms, i, "propertyNames")));
    }
    RP_TRY(add_name_terms(p, &all, 0));
    for (size_t i = 0; i < p->name_terms.count && (p->is_open || p->n_patterns > 0); i++) {
        const rp_terms *terms = &p->name_terms.items[i];
        const int32_t index = rp_terms_find_enum(terms);
        const rp_json *value;
        for (size_t k = 0; index >= 0 && rp_terms_listed(terms, index, k, &value); k++) {
            size_t size;
            const char *name = rp_json_string(value, &size);
            if (name && strlen(name) == size) add_name(p, name, false);
        }
    }
    return RP_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const rp_member_rule *)a)->name, ((const rp_member_rule *)b)->name);
}

/* Leaves one rule for each name, and lists the names. */
static rp_status merge_names(plan *p) {
    rp_effort *effort = p->c->reader.effort;
    rp_member_rule *rules = p->rules.items;
    p->names = rp_effort_alloc(effort, p->rules.count, sizeof *p->names);
    if (!p->names) return rp_effort_check(effort, p->c->reader.err);
    if (p->rules.count > 1) qsort(rules, p->rules.count, sizeof *rules, by_name);
    for (size_t i = 0; i < p->rules.count; i++) {
        if (p->n_named == 0 || by_name(&rules[p->n_named - 1], &rules[i]) != 0) {
            p->names[p->n_named] = rules[i].name;
            rules[p->n_named++] = rules[i];
        }
        rp_member_rule *merged = &rules[p->n_named - 1];
        merged->required |= rules[i].required;
        merged->rank = rp_smaller(merged->rank, rules[i].rank);
    }
    p->rules.count = p->n_named;
    return RP_OK;
}

/* Adds a rule for each set of names that match the same patterns. `spec` holds the verdicts on the
 * patterns before `next`, and `matched` has a bit for each that does match. */
static rp_status split_names(plan *p, rp_string_spec *spec, uint32_t next, uint32_t matched) {
    rp_compiler *c = p->c;
    const bool is_last = next >= (uint32_t)p->n_patterns;
    rp_terms value;
    if (is_last) {
        if (!matched && !p->is_open) return RP_OK;
        RP_TRY(rp_terms_of_member(&c->reader, p->terms, NULL, p->skips_patterns ? NULL : &matched,
                                  &value));
        if (value.types == 0) return RP_OK;
    }
    int32_t automaton = 0;
    if (is_last || next > 1) { /* most pairs of patterns have no name in common */
        RP_TRY(rp_compile_automaton(c, spec, &automaton, &p->fault));
        if (p->fault || !rp_strings_exist(c, automaton)) return RP_OK;
    }
    if (is_last) {
        rp_member_rule rule = {.automaton = automaton};
        rp_compile_member_value(c, &value, &rule);
        (void)RP_LIST_PUSH(c->reader.effort, p->rules, rule);
        if (next > 0 && p->rules.count - p->n_named > MAX_NAME_SETS) {
            p->fault = "too many patterns that overlap";
        }
        return RP_OK;
    }
    for (uint32_t matches = 0; matches < 2 && !p->fault; matches++) {
        spec->patterns[spec->n_patterns] = p->patterns[next];
        spec->patterns[spec->n_patterns++].negated = !matches;
        RP_TRY(split_names(p, spec, next + 1, matched | matches << next));
        spec->n_patterns--;
    }
    return RP_OK;
}

/* A name of these is none of the named members, whose value it would replace. */
static rp_status add_others(plan *p) {
    for (size_t i = 0; i < p->name_terms.count && !p->fault; i++) {
        const rp_terms *terms = &p->name_terms.items[i];
        if (rp_terms_find_enum(terms) >= 0 || (!p->is_open && p->n_patterns == 0)) continue;
        rp_string_spec spec;
        int32_t automaton;
        RP_TRY(rp_compile_string_terms(p->c, terms, &spec, &automaton));
        spec.excluded = p->names;
        spec.n_excluded = p->n_named;
        RP_TRY(split_names(p, &spec, 0, 0));
    }
    return RP_OK;
}

static rp_status compile_named(plan *p, rp_member_rule *rule) {
    rp_compiler *c = p->c;
    bool admitted = false;
    for (size_t i = 0; i < p->name_terms.count && !admitted; i++) {
        RP_TRY(rp_terms_admit_name(c, &p->name_terms.items[i], rule->name, &admitted));
    }
    uint32_t matched = 0;
    for (int32_t i = 0; i < p->n_patterns; i++) {
        matched |= (uint32_t)rp_strings_include(c, p->automata[i], rule->name, strlen(rule->name))
                   << i;
    }
    rp_terms value;
    RP_TRY(rp_terms_of_member(&c->reader, p->terms, rule->name, p->skips_patterns ? NULL : &matched,
                              &value));
    if (admitted) rp_compile_member_value(c, &value, rule);
    return RP_OK;
}

static rp_status compile_members(plan *p, rp_grammar_part *out) {
    int32_t least, most;
    rp_terms_counts(p->terms, "minProperties", "maxProperties", &least, &most);
    find_properties(p, least);
    RP_TRY(find_name_terms(p));
    RP_TRY(merge_names(p));
    if (p->n_named > MAX_NAMED) {
        return rp_fail(p->c->reader.err, RP_INVALID,
                       "the schema is too large: an object may name %d members", MAX_NAMED);
    }
    int32_t n_required = 0;
    for (size_t i = 0; i < p->n_named; i++) n_required += p->rules.items[i].required;
    if (most < rp_larger(least, n_required)) return RP_OK;
    if (least > rp_larger(n_required, 1)) {
        RP_TRY(ignore(p, "minProperties", "it is above 1 and above the required members"));
    }
    RP_TRY(add_others(p));
    for (size_t i = 0; i < p->n_named && !p->fault; i++)
        RP_TRY(compile_named(p, &p->rules.items[i]));
    if (p->fault) return RP_OK;
    *out = rp_compile_members(p->c, p->rules.items, p->rules.count, least > 0, most);
    return RP_OK;
}

/* Frees the plan's lists, and leaves its fault. */
static rp_status try_object(plan *p, rp_grammar_part *out) {
    rp_status status = p->skips_patterns ? RP_OK : find_patterns(p);
    if (status == RP_OK && !p->fault) status = compile_members(p, out);
    rp_free(p->name_terms.items);
    rp_free(p->rules.items);
    rp_free(p->names);
    return status;
}

rp_status rp_compile_object(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    *out = RP_FAIL;
    plan p = {.c = c, .terms = terms};
    RP_TRY(try_object(&p, out));
    if (!p.fault) return RP_OK;
    rp_error why;
    rp_error_set(&why, "it has %s", p.fault);
    RP_TRY(ignore(&p, "patternProperties", why.message));
    p = (plan){.c = c, .terms = terms, .is_open = true, .skips_patterns = true};
    RP_TRY(try_object(&p, out));
    return p.fault ? rp_fail(c->reader.err, RP_INVALID, "'propertyNames' has %s", p.fault) : RP_OK;
}

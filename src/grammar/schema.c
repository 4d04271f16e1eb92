/* A JSON schema into rules: one for each list of terms that a value can come under. */
#include <string.h>

#include "grammar/compiler.h"
#include "grammar/unenforced.h"
#include "grammar/unwrap.h"

/* How many levels of members and alternatives may go into a proof that a oneOf's are disjoint. */
enum { PROOF_DEPTH = 6 };

/* The effort that loose tools leave for the rest of a reply's grammar. */
enum { RESERVE = RP_MAX_EFFORT / 16 };

static bool same_terms(const rp_terms *a, const rp_terms *b) {
    const size_t count = (size_t)a->count;
    return a->types == b->types && a->typed == b->typed && a->count == b->count &&
           memcmp(a->kinds, b->kinds, count) == 0 &&
           memcmp(a->schemas, b->schemas, count * sizeof *a->schemas) == 0;
}

rp_grammar_part rp_compile_value(rp_compiler *c, const rp_terms *terms, rp_form form) {
    if ((terms->types & rp_form_types(form)) == 0) return RP_FAIL;
    uint64_t hash = terms->types;
    for (int32_t i = 0; i < terms->count; i++) {
        hash = (hash + (uintptr_t)terms->schemas[i]) * 0x9E3779B97F4A7C15U;
    }
    size_t *bucket = &c->buckets[(hash >> 32) % RP_RULE_BUCKETS];
    for (size_t i = *bucket; i > 0 && c->values.items; i = c->values.items[i - 1].earlier) {
        const rp_value_rule *old = &c->values.items[i - 1];
        if (old->form == form && same_terms(&old->terms, terms)) return old->rule;
    }
    const rp_value_rule made = {*terms, form, rp_state_blank(c->builder), *bucket};
    if (RP_LIST_PUSH(c->reader.effort, c->values, made)) *bucket = c->values.count;
    return made.rule;
}

static rp_status prove_empty(const rp_schema_reader *reader, const rp_terms *terms, int depth,
                             bool *empty);

/* An object is impossible if a member that it must have is. */
static rp_status prove_no_object(const rp_schema_reader *reader, const rp_terms *terms, int depth,
                                 bool *empty) {
    *empty = false;
    for (int32_t i = 0; i < terms->count; i++) {
        const char *name;
        for (size_t k = 0; !*empty && (name = rp_terms_required(terms, i, k)); k++) {
            rp_terms member;
            RP_TRY(rp_terms_of_member(reader, terms, name, NULL, &member));
            RP_TRY(prove_empty(reader, &member, depth, empty));
        }
    }
    return RP_OK;
}

static bool has_no_length(const rp_terms *terms, const char *least_keyword,
                          const char *most_keyword) {
    int32_t least, most;
    rp_terms_counts(terms, least_keyword, most_keyword, &least, &most);
    return least > most;
}

/* Sets *empty only if it is certain that no value that we could write meets the terms. */
static rp_status prove_empty(const rp_schema_reader *reader, const rp_terms *terms, int depth,
                             bool *empty) {
    *empty = terms->types == 0;
    if (*empty || depth == 0) return RP_OK;
    rp_effort_spend(reader->effort, 64 + 64 * (size_t)terms->count);
    RP_TRY(rp_effort_check(reader->effort, reader->err));
    const int32_t choice = rp_terms_find_choice(terms), list = rp_terms_find_enum(terms);
    *empty = true;
    if (choice >= 0) {
        for (size_t i = 0; *empty && i < rp_terms_count_branches(terms, choice); i++) {
            rp_terms branch;
            RP_TRY(rp_terms_branch(reader, terms, choice, i, &branch));
            RP_TRY(prove_empty(reader, &branch, depth - 1, empty));
        }
        return RP_OK;
    }
    if (list >= 0) {
        const rp_json *value;
        for (size_t i = 0; *empty && rp_terms_listed(terms, list, i, &value); i++) {
            *empty = !rp_terms_admit(reader->effort, terms, list, value);
        }
        return RP_OK;
    }
    unsigned types = terms->types;
    if (rp_terms_leave_no_number(terms)) types &= ~(unsigned)RP_TYPE_NUMBER;
    if (has_no_length(terms, "minLength", "maxLength")) types &= ~(unsigned)RP_TYPE_STRING;
    if (has_no_length(terms, "minItems", "maxItems")) types &= ~(unsigned)RP_TYPE_ARRAY;
    *empty = types == 0;
    return types == RP_TYPE_OBJECT ? prove_no_object(reader, terms, depth - 1, empty) : RP_OK;
}

/* Then "oneOf" is no more than "anyOf". Only the types that `branch` is written in matter. */
static rp_status prove_disjoint(const rp_schema_reader *reader, const rp_json *schema,
                                const rp_terms *branch, size_t index, bool *disjoint) {
    const rp_json *branches = rp_json_get(schema, "oneOf");
    const bool is_plain = rp_terms_find_choice(branch) < 0 && rp_terms_find_enum(branch) < 0;
    *disjoint = true;
    for (size_t i = 0; i < rp_json_count(branches) && *disjoint; i++) {
        if (i == index) continue;
        rp_effort_spend(reader->effort, 16);
        RP_TRY(rp_effort_check(reader->effort, reader->err));
        /* A long list of constants, each with its title, is common and needs no more than this. */
        const rp_json *other = rp_json_at(branches, i), *constant = rp_json_get(other, "const");
        if (constant && !rp_json_has(other, "nullable") &&
            !rp_terms_admit(reader->effort, branch, -1, constant) &&
            reader->effort->status == RP_OK) {
            continue;
        }
        rp_terms both = *branch;
        if (is_plain) both.types = rp_terms_meant_types(branch);
        RP_TRY(rp_terms_add(reader, &both, other));
        RP_TRY(prove_empty(reader, &both, PROOF_DEPTH, disjoint));
    }
    return RP_OK;
}

rp_status rp_compile_branch(rp_compiler *c, const rp_terms *terms, int32_t choice, size_t index,
                            rp_terms *out) {
    RP_TRY(rp_terms_branch(&c->reader, terms, choice, index, out));
    if (terms->kinds[choice] != RP_TERM_ONE_OF) return RP_OK;
    /* Under a loose schema the proof decides only what is reported, so it may give up. */
    rp_schema_reader prover = c->reader;
    if (!prover.strict) prover.effort = &c->builder->proofs;
    bool disjoint;
    const rp_status status = prove_disjoint(&prover, terms->schemas[choice], out, index, &disjoint);
    if (status != RP_OK && (prover.strict || status == RP_NO_MEMORY)) return status;
    if (status == RP_OK && disjoint) return RP_OK;
    return rp_schema_ignore(&c->reader, terms->schemas[choice], "oneOf", "its schemas may overlap");
}

static rp_status compile_choice(rp_compiler *c, const rp_terms *terms, int32_t choice,
                                rp_grammar_part *out) {
    for (size_t i = 0; i < rp_terms_count_branches(terms, choice); i++) {
        rp_terms branch;
        RP_TRY(rp_compile_branch(c, terms, choice, i, &branch));
        *out = rp_state_fork(c->builder, *out, rp_compile_value(c, &branch, c->form));
    }
    return RP_OK;
}

/* A call's arguments are written one by one, so a list of whole objects cannot be kept to. */
static rp_status ignore_listed_calls(rp_compiler *c, const rp_terms *terms) {
    const int32_t index = rp_terms_find_enum(terms);
    if (index < 0) return RP_OK;
    return rp_schema_ignore(&c->reader, terms->schemas[index],
                            rp_terms_get(terms, index, "enum") ? "enum" : "const",
                            "this model does not write its arguments as one JSON object");
}

static rp_status compile_string(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    rp_string_spec spec;
    int32_t automaton;
    RP_TRY(rp_compile_string_terms(c, terms, &spec, &automaton));
    *out = rp_compile_string(c, RP_STATE_STRING, automaton, RP_RETURN);
    /* A model may leave out the line of an empty string. */
    if (c->form == RP_FORM_XML_STRING && rp_strings_include(c, automaton, "", 0)) {
        *out = rp_grammar_optional(c->builder, *out);
    }
    return RP_OK;
}

static rp_status compile_terms(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    rp_grammar_builder *b = c->builder;
    *out = RP_FAIL;
    const int32_t choice = rp_terms_find_choice(terms);
    if (choice >= 0) return compile_choice(c, terms, choice, out);
    const rp_form form = c->form;
    if (form == RP_FORM_CALL) RP_TRY(ignore_listed_calls(c, terms));
    const bool is_listed = form != RP_FORM_CALL && rp_terms_find_enum(terms) >= 0;
    const unsigned types =
        (is_listed ? terms->types : rp_terms_meant_types(terms)) & rp_form_types(form);
    RP_TRY(rp_terms_ignore_rest(&c->reader, terms, types, false));
    if (is_listed) return rp_compile_enum(c, terms, out);

    rp_grammar_part parts[7] = {RP_FAIL};
    if (types & RP_TYPE_NULL) parts[0] = rp_grammar_literal(b, rp_form_word(c, form, "null"));
    if (types & RP_TYPE_BOOLEAN) parts[1] = rp_grammar_literal(b, rp_form_word(c, form, "true"));
    if (types & RP_TYPE_BOOLEAN) parts[2] = rp_grammar_literal(b, rp_form_word(c, form, "false"));
    if (types & RP_TYPE_NUMBER) parts[3] = rp_compile_number(c, terms, !(types & RP_TYPE_FRACTION));
    if (types & RP_TYPE_STRING) RP_TRY(compile_string(c, terms, &parts[4]));
    c->form = rp_form_of_container(c, form, false);
    if (types & RP_TYPE_ARRAY) RP_TRY(rp_compile_array(c, terms, &parts[5]));
    c->form = rp_form_of_container(c, form, true);
    if (types & RP_TYPE_OBJECT) RP_TRY(rp_compile_object(c, terms, &parts[6]));
    *out = rp_grammar_choice(b, parts, RP_COUNT(parts));
    return RP_OK;
}

static rp_status compile(rp_compiler *c, unsigned types, rp_grammar_part *out) {
    rp_terms terms = {.types = types};
    RP_TRY(rp_terms_add(&c->reader, &terms, c->reader.root));
    const rp_grammar_part whole = c->whole = rp_compile_value(c, &terms, c->form);
    for (size_t i = 0; i < c->values.count && c->reader.effort->status == RP_OK; i++) {
        terms = c->values.items[i].terms; /* the list may move */
        c->form = c->values.items[i].form;
        rp_grammar_part rule;
        RP_TRY(compile_terms(c, &terms, &rule));
        rp_state_patch(c->builder, c->values.items[i].rule, rule);
    }
    rp_network_settle(c->builder);
    RP_TRY(rp_effort_check(c->reader.effort, c->reader.err));
    if (c->builder->grammar->states.items[whole].need == RP_NEVER) {
        return rp_fail(c->reader.err, RP_INVALID,
                       "no %s meets the schema within the limits on nesting and digits",
                       types == RP_TYPE_OBJECT ? "object" : "value");
    }
    *out = whole;
    return RP_OK;
}

static rp_status compile_schema(rp_grammar_builder *builder, const char *tool,
                                const rp_json *schema, unsigned flags, rp_grammar_part *out,
                                rp_error *err) {
    *out = RP_FAIL;
    const rp_json_type type = rp_json_type_of(schema);
    if (schema && type != RP_JSON_OBJECT && type != RP_JSON_BOOL) {
        return rp_fail(err, RP_INVALID, "a schema must be an object, not %s",
                       rp_json_type_name(type));
    }
    const bool is_call = flags & (RP_SCHEMA_XML | RP_SCHEMA_PYTHON);
    const bool is_gemma = flags & RP_SCHEMA_GEMMA;
    if (is_call || is_gemma) flags |= RP_SCHEMA_CANONICAL | RP_SCHEMA_OBJECT;
    rp_noted_keywords noted = {0};
    rp_compiler c = {
        .builder = builder,
        .reader = {schema, tool, flags & RP_SCHEMA_STRICT, builder, &builder->effort, &noted, err},
        .flags = flags,
        .canonical = flags & RP_SCHEMA_CANONICAL,
        .form = is_call    ? RP_FORM_CALL
                : is_gemma ? RP_FORM_GEMMA
                           : RP_FORM_JSON,
        .parameters = flags & RP_SCHEMA_OBJECT ? schema : NULL};
    const rp_status status =
        compile(&c, flags & RP_SCHEMA_OBJECT ? RP_TYPE_OBJECT : RP_TYPE_ANY, out);
    if (flags & RP_SCHEMA_LEADING_SPACE) {
        *out = rp_state_fork(builder, *out, rp_state_text(builder, " ", *out));
    }
    rp_free(c.values.items);
    return builder->effort.status == RP_OK ? status : rp_effort_check(&builder->effort, err);
}

rp_status rp_grammar_json(rp_grammar_builder *builder, const rp_json *schema, unsigned flags,
                          rp_grammar_part *out, rp_error *err) {
    return compile_schema(builder, NULL, schema, flags, out, err);
}

static rp_status compile_arguments(rp_grammar_builder *builder, const char *tool,
                                   const rp_json *schema, unsigned flags, rp_grammar_part *out,
                                   rp_error *err) {
    if (schema) RP_TRY(rp_schema_check_intent(schema, err));
    return compile_schema(builder, tool, schema, flags | RP_SCHEMA_CANONICAL | RP_SCHEMA_OBJECT,
                          out, err);
}

/* Compiles a loose tool's schema with half of the effort that is left. If that fails, it takes back
 * all that it added, but for the automata, which other tools may use. */
static rp_status try_arguments(rp_grammar_builder *b, const char *tool, const rp_json *schema,
                               unsigned flags, rp_grammar_part *out, rp_error *err) {
    rp_grammar *g = b->grammar;
    const rp_grammar_builder before = *b;
    const size_t n_states = g->states.count, n_text = g->text.count, n_objects = g->objects.count,
                 n_members = g->members.count, n_notes = g->unenforced.count;
    rp_effort whole = b->effort;
    b->effort = rp_effort_split(&whole, whole.left > RESERVE ? (whole.left - RESERVE) / 2 : 0);
    const rp_status status = compile_arguments(b, tool, schema, flags, out, err);
    rp_effort_join(&whole, &b->effort);
    b->effort = whole;
    if (status == RP_OK) return RP_OK;
    g->states.count = n_states;
    g->text.count = n_text;
    g->objects.count = n_objects;
    g->members.count = n_members;
    rp_unenforced_truncate(g, n_notes);
    b->n_settled = before.n_settled;
    b->space = before.space;
    b->numbers.count = before.numbers.count;
    return status;
}

rp_status rp_grammar_arguments(rp_grammar_builder *builder, const char *tool, const rp_json *schema,
                               unsigned flags, rp_grammar_part *out, rp_error *err) {
    if (flags & RP_SCHEMA_STRICT) return compile_arguments(builder, tool, schema, flags, out, err);
    rp_error why;
    const rp_status status = try_arguments(builder, tool, schema, flags, out, &why);
    if (status == RP_OK) return RP_OK;
    if (status == RP_NO_MEMORY) return rp_no_memory(err);
    rp_unenforced_add(builder, &(rp_unenforced){tool, NULL, "#", why.message});
    if (builder->any_arguments == RP_FAIL) {
        RP_TRY(compile_arguments(builder, tool, NULL, flags, &builder->any_arguments, err));
    }
    *out = builder->any_arguments;
    return RP_OK;
}

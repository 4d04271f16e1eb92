/* The rules for arrays and objects. Members come in the schema's order, and others after them. */
#include <string.h>

#include "base/json_write.h"
#include "decode/grammar/compiler.h"

/* Each named member that may come next is a thread of the matcher. */
enum { MAX_MEMBERS = 2048 };

static int32_t space(rp_compiler *c, int32_t next) {
    return c->canonical ? next : rp_state_call(c->builder, rp_grammar_space(c->builder), next);
}

static int32_t comma(rp_compiler *c, int32_t next) {
    return rp_state_text(c->builder, c->canonical ? ", " : ",", space(c, next));
}

static int32_t colon(rp_compiler *c, int32_t next) {
    const int32_t spaced = rp_state_text(c->builder, " ", next);
    return rp_state_text(c->builder, ":",
                         c->canonical ? spaced : rp_state_fork(c->builder, spaced, next));
}

/* `inside` is what follows the opening bracket and its space. */
static rp_grammar_part nest(rp_compiler *c, const char *opening, int32_t inside) {
    const int32_t rule = rp_state_text(c->builder, opening, space(c, inside));
    return rp_state_add(c->builder, RP_STATE_CALL, rule, 1, RP_RETURN);
}

static int32_t less_by(int32_t most, int32_t count) {
    return most == RP_UNBOUNDED ? most : most - count;
}

/* `part` from `least` to `most` times, but at least once, with commas between. */
static int32_t list(rp_compiler *c, rp_grammar_part part, int32_t least, int32_t most,
                    int32_t next) {
    if (most < 1) return RP_FAIL;
    int32_t turn;
    const int32_t loop =
        rp_state_loop(c->builder, rp_larger(least - 1, 0), less_by(most, 1), next, &turn);
    const int32_t once = rp_state_call(c->builder, part, loop);
    rp_state_patch(c->builder, turn, comma(c, once));
    return once;
}

rp_status rp_compile_array(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    rp_grammar_builder *b = c->builder;
    int32_t least, most;
    rp_terms_counts(terms, "minItems", "maxItems", &least, &most);
    *out = RP_FAIL;
    if (least > most) return RP_OK;
    const int32_t n_prefix = rp_smaller((int32_t)rp_terms_count_prefix(terms), most);
    const int32_t bracket = rp_grammar_literal(b, "]"), closing = space(c, bracket);
    int32_t from = RP_FAIL; /* the items from the one at hand on */
    for (int32_t i = n_prefix; i >= 0; i--) {
        if (i == most) continue;
        rp_terms item;
        RP_TRY(rp_terms_of_item(&c->reader, terms, (size_t)i, &item));
        const rp_grammar_part value = rp_compile_value(c, &item);
        if (i == n_prefix) {
            from = list(c, value, least - i, less_by(most, i), closing);
        } else {
            const int32_t after =
                rp_state_fork(b, comma(c, from), i + 1 >= least ? closing : RP_FAIL);
            from = rp_state_call(b, value, after);
        }
    }
    *out = nest(c, "[", rp_state_fork(b, from, least == 0 ? bracket : RP_FAIL));
    return RP_OK;
}

typedef struct {
    const char *names[MAX_MEMBERS];
    bool required[MAX_MEMBERS];
    int32_t count, n_required;
} member_list;

static void note_member(rp_effort *effort, member_list *members, const char *name, bool required) {
    if (!rp_effort_spend(effort, (size_t)members->count + strlen(name))) return;
    int32_t i = 0;
    while (i < members->count && strcmp(members->names[i], name) != 0) i++;
    if (i == MAX_MEMBERS) {
        rp_effort_spend(effort, SIZE_MAX);
        return;
    }
    if (i == members->count) members->names[members->count++] = name;
    members->n_required += required && !members->required[i];
    members->required[i] |= required;
}

/* Returns whether other members are wanted. Where a schema names its members and is silent on
 * others, they would be valid, but only let a model ramble. So it is where a function's
 * "properties" are empty, which is how one says that it takes no arguments. */
static bool find_members(const rp_compiler *c, const rp_terms *terms, member_list *members) {
    rp_effort *effort = c->reader.effort;
    bool asked = false, listed = false;
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *properties = rp_terms_get(terms, i, "properties");
        for (rp_json_member member = {0}; rp_json_next(properties, &member);) {
            note_member(effort, members, member.key, false);
        }
        asked |= rp_terms_get(terms, i, "additionalProperties") != NULL;
        listed |= properties && terms->schemas[i] == c->parameters &&
                  !rp_terms_get(terms, i, "minProperties");
    }
    const bool is_open = asked || (members->count == 0 && !listed);
    for (int32_t i = 0; i < terms->count; i++) {
        const char *name;
        for (size_t k = 0; (name = rp_terms_required(terms, i, k)); k++) {
            note_member(effort, members, name, true);
        }
    }
    return is_open;
}

static rp_status ignore(const rp_compiler *c, const rp_terms *terms, const char *keyword,
                        const char *why) {
    for (int32_t i = 0; i < terms->count; i++) {
        if (!rp_terms_get(terms, i, keyword)) continue;
        return rp_schema_ignore(&c->reader, terms->schemas[i], keyword, why);
    }
    return RP_OK;
}

/* What "propertyNames" asks of every name. */
static rp_status find_name_terms(rp_compiler *c, const rp_terms *terms, const member_list *members,
                                 rp_terms *out) {
    *out = (rp_terms){.types = RP_TYPE_STRING};
    for (int32_t i = 0; i < terms->count; i++) {
        RP_TRY(rp_terms_add(&c->reader, out, rp_terms_get(terms, i, "propertyNames")));
    }
    if (members->count == 0) return RP_OK;
    if (rp_terms_find_choice(out) < 0) {
        return rp_terms_ignore_rest(&c->reader, out, RP_TYPE_STRING, false);
    }
    *out = (rp_terms){.types = RP_TYPE_STRING};
    return ignore(c, terms, "propertyNames", "it has alternatives, and members are named");
}

/* More members than there are listed names could only repeat one. */
static int32_t count_names(rp_effort *effort, const rp_terms *names) {
    const int32_t index = rp_terms_find_enum(names);
    if (index < 0) return RP_UNBOUNDED;
    int32_t count = 0;
    const rp_json *name;
    while (rp_terms_listed(names, index, (size_t)count, &name) && rp_effort_spend(effort, 1)) {
        count++;
    }
    return count;
}

/* The name of another member. It is none of the schema's, whose value it would replace. */
static rp_status compile_other_name(rp_compiler *c, const rp_terms *names,
                                    const member_list *members, bool is_wanted,
                                    rp_grammar_part *out) {
    *out = is_wanted && members->count == 0 ? rp_compile_value(c, names) : RP_FAIL;
    if (members->count == 0 || !is_wanted || names->types == 0 || rp_terms_find_enum(names) >= 0) {
        return RP_OK;
    }
    int32_t automaton;
    RP_TRY(rp_compile_automaton(c, names, members->names, (size_t)members->count, &automaton));
    *out = rp_compile_string(c, automaton);
    return RP_OK;
}

static int32_t named_member(rp_compiler *c, const char *name, const rp_terms *terms, int32_t next) {
    rp_buffer key = {0};
    rp_write_text(&(rp_writer){.out = &key}, NULL, name);
    if (key.failed) c->reader.effort->status = RP_NO_MEMORY;
    const int32_t value = rp_state_call(c->builder, rp_compile_value(c, terms), next);
    const int32_t start = rp_state_bytes(c->builder, key.data, key.size, colon(c, value));
    rp_buffer_free(&key);
    return start;
}

rp_status rp_compile_object(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    member_list found = {0}, *members = &found;
    *out = RP_FAIL;
    rp_grammar_builder *b = c->builder;
    const bool is_open = find_members(c, terms, members);
    int32_t least, most;
    rp_terms_counts(terms, "minProperties", "maxProperties", &least, &most);
    if (most < rp_larger(least, members->n_required)) return RP_OK;
    if (least > rp_larger(members->n_required, 1)) {
        RP_TRY(ignore(c, terms, "minProperties", "it is above 1 and above the required members"));
    }
    if (most < members->count) {
        RP_TRY(ignore(c, terms, "maxProperties", "it is below the number of named members"));
    }
    const int32_t brace = rp_grammar_literal(b, "}"), closing = space(c, brace);
    rp_terms names, value;
    RP_TRY(find_name_terms(c, terms, members, &names));
    most = rp_smaller(most, count_names(c->reader.effort, &names));
    RP_TRY(rp_terms_of_member(&c->reader, terms, NULL, &value));
    rp_grammar_part name;
    RP_TRY(compile_other_name(c, &names, members, is_open && value.types != 0, &name));
    int32_t from = RP_FAIL; /* the members from the one at hand on; at least one */
    if (name != RP_FAIL) {
        const int32_t other = rp_state_call(b, name, colon(c, rp_compile_value(c, &value)));
        from = list(c, other, 1, less_by(most, members->count), closing);
    }
    bool may_close = true;
    for (int32_t i = members->count - 1; i >= 0; i--) {
        RP_TRY(rp_terms_of_member(&c->reader, terms, members->names[i], &value));
        bool admitted = names.types != 0;
        if (names.count > 0) RP_TRY(rp_terms_admit_name(c, &names, members->names[i], &admitted));
        if (!admitted) value.types = 0;
        const int32_t after = rp_state_fork(b, comma(c, from), may_close ? closing : RP_FAIL);
        const int32_t member = named_member(c, members->names[i], &value, after);
        from = members->required[i] ? member : rp_state_fork(b, member, from);
        may_close &= !members->required[i];
    }
    *out = nest(c, "{", rp_state_fork(b, from, may_close && least == 0 ? brace : RP_FAIL));
    return RP_OK;
}

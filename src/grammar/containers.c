/* The rules for arrays and objects. Members come in any order, each once. */
#include <stdlib.h>
#include <string.h>

#include "grammar/compiler.h"

static int32_t space(rp_compiler *c, int32_t next) {
    return c->canonical ? next : rp_state_call(c->builder, rp_grammar_space(c->builder), next);
}

static int32_t comma(rp_compiler *c, int32_t next) {
    return rp_state_text(c->builder, c->canonical ? rp_form_comma(c->form) : ",", space(c, next));
}

static int32_t colon(rp_compiler *c, int32_t next) {
    if (c->canonical) return rp_state_text(c->builder, rp_form_colon(c->form), next);
    const int32_t spaced = rp_state_text(c->builder, " ", next);
    return rp_state_text(c->builder, ":", rp_state_fork(c->builder, spaced, next));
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
        const rp_grammar_part value = rp_compile_value(c, &item, c->form);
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

static bool is_xml(const rp_compiler *c) {
    return c->form == RP_FORM_CALL && c->flags & RP_SCHEMA_XML;
}

void rp_compile_member_value(rp_compiler *c, const rp_terms *terms, rp_member_rule *rule) {
    if (is_xml(c)) {
        rule->string = rp_compile_value(c, terms, RP_FORM_XML_STRING);
        rule->value = rp_compile_value(c, terms, RP_FORM_XML_TYPED);
    } else {
        rule->value = rp_compile_value(c, terms, rp_form_of_item(c->form));
    }
}

/* A member but for its name. Its state is what follows the name, up to `after`. */
static rp_member make_member(rp_compiler *c, const rp_member_rule *rule, int32_t after) {
    rp_grammar_builder *b = c->builder;
    rp_member member = {
        .rank = rule->rank, .automaton = rule->automaton, .required = rule->required};
    if (!is_xml(c)) {
        member.state = colon(c, rp_state_call(b, rule->value, after));
        return member;
    }
    member.string = rule->string;
    member.typed = rule->value;
    const int32_t typed = rp_state_call(b, rule->value, rp_state_text(b, "\n", after));
    member.state =
        rp_state_text(b, "\n", rp_state_fork(b, rp_state_call(b, rule->string, after), typed));
    return member;
}

typedef struct {
    const rp_member_rule *rule;
    rp_buffer name; /* with its opening and its closer */
} spelled_member;

static int by_spelling(const void *a, const void *b) {
    return strcmp(((const spelled_member *)a)->name.data, ((const spelled_member *)b)->name.data);
}

/* Adds the named members to the grammar's table. `after` follows a member's value. */
static void add_named(rp_compiler *c, const rp_member_rule *rules, size_t count, int32_t after) {
    rp_grammar_builder *b = c->builder;
    rp_grammar *g = b->grammar;
    spelled_member *sorted = rp_effort_alloc(&b->effort, count, sizeof *sorted);
    if (!sorted) return;
    for (size_t i = 0; i < count; i++) {
        sorted[i].rule = &rules[i];
        const rp_slice name = {rules[i].name, rules[i].name ? strlen(rules[i].name) : 0};
        rp_form_spell_string(c, c->form, name, &sorted[i].name);
        if (sorted[i].name.failed) b->effort.status = RP_NO_MEMORY;
    }
    if (b->effort.status == RP_OK) qsort(sorted, count, sizeof *sorted, by_spelling);
    for (size_t i = 0; i < count && b->effort.status == RP_OK; i++) {
        const rp_buffer *name = &sorted[i].name;
        rp_member member = make_member(c, sorted[i].rule, after);
        member.size = (int32_t)name->size;
        member.name = rp_network_add_text(b, name->data, name->size);
        while (i > 0 && member.shared < member.size &&
               name->data[member.shared] == sorted[i - 1].name.data[member.shared]) {
            member.shared++;
        }
        (void)RP_LIST_PUSH(&b->effort, g->members, member);
    }
    for (size_t i = 0; i < count; i++) rp_buffer_free(&sorted[i].name);
    rp_free(sorted);
}

/* A state that needs as many levels as the members that the object cannot do without. */
static int32_t least_members(rp_grammar_builder *b, const rp_object *object) {
    int32_t all_required = RP_RETURN, any_one = RP_FAIL;
    for (int32_t i = 0; i < object->n_named + object->n_others; i++) {
        const rp_member *member = &b->grammar->members.items[object->first + i];
        if (member->required) all_required = rp_state_call(b, member->state, all_required);
        if (object->least > object->n_required) any_one = rp_state_fork(b, any_one, member->state);
    }
    return object->least > object->n_required ? any_one : all_required;
}

rp_grammar_part rp_compile_members(rp_compiler *c, const rp_member_rule *rules, size_t count,
                                   bool needs_one, int32_t most) {
    rp_grammar_builder *b = c->builder;
    rp_grammar *g = b->grammar;
    rp_object object = {.first = (int32_t)g->members.count,
                        .least = needs_one,
                        .most = most,
                        .quoting = rp_form_quoting(c, c->form),
                        .arguments = is_xml(c) ? c->whole : RP_FAIL};
    for (size_t i = 0; i < count; i++) {
        *(rules[i].name ? &object.n_named : &object.n_others) += 1;
        object.n_required += rules[i].required;
    }
    const bool is_call = c->form == RP_FORM_CALL;
    const char *opening = is_xml(c) ? "" : is_call ? "(" : "{";
    const char *closing = is_xml(c) ? RP_XML_FUNCTION_END : is_call ? ")" : "}";
    const int32_t index = (int32_t)g->objects.count, brace = rp_grammar_literal(b, closing);
    const int32_t name = rp_state_add(b, RP_STATE_NAME, index, 0, RP_RETURN);
    int32_t after = rp_state_fork(
        b, rp_state_add(b, RP_STATE_ANOTHER, index, 0, is_xml(c) ? name : comma(c, name)),
        rp_state_add(b, RP_STATE_FILLED, index, 0, space(c, brace)));
    if (is_xml(c)) after = rp_state_text(b, RP_XML_PARAMETER_END "\n", after);
    add_named(c, rules, (size_t)object.n_named, after);
    for (size_t i = (size_t)object.n_named; i < count; i++) {
        rp_member member = make_member(c, &rules[i], after);
        member.state = rp_compile_string(c, RP_STATE_KEY, rules[i].automaton, member.state);
        (void)RP_LIST_PUSH(&b->effort, g->members, member);
    }
    if (!RP_LIST_PUSH(&b->effort, g->objects, object)) return RP_FAIL;
    const bool may_be_empty = !needs_one && object.n_required == 0;
    const int32_t inside = rp_state_fork(b, name, may_be_empty ? brace : RP_FAIL);
    g->objects.items[index].rule =
        nest(c, opening, rp_state_add(b, RP_STATE_NEEDS, least_members(b, &object), 0, inside));
    return g->objects.items[index].rule;
}

/* The builder, and the parts that are not JSON. */
#include <string.h>

#include "grammar/unenforced.h"

enum { MAX_INDENT = 40, MAX_MARKER_SIZE = 255 };

rp_status rp_grammar_builder_create(rp_grammar_builder **out, rp_error *err) {
    rp_grammar_builder *builder = *out = rp_alloc(1, sizeof *builder);
    if (!builder) return rp_no_memory(err);
    builder->quote = -1;
    builder->effort.left = RP_MAX_EFFORT;
    builder->patterns.left = (size_t)3 * RP_MAX_EFFORT;
    builder->proofs.left = RP_MAX_EFFORT / 2;
    rp_grammar *g = builder->grammar = rp_alloc(1, sizeof *g);
    if (g) atomic_init(&g->holders, 1);
    if (!g || !RP_LIST_PUSH(&builder->effort, g->states, (rp_state){.need = RP_NEVER}) ||
        !RP_LIST_PUSH(&builder->effort, g->states, (rp_state){.kind = RP_STATE_RETURN})) {
        rp_grammar_builder_free(out);
        return rp_no_memory(err);
    }
    builder->n_settled = g->states.count;
    return RP_OK;
}

void rp_grammar_builder_free(rp_grammar_builder **builder) {
    rp_grammar_builder *b = *builder;
    if (!b) return;
    rp_grammar_free(&b->grammar);
    for (size_t i = 0; i < b->strings.count; i++) rp_buffer_free(&b->strings.items[i].key);
    rp_free(b->strings.items);
    rp_free(b->numbers.items);
    rp_free(b);
    *builder = NULL;
}

rp_grammar_part rp_grammar_literal(rp_grammar_builder *builder, const char *text) {
    return rp_state_text(builder, text, RP_RETURN);
}

rp_grammar_part rp_grammar_byte(rp_grammar_builder *builder, const bool members[256]) {
    int32_t start = RP_FAIL;
    for (int last = 0; last < 256; last++) {
        if (!members[last]) continue;
        const int first = last;
        while (last < 255 && members[last + 1]) last++;
        start = rp_state_fork(builder,
                              rp_state_add(builder, RP_STATE_RANGE, first, last, RP_RETURN), start);
    }
    return start;
}

rp_grammar_part rp_grammar_token(rp_grammar_builder *builder, int32_t token) {
    return rp_state_add(builder, RP_STATE_TOKEN, token, 0, RP_RETURN);
}

void rp_grammar_set_quote(rp_grammar_builder *builder, int32_t token) {
    builder->quote = token;
}

static int32_t indent_of(rp_grammar_builder *builder, uint8_t byte) {
    int32_t indent = RP_FAIL;
    for (int i = 0; i < MAX_INDENT; i++) {
        indent = rp_state_add(builder, RP_STATE_RANGE, byte, byte,
                              rp_state_fork(builder, indent, RP_RETURN));
    }
    return indent;
}

rp_grammar_part rp_grammar_space(rp_grammar_builder *builder) {
    if (builder->space != RP_FAIL) return builder->space;
    const int32_t spaces = rp_grammar_optional(builder, indent_of(builder, ' '));
    const int32_t indent = rp_state_fork(builder, spaces, indent_of(builder, '\t'));
    const int32_t second = rp_state_fork(builder, indent, rp_state_text(builder, "\n", indent));
    const int32_t blank = rp_grammar_optional(builder, rp_grammar_literal(builder, " "));
    return builder->space = rp_state_fork(builder, blank, rp_state_text(builder, "\n", second));
}

/* Writes the marker and its borders into `table`, which is zeroed. */
static void write_marker(const char *marker, size_t size, uint8_t *table) {
    for (size_t i = 0; i < size; i++) table[i] = (uint8_t)marker[i];
    for (size_t n = 2; n < size; n++) {
        table[size + n] =
            (uint8_t)rp_marker_advance(table, (int32_t)size, table[size + n - 1], table[n - 1]);
    }
}

static rp_grammar_part free_text(rp_grammar_builder *builder, rp_state_kind kind,
                                 const char *marker, const char *barred) {
    const size_t size = marker ? strlen(marker) : 0, barred_size = barred ? strlen(barred) : 0;
    if (size == 0)
        return kind == RP_STATE_WITHOUT ? rp_state_add(builder, kind, 0, 0, RP_RETURN) : 0;
    if (size > MAX_MARKER_SIZE || barred_size > MAX_MARKER_SIZE) return RP_FAIL;
    uint8_t table[4 * MAX_MARKER_SIZE] = {0};
    write_marker(marker, size, table);
    write_marker(barred, barred_size, table + 2 * size);
    const int32_t at = rp_network_add_text(builder, (const char *)table, 2 * (size + barred_size));
    return rp_state_add(builder, kind, at, (int32_t)(size | barred_size << 8), RP_RETURN);
}

rp_grammar_part rp_grammar_text_through_first(rp_grammar_builder *builder, const char *marker,
                                              const char *barred) {
    return free_text(builder, RP_STATE_THROUGH, marker, barred);
}

rp_grammar_part rp_grammar_text_without_either(rp_grammar_builder *builder, const char *marker,
                                               const char *barred) {
    return free_text(builder, RP_STATE_WITHOUT, marker ? marker : barred, marker ? barred : NULL);
}

rp_grammar_part rp_grammar_text_through(rp_grammar_builder *builder, const char *marker) {
    return rp_grammar_text_through_first(builder, marker, NULL);
}

rp_grammar_part rp_grammar_text_without(rp_grammar_builder *builder, const char *marker) {
    return rp_grammar_text_without_either(builder, marker, NULL);
}

rp_grammar_part rp_grammar_sequence(rp_grammar_builder *builder, const rp_grammar_part *parts,
                                    size_t count) {
    int32_t start = RP_RETURN;
    while (count > 0) start = rp_state_call(builder, parts[--count], start);
    return start;
}

rp_grammar_part rp_grammar_choice(rp_grammar_builder *builder, const rp_grammar_part *parts,
                                  size_t count) {
    int32_t start = RP_FAIL;
    while (count > 0) start = rp_state_fork(builder, parts[--count], start);
    return start;
}

rp_grammar_part rp_grammar_optional(rp_grammar_builder *builder, rp_grammar_part part) {
    return rp_state_fork(builder, part, RP_RETURN);
}

rp_grammar_part rp_grammar_repeat(rp_grammar_builder *builder, rp_grammar_part part, int32_t least,
                                  int32_t most) {
    if (least > most) return RP_FAIL;
    const bool once_first = least > 0;
    int32_t turn;
    const int32_t loop = rp_state_loop(
        builder, least - once_first, most - (once_first && most != RP_UNBOUNDED), RP_RETURN, &turn);
    const int32_t body = rp_state_call(builder, part, loop);
    rp_state_patch(builder, turn, body);
    return once_first ? body : loop;
}

static int32_t moved(int32_t state, int32_t shift) {
    return state <= RP_RETURN ? state : state + shift;
}

rp_grammar_part rp_grammar_embed(rp_grammar_builder *builder, const rp_grammar *grammar) {
    rp_grammar *g = builder->grammar;
    rp_effort *effort = &builder->effort;
    if (!RP_LIST_ROOM(effort, g->embedded, 1)) return RP_FAIL;
    g->embedded.items[g->embedded.count++] = rp_grammar_hold(grammar);
    const int32_t shift = (int32_t)g->states.count - (RP_RETURN + 1);
    for (size_t i = RP_RETURN + 1; i < grammar->states.count; i++) {
        rp_state s = grammar->states.items[i];
        if (rp_state_has_two_links(&s)) {
            s.a = moved(s.a, shift);
        } else if (s.kind >= RP_STATE_ANOTHER && s.kind <= RP_STATE_NAME) {
            s.a += (int32_t)g->objects.count;
        } else if (s.kind >= RP_STATE_LITERAL) {
            s.a += (int32_t)(rp_state_is_string(&s) ? g->strings.count : g->text.count);
        }
        rp_state_add(builder, s.kind, s.a, s.b, moved(s.next, shift));
    }
    for (size_t i = 0; i < grammar->objects.count; i++) {
        rp_object object = grammar->objects.items[i];
        object.first += (int32_t)g->members.count;
        object.arguments = moved(object.arguments, shift);
        (void)RP_LIST_PUSH(effort, g->objects, object);
    }
    for (size_t i = 0; i < grammar->members.count; i++) {
        rp_member member = grammar->members.items[i];
        member.name += (int32_t)g->text.count;
        member.automaton += (int32_t)g->strings.count;
        member.state = moved(member.state, shift);
        member.string = moved(member.string, shift);
        member.typed = moved(member.typed, shift);
        (void)RP_LIST_PUSH(effort, g->members, member);
    }
    for (size_t i = 0; i < grammar->unenforced.count; i++) {
        rp_unenforced_add(builder, &grammar->unenforced.items[i]);
    }
    for (size_t i = 0; i < grammar->text.count; i++) {
        (void)RP_LIST_PUSH(effort, g->text, grammar->text.items[i]);
    }
    for (size_t i = 0; i < grammar->strings.count; i++) {
        const rp_string_rule rule = {grammar->strings.items[i].automaton, true};
        (void)RP_LIST_PUSH(effort, g->strings, rule);
    }
    return effort->status == RP_OK ? moved(grammar->start, shift) : RP_FAIL;
}

rp_status rp_grammar_finish(rp_grammar_builder *builder, rp_grammar_part whole, rp_grammar **out,
                            rp_error *err) {
    *out = NULL;
    rp_network_settle(builder);
    RP_TRY(rp_effort_check(&builder->effort, err));
    if (builder->grammar->states.items[whole].need == RP_NEVER) {
        return rp_fail(err, RP_INVALID, "no reply can meet the constraints");
    }
    builder->grammar->start = whole;
    *out = builder->grammar;
    builder->grammar = NULL;
    return RP_OK;
}

rp_grammar *rp_grammar_hold(const rp_grammar *grammar) {
    rp_grammar *held = (rp_grammar *)grammar;
    if (held) atomic_fetch_add(&held->holders, 1);
    return held;
}

void rp_grammar_free(rp_grammar **grammar) {
    rp_grammar *g = *grammar;
    *grammar = NULL;
    if (!g || atomic_fetch_sub(&g->holders, 1) > 1) return;
    for (size_t i = 0; i < g->strings.count; i++) {
        if (!g->strings.items[i].borrowed) rp_automaton_free(&g->strings.items[i].automaton);
    }
    for (size_t i = 0; i < g->embedded.count; i++) rp_grammar_free(&g->embedded.items[i]);
    rp_unenforced_truncate(g, 0);
    rp_free(g->unenforced.items);
    rp_free(g->objects.items);
    rp_free(g->members.items);
    rp_free(g->states.items);
    rp_free(g->text.items);
    rp_free(g->strings.items);
    rp_free(g->embedded.items);
    rp_free(g);
}

#include "grammar/network.h"

#include <string.h>

int32_t rp_state_add(rp_grammar_builder *builder, rp_state_kind kind, int32_t a, int32_t b,
                     int32_t next) {
    rp_grammar *g = builder->grammar;
    if (!RP_LIST_PUSH(&builder->effort, g->states, (rp_state){kind, RP_NEVER, next, a, b})) {
        return RP_FAIL;
    }
    return (int32_t)g->states.count - 1;
}

int32_t rp_state_fork(rp_grammar_builder *builder, int32_t first, int32_t second) {
    if (first == RP_FAIL || second == RP_FAIL) return first == RP_FAIL ? second : first;
    return rp_state_add(builder, RP_STATE_FORK, second, 0, first);
}

int32_t rp_state_call(rp_grammar_builder *builder, rp_grammar_part rule, int32_t next) {
    return rp_state_add(builder, RP_STATE_CALL, rule, 0, next);
}

int32_t rp_network_add_text(rp_grammar_builder *builder, const char *bytes, size_t size) {
    rp_grammar *g = builder->grammar;
    if (!RP_LIST_ROOM(&builder->effort, g->text, size)) return 0;
    memcpy(g->text.items + g->text.count, bytes, size);
    g->text.count += size;
    return (int32_t)(g->text.count - size);
}

int32_t rp_state_bytes(rp_grammar_builder *builder, const char *bytes, size_t size, int32_t next) {
    for (size_t end = size; builder->quote >= 0 && end > 0; end--) {
        if (bytes[end - 1] != RP_QUOTE_BYTE[0]) continue;
        next = rp_state_bytes(builder, bytes + end, size - end, next);
        next = rp_state_add(builder, RP_STATE_TOKEN, builder->quote, 0, next);
        size = end - 1;
    }
    if (size == 0) return next;
    const int32_t at = rp_network_add_text(builder, bytes, size);
    return rp_state_add(builder, RP_STATE_LITERAL, at, (int32_t)size, next);
}

int32_t rp_state_text(rp_grammar_builder *builder, const char *text, int32_t next) {
    return rp_state_bytes(builder, text, strlen(text), next);
}

int32_t rp_state_blank(rp_grammar_builder *builder) {
    return rp_state_add(builder, RP_STATE_FORK, RP_FAIL, 0, RP_FAIL);
}

void rp_state_patch(rp_grammar_builder *builder, int32_t blank, int32_t next) {
    if (blank != RP_FAIL) builder->grammar->states.items[blank].next = next;
}

int32_t rp_state_loop(rp_grammar_builder *builder, int32_t least, int32_t most, int32_t next,
                      int32_t *turn) {
    *turn = rp_state_add(builder, RP_STATE_MORE, least, most, RP_FAIL);
    return rp_state_fork(builder, *turn, rp_state_add(builder, RP_STATE_ENOUGH, least, 0, next));
}

static int32_t need_of(const rp_state *states, const rp_state *state) {
    const int32_t after = states[state->next].need;
    if (state->kind == RP_STATE_FORK) return rp_smaller(after, states[state->a].need);
    return rp_state_has_two_links(state) ? rp_larger(after, states[state->a].need + state->b)
                                         : after;
}

/* A need only falls, and when it does, the states that lead there are looked at again. */
void rp_network_settle(rp_grammar_builder *builder) {
    rp_effort *effort = &builder->effort;
    rp_state *states = builder->grammar->states.items;
    const int32_t first = (int32_t)builder->n_settled;
    const int32_t count = (int32_t)builder->grammar->states.count - first;
    struct {
        int32_t last_link; /* that leads here: 1 + 2 * its state + which of the two */
        int32_t earlier[2];
        int32_t below; /* on the stack of those to look at */
        bool waits;
    } *notes = rp_effort_alloc(effort, (size_t)count, sizeof *notes);
    if (!notes) return;
    for (int32_t i = 0; i < count; i++) {
        const rp_state *state = &states[first + i];
        const bool has_two = rp_state_has_two_links(state);
        const int32_t targets[] = {state->next - first, has_two ? state->a - first : -1};
        for (int32_t k = 0; k < 2; k++) {
            if (targets[k] < 0) continue;
            notes[i].earlier[k] = notes[targets[k]].last_link;
            notes[targets[k]].last_link = 1 + 2 * i + k;
        }
        notes[i].below = i + 1;
        notes[i].waits = true;
    }
    for (int32_t top = 0; top < count && effort->status == RP_OK;) {
        const int32_t i = top, need = need_of(states, &states[first + i]);
        top = notes[i].below;
        notes[i].waits = false;
        if (need >= states[first + i].need) continue;
        states[first + i].need = (uint8_t)need;
        for (int32_t link = notes[i].last_link; link && rp_effort_spend(effort, 1);) {
            const int32_t from = (link - 1) / 2;
            link = notes[from].earlier[(link - 1) % 2];
            if (notes[from].waits) continue;
            notes[from].waits = true;
            notes[from].below = top;
            top = from;
        }
    }
    builder->n_settled += (size_t)count;
    rp_free(notes);
}

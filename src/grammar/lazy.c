#include "grammar/lazy.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

enum { N_BUCKETS = 1024 };

/* A state, which stands for a set of the source's states. */
typedef struct {
    size_t first, size; /* in `members`, where they are sorted */
    int32_t next;       /* in its bucket */
} subset;

struct rp_lazy {
    rp_automaton automaton; /* its tables are the lists below */
    const rp_automaton *source;
    rp_matcher_effort *tally;
    RP_LIST(subset) subsets;
    RP_LIST(int32_t) members, moves, excess;
    int32_t buckets[N_BUCKETS];
};

static int32_t add_state(rp_lazy *lazy, const int32_t *members, size_t size, int32_t next) {
    rp_automaton *a = &lazy->automaton;
    const size_t n_classes = (size_t)a->n_classes, n_rows = (size_t)a->n_rows;
    const bool has_room = RP_TALLY_ROOM(lazy->tally, lazy->subsets, 1) &&
                          RP_TALLY_ROOM(lazy->tally, lazy->members, size + 1) &&
                          RP_TALLY_ROOM(lazy->tally, lazy->moves, n_classes) &&
                          RP_TALLY_ROOM(lazy->tally, lazy->excess, n_rows);
    a->moves = lazy->moves.items;
    a->excess = lazy->excess.items;
    if (!has_room) return RP_AUTOMATON_DEAD;
    lazy->tally->work += n_classes + (size + 1) * n_rows;
    lazy->subsets.items[lazy->subsets.count++] = (subset){lazy->members.count, size, next};
    for (size_t i = 0; i < size; i++) lazy->members.items[lazy->members.count++] = members[i];
    for (size_t i = 0; i < n_classes; i++) a->moves[lazy->moves.count++] = RP_AUTOMATON_UNKNOWN;
    for (size_t row = 0; row < n_rows; row++) {
        int32_t least = RP_NO_EXCESS;
        for (size_t i = 0; i < size; i++) {
            least = rp_smaller(least, lazy->source->excess[(size_t)members[i] * n_rows + row]);
        }
        a->excess[lazy->excess.count++] = least;
    }
    return a->n_states++;
}

static int32_t intern(rp_lazy *lazy, const int32_t *members, size_t size) {
    if (size == 0) return RP_AUTOMATON_DEAD;
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = (hash + (uint64_t)members[i]) * 0x9E3779B97F4A7C15U;
    int32_t *bucket = &lazy->buckets[(hash >> 32) % N_BUCKETS];
    for (int32_t i = *bucket; i; i = lazy->subsets.items[i].next, lazy->tally->work++) {
        const subset *old = &lazy->subsets.items[i];
        if (old->size == size &&
            memcmp(lazy->members.items + old->first, members, size * sizeof *members) == 0) {
            return i;
        }
    }
    const int32_t state = add_state(lazy, members, size, *bucket);
    if (state != RP_AUTOMATON_DEAD) *bucket = state;
    return state;
}

int32_t rp_lazy_find_move(rp_lazy *lazy, int32_t state, int32_t class) {
    const rp_automaton *source = lazy->source;
    const subset from = lazy->subsets.items[state];
    rp_matcher_effort own = {0}; /* the shared one may show an earlier failure */
    RP_LIST(int32_t) reached = {0};
    bool is_free = false;
    for (size_t i = 0; i < from.size; i++) {
        const int32_t member = lazy->members.items[from.first + i];
        const int32_t *to = source->targets + source->moves[member * source->n_classes + class];
        for (; *to != RP_AUTOMATON_DEAD; to++) {
            if (source->excess[(size_t)*to * (size_t)source->n_rows] == RP_NO_EXCESS) continue;
            is_free |= *to == source->free_state;
            (void)RP_TALLY_PUSH(&own, reached, *to);
        }
    }
    lazy->tally->work += from.size + 4 * reached.count;
    if (reached.count > 1) qsort(reached.items, reached.count, sizeof(int32_t), rp_int32_order);
    size_t size = 0;
    for (size_t i = 0; i < reached.count; i++) {
        if (i == 0 || reached.items[i] != reached.items[i - 1]) {
            reached.items[size++] = reached.items[i];
        }
    }
    int32_t to = RP_AUTOMATON_DEAD;
    if (!own.failed) {
        to = is_free ? intern(lazy, &source->free_state, 1) : intern(lazy, reached.items, size);
    }
    rp_free(reached.items);
    if (own.failed || (to == RP_AUTOMATON_DEAD && size > 0)) {
        lazy->tally->failed = true;
        return RP_AUTOMATON_DEAD;
    }
    return lazy->moves.items[state * source->n_classes + class] = to;
}

rp_automaton *rp_lazy_create(const rp_automaton *source, rp_matcher_effort *tally) {
    rp_lazy *lazy = rp_alloc(1, sizeof *lazy);
    tally->failed |= !lazy;
    if (!lazy) return NULL;
    lazy->source = source;
    lazy->tally = tally;
    rp_automaton *a = &lazy->automaton;
    *a = *source;
    a->targets = NULL;
    a->lazy = lazy;
    a->n_states = 0;
    add_state(lazy, NULL, 0, 0);
    if (a->n_states == 1) intern(lazy, &(int32_t){RP_AUTOMATON_START}, 1);
    if (a->n_states < 2) rp_lazy_free(&a);
    return a;
}

void rp_lazy_free(rp_automaton **automaton) {
    if (!*automaton) return;
    rp_lazy *lazy = (*automaton)->lazy;
    rp_free(lazy->subsets.items);
    rp_free(lazy->members.items);
    rp_free(lazy->moves.items);
    rp_free(lazy->excess.items);
    rp_free(lazy);
    *automaton = NULL;
}

int32_t rp_lazy_copy_state(rp_automaton *to, const rp_automaton *from, int32_t state) {
    const subset *s = &from->lazy->subsets.items[state];
    return intern(to->lazy, from->lazy->members.items + s->first, s->size);
}

bool rp_automaton_accepts(const rp_automaton *a, const char *text, size_t size, rp_effort *effort) {
    rp_matcher_effort tally = {0};
    rp_automaton *lazy = NULL;
    if (a->targets) a = lazy = rp_lazy_create(a, &tally);
    int32_t state = a ? RP_AUTOMATON_START : RP_AUTOMATON_DEAD, length = 0;
    for (size_t at = 0; at < size && state != RP_AUTOMATON_DEAD; length++) {
        int32_t code;
        at += rp_utf8_decode(text + at, size - at, &code);
        const bool goes_on = code >= 0 && rp_effort_spend(effort, 1 + 4 * tally.work);
        tally.work = 0;
        state = goes_on ? rp_automaton_move(a, state, code) : RP_AUTOMATON_DEAD;
    }
    const bool accepted = a && length <= a->most && rp_automaton_may_end(a, state, length);
    if (tally.failed) effort->status = RP_NO_MEMORY;
    rp_lazy_free(&lazy);
    return accepted;
}

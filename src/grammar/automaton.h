/* grammar/automaton.h: the strings that meet a regex's conditions and lengths, as an
 * automaton over code points. It knows from where a string can still be finished.
 *
 * It is deterministic unless that would take too many states. A nondeterministic one is run through
 * lazy.h: of the functions here, only rp_automaton_viable takes it as it is. */
#ifndef RP_GRAMMAR_AUTOMATON_H
#define RP_GRAMMAR_AUTOMATON_H

#include "base/bounds.h"
#include "grammar/regex.h"

enum { RP_AUTOMATON_UNKNOWN = -1, RP_AUTOMATON_DEAD, RP_AUTOMATON_START, RP_NO_EXCESS = INT32_MAX };

typedef struct rp_lazy rp_lazy;

typedef struct {
    int32_t least, most;
    /* Characters that no condition tells apart are one class. Class 0 is the surrogates. */
    int32_t n_states, n_classes, n_intervals, n_rows;
    int32_t *lows, *classes; /* [n_intervals]: where an interval begins, and its class */
    int32_t ascii_classes[128];
    int32_t *moves; /* [n_states][n_classes] */
    /* NULL if it is deterministic. Otherwise a move is the place of a list of states here, which
     * ends with RP_AUTOMATON_DEAD. */
    int32_t *targets;
    rp_lazy *lazy; /* if not NULL, it finds the moves that are RP_AUTOMATON_UNKNOWN */
    /* [n_states][n_rows]: of the endings with at least `row` characters, by how many the shortest
     * is longer than that; or RP_NO_EXCESS. Further rows would equal the last. */
    int32_t *excess;
    int32_t farthest;   /* the largest of row 0 */
    int32_t free_state; /* that accepts whatever follows, or RP_AUTOMATON_DEAD */
    bool endless;       /* any string that can be finished can also be made longer */
    size_t bytes;       /* of its tables */
} rp_automaton;

/* A failure shows in the regex's effort. `out` must be freed either way. */
void rp_automaton_build(const rp_regex *regex, rp_automaton *out);
void rp_automaton_free(rp_automaton *automaton);

/* For qsort. */
int rp_int32_order(const void *a, const void *b);

/* In lazy.c. */
int32_t rp_lazy_find_move(rp_lazy *lazy, int32_t state, int32_t class);

static inline int32_t rp_automaton_follow(const rp_automaton *a, int32_t state, int32_t class) {
    const int32_t next = a->moves[state * a->n_classes + class];
    return next != RP_AUTOMATON_UNKNOWN ? next : rp_lazy_find_move(a->lazy, state, class);
}

/* The interval that holds the code point. */
static inline int32_t rp_automaton_interval(const rp_automaton *a, int32_t code) {
    int32_t low = 0, high = a->n_intervals;
    while (high - low > 1) {
        const int32_t middle = (low + high) / 2;
        *(a->lows[middle] <= code ? &low : &high) = middle;
    }
    return low;
}

static inline int32_t rp_automaton_class(const rp_automaton *a, int32_t code) {
    return code < 128 ? a->ascii_classes[code] : a->classes[rp_automaton_interval(a, code)];
}

static inline int32_t rp_automaton_move(const rp_automaton *a, int32_t state, int32_t code) {
    return rp_automaton_follow(a, state, rp_automaton_class(a, code));
}

/* Whether a string that is in this state after `length` characters can be finished. */
static inline bool rp_automaton_viable(const rp_automaton *a, int32_t state, int32_t length) {
    const int32_t row = rp_smaller(rp_larger(a->least - length, 0), a->n_rows - 1);
    const int32_t excess = a->excess[state * a->n_rows + row];
    return excess != RP_NO_EXCESS && excess <= a->most - rp_larger(length, a->least);
}

static inline bool rp_automaton_may_end(const rp_automaton *a, int32_t state, int32_t length) {
    return a->excess[(size_t)state * (size_t)a->n_rows] == 0 && length >= a->least;
}

/* Whether it stays viable after some character from `low` to `high`. */
bool rp_automaton_takes_any(const rp_automaton *a, int32_t state, int32_t length, int32_t low,
                            int32_t high);

/* Whether the same texts of up to `depth` characters leave both states alive. Where that would take
 * long to find out, it says no. Not for a lazy automaton. */
bool rp_automaton_alike(const rp_automaton *a, int32_t first, int32_t second, int32_t depth);

#endif

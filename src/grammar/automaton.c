#include "grammar/automaton.h"

#include <stdlib.h>
#include <string.h>

enum { N_BUCKETS = 1024, NO_SPLIT = -1 };

/* A pattern is matched lazily if its deterministic automaton takes more steps than this, and has
 * grown to several times the size of its regex. */
enum { MAX_EAGER_EFFORT = 2 << 20, MAX_EAGER_GROWTH = 4 };

/* A state under construction: where the regex may be, and how its conditions stand. */
typedef struct {
    uint32_t met;       /* conditions that have matched, whatever follows */
    uint32_t met_here;  /* and those that match if the string ends here */
    size_t first, size; /* in `members`: its RP_REGEX_SET states, in order */
    int32_t next;       /* in its bucket */
} subset;

typedef struct {
    const rp_regex *regex;
    rp_effort *effort;
    uint32_t negated, all; /* conditions */
    /* A state holds at most one member of this condition, and a move leads to a state for each.
     * With NO_SPLIT, the automaton is deterministic. */
    int32_t split;
    bool may_give_up, gave_up; /* on being deterministic */
    RP_LIST(subset) subsets;
    RP_LIST(int32_t) members, pending, moves, targets;
    uint32_t *seen, round; /* by regex state, twice: before a $ and after one */
    int32_t buckets[N_BUCKETS];
} construction;

int rp_int32_order(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static bool find_intervals(const rp_regex *regex, rp_automaton *a) {
    size_t count = 3;
    for (size_t i = 0; i < regex->sets.count; i++) count += 2 * regex->sets.items[i].count;
    a->lows = rp_effort_alloc(regex->effort, count, sizeof *a->lows);
    if (!a->lows || !rp_effort_spend(regex->effort, 16 * count)) return false;
    int32_t *at = a->lows + 1;
    *at++ = RP_FIRST_SURROGATE;
    *at++ = RP_LAST_SURROGATE + 1;
    for (size_t i = 0; i < regex->sets.count; i++) {
        for (size_t k = 0; k < regex->sets.items[i].count; k++) {
            *at++ = regex->sets.items[i].items[k].low;
            *at++ = regex->sets.items[i].items[k].high + 1;
        }
    }
    qsort(a->lows, count, sizeof *a->lows, rp_int32_order);
    a->n_intervals = 1;
    for (size_t i = 1; i < count && a->lows[i] <= RP_LAST_CODE; i++) {
        if (a->lows[i] != a->lows[a->n_intervals - 1]) a->lows[a->n_intervals++] = a->lows[i];
    }
    return true;
}

/* Each set splits every class in two. Returns a code point of each class, or NULL. */
static int32_t *find_classes(const rp_regex *regex, rp_automaton *a) {
    const size_t n = (size_t)a->n_intervals;
    a->classes = rp_effort_alloc(regex->effort, n, sizeof *a->classes);
    int32_t *scratch = rp_effort_alloc(regex->effort, 2 * n, sizeof *scratch);
    if (!scratch || !a->classes) return NULL;
    for (size_t i = 0; i < n; i++) {
        a->classes[i] = a->lows[i] < RP_FIRST_SURROGATE || a->lows[i] > RP_LAST_SURROGATE;
    }
    a->n_classes = 2;
    for (size_t s = 0; s < regex->sets.count && rp_effort_spend(regex->effort, n); s++) {
        memset(scratch, 0, 2 * (size_t)a->n_classes * sizeof *scratch);
        a->n_classes = 1;
        for (size_t i = 0; i < n; i++) {
            if (a->classes[i] == 0) continue;
            const bool inside = rp_charset_has(&regex->sets.items[s], a->lows[i]);
            int32_t *half = &scratch[2 * a->classes[i] + inside];
            if (*half == 0) *half = a->n_classes++;
            a->classes[i] = *half;
        }
    }
    for (size_t i = 0; i < n; i++) scratch[a->classes[i]] = a->lows[i];
    for (int32_t c = 0; c < 128; c++) a->ascii_classes[c] = a->classes[rp_automaton_interval(a, c)];
    return scratch;
}

static void visit(construction *c, int32_t state, bool ended) {
    const int32_t place = 2 * state + ended;
    if (c->seen[place] == c->round) return;
    c->seen[place] = c->round;
    (void)RP_LIST_PUSH(c->effort, c->pending, place);
}

/* Follows what is pending as far as no character is needed. The members lie after the last. */
static subset close_over(construction *c, uint32_t met, bool at_begin) {
    subset s = {.met = met, .first = c->members.count};
    while (c->pending.count > 0) {
        const int32_t place = c->pending.items[--c->pending.count];
        const rp_regex_state *state = &c->regex->states.items[place / 2];
        const bool ended = place % 2;
        if (state->kind == RP_REGEX_MATCH) {
            *(ended ? &s.met_here : &s.met) |= 1U << state->condition;
        } else if (state->kind == RP_REGEX_SET) {
            if (!ended) (void)RP_LIST_PUSH(c->effort, c->members, place / 2);
        } else if (state->kind != RP_REGEX_BEGIN || at_begin) {
            if (state->kind == RP_REGEX_FORK) visit(c, state->other, ended);
            visit(c, state->next, ended || state->kind == RP_REGEX_END);
        }
    }
    c->round++;
    s.met_here |= s.met;
    for (size_t i = s.first; i < c->members.count; i++) {
        const int32_t member = c->members.items[i];
        if (s.met >> c->regex->states.items[member].condition & 1) continue;
        c->members.items[s.first + s.size++] = member;
    }
    c->members.count = s.first;
    if (s.size > 1) qsort(c->members.items + s.first, s.size, sizeof(int32_t), rp_int32_order);
    return s;
}

static int32_t intern(construction *c, subset s) {
    const int32_t *members = c->members.items;
    uint64_t hash = (uint64_t)s.met << 32 | s.met_here;
    for (size_t i = 0; i < s.size; i++) hash = hash * 31 + (uint64_t)members[s.first + i];
    int32_t *bucket = &c->buckets[(hash * 0x9E3779B97F4A7C15U >> 32) % N_BUCKETS];
    for (int32_t i = *bucket; i && rp_effort_spend(c->effort, 1); i = c->subsets.items[i].next) {
        const subset *old = &c->subsets.items[i];
        if (old->met == s.met && old->met_here == s.met_here && old->size == s.size &&
            (s.size == 0 ||
             memcmp(members + old->first, members + s.first, s.size * sizeof *members) == 0)) {
            return i;
        }
    }
    s.next = *bucket;
    if (!RP_LIST_PUSH(c->effort, c->subsets, s)) return RP_AUTOMATON_DEAD;
    c->members.count += s.size;
    return *bucket = (int32_t)c->subsets.count - 1;
}

/* Returns the place of a list of states that together stand for `whole`. */
static int32_t intern_split(construction *c, subset whole) {
    const int32_t place = (int32_t)c->targets.count;
    c->pending.count = 0;
    if (!RP_LIST_ROOM(c->effort, c->pending, whole.size + 1)) return 0;
    int32_t *all = c->pending.items; /* a copy, since the new states take the members' place */
    size_t n_split = 0;
    for (size_t i = 0; i < whole.size; i++) {
        all[i] = c->members.items[whole.first + i];
        n_split += c->regex->states.items[all[i]].condition == c->split;
    }
    for (size_t which = 0; which < n_split || which == 0; which++) {
        if (!RP_LIST_ROOM(c->effort, c->members, whole.size - n_split + 1) ||
            !rp_effort_spend(c->effort, whole.size)) {
            return 0;
        }
        subset part = {.met = whole.met, .met_here = whole.met_here, .first = c->members.count};
        for (size_t i = 0, passed = 0; i < whole.size; i++) {
            if (c->regex->states.items[all[i]].condition != c->split || passed++ == which) {
                c->members.items[part.first + part.size++] = all[i];
            }
        }
        const int32_t state = intern(c, part);
        (void)RP_LIST_PUSH(c->effort, c->targets, state);
    }
    return RP_LIST_PUSH(c->effort, c->targets, RP_AUTOMATON_DEAD) ? place : 0;
}

static int32_t follow(construction *c, subset from, int32_t code) {
    const rp_regex *regex = c->regex;
    if (!rp_effort_spend(c->effort, from.size + (size_t)regex->n_conditions)) return 0;
    for (size_t i = 0; i < from.size; i++) {
        const rp_regex_state *state = &regex->states.items[c->members.items[from.first + i]];
        if (rp_charset_has(&regex->sets.items[state->other], code)) visit(c, state->next, false);
    }
    for (int32_t i = 0; i < regex->n_conditions; i++) {
        if (regex->conditions[i].searches) visit(c, regex->conditions[i].start, false);
    }
    const subset to = close_over(c, from.met, false);
    if (to.met & c->negated) return RP_AUTOMATON_DEAD;
    if (c->split == NO_SPLIT) return intern(c, to);
    const uint32_t bit = 1U << c->split;
    const bool is_lost =
        to.size == 0 && !(to.met_here & bit) && !regex->conditions[c->split].searches;
    return is_lost ? RP_AUTOMATON_DEAD : intern_split(c, to);
}

static void find_moves(construction *c, const rp_automaton *a, const int32_t *samples) {
    c->seen = rp_effort_alloc(c->effort, 2 * c->regex->states.count, sizeof *c->seen);
    if (!c->seen || !RP_LIST_PUSH(c->effort, c->subsets, (subset){0})) return;
    if (c->split != NO_SPLIT) (void)RP_LIST_PUSH(c->effort, c->targets, RP_AUTOMATON_DEAD);
    for (int32_t i = 0; i < c->regex->n_conditions; i++) {
        c->all |= 1U << i;
        c->negated |= (uint32_t)c->regex->conditions[i].negated << i;
        visit(c, c->regex->conditions[i].start, false);
    }
    intern(c, close_over(c, 0, true));
    const size_t allowance = c->effort->left; /* most of it must be left for the second try */
    const size_t patience = allowance / 4 < MAX_EAGER_EFFORT ? allowance / 4 : MAX_EAGER_EFFORT;
    for (size_t i = 0; i < c->subsets.count; i++) {
        c->gave_up =
            c->may_give_up && allowance - c->effort->left > patience &&
            c->subsets.count + c->members.count > MAX_EAGER_GROWTH * c->regex->states.count;
        if (c->gave_up) return;
        for (int32_t class = 0; class < a->n_classes; class ++) {
            const int32_t to = i && class ? follow(c, c->subsets.items[i], samples[class]) : 0;
            if (!RP_LIST_PUSH(c->effort, c->moves, to)) return;
        }
    }
}

static int32_t least_after(const rp_automaton *a, int32_t state, const int32_t *row) {
    int32_t least = RP_NO_EXCESS;
    for (int32_t i = 0; i < a->n_classes; i++) {
        const int32_t move = a->moves[state * a->n_classes + i];
        if (!a->targets) least = rp_smaller(least, row[move]);
        for (int32_t k = move; a->targets && a->targets[k] != RP_AUTOMATON_DEAD; k++) {
            least = rp_smaller(least, row[a->targets[k]]);
        }
    }
    return least;
}

static bool always_stays(const rp_automaton *a, int32_t state) {
    for (int32_t i = 1; i < a->n_classes; i++) {
        const int32_t move = a->moves[state * a->n_classes + i];
        if ((a->targets ? a->targets[move] : move) != state) return false;
    }
    return true;
}

static void find_distances(const construction *c, rp_automaton *a, int32_t *row) {
    const size_t n_moves = c->moves.count;
    for (int32_t i = 0; i < a->n_states; i++) {
        row[i] = i && (c->subsets.items[i].met_here ^ c->negated) == c->all ? 0 : RP_NO_EXCESS;
    }
    for (bool changed = true; changed && rp_effort_spend(c->effort, n_moves + c->targets.count);) {
        changed = false;
        for (int32_t i = a->n_states - 1; i > 0; i--) {
            const int32_t least = least_after(a, i, row);
            if (least >= row[i] - 1) continue;
            row[i] = least + 1;
            changed = true;
        }
    }
    for (size_t i = 0; i < n_moves && !a->targets; i++) {
        if (row[a->moves[i]] == RP_NO_EXCESS) a->moves[i] = RP_AUTOMATON_DEAD;
    }
    a->endless = a->most == INT32_MAX;
    for (int32_t i = 0; i < a->n_states; i++) {
        if (row[i] == RP_NO_EXCESS) continue;
        a->farthest = rp_larger(a->farthest, row[i]);
        a->endless &= least_after(a, i, row) != RP_NO_EXCESS;
        if (row[i] == 0 && always_stays(a, i)) a->free_state = i;
    }
}

static void find_excess(const construction *c, rp_automaton *a) {
    const size_t n = (size_t)a->n_states;
    RP_LIST(int32_t) rows = {0};
    for (; a->n_rows <= a->least && RP_LIST_ROOM(c->effort, rows, n); a->n_rows++) {
        int32_t *row = rows.items + rows.count;
        rows.count += n;
        if (a->n_rows == 0) {
            find_distances(c, a, row);
            continue;
        }
        rp_effort_spend(c->effort, c->moves.count + c->targets.count);
        for (int32_t i = 0; i < a->n_states; i++) row[i] = least_after(a, i, row - n);
        if (memcmp(row, row - n, n * sizeof *row) == 0) break;
    }
    const size_t n_rows = (size_t)a->n_rows;
    a->excess = rp_effort_alloc(c->effort, n * n_rows, sizeof *a->excess);
    for (size_t i = 0; a->excess && rows.items && i < n * n_rows; i++) {
        a->excess[i] = rows.items[i % n_rows * n + i / n_rows];
    }
    rp_free(rows.items);
}

static void free_states(rp_automaton *a) {
    rp_free(a->moves);
    rp_free(a->targets);
    rp_free(a->excess);
}

/* `a` has its classes. If the construction fails or gives up, it is left as it was. */
static void find_states(construction c, const int32_t *samples, rp_automaton *a) {
    rp_automaton made = *a;
    find_moves(&c, &made, samples);
    made.moves = c.moves.items;
    made.targets = c.targets.items;
    made.n_states = (int32_t)c.subsets.count;
    if (c.effort->status == RP_OK && !c.gave_up && made.moves) find_excess(&c, &made);
    made.bytes =
        sizeof(int32_t) * (c.moves.capacity + c.targets.capacity +
                           c.subsets.count * (size_t)made.n_rows + 2 * (size_t)made.n_intervals);
    if (c.effort->status == RP_OK && !c.gave_up) {
        *a = made;
    } else {
        free_states(&made);
    }
    rp_free(c.subsets.items);
    rp_free(c.members.items);
    rp_free(c.pending.items);
    rp_free(c.seen);
}

/* The condition with the most states is the likeliest cause of too many subsets. A negated one
 * cannot be split, since all of its paths must fail. */
static int32_t choose_split(const rp_regex *regex) {
    size_t sizes[RP_MAX_CONDITIONS] = {0};
    for (size_t i = 0; i < regex->states.count; i++) sizes[regex->states.items[i].condition]++;
    int32_t split = NO_SPLIT;
    for (int32_t i = 0; i < regex->n_conditions; i++) {
        if (!regex->conditions[i].negated && (split == NO_SPLIT || sizes[i] > sizes[split])) {
            split = i;
        }
    }
    return split;
}

void rp_automaton_build(const rp_regex *regex, rp_automaton *out) {
    *out = (rp_automaton){.least = regex->least, .most = regex->most};
    int32_t *samples = find_intervals(regex, out) ? find_classes(regex, out) : NULL;
    if (!samples) return;
    const int32_t split = choose_split(regex);
    const construction start = {
        .regex = regex, .effort = regex->effort, .split = split, .round = 1};
    construction eager = start;
    eager.split = NO_SPLIT;
    eager.may_give_up = split != NO_SPLIT;
    find_states(eager, samples, out);
    if (!out->moves && regex->effort->status == RP_OK) find_states(start, samples, out);
    rp_free(samples);
}

void rp_automaton_free(rp_automaton *automaton) {
    rp_free(automaton->lows);
    rp_free(automaton->classes);
    free_states(automaton);
    *automaton = (rp_automaton){0};
}

bool rp_automaton_takes_any(const rp_automaton *a, int32_t state, int32_t length, int32_t low,
                            int32_t high) {
    if (low > high) return false;
    for (int32_t i = rp_automaton_interval(a, low); i < a->n_intervals && a->lows[i] <= high; i++) {
        const int32_t next = rp_automaton_follow(a, state, a->classes[i]);
        if (rp_automaton_viable(a, next, length + 1)) return true;
    }
    return false;
}

/* Breadth first, so a pair is first met with the most characters left. */
bool rp_automaton_alike(const rp_automaton *a, int32_t first, int32_t second, int32_t depth) {
    struct pair {
        int32_t first, second, depth;
    } pairs[128] = {{first, second, depth}};
    size_t count = 1;
    for (const struct pair *from = pairs; from < pairs + count && from->depth > 0; from++) {
        for (int32_t i = 1; i < a->n_classes; i++) {
            const struct pair to = {a->moves[from->first * a->n_classes + i],
                                    a->moves[from->second * a->n_classes + i], from->depth - 1};
            if (to.first == to.second) continue;
            if (to.first == RP_AUTOMATON_DEAD || to.second == RP_AUTOMATON_DEAD) return false;
            size_t at = 0;
            while (at < count && (pairs[at].first != to.first || pairs[at].second != to.second))
                at++;
            if (at == RP_COUNT(pairs)) return false;
            if (at == count) pairs[count++] = to;
        }
    }
    return true;
}

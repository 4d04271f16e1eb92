/* grammar/threads.h: all the places in a grammar at which a reply may be, as threads.
 *
 * Level 0 is the reply so far. To try bytes, further levels are stacked on it, each made from the
 * one below, so going back costs nothing. Threads that call the same rule at the same byte share
 * one frame, which returns to all of them. So alternatives do not multiply with the depth. */
#ifndef RP_GRAMMAR_THREADS_H
#define RP_GRAMMAR_THREADS_H

#include "grammar/seen.h"
#include "grammar/token_index.h"

/* Between tokens, threads beyond this many are dropped. Any one of them can finish the reply. */
enum { RP_MAX_THREADS = 4096 };

typedef struct {
    int32_t state, frame;
    int32_t turns;  /* of its rule's loop */
    int32_t record; /* of the members that its rule's object has had */
} rp_place;

typedef struct {
    rp_place place;
    int32_t matched; /* bytes of a literal, a marker or a name */
    union {
        int32_t member;     /* at RP_STATE_NAME: the first whose name starts with those bytes */
        int32_t may_repeat; /* at RP_STATE_KEY: an earlier name may start with them */
    };
    rp_string_scan scan;
} rp_thread;

typedef struct {
    int32_t rule, depth;
    int32_t first_caller; /* or -1 */
    int32_t record;       /* that its object got in the round `recorded_in` */
    uint64_t recorded_in;
    uint64_t returned_in; /* the last round in which it did */
} rp_frame;

/* A place in a list. */
typedef struct {
    rp_place place;
    int32_t next; /* or -1 */
} rp_link;

typedef struct {
    size_t begin, end;          /* its threads */
    size_t n_frames, n_callers; /* up to and with its own */
    rp_seen_ends seen;          /* likewise */
    uint64_t bytes[4];          /* no other byte can come next */
    bool complete;
    bool in_key; /* a thread is at RP_STATE_KEY */
} rp_level;

typedef struct {
    const rp_grammar *grammar;
    rp_matcher_effort
        tally; /* after a failure the levels above 0 are wrong. The caller clears it */
    rp_level levels[RP_MAX_TEXT_TOKEN_SIZE + 2];
    RP_LIST(rp_thread) threads;
    RP_LIST(rp_frame) frames;
    RP_LIST(rp_link) callers;
    rp_seen seen;
    size_t sweep_at;     /* this many callers and words of records */
    rp_automaton **lazy; /* by string rule; NULL until one of them needs it */
    /* A round makes one level. */
    uint64_t round;
    RP_LIST(rp_link) visits;
    int32_t *last_visits; /* by state; stale unless that visit is of the state */
} rp_threads;

/* Follows one rule of the grammar, which for a reply is its `start`. `threads` must not move
 * afterwards, and must be freed on failure too. */
bool rp_threads_start(rp_threads *threads, const rp_grammar *grammar, rp_grammar_part rule);
void rp_threads_free(rp_threads *threads);

static inline bool rp_level_may_take(const rp_level *level, uint8_t byte) {
    return rp_token_set_has(level->bytes, byte);
}

/* Whether the byte can follow a level. With `go_on`, also makes the next level. */
bool rp_threads_take_byte(rp_threads *threads, int level, uint8_t byte, bool go_on);

/* Makes the level `to`, at most one above `from`, from the threads that wait for this very token,
 * and from those of level `text`, which the token's bytes led to, unless that is negative. Levels
 * above `to` are lost. Returns whether there are any. */
bool rp_threads_take_token(rp_threads *threads, int from, int32_t token, int text, int to);

/* The next byte of the name that the schema lists first among those that may be under way, or -1.
 */
int rp_threads_guess_name_byte(rp_threads *threads, int level);

/* Makes level 1 from level 0, without those of rp_thread_is_within_string. */
void rp_threads_leave_out_strings(rp_threads *threads);

/* Makes a level the new level 0. */
void rp_threads_commit(rp_threads *threads, int level);

/* Drops the states that lazy automata have found, but for those of level 0. This bounds their
 * memory, and makes the work of a mask independent of what was tried before it. */
void rp_threads_forget_lazy_states(rp_threads *threads);

static inline const rp_state *rp_thread_state(const rp_threads *t, const rp_thread *thread) {
    return &t->grammar->states.items[thread->place.state];
}

/* The deterministic automaton of a string rule that a thread is in. */
static inline const rp_automaton *rp_threads_automaton(const rp_threads *t, int32_t rule) {
    const rp_automaton *automaton = &t->grammar->strings.items[rule].automaton;
    return automaton->targets ? t->lazy[rule] : automaton;
}

/* Whether the thread is between the characters of a string, and its automaton alone decides which
 * tokens without its closer may follow. */
static inline bool rp_thread_is_within_string(const rp_threads *t, const rp_thread *thread) {
    const rp_state *state = rp_thread_state(t, thread);
    return rp_state_is_string(state) && thread->scan.phase == 0 &&
           (!thread->may_repeat || rp_threads_automaton(t, state->a)->endless);
}

#endif

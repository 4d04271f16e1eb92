/* decode/grammar/threads.h: all the places in a grammar at which a reply may be, as threads.
 *
 * Level 0 is the reply so far. To try bytes, further levels are stacked on it, each made from the
 * one below, so going back costs nothing. Threads that call the same rule at the same byte share
 * one frame, which returns to all of them. So alternatives do not multiply with the depth. */
#ifndef RP_DECODE_GRAMMAR_THREADS_H
#define RP_DECODE_GRAMMAR_THREADS_H

#include "decode/grammar/network.h"
#include "decode/grammar/string_scan.h"
#include "decode/grammar/token_index.h"

/* Between tokens, threads beyond this many are dropped. Any one of them can finish the reply. */
enum { RP_MAX_THREADS = 4096 };

typedef struct {
    int32_t state, frame;
    int32_t turns; /* of its rule's loop */
} rp_place;

typedef struct {
    rp_place place;
    int32_t matched; /* bytes of a literal or a marker */
    rp_string_scan scan;
} rp_thread;

typedef struct {
    int32_t rule, depth;
    int32_t first_caller; /* or -1 */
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
    uint64_t bytes[4];          /* no other byte can come next */
    bool complete;
} rp_level;

typedef struct {
    const rp_grammar *grammar;
    bool failed;   /* memory ran out, and the levels above 0 are wrong. The caller clears it */
    uint64_t work; /* rises with each thread and state that is looked at */
    rp_level levels[RP_MAX_TEXT_TOKEN_SIZE + 2];
    RP_LIST(rp_thread) threads;
    RP_LIST(rp_frame) frames;
    RP_LIST(rp_link) callers;
    size_t sweep_at; /* this many callers */
    /* A round makes one level. */
    uint64_t round;
    RP_LIST(rp_link) visits;
    int32_t *last_visits; /* by state; stale unless that visit is of the state */
} rp_threads;

/* `threads` must be freed on failure too. */
bool rp_threads_start(rp_threads *threads, const rp_grammar *grammar);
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

/* Makes level 1 from level 0, without the threads that are between the characters of a string. */
void rp_threads_leave_out_strings(rp_threads *threads);

/* Makes a level the new level 0. */
void rp_threads_commit(rp_threads *threads, int level);

static inline bool rp_thread_is_between_characters(const rp_threads *t, const rp_thread *thread) {
    return t->grammar->states.items[thread->place.state].kind == RP_STATE_STRING &&
           thread->scan.phase == 0;
}

#endif

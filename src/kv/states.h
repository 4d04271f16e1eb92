/* kv/states.h: the states of a model's recurrent layers, as lists of pages from the one pool.
 *
 *   attention    [p3][p7][p9]    a page for every 64 tokens, so a sequence can be cut anywhere
 *   recurrence   {p1 p2 p8 p5}   the same number of pages at any length, good for that length only
 *
 * A state is held and cached as a page is, and all of its pages with it.
 *
 * ST1. A state that has a second holder, or has ever been cached, is never written.
 *
 * Nothing here allocates. One thread at a time for each pool. */
#ifndef RP_KV_STATES_H
#define RP_KV_STATES_H

#include "kv/pages.h"

/* Its pages, as rp_batch_item takes them; NULL for none. The list belongs to the pool. Even after
 * the state is freed, the list stays as it is until the pool next gives out a state. */
typedef const int32_t *rp_state;

/* Returns a state with one holder and undefined contents. The pool must have the free pages. */
rp_state rp_state_take(rp_pages *pool);

/* These two accept NULL. The first returns `state`, and the second clears it. */
rp_state rp_state_hold(rp_pages *pool, rp_state state);
void rp_state_release(rp_pages *pool, rp_state *state);

void rp_state_cache(rp_pages *pool, rp_state state);
void rp_state_uncache(rp_pages *pool, rp_state state);

void rp_state_copy(const rp_pages *pool, rp_state to, rp_state from);

static inline int32_t rp_state_holders(const rp_pages *pool, rp_state state) {
    return pool->pages[state[0]].holders;
}

/* No two states that exist at once have the same number. It is below rp_states_capacity. */
static inline int32_t rp_state_number(const rp_pages *pool, rp_state state) {
    return (int32_t)((state - pool->states.lists) / pool->states.n_pages);
}

#endif

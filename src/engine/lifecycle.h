/* engine/lifecycle.h: what happens to a running sequence as it advances, and how it stops. Whatever
 * it has computed by then stays in the cache. Engine thread only. */
#ifndef RP_ENGINE_LIFECYCLE_H
#define RP_ENGINE_LIFECYCLE_H

#include "engine/state.h"

/* Records that its `count` newest tokens have been computed. */
void rp_lifecycle_advance(rp_engine *engine, rp_sequence *sequence, int32_t count);

/* Evicts tokens from it, if its KV budget is used up. */
void rp_lifecycle_evict(rp_engine *engine, rp_sequence *sequence);

/* Sends a running sequence back to waiting. With NULL it does nothing, and returns false. */
bool rp_lifecycle_preempt(rp_engine *engine, rp_sequence *victim);

/* Suspends the sequences whose fetch from the tiers is over; with a key, also all of that key's. */
void rp_lifecycle_end_fetches(rp_engine *engine, const rp_digest *key);

void rp_lifecycle_end(rp_engine *engine, rp_sequence *sequence);

/* Ends all of a job's sequences. `message` outlives the job; RP_NO_MEMORY needs none. */
void rp_lifecycle_abort(rp_engine *engine, rp_job *job, rp_status status, const char *message);

#endif

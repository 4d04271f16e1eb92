/* engine/step.h: one forward pass: who computes how many tokens, in which slots, and what follows.
 *
 * Replies grow, and when the pool is full the youngest is preempted. So the oldest always advances:
 * the context is no larger than the pool.
 *
 * For speculative decoding, a decode's draft tokens are computed as further rows, in slots that are
 * its own only during the pass. A slot is claimed again, as it is, once sampling has drawn the
 * token in it. So the sequence and the cache go through the same states as without drafts. A
 * recurrent state takes in the accepted ones when the step ends. */
#ifndef RP_ENGINE_STEP_H
#define RP_ENGINE_STEP_H

#include "engine/state.h"

/* False if no running sequence had anything to compute. */
bool rp_engine_step(rp_engine *engine);

#endif

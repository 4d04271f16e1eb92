/* engine/admit.h: who gets to run. A sequence needs a seat, and pages for all the tokens it has and
 * for its recurrent state.
 *
 * Both go by age, with three exceptions:
 * - A paused sequence gives way to anyone.
 * - When the seats are full, one is taken from a key, or else a call, that holds two more than the
 *   newcomer's. So a large batch cannot shut others out.
 * - A sequence that needs few pages may overtake one that waits for many. It gives way again
 *   as soon as that would let the other in. */
#ifndef RP_ENGINE_ADMIT_H
#define RP_ENGINE_ADMIT_H

#include "engine/state.h"

/* Starts the waiting sequences that have room. True if it has left some for the next call. */
bool rp_admit(rp_engine *engine);

#endif

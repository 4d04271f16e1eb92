/* engine/generate.h: turns a sequence's logits into tokens, text and events. Engine thread only. */
#ifndef RP_ENGINE_GENERATE_H
#define RP_ENGINE_GENERATE_H

#include "engine/state.h"

/* Says what the logits after the token at `index` are needed for, and leaves `logits` to the
 * caller. False if nothing can be worked out from them on another thread, as under a grammar. The
 * plan holds until the sequence's next token. */
bool rp_generate_plan_pick(const rp_sequence *sequence, int32_t index, rp_pick *out);

/* The logits after the token at `index` give a prompt's logprob, or the reply's next token.
 * `ready` is NULL, or the plan for them after the picker has run it. */
void rp_generate_from_logits(rp_engine *engine, rp_sequence *sequence, int32_t index,
                             const float *logits, const rp_pick *ready);

/* Finishes a sequence that has no token left to compute, as one with max_tokens 0 comes to be. */
void rp_generate_finish_if_computed(rp_engine *engine, rp_sequence *sequence);

#endif

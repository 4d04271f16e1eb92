/* engine/generate.h: turns a sequence's logits into tokens, text and events. Engine thread only. */
#ifndef RP_ENGINE_GENERATE_H
#define RP_ENGINE_GENERATE_H

#include "engine/state.h"

/* The logits after the token at `index` give a prompt's logprob, or the reply's next token. */
void rp_generate_from_logits(rp_engine *engine, rp_sequence *sequence, int32_t index,
                             const float *logits);

/* Finishes a sequence that has no token left to compute, as one with max_tokens 0 comes to be. */
void rp_generate_finish_if_computed(rp_engine *engine, rp_sequence *sequence);

#endif

/* sample/sampler.h: logits into a token. The result depends on the logits, the parameters, the
 * tokens so far and the choice's index, and on nothing else: not on the instruction set either. */
#ifndef RP_SAMPLE_SAMPLER_H
#define RP_SAMPLE_SAMPLER_H

#include "base/error.h"
#include "kernel/kernel.h"
#include "sample/sampling.h"

/* Scratch memory of the vocabulary's size, shared by all the samplers on one thread. */
typedef struct rp_sampler_space rp_sampler_space;

rp_status rp_sampler_space_create(const rp_kernels *kernels, int32_t vocabulary_size,
                                  rp_sampler_space **out, rp_error *err);
void rp_sampler_space_free(rp_sampler_space **space);

/* The state of one reply. Its memory follows the tokens that it must count, not the vocabulary. */
typedef struct rp_sampler rp_sampler;

/* Copies what it needs of `sampling` and `prompt`, whose ids are within the vocabulary, or below
 * zero for media. */
rp_status rp_sampler_create(const rp_sampling *sampling, int32_t choice, const int32_t *prompt,
                            int32_t n_prompt, rp_sampler **out, rp_error *err);
void rp_sampler_free(rp_sampler **sampler);

/* The reply's next token. Changes no state but the scratch; `logits` are left as they were. */
int32_t rp_sampler_pick(const rp_sampler *sampler, rp_sampler_space *space, const float *logits);

/* The same from the tokens whose bit is set in `allowed`, of which there is at least one. The
 * others are out before any filter, as if the model had not known them. */
int32_t rp_sampler_pick_among(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, const uint64_t *allowed);

/* The same for a second draw at this position, which is independent of the first. */
int32_t rp_sampler_pick_again(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, const uint64_t *allowed);

/* A guess at the token that comes `ahead` after the next, with that position's random number. */
int32_t rp_sampler_pick_ahead(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, int32_t ahead);

/* Makes `token` part of the reply, which moves the generator on and feeds the penalties. */
rp_status rp_sampler_accept(rp_sampler *sampler, int32_t token, rp_error *err);

void rp_logprobs_compute(rp_sampler_space *space, const float *logits, int32_t token, int32_t n_top,
                         rp_logprobs *out);

#endif

/* engine/picks.h: draws tokens and works out logprobs for several rows of logits at once, on the
 * model's threads. A row's result depends on that row alone. Engine thread only. */
#ifndef RP_ENGINE_PICKS_H
#define RP_ENGINE_PICKS_H

#include "base/pool.h"
#include "model/model.h"
#include "sample/sampler.h"

/* What is wanted of one row of logits, and then the result. */
typedef struct {
    const float *logits;
    const rp_sampler *sampler; /* draws `token`; NULL if that is given */
    int32_t token;
    int32_t n_top; /* of the logprobs; negative for none at all */
    rp_logprobs logprobs;
} rp_pick;

/* Each space is a few times the size of a row of logits, so not every thread gets one. */
enum { RP_MAX_PICK_SPACES = 16 };

/* Starts as {0}. Between calls, the first space is free for its owner's use. */
typedef struct {
    rp_pool *pool;
    rp_sampler_space *spaces[RP_MAX_PICK_SPACES];
    int32_t n_spaces;
} rp_picker;

/* Close it even if this fails. */
rp_status rp_picker_open(rp_picker *picker, const rp_model *model, rp_error *err);
void rp_picker_close(rp_picker *picker);

void rp_picker_run(const rp_picker *picker, rp_pick *picks, int32_t count);

#endif

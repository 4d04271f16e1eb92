/* sample/wide.h: top_p and min_p where too many tokens pass to list them.
 *
 *   logits ->   dropped  |  band: the candidates  |  kept
 *
 * Only the tokens in a narrow band around the cut are ranked one by one. Those above it are summed
 * by blocks. Only for use within sample/. */
#ifndef RP_SAMPLE_WIDE_H
#define RP_SAMPLE_WIDE_H

#include "sample/candidates.h"

typedef struct {
    double low, high;
} rp_weight_band;

/* Both need the weights of all tokens. */

/* Brackets the weight at which the lightest tokens add up to `dropped`, give or take `margin`.
 * `low` may be 0 and `high` infinite. */
rp_weight_band rp_wide_find_band(rp_sampler_space *space, double dropped, double margin);

/* Refills block_sums from the tokens whose logit exceeds `high` only, and returns their sum. */
double rp_wide_sum_above(rp_sampler_space *space, const float *logits, float high);

#endif

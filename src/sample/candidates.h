/* sample/candidates.h: finding the likeliest tokens of a large vocabulary without sorting it.
 *
 * Tokens rank by logit, then by lowest id. One whose logit is NaN or -infinity is never a
 * candidate. Candidates stay in the order of their ids, and are cut by sums of integers, so the
 * result does not depend on how the work is arranged. Only for use within sample/. */
#ifndef RP_SAMPLE_CANDIDATES_H
#define RP_SAMPLE_CANDIDATES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sample/sampler.h"

/* The vocabulary is scanned in blocks of this many tokens. Changing it changes sampled tokens. */
enum { RP_SAMPLER_BLOCK = 256 };

/* The tokens in the block that starts at `begin`, of `count` in all. */
static inline size_t rp_block_size(size_t count, size_t begin) {
    return count - begin < RP_SAMPLER_BLOCK ? count - begin : RP_SAMPLER_BLOCK;
}

/* A weight's bin is the upper half of its bits. The last is that of 1, which is 0x3F800000. */
enum { RP_WEIGHT_BIN_SHIFT = 16, RP_WEIGHT_BINS = 0x3F81 };

struct rp_sampler_space {
    const rp_kernels *kernels;
    size_t size, n_blocks;
    float *adjusted;     /* [size] logits after bias and penalties */
    float *weights;      /* [size] probabilities relative to the likeliest token's */
    float *block_maxima; /* [n_blocks] */
    float *block_sums;   /* [n_blocks] of weights */
    int32_t *candidates; /* [size] */
    size_t n_candidates;
    int32_t *undecided; /* [size] scratch for a cut */
    uint32_t bin_counts[RP_WEIGHT_BINS];
};

/* Fills block_maxima, and returns the likeliest token, or -1 if none is possible. */
int32_t rp_candidates_scan(rp_sampler_space *space, const float *logits);

/* The rest need a scan of the same logits first. `top` is the largest logit, which is finite, and
 * a token's weight is 2^((logit - top) * scale). */

/* Fills all weights and block_sums, and returns their sum. */
double rp_candidates_weigh_all(rp_sampler_space *space, const float *logits, float top,
                               float scale);

/* Fills the weights of the candidates only, and returns their sum. */
double rp_candidates_weigh(rp_sampler_space *space, const float *logits, float top, float scale);

/* The candidates become the tokens whose logit lies in [low, high]. Gives up and returns false if
 * there are more than `most`. */
bool rp_candidates_gather(rp_sampler_space *space, const float *logits, float low, float high,
                          size_t most);

/* The candidates become the `count` > 0 likeliest tokens, or all that are possible.
 * Spoils the weights. */
void rp_candidates_gather_best(rp_sampler_space *space, const float *logits, size_t count);

/* Keeps the fewest likeliest candidates whose weights add up to `goal`: one at least. */
void rp_candidates_keep_weight(rp_sampler_space *space, const float *logits, double goal);

#endif

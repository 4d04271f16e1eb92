/* tools/eval/score.h: how far one next-token distribution is from another. Pure arithmetic. */
#ifndef RP_TOOLS_EVAL_SCORE_H
#define RP_TOOLS_EVAL_SCORE_H

#include <stdbool.h>
#include <stdint.h>

/* Sums over the scored tokens, in nats. Starts as {0}. */
typedef struct {
    int64_t n_tokens;
    int64_t n_same_top;
    int64_t n_right;             /* the true token was the likeliest */
    double divergence;           /* KL(yardstick || setting) */
    double yardstick_loss, loss; /* minus the log of the true token's probability */
} rp_score;

/* Means for one token. */
typedef struct {
    double divergence;
    double divergence_error; /* the standard error over samples; NaN for one sample */
    double same_top;         /* a share of 1 */
    double yardstick_perplexity, perplexity;
} rp_quality;

/* Adds one token, given two rows of `size` logits. Equal rows add a divergence of exactly 0. */
void rp_score_add(rp_score *score, const float *yardstick, const float *logits, int32_t size,
                  int32_t truth);

/* Whether greedy sampling would have given all the true tokens. */
static inline bool rp_score_all_right(const rp_score *score) {
    return score->n_right == score->n_tokens;
}

/* Of at least one sample, each with the same number of tokens. */
rp_quality rp_score_summarize(const rp_score *samples, int32_t n_samples);

#endif

#include "tools/eval/score.h"

#include <math.h>

/* The first of the largest, as greedy sampling takes it. */
static int32_t top_of(const float *logits, int32_t size) {
    int32_t top = 0;
    for (int32_t i = 1; i < size; i++) {
        if (logits[i] > logits[top]) top = i;
    }
    return top;
}

void rp_score_add(rp_score *score, const float *yardstick, const float *logits, int32_t size,
                  int32_t truth) {
    const int32_t top_p = top_of(yardstick, size), top_q = top_of(logits, size);
    const double max_p = yardstick[top_p], max_q = logits[top_q];
    double sum_p = 0, sum_q = 0, gap = 0;
    for (int32_t i = 0; i < size; i++) {
        const double p = yardstick[i] - max_p, q = logits[i] - max_q, weight = exp(p);
        sum_p += weight;
        sum_q += exp(q);
        gap += weight * (p - q);
    }
    const double divergence = gap / sum_p + log(sum_q / sum_p);
    score->n_tokens++;
    score->n_same_top += top_p == top_q;
    score->n_right += top_q == truth;
    score->divergence += divergence < 0 ? 0 : divergence; /* not fmax, which would hide a NaN */
    score->yardstick_loss += log(sum_p) - (yardstick[truth] - max_p);
    score->loss += log(sum_q) - (logits[truth] - max_q);
}

rp_quality rp_score_summarize(const rp_score *samples, int32_t n_samples) {
    rp_score total = {0};
    for (int32_t i = 0; i < n_samples; i++) {
        total.n_tokens += samples[i].n_tokens;
        total.n_same_top += samples[i].n_same_top;
        total.divergence += samples[i].divergence;
        total.yardstick_loss += samples[i].yardstick_loss;
        total.loss += samples[i].loss;
    }
    const double n = (double)total.n_tokens, mean = total.divergence / n;

    /* Tokens of one sample share an edit, so only the samples are independent. */
    double squares = 0;
    for (int32_t i = 0; i < n_samples; i++) {
        const double deviation = samples[i].divergence / (double)samples[i].n_tokens - mean;
        squares += deviation * deviation;
    }
    return (rp_quality){
        .divergence = mean,
        .divergence_error = n_samples > 1 ? sqrt(squares / (n_samples - 1) / n_samples) : NAN,
        .same_top = (double)total.n_same_top / n,
        .yardstick_perplexity = exp(total.yardstick_loss / n),
        .perplexity = exp(total.loss / n),
    };
}

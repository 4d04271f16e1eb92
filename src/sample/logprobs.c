/* The model's own log probabilities. They are always finite, so that JSON can carry them: a token
 * that cannot occur gets -FLT_MAX, and is left out of the list of the likeliest. */
#include <float.h>
#include <math.h>

#include "base/math.h"
#include "sample/candidates.h"

static float logprob(float logit, float top, double log_total) {
    const double value = (logit == top ? 0 : (double)logit - top) - log_total;
    return value >= -FLT_MAX ? (float)value : -FLT_MAX;
}

/* Candidates come in the order of their ids, so equal logits stay in that order. */
static void list_by_logit(const rp_sampler_space *space, const float *logits, rp_logprobs *out) {
    for (size_t i = 0; i < space->n_candidates; i++) {
        const rp_token_value entry = {space->candidates[i], logits[space->candidates[i]]};
        int32_t at = out->n_top++;
        for (; at > 0 && out->top[at - 1].value < entry.value; at--) {
            out->top[at] = out->top[at - 1];
        }
        out->top[at] = entry;
    }
}

void rp_logprobs_compute(rp_sampler_space *space, const float *logits, int32_t token, int32_t n_top,
                         rp_logprobs *out) {
    *out = (rp_logprobs){.chosen = -FLT_MAX};
    const int32_t best = rp_candidates_scan(space, logits);
    if (best < 0) return;
    const float top = logits[best];
    const double log_total =
        isinf(top) ? 0 : rp_math_log(rp_candidates_weigh_all(space, logits, top, (float)M_LOG2E));
    out->chosen = logprob(logits[token], top, log_total);
    if (n_top <= 0) return;

    if (n_top > RP_MAX_TOP_LOGPROBS) n_top = RP_MAX_TOP_LOGPROBS;
    rp_candidates_gather_best(space, logits, (size_t)n_top);
    list_by_logit(space, logits, out);
    for (int32_t i = 0; i < out->n_top; i++) {
        out->top[i].value = logprob(out->top[i].value, top, log_total);
    }
}

#include "kernel/route.h"

#include "kernel/exp2.h"

void rp_choose_experts(const rp_kernels *kernels, float *logits, int32_t n_experts, int32_t n_used,
                       int32_t *ids, float *weights) {
    /* The best so far, in descending order. A later id must be strictly higher to pass one. */
    int32_t best[RP_MAX_USED_EXPERTS] = {0};
    for (int32_t e = 0; e < n_experts; e++) {
        logits[e] = rp_max(logits[e], -INFINITY);
        int32_t at = rp_smaller(e, n_used);
        for (; at > 0 && logits[e] > logits[best[at - 1]]; at--) {
            if (at < n_used) best[at] = best[at - 1];
        }
        if (at < n_used) best[at] = e;
    }
    for (int32_t i = 0; i < n_used; i++) {
        int32_t n_lower = 0;
        for (int32_t j = 0; j < n_used; j++) n_lower += best[j] < best[i];
        ids[n_lower] = best[i];
        weights[n_lower] = logits[best[i]];
    }
    const float sum =
        kernels->exponentials(weights, (size_t)n_used, logits[best[0]], RP_LOG2_E, weights);
    for (int32_t i = 0; i < n_used; i++) weights[i] /= sum;
}

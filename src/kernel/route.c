#include "kernel/route.h"

#include "kernel/exp2.h"

/* Writes the ids of the n_used highest scores in ascending order, and returns the best one's. */
static int32_t find_best(const float *scores, const float *bias, int32_t n_experts, int32_t n_used,
                         int32_t *ids) {
    /* The best so far, in descending order. A later id must be strictly higher to pass one. */
    int32_t best[RP_MAX_USED_EXPERTS] = {0};
    float tops[RP_MAX_USED_EXPERTS] = {0};
    for (int32_t e = 0; e < n_experts; e++) {
        const float score = rp_max(bias ? scores[e] + bias[e] : scores[e], -INFINITY);
        int32_t at = rp_smaller(e, n_used);
        for (; at > 0 && score > tops[at - 1]; at--) {
            if (at == n_used) continue;
            best[at] = best[at - 1];
            tops[at] = tops[at - 1];
        }
        if (at == n_used) continue;
        best[at] = e;
        tops[at] = score;
    }
    for (int32_t i = 0; i < n_used; i++) {
        int32_t n_lower = 0;
        for (int32_t j = 0; j < n_used; j++) n_lower += best[j] < best[i];
        ids[n_lower] = best[i];
    }
    return best[0];
}

static void choose_by_softmax(const rp_kernels *kernels, const float *logits, int32_t n_experts,
                              int32_t n_used, int32_t *ids, float *weights) {
    const float top = rp_max(logits[find_best(logits, NULL, n_experts, n_used, ids)], -INFINITY);
    for (int32_t i = 0; i < n_used; i++) weights[i] = logits[ids[i]];
    const float sum = kernels->exponentials(weights, (size_t)n_used, top, RP_LOG2_E, weights);
    for (int32_t i = 0; i < n_used; i++) weights[i] /= sum;
}

static void choose_by_sigmoid(const rp_kernels *kernels, const rp_routing *routing, float *logits,
                              int32_t n_experts, int32_t n_used, int32_t *ids, float *weights) {
    kernels->gate_output[RP_OUTPUT_SIGMOID](logits, NULL, n_experts, logits);
    find_best(logits, routing->bias, n_experts, n_used, ids);
    float sum = 0;
    for (int32_t i = 0; i < n_used; i++) sum += logits[ids[i]];
    const float divisor = routing->normalizes ? sum + routing->epsilon : 1;
    for (int32_t i = 0; i < n_used; i++) weights[i] = logits[ids[i]] / divisor * routing->scale;
}

void rp_choose_experts(const rp_kernels *kernels, const rp_routing *routing, float *logits,
                       int32_t n_experts, int32_t n_used, int32_t *ids, float *weights) {
    if (routing->is_sigmoid) {
        choose_by_sigmoid(kernels, routing, logits, n_experts, n_used, ids, weights);
    } else {
        choose_by_softmax(kernels, logits, n_experts, n_used, ids, weights);
    }
    for (int32_t i = 0; routing->expert_scales && i < n_used; i++)
        weights[i] *= routing->expert_scales[ids[i]];
    if (routing->shared == RP_NO_SHARED_EXPERT) return;
    ids[n_used] = n_experts;
    weights[n_used] = 1;
    if (routing->shared == RP_GATED_SHARED_EXPERT)
        kernels->gate_output[RP_OUTPUT_SIGMOID](logits + n_experts, NULL, 1, weights + n_used);
}

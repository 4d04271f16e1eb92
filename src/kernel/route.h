/* kernel/route.h: which experts a row takes, and with what weights. */
#ifndef RP_KERNEL_ROUTE_H
#define RP_KERNEL_ROUTE_H

#include "kernel/kernel.h"

typedef enum {
    RP_NO_SHARED_EXPERT,
    RP_SHARED_EXPERT,       /* every row takes it, with a weight of 1 */
    RP_GATED_SHARED_EXPERT, /* its weight is the sigmoid of the router's column n_experts */
} rp_shared_expert;

/* {0} scores each expert by its logit, and weighs the chosen by a softmax over their logits. */
typedef struct {
    rp_shared_expert shared;
    /* A score is sigmoid(logit) + bias instead. A weight is that sigmoid without the bias, divided
     * by (the sum of the chosen ones + epsilon) if `normalizes`, and then multiplied by `scale`. */
    bool is_sigmoid, normalizes;
    float epsilon, scale;
    const float *bias; /* for each expert, or NULL */
    /* For each routed expert, or NULL. Its finished weight is multiplied by this. */
    const float *expert_scales;
} rp_routing;

/* A number of experts, and the shared one if there is one. */
static inline int32_t rp_with_shared(const rp_routing *routing, int32_t count) {
    return count + (routing->shared != RP_NO_SHARED_EXPERT);
}

/* Chooses the n_used experts with the highest scores. Of equal scores the lower id wins, and a NaN
 * counts as -infinity. Writes their ids in ascending order, and their weights. A shared expert
 * follows them, with the id n_experts. Overwrites the logits. */
void rp_choose_experts(const rp_kernels *kernels, const rp_routing *routing, float *logits,
                       int32_t n_experts, int32_t n_used, int32_t *ids, float *weights);

#endif

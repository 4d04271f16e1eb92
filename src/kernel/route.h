/* kernel/route.h: which experts a row takes, and with what weights. */
#ifndef RP_KERNEL_ROUTE_H
#define RP_KERNEL_ROUTE_H

#include "kernel/kernel.h"

/* Chooses the n_used experts with the highest logits. Of equal logits the lower id wins, and a NaN
 * counts as -infinity. Writes their ids in ascending order, and their weights, which are a softmax
 * over the chosen logits. Overwrites the logits. */
void rp_choose_experts(const rp_kernels *kernels, float *logits, int32_t n_experts, int32_t n_used,
                       int32_t *ids, float *weights);

#endif

/* kernel/ref/filter.h: the definition of the kernels that pick logits out by their value. */
#ifndef RP_KERNEL_REF_FILTER_H
#define RP_KERNEL_REF_FILTER_H

#include "kernel/exp2.h"
#include "kernel/kernel.h"

static size_t find_between(const float *x, size_t begin, size_t end, float low, float high,
                           int32_t *out) {
    size_t count = 0;
    for (size_t i = begin; i < end; i++) {
        if (x[i] > low && x[i] <= high) out[count++] = (int32_t)i;
    }
    return count;
}

static float sum_above(const float *x, const float *weights, size_t n, float low) {
    float lanes[RP_LANES] = {0};
    for (size_t i = 0; i < n; i++) lanes[i % RP_LANES] += x[i] > low ? weights[i] : 0;
    return rp_fold_lanes(lanes);
}

#endif

/* kernel/vector/filter.h: the kernels that pick logits out by their value. */
#ifndef RP_KERNEL_VECTOR_FILTER_H
#define RP_KERNEL_VECTOR_FILTER_H

#include "kernel/vector/lanes.h"

static size_t find_between(const float *x, size_t begin, size_t end, float low, float high,
                           int32_t *out) {
    enum { WORD_BITS = 64 };
    size_t count = 0, at = begin;
    for (; at + WORD_BITS <= end; at += WORD_BITS) {
        uint64_t found = 0;
        UNROLL (c, WORD_BITS / WIDTH) {
            const vf value = vf_load(x + at + c * WIDTH);
            const uint32_t bits = vf_greater(value, vf_set(low)) & ~vf_greater(value, vf_set(high));
            found |= (uint64_t)bits << c * WIDTH;
        }
        for (; found; found &= found - 1) out[count++] = (int32_t)at + __builtin_ctzll(found);
    }
    for (; at < end; at++) {
        if (x[at] > low && x[at] <= high) out[count++] = (int32_t)at;
    }
    return count;
}

INLINE void add_lanes_above(const float *x, const float *weights, float low, vf *lanes) {
    UNROLL (c, LANE_REGISTERS) {
        lanes[c] += vf_zero_unless_greater(vf_load(x + c * WIDTH), vf_set(low),
                                           vf_load(weights + c * WIDTH));
    }
}

static float sum_above(const float *x, const float *weights, size_t n, float low) {
    const size_t rest = n % RP_LANES, whole = n - rest;
    vf lanes[LANE_REGISTERS];
    UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
    for (size_t i = 0; i < whole; i += RP_LANES) add_lanes_above(x + i, weights + i, low, lanes);
    if (rest > 0) {
        float tail[RP_LANES] = {0}, tail_weights[RP_LANES] = {0};
        for (size_t i = 0; i < rest; i++) {
            tail[i] = x[whole + i];
            tail_weights[i] = weights[whole + i];
        }
        add_lanes_above(tail, tail_weights, low, lanes);
    }
    return vf_fold(vf_join_lanes(lanes), SUM);
}

#endif

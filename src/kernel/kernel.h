/* kernel/kernel.h: arithmetic on plain arrays, behind one table for each instruction set. */
#ifndef RP_KERNEL_KERNEL_H
#define RP_KERNEL_KERNEL_H

#include <stddef.h>

#include "kernel/isa.h"

typedef struct {
    /* The largest of n > 0 values, at any alignment. A NaN counts as -infinity. */
    float (*maximum)(const float *x, size_t n);
    /* out[i] = 2^((x[i] - top) * scale), or 0 where that is below 2^-60 or x[i] is NaN. Returns
     * their sum. No x[i] exceeds `top`, scale > 0, and `out` may be x. */
    float (*exponentials)(const float *x, size_t n, float top, float scale, float *out);
} rp_kernels;

/* The instruction set must be present. */
const rp_kernels *rp_kernels_select(rp_isa isa);

#endif

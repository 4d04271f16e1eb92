/* kernel/vector/lanes.h: kernel/exp2.h on vectors, and reductions in the reference's order. */
#ifndef RP_KERNEL_VECTOR_LANES_H
#define RP_KERNEL_VECTOR_LANES_H

#include "kernel/exp2.h"
#include "kernel/kernel.h"

enum { LANE_REGISTERS = RP_LANES / WIDTH };
typedef enum { SUM, MAXIMUM } reduction;

INLINE vf vf_evaluate(const rp_polynomial *polynomial, vf x) {
    const int degree = polynomial->degree;
    vf p = vf_set(polynomial->terms[degree]);
    UNROLL (i, degree) p = vf_fma(p, x, vf_set(polynomial->terms[degree - 1 - i]));
    return p;
}

INLINE vf vf_exp2(vf x, const rp_polynomial *polynomial) {
    x = vf_max(x, vf_set(RP_EXP2_FLOOR));
#if defined(RP_HAS_SCALE) /* the same bits in two steps fewer */
    const vf whole = vf_nearest(x);
    return vf_scale(vf_evaluate(polynomial, x - whole), whole);
#else
    const vf shifted = x + vf_set(RP_ROUNDER), fraction = x - (shifted - vf_set(RP_ROUNDER));
    return vf_add_exponent(vf_evaluate(polynomial, fraction), shifted);
#endif
}

INLINE vf vf_combine(vf a, vf b, reduction kind) {
    if (kind == SUM) return a + b;
    return vf_max(a, b);
}

INLINE float vf_fold(vf x, reduction kind) {
    if (WIDTH > 8) x = vf_combine(x, vf_swap(x, 8), kind);
    x = vf_combine(x, vf_swap(x, 4), kind);
    x = vf_combine(x, vf_swap(x, 2), kind);
    return vf_combine(x, vf_swap(x, 1), kind)[0];
}

/* RP_LANES partial sums into one register, by the first steps of rp_fold_lanes. */
INLINE vf vf_join_lanes(const vf lanes[LANE_REGISTERS]) {
    return LANE_REGISTERS == 1 ? lanes[0] : lanes[0] + lanes[LANE_REGISTERS - 1];
}

INLINE vf vf_fold_pair(vf a, vf b, int distance, reduction kind) {
    vf low, high;
    vf_halves(a, b, distance, &low, &high);
    return vf_combine(low, high, kind);
}

/* Lane r of the result is vf_fold(rows[r]). */
INLINE vf vf_fold_rows(const vf rows[WIDTH], reduction kind) {
    vf quads[4];
    UNROLL (r, 4) {
        quads[r] = vf_fold_pair(rows[r], rows[r + 4], WIDTH / 2, kind);
        if (WIDTH > 8) {
            const vf upper = vf_fold_pair(rows[r + WIDTH - 8], rows[r + WIDTH - 4], 8, kind);
            quads[r] = vf_fold_pair(quads[r], upper, 4, kind);
        }
    }
    return vf_fold_pair(vf_fold_pair(quads[0], quads[1], 2, kind),
                        vf_fold_pair(quads[2], quads[3], 2, kind), 1, kind);
}

#endif

/* kernel/exp2.h: the scalar definitions of 2^x, of rounding, and of a sum over lanes. */
#ifndef RP_KERNEL_EXP2_H
#define RP_KERNEL_EXP2_H

#include <math.h>

#include "base/half.h"
#include "kernel/tile.h"

#define RP_LOG2_E 1.44269504F
#define RP_EXP2_FLOOR (-60.0F) /* keeps weights clear of denormals */
#define RP_NO_LEVEL (-1e30F)   /* the level of a state that has seen nothing */
#define RP_ROUNDER 12582912.0F /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */
#define RP_LEAST_PEAK 0x1p-30F /* of a quantized group, so that a scale can be divided by */
#define RP_LOG_MARGIN 0.0862F  /* a float's bits are its log2, short by less than this */

/* GELU is x / (1 + 2^-z), like SiLU, with z = x (LINEAR + CUBIC x^2). */
#define RP_GELU_LINEAR 2.30220820F
#define RP_GELU_CUBIC 0.102943240F

/* The clamped gate is g * sigmoid(SLOPE g) * (up + 1), with g at most LIMIT and up within LIMIT of
 * zero. */
#define RP_CLAMPED_SLOPE 1.702
#define RP_CLAMPED_LIMIT 7.0F
#define RP_CLAMPED_POWER 2.45546696F /* SLOPE * log2(e) */

/* Constant term first. */
typedef struct {
    int degree;
    float terms[6];
} rp_polynomial;

/* 2^f on [-1/2, 1/2], with a relative error under 2e-7. */
static const rp_polynomial rp_exp2_fine = {
    5, {1, 0.693146977F, 0.240222417F, 0.0555073382F, 0.00967153826F, 0.00132647973F}};

/* GELU with erf is max(x, 0) - |x| Q(|x|), where Q is the normal distribution's tail. That is
 * t p(t) 2^(-x^2 log2(e) / 2) to 1e-7, with t = 1 / (1 + SLOPE |x|): Abramowitz and Stegun, 7.1.26.
 */
#define RP_TAIL_SLOPE 0.231641888F
#define RP_TAIL_POWER (-0.721347520F)
static const rp_polynomial rp_normal_tail = {
    4, {0.127414796F, -0.142248368F, 0.710706871F, -0.726576014F, 0.530702715F}};

/* softplus(x) is max(x, 0) + ln(1 + s), with s = e^-|x|. That logarithm is z p(z^2) to 2e-7 of
 * itself, with z = s / (2 + s): the series of 2 artanh(z). */
static const rp_polynomial rp_log_series = {5,
                                            {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11}};

/* A decay of 2^-30 or less counts as 0. What it would keep of a state is below a float's precision,
 * and could be denormal, which some CPUs take a hundred times as long over. */
#define RP_MOST_HALVINGS 30.0F

/* 128 * 2^f, to 1e-4, for softmax weights that are rounded to bytes. They stop at 128 so that two
 * products with signed bytes fit 16 bits. */
enum { RP_WEIGHT_BITS = 7 };
static const rp_polynomial rp_exp2_weight = {
    3, {128, 128 * 0.693283101F, 128 * 0.242213408F, 128 * 0.0550098315F}};

/* Like the x86 instruction: b if either is NaN. */
static inline float rp_max(float a, float b) {
    return a > b ? a : b;
}

/* To the nearest, ties to even, for |x| < 2^22. */
static inline int32_t rp_round(float x) {
    return (int32_t)(rp_float_bits(x + RP_ROUNDER) - rp_float_bits(RP_ROUNDER));
}

static inline float rp_evaluate(const rp_polynomial *polynomial, float x) {
    float p = polynomial->terms[polynomial->degree];
    for (int i = polynomial->degree - 1; i >= 0; i--) p = fmaf(p, x, polynomial->terms[i]);
    return p;
}

/* For x <= 100. Exact when x is an integer above the floor. */
static inline float rp_exp2(float x, const rp_polynomial *polynomial) {
    x = rp_max(x, RP_EXP2_FLOOR);
    const float shifted = x + RP_ROUNDER, fraction = x - (shifted - RP_ROUNDER);
    const float p = rp_evaluate(polynomial, fraction);
    return rp_bits_float(rp_float_bits(p) + (rp_float_bits(shifted) << 23));
}

/* Overwrites the lanes. */
static inline float rp_fold_lanes(float lanes[RP_LANES]) {
    for (int half = RP_LANES / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

#endif

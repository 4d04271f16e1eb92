/* kernel/arm/neon.h: the vector layer on NEON with the dot product extension. vector/kernels.h says
 * what each name must do. A vector is a pair of registers, since the kernels want eight lanes. */
#ifndef RP_KERNEL_ARM_NEON_H
#define RP_KERNEL_ARM_NEON_H

#include <arm_neon.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernel/vector/unroll.h"

typedef float vf __attribute__((vector_size(32)));
typedef struct {
    int32x4_t low, high;
} vi;

/* Every tile has 16 registers of sums, which leaves 16 for its rows and columns. */
enum { WIDTH = 8, MAX_ROWS = 4, MAX_REGISTERS = 8, ATTEND_ROWS = 4, PRODUCT_COLUMNS = 16 };

INLINE int tile_registers(int rows) {
    return rows == 1 ? 8 : rows == 2 ? 4 : 2;
}

typedef union {
    vf whole;
    float32x4_t halves[2];
} register_pair;

INLINE vf vf_pair(float32x4_t low, float32x4_t high) {
    return (register_pair){.halves = {low, high}}.whole;
}

INLINE float32x4_t vf_low(vf x) {
    return (register_pair){x}.halves[0];
}

INLINE float32x4_t vf_high(vf x) {
    return (register_pair){x}.halves[1];
}

INLINE vf vf_set(float x) {
    return vf_pair(vdupq_n_f32(x), vdupq_n_f32(x));
}

INLINE vf vf_load(const float *x) {
    return vf_pair(vld1q_f32(x), vld1q_f32(x + 4));
}

INLINE void vf_store(float *out, vf x) {
    vst1q_f32(out, vf_low(x));
    vst1q_f32(out + 4, vf_high(x));
}

INLINE vf vf_load_f16(const void *x) {
    const float16x8_t halves = vreinterpretq_f16_u8(vld1q_u8(x));
    return vf_pair(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves));
}

INLINE vf vf_load_bf16(const void *x) {
    const uint16x8_t halves = vreinterpretq_u16_u8(vld1q_u8(x));
    return vf_pair((float32x4_t)vshll_n_u16(vget_low_u16(halves), 16),
                   (float32x4_t)vshll_high_n_u16(halves, 16));
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return vf_pair(vfmaq_f32(vf_low(c), vf_low(a), vf_low(b)),
                   vfmaq_f32(vf_high(c), vf_high(a), vf_high(b)));
}

INLINE vf vf_if_greater(vf a, vf b, vf then, vf otherwise) {
    return vf_pair(vbslq_f32(vcgtq_f32(vf_low(a), vf_low(b)), vf_low(then), vf_low(otherwise)),
                   vbslq_f32(vcgtq_f32(vf_high(a), vf_high(b)), vf_high(then), vf_high(otherwise)));
}

/* Neither fmax nor fmaxnm treats NaNs and signed zeros as the reference does. */
INLINE vf vf_max(vf a, vf b) {
    return vf_if_greater(a, b, a, b);
}

INLINE vf vf_abs(vf x) {
    return vf_pair(vabsq_f32(vf_low(x)), vabsq_f32(vf_high(x)));
}

INLINE vf vf_ceil(vf x) {
    return vf_pair(vrndpq_f32(vf_low(x)), vrndpq_f32(vf_high(x)));
}

INLINE vf vf_add_exponent(vf x, vf shifted) {
    return vf_pair((float32x4_t)((uint32x4_t)vf_low(x) + ((uint32x4_t)vf_low(shifted) << 23)),
                   (float32x4_t)((uint32x4_t)vf_high(x) + ((uint32x4_t)vf_high(shifted) << 23)));
}

static const uint32x4_t LOW_BITS = {1, 2, 4, 8}, HIGH_BITS = {16, 32, 64, 128};

INLINE uint32_t vf_greater(vf a, vf b) {
    return vaddvq_u32((vcgtq_f32(vf_low(a), vf_low(b)) & LOW_BITS) |
                      (vcgtq_f32(vf_high(a), vf_high(b)) & HIGH_BITS));
}

INLINE vf vf_zero_unless_greater(vf a, vf b, vf x) {
    return vf_if_greater(a, b, x, vf_set(0));
}

INLINE vf vf_select(uint32_t bits, vf set, vf clear) {
    const uint32x4_t all = vdupq_n_u32(bits);
    return vf_pair(vbslq_f32(vtstq_u32(all, LOW_BITS), vf_low(set), vf_low(clear)),
                   vbslq_f32(vtstq_u32(all, HIGH_BITS), vf_high(set), vf_high(clear)));
}

INLINE vf vf_swap(vf x, int distance) {
    const float32x4_t low = vf_low(x), high = vf_high(x);
    if (distance == 1) return vf_pair(vrev64q_f32(low), vrev64q_f32(high));
    if (distance == 2) return vf_pair(vextq_f32(low, low, 2), vextq_f32(high, high, 2));
    return vf_pair(high, low);
}

INLINE void vf_halves(vf a, vf b, int distance, vf *low, vf *high) {
    const float32x4_t a0 = vf_low(a), a1 = vf_high(a), b0 = vf_low(b), b1 = vf_high(b);
    if (distance == 4) {
        *low = vf_pair(a0, b0);
        *high = vf_pair(a1, b1);
    } else if (distance == 2) {
        *low = vf_pair((float32x4_t)vzip1q_f64((float64x2_t)a0, (float64x2_t)b0),
                       (float32x4_t)vzip1q_f64((float64x2_t)a1, (float64x2_t)b1));
        *high = vf_pair((float32x4_t)vzip2q_f64((float64x2_t)a0, (float64x2_t)b0),
                        (float32x4_t)vzip2q_f64((float64x2_t)a1, (float64x2_t)b1));
    } else {
        *low = vf_pair(vuzp1q_f32(a0, b0), vuzp1q_f32(a1, b1));
        *high = vf_pair(vuzp2q_f32(a0, b0), vuzp2q_f32(a1, b1));
    }
}

INLINE vf vf_from_int(vi x) {
    return vf_pair(vcvtq_f32_s32(x.low), vcvtq_f32_s32(x.high));
}

INLINE vi vi_round(vf x) {
    return (vi){vcvtnq_s32_f32(vf_low(x)), vcvtnq_s32_f32(vf_high(x))};
}

INLINE vi vi_set(int32_t x) {
    return (vi){vdupq_n_s32(x), vdupq_n_s32(x)};
}

INLINE vi vi_load(const void *x) {
    return (vi){(int32x4_t)vld1q_u8(x), (int32x4_t)vld1q_u8((const uint8_t *)x + 16)};
}

INLINE vi vi_add(vi a, vi b) {
    return (vi){vaddq_s32(a.low, b.low), vaddq_s32(a.high, b.high)};
}

/* sdot takes two signed bytes, and u * s = (u - 128) * s - (-128) * s. */
INLINE int32x4_t mixed_dot(int32x4_t sum, int8x16_t u, int8x16_t s) {
    const int8x16_t bias = vdupq_n_s8(-128);
    return vsubq_s32(vdotq_s32(sum, veorq_s8(u, bias), s), vdotq_s32(vdupq_n_s32(0), bias, s));
}

INLINE vi vi_dot(vi sum, vi unsigned_bytes, vi signed_bytes) {
    return (vi){mixed_dot(sum.low, (int8x16_t)unsigned_bytes.low, (int8x16_t)signed_bytes.low),
                mixed_dot(sum.high, (int8x16_t)unsigned_bytes.high, (int8x16_t)signed_bytes.high)};
}

INLINE vi vi_signed_dot(vi sum, vi a, vi b) {
    return (vi){vdotq_s32(sum.low, (int8x16_t)a.low, (int8x16_t)b.low),
                vdotq_s32(sum.high, (int8x16_t)a.high, (int8x16_t)b.high)};
}

/* For that product, widened codes need no offset. */
#define RP_CODE_OFFSET 0
#define vi_dot_codes(sum, codes, four_bytes) vi_signed_dot(sum, codes, vi_broadcast(four_bytes))

INLINE vi vi_load_once(const void *x) {
    return vi_load(x);
}

INLINE vi vi_load_table(const uint8_t *table) {
    return (vi){(int32x4_t)vld1q_u8(table), (int32x4_t)vld1q_u8(table)};
}

INLINE vi vi_look_up(vi table, vi indices) {
    return (vi){(int32x4_t)vqtbl1q_u8((uint8x16_t)table.low, (uint8x16_t)indices.low),
                (int32x4_t)vqtbl1q_u8((uint8x16_t)table.low, (uint8x16_t)indices.high)};
}

INLINE vi vi_spread_bytes(const uint8_t *bytes) {
    const uint16x8_t high = vshll_n_u8(vld1_u8(bytes), 8);
    return (vi){(int32x4_t)vzip1q_u16(high, high), (int32x4_t)vzip2q_u16(high, high)};
}

INLINE vi vi_high_bytes(vi even, vi odd) {
    return (vi){(int32x4_t)vtrn2q_u8((uint8x16_t)even.low, (uint8x16_t)odd.low),
                (int32x4_t)vtrn2q_u8((uint8x16_t)even.high, (uint8x16_t)odd.high)};
}

/* Like the reference, it keeps each value's low byte. */
INLINE void vi_store_bytes(uint8_t *out, const vi x[4], bool is_signed) {
    (void)is_signed;
    uint8x16_t shorts[4];
    UNROLL (i, 4) shorts[i] = (uint8x16_t)vuzp1q_s16((int16x8_t)x[i].low, (int16x8_t)x[i].high);
    vst1q_u8(out, vuzp1q_u8(shorts[0], shorts[1]));
    vst1q_u8(out + 16, vuzp1q_u8(shorts[2], shorts[3]));
}

#endif

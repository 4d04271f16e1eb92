/* kernel/arm/dots.h: the inner loops of vector/dots.h, in the form that suits NEON.
 *
 * sdot multiplies signed bytes by signed bytes, and takes four of them from any lane of a register,
 * so one load serves 16 inputs of a row. The unsigned side becomes signed without loss:
 *
 *   columns of codes + 128    lose the 128, and so the sums start from 0, not from -128 * the row's
 *   rows of weights to 128    are negated, and so are their sums */
#ifndef RP_KERNEL_ARM_DOTS_H
#define RP_KERNEL_ARM_DOTS_H

#include "kernel/arm/neon.h"

#include "kernel/vector/dots.h"

INLINE int32x4_t dot_with_quad(int32x4_t sum, int8x16_t columns, int8x16_t inputs, int quad) {
    if (quad == 0) return vdotq_laneq_s32(sum, columns, inputs, 0);
    if (quad == 1) return vdotq_laneq_s32(sum, columns, inputs, 1);
    if (quad == 2) return vdotq_laneq_s32(sum, columns, inputs, 2);
    return vdotq_laneq_s32(sum, columns, inputs, 3);
}

INLINE void neon_byte_dots(const byte_tile tile, const uint8_t *strips, size_t strip_size,
                           const uint8_t *const *rows, size_t offset, size_t n,
                           vi sums[MAX_ROWS][MAX_REGISTERS], prefetcher *ahead) {
    const int8x16_t bias = vdupq_n_s8(tile.signed_columns ? 0 : -128);
    int32x4_t dots[MAX_ROWS][2 * MAX_REGISTERS];
    UNROLL (r, tile.rows)
        UNROLL (h, 2 * tile.registers) dots[r][h] = vdupq_n_s32(0);
    _Pragma("GCC unroll 1") for (size_t at = offset; at < offset + n; at += 16) {
        int8x16_t inputs[MAX_ROWS];
        UNROLL (r, tile.rows) {
            inputs[r] = (int8x16_t)vld1q_u8(rows[r] + at);
            if (tile.signed_columns) inputs[r] = (int8x16_t)(0 - (uint8x16_t)inputs[r]);
        }
        UNROLL (quad, 4) {
            UNROLL (i, (tile.prefetches + 3 - quad) / 4) prefetch_next(ahead);
            UNROLL (h, 2 * tile.registers) {
                const uint8_t *codes = strips + register_offset(h / 2, strip_size, 4) + h % 2 * 16;
                if (h % 2 == 0) prefetch_stream(tile, h / 2, codes);
                const int8x16_t columns = veorq_s8((int8x16_t)vld1q_u8(codes), bias);
                UNROLL (r, tile.rows)
                    dots[r][h] = dot_with_quad(dots[r][h], columns, inputs[r], quad);
            }
            strips += 4 * RP_STRIP;
            __asm__ volatile("" : "+r"(strips)); /* or later loads are hoisted, and spill */
        }
    }
    UNROLL (r, tile.rows) {
        UNROLL (c, tile.registers) {
            const vi sum = sums[r][c], dot = {dots[r][2 * c], dots[r][2 * c + 1]};
            sums[r][c] = tile.signed_columns ? (vi){sum.low - dot.low, sum.high - dot.high} : dot;
        }
    }
}

/* The sums are single registers, since gcc keeps a pair in memory from one round to the next. */
INLINE void neon_float_dots(const int R, const int C, const bool is_bf16, const uint8_t *strips,
                            size_t strip_size, size_t input_size, const float *const *rows,
                            int begin, int end, vf sums[MAX_ROWS][MAX_REGISTERS]) {
    float32x4_t dots[MAX_ROWS][2 * MAX_REGISTERS];
    UNROLL (r, R)
        UNROLL (h, 2 * C) dots[r][h] = vdupq_n_f32(0);
    for (int i = begin; i < end; i++) {
        UNROLL (c, C) {
            const uint8_t *halves = strips + i * input_size + register_offset(c, strip_size, 2);
            const vf columns = is_bf16 ? vf_load_bf16(halves) : vf_load_f16(halves);
            UNROLL (r, R) {
                dots[r][2 * c] = vfmaq_n_f32(dots[r][2 * c], vf_low(columns), rows[r][i]);
                dots[r][2 * c + 1] = vfmaq_n_f32(dots[r][2 * c + 1], vf_high(columns), rows[r][i]);
            }
        }
    }
    UNROLL (r, R)
        UNROLL (c, C) sums[r][c] = vf_pair(dots[r][2 * c], dots[r][2 * c + 1]);
}

#define byte_dots neon_byte_dots
#define float_dots neon_float_dots

/* The limit of these loops is that of a bare sdot. */
#define vi_dot vi_signed_dot
#include "kernel/vector/probes.h"
#undef vi_dot

#endif

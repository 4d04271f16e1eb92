/* kernel/x86/avx512.h: the vector layer on AVX-512 with VNNI. vector/kernels.h says what each name
 * must do. */
#ifndef RP_KERNEL_X86_AVX512_H
#define RP_KERNEL_X86_AVX512_H

#include <stdbool.h>
#include <stdint.h>

#include "kernel/vector/unroll.h"

typedef float vf __attribute__((vector_size(64)));
typedef __m512i vi;

enum { WIDTH = 16, MAX_ROWS = 6, MAX_REGISTERS = 4, ATTEND_ROWS = 4, PRODUCT_COLUMNS = 64 };

INLINE int tile_registers(int rows) {
    (void)rows;
    return MAX_REGISTERS;
}

#if defined(__AVX512VNNI__) /* so that the emulation always tests the other way */
#define RP_MAY_PREFER_ONE_STREAM

/* Zen 5 reads weights fastest as one stream on each thread. */
INLINE bool prefers_one_stream(void) {
    return __builtin_cpu_is("amd");
}
#endif

INLINE vf vf_set(float x) {
    return _mm512_set1_ps(x);
}

INLINE vf vf_load(const float *x) {
    return _mm512_loadu_ps(x);
}

INLINE void vf_store(float *out, vf x) {
    _mm512_storeu_ps(out, x);
}

INLINE vf vf_load_f16(const void *x) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(x));
}

INLINE vf vf_load_bf16(const void *x) {
    return (vf)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(x)), 16);
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf vf_abs(vf x) {
    return _mm512_abs_ps(x);
}

INLINE vf vf_ceil(vf x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

#define RP_HAS_SCALE

INLINE vf vf_nearest(vf x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vf vf_scale(vf x, vf exponent) {
    return _mm512_scalef_ps(x, exponent);
}

INLINE uint32_t vf_greater(vf a, vf b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}

INLINE vf vf_zero_unless_greater(vf a, vf b, vf x) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), x);
}

INLINE vf vf_select(uint32_t bits, vf set, vf clear) {
    return _mm512_mask_mov_ps(clear, (uint16_t)bits, set);
}

INLINE vf vf_swap(vf x, int distance) {
    if (distance == 1) return _mm512_shuffle_ps(x, x, 0xB1);
    if (distance == 2) return _mm512_shuffle_ps(x, x, 0x4E);
    return distance == 4 ? _mm512_shuffle_f32x4(x, x, 0xB1) : _mm512_shuffle_f32x4(x, x, 0x4E);
}

INLINE void vf_halves(vf a, vf b, int distance, vf *low, vf *high) {
    if (distance == 8) {
        *low = _mm512_shuffle_f32x4(a, b, 0x44);
        *high = _mm512_shuffle_f32x4(a, b, 0xEE);
    } else if (distance == 4) {
        *low = _mm512_shuffle_f32x4(a, b, 0x88);
        *high = _mm512_shuffle_f32x4(a, b, 0xDD);
    } else if (distance == 2) {
        *low = _mm512_shuffle_ps(a, b, 0x44);
        *high = _mm512_shuffle_ps(a, b, 0xEE);
    } else {
        *low = _mm512_shuffle_ps(a, b, 0x88);
        *high = _mm512_shuffle_ps(a, b, 0xDD);
    }
}

INLINE vf vf_from_int(vi x) {
    return _mm512_cvtepi32_ps(x);
}

INLINE vi vi_round(vf x) {
    return _mm512_cvtps_epi32(x);
}

INLINE vi vi_set(int32_t x) {
    return _mm512_set1_epi32(x);
}

INLINE vi vi_load(const void *x) {
    return _mm512_loadu_si512(x);
}

INLINE vi vi_add(vi a, vi b) {
    return _mm512_add_epi32(a, b);
}

INLINE vi vi_dot(vi sum, vi unsigned_bytes, vi signed_bytes) {
#if defined(__AVX512VNNI__) /* with the intrinsic, gcc copies each sum between registers */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
#else
    return _mm512_dpbusd_epi32(sum, unsigned_bytes, signed_bytes);
#endif
}

#if defined(__AVX512VNNI__)
INLINE vi vi_load_once(const void *x) {
    vi loaded = vi_load(x);
    __asm__("" : "+v"(loaded));
    return loaded;
}

/* The broadcast is part of the instruction. */
INLINE vi vi_dot_codes(vi sum, vi codes, const uint8_t *four_bytes) {
    typedef struct {
        uint8_t bytes[4];
    } quad;
    __asm__("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(sum)
            : "v"(codes), "m"(*(const quad *)four_bytes));
    return sum;
}
#define vi_dot_codes vi_dot_codes
#else
#define vi_load_once vi_load
#endif

INLINE vi vi_load_table(const uint8_t *table) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
}

INLINE vi vi_look_up(vi table, vi indices) {
    return _mm512_shuffle_epi8(table, indices);
}

INLINE vi vi_spread_bytes(const uint8_t *bytes) {
    const vi lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const vi both = _mm512_or_si512(_mm512_slli_epi32(lanes, 8), _mm512_slli_epi32(lanes, 24));
    return vi_look_up(vi_load_table(bytes), _mm512_or_si512(both, vi_set(0x00800080)));
}

INLINE vi vi_high_bytes(vi even, vi odd) {
    const vi down = _mm512_set4_epi32(0x0F0F0D0D, 0x0B0B0909, 0x07070505, 0x03030101);
    return _mm512_mask_shuffle_epi8(odd, 0x5555555555555555, even, down);
}

INLINE void vi_store_bytes(uint8_t *out, const vi x[4], bool is_signed) {
    const vi low = _mm512_packs_epi32(x[0], x[1]), high = _mm512_packs_epi32(x[2], x[3]);
    const vi bytes = is_signed ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
    const vi order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(out, _mm512_permutexvar_epi32(order, bytes));
}

#endif

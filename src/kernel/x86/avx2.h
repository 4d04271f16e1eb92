/* kernel/x86/avx2.h: the vector layer on AVX2. vector/kernels.h says what each name must do. */
#ifndef RP_KERNEL_X86_AVX2_H
#define RP_KERNEL_X86_AVX2_H

#include <stdbool.h>
#include <stdint.h>

#include "kernel/vector/unroll.h"

typedef float vf __attribute__((vector_size(32)));
typedef __m256i vi;

enum { WIDTH = 8, MAX_ROWS = 4, MAX_REGISTERS = 8, ATTEND_ROWS = 4, PRODUCT_COLUMNS = 16 };

INLINE int tile_registers(int rows) {
    return rows == 1 ? 8 : rows == 2 ? 4 : 2;
}

INLINE vf vf_set(float x) {
    return _mm256_set1_ps(x);
}

INLINE vf vf_load(const float *x) {
    return _mm256_loadu_ps(x);
}

INLINE void vf_store(float *out, vf x) {
    _mm256_storeu_ps(out, x);
}

INLINE vf vf_load_f16(const void *x) {
    return _mm256_cvtph_ps(_mm_loadu_si128(x));
}

INLINE vf vf_load_bf16(const void *x) {
    return (vf)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(x)), 16);
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf vf_abs(vf x) {
    return _mm256_andnot_ps(vf_set(-0.0F), x);
}

INLINE vf vf_ceil(vf x) {
    return _mm256_ceil_ps(x);
}

INLINE vf vf_add_exponent(vf x, vf shifted) {
    return (vf)_mm256_add_epi32((vi)x, _mm256_slli_epi32((vi)shifted, 23));
}

INLINE uint32_t vf_greater(vf a, vf b) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

INLINE vf vf_zero_unless_greater(vf a, vf b, vf x) {
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ), x);
}

INLINE vf vf_select(uint32_t bits, vf set, vf clear) {
    const vi to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    const vi signs = _mm256_sllv_epi32(_mm256_set1_epi32((int32_t)bits), to_sign);
    return _mm256_blendv_ps(clear, set, (vf)signs);
}

INLINE vf vf_swap(vf x, int distance) {
    if (distance == 1) return _mm256_permute_ps(x, 0xB1);
    return distance == 2 ? _mm256_permute_ps(x, 0x4E) : _mm256_permute2f128_ps(x, x, 1);
}

INLINE void vf_halves(vf a, vf b, int distance, vf *low, vf *high) {
    if (distance == 4) {
        *low = _mm256_permute2f128_ps(a, b, 0x20);
        *high = _mm256_permute2f128_ps(a, b, 0x31);
    } else if (distance == 2) {
        *low = _mm256_shuffle_ps(a, b, 0x44);
        *high = _mm256_shuffle_ps(a, b, 0xEE);
    } else {
        *low = _mm256_shuffle_ps(a, b, 0x88);
        *high = _mm256_shuffle_ps(a, b, 0xDD);
    }
}

INLINE vf vf_from_int(vi x) {
    return _mm256_cvtepi32_ps(x);
}

INLINE vi vi_round(vf x) {
    return _mm256_cvtps_epi32(x);
}

INLINE vi vi_set(int32_t x) {
    return _mm256_set1_epi32(x);
}

INLINE vi vi_load(const void *x) {
    return _mm256_loadu_si256(x);
}

INLINE vi vi_add(vi a, vi b) {
    return _mm256_add_epi32(a, b);
}

/* In one piece: given intrinsics, compilers regroup the additions and run out of registers. */
INLINE vi vi_dot(vi sum, vi unsigned_bytes, vi signed_bytes) {
    vi pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\t"
            "vpmaddwd %4, %1, %1\n\t"
            "vpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(pairs)
            : "x"(unsigned_bytes), "x"(signed_bytes), "x"(_mm256_set1_epi16(1)));
    return sum;
}

#define RP_HAS_PAIRS

INLINE vi vi_byte_pairs(vi unsigned_bytes, vi signed_bytes) {
    return _mm256_maddubs_epi16(unsigned_bytes, signed_bytes);
}

INLINE vi vi_half_pairs(vi a, vi b) {
    return _mm256_madd_epi16(a, b);
}

INLINE vi vi_load_once(const void *x) {
    vi loaded = vi_load(x);
    __asm__("" : "+x"(loaded));
    return loaded;
}

INLINE vi vi_load_table(const uint8_t *table) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

INLINE vi vi_look_up(vi table, vi indices) {
    return _mm256_shuffle_epi8(table, indices);
}

INLINE vi vi_spread_bytes(const uint8_t *bytes) {
    const vi order = _mm256_setr_epi32(0x00800080, 0x01800180, 0x02800280, 0x03800380, 0x04800480,
                                       0x05800580, 0x06800680, 0x07800780);
    return vi_look_up(_mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)bytes)), order);
}

INLINE vi vi_high_bytes(vi even, vi odd) {
    return _mm256_or_si256(_mm256_srli_epi16(even, 8),
                           _mm256_and_si256(odd, _mm256_set1_epi16(-256)));
}

INLINE void vi_store_bytes(uint8_t *out, const vi x[4], bool is_signed) {
    const vi low = _mm256_packs_epi32(x[0], x[1]), high = _mm256_packs_epi32(x[2], x[3]);
    const vi bytes = is_signed ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
    const vi order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((vi *)out, _mm256_permutevar8x32_epi32(bytes, order));
}

#endif

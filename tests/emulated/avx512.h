/* emulated/avx512.h: the product's own vector layer for AVX-512, compiled against SIMDe. */
#ifndef RP_TESTS_EMULATED_AVX512_H
#define RP_TESTS_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <immintrin.h>
#include <stdlib.h>

#include "kernel/tables.h"

/* What SIMDe 0.7 lacks, from the halves. */
typedef union {
    simde__m512 floats;
    simde__m512i ints;
    __m256 float_halves[2];
    __m256i int_halves[2];
    __m128 quarters[4];
} parts;

static inline simde__m512 emulated_cvtph_ps(__m256i x) {
    return (parts){.float_halves = {_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)),
                                    _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))}}
        .floats;
}

static inline simde__m512i emulated_cvtepu16_epi32(__m256i x) {
    return (parts){.int_halves = {_mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 0)),
                                  _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1))}}
        .ints;
}

static inline simde__m512i emulated_cvtps_epi32(simde__m512 x) {
    const parts in = {.floats = x};
    return (parts){.int_halves = {_mm256_cvtps_epi32(in.float_halves[0]),
                                  _mm256_cvtps_epi32(in.float_halves[1])}}
        .ints;
}

static inline simde__m512 emulated_cvtepi32_ps(simde__m512i x) {
    const parts in = {.ints = x};
    return (parts){.float_halves = {_mm256_cvtepi32_ps(in.int_halves[0]),
                                    _mm256_cvtepi32_ps(in.int_halves[1])}}
        .floats;
}

static inline simde__m512 emulated_shuffle_f32x4(simde__m512 a, simde__m512 b, int order) {
    const parts x = {.floats = a}, y = {.floats = b};
    return (parts){.quarters = {x.quarters[order & 3], x.quarters[order >> 2 & 3],
                                y.quarters[order >> 4 & 3], y.quarters[order >> 6]}}
        .floats;
}

/* SIMDe has this one, but takes the rounding mode for a number of fraction bits. */
static inline simde__m512 emulated_roundscale_ps(simde__m512 x, int mode) {
    enum { NEAREST = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC };
    if (mode != NEAREST && mode != (_MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC)) abort();
    parts p = {.floats = x};
    for (int i = 0; i < 2; i++) {
        const __m256 half = p.float_halves[i];
        p.float_halves[i] = mode == NEAREST ? _mm256_round_ps(half, NEAREST) : _mm256_ceil_ps(half);
    }
    return p.floats;
}

/* For whole exponents from -126 to 127. */
static inline simde__m512 emulated_scalef_ps(simde__m512 x, simde__m512 exponent) {
    const simde__m512i biased =
        _mm512_add_epi32(emulated_cvtps_epi32(exponent), _mm512_set1_epi32(127));
    return _mm512_mul_ps(x, _mm512_castsi512_ps(_mm512_slli_epi32(biased, 23)));
}

#undef _mm512_roundscale_ps
#undef _mm512_scalef_ps
#undef _mm512_cvtph_ps
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi32_ps
#undef _mm512_shuffle_f32x4
#define _mm512_roundscale_ps emulated_roundscale_ps
#define _mm512_scalef_ps emulated_scalef_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_shuffle_f32x4 emulated_shuffle_f32x4

#define RP_NO_UNROLLING
#include "kernel/x86/avx512.h"

#endif

/* The AVX-VNNI kernels on any CPU with AVX2, with a stand-in for their one new instruction. */
#include <immintrin.h>

#include "kernel/tables.h"

/* The even bytes and the odd ones, each widened to 16 bits first, so that nothing saturates. */
static __m256i vpdpbusd(__m256i sum, __m256i u, __m256i s) {
    const __m256i even = _mm256_madd_epi16(_mm256_and_si256(u, _mm256_set1_epi16(0xFF)),
                                           _mm256_srai_epi16(_mm256_slli_epi16(s, 8), 8));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(u, 8), _mm256_srai_epi16(s, 8));
    return _mm256_add_epi32(sum, _mm256_add_epi32(even, odd));
}

#define RP_NO_UNROLLING
#include "kernel/x86/avx_vnni.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_avx_vnni = RP_KERNEL_TABLE;

/* kernel/x86/zen2.h: the byte loop of vector/dots.h for Zen and Zen 2, which have one multiplier.
 *
 * There vi_dot takes two turns, since it widens its 16-bit pairs by multiplying them with 1. Here
 * the pairs stay narrow, in two sums that the idle units keep: one of the pairs, which wraps, and
 * one of their high bytes, which cannot. Together they give the exact sum. */
#ifndef RP_KERNEL_X86_ZEN2_H
#define RP_KERNEL_X86_ZEN2_H

#include "kernel/x86/avx2.h"

#include "kernel/tile.h"
#include "kernel/vector/dots.h"

typedef struct {
    vi wrapped, high;
} narrow_sum;

/* In one piece, and in the order that measures fastest. */
INLINE void narrow_dot(narrow_sum *sum, vi unsigned_bytes, vi signed_bytes) {
    vi pairs, high;
    __asm__("vpmaddubsw %5, %4, %2\n\t"
            "vpsraw $8, %2, %3\n\t"
            "vpaddw %2, %0, %0\n\t"
            "vpaddw %3, %1, %1"
            : "+x"(sum->wrapped), "+x"(sum->high), "=&x"(pairs), "=&x"(high)
            : "x"(unsigned_bytes), "x"(signed_bytes));
}

_Static_assert(RP_MAX_GROUP <= 512 && RP_MAX_HEAD <= 512, "the low bytes' sum must fit 15 bits");

INLINE vi widen_narrow(narrow_sum sum) {
    const vi low = _mm256_sub_epi16(sum.wrapped, _mm256_slli_epi16(sum.high, 8));
    return vi_add(_mm256_madd_epi16(sum.high, _mm256_set1_epi16(256)),
                  _mm256_madd_epi16(low, _mm256_set1_epi16(1)));
}

/* Twice the sums leave registers for only one of the columns at a time. One or two rows wait for
 * memory more than for the multiplier, and keep their wide tiles. */
INLINE void zen2_byte_dots(const byte_tile tile, const uint8_t *strips, size_t strip_size,
                           const uint8_t *const *rows, size_t offset, size_t n,
                           vi sums[MAX_ROWS][MAX_REGISTERS], prefetcher *ahead) {
    if (tile.rows <= 2) {
        byte_dots(tile, strips, strip_size, rows, offset, n, sums, ahead);
        return;
    }
    UNROLL (c, tile.registers) {
        const int prefetches = (tile.prefetches + tile.registers - 1 - c) / tile.registers;
        const uint8_t *codes = strips + register_offset(c, strip_size, 4);
        narrow_sum narrow[MAX_ROWS];
        UNROLL (r, tile.rows) narrow[r] = (narrow_sum){vi_set(0), vi_set(0)};
        _Pragma("GCC unroll 1") for (size_t at = offset; at < offset + n; at += 16) {
            UNROLL (quad, 4) {
                UNROLL (i, (prefetches + 3 - quad) / 4) prefetch_next(ahead);
                prefetch_stream(tile, c, codes + 4 * RP_STRIP * quad);
                const vi columns = vi_load(codes + 4 * RP_STRIP * quad);
                UNROLL (r, tile.rows) {
                    const vi inputs = vi_broadcast(rows[r] + at + 4 * quad);
                    narrow_dot(&narrow[r], tile.signed_columns ? inputs : columns,
                               tile.signed_columns ? columns : inputs);
                }
                __asm__ volatile("" : "+r"(codes), "+r"(at)); /* or later loads are hoisted */
            }
            codes += 16 * RP_STRIP;
        }
        UNROLL (r, tile.rows) sums[r][c] = vi_add(sums[r][c], widen_narrow(narrow[r]));
    }
}

#define byte_dots zen2_byte_dots

#define RP_OWN_PEAK_PROBE

static size_t peak_probe(int rounds) {
    const vi bytes = vi_set(rounds & 0x1F);
    narrow_sum sums[MAX_ROWS];
    UNROLL (r, MAX_ROWS) sums[r] = (narrow_sum){vi_set(r), vi_set(r)};
    for (int i = 0; i < rounds; i++)
        UNROLL (k, 2 * MAX_ROWS) narrow_dot(&sums[k % MAX_ROWS], bytes, bytes);
    UNROLL (r, MAX_ROWS) __asm__ volatile("" : : "x"(sums[r].wrapped), "x"(sums[r].high));
    return (size_t)rounds * 2 * MAX_ROWS * sizeof(vi);
}

#endif

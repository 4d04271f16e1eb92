/* kernel/vector/remainders.h: one row times Q4 or Q5 codes, without widening them.
 *
 * Where registers are narrow, widening takes longer than reading the weights. But with z for the
 * coding's zero, whose unit is 256 / z, the function of kernel/coding.h is also
 *
 *     z * code = remainder - level * s - c,    c = z / 2 * (1 - m) - 1 - z * s,
 *     remainder = (level * s + c) mod z.
 *
 * So a run's dot product follows exactly from that of its levels, that of its remainders, and the
 * sum of its inputs. All three are small enough to be added up in 16 bits.
 *
 * A layer that wants this defines RP_HAS_PAIRS and these:
 *
 *   vi_byte_pairs(u, s)   in each 16-bit half, the sum of its two byte products
 *   vi_half_pairs(a, b)   in each lane, the sum of its two signed 16-bit products */
#ifndef RP_KERNEL_VECTOR_REMAINDERS_H
#define RP_KERNEL_VECTOR_REMAINDERS_H

#include "kernel/vector/widen.h"

/* The sums of a chunk's inputs that meet the low and the high half of a column's word. */
typedef struct {
    int16_t low, high;
} chunk_sums;

static void sum_chunks(const uint8_t *row, size_t n_inputs, size_t group, chunk_sums *out) {
    _Static_assert(sizeof(vi) == RP_CHUNK, "a chunk of the row is one register");
    for (size_t at = 0; at < n_inputs; at += group, row += RP_ROW_TRAILER) {
        for (const uint8_t *end = row + group; row < end; row += RP_CHUNK) {
            vhalves sums = as_halves(vi_byte_pairs(vi_set(0x01010101), vi_load(row)));
            UNROLL (i, 3) sums += (vhalves)vf_swap((vf)sums, 4 >> i);
            memcpy(out++, &sums, sizeof *out);
        }
    }
}

/* The dot product of the next chunk's widened codes, times the coding's zero. */
INLINE vi dot_remainders(const rp_coding K, widener *w, const uint8_t *inputs,
                         const chunk_sums *sums) {
    const uint16_t z = (uint16_t)rp_codings[K].zero, last = (uint16_t)(z - 1);
    begin_chunk(K, w);
    const vhalves s = load_bytes(w->runs, 8);
    const vhalves c = (uint16_t)(z / 2 - 1) - load_bytes(w->runs + RP_STRIP, shift_for(z / 2)) -
                      load_bytes(w->runs, shift_for(z));
    w->runs += 2 * (size_t)RP_STRIP;
    /* With only their low bits, two levels share a multiplication and stay within their bytes. */
    const vhalves low_s = s & last, low_c = (c & last) * 0x0101;
    vhalves by_level = {0}, by_remainder = {0};
    UNROLL (quad, 8) {
        const vi x = vi_broadcast(inputs + 4 * quad);
        const vhalves remainders =
            (low_codes(K, w, quad) * low_s + low_c) & (uint16_t)(0x0101 * last);
        by_level += as_halves(vi_byte_pairs(as_ints(quad_levels(K, w, quad)), x));
        by_remainder += as_halves(vi_byte_pairs(as_ints(remainders), x));
        if (quad > 0) __asm__("" : "+x"(by_level), "+x"(by_remainder)); /* or the products spill */
    }
    const vi rest = vi_add(vi_half_pairs(as_ints(by_level), as_ints(s)),
                           vi_half_pairs(vi_broadcast(sums), as_ints(c)));
    return (vi)((vwords)vi_half_pairs(as_ints(by_remainder), vi_set(0x00010001)) - (vwords)rest);
}

/* Divides a sum of those by the zero, which leaves nothing over. */
INLINE vi undo_zero(const rp_coding K, vi sum) {
    typedef int32_t vints __attribute__((vector_size(sizeof sum)));
    return (vi)((vints)sum >> __builtin_ctz((unsigned)rp_codings[K].zero));
}

#endif

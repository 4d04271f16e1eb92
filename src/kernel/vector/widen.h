/* kernel/vector/widen.h: the function of kernel/coding.h, on one register of columns at a time.
 *
 * It works in 16-bit halves of each column's word: once for the even inputs of a quad and once for
 * the odd ones, after which the high bytes are the widened codes. */
#ifndef RP_KERNEL_VECTOR_WIDEN_H
#define RP_KERNEL_VECTOR_WIDEN_H

#include "kernel/vector/dots.h"

typedef uint32_t vwords __attribute__((vector_size(4 * WIDTH)));
typedef uint16_t vhalves __attribute__((vector_size(4 * WIDTH)));
typedef int16_t vshorts __attribute__((vector_size(4 * WIDTH)));

typedef union {
    vi ints;
    vwords words;
    vhalves halves;
    vshorts shorts;
} any_lanes;

INLINE vhalves as_halves(vi x) {
    return (any_lanes){.ints = x}.halves;
}

INLINE vi as_ints(vhalves x) {
    return (any_lanes){.halves = x}.ints;
}

INLINE vwords load_words(const uint8_t *words, size_t row) {
    return (any_lanes){.ints = vi_load_once(words + row * RP_WORD_ROW)}.words;
}

/* Goes through one block. The pointers are to its first column's values. */
typedef struct {
    vi levels;
    vhalves block_a, block_m; /* for RP_RUNS_NIBBLES */
    vwords plane[8];          /* the words of this chunk */
    vhalves a, start;         /* of this run: a widened code is (start - level * a) >> 8 */
    const rp_coding_info *info;
    const uint8_t *words, *runs; /* of the next chunk; with a codebook, `words` stays */
    const vwords *entries;       /* what a codebook has for the next chunk's indices */
    int bit;                     /* of a codebook's next field */
} widener;

/* A row of signed bytes, each times 256 >> shift. */
INLINE vhalves load_bytes(const uint8_t *bytes, const int shift) {
    return (vhalves)((vshorts)as_halves(vi_spread_bytes(bytes)) >> shift);
}

INLINE int shift_for(int unit) {
    return 8 - __builtin_ctz((unsigned)unit);
}

/* In all of these, K is a constant. It is the block's coding, or one that differs from it only in
 * its levels; or any coding with a codebook, for all of those. */

/* Reads the fields that begin at bit *at, and moves past them. */
INLINE vwords next_fields(const uint8_t *words, int *at, int bits) {
    const unsigned row = (unsigned)*at / 32, shift = (unsigned)*at % 32;
    vwords fields = load_words(words, row) >> shift;
    if (shift + (unsigned)bits > 32) fields |= load_words(words, row + 1) << (32 - shift);
    *at += bits;
    return fields & 0xFFFFFFFFU >> (32 - bits);
}

enum { MOST_ENTRIES = RP_MAX_BLOCK_LENGTH / 4 }; /* of a column's block */

/* Looks up all of a block's indices with plain loads, which most CPUs do faster than a gather. */
static void find_entries(const rp_coding_info *info, const uint8_t *words, size_t length,
                         vwords entries[MOST_ENTRIES]) {
    const rp_codebook book = info->codebook;
    const int chunk_bits = rp_codebook_chunk_bits(info);
    int count = 0;
    for (int chunk = 0; chunk < (int)length / RP_CHUNK; chunk++) {
        int bit = chunk * chunk_bits;
        for (int i = 0; i < book.n_indices; i++)
            entries[count++] = next_fields(words, &bit, book.index_bits);
    }
    for (int i = 0; i < count; i++) {
        volatile uint32_t *lanes = (uint32_t *)&entries[i]; /* or compilers make vectors of them */
        UNROLL (c, WIDTH) lanes[c] = book.entries[lanes[c]];
    }
}

/* `entries` is room that lasts as long as the widener. */
INLINE widener begin_block(const rp_coding K, const rp_coding_info *info, const uint8_t *block,
                           rp_block_layout layout, size_t length, int column, vwords *entries) {
    widener w = {.info = info,
                 .words = block + 4 * column,
                 .runs = block + layout.runs + column,
                 .entries = entries};
    if (rp_codings[K].runs == RP_RUNS_ODD) find_entries(info, w.words, length, entries);
    if (rp_codings[K].levels) w.levels = vi_load_table(info->levels);
    if (rp_codings[K].runs == RP_RUNS_NIBBLES) {
        const uint8_t *last_rows = block + layout.scales - 2 * (size_t)RP_STRIP + column;
        w.block_a = load_bytes(last_rows, shift_for(rp_codings[K].unit));
        w.block_m = load_bytes(last_rows + RP_STRIP, shift_for(RP_NIBBLE_SHIFT_UNIT));
    }
    return w;
}

INLINE void begin_chunk(const rp_coding K, widener *w) {
    if (rp_codings[K].runs != RP_RUNS_ODD) {
        const int bits = rp_codings[K].low_bits + rp_codings[K].high_bits;
        UNROLL (k, bits) w->plane[k] = load_words(w->words, (size_t)k);
        w->words += (size_t)bits * RP_WORD_ROW;
        return;
    }
    const rp_codebook *book = &w->info->codebook;
    UNROLL (k, 4)
        w->plane[k] =
            book->n_indices > 4 ? w->entries[2 * k] | w->entries[2 * k + 1] << 4 : w->entries[k];
    w->entries += book->n_indices;
    w->bit += book->n_indices * book->index_bits;
    vwords signs = next_fields(w->words, &w->bit, book->sign_bits);
    if (book->sign_bits == 28) {
        vwords parity = signs ^ signs << 16;
        parity ^= parity << 8;
        signs |= (parity ^ parity << 4) & 0xF0000000;
    } else if (book->sign_bits < 28) {
        signs *= book->sign_bits == 1 ? 0xFFFFFFFF : 0x11111111;
    }
    UNROLL (k, 4) w->plane[k] |= signs << (3 - k) & 0x88888888;
}

/* `offset` is what is added to each widened code. With a row of s, zero * a is 256 * s. */
INLINE void begin_run(const rp_coding K, widener *w, const int offset) {
    const rp_run_form form = rp_codings[K].runs;
    const uint16_t start = (uint16_t)(256 * offset + 128);
    if (form == RP_RUNS_ODD) {
        const vwords s = next_fields(w->words, &w->bit, w->info->codebook.scale_bits);
        w->a = ((vhalves)(s << 1 | s << 17) + 1) * (uint16_t)w->info->unit;
        w->start = (w->a << 7) + start;
        return;
    }
    const vhalves s = load_bytes(w->runs, 0);
    if (form == RP_RUNS_NIBBLES) {
        w->a = (s >> 8 & 15) * w->block_a;
        w->start = (s >> 12) * w->block_m + start;
    } else {
        w->a = load_bytes(w->runs, shift_for(rp_codings[K].unit));
        w->start = s + start;
    }
    w->runs += RP_STRIP;
    if (form != RP_RUNS_SHIFTED) return;
    w->start += load_bytes(w->runs, shift_for(RP_SHIFT_UNIT));
    w->runs += RP_STRIP;
}

/* Moves bit `from` of each half to bit `to`. */
INLINE vhalves move_bits(vhalves x, const int from, const int to) {
    return from >= to ? x >> (from - to) : x << (to - from);
}

INLINE vhalves low_codes(const rp_coding K, const widener *w, const int quad) {
    const int low = rp_codings[K].low_bits;
    const vhalves codes = (vhalves)w->plane[quad * low / 8] >> quad * low % 8;
    return codes & (uint16_t)(0x0101 * ((1 << low) - 1));
}

INLINE vhalves quad_levels(const rp_coding K, const widener *w, const int quad) {
    const int low = rp_codings[K].low_bits, high = rp_codings[K].high_bits;
    vhalves codes = low_codes(K, w, quad);
    if (high > 0) {
        const vhalves top =
            move_bits((vhalves)w->plane[low + quad * high / 8], quad * high % 8, low);
        codes |= top & (uint16_t)(0x0101 * ((1 << high) - 1) << low);
    }
    return rp_codings[K].levels ? as_halves(vi_look_up(w->levels, as_ints(codes))) : codes;
}

/* The widened codes of a chunk's quad, plus `offset`: 0 or 128. Quads are taken in order. */
INLINE vi widen_quad(const rp_coding K, widener *w, const int quad, const int offset) {
    const rp_coding_info *kind = &rp_codings[K];
    if (quad == 0) begin_chunk(K, w);
    if (kind->runs == RP_RUNS_NONE)
        return as_ints((vhalves)w->plane[quad] ^ (uint16_t)(0x0101 * (128 - offset)));
    if (quad == 0 || (quad == 4 && (kind->runs == RP_RUNS_ODD ? w->info : kind)->run == 16))
        begin_run(K, w, offset);
    vhalves even, odd;
    if (kind->high_bits == 0 && !kind->levels) {
        /* The codes need only masks: one that lies higher in its byte takes a smaller a. */
        const vhalves word = (vhalves)w->plane[quad * kind->low_bits / 8];
        const int first = quad * kind->low_bits % 8;
        const int kept =
            first < 8 - shift_for(kind->unit) ? first : (8 - shift_for(kind->unit)) & ~1;
        const uint16_t mask = (uint16_t)(((1 << kind->low_bits) - 1) << kept);
        const vhalves a = (vhalves)((vshorts)w->a >> kept);
        even = (word >> (first - kept) & mask) * a;
        odd = K == RP_CODING_Q4 && first ? (word >> 12) * w->a
                                         : (word >> (8 + first - kept) & mask) * a;
    } else {
        const vhalves levels = quad_levels(K, w, quad);
        even = (levels & 0xFF) * w->a;
        odd = (levels >> 8) * w->a;
    }
    return vi_high_bytes(as_ints(w->start - even), as_ints(w->start - odd));
}

#endif

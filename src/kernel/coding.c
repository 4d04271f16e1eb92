#include "kernel/coding.h"

#include <string.h>

#include "base/bounds.h"
#include "base/half.h"

rp_block_layout rp_coded_layout(rp_coding coding, int32_t length) {
    const rp_coding_info *info = &rp_codings[coding];
    const int n_chunks = length / RP_CHUNK, n_runs = length / info->run;
    int word_rows = n_chunks * (info->low_bits + info->high_bits), byte_rows = 0;
    switch (info->runs) {
    case RP_RUNS_NONE: break;
    case RP_RUNS_SCALED: byte_rows = n_runs; break;
    case RP_RUNS_SHIFTED: byte_rows = 2 * n_runs; break;
    case RP_RUNS_NIBBLES: byte_rows = n_runs + 2; break;
    case RP_RUNS_ODD: word_rows = rp_divide_up(n_chunks * rp_codebook_chunk_bits(info), 32); break;
    }
    const size_t runs = (size_t)word_rows * RP_WORD_ROW,
                 scales = runs + (size_t)byte_rows * RP_STRIP;
    return (rp_block_layout){runs, scales, scales + RP_STRIP * sizeof(uint16_t)};
}

/* In these, `words` and `bytes` point to a column's value in the first row. */

static uint32_t word_at(const uint8_t *words, int row) {
    uint32_t word;
    memcpy(&word, words + (size_t)row * RP_WORD_ROW, sizeof word);
    return word;
}

/* Reads the field that begins at bit *at, and moves past it. */
static uint32_t next_field(const uint8_t *words, int *at, int bits) {
    const int row = *at / 32, shift = *at % 32;
    uint64_t both = word_at(words, row);
    if (shift + bits > 32) both |= (uint64_t)word_at(words, row + 1) << 32;
    *at += bits;
    return (uint32_t)(both >> shift & ((1ULL << bits) - 1));
}

static uint32_t spread_signs(uint32_t signs, int bits) {
    if (bits < 28) return signs * (bits == 1 ? 0xFFFFFFFF : 0x11111111);
    for (int nibble = 0; bits == 28 && nibble < 7; nibble++) signs ^= signs >> 4 * nibble << 28;
    return signs;
}

/* A chunk's planes, the low one first. With a codebook, *at moves on to the chunk's first s. */
static void read_planes(const rp_coding_info *info, const uint8_t *words, int chunk, int *at,
                        uint32_t planes[8]) {
    const rp_codebook *book = &info->codebook;
    const int bits = info->low_bits + info->high_bits, n_entries = book->n_indices / 4;
    for (int k = 0; k < bits; k++) {
        planes[k] = book->entries ? 0 : word_at(words, chunk * bits + k);
        for (int i = 0; book->entries && i < n_entries; i++)
            planes[k] |= book->entries[next_field(words, at, book->index_bits)] << 4 * i;
    }
    if (!book->entries) return;
    const uint32_t signs = spread_signs(next_field(words, at, book->sign_bits), book->sign_bits);
    for (int k = 0; k < 4; k++) planes[k] |= signs << (3 - k) & 0x88888888;
}

/* The part of each of a quad's four codes that is in this plane. */
static uint32_t quad_of(const uint32_t *plane, int bits, int quad) {
    if (bits == 0) return 0;
    return plane[quad * bits / 8] >> quad * bits % 8 & 0x01010101U * ((1U << bits) - 1);
}

typedef struct {
    int a, b;
} run_terms;

static run_terms read_run(const rp_coding_info *info, const uint8_t *bytes, int run, int n_runs) {
    const int8_t *values = (const int8_t *)bytes;
    if (info->runs == RP_RUNS_SCALED) return (run_terms){values[run * RP_STRIP] * info->unit, 0};
    if (info->runs == RP_RUNS_SHIFTED) {
        return (run_terms){values[2 * run * RP_STRIP] * info->unit,
                           values[(2 * run + 1) * RP_STRIP] * RP_SHIFT_UNIT};
    }
    const int both = bytes[run * RP_STRIP];
    return (run_terms){(both & 15) * values[n_runs * RP_STRIP] * info->unit,
                       (both >> 4) * values[(n_runs + 1) * RP_STRIP] * RP_NIBBLE_SHIFT_UNIT};
}

static void widen_run(const rp_coding_info *info, run_terms terms, uint8_t *codes) {
    for (int i = 0; info->levels && i < info->run; i++) codes[i] = info->levels[codes[i]];
    const int start = info->zero * terms.a + terms.b + 128, run = info->run;
    for (int i = 0; i < run; i++) codes[i] = (uint8_t)((uint16_t)(start - codes[i] * terms.a) >> 8);
}

float rp_widen_column(rp_coding coding, int32_t length, const uint8_t *block, int column,
                      int8_t *out) {
    const rp_coding_info *info = &rp_codings[coding];
    const rp_block_layout layout = rp_coded_layout(coding, length);
    const uint8_t *words = block + 4 * column, *bytes = block + layout.runs + column;
    for (int chunk = 0, at = 0, run = 0; chunk < length / RP_CHUNK; chunk++) {
        uint32_t planes[8] = {0}, quads[8];
        read_planes(info, words, chunk, &at, planes);
        for (int q = 0; q < 8; q++) {
            quads[q] = quad_of(planes, info->low_bits, q) |
                       quad_of(planes + info->low_bits, info->high_bits, q) << info->low_bits;
            if (info->runs == RP_RUNS_NONE) quads[q] ^= 0x80808080;
        }
        for (int i = 0; info->runs != RP_RUNS_NONE && i < RP_CHUNK; i += info->run, run++) {
            run_terms terms = {0};
            if (info->runs == RP_RUNS_ODD) {
                terms.a =
                    (2 * (int)next_field(words, &at, info->codebook.scale_bits) + 1) * info->unit;
            } else {
                terms = read_run(info, bytes, run, length / info->run);
            }
            widen_run(info, terms, (uint8_t *)quads + i);
        }
        memcpy(out + chunk * RP_CHUNK, quads, sizeof quads);
    }
    uint16_t scale;
    memcpy(&scale, block + layout.scales + 2 * column, sizeof scale);
    return rp_bf16_to_float(scale);
}

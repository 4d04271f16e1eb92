/* kernel/coding.h: weights of few bits, and the integer function that widens them to int8 codes.
 *
 * A column's inputs are cut into blocks of up to 256, each with one bf16 scale, and those into runs
 * of 16 or 32, each with a whole multiplier `a` and offset `b`. A weight is its block's scale times
 *
 *     ((zero - level) * a + b + 128) >> 8
 *
 * which packing keeps within [-128, 127]. Its level is its code, or what a table has for its code.
 * So every product is the int8 product of matrix.h, whether it widens whole strips or registers.
 *
 * In a strip, a block is a list of rows. Each row has one value for each of the RP_STRIP columns:
 *
 *     rows of 32-bit words    the codes, for each chunk of 32 inputs in turn
 *     rows of bytes           what makes each run's a and b
 *     one row of bf16         the scales
 *
 * Byte j of a chunk's words belongs to the inputs 4q + j, for the quads q from 0 to 7. Codes are
 * split into a low and a high plane. In a plane of n bits, which has n words, word k holds the
 * quads from 8k / n on, and the first of them in the lowest bits. */
#ifndef RP_KERNEL_CODING_H
#define RP_KERNEL_CODING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/codebooks.h"

enum {
    RP_STRIP = 16,
    RP_WORD_ROW = 4 * RP_STRIP, /* bytes */
    RP_CHUNK = 32,
    RP_MAX_BLOCK_LENGTH = 256,
};

typedef enum {
    RP_CODING_Q8,
    RP_CODING_Q6,
    RP_CODING_Q5,
    RP_CODING_Q4,
    RP_CODING_Q3,
    RP_CODING_Q2,
    RP_CODING_IQ4,
    RP_CODING_MXFP4,
    RP_CODING_NVFP4,
    RP_CODING_IQ3_S,
    RP_CODING_IQ3_XXS,
    RP_CODING_IQ2_S,
    RP_CODING_IQ2_XS,
    RP_CODING_IQ2_XXS,
    RP_CODING_IQ1_M,
    RP_CODING_IQ1_S,
    RP_CODINGS,
} rp_coding;

/* How a run's a and b are stored. */
typedef enum {
    /* Not at all. The codes are int8 codes already, and a block is like an int8 strip's group. */
    RP_RUNS_NONE,
    /* A row of signed bytes s for each run: a = s * unit, and b = 0. */
    RP_RUNS_SCALED,
    /* Two such rows for each run, s and m: a = s * unit, and b = m * 128. */
    RP_RUNS_SHIFTED,
    /* A row for each run, with s in the low and m in the high half of each byte. Then two rows of
     * signed bytes for the block, A and M: a = s * A * unit, and b = m * M * 16. */
    RP_RUNS_NIBBLES,
    /* A field s among a codebook's indices: a = (2s + 1) * unit, and b = 0. */
    RP_RUNS_ODD,
} rp_run_form;

/* A coding with a codebook stores no plane. A column's words are one stream of fields, from the
 * lowest bit of the first word on. Each chunk has its indices, its signs, and each run's s.
 *
 * The entries for eight inputs make one word of a plane of four bits. If there are two, the second
 * is shifted up by four bits. The signs are the codes' top bits: they are spread out to 32, and
 * then word k takes bit k of each of their eight nibbles. */
typedef struct {
    const uint32_t *entries;
    uint8_t n_indices; /* for each chunk: 4 or 8 */
    uint8_t index_bits;
    /* For each chunk. 1 or 4 bits are repeated up to 32. After 28, the eighth nibble is the XOR of
     * the other seven. */
    uint8_t sign_bits;
    uint8_t scale_bits;
} rp_codebook;

typedef struct {
    uint8_t low_bits, high_bits; /* of the two planes */
    uint8_t run;
    rp_run_form runs;
    int16_t zero, unit;
    const uint8_t *levels; /* for each of 16 codes, or NULL */
    rp_codebook codebook;  /* or {0} */
} rp_coding_info;

/* It is in this header so that the kernels can be compiled for each coding. */
static const rp_coding_info rp_codings[RP_CODINGS] = {
    [RP_CODING_Q8] = {8, 0, 32, .runs = RP_RUNS_NONE},
    [RP_CODING_Q6] = {4, 2, 16, .runs = RP_RUNS_SCALED, 32, 8},
    [RP_CODING_Q5] = {4, 1, 32, .runs = RP_RUNS_SHIFTED, 16, 16},
    [RP_CODING_Q4] = {4, 0, 32, .runs = RP_RUNS_SHIFTED, 8, 32},
    [RP_CODING_Q3] = {2, 1, 16, .runs = RP_RUNS_SCALED, 4, 64},
    [RP_CODING_Q2] = {2, 0, 16, .runs = RP_RUNS_NIBBLES, 0, 8},
    [RP_CODING_IQ4] = {4, 0, 32, .runs = RP_RUNS_SCALED, 128, 2, rp_iq4_levels},
    [RP_CODING_MXFP4] = {4, 0, 32, .runs = RP_RUNS_SCALED, 128, 2, rp_fp4_levels},
    [RP_CODING_NVFP4] = {4, 0, 16, .runs = RP_RUNS_SCALED, 128, 2, rp_fp4_levels},
    [RP_CODING_IQ3_S] =
        {4, 0, 32, .runs = RP_RUNS_ODD, 128, 70, rp_iq3_s_levels, {rp_iq3_s_codebook, 8, 9, 32, 4}},
    [RP_CODING_IQ3_XXS] = {4,
                           0,
                           32,
                           .runs = RP_RUNS_ODD,
                           128,
                           16,
                           rp_iq3_xxs_levels,
                           {rp_iq3_xxs_codebook, 8, 8, 28, 4}},
    [RP_CODING_IQ2_S] =
        {4, 0, 16, .runs = RP_RUNS_ODD, 128, 24, rp_iq2_levels, {rp_iq2_s_codebook, 4, 10, 32, 4}},
    [RP_CODING_IQ2_XS] =
        {4, 0, 16, .runs = RP_RUNS_ODD, 128, 24, rp_iq2_levels, {rp_iq2_xs_codebook, 4, 9, 28, 4}},
    [RP_CODING_IQ2_XXS] =
        {4, 0, 32, .runs = RP_RUNS_ODD, 128, 24, rp_iq2_levels, {rp_iq2_xxs_codebook, 4, 8, 28, 4}},
    [RP_CODING_IQ1_M] =
        {4, 0, 16, .runs = RP_RUNS_ODD, 128, 240, rp_iq1_levels, {rp_iq1_codebook, 4, 11, 4, 3}},
    [RP_CODING_IQ1_S] =
        {4, 0, 32, .runs = RP_RUNS_ODD, 128, 240, rp_iq1_levels, {rp_iq1_codebook, 4, 11, 1, 3}},
};

/* What the m of a run, and its m * M, are multiplied by. */
enum { RP_SHIFT_UNIT = 128, RP_NIBBLE_SHIFT_UNIT = 16 };

static inline int rp_last_code(const rp_coding_info *info) {
    return (1 << (info->low_bits + info->high_bits)) - 1;
}

static inline int rp_codebook_chunk_bits(const rp_coding_info *info) {
    const rp_codebook *book = &info->codebook;
    return book->n_indices * book->index_bits + book->sign_bits +
           RP_CHUNK / info->run * book->scale_bits;
}

/* Where the parts of a block of a strip begin, and where it ends, in bytes. */
typedef struct {
    size_t runs, scales, size;
} rp_block_layout;

/* `length` is a multiple of RP_CHUNK, and of 64 in a matrix. */
rp_block_layout rp_coded_layout(rp_coding coding, int32_t length);

/* The definition of widening: one column of a block as int8 codes. Returns their scale. */
float rp_widen_column(rp_coding coding, int32_t length, const uint8_t *block, int column,
                      int8_t *out);

#endif

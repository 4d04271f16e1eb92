/* kernel/matrix.h: packed weights, quantized rows, and their product.
 *
 * A matrix is a run of strips, each of RP_STRIP output columns. The layout is the same for every
 * instruction set.
 *
 *   int8 strip:    for each group:  [group / 4][RP_STRIP][4] codes + 128, [RP_STRIP] bf16 scales
 *   coded strip:   for each block:  few bits, which widen to int8 codes (coding.h)
 *   16-bit strip:  [n_inputs][RP_STRIP] values
 *   quantized row: for each group:  [group] signed codes, int32 -128 * their sum, float scale
 *
 * For int8, weights and rows are both rotated first, which spreads outliers over a block.
 * Codes 2k and 2k + 1 of a row add up to at most 128 in magnitude. So a pair of products with
 * unsigned bytes fits 16 bits, and AVX2's saturating multiply is as exact as VNNI's. */
#ifndef RP_KERNEL_MATRIX_H
#define RP_KERNEL_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bounds.h"
#include "kernel/coding.h"

enum {
    RP_BLOCK = 64, /* of the rotation; every row is padded with zeros to a multiple */
    RP_MIN_GROUP = RP_CHUNK,
    RP_MAX_GROUP = 256,
    RP_ROW_TRAILER = 8, /* bytes after each group of a quantized row */
    RP_GATE_RUN = 16,   /* gate and up columns alternate in runs of this many */
    RP_MAX_PARTS = 4,
};

typedef enum {
    RP_MATRIX_INT8,
    RP_MATRIX_F16,
    RP_MATRIX_BF16,
    RP_MATRIX_CODED,
    RP_MATRIX_FORMATS,
} rp_matrix_format;

/* Columns of a coded matrix that have one coding. */
typedef struct {
    rp_coding coding;
    int16_t block;    /* inputs under one weight scale: a multiple of the group that divides all */
    int32_t n_strips; /* 0 in the parts after the last */
} rp_matrix_part;

typedef struct {
    const uint8_t *data;
    rp_matrix_format format;
    int32_t n_inputs;  /* a multiple of RP_BLOCK */
    int32_t n_columns; /* a multiple of RP_STRIP */
    int32_t group;     /* inputs under one scale: a multiple of RP_BLOCK, or RP_MIN_GROUP */

    /* The rest is for a coded matrix, which takes the rows of an int8 matrix, rotated or not. Its
     * parts are stored one after another. So are their columns, unless there are two whose strips
     * alternate. */
    bool is_rotated, alternates;
    rp_matrix_part parts[RP_MAX_PARTS];
} rp_matrix;

/* Some consecutive strips of a part. Strip i of them is strip first + i * step of the matrix. */
typedef struct {
    size_t offset, size; /* in bytes: of the first in the matrix's data, and of each */
    int32_t first, step, count;
    rp_coding coding;
    int32_t block;
} rp_strips;

/* Those strips of a part that lie within these columns, which may be none. A matrix that is not
 * coded is one part, and if it is int8, its coding is RP_CODING_Q8. */
rp_strips rp_part_strips(const rp_matrix *matrix, int part, int32_t first_column,
                         int32_t n_columns);

/* The one strip that has this column. */
rp_strips rp_find_strip(const rp_matrix *matrix, int32_t column);

/* out[r][c] = (or +=) rows[r] . column (first_column + c). Each output is its own chain of fused
 * multiply-adds from zero, over groups or inputs in order, so no split of the work changes it. */
typedef struct {
    const rp_matrix *matrix;
    int32_t first_column, n_columns; /* multiples of RP_STRIP */
    const uint8_t *rows;             /* from rp_quantize_row, or floats for a 16-bit format */
    size_t row_size;                 /* in bytes */
    int32_t n_rows;
    float *out;
    size_t out_stride; /* in floats */
    bool add;
    /* If not NULL, the matrix is in the cache already, and many rows prefetch these bytes instead.
     */
    const void *ahead;
    size_t ahead_size;
} rp_product;

static inline int32_t rp_round_up(int32_t n, int32_t unit) {
    return (n + unit - 1) / unit * unit;
}

static inline size_t rp_strip_group_size(int32_t group) {
    return (size_t)RP_STRIP * ((size_t)group + 2);
}

static inline bool rp_is_quantized(rp_matrix_format format) {
    return format == RP_MATRIX_INT8 || format == RP_MATRIX_CODED;
}

/* Not for a coded matrix, whose parts have sizes of their own. */
static inline size_t rp_strip_size(const rp_matrix *matrix) {
    if (!rp_is_quantized(matrix->format)) return (size_t)matrix->n_inputs * RP_STRIP * 2;
    return (size_t)(matrix->n_inputs / matrix->group) * rp_strip_group_size(matrix->group);
}

size_t rp_matrix_size(const rp_matrix *matrix);

static inline bool rp_is_rotated(const rp_matrix *matrix) {
    return matrix->format == RP_MATRIX_INT8 || matrix->is_rotated;
}

/* Whether two quantized matrices with the same inputs take the same rows. */
static inline bool rp_take_same_rows(const rp_matrix *a, const rp_matrix *b) {
    return a->group == b->group && rp_is_rotated(a) == rp_is_rotated(b);
}

/* The int8 matrix that some columns of a coded one are widened to. */
static inline rp_matrix rp_widened(const rp_matrix *coded, int32_t n_columns, const uint8_t *data) {
    return (rp_matrix){data, RP_MATRIX_INT8, coded->n_inputs, n_columns, .group = coded->group};
}

static inline size_t rp_quantized_size(int32_t n, int32_t group) {
    return (size_t)(n / group) * ((size_t)group + RP_ROW_TRAILER);
}

struct rp_kernels;

/* Writes one of the matrix's columns into its strip, from its n_inputs weights, which it
 * overwrites. A coded column is Q8, Q5 or Q4. Returns false if a weight is not finite, or too large
 * for the format. */
bool rp_pack_column(const struct rp_kernels *kernels, const rp_matrix *matrix, float *weights,
                    int column, uint8_t *strip);

/* The n_inputs weights of a column of a quantized matrix, turned back if they were rotated. */
void rp_read_column(const struct rp_kernels *kernels, const rp_matrix *matrix, int32_t column,
                    float *out);

/* Makes the row that a quantized matrix takes, of rp_quantized_size bytes, from n_inputs values.
 * `scratch` has room for as many, and may be x. */
void rp_quantize_row(const struct rp_kernels *kernels, const rp_matrix *matrix, const float *x,
                     float *scratch, uint8_t *out);

/* Writes n floats in a 16-bit format, `stride` values apart. Returns false as above. */
bool rp_pack_halves(rp_matrix_format format, const float *x, size_t n, size_t stride,
                    uint16_t *out);

#endif

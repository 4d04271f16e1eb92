/* kernel/matrix.h: packed weights, quantized rows, and their product.
 *
 * A matrix is a run of strips, each of RP_STRIP output columns. The layout is the same for every
 * instruction set.
 *
 *   int8 strip:    for each group:  [group / 4][RP_STRIP][4] codes + 128, [RP_STRIP] bf16 scales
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

enum {
    RP_BLOCK = 64, /* of the rotation; every row is padded with zeros to a multiple */
    RP_STRIP = 16,
    RP_MAX_GROUP = 256,
    RP_ROW_TRAILER = 8, /* bytes after each group of a quantized row */
    RP_GATE_RUN = 16,   /* gate and up columns alternate in runs of this many */
};

typedef enum { RP_MATRIX_INT8, RP_MATRIX_F16, RP_MATRIX_BF16, RP_MATRIX_FORMATS } rp_matrix_format;

typedef struct {
    const uint8_t *data;
    rp_matrix_format format;
    int32_t n_inputs;  /* a multiple of RP_BLOCK */
    int32_t n_columns; /* a multiple of RP_STRIP */
    int32_t group;     /* int8: inputs under one scale; a multiple of RP_BLOCK */
} rp_matrix;

/* out[r][c] = (or +=) rows[r] . column (first_column + c). Each output is its own chain of fused
 * multiply-adds from zero, over groups or inputs in order, so no split of the work changes it. */
typedef struct {
    const rp_matrix *matrix;
    int32_t first_column, n_columns; /* multiples of RP_STRIP */
    const uint8_t *rows;             /* quantized for int8, else floats */
    size_t row_size;                 /* in bytes */
    int32_t n_rows;
    float *out;
    size_t out_stride; /* in floats */
    bool add;
} rp_product;

static inline int32_t rp_round_up(int32_t n, int32_t unit) {
    return (n + unit - 1) / unit * unit;
}

static inline size_t rp_strip_group_size(int32_t group) {
    return (size_t)RP_STRIP * ((size_t)group + 2);
}

static inline size_t rp_strip_size(const rp_matrix *matrix) {
    if (matrix->format != RP_MATRIX_INT8) return (size_t)matrix->n_inputs * RP_STRIP * 2;
    return (size_t)(matrix->n_inputs / matrix->group) * rp_strip_group_size(matrix->group);
}

static inline size_t rp_matrix_size(const rp_matrix *matrix) {
    return rp_strip_size(matrix) * (size_t)(matrix->n_columns / RP_STRIP);
}

static inline size_t rp_quantized_size(int32_t n, int32_t group) {
    return (size_t)(n / group) * ((size_t)group + RP_ROW_TRAILER);
}

struct rp_kernels;

/* Writes one column of a strip from its n_inputs weights, which it overwrites. Returns false if a
 * weight is not finite, or too large for the format. */
bool rp_pack_column(const struct rp_kernels *kernels, const rp_matrix *matrix, float *weights,
                    int column, uint8_t *strip);

/* Writes n floats in a 16-bit format, `stride` values apart. Returns false as above. */
bool rp_pack_halves(rp_matrix_format format, const float *x, size_t n, size_t stride,
                    uint16_t *out);

#endif

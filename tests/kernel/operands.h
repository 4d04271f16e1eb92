/* kernel/operands.h: random matrices and attention problems for the kernel tests. */
#ifndef RP_TESTS_KERNEL_OPERANDS_H
#define RP_TESTS_KERNEL_OPERANDS_H

#include "kernel/kernel.h"
#include "support/check.h"

typedef enum {
    NORMAL,
    OUTLIERS, /* a few values are a thousand times the rest */
    SPIKES,   /* one value in each block, so that all its rotated codes are at their limit */
    ZEROS,
    TINY,
    N_PATTERNS,
} pattern;

float *random_floats(uint64_t *seed, size_t count, pattern kind);

/* `weights` is [n_columns][n_inputs]. The caller frees the data. */
rp_matrix pack_matrix(const rp_kernels *kernels, rp_matrix layout, const float *weights);

/* out[r][c] = (or +=) rows[r] . column (first + c), with the rows quantized as the matrix needs. */
void run_product(const rp_kernels *kernels, const rp_matrix *matrix, const float *rows, int n_rows,
                 int first, int n_columns, bool add, float *out);

typedef struct {
    rp_tile_format format;
    int size, n_tokens, n_rows;
    int skipped; /* slots at the start of the first tile that are not part of the sequence */
    float *queries, *keys, *values; /* [n_rows] or [n_tokens] of `size`, the skipped ones first */
    int32_t starts[RP_ATTEND_ROWS], limits[RP_ATTEND_ROWS];
    float sink;
} attention_problem;

attention_problem random_attention(uint64_t *seed, rp_tile_format format, int size, int n_tokens,
                                   int n_rows, pattern kind);
void free_attention(attention_problem *problem);

/* Writes [n_rows][size] outputs. Unwritten slots hold the byte `filler`. */
void run_attention(const rp_kernels *kernels, const attention_problem *problem, int filler,
                   float *out);

#endif

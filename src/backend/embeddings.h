/* backend/embeddings.h: a table with a row for each token. Every back end reads it on the host. */
#ifndef RP_BACKEND_EMBEDDINGS_H
#define RP_BACKEND_EMBEDDINGS_H

#include "kernel/kernel.h"

typedef struct {
    /* In a 16-bit format, only `format` and `data` count: [number of tokens][width] values. In a
     * quantized one each token is a column, and the matrix may be the output head's too. */
    rp_matrix matrix;
    /* If not NULL, these undo what balancing did to the head: one factor for each input. */
    const float *factors;
} rp_embeddings;

/* Writes a token's row times `scale`. `out` is padded to RP_BLOCK, and the padding is left zero. */
void rp_embeddings_read(const rp_kernels *kernels, const rp_embeddings *table, int32_t token,
                        int32_t width, float scale, float *out);

#endif

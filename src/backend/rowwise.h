/* backend/rowwise.h: arithmetic between products, for what no product has fused into it.
 *
 * Each action takes every row by itself, and all of the row's values in `out`. The padding after
 * them stays zero. No product below is fused with a sum. */
#ifndef RP_BACKEND_ROWWISE_H
#define RP_BACKEND_ROWWISE_H

#include <stdint.h>

typedef enum {
    /* Each run of `size` values in `in` goes through an RMS norm with `gain` and `epsilon`, and is
     * added to the same run in `out`. Then `in` is cleared, so that products can add to it again.
     */
    RP_ROWWISE_ADD_NORM,
    /* out[i] = GELU(out[i]) * in[column + i], in the form with tanh. The width of `out` is a
     * multiple of RP_STRIP. */
    RP_ROWWISE_GATE,
    /* out[i] = out[i] * factor. */
    RP_ROWWISE_SCALE,
    /* Soft capping, which is factor * tanh(out[i] / factor):
     *
     *     out[i] = sigmoid(out[i] * (2 / factor)) * (2 * factor) - factor */
    RP_ROWWISE_CAP,
} rp_rowwise_action;

typedef struct {
    rp_rowwise_action action;
    int32_t size; /* the width of both buffers, or a multiple of RP_STRIP that divides it */
    int32_t column;
    float factor, epsilon;
    const float *gain; /* `size` values, padded to RP_BLOCK */
} rp_rowwise_op;

#endif

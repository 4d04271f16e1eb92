/* backend/convolution.h: a causal convolution of each channel, as an operation of its own.
 *
 * Its last inputs are part of the recurrent state, so rows can look back past the start of their
 * chunk, or past a checkpoint. They lie there as [depth][n_channels] floats, oldest first. Before a
 * sequence's first token they are zeros. Each result is as kernel/recur.h defines it. */
#ifndef RP_BACKEND_CONVOLUTION_H
#define RP_BACKEND_CONVOLUTION_H

#include "kernel/kernel.h"

typedef struct {
    int32_t column;     /* of the first channel in `in`. In `out` it is column 0 */
    int32_t n_channels; /* a multiple of RP_STRIP */
    int32_t n_taps;     /* from 2 to RP_MAX_TAPS; the last takes the row's own input */
    int32_t dilation;   /* tokens from one tap to the next */
    const float *taps;  /* [n_taps][n_channels], or NULL if all are 1 */
    bool adds_silu; /* the SiLU of the result is added to `out`; otherwise the result is stored */

    /* rp_program_add sets these to the sums over the convolutions before it. */
    size_t state_offset; /* in floats, from the layout's convolutions_begin */
    int32_t log_column;  /* in a row that holds the channels of all convolutions */
} rp_convolution_op;

/* How many earlier rows it keeps. */
static inline int32_t rp_convolution_depth(const rp_convolution_op *convolution) {
    return (convolution->n_taps - 1) * convolution->dilation;
}

#endif

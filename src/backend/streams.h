/* backend/streams.h: several residual streams in the place of one, also called hyper-connections.
 *
 * A row of streams is n_streams runs of `width` values, and then a weight for each stream. A block,
 * such as attention or a feed-forward network, reads a mixture of the streams and adds to a buffer
 * of zeros, its branch:
 *
 *     NORM   LINEAR   WEIGH   LINEAR   MIX   the block   ADD
 *
 * Each action takes every row by itself. No product below is fused with a sum. */
#ifndef RP_BACKEND_STREAMS_H
#define RP_BACKEND_STREAMS_H

#include <stdint.h>

#define RP_LEAST_STREAM_SCORE 1e-6F

typedef enum {
    /* Copies `in`, the branch, to each of the streams in `out`, and clears it. */
    RP_STREAMS_SPREAD,
    /* Each of the streams in `in` goes through an RMS norm of its own, with `gain`, into `out`. */
    RP_STREAMS_NORM,
    /* Takes `in` times 1 / n_streams. Its first values go through SiLU into all of `out`. Twice the
     * sigmoids of the next n_streams become the weights of the streams in `other`. For the output
     * head, which adds nothing, those are absent and `other` is -1. */
    RP_STREAMS_WEIGH,
    /* Multiplies the normalized streams in `other` by the sigmoids of `in`, which is overwritten.
     * `out` gets their sum, taken from the first stream on, times 1 / n_streams. */
    RP_STREAMS_MIX,
    /* Adds `in`, the branch, times each stream's weight to that stream in `out`, and clears it. */
    RP_STREAMS_ADD,
    /* `in` has a key for each stream, which is overwritten, and then one value. For each stream x
     * in `other`:
     *
     *     score = (norm(key, key_gain) . norm(x, query_gain)) / sqrt(width)
     *     gated = sigmoid(sign(score) * sqrt(max(|score|, RP_LEAST_STREAM_SCORE))) * value
     *     x += gated, and its part of `out` = norm(gated, gain)
     *
     * The dot product has RP_LANES partial sums, which are folded by halves. */
    RP_STREAMS_GATE,
} rp_stream_action;

typedef struct {
    rp_stream_action action;
    int32_t n_streams;
    int32_t width;                             /* of one stream, a multiple of RP_BLOCK */
    int32_t other;                             /* a third buffer, for the actions that name it */
    const float *gain, *key_gain, *query_gain; /* n_streams * width values each, or NULL */
} rp_stream_op;

#endif

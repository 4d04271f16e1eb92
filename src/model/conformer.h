/* model/conformer.h: a layer of Gemma 4's sound encoder. It is half a feed-forward network,
 * attention over a short window, a depthwise convolution, the other half, and a norm.
 *
 * No row depends on a later one, so a layer takes a piece's rows a slice at a time, in order. The
 * products are stages of the module. All between them is done here, with one fixed order. */
#ifndef RP_MODEL_CONFORMER_H
#define RP_MODEL_CONFORMER_H

#include "model/clipped.h"

enum { RP_CONFORMER_SLICE = 256 };

typedef struct {
    const float *gain, *output_gain;
    rp_clipped up, down;
} rp_conformer_half;

typedef struct {
    rp_conformer_half halves[2];

    const float *attention_gain, *attention_output_gain;
    const float *query_scales; /* for each value of a head; before their softplus, unless in GGUF */
    rp_clipped queries, keys, values, attention_output;
    rp_linear relative; /* from the sinusoid of a distance to what it adds to a key */
    rp_stage find_relative;

    const float *convolution_gain, *convolved_gain;
    const float *taps; /* [n_taps][hidden_size], the oldest first */
    rp_clipped start, end;

    const float *last_gain;
} rp_conformer_layer;

/* What all layers share. */
typedef struct {
    int32_t residual, keys, values, gated;        /* with a row for each of the piece's */
    int32_t input, branch, queries, inner, pairs; /* with one for each of a slice's */
    int32_t sinusoids, relative;                  /* with one for each distance */
    int32_t query_factors;                        /* a single row */
} rp_conformer_buffers;

/* `prefix` is that of the layer's own tensors. */
rp_status rp_conformer_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                            rp_conformer_layer *layer);

/* Adds the buffers, and the stages of all layers. */
void rp_conformer_build(rp_encoder_model *model, rp_conformer_buffers *buffers,
                        rp_conformer_layer *layers);

/* Adds what is not among the packed weights. */
void rp_conformer_hash(const rp_conformer_layer *layer, rp_hash *hash);

/* Takes at most RP_CONFORMER_SLICE rows of the residual through a layer. Call the first before a
 * piece's first layer. */
void rp_conformer_begin(const rp_encoder *encoder, const rp_conformer_buffers *buffers);
void rp_conformer_run(const rp_encoder *encoder, const rp_conformer_buffers *buffers,
                      const rp_conformer_layer *layer, rp_range rows);

#endif

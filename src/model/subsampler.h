/* model/subsampler.h: the start of Gemma 4's sound encoder, which makes a row of every four mel
 * frames. Two convolutions of 3 by 3 each halve the frames and the bands, and are followed by a
 * LayerNorm over their channels and a ReLU. A projection then takes all that is left of a frame. */
#ifndef RP_MODEL_SUBSAMPLER_H
#define RP_MODEL_SUBSAMPLER_H

#include "model/encoder_family.h"

typedef struct {
    rp_linear linear;
    const float *gain;
    int32_t patches, out; /* buffers, with a row for each band of a few frames */
    rp_stage stage;
} rp_subsampling;

typedef struct {
    rp_subsampling convolutions[2];
    rp_linear projection;
    int32_t flat; /* the projection's input */
    rp_stage project;
} rp_subsampler;

/* How many frames or bands one convolution leaves. */
static inline int32_t rp_halved(int32_t count) {
    return (count + 1) / 2;
}

/* `prefix` is that of the whole encoder's tensors. */
rp_status rp_subsampler_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                             rp_subsampler *subsampler);

/* Also raises the module's most_rows to what it needs. */
void rp_subsampler_build(rp_encoder_model *model, int32_t out, rp_subsampler *subsampler);

/* Computes some rows of `out` from the encoder's input. */
void rp_subsampler_run(const rp_encoder *encoder, const rp_subsampler *subsampler, rp_range rows);

#endif

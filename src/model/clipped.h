/* model/clipped.h: a linear layer of Gemma 4's encoders. It has no bias, and the checkpoint may
 * give bounds to which its input and its output are clamped. */
#ifndef RP_MODEL_CLIPPED_H
#define RP_MODEL_CLIPPED_H

#include "model/encoder_family.h"

/* Starts as {0}. Of `linear`, the owner may set `output` and `first_column` before binding. */
typedef struct {
    rp_linear linear;
    bool clips;
    float bounds[4]; /* the least and the most input, and then output */
    int32_t n_outputs;
    int32_t in, clamped, out; /* buffers */
    rp_stage stage;
} rp_clipped;

/* From PREFIX NAME.linear.weight, or in a GGUF PREFIX NAME.weight; and PREFIX NAME.input_min and so
 * on, if the checkpoint has them. */
rp_status rp_clipped_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                          const char *name, int32_t n_outputs, int32_t n_inputs, rp_clipped *out);

/* `clamped` is a buffer as wide as `in`, for the clamped input. It may be `in` itself. */
void rp_clipped_add(rp_module *module, int32_t in, int32_t clamped, int32_t out, rp_clipped *layer);

/* On the first n_rows of its buffers. */
void rp_clipped_run(const rp_encoder *encoder, const rp_clipped *layer, int32_t n_rows);

/* Clamps n values to the least and the most that `bounds` gives. `out` may be x. */
void rp_clamp(const float *x, int32_t n, const float bounds[2], float *out);

/* The bounds, which are not among the packed weights since they may be infinite. */
void rp_clipped_hash(const rp_clipped *layer, rp_hash *hash);

#endif

/* model/residual.h: how a decoder's blocks read the residual and add to it.
 *
 * Most models have one residual, which a block reads through the norm in its first product. With
 * several streams (backend/streams.h), operations of their own come before and after each block. */
#ifndef RP_MODEL_RESIDUAL_H
#define RP_MODEL_RESIDUAL_H

#include "model/roles.h"

/* How one block, or the output head, mixes the streams. Unused with one residual. */
typedef struct {
    const float *gain;
    rp_linear down, up; /* for a block, `down` ends with a column for each stream's weight */
} rp_mixing_weights;

/* Binds what a block reads the residual through: *gain, or with several streams *mixing. `norm` is
 * the role of the mixer's, the feed-forward's or the final norm. */
rp_status rp_residual_bind(rp_role_binder *binder, rp_tensor_role norm, const float **gain,
                           rp_mixing_weights *mixing);

/* All but the first two fields are buffers. */
typedef struct {
    const rp_spec *spec;
    rp_program *program;
    int32_t streams;       /* all that a row carries from one block to the next */
    int32_t input, output; /* a block reads the first and adds to the second */
    int32_t normalized, lowered, bottleneck, gates;
} rp_residual;

/* Adds the buffers. With one residual, `streams`, `input` and `output` are the same. */
rp_residual rp_residual_begin(const rp_spec *spec, rp_program *program);

/* These add operations only for several streams: after the embeddings are in `output`; before a
 * block; after it; and before the output head, which reads `input`. */
void rp_residual_spread(const rp_residual *residual);
void rp_residual_open_block(const rp_residual *residual, const rp_mixing_weights *mixing);
void rp_residual_close_block(const rp_residual *residual);
void rp_residual_end(const rp_residual *residual, const rp_mixing_weights *mixing);

/* Adds an action on the streams, and fills in its sizes. */
void rp_residual_act(const rp_residual *residual, int32_t in, int32_t out, rp_stream_op op);

#endif

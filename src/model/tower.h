/* model/tower.h: a stack of transformer layers with LayerNorm, GELU and learnt positions, as part
 * of a module's program. It is the body of most encoders, and of Whisper's decoder. */
#ifndef RP_MODEL_TOWER_H
#define RP_MODEL_TOWER_H

#include "model/full_attention.h"

/* Of its tensors, after the tower's prefix; and from attention_norm on, after a layer's. */
typedef struct {
    const char *layers, *positions, *last_norm;
    const char *attention_norm, *feed_forward_norm;
    const char *queries, *keys, *values;
    const char *all_heads; /* or NULL; a checkpoint that has it has those three in one */
    const char *output, *up, *down;
    rp_linear_mode gelu;
    bool keys_have_bias;
} rp_tower_names;

extern const rp_tower_names rp_siglip_names, rp_whisper_names, rp_mmproj_names;

typedef struct {
    rp_linear heads, output, up, down;
    rp_linear cross_queries, cross_heads, cross_output; /* of a decoder */
    rp_stage project;                                   /* of an encoder: makes the heads */
    rp_stage attention;                                 /* the rest of it */
    rp_stage feed_forward;
    rp_stage listen; /* of a decoder: stores the keys and values of the encoder's output */
} rp_tower_layer;

/* Starts as {0}, but for the first three members. */
typedef struct {
    rp_tower_config config;
    rp_tower_layer *layers; /* its owner's, and zeros */
    bool decodes;
    const float *positions; /* [n_positions][hidden_size] */
    const float *last_gain, *last_offset;

    int32_t residual, heard; /* buffers; a decoder has the encoder's output in the second */
    rp_full_attention full;  /* of an encoder */
    rp_stage add_positions, last_norm;
} rp_tower;

rp_status rp_tower_bind(rp_binder *binder, const rp_tower_names *names, const char *prefix,
                        rp_tower *tower);

/* Adds it to the module's program, and sets n_pages. The module has its most_rows. */
void rp_tower_build(rp_tower *tower, rp_module *module);

/* As an encoder. */

/* A piece of up to this many rows is one slice, which is fastest. */
enum { RP_TOWER_SLICE_ROWS = 1536 };

rp_range rp_tower_next_slice(rp_encoder *encoder, int32_t n_rows);

/* Adds to each of the slice's rows in the residual the embedding of its number. */
void rp_tower_add_positions(const rp_tower *tower, rp_encoder *encoder, rp_range slice);

/* Changes the heads of a slice before they are stored. */
typedef void rp_heads_hook(const rp_encoder *encoder, rp_range slice);

/* After pass 0, which fills the residual, the next passes are the layers'. If the encoder is in one
 * of those, this runs its next stage and returns true. `hook` may be NULL. */
bool rp_tower_advance(const rp_tower *tower, rp_encoder *encoder, int32_t n_rows,
                      rp_heads_hook *hook);

/* As a decoder. */

/* Begins a step for the positions from `first` on. */
void rp_tower_begin(const rp_tower *tower, rp_module_run *run, const int32_t *tokens, int32_t first,
                    int32_t n_rows);
void rp_tower_run_layer(const rp_tower *tower, rp_module_run *run, int32_t layer, int32_t n_rows);

/* Gives a layer the RP_SOUND_POSITIONS rows of `heard` to attend to. */
void rp_tower_listen(const rp_tower *tower, rp_module_run *run, int32_t layer);

#endif

/* model/tower.h: a stack of transformer layers with LayerNorm, GELU and learnt positions. It is the
 * body of the image encoder, of the sound encoder and of Whisper's decoder.
 *
 * It has its own packed weights and its own rows, and computes on another backend's threads. */
#ifndef RP_MODEL_TOWER_H
#define RP_MODEL_TOWER_H

#include "backend/dense.h"
#include "model/pack.h"

/* Values come before keys in `heads`, since Whisper's keys have no bias. */
typedef struct {
    rp_linear heads, output, up, down;
    rp_linear cross_queries, cross_heads, cross_output; /* of a decoder */
} rp_tower_layer;

enum {
    RP_TOWER_SHEETS = 8,
    RP_TOWER_CHUNK = 256, /* rows of `inner`, which then stay in the cache */
};

/* Starts as {0}. */
typedef struct {
    rp_tower_config config;
    rp_runner *backend;
    rp_pack pack;
    uint64_t weight_bytes;
    rp_tower_layer *layers;
    const float *positions; /* [n_positions][hidden_size] */
    const float *last_gain, *last_offset;
    rp_rows residual, heads, attended, inner;
    struct {
        void *memory;
        size_t size;
    } sheets[RP_TOWER_SHEETS];
    int n_sheets;
} rp_tower;

typedef struct {
    const rp_checkpoint *checkpoint;
    const rp_model_options *options;
    rp_runner *host;
} rp_tower_source;

typedef enum { RP_TOWER_VISION, RP_TOWER_SOUND, RP_TOWER_SPEECH } rp_tower_kind;

typedef struct {
    rp_tower_kind kind;
    const rp_tower_config *config;
    const char *prefix;   /* of its tensors' names */
    int32_t widest_input; /* of the linear layers that bind_rest adds */
    rp_status (*bind_rest)(rp_binder *binder, const char *prefix, void *context);
    bool (*is_spare)(const void *context, const char *name);
    void *context;
} rp_tower_plan;

/* The caller closes the tower, on failure too. */
rp_status rp_tower_open(const rp_tower_source *source, const rp_tower_plan *plan, rp_tower *tower,
                        rp_error *err);
void rp_tower_close(rp_tower *tower);

/* Zeroed rows that last as long as the tower. */
rp_status rp_tower_add_rows(rp_tower *tower, int32_t n_rows, int32_t width, rp_rows *out,
                            rp_error *err);

/* For bind_rest: a linear layer at a tower's end, from PREFIX NAME.weight and, if it has one,
 * .bias. It stays 16-bit: such layers are cheap, and 8 bits would blur the input or the result. */
rp_status rp_tower_bind_end(rp_binder *binder, const char *prefix, const char *name, rp_sizes sizes,
                            bool has_bias, rp_linear *linear);

/* These act on the first n_rows of the residual. A decoder's are the positions from `first` on, and
 * attend to those before them. An encoder's begin at 0, and all attend to each other. */
void rp_tower_add_positions(rp_tower *tower, int32_t first, int32_t n_rows);
void rp_tower_encode_layer(rp_tower *tower, int32_t layer, int32_t n_rows);
void rp_tower_decode_layer(rp_tower *tower, int32_t index, int32_t first, int32_t n_rows);
void rp_tower_finish(rp_tower *tower, int32_t first_row, int32_t n_rows);

/* Gives a decoder's layer the encoder's output, RP_SOUND_POSITIONS rows, to attend to. */
void rp_tower_listen(rp_tower *tower, int32_t layer, rp_rows heard);

#endif

/* model/tower.h: a stack of transformer layers with LayerNorm, GELU and learnt positions, as a
 * program. It is the body of the image encoder, of the sound encoder and of Whisper's decoder.
 *
 * A tower has packed weights of its own, and always runs on the CPU. */
#ifndef RP_MODEL_TOWER_H
#define RP_MODEL_TOWER_H

#include "arch/encoder_config.h"
#include "backend/runner.h"
#include "model/pack.h"

typedef struct {
    /* Values come before keys in `heads` and `cross_heads`, since Whisper's keys have no bias. */
    rp_linear heads, output, up, down;
    rp_linear cross_queries, cross_heads, cross_output; /* of a decoder */
    rp_stage attention, feed_forward;
    rp_stage listen; /* of a decoder: stores the keys and values of the encoder's output */
} rp_tower_layer;

typedef enum { RP_TOWER_VISION, RP_TOWER_SOUND, RP_TOWER_SPEECH } rp_tower_kind;

/* Starts as {0}, and never changes once it is loaded. */
typedef struct {
    rp_tower_kind kind;
    rp_tower_config config;
    rp_kv_format kv_format;
    rp_pack pack;
    uint64_t weight_bytes;
    rp_tower_layer *layers;
    const float *positions; /* [n_positions][hidden_size] */
    const float *last_gain, *last_offset;

    rp_program program;
    int32_t residual, heard; /* buffers; a decoder has the encoder's output in the second */
    rp_stage add_positions, last_norm;
    rp_device *device;
    rp_loaded *loaded;
} rp_tower;

typedef struct {
    const rp_checkpoint *checkpoint;
    const rp_model_options *options;
    const rp_workers *workers; /* for packing */
} rp_tower_source;

/* The tower's owner binds the weights at its two ends, and later adds their stages to its program.
 */
typedef struct {
    rp_tower_kind kind;
    const rp_tower_config *config;
    const char *prefix; /* of its tensors' names */
    rp_status (*bind_ends)(rp_binder *binder, const char *prefix, void *context);
    void (*add_ends)(void *context);
    bool (*is_spare)(const void *context, const char *name);
    void *context;
} rp_tower_plan;

/* The caller unloads the tower, on failure too. */
rp_status rp_tower_load(const rp_tower_source *source, const rp_tower_plan *plan, rp_tower *tower,
                        rp_error *err);
void rp_tower_unload(rp_tower *tower);

/* For bind_ends: a linear layer from PREFIX NAME.weight and, if it has one, .bias. It stays 16-bit:
 * such layers are cheap, and 8 bits would blur the input or the result. */
rp_status rp_tower_bind_end(rp_binder *binder, const char *prefix, const char *name, rp_sizes sizes,
                            bool has_bias, rp_linear *linear);

/* For add_ends: a stage of one linear layer. */
rp_stage rp_tower_add_end(rp_tower *tower, int32_t in, int32_t out, const rp_linear *linear);

/* For rp_tower_load: the program of all but the ends. */
void rp_tower_build(rp_tower *tower);

/* One sequence on its way through a tower. Starts as {0}. */
typedef struct {
    const rp_tower *tower;
    rp_runner *runner;
    rp_span *spans; /* its own, and then a decoder's for the encoder's output */
    int32_t n_rows; /* of the step */
} rp_tower_run;

/* The caller closes the run, on failure too. Its buffers have at least n_rows rows. */
rp_status rp_tower_open(const rp_tower *tower, const rp_workers *workers, int32_t n_rows,
                        rp_tower_run *run, rp_error *err);
void rp_tower_close(rp_tower_run *run);

/* Begins a step for the positions from `first` on. An encoder's rows begin at 0, have no tokens,
 * and all attend to each other. A decoder's attend to those before them. */
void rp_tower_begin(rp_tower_run *run, const int32_t *tokens, int32_t first, int32_t n_rows);
void rp_tower_run_layer(rp_tower_run *run, int32_t layer);

/* Gives a decoder's layer the RP_SOUND_POSITIONS rows of `heard` to attend to. */
void rp_tower_listen(rp_tower_run *run, int32_t layer);

#endif

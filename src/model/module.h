/* model/module.h: a part of a model that has packed weights and a program of its own, such as an
 * encoder or Whisper's decoder.
 *
 * A module always runs on the CPU. So its owner may read and write the program's buffers between
 * two stages, and does there whatever the program has no operation for. */
#ifndef RP_MODEL_MODULE_H
#define RP_MODEL_MODULE_H

#include "backend/runner.h"
#include "model/pack.h"

/* Starts as {0}, and never changes once it is loaded. */
typedef struct {
    rp_kv_format kv_format;
    rp_pack pack;
    uint64_t weight_bytes;
    rp_program program;
    int32_t most_rows, n_pages; /* that a run needs; set along with the program */
    rp_device *device;
    rp_loaded *loaded;
} rp_module;

typedef struct {
    const rp_checkpoint *checkpoint;
    const rp_model_options *options;
    const rp_workers *workers; /* for packing */
} rp_module_source;

typedef struct {
    uint8_t part; /* of the checkpoint, as in rp_binding */
    bool is_gguf;
    rp_status (*bind)(rp_binder *binder, void *context);
    void (*build)(void *context); /* the program, once the weights are there */
    void *context;
} rp_module_plan;

/* The caller unloads the module, on failure too. */
rp_status rp_module_load(const rp_module_source *source, const rp_module_plan *plan,
                         rp_module *module, rp_error *err);
void rp_module_unload(rp_module *module);

/* Binding tensors. */

typedef struct {
    char text[200];
} rp_joined_name;

rp_joined_name rp_join_name(const char *prefix, const char *name, const char *ending);

/* PREFIX LAYERS.INDEX. */
rp_joined_name rp_layer_prefix(const char *prefix, const char *layers, int32_t index);

/* What comes before `ending` in the first tensor whose name ends so and holds `mark`. Checkpoints
 * nest a tower in different ways. If there is no such tensor, it is the mark. */
rp_joined_name rp_find_prefix(const rp_checkpoint *checkpoint, const char *mark,
                              const char *ending);

#define RP_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* One linear layer from PREFIX NAME.weight for each of the names, which end with NULL. The first
 * n_biases of them also have a .bias. */
rp_status rp_module_bind_linear(rp_binder *binder, const char *prefix, const char *const *names,
                                int n_biases, rp_sizes sizes, rp_linear *linear);

/* The same for a layer at either end of a tower, which stays 16-bit: such layers are cheap, and 8
 * bits would blur the input or the result. */
rp_status rp_module_bind_end(rp_binder *binder, const char *prefix, const char *name,
                             rp_sizes sizes, bool has_bias, rp_linear *linear);

/* A norm's gain. With an `offset` it is a LayerNorm, which also has a .bias. */
rp_status rp_module_bind_norm(rp_binder *binder, const char *prefix, const char *name, int32_t size,
                              const float **gain, const float **offset);

/* Building the program: each of these makes a stage of one operation. */

rp_stage rp_module_add_linear(rp_module *module, int32_t in, int32_t out, const rp_linear *linear);
rp_stage rp_module_add_layer_norm(rp_module *module, int32_t buffer, const float *gain,
                                  const float *offset);

/* One user's work on a module. Starts as {0}. */
typedef struct {
    rp_runner *runner;
    rp_span *spans; /* one for each page */
} rp_module_run;

/* The caller closes the run, on failure too. */
rp_status rp_module_open(const rp_module *module, const rp_workers *workers, rp_module_run *run,
                         rp_error *err);
void rp_module_close(rp_module_run *run);

/* Lays n_tokens over the pages from first_page on, and returns their spans. */
const rp_span *rp_module_spans(rp_module_run *run, int32_t first_page, int32_t n_tokens);

/* Begins a step for the tokens [first, first + count) of a sequence that lies from page 0 on. */
void rp_module_begin_step(rp_module_run *run, int32_t first, int32_t count);

#endif

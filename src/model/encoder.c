#include "model/encoder.h"

#include <string.h>

#include "base/alloc.h"
#include "base/half.h"
#include "model/encoder_family.h"

/* Part of an encoder's hash. Raise it with any change that alters a bit of a piece's input. */
enum { MEDIA_VERSION = 1 };

/* Below this many rows, waking another thread costs more than it saves. */
enum { TASK_ROWS = 16 };

static bool has_mark(const char *name, const char *const *marks, size_t n_marks) {
    for (size_t i = 0; i < n_marks && marks[i]; i++) {
        if (strstr(name, marks[i])) return true;
    }
    return false;
}

bool rp_is_encoder_tensor(const char *name) {
    static const char *const marks[] = {
        "vision_tower.", "vision_model.",          "audio_tower.",
        "visual.",       "multi_modal_projector.", "model.connector.",
        "embed_vision.", "vision_embedder.",       "embed_audio."};
    return has_mark(name, marks, RP_COUNT(marks));
}

/* An mmproj file may hold an encoder of each kind. */
static bool is_own_tensor(const rp_encoder_config *config, const char *name) {
    const rp_encoder_family *family = config->family;
    if (!config->is_gguf)
        return has_mark(name, family->tensor_marks, RP_COUNT(family->tensor_marks));
    const bool is_for_sound = strncmp(name, "a.", 2) == 0 || strncmp(name, "mm.a.", 5) == 0;
    return is_for_sound == (family->kind == RP_MEDIA_SOUND);
}

bool rp_encoder_has_tensors(const rp_encoder_config *config, const rp_checkpoint *checkpoint) {
    for (size_t i = 0; i < rp_checkpoint_count(checkpoint); i++) {
        if (is_own_tensor(config, rp_checkpoint_at(checkpoint, i)->name)) return true;
    }
    return false;
}

static bool is_spare(const void *context, const char *name) {
    const rp_encoder_config *config = context;
    return !is_own_tensor(config, name) || has_mark(name, &config->family->spare_mark, 1);
}

static rp_status bind(rp_binder *binder, void *context) {
    rp_encoder_model *model = context;
    const rp_encoder_family *family = model->config.family;
    RP_TRY(family->bind(binder, model));
    return rp_binder_check_rest(binder, family->kind == RP_MEDIA_IMAGE ? "vision" : "sound",
                                is_spare, &model->config);
}

static void build(void *context) {
    rp_encoder_model *model = context;
    model->module.program.norm_epsilon = model->config.tower.norm_epsilon;
    model->config.family->build(model);
}

static rp_status load(const rp_module_source *source, rp_encoder_model *model, rp_error *err) {
    const rp_encoder_family *family = model->config.family;
    const rp_tower_config *tower = &model->config.tower;
    const int32_t widest = rp_larger(rp_larger(tower->hidden_size, tower->feed_forward_size),
                                     rp_larger(model->config.conformer.output_size, model->width));
    const int32_t n_ones = rp_round_up(widest, RP_BLOCK);
    model->ones = rp_alloc((size_t)n_ones, sizeof *model->ones);
    model->own = rp_alloc(1, family->own_size + (size_t)tower->n_layers * family->layer_size);
    if (!model->ones || !model->own) return rp_no_memory(err);
    for (int32_t i = 0; i < n_ones; i++) model->ones[i] = 1;
    /* A model with an integral encoder has no other. */
    const bool is_second = family->kind == RP_MEDIA_SOUND && !family->is_integral;
    const rp_module_plan plan = {is_second ? 2 : 1, model->config.is_gguf, bind, build, model};
    return rp_module_load(source, &plan, &model->module, err);
}

rp_status rp_encoder_load(const rp_module_source *source, const rp_encoder_config *config,
                          int32_t width, rp_encoder_model **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    **out = (rp_encoder_model){.config = *config, .width = width};
    const rp_status status = load(source, *out, err);
    if (status != RP_OK) rp_encoder_unload(out);
    return status;
}

void rp_encoder_unload(rp_encoder_model **model) {
    if (!*model) return;
    rp_module_unload(&(*model)->module);
    rp_free((*model)->own);
    rp_free((*model)->ones);
    rp_free(*model);
    *model = NULL;
}

rp_module *rp_encoder_module(rp_encoder_model *model) {
    return &model->module;
}

static void hash_numbers(rp_hash *hash, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) rp_hash_number(hash, numbers[i]);
}

/* The limits on a picture's size add nothing, since a piece's name has the size that it got. */
void rp_encoder_hash(const rp_encoder_model *model, rp_hash *hash) {
    const rp_encoder_config *c = &model->config;
    const rp_picture_config *p = &c->pictures;
    const uint64_t numbers[] = {MEDIA_VERSION,
                                c->family->kind == RP_MEDIA_IMAGE ? RP_MODALITY_VISION
                                                                  : RP_MODALITY_AUDIO,
                                c->tower.n_heads,
                                rp_float_bits(c->tower.norm_epsilon),
                                p->tiling.longest_edge,
                                p->tiling.tile_size,
                                p->patch_size,
                                p->scale_factor,
                                c->n_mels};
    hash_numbers(hash, numbers, RP_COUNT(numbers));
    rp_hash_bytes(hash, p->pixel_scale, sizeof p->pixel_scale);
    rp_hash_bytes(hash, p->pixel_offset, sizeof p->pixel_offset);
    rp_hash_bytes(hash, &model->module.pack.content, sizeof model->module.pack.content);
    if (c->family->hash) c->family->hash(model, hash);
    if (c->is_integral) return; /* these have none of the settings below */
    const uint64_t more[] = {c->is_gguf, p->filter, p->mutual_layers, p->row_pairs,
                             p->column_pairs};
    hash_numbers(hash, more, RP_COUNT(more));
    rp_hash_bytes(hash, &p->rope_theta, sizeof p->rope_theta);
}

rp_status rp_encoder_open(const rp_encoder_model *model, const rp_workers *workers,
                          rp_encoder **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->model = model;
    const rp_status status = rp_module_open(&model->module, workers, &(*out)->run, err);
    if (status != RP_OK) rp_encoder_free(out);
    return status;
}

void rp_encoder_free(rp_encoder **encoder) {
    if (*encoder) rp_module_close(&(*encoder)->run);
    rp_free(*encoder);
    *encoder = NULL;
}

void rp_encoder_begin(rp_encoder *encoder, const void *input, rp_piece_shape piece) {
    encoder->input = input;
    encoder->piece = piece;
    encoder->pass = encoder->next_row = 0;
}

bool rp_encoder_advance(rp_encoder *encoder) {
    return encoder->model->config.family->advance(encoder);
}

rp_rows rp_encoder_output(const rp_encoder *encoder) {
    return rp_encoder_rows(encoder, encoder->model->output);
}

rp_range rp_encoder_next_slice(rp_encoder *encoder, int32_t n_rows, int32_t most) {
    const rp_range slice = {encoder->next_row, rp_smaller(encoder->next_row + most, n_rows)};
    encoder->next_row = slice.end < n_rows ? slice.end : 0;
    encoder->pass += slice.end == n_rows;
    return slice;
}

typedef struct {
    rp_row_task *task;
    const void *context;
    int32_t n_rows;
} row_loop;

static void run_rows(void *context, int task, int thread) {
    (void)thread;
    const row_loop *loop = context;
    const int32_t end = rp_smaller((task + 1) * TASK_ROWS, loop->n_rows);
    for (int32_t row = task * TASK_ROWS; row < end; row++) loop->task(loop->context, row);
}

void rp_encoder_for_rows(const rp_encoder *encoder, int32_t n_rows, rp_row_task *task,
                         const void *context) {
    rp_pool_run(rp_runner_workers(encoder->run.runner)->pool, run_rows,
                &(row_loop){task, context, n_rows}, rp_divide_up(n_rows, TASK_ROWS));
}

void rp_encoder_normalize(const rp_encoder *encoder, const float *x, const float *gain,
                          int32_t size, float *out) {
    rp_runner_kernels(encoder->run.runner)
        ->normalize(x, gain, rp_round_up(size, RP_STRIP), size,
                    encoder->model->config.tower.norm_epsilon, out);
}

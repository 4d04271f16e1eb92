#include "model/encoder.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/half.h"
#include "model/modality.h"

/* Part of the fingerprint. Raise it with any change that alters a bit of a tile or of a mel frame.
 */
enum { MEDIA_VERSION = 1 };

struct rp_encoder {
    const rp_encoder_model *model;
    rp_tower_run run;
    int32_t next_layer;
};

bool rp_is_encoder_tensor(const char *name) {
    static const char *const marks[] = {
        "vision_tower.", "vision_model.",          "audio_tower.",
        "visual.",       "multi_modal_projector.", "model.connector.",
        "embed_vision.", "vision_embedder.",       "embed_audio."};
    for (size_t i = 0; i < RP_COUNT(marks); i++) {
        if (strstr(name, marks[i])) return true;
    }
    return false;
}

static bool is_spare(const void *context, const char *name) {
    const rp_encoder_model *model = context;
    return model->width ? !rp_is_encoder_tensor(name) : !strstr(name, "model.encoder.");
}

static const char *find_prefix(const rp_modality_parts *modality, const rp_checkpoint *checkpoint) {
    for (size_t i = 1; i < RP_COUNT(modality->prefixes) && modality->prefixes[i]; i++) {
        char name[96];
        snprintf(name, sizeof name, "%s%s", modality->prefixes[i], modality->probe);
        if (rp_checkpoint_find(checkpoint, name)) return modality->prefixes[i];
    }
    return modality->prefixes[0];
}

rp_status rp_encoder_load(const rp_tower_source *source, const rp_encoder_config *config,
                          int32_t width, rp_encoder_model **out, rp_error *err) {
    rp_encoder_model *model = *out = rp_alloc(1, sizeof *model);
    if (!model) return rp_no_memory(err);
    const rp_modality_parts *modality =
        config->modality == RP_MODALITY_VISION ? &rp_vision_parts : &rp_audio_parts;
    *model = (rp_encoder_model){.config = *config, .modality = modality, .width = width};
    const rp_tower_plan plan = {.kind = modality->kind,
                                .config = &config->tower,
                                .prefix = find_prefix(modality, source->checkpoint),
                                .bind_ends = modality->bind,
                                .add_ends = modality->add_stages,
                                .is_spare = is_spare,
                                .context = model};
    const rp_status status = rp_tower_load(source, &plan, &model->tower, err);
    if (status != RP_OK) rp_encoder_unload(out);
    return status;
}

void rp_encoder_unload(rp_encoder_model **model) {
    if (*model) rp_tower_unload(&(*model)->tower);
    rp_free(*model);
    *model = NULL;
}

rp_tower *rp_encoder_tower(rp_encoder_model *model) {
    return &model->tower;
}

void rp_encoder_hash(const rp_encoder_model *model, rp_hash *hash) {
    const rp_encoder_config *c = &model->config;
    const uint64_t numbers[] = {MEDIA_VERSION,
                                c->modality,
                                c->tower.n_heads,
                                rp_float_bits(c->tower.norm_epsilon),
                                c->tiling.longest_edge,
                                c->tiling.tile_size,
                                c->patch_size,
                                c->scale_factor,
                                c->n_mels};
    for (size_t i = 0; i < RP_COUNT(numbers); i++) rp_hash_number(hash, numbers[i]);
    rp_hash_bytes(hash, c->pixel_scale, sizeof c->pixel_scale);
    rp_hash_bytes(hash, c->pixel_offset, sizeof c->pixel_offset);
    rp_hash_bytes(hash, &model->tower.pack.content, sizeof model->tower.pack.content);
}

rp_status rp_encoder_open(const rp_encoder_model *model, const rp_workers *workers,
                          rp_encoder **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->model = model;
    const rp_status status =
        rp_tower_open(&model->tower, workers, model->modality->input_rows, &(*out)->run, err);
    if (status != RP_OK) rp_encoder_free(out);
    return status;
}

void rp_encoder_free(rp_encoder **encoder) {
    if (*encoder) rp_tower_close(&(*encoder)->run);
    rp_free(*encoder);
    *encoder = NULL;
}

void rp_encoder_begin(rp_encoder *encoder, const void *input, int32_t n_frames) {
    const rp_encoder_model *model = encoder->model;
    const int32_t n_rows = model->modality->enter(model, encoder->run.runner, input, n_frames);
    rp_tower_begin(&encoder->run, NULL, 0, n_rows);
    rp_runner_run(encoder->run.runner, model->tower.add_positions, 0, n_rows);
    encoder->next_layer = 0;
}

bool rp_encoder_advance(rp_encoder *encoder) {
    const rp_encoder_model *model = encoder->model;
    rp_tower_run *run = &encoder->run;
    rp_tower_run_layer(run, encoder->next_layer++);
    if (encoder->next_layer < model->config.tower.n_layers) return false;
    rp_runner_read(run->runner, model->output,
                   model->modality->leave(model, run->runner, run->n_rows));
    return true;
}

rp_rows rp_encoder_output(const rp_encoder *encoder) {
    return rp_runner_rows(encoder->run.runner, encoder->model->output);
}

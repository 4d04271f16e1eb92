#include "model/model.h"

#include "base/alloc.h"
#include "model/shared.h"

struct rp_model {
    rp_shared_model *shared;
    rp_workers workers; /* {0} if it runs on another model's */
    rp_runner *runner;
    rp_encoder *encoders[RP_MEDIA_KINDS];
};

/* A step may run over by the rest of a picture whose tokens see each other. */
static int32_t count_step_rows(const rp_shared_model *shared) {
    const rp_encoder_config *images = &shared->encoders.configs.of[RP_MEDIA_IMAGE];
    const bool keeps_whole = images->pictures.mutual_layers != RP_IN_NO_LAYERS;
    return shared->options.max_batch_tokens + (keeps_whole ? images->most_tokens : 0);
}

static rp_status start(rp_model *model, const rp_workers *workers, rp_error *err) {
    const rp_shared_model *shared = model->shared;
    const rp_backend_options *options = &shared->options;
    if (!workers) {
        RP_TRY(rp_workers_start(options->n_threads, options->isa, &model->workers, err));
        workers = &model->workers;
    }
    RP_TRY(rp_runner_open(shared->loaded, workers, options->kv_format, count_step_rows(shared),
                          &model->runner, err));
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        const rp_encoder_model *weights = shared->encoders.models[kind];
        if (weights) RP_TRY(rp_encoder_open(weights, workers, &model->encoders[kind], err));
    }
    return RP_OK;
}

static rp_status create(rp_shared_model *shared, const rp_workers *workers, rp_model **out,
                        rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->shared = rp_shared_model_hold(shared);
    const rp_status status = start(*out, workers, err);
    if (status != RP_OK) rp_model_free(out);
    return status;
}

rp_status rp_model_create(rp_shared_model *shared, rp_model **out, rp_error *err) {
    return create(shared, NULL, out, err);
}

rp_status rp_model_create_beside(const rp_model *other, rp_shared_model *shared, rp_model **out,
                                 rp_error *err) {
    return create(shared, rp_runner_workers(other->runner), out, err);
}

rp_status rp_model_open(const char *path, const rp_model_options *options, rp_model **out,
                        rp_error *err) {
    *out = NULL;
    rp_shared_model *shared;
    RP_TRY(rp_shared_model_load(path, options, &shared, err));
    const rp_status status = rp_model_create(shared, out, err);
    rp_shared_model_release(&shared);
    return status;
}

void rp_model_free(rp_model **model) {
    if (!*model) return;
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) rp_encoder_free(&(*model)->encoders[kind]);
    rp_runner_close(&(*model)->runner);
    rp_workers_stop(&(*model)->workers);
    rp_shared_model_release(&(*model)->shared);
    rp_free(*model);
    *model = NULL;
}

const rp_shared_model *rp_model_shared(const rp_model *model) {
    return model->shared;
}

const rp_config *rp_model_config(const rp_model *model) {
    return &model->shared->config;
}

const rp_digest *rp_model_fingerprint(const rp_model *model) {
    return &model->shared->fingerprint;
}

rp_weight_format rp_model_weight_format(const rp_model *model) {
    return model->shared->weight_format;
}

uint64_t rp_model_weight_bytes(const rp_model *model) {
    return model->shared->weight_bytes;
}

bool rp_model_keeps_pack(const rp_model *model) {
    return rp_pack_is_file(&model->shared->pack);
}

const char *rp_model_pack_folder(const rp_model *model) {
    return model->shared->pack_folder;
}

const char *rp_model_device_name(const rp_model *model) {
    return rp_device_name(model->shared->device);
}

rp_row_cost rp_model_row_cost(const rp_model *model) {
    const rp_decoder *decoder = &model->shared->decoder;
    return rp_program_row_cost(&decoder->program, decoder->layers);
}

rp_runner *rp_model_runner(const rp_model *model) {
    return model->runner;
}

int32_t rp_model_batch_tokens(const rp_model *model) {
    return model->shared->options.max_batch_tokens;
}

const rp_encoders *rp_model_encoders(const rp_model *model) {
    return &model->shared->encoders.configs;
}

rp_encoder *rp_model_encoder(const rp_model *model, rp_media_kind kind) {
    return model->encoders[kind];
}

void rp_model_forward(rp_model *model, const rp_batch_item *items, int32_t n_items) {
    if (!rp_model_check(model)) return;
    const int32_t n_rows = rp_runner_begin(model->runner, items, n_items);
    const rp_shared_model *shared = model->shared;
    rp_shared_model_look_up(shared, model->runner, items, n_items);
    rp_runner_run(model->runner, shared->decoder.layers, 0, n_rows);
    rp_runner_wait(model->runner);
    rp_model_check(model);
}

const float *rp_model_logits(rp_model *model, int32_t first, int32_t count, size_t *stride) {
    const rp_decoder *decoder = &model->shared->decoder;
    if (rp_model_fault(model)) count = 0;
    rp_runner_run(model->runner, decoder->head, first, count);
    const rp_rows rows = rp_runner_read(model->runner, decoder->logits, count);
    rp_model_check(model);
    *stride = rows.stride;
    return rows.data;
}

bool rp_model_check(rp_model *model) {
    rp_shared_model_check(model->shared);
    return !rp_model_fault(model);
}

const char *rp_model_fault(const rp_model *model) {
    const char *fault = rp_shared_model_fault(model->shared);
    return fault ? fault : rp_runner_fault(model->runner);
}

#include "model/model.h"

#include "base/alloc.h"
#include "model/shared.h"

struct rp_model {
    rp_shared_model *shared;
    rp_workers workers; /* {0} if it runs on another model's */
    rp_runner *runner;
    rp_encoder *encoder;
};

static rp_status start(rp_model *model, const rp_workers *workers, rp_error *err) {
    const rp_shared_model *shared = model->shared;
    const rp_backend_options *options = &shared->options;
    if (!workers) {
        RP_TRY(rp_workers_start(options->n_threads, options->isa, &model->workers, err));
        workers = &model->workers;
    }
    RP_TRY(rp_runner_open(shared->loaded, workers, options->kv_format, options->max_batch_tokens,
                          &model->runner, err));
    if (!shared->encoder) return RP_OK;
    return rp_encoder_open(shared->encoder, &model->workers, &model->encoder, err);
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
    rp_encoder_free(&(*model)->encoder);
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

rp_encoder *rp_model_encoder(const rp_model *model) {
    return model->encoder;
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

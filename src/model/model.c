#include "model/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "model/encoder.h"
#include "model/pack.h"
#include "model/shape.h"
#include "model/weights.h"

struct rp_model {
    rp_config config;
    rp_runner *backend;
    rp_pack pack;
    char *pack_folder;
    rp_weights weights;
    rp_encoder *encoder;
    rp_weight_format weight_format;
    uint64_t weight_bytes;
    rp_digest fingerprint;
};

static rp_status find_fingerprint(rp_model *model, rp_error *err) {
    const rp_backend_options *options = rp_runner_get_options(model->backend);
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, RP_ARITHMETIC_VERSION);
    rp_hash_number(&hash, model->weight_format);
    rp_hash_number(&hash, options->kv_format);
    rp_spec_hash(&model->config.spec, &hash);
    rp_hash_bytes(&hash, &model->pack.content, sizeof model->pack.content);
    const rp_backend_device *device = rp_backend_get_device(model->backend);
    if (device && !device->is_exact) rp_hash_bytes(&hash, &device->program, sizeof device->program);
    if (model->encoder) rp_encoder_hash(model->encoder, &hash);
    return rp_hash_end(&hash, &model->fingerprint, err);
}

/* The checkpoint is checked in full on every start, so a pack never stands in for a broken one. */
static rp_status load_weights(rp_model *model, const char *path, const rp_model_options *options,
                              rp_error *err) {
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(path, &checkpoint, err));
    rp_binding binding;
    rp_status status = rp_weights_bind(&model->config, checkpoint, options->backend.weight_format,
                                       &binding, &model->weights, err);
    if (status == RP_OK) {
        status = rp_pack_open(checkpoint, &binding, rp_runner_workers(model->backend), options,
                              &model->pack, err);
    }
    if (status == RP_OK) rp_binding_attach(&binding, model->pack.weights);
    model->weight_format = binding.format;
    model->weight_bytes = binding.size;
    rp_binding_free(&binding);
    if (status == RP_OK && model->config.encoder.sense) {
        const rp_tower_source source = {checkpoint, options, model->backend};
        status = rp_encoder_open(&source, &model->config.encoder, model->config.spec.hidden_size,
                                 &model->encoder, err);
    }
    if (model->encoder) model->weight_bytes += rp_encoder_weight_bytes(model->encoder);
    rp_checkpoint_close(&checkpoint);
    return rp_error_context(err, status, "%s", path);
}

static rp_status upload_linear(rp_model *model, rp_linear *linear, rp_error *err) {
    RP_TRY(rp_backend_upload_linear(model->backend, linear, err));
    if (rp_model_keeps_pack(model))
        rp_map_drop(linear->matrix.data, rp_matrix_size(&linear->matrix));
    return RP_OK;
}

static rp_status upload_weights(rp_model *model, rp_error *err) {
    const rp_backend_device *device = rp_backend_get_device(model->backend);
    if (!device) return RP_OK;
    for (int32_t i = 0; i < model->config.spec.n_layers; i++) {
        rp_layer_weights *layer = &model->weights.layers[i];
        rp_linear *linears[] = {&layer->qkv, &layer->output, &layer->gate_up, &layer->down};
        for (size_t l = 0; l < RP_COUNT(linears); l++)
            RP_TRY(upload_linear(model, linears[l], err));
        RP_TRY(rp_backend_upload_attention(model->backend, &layer->attention, err));
    }
    RP_TRY(upload_linear(model, &model->weights.head, err));
    if (device->is_exact) return RP_OK;
    rp_log(RP_LOG_WARNING,
           "%s does not round as IEEE 754 does, so its replies may differ from the CPU's, and it "
           "shares stored pages only with the same device and driver",
           device->name);
    return RP_OK;
}

static void log_omissions(const rp_config *config) {
    if (config->dual_chunk_context > 0) {
        rp_log(RP_LOG_WARNING,
               "the model's length is taken as %d tokens, which it was trained for; the %d in its "
               "configuration need dual chunk attention, which reprise lacks",
               config->context_size, config->dual_chunk_context);
    }
    if (config->is_wrapped && !config->encoder.sense) {
        rp_log(RP_LOG_WARNING, "only the text model runs; its image encoder is left aside");
    }
}

static rp_status load(rp_model *model, const char *path, const rp_model_options *options,
                      rp_error *err) {
    if (options->pack_folder) {
        model->pack_folder = rp_copy_text(options->pack_folder, strlen(options->pack_folder));
        if (!model->pack_folder) return rp_no_memory(err);
    }
    rp_shape shape;
    RP_TRY(rp_config_read(path, &model->config, err));
    rp_shape_from_config(&model->config, &shape);
    rp_backend_options backend = options->backend;
    backend.program_folder = options->pack_folder;
    RP_TRY(rp_backend_create(&backend, &shape, &model->backend, err));
    RP_TRY(load_weights(model, path, options, err));
    RP_TRY(upload_weights(model, err));
    log_omissions(&model->config);
    return find_fingerprint(model, err);
}

rp_status rp_model_open(const char *path, const rp_model_options *options, rp_model **out,
                        rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    const rp_status status = *out ? load(*out, path, options, err) : rp_no_memory(err);
    if (status != RP_OK) rp_model_free(out);
    return status;
}

void rp_model_free(rp_model **model) {
    if (!*model) return;
    rp_encoder_free(&(*model)->encoder);
    rp_backend_free(&(*model)->backend);
    rp_weights_free(&(*model)->weights);
    rp_pack_close(&(*model)->pack);
    rp_free((*model)->pack_folder);
    rp_free(*model);
    *model = NULL;
}

const rp_config *rp_model_config(const rp_model *model) {
    return &model->config;
}

const rp_digest *rp_model_fingerprint(const rp_model *model) {
    return &model->fingerprint;
}

rp_weight_format rp_model_weight_format(const rp_model *model) {
    return model->weight_format;
}

uint64_t rp_model_weight_bytes(const rp_model *model) {
    return model->weight_bytes;
}

bool rp_model_keeps_pack(const rp_model *model) {
    return model->pack.file.map.size > 0;
}

const char *rp_model_pack_folder(const rp_model *model) {
    return model->pack_folder;
}

rp_runner *rp_model_runner(const rp_model *model) {
    return model->backend;
}

rp_encoder *rp_model_encoder(const rp_model *model) {
    return model->encoder;
}

void rp_model_forward(rp_model *model, const rp_batch_item *items, int32_t n_items) {
    rp_runner *backend = model->backend;
    if (!rp_model_check(model)) return;
    rp_backend_begin(backend, items, n_items, &model->weights.embeddings);
    for (int32_t layer = 0; layer < model->config.spec.n_layers; layer++) {
        const rp_layer_weights *weights = &model->weights.layers[layer];
        const rp_attention_layer *attention = &weights->attention;
        rp_backend_linear(backend, &weights->qkv);
        rp_backend_store(backend, attention);
        rp_backend_observe(backend, attention);
        /* Past the last keys and values, only the rows that need logits matter. */
        if (layer == model->config.spec.n_layers - 1 && rp_backend_keep_outputs(backend) == 0)
            break;
        rp_backend_attend(backend, attention);
        rp_backend_linear(backend, &weights->output);
        rp_backend_linear(backend, &weights->gate_up);
        rp_backend_linear(backend, &weights->down);
    }
    rp_backend_end(backend);
    rp_model_check(model);
}

const float *rp_model_logits(rp_model *model, int32_t first, int32_t count, size_t *stride) {
    const rp_linear *head = &model->weights.head;
    const float *rows =
        rp_backend_logits(model->backend, head, first, rp_model_fault(model) ? 0 : count, stride);
    rp_model_check(model);
    return rows;
}

bool rp_model_check(rp_model *model) {
    rp_pack_map_check(&model->pack.file);
    if (model->encoder) rp_pack_map_check(rp_encoder_file(model->encoder));
    return !rp_model_fault(model);
}

const char *rp_model_fault(const rp_model *model) {
    const char *fault = rp_pack_map_fault(&model->pack.file);
    if (!fault && model->encoder) fault = rp_pack_map_fault(rp_encoder_file(model->encoder));
    return fault ? fault : rp_runner_fault(model->backend);
}

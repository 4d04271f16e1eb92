#include "model/shared.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/numa.h"
#include "model/head_parts.h"
#include "model/model.h"

enum {
    LEAST_DEFAULT_TOKENS = 256, /* in a step */
    MOST_DEFAULT_TOKENS = 2048,
    EXPERT_ROWS = 32, /* With fewer, a prefill waits for each expert's weights to be read. */
};

static rp_status find_fingerprint(rp_shared_model *model, rp_error *err) {
    const rp_digest *own_rounding = rp_loaded_own_rounding(model->loaded);
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, RP_ARITHMETIC_VERSION);
    rp_hash_number(&hash, model->weight_format);
    rp_hash_number(&hash, model->options.kv_format);
    rp_spec_hash(&model->config.spec, &hash);
    rp_hash_bytes(&hash, &model->pack.content, sizeof model->pack.content);
    if (own_rounding) rp_hash_bytes(&hash, own_rounding, sizeof *own_rounding);
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        if (model->encoders.configs.of[kind].is_integral)
            rp_encoder_hash(model->encoders.models[kind], &hash);
    }
    return rp_hash_end(&hash, &model->fingerprint, err);
}

/* The checkpoint is checked in full on every start, so a pack never stands in for a broken one. */
static rp_status load_weights(rp_shared_model *model, const char *path,
                              const rp_model_options *options, const rp_workers *workers,
                              rp_error *err) {
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(path, &checkpoint, err));
    rp_binding binding;
    rp_status status = rp_weights_bind(&model->config, checkpoint, options->backend.weight_format,
                                       &binding, &model->weights, err);
    if (status == RP_OK) status = rp_in_place_open(checkpoint, &binding, &model->in_place, err);
    if (status == RP_OK && model->config.spec.ngrams.longest > 0) {
        status = rp_ngram_table_open(&model->weights.ngrams.table, &model->config.spec.ngrams,
                                     &model->ngram_table, err);
    }
    if (status == RP_OK)
        status = rp_pack_open(checkpoint, &binding, workers, options, &model->pack, err);
    if (status == RP_OK) rp_binding_attach(&binding, model->pack.weights);
    model->weight_format = binding.format;
    model->weight_bytes = binding.size;
    rp_binding_free(&binding);
    const rp_module_source source = {checkpoint, options, workers};
    if (status == RP_OK)
        status = rp_encoder_set_load(&source, &model->config, &model->encoders, err);
    model->weight_bytes += model->encoders.weight_bytes;
    model->checkpoint = checkpoint;
    if (model->in_place.count == 0) rp_checkpoint_close(&model->checkpoint);
    return rp_error_context(err, status, "%s", path);
}

static void log_warnings(const rp_shared_model *model) {
    const rp_config *config = &model->config;
    if (rp_loaded_own_rounding(model->loaded)) {
        rp_log(RP_LOG_WARNING,
               "%s does not round as IEEE 754 does, so its replies may differ from the CPU's, and "
               "it shares stored pages only with the same device and driver",
               rp_device_name(model->device));
    }
    if (config->dual_chunk_context > 0) {
        rp_log(RP_LOG_WARNING,
               "the model's length is taken as %d tokens, which it was trained for; the %d in its "
               "configuration need dual chunk attention, which reprise lacks",
               config->context_size, config->dual_chunk_context);
    }
}

static int32_t default_batch_tokens(const rp_spec *spec) {
    int32_t tokens = LEAST_DEFAULT_TOKENS;
    for (int32_t i = 0; i < spec->n_layers; i++) {
        const rp_ffn_spec *ffn = &spec->layers[i].ffn;
        if (ffn->n_experts > 0)
            tokens = rp_larger(tokens, EXPERT_ROWS * ffn->n_experts / ffn->n_used);
    }
    return rp_smaller(rp_round_up(tokens, RP_PAGE_TOKENS), MOST_DEFAULT_TOKENS);
}

static rp_status take_options(rp_shared_model *model, const rp_model_options *options,
                              rp_error *err) {
    model->options = options->backend;
    int32_t *max_tokens = &model->options.max_batch_tokens;
    if (*max_tokens < 0 || *max_tokens > RP_MAX_BATCH_TOKENS)
        return rp_fail(err, RP_INVALID, "a step can take at most %d tokens", RP_MAX_BATCH_TOKENS);
    if (*max_tokens == 0) *max_tokens = default_batch_tokens(&model->config.spec);
    if (options->pack_folder) {
        model->pack_folder = rp_copy_text(options->pack_folder, strlen(options->pack_folder));
        if (!model->pack_folder) return rp_no_memory(err);
    }
    model->options.program_folder = model->pack_folder;
    return RP_OK;
}

/* The device is opened first, so that a missing one is reported before minutes of packing. */
static rp_status load(rp_shared_model *model, const char *path, const rp_model_options *options,
                      rp_error *err) {
    RP_TRY(rp_config_read(path, &model->config, err));
    if (!options->target)
        RP_TRY(rp_encoder_set_read(path, &model->config, options, &model->encoders, err));
    RP_TRY(take_options(model, options, err));
    if (!options->target) RP_TRY(rp_device_open(&model->options, &model->own_device, err));
    model->device = options->target ? options->target->device : model->own_device;
    rp_workers workers;
    RP_TRY(rp_workers_start(model->options.n_threads, model->options.isa, &workers, err));
    const rp_status status = load_weights(model, path, options, &workers, err);
    if (status == RP_OK && model->options.device.kind == RP_DEVICE_CPU) {
        rp_numa_interleave(rp_pool_nodes(workers.pool), model->pack.weights,
                           rp_pack_is_file(&model->pack) ? model->pack.file.map.size
                                                         : model->pack.memory_size,
                           workers.pool);
    }
    rp_workers_stop(&workers);
    RP_TRY(status);
    rp_decoder_build(&model->config.spec, &model->weights, RP_LOGIT_ROWS, &model->decoder);
    if (options->target) rp_head_split(&model->decoder);
    rp_encoder_set_adapt(&model->encoders, &model->decoder.program);
    RP_TRY(rp_device_load(model->device, &model->decoder.program, rp_pack_is_file(&model->pack),
                          &model->loaded, err));
    if (!options->target) log_warnings(model);
    return find_fingerprint(model, err);
}

rp_status rp_shared_model_load(const char *path, const rp_model_options *options,
                               rp_shared_model **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    const rp_status status = load(rp_shared_model_hold(*out), path, options, err);
    if (status != RP_OK) rp_shared_model_release(out);
    return status;
}

rp_shared_model *rp_shared_model_hold(rp_shared_model *shared) {
    atomic_fetch_add(&shared->holders, 1);
    return shared;
}

void rp_shared_model_release(rp_shared_model **shared) {
    rp_shared_model *model = *shared;
    *shared = NULL;
    if (!model || atomic_fetch_sub(&model->holders, 1) > 1) return;
    rp_encoder_set_free(&model->encoders);
    rp_loaded_free(&model->loaded);
    rp_device_close(&model->own_device);
    rp_program_free(&model->decoder.program);
    rp_ngram_table_close(&model->ngram_table);
    rp_in_place_close(&model->in_place);
    rp_checkpoint_close(&model->checkpoint);
    rp_weights_free(&model->weights);
    rp_pack_close(&model->pack);
    rp_free(model->pack_folder);
    rp_free(model);
}

void rp_shared_model_look_up(const rp_shared_model *shared, rp_runner *runner,
                             const rp_batch_item *items, int32_t n_items) {
    const rp_decoder *decoder = &shared->decoder;
    if (shared->ngram_table)
        rp_ngrams_embed(&decoder->ngrams, shared->ngram_table, runner, items, n_items);
    if (shared->config.spec.layer_embeddings.size > 0)
        rp_layer_embeddings_look_up(&decoder->layer_embeddings, runner, items, n_items);
}

void rp_shared_model_check(rp_shared_model *shared) {
    rp_pack_map_check(&shared->pack.file);
    rp_in_place_check(&shared->in_place);
    rp_encoder_set_check(&shared->encoders);
}

const char *rp_shared_model_fault(const rp_shared_model *shared) {
    const char *fault = rp_pack_map_fault(&shared->pack.file);
    if (!fault) fault = rp_in_place_fault(&shared->in_place);
    return fault ? fault : rp_encoder_set_fault(&shared->encoders);
}

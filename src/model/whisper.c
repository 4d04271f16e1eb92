#include "model/whisper.h"

#include <string.h>

#include "base/alloc.h"
#include "model/tower.h"

#define TOKENS_TENSOR "model.decoder.embed_tokens.weight"
#define HEAD_TENSOR "proj_out.weight"

struct rp_whisper {
    rp_whisper_config config;
    rp_encoder_model *encoder_model;
    rp_module module; /* of the decoder */
    rp_tower decoder;
    rp_embeddings embeddings;
    rp_linear head;
    rp_stage embed, predict;
    int32_t logits; /* a buffer */

    rp_encoder *encoder;
    rp_module_run run; /* of the decoder */
    bool is_encoded;
    int32_t n_listening; /* layers of the decoder that have the encoder's output */
};

static bool is_spare(const void *context, const char *name) {
    (void)context;
    return strstr(name, "model.encoder.") != NULL;
}

static rp_status bind(rp_binder *binder, void *context) {
    rp_whisper *w = context;
    const int32_t n_tokens = w->config.vocabulary_size, size = w->config.decoder.hidden_size;
    const bool has_head = rp_checkpoint_find(binder->checkpoint, HEAD_TENSOR) != NULL;
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = &w->head};
    w->head.output = RP_LOGITS;
    RP_TRY(rp_tower_bind(binder, &rp_whisper_names, "model.decoder.", &w->decoder));
    RP_TRY(rp_bind_table(binder, TOKENS_TENSOR, n_tokens, size, &w->embeddings));
    RP_TRY(rp_binder_take(binder, has_head ? HEAD_TENSOR : TOKENS_TENSOR, RP_SIZES(n_tokens, size),
                          &matrix));
    rp_bind_matrix(binder, (rp_section){0}, matrix, false);
    return rp_binder_check_rest(binder, "whisper", is_spare, NULL);
}

static void build(void *context) {
    rp_whisper *w = context;
    rp_program *p = &w->module.program;
    w->module.most_rows = RP_SOUND_POSITIONS;
    rp_tower_build(&w->decoder, &w->module);
    rp_program_add(p,
                   (rp_op){RP_OP_EMBED, .out = w->decoder.residual, .embed = {w->embeddings, 1}});
    w->embed = rp_program_end_stage(p);
    w->logits = rp_program_add_buffer(p, w->config.vocabulary_size, 1);
    w->predict = rp_module_add_linear(&w->module, w->decoder.residual, w->logits, &w->head);
}

static rp_status load(const rp_module_source *source, rp_whisper *w, rp_error *err) {
    const rp_encoder_config audio = {
        .family = &rp_qwen2_audio_encoder, .tower = w->config.encoder, .n_mels = w->config.n_mels};
    w->decoder = (rp_tower){w->config.decoder,
                            rp_alloc((size_t)w->config.decoder.n_layers, sizeof(rp_tower_layer)),
                            .decodes = true};
    if (!w->decoder.layers) return rp_no_memory(err);
    RP_TRY(rp_module_load(source, &(rp_module_plan){.bind = bind, .build = build, .context = w},
                          &w->module, err));
    RP_TRY(rp_encoder_load(source, &audio, 0, &w->encoder_model, err));
    RP_TRY(rp_encoder_open(w->encoder_model, source->workers, &w->encoder, err));
    return rp_module_open(&w->module, source->workers, &w->run, err);
}

rp_status rp_whisper_open(const char *folder, const rp_model_options *options, rp_model *host,
                          rp_whisper **out, rp_error *err) {
    rp_whisper *w = *out = rp_alloc(1, sizeof *w);
    if (!w) return rp_no_memory(err);
    rp_checkpoint *checkpoint = NULL;
    rp_status status = rp_whisper_config_read(folder, &w->config, err);
    if (status == RP_OK) status = rp_checkpoint_open(folder, &checkpoint, err);
    if (status == RP_OK) {
        const rp_workers *workers = rp_runner_workers(rp_model_runner(host));
        status = load(&(rp_module_source){checkpoint, options, workers}, w, err);
        rp_error_prefix(err, status, "%s", folder);
    }
    rp_checkpoint_close(&checkpoint);
    if (status != RP_OK) rp_whisper_free(out);
    return status;
}

void rp_whisper_free(rp_whisper **whisper) {
    if (!*whisper) return;
    rp_encoder_free(&(*whisper)->encoder);
    rp_module_close(&(*whisper)->run);
    rp_encoder_unload(&(*whisper)->encoder_model);
    rp_module_unload(&(*whisper)->module);
    rp_free((*whisper)->decoder.layers);
    rp_free(*whisper);
    *whisper = NULL;
}

const rp_whisper_config *rp_whisper_get_config(const rp_whisper *whisper) {
    return &whisper->config;
}

uint64_t rp_whisper_weight_bytes(const rp_whisper *whisper) {
    return rp_encoder_module(whisper->encoder_model)->weight_bytes + whisper->module.weight_bytes;
}

rp_status rp_whisper_check(rp_whisper *whisper, rp_error *err) {
    rp_pack_map_check(&rp_encoder_module(whisper->encoder_model)->pack.file);
    rp_pack_map_check(&whisper->module.pack.file);
    const char *fault = rp_whisper_fault(whisper);
    return fault ? rp_fail(err, RP_IO, "%s", fault) : RP_OK;
}

const char *rp_whisper_fault(const rp_whisper *whisper) {
    const char *fault = rp_pack_map_fault(&rp_encoder_module(whisper->encoder_model)->pack.file);
    return fault ? fault : rp_pack_map_fault(&whisper->module.pack.file);
}

void rp_whisper_begin(rp_whisper *whisper, const float *frames) {
    rp_encoder_begin(whisper->encoder, frames,
                     (rp_piece_shape){.n_frames = 2 * RP_SOUND_POSITIONS});
    whisper->is_encoded = false;
    whisper->n_listening = 0;
}

/* The encoder's output and the decoder's copy have the same width. */
static void hand_to_decoder(rp_whisper *w) {
    const rp_rows from = rp_encoder_output(w->encoder);
    const rp_rows to = rp_runner_rows(w->run.runner, w->decoder.heard);
    memcpy(to.data, from.data, RP_SOUND_POSITIONS * from.stride * sizeof(float));
    rp_runner_write(w->run.runner, w->decoder.heard, RP_SOUND_POSITIONS);
}

bool rp_whisper_encode(rp_whisper *w) {
    if (!w->is_encoded) {
        w->is_encoded = rp_encoder_advance(w->encoder);
        if (w->is_encoded) hand_to_decoder(w);
    } else if (w->n_listening < w->config.decoder.n_layers) {
        rp_tower_listen(&w->decoder, &w->run, w->n_listening++);
    }
    return w->n_listening == w->config.decoder.n_layers;
}

const float *rp_whisper_heard(const rp_whisper *whisper, int32_t position) {
    const rp_rows heard = rp_encoder_output(whisper->encoder);
    return rp_row(&heard, position);
}

float *rp_whisper_decode(rp_whisper *w, const int32_t *tokens, int32_t count, int32_t position) {
    rp_runner *runner = w->run.runner;
    rp_tower_begin(&w->decoder, &w->run, tokens, position, count);
    rp_runner_run(runner, w->embed, 0, count);
    rp_runner_run(runner, w->decoder.add_positions, 0, count);
    for (int32_t layer = 0; layer < w->config.decoder.n_layers; layer++)
        rp_tower_run_layer(&w->decoder, &w->run, layer, count);
    rp_runner_run(runner, w->decoder.last_norm, count - 1, 1);
    rp_runner_run(runner, w->predict, count - 1, 1);
    return rp_runner_read(runner, w->logits, 1).data;
}

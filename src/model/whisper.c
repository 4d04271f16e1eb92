#include "model/whisper.h"

#include <string.h>

#include "base/alloc.h"
#include "model/encoder.h"

#define TOKENS_TENSOR "model.decoder.embed_tokens.weight"
#define HEAD_TENSOR "proj_out.weight"

struct rp_whisper {
    rp_whisper_config config;
    rp_encoder *encoder;
    rp_tower decoder;
    rp_embeddings embeddings;
    rp_linear head;
    rp_rows logits;

    const float *frames; /* until the encoder has begun */
    bool is_encoded;
    int32_t n_listening; /* layers of the decoder that have the encoder's output */
};

static rp_status bind_ends(rp_binder *binder, const char *prefix, void *context) {
    (void)prefix;
    rp_whisper *w = context;
    const int32_t n_tokens = w->config.vocabulary_size, size = w->config.decoder.hidden_size;
    const bool has_head = rp_checkpoint_find(binder->checkpoint, HEAD_TENSOR) != NULL;
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = &w->head};
    w->head.output = RP_LOGITS;
    RP_TRY(rp_bind_table(binder, TOKENS_TENSOR, n_tokens, size, &w->embeddings));
    RP_TRY(rp_binder_take(binder, has_head ? HEAD_TENSOR : TOKENS_TENSOR, RP_SIZES(n_tokens, size),
                          &matrix));
    rp_bind_matrix(binder, (rp_section){0}, matrix, false);
    return RP_OK;
}

static bool is_spare(const void *context, const char *name) {
    (void)context;
    return strstr(name, "model.encoder.") != NULL;
}

static rp_status load(const rp_tower_source *source, rp_whisper *w, rp_error *err) {
    const rp_encoder_config hearing = {
        .sense = RP_SENSE_HEARING, .tower = w->config.encoder, .n_mels = w->config.n_mels};
    const rp_tower_plan plan = {.kind = RP_TOWER_SPEECH,
                                .config = &w->config.decoder,
                                .prefix = "model.decoder.",
                                .bind_rest = bind_ends,
                                .is_spare = is_spare,
                                .context = w};
    RP_TRY(rp_tower_open(source, &plan, &w->decoder, err));
    RP_TRY(rp_encoder_open(source, &hearing, 0, &w->encoder, err));
    return rp_tower_add_rows(&w->decoder, 1, w->config.vocabulary_size, &w->logits, err);
}

rp_status rp_whisper_open(const char *folder, const rp_model_options *options, rp_model *host,
                          rp_whisper **out, rp_error *err) {
    rp_whisper *w = *out = rp_alloc(1, sizeof *w);
    if (!w) return rp_no_memory(err);
    rp_checkpoint *checkpoint = NULL;
    rp_status status = rp_whisper_config_read(folder, &w->config, err);
    if (status == RP_OK) status = rp_checkpoint_open(folder, &checkpoint, err);
    if (status == RP_OK) {
        status = load(&(rp_tower_source){checkpoint, options, rp_model_runner(host)}, w, err);
        rp_error_prefix(err, status, "%s", folder);
    }
    rp_checkpoint_close(&checkpoint);
    if (status != RP_OK) rp_whisper_free(out);
    return status;
}

void rp_whisper_free(rp_whisper **whisper) {
    if (!*whisper) return;
    rp_encoder_free(&(*whisper)->encoder);
    rp_tower_close(&(*whisper)->decoder);
    rp_free(*whisper);
    *whisper = NULL;
}

const rp_whisper_config *rp_whisper_get_config(const rp_whisper *whisper) {
    return &whisper->config;
}

uint64_t rp_whisper_weight_bytes(const rp_whisper *whisper) {
    return rp_encoder_weight_bytes(whisper->encoder) + whisper->decoder.weight_bytes;
}

rp_status rp_whisper_check(rp_whisper *whisper, rp_error *err) {
    rp_pack_map_check(rp_encoder_file(whisper->encoder));
    rp_pack_map_check(&whisper->decoder.pack.file);
    const char *fault = rp_whisper_fault(whisper);
    return fault ? rp_fail(err, RP_IO, "%s", fault) : RP_OK;
}

const char *rp_whisper_fault(const rp_whisper *whisper) {
    const char *fault = rp_pack_map_fault(rp_encoder_file(whisper->encoder));
    return fault ? fault : rp_pack_map_fault(&whisper->decoder.pack.file);
}

void rp_whisper_begin(rp_whisper *whisper, const float *frames) {
    whisper->frames = frames;
    whisper->is_encoded = false;
    whisper->n_listening = 0;
}

bool rp_whisper_encode(rp_whisper *w) {
    if (w->frames) {
        rp_encoder_begin(w->encoder, w->frames, 2 * RP_SOUND_POSITIONS);
        w->frames = NULL;
    } else if (!w->is_encoded) {
        w->is_encoded = rp_encoder_advance(w->encoder);
    } else if (w->n_listening < w->config.decoder.n_layers) {
        rp_tower_listen(&w->decoder, w->n_listening++, rp_encoder_output(w->encoder));
    }
    return w->n_listening == w->config.decoder.n_layers;
}

const float *rp_whisper_heard(const rp_whisper *whisper, int32_t position) {
    const rp_rows heard = rp_encoder_output(whisper->encoder);
    return rp_row(&heard, position);
}

float *rp_whisper_decode(rp_whisper *w, const int32_t *tokens, int32_t count, int32_t position) {
    rp_tower *decoder = &w->decoder;
    for (int32_t i = 0; i < count; i++) {
        rp_embeddings_read(&w->embeddings, tokens[i], decoder->config.hidden_size,
                           rp_row(&decoder->residual, i));
    }
    rp_tower_add_positions(decoder, position, count);
    for (int32_t layer = 0; layer < decoder->config.n_layers; layer++)
        rp_tower_decode_layer(decoder, layer, position, count);
    rp_tower_finish(decoder, count - 1, 1);
    rp_backend_apply(decoder->backend, &w->head, rp_rows_from(decoder->residual, count - 1, 0),
                     w->logits, 1);
    return w->logits.data;
}

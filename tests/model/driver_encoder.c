/* Prints what an encoder makes of a file, as float32.
 *
 *     driver_encoder MODEL int8|f16 FILE auto|low|high     a row for each token
 *     driver_encoder MODEL input FILE auto|low|high        the bytes that it is given instead
 *     driver_encoder MODEL int8|f16 FILE WHISPER < int32 tokens
 *         the rows of the first window, then the logits after each token but the first two */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/log.h"
#include "media/pieces.h"
#include "model/encoder_family.h"
#include "model/whisper.h"

static rp_status encode(rp_model *model, const rp_media *media, bool prints_inputs, rp_error *err) {
    const size_t width = (size_t)rp_model_config(model)->spec.hidden_size;
    const rp_encoders *encoders = rp_model_encoders(model);
    rp_encoder *encoder = rp_model_encoder(model, media->facts.kind);
    if (!encoder) return rp_fail(err, RP_UNSUPPORTED, "the model has no such encoder");
    rp_pieces pieces;
    const rp_status status = rp_media_load(encoders, media, &pieces, err);
    for (int32_t i = 0; status == RP_OK && i < rp_media_count_pieces(encoders, media); i++) {
        const uint8_t *input = pieces.data + i * pieces.piece_size;
        const rp_piece_shape shape = rp_media_measure(encoders, media, i);
        if (prints_inputs) {
            fwrite(input, 1, pieces.piece_size, stdout);
            continue;
        }
        rp_encoder_begin(encoder, input, shape);
        while (!rp_encoder_advance(encoder)) continue;
        const rp_rows rows = rp_encoder_output(encoder);
        for (int32_t r = 0; r < shape.n_tokens; r++)
            fwrite(rp_row(&rows, r), sizeof(float), width, stdout);
    }
    rp_free(pieces.data);
    return status;
}

static void listen(rp_whisper *whisper, const float *frames) {
    const rp_whisper_config *config = rp_whisper_get_config(whisper);
    rp_tokens tokens = {0};
    for (int32_t id; fread(&id, sizeof id, 1, stdin) == 1;) rp_tokens_push(&tokens, id);
    rp_whisper_begin(whisper, frames);
    while (!rp_whisper_encode(whisper)) continue;
    for (int32_t i = 0; i < RP_SOUND_POSITIONS; i++) {
        fwrite(rp_whisper_heard(whisper, i), sizeof(float), (size_t)config->encoder.hidden_size,
               stdout);
    }
    for (int32_t at = 0, count = 3; at + count <= (int32_t)tokens.count; at += count, count = 1) {
        fwrite(rp_whisper_decode(whisper, tokens.ids + at, count, at), sizeof(float),
               (size_t)config->vocabulary_size, stdout);
    }
    rp_tokens_free(&tokens);
}

static rp_status run_whisper(rp_model *host, const rp_model_options *options, const char *folder,
                             const rp_media *media, rp_error *err) {
    rp_whisper *whisper;
    RP_TRY(rp_whisper_open(folder, options, host, &whisper, err));
    const rp_encoder_config hearing = {.n_mels = rp_whisper_get_config(whisper)->n_mels};
    rp_pieces pieces = {0};
    const rp_status status = rp_qwen2_audio_encoder.rules.load(&hearing, media, &pieces, err);
    if (status == RP_OK) listen(whisper, (const float *)pieces.data);
    rp_free(pieces.data);
    rp_whisper_free(&whisper);
    return status;
}

static rp_status read_media(const char *path, rp_detail detail, rp_media **out, rp_error *err) {
    rp_map file;
    rp_media_facts facts;
    RP_TRY(rp_map_open(path, &file, err));
    const uint8_t *bytes = (const uint8_t *)file.data;
    const rp_status status = rp_media_inspect(bytes, file.size, &facts, err);
    if (status == RP_OK) *out = rp_media_create(bytes, file.size, &facts, detail);
    rp_map_close(&file);
    return status;
}

static void print_line(rp_log_level level, const char *line) {
    if (level != RP_LOG_INFO) fprintf(stderr, "%s\n", line);
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const rp_model_options options = {
        .backend = {.weight_format = strcmp(argv[2], "f16") == 0 ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8,
                    .isa = rp_isa_best(),
                    .n_threads = 2}};
    const rp_detail detail = strcmp(argv[4], "low") == 0    ? RP_DETAIL_LOW
                             : strcmp(argv[4], "high") == 0 ? RP_DETAIL_HIGH
                                                            : RP_DETAIL_AUTO;
    rp_log_set_sink(print_line);
    rp_model *model = NULL;
    rp_media *media = NULL;
    rp_error err;
    rp_status status = read_media(argv[3], detail, &media, &err);
    if (status == RP_OK) status = rp_model_open(argv[1], &options, &model, &err);
    if (status == RP_OK) {
        status = detail != RP_DETAIL_AUTO || strcmp(argv[4], "auto") == 0
                     ? encode(model, media, strcmp(argv[2], "input") == 0, &err)
                     : run_whisper(model, &options, argv[4], media, &err);
    }
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_media_free(&media);
    rp_model_free(&model);
    return status != RP_OK;
}

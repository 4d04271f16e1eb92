/* Prints what an encoder makes of a file, as float32.
 *
 *     driver_encoder MODEL int8|f16 FILE tiles|coarse      a row for each token
 *     driver_encoder MODEL int8|f16 FILE WHISPER < int32 tokens
 *         the rows of the first window, then the logits after each token but the first two */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "media/pieces.h"
#include "model/encoder.h"
#include "model/whisper.h"

static rp_status encode(rp_model *model, const rp_media *media, rp_error *err) {
    const rp_config *config = rp_model_config(model);
    rp_encoder *encoder = rp_model_encoder(model);
    rp_pieces pieces;
    const rp_status status = rp_media_load(&config->encoder, media, &pieces, err);
    for (int32_t i = 0; status == RP_OK && i < rp_media_count_pieces(&config->encoder, media);
         i++) {
        rp_encoder_begin(encoder, pieces.data + i * pieces.piece_size,
                         rp_media_piece_frames(media, i));
        while (!rp_encoder_advance(encoder)) continue;
        const rp_rows rows = rp_encoder_output(encoder);
        for (int32_t r = 0; r < rp_media_piece_tokens(&config->encoder, media, i); r++)
            fwrite(rp_row(&rows, r), sizeof(float), (size_t)config->spec.hidden_size, stdout);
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
    rp_pieces pieces;
    const rp_status status = rp_media_load(&hearing, media, &pieces, err);
    if (status == RP_OK) listen(whisper, (const float *)pieces.data);
    rp_free(pieces.data);
    rp_whisper_free(&whisper);
    return status;
}

static rp_status read_media(const char *path, bool is_coarse, rp_media **out, rp_error *err) {
    rp_map file;
    rp_media_facts facts;
    RP_TRY(rp_map_open(path, &file, err));
    const uint8_t *bytes = (const uint8_t *)file.data;
    const rp_status status = rp_media_inspect(bytes, file.size, &facts, err);
    if (status == RP_OK) *out = rp_media_create(bytes, file.size, &facts, is_coarse);
    rp_map_close(&file);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const rp_model_options options = {
        .backend = {.weight_format = strcmp(argv[2], "f16") == 0 ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8,
                    .isa = rp_isa_best(),
                    .n_threads = 2}};
    const bool is_coarse = strcmp(argv[4], "coarse") == 0;
    rp_model *model = NULL;
    rp_media *media = NULL;
    rp_error err;
    rp_status status = read_media(argv[3], is_coarse, &media, &err);
    if (status == RP_OK) status = rp_model_open(argv[1], &options, &model, &err);
    if (status == RP_OK) {
        status = is_coarse || strcmp(argv[4], "tiles") == 0
                     ? encode(model, media, &err)
                     : run_whisper(model, &options, argv[4], media, &err);
    }
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_media_free(&media);
    rp_model_free(&model);
    return status != RP_OK;
}

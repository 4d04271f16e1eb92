/* Whatever settings an encoder's family accepts, each piece of any item has a shape that the
 * encoder has room for. One JSON object or GGUF file serves as all of the family's sources. */
#include <stdlib.h>

#include "media/image.h"
#include "model/encoder_family.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_pieces(const rp_encoder_config *config, const rp_media *media) {
    const int32_t n_pieces = config->rules->count(config, media);
    if (n_pieces < 1) abort();
    for (int32_t piece = 0; piece < n_pieces; piece++) {
        const rp_piece_shape shape = config->rules->measure(config, media, piece);
        if (shape.n_tokens < 1 || shape.n_tokens > config->most_tokens) abort();
        if (media->facts.kind == RP_MEDIA_IMAGE && shape.n_tokens % shape.columns != 0) abort();
    }
}

static void check_items(const rp_encoder_config *config, size_t seed) {
    const int32_t sides[] = {1, 1 + (int32_t)(seed % 5000), 4000, RP_MAX_SIDE};
    for (size_t i = 0; i < RP_COUNT(sides) * RP_COUNT(sides) * RP_DETAILS; i++) {
        rp_media media = {.facts = {config->family->kind, sides[i % RP_COUNT(sides)],
                                    sides[i / RP_COUNT(sides) % RP_COUNT(sides)], .n_samples = 0},
                          .detail = (rp_detail)(i % RP_DETAILS)};
        media.facts.n_samples = RP_LEAST_HEARD_SAMPLES + media.facts.width;
        check_pieces(config, &media);
    }
}

static void read_all(const rp_json *json, const rp_gguf *gguf, size_t seed) {
    rp_error error;
    for (const rp_encoder_family *const *each = rp_encoder_families; *each; each++) {
        const rp_encoder_family *family = *each;
        const char *prefix = family->kind == RP_MEDIA_IMAGE ? "clip.vision" : "clip.audio";
        const rp_settings settings = {json, gguf, prefix, .err = &error};
        rp_encoder_source source = {settings, settings, json, "", seed % 2 ? (int32_t)seed : 0};
        rp_encoder_config config = {.family = family, .rules = &family->rules};
        if ((gguf && !family->projector_type) || family->read(&source, &config) != RP_OK) continue;
        if (family->read_processor && family->read_processor(&source, json, &config) != RP_OK)
            continue;
        check_items(&config, seed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_json *json;
    rp_gguf gguf;
    rp_error error;
    if (rp_gguf_parse((const char *)data, size, &gguf, &error) == RP_OK) {
        read_all(NULL, &gguf, size);
        rp_gguf_close(&gguf);
    } else if (rp_json_parse((const char *)data, size, RP_JSON_FILE, &json, &error) == RP_OK) {
        read_all(json, NULL, size);
        rp_json_free(&json);
    }
    return 0;
}

/* A field that is absent has the value that transformers gives it. */
#include "arch/encoder_config.h"

#include <string.h>

#include "arch/config_parts.h"
#include "arch/tower_settings.h"

enum { MOST_LAYERS = 256, MOST_WIDTH = 1 << 16 };

static const rp_tower_keys sound_keys = {"encoder_layers",      "d_model",
                                         "encoder_ffn_dim",     "encoder_attention_heads",
                                         "activation_function", NULL};
static const rp_tower_keys speech_keys = {"decoder_layers",      "d_model",
                                          "decoder_ffn_dim",     "decoder_attention_heads",
                                          "activation_function", NULL};

static rp_status read_size(rp_settings *s, const char *json, const char *gguf, int32_t most,
                           int32_t *out) {
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(gguf)));
    return rp_setting_int(s, RP_KEY(json, gguf), 1, most, out);
}

rp_status rp_tower_config_read(rp_settings *s, const rp_tower_keys *keys, const char *activation,
                               rp_tower_config *out) {
    RP_TRY(read_size(s, keys->n_layers, "block_count", MOST_LAYERS, &out->n_layers));
    RP_TRY(read_size(s, keys->hidden_size, "embedding_length", MOST_WIDTH, &out->hidden_size));
    RP_TRY(read_size(s, keys->feed_forward_size, "feed_forward_length", MOST_WIDTH,
                     &out->feed_forward_size));
    RP_TRY(read_size(s, keys->n_heads, "attention.head_count", MOST_WIDTH, &out->n_heads));
    RP_TRY(rp_setting_float(s, RP_KEY(keys->norm_epsilon, "attention.layer_norm_epsilon"), 1e-30, 1,
                            &out->norm_epsilon));
    if (out->hidden_size % out->n_heads != 0) {
        return rp_fail(s->err, RP_INVALID, "'%s' (%d) must be a multiple of '%s' (%d)",
                       s->gguf ? "embedding_length" : keys->hidden_size, out->hidden_size,
                       s->gguf ? "head_count" : keys->n_heads, out->n_heads);
    }
    char name[32];
    RP_TRY(rp_read_name(s->json, keys->activation, activation, name, sizeof name, s->err));
    if (strcmp(name, activation) == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "the activation '%s' is not supported; it must be '%s'",
                   name, activation);
}

rp_status rp_whisper_encoder_read(const rp_json *json, rp_tower_config *tower, int32_t *n_mels,
                                  rp_error *err) {
    tower->norm_epsilon = 1e-5F;
    tower->n_positions = RP_SOUND_POSITIONS;
    RP_TRY(
        rp_tower_config_read(&(rp_settings){.json = json, .err = err}, &sound_keys, "gelu", tower));
    RP_TRY(rp_json_field_int(json, "max_source_positions", RP_SOUND_POSITIONS, RP_SOUND_POSITIONS,
                             &tower->n_positions, err));
    return rp_json_field_int(json, "num_mel_bins", 1, 256, n_mels, err);
}

static rp_status read_whisper(const rp_json *json, rp_whisper_config *out, rp_error *err) {
    const rp_tower_config tiny = {4, 384, 1536, 6, 448, 1e-5F};
    char type[64];
    *out = (rp_whisper_config){tiny, tiny, .n_mels = 80, .vocabulary_size = 51865};
    RP_TRY(rp_read_name(json, "model_type", NULL, type, sizeof type, err));
    if (strcmp(type, "whisper") != 0) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "the architecture '%s' cannot transcribe; a speech model must be Whisper, "
                       "such as openai/whisper-tiny",
                       type);
    }
    RP_TRY(rp_whisper_encoder_read(json, &out->encoder, &out->n_mels, err));
    RP_TRY(rp_tower_config_read(&(rp_settings){.json = json, .err = err}, &speech_keys, "gelu",
                                &out->decoder));
    RP_TRY(rp_json_field_int(json, "max_target_positions", 8, RP_SOUND_POSITIONS,
                             &out->decoder.n_positions, err));
    RP_TRY(rp_json_field_int(json, "vocab_size", 1, RP_MAX_MODEL_SIZE, &out->vocabulary_size, err));
    if (out->decoder.n_heads == out->encoder.n_heads) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "'%s' must equal '%s'", speech_keys.n_heads,
                   sound_keys.n_heads);
}

rp_status rp_whisper_config_read(const char *folder, rp_whisper_config *out, rp_error *err) {
    rp_json *json;
    RP_TRY(rp_config_load(folder, &json, err));
    const rp_status status = read_whisper(json, out, err);
    rp_json_free(&json);
    return rp_error_context(err, status, "%s: config.json", folder);
}

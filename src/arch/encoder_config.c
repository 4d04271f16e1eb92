/* A field that is absent has the value that transformers gives it. */
#include "arch/encoder_config.h"

#include <string.h>

#include "arch/config_parts.h"
#include "format/folder.h"

enum { MOST_LAYERS = 256, MOST_WIDTH = 1 << 16, MOST_EDGE = 8192, MOST_POSITIONS = 1 << 14 };
enum { MOST_TILES_A_SIDE = 6 }; /* the tokenizers have marks for no more rows and columns */
enum { LANCZOS = 1 };           /* as Pillow numbers its filters */

typedef struct {
    const char *n_layers, *hidden_size, *feed_forward_size, *n_heads, *activation;
} tower_keys;

static const tower_keys vision_keys = {"num_hidden_layers", "hidden_size", "intermediate_size",
                                       "num_attention_heads", "hidden_act"};
static const tower_keys sound_keys = {"encoder_layers", "d_model", "encoder_ffn_dim",
                                      "encoder_attention_heads", "activation_function"};
static const tower_keys speech_keys = {"decoder_layers", "d_model", "decoder_ffn_dim",
                                       "decoder_attention_heads", "activation_function"};

/* *out holds the defaults. */
static rp_status read_tower(const rp_json *json, const tower_keys *keys, const char *activation,
                            rp_tower_config *out, rp_error *err) {
    RP_TRY(rp_json_field_int(json, keys->n_layers, 1, MOST_LAYERS, &out->n_layers, err));
    RP_TRY(rp_json_field_int(json, keys->hidden_size, 1, MOST_WIDTH, &out->hidden_size, err));
    RP_TRY(rp_json_field_int(json, keys->feed_forward_size, 1, MOST_WIDTH, &out->feed_forward_size,
                             err));
    RP_TRY(rp_json_field_int(json, keys->n_heads, 1, MOST_WIDTH, &out->n_heads, err));
    if (out->hidden_size % out->n_heads != 0) {
        return rp_fail(err, RP_INVALID, "'%s' (%d) must be a multiple of '%s' (%d)",
                       keys->hidden_size, out->hidden_size, keys->n_heads, out->n_heads);
    }
    char name[32];
    RP_TRY(rp_read_name(json, keys->activation, activation, name, sizeof name, err));
    if (strcmp(name, activation) == 0) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "the activation '%s' is not supported; it must be '%s'",
                   name, activation);
}

static rp_status read_vision(const rp_json *json, rp_encoder_config *out, rp_error *err) {
    int32_t n_channels = 3, *side = &out->tiling.tile_size;
    double epsilon = 1e-6;
    out->tower = (rp_tower_config){12, 1152, 3072, 16, 0, 0};
    out->patch_size = 32;
    *side = 224;
    RP_TRY(read_tower(json, &vision_keys, "gelu_pytorch_tanh", &out->tower, err));
    RP_TRY(rp_json_field_number(json, "layer_norm_eps", 1e-30, 1, &epsilon, err));
    RP_TRY(rp_json_field_int(json, "num_channels", 3, 3, &n_channels, err));
    RP_TRY(rp_json_field_int(json, "image_size", 1, MOST_EDGE / 4, side, err));
    RP_TRY(rp_json_field_int(json, "patch_size", 1, 64, &out->patch_size, err));
    out->tower.norm_epsilon = (float)epsilon;
    const int32_t across = *side / out->patch_size, factor = out->scale_factor;
    out->tower.n_positions = across * across;
    out->tile_tokens = out->tower.n_positions / (factor * factor);
    if (across > 0 && across % factor == 0 && out->tower.n_positions <= MOST_POSITIONS)
        return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "'image_size' gives %d patches a side; that must be a multiple of "
                   "'scale_factor' (%d), and at most 128",
                   across, factor);
}

static rp_status read_sound(const rp_json *json, rp_tower_config *tower, int32_t *n_mels,
                            rp_error *err) {
    tower->norm_epsilon = 1e-5F;
    tower->n_positions = RP_SOUND_POSITIONS;
    RP_TRY(read_tower(json, &sound_keys, "gelu", tower, err));
    RP_TRY(rp_json_field_int(json, "max_source_positions", RP_SOUND_POSITIONS, RP_SOUND_POSITIONS,
                             &tower->n_positions, err));
    return rp_json_field_int(json, "num_mel_bins", 1, 256, n_mels, err);
}

static rp_status read_placeholder(const rp_json *model, const char *key, int32_t fallback,
                                  rp_config *out, rp_error *err) {
    int32_t *id = &out->encoder.placeholder;
    *id = fallback;
    RP_TRY(rp_json_field_int(model, key, 0, INT32_MAX, id, err));
    if (*id < out->spec.vocabulary_size) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' (%d) lies outside the vocabulary", key, *id);
}

rp_status rp_config_read_encoder(const rp_json *model, rp_modality modality, rp_config *config,
                                 rp_error *err) {
    rp_encoder_config *out = &config->encoder;
    const char *key = modality == RP_MODALITY_VISION ? "vision_config" : "audio_config";
    const rp_json *json = NULL;
    rp_status status;
    *out = (rp_encoder_config){.modality = modality};
    RP_TRY(rp_json_field(model, key, RP_JSON_OBJECT, &json, err));
    if (modality == RP_MODALITY_VISION) {
        out->scale_factor = 2;
        RP_TRY(rp_json_field_int(model, "scale_factor", 1, 8, &out->scale_factor, err));
        RP_TRY(read_placeholder(model, "image_token_id", 128257, config, err));
        status = read_vision(json, out, err);
    } else {
        out->tower = (rp_tower_config){32, 1280, 5120, 20, 0, 0};
        out->n_mels = 128;
        RP_TRY(read_placeholder(model, "audio_token_index", 151646, config, err));
        status = read_sound(json, &out->tower, &out->n_mels, err);
    }
    return rp_error_context(err, status, "%s", key);
}

static rp_status read_edge(const rp_json *json, const char *key, int32_t *out, rp_error *err) {
    const rp_json *size = NULL;
    RP_TRY(rp_json_field(json, key, RP_JSON_OBJECT, &size, err));
    if (size && !rp_json_get(size, "longest_edge")) {
        return rp_fail(err, RP_UNSUPPORTED, "'%s' must give a 'longest_edge'", key);
    }
    const rp_status status = rp_json_field_int(size, "longest_edge", 1, MOST_EDGE, out, err);
    return rp_error_context(err, status, "%s", key);
}

/* One number for all the channels, or one for each. */
static rp_status read_channel(const rp_json *json, const char *key, size_t channel, double least,
                              double *out, rp_error *err) {
    const rp_json *value = rp_json_get(json, key);
    if (!value) return RP_OK;
    if (rp_json_count(value) == 3) value = rp_json_at(value, channel);
    if (rp_json_number(value, out) && *out >= least && *out <= 1e3) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' must be three numbers from %g to 1000", key, least);
}

static rp_status read_levels(const rp_json *json, rp_encoder_config *out, rp_error *err) {
    bool rescales = true, normalizes = true;
    double factor = 1.0 / 255;
    RP_TRY(rp_json_field_bool(json, "do_rescale", &rescales, err));
    RP_TRY(rp_json_field_bool(json, "do_normalize", &normalizes, err));
    RP_TRY(rp_json_field_number(json, "rescale_factor", 1e-6, 1, &factor, err));
    for (size_t c = 0; c < 3; c++) {
        double mean = 0.5, deviation = 0.5;
        RP_TRY(read_channel(json, "image_mean", c, -1e3, &mean, err));
        RP_TRY(read_channel(json, "image_std", c, 1e-3, &deviation, err));
        out->pixel_scale[c] = (float)((rescales ? factor : 1) / (normalizes ? deviation : 1));
        out->pixel_offset[c] = normalizes ? (float)(-mean / deviation) : 0;
    }
    return RP_OK;
}

static rp_status read_pictures(const rp_json *json, rp_encoder_config *out, rp_error *err) {
    rp_tiling *tiling = &out->tiling;
    int32_t tile_size = 364, filter = LANCZOS;
    bool resizes = true;
    tiling->longest_edge = 4 * tile_size;
    tiling->splits = true;
    RP_TRY(read_edge(json, "size", &tiling->longest_edge, err));
    RP_TRY(read_edge(json, "max_image_size", &tile_size, err));
    RP_TRY(rp_json_field_bool(json, "do_resize", &resizes, err));
    RP_TRY(rp_json_field_bool(json, "do_image_splitting", &tiling->splits, err));
    RP_TRY(rp_json_field_int(json, "resample", 0, 5, &filter, err));
    if (tile_size != tiling->tile_size) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'max_image_size' (%d) must be the encoder's 'image_size' (%d)", tile_size,
                       tiling->tile_size);
    }
    if (filter != LANCZOS || !resizes) {
        return rp_fail(err, RP_UNSUPPORTED, "'do_resize' must be true, and 'resample' 1 (Lanczos)");
    }
    if (tiling->longest_edge > MOST_TILES_A_SIDE * tile_size) {
        return rp_fail(err, RP_UNSUPPORTED, "'size' gives more than %d tiles a side",
                       MOST_TILES_A_SIDE);
    }
    return read_levels(json, out, err);
}

/* transformers 5 saves the settings within the processor's file, and prefers them there. */
rp_status rp_config_read_pictures(const char *folder, rp_encoder_config *out, rp_error *err) {
    const char *name = RP_PROCESSOR_FILE;
    rp_json *file;
    rp_status status = rp_json_load(folder, name, &file, err);
    const rp_json *settings = rp_json_get(file, "image_processor");
    if (!settings && (status == RP_OK || status == RP_NOT_FOUND)) {
        rp_json_free(&file);
        name = RP_PICTURES_FILE;
        status = rp_json_load(folder, name, &file, err);
        settings = file;
    }
    if (status == RP_OK) {
        status = read_pictures(settings, out, err);
        rp_error_prefix(err, status, "%s: %s", folder, name);
    } else if (status == RP_NOT_FOUND) {
        status = rp_folder_lacks(folder, name, err);
    }
    rp_json_free(&file);
    return status;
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
    RP_TRY(read_sound(json, &out->encoder, &out->n_mels, err));
    RP_TRY(read_tower(json, &speech_keys, "gelu", &out->decoder, err));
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

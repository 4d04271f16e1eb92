/* The sound encoders of Gemma 4. E2B and E4B have a conformer over mel frames, with a token for
 * each four. The unified models have no layers: a token is the projection of 40 ms of samples.
 *
 * transformers keeps only the first 30 s for a conformer. Here further windows follow. */
#include <stdio.h>
#include <string.h>

#include "arch/tower_settings.h"
#include "base/alloc.h"
#include "media/mel.h"
#include "media/sound.h"
#include "media/windows.h"
#include "model/conformer.h"
#include "model/subsampler.h"

#define PLACEHOLDER "<|audio|>"
#define BEFORE_SOUND "<|audio>"
#define AFTER_SOUND "<audio|>"

enum { WINDOW_TOKENS = RP_WINDOW_FRAMES / 4, MOST_SIZE = 1 << 16 };

/* llama.cpp's converter once wrote a wrong epsilon, so an mmproj file's own is never used. */
static const float EPSILON = 1e-6F;

/* What both have: the markup, and the projection into the decoder's rows. */

static void write_markup(const rp_encoder_config *encoder, const rp_media *media, rp_buffer *out) {
    rp_buffer_text(out, BEFORE_SOUND);
    for (int32_t i = encoder->rules->count(encoder, media); i > 0; i--)
        rp_buffer_text(out, encoder->placeholder_text);
    rp_buffer_text(out, AFTER_SOUND);
}

typedef struct {
    rp_linear linear;
    int32_t input; /* a buffer */
    rp_stage stage;
} projection;

static rp_status bind_projection(rp_binder *binder, const rp_encoder_model *model, int32_t size,
                                 projection *p) {
    const bool is_gguf = model->config.is_gguf;
    const char *name = is_gguf ? "input_projection" : "embedding_projection";
    const rp_joined_name prefix =
        rp_find_prefix(binder->checkpoint, is_gguf ? "mm.a." : "embed_audio.",
                       rp_join_name("", name, ".weight").text);
    return rp_module_bind_end(binder, prefix.text, name, RP_SIZES(model->width, size), false,
                              &p->linear);
}

/* It has an RMS norm without a gain. */
static void build_projection(rp_encoder_model *model, int32_t size, projection *p) {
    rp_module *module = &model->module;
    p->linear.gain = model->ones;
    p->input = rp_program_add_buffer(&module->program, size, RP_CONFORMER_SLICE);
    model->output = rp_program_add_buffer(&module->program, model->width, 0);
    p->stage = rp_module_add_linear(module, p->input, model->output, &p->linear);
    module->most_rows = rp_larger(module->most_rows, WINDOW_TOKENS);
}

/* The conformer's settings. */

static rp_status read_channels(rp_settings *s, int32_t channels[2]) {
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(s->json, "subsampling_conv_channels", RP_JSON_ARRAY, &list, s->err));
    for (size_t i = 0; list && i < 2; i++) {
        int64_t count;
        if (rp_json_count(list) != 2 || !rp_json_int(rp_json_at(list, i), &count) || count < 1 ||
            count > RP_MAX_CONFORMER_CHANNELS) {
            return rp_fail(s->err, RP_INVALID,
                           "'subsampling_conv_channels' must be two integers from 1 to %d",
                           RP_MAX_CONFORMER_CHANNELS);
        }
        channels[i] = (int32_t)count;
    }
    return RP_OK;
}

/* transformers works in chunks of rows, which shows only in where its relative positions start. */
static rp_status read_attention(rp_settings *s, rp_conformer_config *c) {
    int32_t chunk_size = 12, context = 13;
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("attention_chunk_size"), 1, WINDOW_TOKENS, &chunk_size));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("attention_context_left"), 2, RP_MAX_CONFORMER_WINDOW + 1,
                          &context));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("attention_context_right"), 0));
    c->window = context - 1;
    c->first_position = (chunk_size + c->window) / 2 - c->window;
    return rp_setting_float(s, RP_JSON_KEY("attention_logit_cap"), 0.1, 1e3, &c->score_cap);
}

/* An mmproj file shows some sizes only as a tensor's last dimension. A tensor that is missing or
 * has another shape is named once it is bound. */
static void read_shape(const rp_gguf *file, const char *name, int32_t most, int32_t *out) {
    const rp_gguf_tensor *tensor = rp_gguf_find_tensor(file, name);
    const int64_t size = tensor && tensor->n_dims > 0 ? tensor->shape[tensor->n_dims - 1] : 0;
    if (size >= 1 && size <= most) *out = (int32_t)size;
}

static void read_shapes(const rp_gguf *file, rp_conformer_config *c) {
    read_shape(file, "a.conv1d.0.norm.weight", RP_MAX_CONFORMER_CHANNELS, &c->channels[0]);
    read_shape(file, "a.conv1d.1.norm.weight", RP_MAX_CONFORMER_CHANNELS, &c->channels[1]);
    read_shape(file, "a.blk.0.conv_dw.weight", RP_MAX_CONFORMER_WINDOW, &c->n_taps);
    read_shape(file, "a.pre_encode.out.bias", MOST_SIZE, &c->output_size);
}

static rp_status read_conformer(rp_encoder_source *source, rp_encoder_config *out) {
    static const rp_tower_keys keys = {.n_layers = "num_hidden_layers",
                                       .hidden_size = "hidden_size",
                                       .n_heads = "num_attention_heads",
                                       .activation = "hidden_act",
                                       .norm_epsilon = "rms_norm_eps"};
    rp_settings *s = &source->own;
    rp_conformer_config *c = &out->conformer;
    out->tower = (rp_tower_config){12, 1024, 4096, 8, 0, EPSILON};
    *c = (rp_conformer_config){.channels = {128, 32},
                               .n_taps = 5,
                               .output_size = 1536,
                               .score_cap = 50,
                               .residual_weight = 0.5F,
                               .largest_value = 1e10F};
    out->n_mels = 128;
    out->most_tokens = WINDOW_TOKENS;
    RP_TRY(rp_tower_config_read(s, &keys, "silu", &out->tower));
    out->tower.feed_forward_size = 4 * out->tower.hidden_size;
    RP_TRY(read_channels(s, c->channels));
    RP_TRY(read_attention(s, c));
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("num_mel_bins"), 1, 256, &out->n_mels));
    RP_TRY(
        rp_setting_int(s, RP_JSON_KEY("conv_kernel_size"), 1, RP_MAX_CONFORMER_WINDOW, &c->n_taps));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("output_proj_dims"), 1, MOST_SIZE, &c->output_size));
    RP_TRY(rp_setting_float(s, RP_JSON_KEY("residual_weight"), 1e-3, 1e3, &c->residual_weight));
    RP_TRY(rp_setting_float(s, RP_JSON_KEY("gradient_clipping"), 1e-3, 1e38, &c->largest_value));
    if (!s->gguf) return RP_OK;
    out->tower.norm_epsilon = EPSILON;
    read_shapes(s->gguf, c);
    return RP_OK;
}

/* Of the feature extractor's settings, only the number of bands may differ from the usual. */
static rp_status read_extractor(const rp_encoder_source *source, const rp_json *settings,
                                rp_encoder_config *out) {
    static const struct {
        const char *key;
        double value;
    } usual[] = {{"sampling_rate", RP_SAMPLE_RATE},
                 {"frame_length_ms", 20},
                 {"hop_length_ms", 10},
                 {"frame_length", 2 * RP_FRAME_SAMPLES},
                 {"hop_length", RP_FRAME_SAMPLES},
                 {"fft_length", 512},
                 {"fft_overdrive", 0},
                 {"min_frequency", 0},
                 {"max_frequency", RP_SAMPLE_RATE / 2.0},
                 {"preemphasis", 0},
                 {"dither", 0},
                 {"input_scale_factor", 1},
                 {"mel_floor", 1e-3},
                 {"per_bin_mean", 0},
                 {"per_bin_stddev", 1}};
    rp_settings s = {.json = settings, .err = source->own.err};
    for (size_t i = 0; i < RP_COUNT(usual); i++)
        RP_TRY(rp_setting_expect(&s, RP_JSON_KEY(usual[i].key), usual[i].value));
    return rp_setting_int(&s, RP_JSON_KEY("feature_size"), 1, 256, &out->n_mels);
}

/* The conformer's pieces, tensors and stages. */

static rp_piece_shape measure_window(const rp_encoder_config *encoder, const rp_media *media,
                                     int32_t piece) {
    (void)encoder;
    const int32_t n_frames = rp_mel_gemma_frames(rp_window_samples(media, piece));
    return (rp_piece_shape){.n_tokens = rp_halved(rp_halved(n_frames)), .n_frames = n_frames};
}

static rp_status load_windows(const rp_encoder_config *encoder, const rp_media *media,
                              rp_pieces *out, rp_error *err) {
    return rp_windows_load(encoder, media, rp_mel_gemma, out, err);
}

typedef struct {
    rp_subsampler subsampler;
    rp_conformer_buffers buffers;
    rp_linear output;
    rp_stage leave;
    projection projection;
    rp_conformer_layer layers[];
} conformer;

static rp_status bind_conformer(rp_binder *binder, rp_encoder_model *model) {
    const rp_encoder_config *config = &model->config;
    const int32_t output_size = config->conformer.output_size;
    conformer *c = model->own;
    const rp_joined_name prefix =
        config->is_gguf ? rp_join_name("a.", "", "")
                        : rp_find_prefix(binder->checkpoint, "audio_tower.", "output_proj.weight");
    RP_TRY(rp_subsampler_bind(binder, model, prefix.text, &c->subsampler));
    for (int32_t i = 0; i < config->tower.n_layers; i++) {
        char layer[32];
        snprintf(layer, sizeof layer, "%s.%d.", config->is_gguf ? "blk" : "layers", i);
        RP_TRY(rp_conformer_bind(binder, model, rp_join_name(prefix.text, layer, "").text,
                                 &c->layers[i]));
    }
    RP_TRY(rp_module_bind_end(binder, prefix.text,
                              config->is_gguf ? "pre_encode.out" : "output_proj",
                              RP_SIZES(output_size, config->tower.hidden_size), true, &c->output));
    return bind_projection(binder, model, output_size, &c->projection);
}

static void build_conformer(rp_encoder_model *model) {
    conformer *c = model->own;
    rp_conformer_build(model, &c->buffers, c->layers);
    rp_subsampler_build(model, c->buffers.residual, &c->subsampler);
    build_projection(model, model->config.conformer.output_size, &c->projection);
    c->leave =
        rp_module_add_linear(&model->module, c->buffers.residual, c->projection.input, &c->output);
}

static void hash_conformer(const rp_encoder_model *model, rp_hash *hash) {
    const conformer *c = model->own;
    rp_hash_bytes(hash, &model->config.conformer, sizeof model->config.conformer);
    for (int32_t i = 0; i < model->config.tower.n_layers; i++)
        rp_conformer_hash(&c->layers[i], hash);
}

/* The first pass is the subsampler's, the last is the projection's, and each other is a layer. */
static bool advance_conformer(rp_encoder *encoder) {
    const conformer *c = encoder->model->own;
    const int32_t pass = encoder->pass, last = encoder->model->config.tower.n_layers + 1;
    const rp_range rows =
        rp_encoder_next_slice(encoder, encoder->piece.n_tokens, RP_CONFORMER_SLICE);
    if (pass == 0) {
        if (rows.begin == 0) rp_conformer_begin(encoder, &c->buffers);
        rp_subsampler_run(encoder, &c->subsampler, rows);
    } else if (pass < last) {
        rp_conformer_run(encoder, &c->buffers, &c->layers[pass - 1], rows);
    } else {
        rp_encoder_run(encoder, c->leave, rows);
        rp_encoder_run(encoder, c->projection.stage, rows);
    }
    return encoder->pass > last;
}

const rp_encoder_family rp_gemma4_sound_encoder = {
    .kind = RP_MEDIA_SOUND,
    .model_types = {"gemma4"},
    .projector_type = "gemma4a",
    .architectures = {"gemma4"},
    .placeholder_key = "audio_token_id",
    .usual_placeholder = 258881,
    .tensor_marks = {"audio_tower.", "embed_audio."},
    .rules = {.tag = PLACEHOLDER,
              .placeholders = {PLACEHOLDER},
              .marks = {BEFORE_SOUND, AFTER_SOUND},
              .count = rp_windows_count,
              .measure = measure_window,
              .write_markup = write_markup,
              .load = load_windows},
    .read = read_conformer,
    .read_processor = read_extractor,
    .own_size = sizeof(conformer),
    .layer_size = sizeof(rp_conformer_layer),
    .bind = bind_conformer,
    .build = build_conformer,
    .hash = hash_conformer,
    .advance = advance_conformer,
};

/* The unified models. Their tower's hidden_size is the samples of one token. No token depends on
 * another, so pieces only bound the work. */

static rp_status read_unified(rp_encoder_source *source, rp_encoder_config *out) {
    out->tower = (rp_tower_config){.hidden_size = 640, .norm_epsilon = EPSILON};
    out->most_tokens = WINDOW_TOKENS;
    RP_TRY(rp_setting_int(&source->own, RP_KEY("audio_embed_dim", "embedding_length"), 1, MOST_SIZE,
                          &out->tower.hidden_size));
    return rp_setting_float(&source->own, RP_JSON_KEY("rms_norm_eps"), 1e-30, 1,
                            &out->tower.norm_epsilon);
}

static int32_t count_frames(const rp_encoder_config *encoder, const rp_media *media) {
    return rp_divide_up(media->facts.n_samples, encoder->tower.hidden_size);
}

static int32_t count_runs(const rp_encoder_config *encoder, const rp_media *media) {
    return rp_divide_up(count_frames(encoder, media), WINDOW_TOKENS);
}

static rp_piece_shape measure_run(const rp_encoder_config *encoder, const rp_media *media,
                                  int32_t piece) {
    const int32_t rest = count_frames(encoder, media) - piece * WINDOW_TOKENS;
    return (rp_piece_shape){.n_tokens = rp_smaller(rest, WINDOW_TOKENS)};
}

/* Zeros fill the last token. */
static rp_status load_samples(const rp_encoder_config *encoder, const rp_media *media,
                              rp_pieces *out, rp_error *err) {
    const size_t frame_size = (size_t)encoder->tower.hidden_size * sizeof(float);
    rp_sound sound;
    RP_TRY(rp_sound_decode(media->bytes, media->size, &sound, err));
    out->piece_size = WINDOW_TOKENS * frame_size;
    out->data = rp_alloc((size_t)count_frames(encoder, media), frame_size);
    if (out->data) memcpy(out->data, sound.samples, (size_t)media->facts.n_samples * sizeof(float));
    rp_sound_free(&sound);
    return out->data ? RP_OK : rp_no_memory(err);
}

static rp_status bind_unified(rp_binder *binder, rp_encoder_model *model) {
    return bind_projection(binder, model, model->config.tower.hidden_size, model->own);
}

static void build_unified(rp_encoder_model *model) {
    build_projection(model, model->config.tower.hidden_size, model->own);
}

static bool advance_unified(rp_encoder *encoder) {
    const projection *p = encoder->model->own;
    const size_t size = (size_t)encoder->model->config.tower.hidden_size;
    const rp_rows input = rp_encoder_rows(encoder, p->input);
    const rp_range rows =
        rp_encoder_next_slice(encoder, encoder->piece.n_tokens, RP_CONFORMER_SLICE);
    for (int32_t row = rows.begin; row < rows.end; row++) {
        memcpy(rp_row(&input, row - rows.begin), (const float *)encoder->input + row * size,
               size * sizeof(float));
    }
    rp_encoder_run(encoder, p->stage, rows);
    return encoder->pass > 0;
}

const rp_encoder_family rp_gemma4_unified_sound_encoder = {
    .kind = RP_MEDIA_SOUND,
    .model_types = {"gemma4_unified"},
    .projector_type = "gemma4ua",
    .architectures = {"gemma4"},
    .placeholder_key = "audio_token_id",
    .usual_placeholder = 258881,
    .tensor_marks = {"embed_audio."},
    .rules = {.tag = PLACEHOLDER,
              .placeholders = {PLACEHOLDER},
              .marks = {BEFORE_SOUND, AFTER_SOUND},
              .count = count_runs,
              .measure = measure_run,
              .write_markup = write_markup,
              .load = load_samples},
    .read = read_unified,
    .own_size = sizeof(projection),
    .bind = bind_unified,
    .build = build_unified,
    .advance = advance_unified,
};

/* Whisper's encoder: two convolutions make a row of every two mel frames. Qwen2-Audio has the same,
 * and then averages every two rows into one token.
 *
 * Qwen2-Audio masks the rows past a recording's end, so those are never computed. */
#include <string.h>

#include "media/windows.h"
#include "model/tower.h"

enum { TAPS = 3, WINDOW_FRAMES = 2 * RP_SOUND_POSITIONS };

_Static_assert((int)RP_WINDOW_FRAMES == (int)WINDOW_FRAMES, "the encoder takes one window");

typedef struct {
    rp_tower tower;
    rp_linear convolutions[2], projection;
    rp_stage convolve[2], project;
    int32_t frame_taps, between, row_taps; /* buffers */
    rp_tower_layer layers[];
} weights;

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    out->tower = (rp_tower_config){32, 1280, 5120, 20, 0, 0};
    out->n_mels = 128;
    out->most_tokens = RP_SOUND_POSITIONS / 2;
    return rp_whisper_encoder_read(source->own.json, &out->tower, &out->n_mels, source->own.err);
}

/* Pieces. */

/* The second convolution halves the frames, rounding up, and pooling halves them again. */
static rp_piece_shape measure(const rp_encoder_config *config, const rp_media *media,
                              int32_t piece) {
    (void)config;
    const int32_t n_frames = rp_divide_up(rp_window_samples(media, piece), RP_FRAME_SAMPLES);
    return (rp_piece_shape){.n_tokens = (n_frames + 1) / 4, .n_frames = n_frames};
}

static void write_markup(const rp_encoder_config *config, const rp_media *media, rp_buffer *out) {
    for (int32_t i = rp_windows_count(config, media); i > 0; i--)
        rp_buffer_text(out, config->placeholder_text);
}

static rp_status load(const rp_encoder_config *config, const rp_media *media, rp_pieces *out,
                      rp_error *err) {
    return rp_windows_load(config, media, rp_mel_window, out, err);
}

/* Weights. */

static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    weights *w = model->own;
    const int32_t size = model->config.tower.hidden_size;
    const rp_joined_name found = rp_find_prefix(
        binder->checkpoint, model->width ? "audio_tower." : "model.encoder.", "conv1.weight");
    const char *prefix = found.text;
    w->tower = (rp_tower){model->config.tower, .layers = w->layers};
    w->convolutions[0].mode = w->convolutions[1].mode = RP_LINEAR_GELU_ERF;
    RP_TRY(rp_tower_bind(binder, &rp_whisper_names, prefix, &w->tower));
    RP_TRY(rp_module_bind_end(binder, prefix, "conv1", RP_SIZES(size, model->config.n_mels, TAPS),
                              true, &w->convolutions[0]));
    RP_TRY(rp_module_bind_end(binder, prefix, "conv2", RP_SIZES(size, size, TAPS), true,
                              &w->convolutions[1]));
    if (model->width == 0) return RP_OK;
    return rp_module_bind_end(binder, strstr(prefix, "model.") ? "model." : "",
                              "multi_modal_projector.linear", RP_SIZES(model->width, size), true,
                              &w->projection);
}

static void build(rp_encoder_model *model) {
    weights *w = model->own;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    module->most_rows = WINDOW_FRAMES;
    rp_tower_build(&w->tower, module);
    const int32_t size = model->config.tower.hidden_size, residual = w->tower.residual;
    w->frame_taps = rp_program_add_buffer(p, TAPS * model->config.n_mels, 0);
    w->row_taps = rp_program_add_buffer(p, TAPS * size, 0);
    w->between = rp_program_add_buffer(p, size, 0);
    w->convolve[0] = rp_module_add_linear(module, w->frame_taps, w->between, &w->convolutions[0]);
    w->convolve[1] = rp_module_add_linear(module, w->row_taps, residual, &w->convolutions[1]);
    model->output = model->width > 0 ? rp_program_add_buffer(p, model->width, 0) : residual;
    if (model->width > 0)
        w->project = rp_module_add_linear(module, residual, model->output, &w->projection);
}

/* Stages. */

/* A convolution's input for one row: each channel of three frames, with zeros outside the window.
 */
static void gather_taps(const float *frames, size_t stride, int32_t n_channels, int32_t middle,
                        float *out) {
    for (int32_t tap = 0; tap < TAPS; tap++) {
        const int32_t frame = middle + tap - 1;
        const bool is_inside = frame >= 0 && frame < WINDOW_FRAMES;
        for (int32_t c = 0; c < n_channels; c++)
            out[TAPS * c + tap] = is_inside ? frames[frame * stride + c] : 0;
    }
}

static void enter(const weights *w, rp_encoder *e, int32_t n_rows) {
    const int32_t n_mels = e->model->config.n_mels, size = w->tower.config.hidden_size;
    const rp_range all = rp_encoder_next_slice(e, n_rows, n_rows);
    const rp_rows frame_taps = rp_encoder_rows(e, w->frame_taps);
    for (int32_t r = 0; r < 2 * n_rows; r++)
        gather_taps(e->input, (size_t)n_mels, n_mels, r, rp_row(&frame_taps, r));
    rp_encoder_run(e, w->convolve[0], (rp_range){0, 2 * n_rows});

    const rp_rows between = rp_encoder_rows(e, w->between);
    const rp_rows row_taps = rp_encoder_rows(e, w->row_taps);
    for (int32_t r = 0; r < n_rows; r++)
        gather_taps(between.data, between.stride, size, 2 * r, rp_row(&row_taps, r));
    rp_encoder_run(e, w->convolve[1], all);
    rp_tower_add_positions(&w->tower, e, all);
}

static void leave(const weights *w, const rp_encoder *e, int32_t n_rows) {
    if (e->model->width == 0) {
        rp_encoder_run(e, w->tower.last_norm, (rp_range){0, n_rows});
        return;
    }
    const rp_range tokens = {0, n_rows / 2};
    const rp_rows rows = rp_encoder_rows(e, w->tower.residual);
    for (int32_t r = 0; r < tokens.end; r++) {
        const float *a = rp_row(&rows, 2 * r), *b = rp_row(&rows, 2 * r + 1);
        float *out = rp_row(&rows, r);
        for (int32_t i = 0; i < w->tower.config.hidden_size; i++) out[i] = (a[i] + b[i]) / 2;
    }
    rp_encoder_run(e, w->tower.last_norm, tokens);
    rp_encoder_run(e, w->project, tokens);
}

static bool advance(rp_encoder *e) {
    const weights *w = e->model->own;
    const int32_t n_rows = (e->piece.n_frames + 1) / 2;
    if (rp_tower_advance(&w->tower, e, n_rows, NULL)) return false;
    if (e->pass == 0) {
        enter(w, e, n_rows);
        return false;
    }
    leave(w, e, n_rows);
    return true;
}

const rp_encoder_family rp_qwen2_audio_encoder = {
    .kind = RP_MEDIA_SOUND,
    .model_types = {"qwen2_audio"},
    .placeholder_key = "audio_token_index",
    .usual_placeholder = 151646,
    .is_integral = true,
    .tensor_marks = {"audio_tower.", "multi_modal_projector.", "model.encoder."},
    .rules = {.tag = "<|AUDIO|>",
              .placeholders = {"<|AUDIO|>"},
              .marks = {"<|audio_bos|>", "<|audio_eos|>"},
              .count = rp_windows_count,
              .measure = measure,
              .write_markup = write_markup,
              .load = load},
    .read = read_settings,
    .own_size = sizeof(weights),
    .layer_size = sizeof(rp_tower_layer),
    .bind = bind,
    .build = build,
    .advance = advance,
};

/* Whisper's encoder: two convolutions make a row of every two mel frames. Qwen2-Audio has the same,
 * and then averages every two rows into one token.
 *
 * Qwen2-Audio masks the rows past a recording's end, so those are never computed. */
#include <string.h>

#include "model/modality.h"

enum { TAPS = 3, WINDOW_FRAMES = 2 * RP_SOUND_POSITIONS };

static rp_status bind(rp_binder *binder, const char *prefix, void *context) {
    rp_encoder_model *e = context;
    const int32_t size = e->config.tower.hidden_size;
    e->entries[0].linear.mode = e->entries[1].linear.mode = RP_LINEAR_GELU_ERF;
    RP_TRY(rp_tower_bind_end(binder, prefix, "conv1", RP_SIZES(size, e->config.n_mels, TAPS), true,
                             &e->entries[0].linear));
    RP_TRY(rp_tower_bind_end(binder, prefix, "conv2", RP_SIZES(size, size, TAPS), true,
                             &e->entries[1].linear));
    if (e->width == 0) return RP_OK;
    return rp_tower_bind_end(binder, strstr(prefix, "model.") ? "model." : "",
                             "multi_modal_projector.linear", RP_SIZES(e->width, size), true,
                             &e->projection.linear);
}

static void add_stages(void *context) {
    rp_encoder_model *e = context;
    const int32_t size = e->config.tower.hidden_size, residual = e->tower.residual;
    rp_program *p = &e->tower.program;
    const int32_t frame_taps = rp_program_add_buffer(p, TAPS * e->config.n_mels, 0);
    const int32_t row_taps = rp_program_add_buffer(p, TAPS * size, 0);
    e->between = rp_program_add_buffer(p, size, 0);
    rp_encoder_add_end(e, &e->entries[0], frame_taps, e->between);
    rp_encoder_add_end(e, &e->entries[1], row_taps, residual);
    e->output = e->width > 0 ? rp_program_add_buffer(p, e->width, 0) : residual;
    if (e->width > 0) rp_encoder_add_end(e, &e->projection, residual, e->output);
}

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

static int32_t enter(const rp_encoder_model *e, rp_runner *runner, const void *input,
                     int32_t n_frames) {
    const int32_t n_mels = e->config.n_mels, size = e->config.tower.hidden_size;
    const int32_t n_rows = (n_frames + 1) / 2;
    const rp_rows frame_taps = rp_runner_rows(runner, e->entries[0].input);
    for (int32_t r = 0; r < 2 * n_rows; r++)
        gather_taps(input, (size_t)n_mels, n_mels, r, rp_row(&frame_taps, r));
    rp_encoder_run_end(runner, &e->entries[0], 2 * n_rows);

    const rp_rows between = rp_runner_read(runner, e->between, 2 * n_rows);
    const rp_rows row_taps = rp_runner_rows(runner, e->entries[1].input);
    for (int32_t r = 0; r < n_rows; r++)
        gather_taps(between.data, between.stride, size, 2 * r, rp_row(&row_taps, r));
    rp_encoder_run_end(runner, &e->entries[1], n_rows);
    return n_rows;
}

static int32_t leave(const rp_encoder_model *e, rp_runner *runner, int32_t n_rows) {
    if (e->width == 0) {
        rp_runner_run(runner, e->tower.last_norm, 0, n_rows);
        return n_rows;
    }
    const int32_t n_tokens = n_rows / 2;
    const rp_rows rows = rp_runner_read(runner, e->tower.residual, n_rows);
    for (int32_t r = 0; r < n_tokens; r++) {
        const float *a = rp_row(&rows, 2 * r), *b = rp_row(&rows, 2 * r + 1);
        float *out = rp_row(&rows, r);
        for (int32_t i = 0; i < e->config.tower.hidden_size; i++) out[i] = (a[i] + b[i]) / 2;
    }
    rp_runner_write(runner, e->tower.residual, n_tokens);
    rp_runner_run(runner, e->tower.last_norm, 0, n_tokens);
    rp_runner_run(runner, e->projection.stage, 0, n_tokens);
    return n_tokens;
}

const rp_modality_parts rp_audio_parts = {RP_TOWER_SOUND,
                                          {"audio_tower.", "model.audio_tower.", "model.encoder."},
                                          "embed_positions.weight",
                                          WINDOW_FRAMES,
                                          bind,
                                          add_stages,
                                          enter,
                                          leave};

/* Whisper's encoder: two convolutions make a row of every two mel frames. Qwen2-Audio has the same,
 * and then averages every two rows into one token.
 *
 * Qwen2-Audio masks the rows past a recording's end, so those are never computed. */
#include <string.h>

#include "base/bounds.h"
#include "model/senses.h"

enum { TAPS = 3, WINDOW_FRAMES = 2 * RP_SOUND_POSITIONS };

static int32_t widest_input(const rp_encoder_config *config) {
    return TAPS * rp_larger(config->n_mels, config->tower.hidden_size);
}

static rp_status bind(rp_binder *binder, const char *prefix, void *context) {
    rp_encoder *e = context;
    const int32_t size = e->config.tower.hidden_size;
    e->entries[0].mode = e->entries[1].mode = RP_LINEAR_GELU_ERF;
    RP_TRY(rp_tower_bind_end(binder, prefix, "conv1", RP_SIZES(size, e->config.n_mels, TAPS), true,
                             &e->entries[0]));
    RP_TRY(rp_tower_bind_end(binder, prefix, "conv2", RP_SIZES(size, size, TAPS), true,
                             &e->entries[1]));
    if (e->width == 0) return RP_OK;
    return rp_tower_bind_end(binder, strstr(prefix, "model.") ? "model." : "",
                             "multi_modal_projector.linear", RP_SIZES(e->width, size), true,
                             &e->projection);
}

static rp_status add_rows(rp_encoder *e, rp_error *err) {
    const int32_t size = e->config.tower.hidden_size;
    rp_tower *tower = &e->tower;
    RP_TRY(rp_tower_add_rows(tower, WINDOW_FRAMES, TAPS * e->config.n_mels, &e->gathered[0], err));
    RP_TRY(rp_tower_add_rows(tower, WINDOW_FRAMES, size, &e->between, err));
    RP_TRY(rp_tower_add_rows(tower, RP_SOUND_POSITIONS, TAPS * size, &e->gathered[1], err));
    e->output = tower->residual;
    if (e->width == 0) return RP_OK;
    return rp_tower_add_rows(tower, RP_SOUND_POSITIONS / 2, e->width, &e->output, err);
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

static void enter(rp_encoder *e, const void *input, int32_t n_frames) {
    const int32_t n_mels = e->config.n_mels, size = e->config.tower.hidden_size;
    e->n_rows = (n_frames + 1) / 2;
    for (int32_t r = 0; r < 2 * e->n_rows; r++)
        gather_taps(input, (size_t)n_mels, n_mels, r, rp_row(&e->gathered[0], r));
    rp_backend_apply(e->tower.backend, &e->entries[0], e->gathered[0], e->between, 2 * e->n_rows);
    for (int32_t r = 0; r < e->n_rows; r++)
        gather_taps(e->between.data, e->between.stride, size, 2 * r, rp_row(&e->gathered[1], r));
    rp_backend_apply(e->tower.backend, &e->entries[1], e->gathered[1], e->tower.residual,
                     e->n_rows);
}

static void leave(rp_encoder *e) {
    const rp_rows *rows = &e->tower.residual;
    if (e->width == 0) {
        rp_tower_finish(&e->tower, 0, e->n_rows);
        return;
    }
    const int32_t n_tokens = e->n_rows / 2;
    for (int32_t r = 0; r < n_tokens; r++) {
        const float *a = rp_row(rows, 2 * r), *b = rp_row(rows, 2 * r + 1);
        float *out = rp_row(rows, r);
        for (int32_t i = 0; i < e->config.tower.hidden_size; i++) out[i] = (a[i] + b[i]) / 2;
    }
    rp_tower_finish(&e->tower, 0, n_tokens);
    rp_backend_apply(e->tower.backend, &e->projection, *rows, e->output, n_tokens);
}

const rp_sense_parts rp_hearing = {RP_TOWER_SOUND,
                                   {"audio_tower.", "model.audio_tower.", "model.encoder."},
                                   "embed_positions.weight",
                                   widest_input,
                                   bind,
                                   add_rows,
                                   enter,
                                   leave};

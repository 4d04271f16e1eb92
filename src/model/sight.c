/* SmolVLM's encoder: each patch of a tile is a row, and at the end each square of patches becomes
 * one token. */
#include <string.h>

#include "base/bounds.h"
#include "model/senses.h"

static int32_t patch_values(const rp_encoder_config *config) {
    return 3 * config->patch_size * config->patch_size;
}

static int32_t square_values(const rp_encoder_config *config) {
    return config->tower.hidden_size * config->scale_factor * config->scale_factor;
}

static int32_t widest_input(const rp_encoder_config *config) {
    return rp_larger(patch_values(config), square_values(config));
}

static rp_status bind(rp_binder *binder, const char *prefix, void *context) {
    rp_encoder *e = context;
    const int32_t side = e->config.patch_size;
    RP_TRY(rp_tower_bind_end(binder, prefix, "embeddings.patch_embedding",
                             RP_SIZES(e->config.tower.hidden_size, 3, side, side), true,
                             &e->entries[0]));
    return rp_tower_bind_end(binder, "model.connector.", "modality_projection.proj",
                             RP_SIZES(e->width, square_values(&e->config)), false, &e->projection);
}

static rp_status add_rows(rp_encoder *e, rp_error *err) {
    const rp_encoder_config *c = &e->config;
    RP_TRY(
        rp_tower_add_rows(&e->tower, c->tower.n_positions, patch_values(c), &e->gathered[0], err));
    RP_TRY(rp_tower_add_rows(&e->tower, c->tile_tokens, square_values(c), &e->gathered[1], err));
    return rp_tower_add_rows(&e->tower, c->tile_tokens, e->width, &e->output, err);
}

static void read_patch(const rp_encoder_config *config, const uint8_t *corner, float *out) {
    const int32_t side = config->patch_size;
    for (int channel = 0; channel < 3; channel++) {
        const float scale = config->pixel_scale[channel], offset = config->pixel_offset[channel];
        for (int32_t y = 0; y < side; y++) {
            const uint8_t *line = corner + 3 * y * config->tiling.tile_size + channel;
            for (int32_t x = 0; x < side; x++) *out++ = (float)line[3 * x] * scale + offset;
        }
    }
}

static void enter(rp_encoder *e, const void *input, int32_t n_frames) {
    (void)n_frames;
    const int32_t side = e->config.patch_size, tile_size = e->config.tiling.tile_size;
    const int32_t across = tile_size / side;
    e->n_rows = across * across;
    for (int32_t r = 0; r < e->n_rows; r++) {
        const uint8_t *corner =
            (const uint8_t *)input + 3 * side * (r / across * tile_size + r % across);
        read_patch(&e->config, corner, rp_row(&e->gathered[0], r));
    }
    rp_backend_apply(e->tower.backend, &e->entries[0], e->gathered[0], e->tower.residual,
                     e->n_rows);
}

static void leave(rp_encoder *e) {
    const int32_t size = e->config.tower.hidden_size, factor = e->config.scale_factor;
    const int32_t across = e->config.tiling.tile_size / e->config.patch_size;
    rp_tower_finish(&e->tower, 0, e->n_rows);
    for (int32_t r = 0; r < e->n_rows; r++) {
        const int32_t y = r / across, x = r % across;
        float *token = rp_row(&e->gathered[1], y / factor * (across / factor) + x / factor);
        memcpy(token + (y % factor * factor + x % factor) * size, rp_row(&e->tower.residual, r),
               (size_t)size * sizeof *token);
    }
    rp_backend_apply(e->tower.backend, &e->projection, e->gathered[1], e->output,
                     e->config.tile_tokens);
}

const rp_sense_parts rp_sight = {
    RP_TOWER_VISION, {"model.vision_model."}, NULL, widest_input, bind, add_rows, enter, leave};

/* SmolVLM's encoder: each patch of a tile is a row, and at the end each square of patches becomes
 * one token. */
#include <string.h>

#include "model/modality.h"

static int32_t patch_values(const rp_encoder_config *config) {
    return 3 * config->patch_size * config->patch_size;
}

static int32_t square_values(const rp_encoder_config *config) {
    return config->tower.hidden_size * config->scale_factor * config->scale_factor;
}

static rp_status bind(rp_binder *binder, const char *prefix, void *context) {
    rp_encoder_model *e = context;
    const int32_t side = e->config.patch_size;
    RP_TRY(rp_tower_bind_end(binder, prefix, "embeddings.patch_embedding",
                             RP_SIZES(e->config.tower.hidden_size, 3, side, side), true,
                             &e->entries[0].linear));
    return rp_tower_bind_end(binder, "model.connector.", "modality_projection.proj",
                             RP_SIZES(e->width, square_values(&e->config)), false,
                             &e->projection.linear);
}

static void add_stages(void *context) {
    rp_encoder_model *e = context;
    const rp_encoder_config *c = &e->config;
    rp_program *p = &e->tower.program;
    const int32_t patches = rp_program_add_buffer(p, patch_values(c), 0);
    const int32_t squares = rp_program_add_buffer(p, square_values(c), c->tile_tokens);
    e->output = rp_program_add_buffer(p, e->width, c->tile_tokens);
    rp_encoder_add_end(e, &e->entries[0], patches, e->tower.residual);
    rp_encoder_add_end(e, &e->projection, squares, e->output);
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

static int32_t enter(const rp_encoder_model *e, rp_runner *runner, const void *input,
                     int32_t n_frames) {
    (void)n_frames;
    const int32_t side = e->config.patch_size, tile_size = e->config.tiling.tile_size;
    const int32_t across = tile_size / side, n_rows = across * across;
    const rp_rows patches = rp_runner_rows(runner, e->entries[0].input);
    for (int32_t r = 0; r < n_rows; r++) {
        const uint8_t *corner =
            (const uint8_t *)input + 3 * side * (r / across * tile_size + r % across);
        read_patch(&e->config, corner, rp_row(&patches, r));
    }
    rp_encoder_run_end(runner, &e->entries[0], n_rows);
    return n_rows;
}

static int32_t leave(const rp_encoder_model *e, rp_runner *runner, int32_t n_rows) {
    const int32_t size = e->config.tower.hidden_size, factor = e->config.scale_factor;
    const int32_t across = e->config.tiling.tile_size / e->config.patch_size;
    rp_runner_run(runner, e->tower.last_norm, 0, n_rows);
    const rp_rows patches = rp_runner_read(runner, e->tower.residual, n_rows);
    const rp_rows squares = rp_runner_rows(runner, e->projection.input);
    for (int32_t r = 0; r < n_rows; r++) {
        const int32_t y = r / across, x = r % across;
        float *token = rp_row(&squares, y / factor * (across / factor) + x / factor);
        memcpy(token + (y % factor * factor + x % factor) * size, rp_row(&patches, r),
               (size_t)size * sizeof *token);
    }
    rp_encoder_run_end(runner, &e->projection, e->config.tile_tokens);
    return e->config.tile_tokens;
}

const rp_modality_parts rp_vision_parts = {
    RP_TOWER_VISION, {"model.vision_model."}, NULL, 0, bind, add_stages, enter, leave};

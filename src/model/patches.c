#include "model/patches.h"

#include <math.h>
#include <string.h>

#include "base/math.h"

rp_patch_grid rp_patch_grid_of(const rp_encoder *encoder) {
    const int32_t factor = encoder->model->config.pictures.scale_factor;
    const int32_t columns = encoder->piece.columns * factor;
    const int32_t lines = encoder->piece.n_tokens / encoder->piece.columns * factor;
    return (rp_patch_grid){lines, columns, lines * columns};
}

typedef struct {
    const rp_picture_config *config;
    const uint8_t *pixels;
    size_t line_size; /* of the pixels */
    int32_t columns, first, n_copies;
    rp_patch_order order;
    rp_rows out;
} patch_reading;

static void read_patch(const void *context, int32_t row) {
    const patch_reading *r = context;
    const size_t side = (size_t)r->config->patch_size, area = side * side;
    const size_t line = (size_t)((r->first + row) / r->columns);
    const size_t column = (size_t)((r->first + row) % r->columns);
    const uint8_t *corner = r->pixels + side * (line * r->line_size + 3 * column);
    const size_t step = r->order == RP_BY_PIXEL ? 3 : 1;
    for (size_t channel = 0; channel < 3; channel++) {
        const float scale = r->config->pixel_scale[channel];
        const float offset = r->config->pixel_offset[channel];
        float *out = rp_row(&r->out, row) +
                     (r->order == RP_BY_PIXEL ? channel : channel * (size_t)r->n_copies * area);
        for (size_t y = 0; y < side; y++) {
            const uint8_t *levels = corner + y * r->line_size + channel;
            for (size_t x = 0; x < side; x++)
                out[(y * side + x) * step] = (float)levels[3 * x] * scale + offset;
        }
        for (int32_t copy = 1; copy < r->n_copies; copy++)
            memcpy(out + (size_t)copy * area, out, area * sizeof *out);
    }
}

/* A tile may have a margin that is narrower than a patch. */
void rp_read_patches(const rp_encoder *encoder, rp_range slice, rp_patch_order order,
                     int32_t buffer) {
    const rp_encoder_model *model = encoder->model;
    const rp_picture_config *config = &model->config.pictures;
    const int32_t columns = rp_patch_grid_of(encoder).columns;
    const int32_t width = rp_larger(config->tiling.tile_size, columns * config->patch_size);
    const patch_reading reading = {.config = config,
                                   .pixels = encoder->input,
                                   .line_size = 3 * (size_t)width,
                                   .columns = columns,
                                   .first = slice.begin,
                                   .n_copies = model->module.program.buffers[buffer].width /
                                               rp_patch_values(&model->config),
                                   .order = order,
                                   .out = rp_encoder_rows(encoder, buffer)};
    rp_encoder_for_rows(encoder, slice.end - slice.begin, read_patch, &reading);
}

/* The row of one of a token's patches, which are counted line by line. */
static const float *patch_of(const rp_encoder *encoder, int32_t buffer, int32_t token,
                             int32_t patch) {
    const int32_t factor = encoder->model->config.pictures.scale_factor;
    const int32_t across = encoder->piece.columns;
    const int32_t line = token / across * factor + patch / factor;
    const int32_t column = token % across * factor + patch % factor;
    const rp_rows rows = rp_encoder_rows(encoder, buffer);
    return rp_row(&rows, line * across * factor + column);
}

void rp_join_squares(const rp_encoder *encoder, int32_t from, rp_range tokens, int32_t to) {
    const rp_encoder_config *config = &encoder->model->config;
    const size_t size = (size_t)config->tower.hidden_size;
    const rp_rows out = rp_encoder_rows(encoder, to);
    for (int32_t token = tokens.begin; token < tokens.end; token++) {
        for (int32_t patch = 0; patch < rp_square_patches(config); patch++) {
            memcpy(rp_row(&out, token - tokens.begin) + (size_t)patch * size,
                   patch_of(encoder, from, token, patch), size * sizeof(float));
        }
    }
}

void rp_average_squares(const rp_encoder *encoder, int32_t from, rp_range tokens, int32_t to) {
    const rp_encoder_config *config = &encoder->model->config;
    const int32_t size = config->tower.hidden_size, n_patches = rp_square_patches(config);
    const rp_rows out = rp_encoder_rows(encoder, to);
    for (int32_t token = tokens.begin; token < tokens.end; token++) {
        float *sum = rp_row(&out, token - tokens.begin);
        memset(sum, 0, (size_t)size * sizeof *sum);
        for (int32_t patch = 0; patch < n_patches; patch++) {
            const float *row = patch_of(encoder, from, token, patch);
            for (int32_t i = 0; i < size; i++) sum[i] += row[i];
        }
        for (int32_t i = 0; i < size; i++) sum[i] /= (float)n_patches;
    }
}

static int32_t axis_pairs(const rp_encoder_config *config) {
    return config->tower.hidden_size / config->tower.n_heads / 4;
}

int32_t rp_add_grid_angles(rp_encoder_model *model) {
    const rp_encoder_config *config = &model->config;
    return rp_program_add_buffer(&model->module.program, 2 * axis_pairs(config),
                                 config->most_tokens * config->pictures.scale_factor);
}

void rp_fill_grid_angles(const rp_encoder *encoder, int32_t buffer) {
    const rp_encoder_config *config = &encoder->model->config;
    const rp_patch_grid grid = rp_patch_grid_of(encoder);
    const rp_rows angles = rp_encoder_rows(encoder, buffer);
    const int32_t n_pairs = axis_pairs(config);
    const double decay = rp_math_log(config->pictures.rope_theta) / n_pairs;
    for (int32_t pair = 0; pair < n_pairs; pair++) {
        const double turns = rp_math_exp(-pair * decay) / (2 * M_PI);
        for (int32_t place = 0; place < rp_larger(grid.lines, grid.columns); place++) {
            double sine, cosine;
            rp_math_sincos_turns(turns * place, &sine, &cosine);
            rp_row(&angles, place)[pair] = (float)cosine;
            rp_row(&angles, place)[n_pairs + pair] = (float)sine;
        }
    }
}

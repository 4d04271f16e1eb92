#include "model/subsampler.h"

#include <string.h>

enum {
    SIDE = 3,
    TAPS = SIDE * SIDE,
    /* Rows are made this many at a time, so that their patches stay in the cache. */
    BLOCK_ROWS = 4,
};

static int32_t count_bands(const rp_encoder_config *config, int n_convolutions) {
    const int32_t after_first = rp_halved(config->n_mels);
    return n_convolutions == 1 ? after_first : rp_halved(after_first);
}

static int32_t count_inputs(const rp_encoder_config *config, int convolution) {
    return convolution == 0 ? 1 : config->conformer.channels[0];
}

static int32_t flat_size(const rp_encoder_config *config) {
    return count_bands(config, 2) * config->conformer.channels[1];
}

/* A patch has all channels of one tap side by side, so packing reorders the weights to that. */
static rp_status bind_convolution(rp_binder *binder, const rp_encoder_config *config,
                                  const char *prefix, int index, rp_subsampling *out) {
    const char *name = index == 0 ? "0" : "1";
    const int32_t n_inputs = count_inputs(config, index), n = config->conformer.channels[index];
    const rp_joined_name own =
        rp_join_name(prefix, config->is_gguf ? "conv1d." : "subsample_conv_projection.layer", name);
    rp_section matrix = {.kind = RP_SECTION_MATRIX,
                         .linear = &out->linear,
                         .inputs = {1, n_inputs, .inner_step = TAPS, .outer_step = 1}};
    RP_TRY(rp_binder_take(binder,
                          rp_join_name(own.text, config->is_gguf ? "" : ".conv", ".weight").text,
                          RP_SIZES(n, n_inputs, SIDE, SIDE), &matrix));
    rp_bind_matrix(binder, (rp_section){0}, matrix, true);
    return rp_module_bind_norm(binder, own.text, ".norm", n, &out->gain, NULL);
}

rp_status rp_subsampler_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                             rp_subsampler *s) {
    const rp_encoder_config *config = &model->config;
    for (int i = 0; i < 2; i++)
        RP_TRY(bind_convolution(binder, config, prefix, i, &s->convolutions[i]));
    return rp_module_bind_end(
        binder, prefix,
        config->is_gguf ? "input_projection" : "subsample_conv_projection.input_proj_linear",
        RP_SIZES(config->tower.hidden_size, flat_size(config)), false, &s->projection);
}

void rp_subsampler_build(rp_encoder_model *model, int32_t out, rp_subsampler *s) {
    const rp_encoder_config *config = &model->config;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    for (int i = 0; i < 2; i++) {
        rp_subsampling *c = &s->convolutions[i];
        const int32_t n_frames = i == 0 ? 2 * BLOCK_ROWS + 1 : BLOCK_ROWS;
        const int32_t n_rows = n_frames * count_bands(config, i + 1);
        c->patches = rp_program_add_buffer(p, TAPS * count_inputs(config, i), n_rows);
        c->out = rp_program_add_buffer(p, config->conformer.channels[i], n_rows);
        c->stage = rp_module_add_linear(module, c->patches, c->out, &c->linear);
        module->most_rows = rp_larger(module->most_rows, n_rows);
    }
    s->flat = rp_program_add_buffer(p, flat_size(config), 0);
    s->project = rp_module_add_linear(module, s->flat, out, &s->projection);
}

/* Some frames of a convolution's input or output. The channels of one band of one frame lie side by
 * side. There are zeros around the frames [0, n_frames) and around the bands. */
typedef struct {
    const float *data; /* at band 0 of frames.begin */
    size_t stride;     /* from one band to the next */
    rp_range frames;
    int32_t n_frames, n_bands, n_channels;
} grid;

typedef struct {
    const rp_encoder *encoder;
    const rp_subsampling *convolution;
    grid from, to;
} work;

static void gather_patch(const void *context, int32_t row) {
    const work *w = context;
    const grid *from = &w->from;
    const rp_rows patches = rp_encoder_rows(w->encoder, w->convolution->patches);
    const size_t size = (size_t)from->n_channels * sizeof(float);
    const int32_t first_frame = 2 * (w->to.frames.begin + row / w->to.n_bands) - 1;
    const int32_t first_band = 2 * (row % w->to.n_bands) - 1;
    float *out = rp_row(&patches, row);
    for (int32_t tap = 0; tap < TAPS; tap++, out += from->n_channels) {
        const int32_t frame = first_frame + tap / SIDE, band = first_band + tap % SIDE;
        if (frame < 0 || frame >= from->n_frames || band < 0 || band >= from->n_bands) {
            memset(out, 0, size);
            continue;
        }
        const size_t at = (size_t)(frame - from->frames.begin) * from->n_bands + band;
        memcpy(out, from->data + at * from->stride, size);
    }
}

static void activate(const void *context, int32_t row) {
    static const float no_offset[RP_MAX_CONFORMER_CHANNELS];
    const work *w = context;
    const rp_rows rows = rp_encoder_rows(w->encoder, w->convolution->out);
    const int32_t n = w->to.n_channels;
    float *x = rp_row(&rows, row);
    rp_runner_kernels(w->encoder->run.runner)
        ->layer_norm(x, w->convolution->gain, no_offset, rp_round_up(n, RP_BLOCK), n,
                     w->encoder->model->config.tower.norm_epsilon, x);
    for (int32_t i = 0; i < n; i++) x[i] = x[i] > 0 ? x[i] : 0;
}

/* `from` must have all frames that the wanted ones look at. */
static grid convolve(const rp_encoder *encoder, const rp_subsampler *s, int index, grid from,
                     rp_range wanted) {
    const rp_subsampling *c = &s->convolutions[index];
    const rp_rows out = rp_encoder_rows(encoder, c->out);
    const work w = {encoder, c, from,
                    .to = {out.data, out.stride, wanted, rp_halved(from.n_frames),
                           rp_halved(from.n_bands),
                           encoder->model->config.conformer.channels[index]}};
    const int32_t n_rows = (wanted.end - wanted.begin) * w.to.n_bands;
    rp_encoder_for_rows(encoder, n_rows, gather_patch, &w);
    rp_encoder_run(encoder, c->stage, (rp_range){0, n_rows});
    rp_encoder_for_rows(encoder, n_rows, activate, &w);
    return w.to;
}

void rp_subsampler_run(const rp_encoder *encoder, const rp_subsampler *s, rp_range rows) {
    const int32_t n_frames = encoder->piece.n_frames;
    const grid mels = {
        encoder->input, 1, {0, n_frames}, n_frames, encoder->model->config.n_mels, 1};
    const rp_rows flat = rp_encoder_rows(encoder, s->flat);
    for (int32_t first = rows.begin; first < rows.end; first += BLOCK_ROWS) {
        const rp_range block = {first, rp_smaller(first + BLOCK_ROWS, rows.end)};
        const rp_range seen = {2 * block.begin - 1, 2 * block.end};
        const grid last = convolve(encoder, s, 1, convolve(encoder, s, 0, mels, seen), block);
        for (int32_t i = 0; i < (block.end - first) * last.n_bands; i++) {
            memcpy(rp_row(&flat, first + i / last.n_bands) + i % last.n_bands * last.n_channels,
                   last.data + i * last.stride, (size_t)last.n_channels * sizeof(float));
        }
    }
    rp_encoder_run(encoder, s->project, rows);
}

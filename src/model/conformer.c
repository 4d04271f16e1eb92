/* What a conformer layer does between its products. Each pass takes a row through all that comes
 * before the next product, while the row is in the cache. */
#include "model/conformer.h"

#include <math.h>
#include <string.h>

#include "base/math.h"

/* The convolution's two norms take their epsilon from the settings. The others always have this. */
static const float FIXED_EPSILON = 1e-6F;

static const float LN_2 = 0.693147181F;

/* A layer's work on one slice. Passes count rows from the slice's first. */
typedef struct {
    const rp_encoder *encoder;
    const rp_conformer_buffers *buffers;
    const rp_conformer_layer *layer;
    const rp_conformer_config *config;
    const rp_kernels *kernels;
    rp_range rows;
    int32_t size, head_size;
} slice;

typedef struct {
    const float *gain; /* or NULL for no norm */
    bool is_of_convolution;
} norm;

/* What a pass works on: the products before it and after it, and a norm. */
typedef struct {
    const slice *slice;
    const rp_clipped *before, *after;
    norm norm;
} pass;

/* A row before the slice's first has a negative number. */
static float *row_of(const slice *s, int32_t buffer, int32_t row) {
    const rp_rows rows = rp_encoder_rows(s->encoder, buffer);
    const bool is_short = s->encoder->model->module.program.buffers[buffer].n_rows > 0;
    return rp_row(&rows, is_short ? row : s->rows.begin + row);
}

static void run_pass(rp_row_task *task, pass p) {
    rp_encoder_for_rows(p.slice->encoder, p.slice->rows.end - p.slice->rows.begin, task, &p);
}

static void normalize(const slice *s, norm n, const float *x, float *out) {
    const float epsilon =
        n.is_of_convolution ? s->encoder->model->config.tower.norm_epsilon : FIXED_EPSILON;
    s->kernels->normalize(x, n.gain, rp_round_up(s->size, RP_STRIP), s->size, epsilon, out);
}

static void clamp_and_normalize(const slice *s, norm n, const float *x, float *out) {
    const float bounds[] = {-s->config->largest_value, s->config->largest_value};
    rp_clamp(x, s->size, bounds, out);
    normalize(s, n, out, out);
}

/* One row of a product's output, once it is clamped. */
static float *take_output(const slice *s, const rp_clipped *product, int32_t row) {
    float *x = row_of(s, product->out, row);
    if (product->clips) rp_clamp(x, product->n_outputs, product->bounds + 2, x);
    return x;
}

static void clamp_input(const rp_clipped *product, int32_t n, float *x) {
    if (product->clips) rp_clamp(x, n, product->bounds, x);
}

static void read_residual(const void *context, int32_t row) {
    const pass *p = context;
    const slice *s = p->slice;
    const float *x = row_of(s, s->buffers->residual, row);
    float *out = row_of(s, p->after->in, row);
    (p->norm.is_of_convolution ? normalize : clamp_and_normalize)(s, p->norm, x, out);
    clamp_input(p->after, s->size, out);
}

static void add_to_residual(const void *context, int32_t row) {
    const pass *p = context;
    const slice *s = p->slice;
    float *restrict x = take_output(s, p->before, row);
    float *restrict out = row_of(s, s->buffers->residual, row);
    if (p->norm.gain) clamp_and_normalize(s, p->norm, x, x);
    for (int32_t i = 0, n = s->size; i < n; i++) out[i] += x[i];
}

/* A product of the residual's norm. */
static void multiply_residual(const slice *s, norm n, const rp_clipped *product) {
    run_pass(read_residual, (pass){s, .after = product, .norm = n});
    rp_encoder_run(s->encoder, product->stage, s->rows);
}

/* A product whose output is added to the residual, after a norm if it has a gain. */
static void multiply_and_add(const slice *s, const rp_clipped *product, const float *gain) {
    rp_encoder_run(s->encoder, product->stage, s->rows);
    run_pass(add_to_residual, (pass){s, .before = product, .norm = {.gain = gain}});
}

/* The feed-forward networks. */

static void activate(const void *context, int32_t row) {
    const pass *p = context;
    const int32_t n = p->before->n_outputs;
    float *x = take_output(p->slice, p->before, row);
    p->slice->kernels->gate_output[RP_OUTPUT_SILU](x, NULL, n, x);
    clamp_input(p->after, n, x);
}

static void run_half(const slice *s, const rp_conformer_half *half) {
    multiply_residual(s, (norm){.gain = half->gain}, &half->up);
    run_pass(activate, (pass){s, .before = &half->up, .after = &half->down});
    multiply_and_add(s, &half->down, half->output_gain);
}

/* Attention. */

static double softplus(double x) {
    return x > 40 ? x : rp_math_log(1 + rp_math_exp(fmax(x, -40)));
}

void rp_conformer_begin(const rp_encoder *encoder, const rp_conformer_buffers *buffers) {
    static const double ONE_TURN = 6.283185307179586476925;
    const rp_conformer_config *config = &encoder->model->config.conformer;
    const int32_t half = encoder->model->config.tower.hidden_size / 2;
    const rp_rows sinusoids = rp_encoder_rows(encoder, buffers->sinusoids);
    const double step = rp_math_log(10000) / rp_larger(half - 1, 1);
    for (int32_t i = 0; i < half; i++) {
        const double turns = rp_math_exp(-i * step) / ONE_TURN;
        for (int32_t distance = 0; distance < config->window; distance++) {
            const int32_t position = config->first_position + distance;
            double sine = 0, cosine = 0;
            if (position >= 0) rp_math_sincos_turns(position * turns, &sine, &cosine);
            rp_row(&sinusoids, distance)[i] = (float)sine;
            rp_row(&sinusoids, distance)[half + i] = (float)cosine;
        }
    }
}

/* What is the same for all of a layer's slices. */
static void prepare_attention(const slice *s) {
    const bool has_softplus = s->encoder->model->config.is_gguf;
    const double scale = 1 / (sqrt(s->head_size) * LN_2);
    float *factors = row_of(s, s->buffers->query_factors, 0);
    for (int32_t i = 0; i < s->size; i++) {
        const double stored = s->layer->query_scales[i % s->head_size];
        factors[i] = i < s->head_size ? (float)(scale * (has_softplus ? stored : softplus(stored)))
                                      : factors[i - s->head_size];
    }
    rp_encoder_run(s->encoder, s->layer->find_relative, (rp_range){0, s->config->window});
}

static void scale_heads(const void *context, int32_t row) {
    static const float KEY_FACTOR = 1.89463612F; /* softplus(1) / ln 2 */
    const slice *s = ((const pass *)context)->slice;
    const float *restrict factors = row_of(s, s->buffers->query_factors, 0);
    float *restrict query = take_output(s, &s->layer->queries, row);
    float *restrict key = take_output(s, &s->layer->keys, row);
    take_output(s, &s->layer->values, row);
    for (int32_t i = 0, n = s->size; i < n; i++) {
        query[i] *= factors[i];
        key[i] *= KEY_FACTOR;
    }
}

static float find_score(const float *query, const float *key, const float *relative, int32_t n) {
    enum { LANES = 8 };
    float sums[LANES] = {0};
    for (; n >= LANES; n -= LANES, query += LANES, key += LANES, relative += LANES) {
        for (int i = 0; i < LANES; i++) sums[i] += query[i] * (key[i] + relative[i]);
    }
    for (int i = 0; i < LANES / 2; i++) sums[i] += sums[i + LANES / 2];
    float score = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (int i = 0; i < n; i++) score += query[i] * (key[i] + relative[i]);
    return score;
}

/* From scores to weights. cap * tanh(x / cap) is 2 * cap * sigmoid(2 * x / cap), less a constant
 * that the softmax does not see. */
static void find_weights(const slice *s, int32_t count, float *x) {
    const float cap = s->config->score_cap;
    for (int32_t i = 0; i < count; i++) x[i] *= 2 / cap;
    s->kernels->gate_output[RP_OUTPUT_SIGMOID](x, NULL, count, x);
    const float top = s->kernels->maximum(x, (size_t)count);
    const float sum = s->kernels->exponentials(x, (size_t)count, top, 2 * cap / LN_2, x);
    for (int32_t i = 0; i < count; i++) x[i] /= sum;
}

static void attend(const void *context, int32_t row) {
    const slice *s = ((const pass *)context)->slice;
    const rp_conformer_buffers *b = s->buffers;
    const int32_t n = s->head_size, count = rp_smaller(s->rows.begin + row + 1, s->config->window);
    const size_t stride = rp_encoder_rows(s->encoder, b->keys).stride; /* of all of these */
    const float *query = row_of(s, b->queries, row), *relative = row_of(s, b->relative, 0);
    const float *key = row_of(s, b->keys, row), *value = row_of(s, b->values, row);
    float *out = row_of(s, b->input, row);
    memset(out, 0, (size_t)s->size * sizeof *out);
    for (int32_t at = 0; at < s->size; at += n) {
        float weights[RP_MAX_CONFORMER_WINDOW];
        for (int32_t d = 0; d < count; d++)
            weights[d] =
                find_score(query + at, key + at - d * stride, relative + at + d * stride, n);
        find_weights(s, count, weights);
        for (int32_t d = 0; d < count; d++) {
            const float *restrict from = value + at - d * stride, weight = weights[d];
            float *restrict sum = out + at;
            for (int32_t i = 0; i < n; i++) sum[i] += weight * from[i];
        }
    }
    clamp_input(&s->layer->attention_output, s->size, out);
}

static void run_attention(const slice *s) {
    const rp_conformer_layer *l = s->layer;
    const norm first = {.gain = l->attention_gain};
    if (s->rows.begin == 0) prepare_attention(s);
    multiply_residual(s, first, &l->queries);
    multiply_residual(s, first, &l->keys);
    multiply_residual(s, first, &l->values);
    run_pass(scale_heads, (pass){.slice = s});
    run_pass(attend, (pass){.slice = s});
    multiply_and_add(s, &l->attention_output, l->attention_output_gain);
}

/* The convolution. */

static void gate_pairs(const void *context, int32_t row) {
    const slice *s = ((const pass *)context)->slice;
    const float *x = take_output(s, &s->layer->start, row);
    s->kernels->gate_output[RP_OUTPUT_SIGMOID](x + s->size, x, s->size,
                                               row_of(s, s->buffers->gated, row));
}

static void convolve(const void *context, int32_t row) {
    const slice *s = ((const pass *)context)->slice;
    const int32_t n = s->size, n_taps = s->config->n_taps;
    float *restrict out = row_of(s, s->buffers->input, row);
    memset(out, 0, (size_t)n * sizeof *out);
    for (int32_t back = rp_smaller(n_taps - 1, s->rows.begin + row); back >= 0; back--) {
        const float *restrict x = row_of(s, s->buffers->gated, row - back);
        const float *restrict taps = s->layer->taps + (size_t)(n_taps - 1 - back) * n;
        for (int32_t i = 0; i < n; i++) out[i] += taps[i] * x[i];
    }
    clamp_and_normalize(s, (norm){s->layer->convolved_gain, true}, out, out);
    s->kernels->gate_output[RP_OUTPUT_SILU](out, NULL, n, out);
    clamp_input(&s->layer->end, n, out);
}

static void run_convolution(const slice *s) {
    multiply_residual(s, (norm){s->layer->convolution_gain, true}, &s->layer->start);
    run_pass(gate_pairs, (pass){.slice = s});
    run_pass(convolve, (pass){.slice = s});
    multiply_and_add(s, &s->layer->end, NULL);
}

static void normalize_residual(const void *context, int32_t row) {
    const slice *s = ((const pass *)context)->slice;
    float *x = row_of(s, s->buffers->residual, row);
    clamp_and_normalize(s, (norm){.gain = s->layer->last_gain}, x, x);
}

void rp_conformer_run(const rp_encoder *encoder, const rp_conformer_buffers *buffers,
                      const rp_conformer_layer *layer, rp_range rows) {
    const rp_encoder_config *config = &encoder->model->config;
    const slice s = {.encoder = encoder,
                     .buffers = buffers,
                     .layer = layer,
                     .config = &config->conformer,
                     .kernels = rp_runner_kernels(encoder->run.runner),
                     .rows = rows,
                     .size = config->tower.hidden_size,
                     .head_size = config->tower.hidden_size / config->tower.n_heads};
    run_half(&s, &layer->halves[0]);
    run_attention(&s);
    run_convolution(&s);
    run_half(&s, &layer->halves[1]);
    run_pass(normalize_residual, (pass){.slice = &s});
}

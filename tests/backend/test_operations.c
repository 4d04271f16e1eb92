/* Each operation of a program gives the bits of a dull version, which takes one row at a time
 * through the reference kernels.
 *
 *     test_operations           on the CPU, with each instruction set and several thread counts
 *     test_operations DEVICE    on that device */
#include <math.h>
#include <string.h>

#include "backend/rope.h"
#include "backend/ways.h"
#include "base/half.h"
#include "kernel/exp2.h"
#include "support/coded.h"

enum { WIDTH = 200, MAX_WIDTH = 640 };
static const float EPSILON = 1e-3F;

static const rp_kernels *ref;
static rp_gate gate; /* of the program under test */

static rp_rows copy_of(rp_rows rows, int32_t n_rows) {
    float *data = hold((size_t)n_rows * rows.stride, sizeof(float));
    return (rp_rows){memcpy(data, rows.data, n_rows * rows.stride * sizeof(float)), rows.stride};
}

/* Products. */

/* Columns past the last real one stay zero, as in a model's weights. */
static rp_matrix random_matrix(rp_matrix_format format, int32_t n_inputs, int32_t n_columns) {
    rp_matrix matrix = {.format = format,
                        .n_inputs = rp_round_up(n_inputs, RP_BLOCK),
                        .n_columns = rp_round_up(n_columns, RP_STRIP),
                        .group = 3 * RP_BLOCK};
    while (matrix.n_inputs % matrix.group != 0) matrix.group -= RP_BLOCK;
    if (format == RP_MATRIX_CODED) {
        const bool is_second_kind = n_columns / RP_STRIP % 2;
        static const rp_coding codings[][2] = {{RP_CODING_Q4, RP_CODING_IQ2_XS},
                                               {RP_CODING_Q5, RP_CODING_Q6}};
        matrix = coded_layout(matrix, codings[is_second_kind], 2, !is_second_kind);
        uint8_t *codes = hold(rp_matrix_size(&matrix), 1);
        fill_coded(&seed, &matrix, n_columns, codes, NULL);
        return matrix;
    }
    matrix.format = format;
    uint8_t *data = hold(rp_matrix_size(&matrix), 1);
    for (int32_t c = 0; c < matrix.n_columns; c++) {
        float weights[MAX_WIDTH] = {0};
        for (int32_t i = 0; i < n_inputs && c < n_columns; i++)
            weights[i] = random_normal(&seed) / 16;
        uint8_t *strip = data + c / RP_STRIP * rp_strip_size(&matrix);
        assert_true(rp_pack_column(ref, &matrix, weights, c % RP_STRIP, strip));
    }
    matrix.data = data;
    return matrix;
}

static void dull_norm(const float *gain, const float *offset, int32_t width, float *x) {
    const int32_t n = rp_round_up(width, RP_BLOCK);
    if (offset) ref->layer_norm(x, gain, offset, n, width, EPSILON, x);
    if (gain && !offset) ref->normalize(x, gain, n, width, EPSILON, x);
}

static void dull_linear(const rp_linear *linear, const float *in, int32_t in_width, float *out,
                        int32_t out_width) {
    const rp_matrix *matrix = &linear->matrix;
    float x[MAX_WIDTH] = {0}, codes[MAX_WIDTH], y[MAX_WIDTH] = {0};
    memcpy(x, in, (size_t)in_width * sizeof *x);
    dull_norm(linear->gain, linear->offset, in_width, x);
    const bool quantized = rp_is_quantized(matrix->format);
    if (quantized) rp_quantize_row(ref, matrix, x, x, (uint8_t *)codes);
    const bool adds_at_once = linear->mode == RP_LINEAR_ADD && !linear->output_gain;
    if (adds_at_once) memcpy(y, out, (size_t)out_width * sizeof *y);
    ref->multiply[matrix->format](&(rp_product){matrix, 0, matrix->n_columns,
                                                (const uint8_t *)(quantized ? codes : x), 0, 1, y,
                                                0, .add = adds_at_once});
    for (int32_t c = 0; linear->bias && c < matrix->n_columns; c++) y[c] += linear->bias[c];
    if (linear->mode == RP_LINEAR_GATE) ref->gate[gate](y, matrix->n_columns / 2, y);
    if (linear->mode == RP_LINEAR_GELU_TANH) ref->gelu[RP_GELU_TANH](y, matrix->n_columns);
    if (linear->mode == RP_LINEAR_GELU_ERF) ref->gelu[RP_GELU_ERF](y, matrix->n_columns);
    for (int32_t c = 0; linear->mode == RP_LINEAR_RELU_SQUARED && c < out_width; c++)
        y[c] = y[c] > 0 ? y[c] * y[c] : 0;
    dull_norm(linear->output_gain, NULL, out_width, y);
    for (int32_t c = 0; c < out_width; c++) out[c] = linear->output_gain ? out[c] + y[c] : y[c];
}

/* The operation takes buffer 0 into buffer 1, and runs in chunks of several sizes. */
static void check_by_rows(rp_op op, rp_rows in, rp_rows before, int32_t out_width, rp_rows want) {
    static const int32_t ends[] = {1, 4, 13, MAX_ROWS};
    rp_program program = {.norm_epsilon = EPSILON, .gate = gate};
    op.in = rp_program_add_buffer(&program, WIDTH, 0);
    op.out = rp_program_add_buffer(&program, out_width, 0);
    rp_program_add(&program, op);
    for (int way = 0; way < n_ways; way++) {
        rig r;
        rig_open(&r, &program, ways[way], 0);
        put(r.runner, op.in, in, MAX_ROWS);
        put(r.runner, op.out, before, MAX_ROWS);
        for (int32_t i = 0, first = 0; first < MAX_ROWS; first = ends[i++])
            rp_runner_run(r.runner, (rp_stage){0, 1}, first, ends[i] - first);
        expect(r.runner, op.out, want, MAX_ROWS);
        rig_close(&r);
    }
    rp_program_free(&program);
}

enum { OUT = 80 };

static void check_product(rp_linear linear) {
    const int32_t width = linear.first_column + OUT;
    const rp_rows in = random_rows(MAX_ROWS, WIDTH), before = random_rows(MAX_ROWS, width);
    const rp_rows want = copy_of(before, MAX_ROWS);
    for (int32_t r = 0; r < MAX_ROWS; r++)
        dull_linear(&linear, rp_row(&in, r), WIDTH, rp_row(&want, r) + linear.first_column, OUT);
    check_by_rows((rp_op){RP_OP_LINEAR, .linear = linear}, in, before, width, want);
}

static void check_linear(rp_linear linear, rp_matrix_format format) {
    linear.matrix = random_matrix(format, WIDTH, linear.mode == RP_LINEAR_GATE ? 2 * OUT : OUT);
    check_product(linear);
}

/* In one block of several groups, and in two blocks after a rotation. */
TEST(every_coding) {
    for (int i = 0; i < 2 * RP_CODINGS; i += RP_MAX_PARTS) {
        const int32_t group = i < RP_CODINGS / 2 ? RP_MIN_GROUP : RP_BLOCK;
        rp_coding codings[RP_MAX_PARTS];
        for (int part = 0; part < RP_MAX_PARTS; part++) codings[part] = (i + part) % RP_CODINGS;
        const rp_matrix shape = {
            .n_inputs = 256, .n_columns = OUT, .group = group, .is_rotated = i >= RP_CODINGS};
        rp_matrix matrix = coded_layout(shape, codings, RP_MAX_PARTS, false);
        for (int part = 0; matrix.is_rotated && part < RP_MAX_PARTS; part++)
            matrix.parts[part].block = (int16_t)rp_smaller(matrix.parts[part].block, 128);
        fill_coded(&seed, &matrix, OUT, hold(rp_matrix_size(&matrix), 1), NULL);
        check_product((rp_linear){.matrix = matrix});
    }
}

TEST(linear_layers) {
    const float *gain = random_rows(1, WIDTH).data, *other = random_rows(1, WIDTH).data;
    const float *bias = random_rows(1, WIDTH).data, *output_gain = random_rows(1, 80).data;
    for (rp_matrix_format format = 0; format < RP_MATRIX_FORMATS; format++) {
        if (!on_cpu && !rp_is_quantized(format)) continue;
        check_linear((rp_linear){.gain = gain, .bias = bias}, format);
        check_linear((rp_linear){.mode = RP_LINEAR_ADD, .bias = bias}, format);
        check_linear((rp_linear){.mode = RP_LINEAR_ADD, .output_gain = output_gain}, format);
        check_linear((rp_linear){.mode = RP_LINEAR_GATE, .gain = gain}, format);
    }
    if (!on_cpu) return;
    check_linear((rp_linear){.mode = RP_LINEAR_GELU_TANH, .bias = bias}, RP_MATRIX_INT8);
    check_linear(
        (rp_linear){.mode = RP_LINEAR_GELU_ERF, .gain = gain, .offset = other, .bias = bias},
        RP_MATRIX_F16);
}

TEST(squared_relu_and_products_that_fill_part_of_a_row) {
    const float *gain = random_rows(1, WIDTH).data;
    check_linear((rp_linear){.mode = RP_LINEAR_RELU_SQUARED, .gain = gain}, RP_MATRIX_INT8);
    check_linear((rp_linear){.mode = RP_LINEAR_RELU_SQUARED, .gain = gain}, RP_MATRIX_CODED);
    check_linear((rp_linear){.gain = gain, .first_column = 48}, RP_MATRIX_BF16);
    check_linear((rp_linear){.gain = gain, .first_column = 16}, RP_MATRIX_F16);
}

/* Experts. */

enum { INNER = 80, SHARED_INNER = 144 };

static void fill_expert(rp_matrix_format format, rp_linear_mode mode, int32_t inner,
                        rp_linear *gate_up, rp_linear *down) {
    gate_up->mode = mode;
    gate_up->matrix = random_matrix(format, WIDTH, mode == RP_LINEAR_GATE ? 2 * inner : inner);
    down->matrix = random_matrix(format, inner, WIDTH);
}

/* A shared expert is wider than the others, and has int8 weights where they have coded ones. */
static rp_experts routed_experts(rp_matrix_format format, rp_linear_mode mode, rp_routing routing,
                                 int32_t n_experts, int32_t n_used) {
    rp_linear *gate_ups = hold((size_t)n_experts + 1, sizeof *gate_ups);
    rp_linear *downs = hold((size_t)n_experts + 1, sizeof *downs);
    for (int32_t e = 0; e < n_experts; e++)
        fill_expert(format, mode, INNER, &gate_ups[e], &downs[e]);
    if (routing.shared != RP_NO_SHARED_EXPERT) {
        fill_expert(format == RP_MATRIX_CODED ? RP_MATRIX_INT8 : format, mode, SHARED_INNER,
                    &gate_ups[n_experts], &downs[n_experts]);
    }
    const rp_matrix_format half = format == RP_MATRIX_INT8 ? RP_MATRIX_BF16 : RP_MATRIX_F16;
    const int32_t n_logits = n_experts + (routing.shared == RP_GATED_SHARED_EXPERT);
    const rp_linear router = {.gain = random_rows(1, WIDTH).data,
                              .matrix = random_matrix(half, WIDTH, n_logits)};
    return (rp_experts){router, gate_ups, downs, n_experts, n_used, routing};
}

static rp_experts random_experts(rp_matrix_format format, int32_t n_experts, int32_t n_used) {
    return routed_experts(format, RP_LINEAR_GATE, (rp_routing){0}, n_experts, n_used);
}

/* test_route.c checks the choice itself. */
static void dull_experts(const rp_experts *experts, const float *in, float *out) {
    float logits[MAX_WIDTH] = {0}, weights[RP_MAX_USED_EXPERTS + 1], sum[WIDTH] = {0};
    int32_t ids[RP_MAX_USED_EXPERTS + 1];
    dull_linear(&experts->router, in, WIDTH, logits, experts->n_experts + 1);
    rp_choose_experts(ref, &experts->routing, logits, experts->n_experts, experts->n_used, ids,
                      weights);
    for (int32_t i = 0; i < rp_with_shared(&experts->routing, experts->n_used); i++) {
        const int32_t size = ids[i] < experts->n_experts ? INNER : SHARED_INNER;
        float inner[SHARED_INNER] = {0}, result[WIDTH] = {0};
        rp_linear gate_up = experts->gate_ups[ids[i]];
        gate_up.gain = experts->gate_ups[0].gain ? experts->gate_ups[0].gain : experts->router.gain;
        dull_linear(&gate_up, in, WIDTH, inner, size);
        dull_linear(&experts->downs[ids[i]], inner, size, result, WIDTH);
        for (int32_t c = 0; c < WIDTH; c++) sum[c] += weights[i] * result[c];
    }
    for (int32_t c = 0; c < WIDTH; c++) out[c] += sum[c];
}

static void check_experts(rp_experts experts) {
    const rp_rows in = random_rows(MAX_ROWS, WIDTH), before = random_rows(MAX_ROWS, WIDTH);
    const rp_rows want = copy_of(before, MAX_ROWS);
    for (int32_t r = 0; r < MAX_ROWS; r++) dull_experts(&experts, rp_row(&in, r), rp_row(&want, r));
    check_by_rows((rp_op){RP_OP_EXPERTS, .experts = experts}, in, before, WIDTH, want);
}

TEST(mixtures_of_experts) {
    check_experts(random_experts(RP_MATRIX_INT8, 70, 3));
    check_experts(random_experts(RP_MATRIX_CODED, 5, 1));
    check_experts(random_experts(RP_MATRIX_INT8, 18, 18));
    if (on_cpu) check_experts(random_experts(RP_MATRIX_BF16, 6, 2));
    check_experts(random_experts(RP_MATRIX_CODED, 3, 2));
}

TEST(shared_experts_and_sigmoid_routers) {
    const rp_routing gated = {.shared = RP_GATED_SHARED_EXPERT};
    const rp_routing biased = {RP_SHARED_EXPERT,   .is_sigmoid = true,
                               .normalizes = true, .epsilon = 1e-6F,
                               .scale = 2.5F,      .bias = random_rows(1, 9).data};
    const rp_routing plain = {.is_sigmoid = true, .scale = 1};
    check_experts(routed_experts(RP_MATRIX_INT8, RP_LINEAR_GATE, gated, 16, 3));
    check_experts(routed_experts(RP_MATRIX_CODED, RP_LINEAR_RELU_SQUARED, biased, 9, 2));
    check_experts(routed_experts(RP_MATRIX_INT8, RP_LINEAR_RELU_SQUARED, plain, 5, 2));
    if (on_cpu) check_experts(routed_experts(RP_MATRIX_BF16, RP_LINEAR_GATE, gated, 3, 1));
}

/* The biases are large enough for both of the gate's limits to matter. */
TEST(experts_with_biases_scales_a_norm_of_their_own_and_the_clamped_gate) {
    enum { N = 5 };
    const rp_routing routing = {.expert_scales = random_rows(1, N).data};
    rp_experts experts = routed_experts(RP_MATRIX_INT8, RP_LINEAR_GATE, routing, N, 2);
    rp_linear *gate_ups = (rp_linear *)experts.gate_ups, *downs = (rp_linear *)experts.downs;
    experts.router.bias = random_rows(1, N).data;
    for (int32_t e = 0; e < N; e++) {
        float *bias = random_rows(1, 2 * INNER).data;
        for (int32_t c = 0; c < 2 * INNER; c++) bias[c] *= 6;
        gate_ups[e].bias = bias;
        downs[e].bias = random_rows(1, WIDTH).data;
    }
    gate_ups[0].gain = random_rows(1, WIDTH).data;
    gate = RP_GATE_CLAMPED;
    check_experts(experts);
    gate = RP_GATE_SILU;
}

/* Seven networks stand in for all of them. */
TEST(five_hundred_and_twelve_experts) {
    enum { N = 512 };
    rp_experts experts = routed_experts(RP_MATRIX_INT8, RP_LINEAR_GATE,
                                        (rp_routing){.shared = RP_GATED_SHARED_EXPERT}, 7, 10);
    rp_linear *gate_ups = hold(N + 1, sizeof *gate_ups), *downs = hold(N + 1, sizeof *downs);
    for (int32_t e = 0; e <= N; e++) {
        gate_ups[e] = experts.gate_ups[e < N ? e % 7 : 7];
        downs[e] = experts.downs[e < N ? e % 7 : 7];
    }
    experts.router.matrix = random_matrix(RP_MATRIX_BF16, WIDTH, N + 1);
    check_experts((rp_experts){experts.router, gate_ups, downs, N, 10, experts.routing});
}

/* All logits are zero, so every row takes the first two. A device copies the others too. */
TEST(ties_go_to_the_lower_id_and_no_other_expert_is_read) {
    rp_experts experts = random_experts(RP_MATRIX_INT8, 7, 2);
    experts.router.matrix.data = hold(rp_matrix_size(&experts.router.matrix), 1);
    for (int32_t e = 2; on_cpu && e < experts.n_experts; e++) {
        ((rp_linear *)experts.gate_ups)[e].matrix.data = NULL;
        ((rp_linear *)experts.downs)[e].matrix.data = NULL;
    }
    check_experts(experts);
}

/* Between products. */

static void dull_rowwise(const rp_rowwise_op *op, float *in, float *out, int32_t width) {
    const bool adds_norm = op->action == RP_ROWWISE_ADD_NORM;
    for (int32_t at = 0; adds_norm && at < width; at += op->size)
        ref->normalize(in + at, op->gain, op->size, op->size, op->epsilon, in + at);
    if (op->action == RP_ROWWISE_GATE) ref->gelu[RP_GELU_TANH](out, width);
    for (int32_t c = 0; c < width; c++) {
        float sigmoid = out[c] * (2 / op->factor);
        ref->gate_output[RP_OUTPUT_SIGMOID](&sigmoid, NULL, 1, &sigmoid);
        switch (op->action) {
        case RP_ROWWISE_ADD_NORM: out[c] += in[c]; break;
        case RP_ROWWISE_GATE: out[c] *= in[op->column + c]; break;
        case RP_ROWWISE_SCALE: out[c] *= op->factor; break;
        case RP_ROWWISE_CAP: out[c] = sigmoid * (2 * op->factor) - op->factor; break;
        }
        if (adds_norm) in[c] = 0;
    }
}

static void check_rowwise(rp_rowwise_op rowwise, int32_t in_width, int32_t out_width) {
    enum { N = 20, CUT = 3 };
    const rp_rows in = random_rows(N, in_width), out = random_rows(N, out_width);
    const rp_rows want_in = copy_of(in, N), want_out = copy_of(out, N);
    for (int32_t r = 0; r < N; r++)
        dull_rowwise(&rowwise, rp_row(&want_in, r), rp_row(&want_out, r), out_width);
    rp_program p = {0};
    rp_program_add_buffer(&p, in_width, 0);
    rp_program_add_buffer(&p, out_width, 0);
    rp_program_add(&p, (rp_op){RP_OP_ROWWISE, 0, 1, .rowwise = rowwise});
    for (int way = 0; way < n_ways; way++) {
        rig r;
        rig_open(&r, &p, ways[way], 0);
        put(r.runner, 0, in, N);
        put(r.runner, 1, out, N);
        rp_runner_run(r.runner, (rp_stage){0, 1}, 0, CUT);
        rp_runner_run(r.runner, (rp_stage){0, 1}, CUT, N - CUT);
        expect(r.runner, 0, want_in, N);
        expect(r.runner, 1, want_out, N);
        rig_close(&r);
    }
    rp_program_free(&p);
}

TEST(actions_on_each_row) {
    rp_rowwise_op norm = {RP_ROWWISE_ADD_NORM, WIDTH, .factor = 1, .epsilon = 0.1F,
                          .gain = random_rows(1, WIDTH).data};
    check_rowwise(norm, WIDTH, WIDTH);
    norm.size = 48;
    check_rowwise(norm, 3 * 48, 3 * 48);
    check_rowwise((rp_rowwise_op){RP_ROWWISE_GATE, .column = 80, .factor = 1}, WIDTH, 80);
    check_rowwise((rp_rowwise_op){RP_ROWWISE_SCALE, .factor = 0.3F}, 1, WIDTH);
    check_rowwise((rp_rowwise_op){RP_ROWWISE_CAP, .factor = 1.5F}, 1, 1100);
}

/* Attention, over one sequence that is longer than a segment. */

enum { LENGTH = 1100, N_PAGES = LENGTH / RP_PAGE_TOKENS + 1, N_ASKED = 9 };

/* It holds all but the last three of the tokens that are asked for. */
static const rp_picture picture = {.begin = LENGTH - 20 + 7, .end = LENGTH - 3 + 7, .columns = 1};

static int32_t lay_out_spans(int32_t length, rp_span *spans) {
    int32_t s = 0;
    for (int32_t at = 0; at < length; at += RP_PAGE_TOKENS, s++) {
        spans[s] = (rp_span){.page = N_PAGES - 1 - s,
                             .count = (int16_t)rp_smaller(length - at, RP_PAGE_TOKENS),
                             .index = at,
                             .position = at + 7,
                             .shift = s < 3 ? 0 : -70};
    }
    return s;
}

typedef struct {
    rp_attention_shape shape;
    rp_attention_layer gains;
    rp_rows heads, shifts, want;
    rp_head_codec codec;
    uint8_t *tiles; /* [KV head][span] */
} layer;

static uint8_t *tile_of(const layer *l, int32_t head, int32_t span) {
    return l->tiles + (head * N_PAGES + span) * rp_tile_size(RP_TILE_U8, l->codec.size);
}

/* Returns the factor of the token's scores. */
static float dull_turn(const layer *l, int32_t token, int32_t column, const float *gain,
                       int64_t shift, float *out) {
    float angles[RP_MAX_HEAD + 1];
    memset(out, 0, RP_MAX_HEAD * sizeof *out);
    memcpy(out, rp_row(&l->heads, token) + column, l->shape.head_size * sizeof *out);
    dull_norm(gain, NULL, l->shape.head_size, out);
    rp_rope_fill_row(&l->shape, token + 7, angles);
    rp_rope_turn(&l->shape, angles, &l->shifts, shift, out);
    return angles[l->shape.head_size];
}

static void dull_attend(const layer *l, const rp_span *spans, int32_t token, int32_t head,
                        float *out) {
    const rp_attention_shape *shape = &l->shape;
    const int size = l->codec.size;
    const bool is_causal = shape->mask == RP_CAUSAL;
    const int32_t end = rp_larger(token + 1, shape->sees_ahead ? picture.end - 7 : 0);
    float query[2 * RP_MAX_HEAD], state[2 * RP_MAX_HEAD], total[2 * RP_MAX_HEAD];
    const rp_attention_row row = {query, state, shape->window ? token + 1 - shape->window : 0,
                                  is_causal ? end : LENGTH};
    rp_state_clear(total, size);
    rp_state_clear(state, size);
    for (int32_t s = 0; s < N_PAGES; s++) {
        const float scale = dull_turn(l, token, head * shape->head_size, l->gains.query_gain,
                                      spans[s].shift, query);
        rp_query_prepare(&l->codec, scale, query);
        const rp_tile tile = {tile_of(l, head / rp_head_group(shape), s), 0, spans[s].count,
                              spans[s].index};
        ref->attend[RP_TILE_U8](&(rp_attention){&tile, 1, 0, &row, 1, size, NULL});
        if (s + 1 < N_PAGES && (shape->is_one_segment || (s + 1) % RP_SEGMENT != 0)) continue;
        rp_state_merge(total, state, size);
        rp_state_clear(state, size);
    }
    rp_state_add_sink(total, size, rp_head_sink(&l->gains, head));
    rp_state_finish(&l->codec, total);
    for (int32_t i = 0; shape->gate_size > 0 && i < shape->head_size; i++) {
        const int32_t column = shape->gate_column + head * shape->gate_size + i % shape->gate_size;
        ref->gate_output[RP_OUTPUT_SIGMOID](rp_row(&l->heads, token) + column, total + i, 1,
                                            total + i);
    }
    memcpy(out + head * shape->head_size, total, shape->head_size * sizeof *out);
}

static int32_t heads_width(const rp_attention_shape *shape) {
    return shape->gate_column + shape->n_heads * shape->gate_size;
}

/* `want` gets the outputs of the last N_ASKED tokens. A layer with gains has sinks too. */
static layer random_layer(rp_attention_shape shape, bool has_gains) {
    const int32_t size = shape.head_size;
    shape.key_column = shape.n_heads * size;
    shape.value_column = shape.key_column + shape.n_kv_heads * size;
    shape.gate_column = shape.value_column + shape.n_kv_heads * size;
    layer l = {.shape = shape,
               .heads = random_rows(LENGTH, heads_width(&shape)),
               .shifts = random_rows(RP_SHIFT_ROWS, size),
               .want = random_rows(N_ASKED, shape.key_column),
               .codec = {ref, RP_TILE_U8, rp_padded_head_size(&shape)}};
    if (has_gains)
        l.gains = (rp_attention_layer){.query_gain = random_rows(1, size).data,
                                       .key_gain = random_rows(1, size).data,
                                       .sinks = random_rows(1, shape.n_heads).data};
    l.tiles = hold((size_t)shape.n_kv_heads * N_PAGES, rp_tile_size(RP_TILE_U8, l.codec.size));
    rp_rope_fill_shifts(&shape, &l.shifts);
    rp_span spans[N_PAGES];
    lay_out_spans(LENGTH, spans);
    for (int32_t i = 0; i < LENGTH * shape.n_kv_heads; i++) {
        const int32_t token = i % LENGTH, head = i / LENGTH, span = token / RP_PAGE_TOKENS;
        float key[RP_MAX_HEAD], value[RP_MAX_HEAD] = {0};
        dull_turn(&l, token, shape.key_column + head * size, l.gains.key_gain, spans[span].shift,
                  key);
        memcpy(value, rp_row(&l.heads, token) + shape.value_column + head * size,
               size * sizeof *value);
        if (shape.norms_values) ref->normalize(value, NULL, l.codec.size, size, EPSILON, value);
        rp_tile_store(&l.codec, tile_of(&l, head, span), token % RP_PAGE_TOKENS, key, value);
    }
    for (int32_t i = 0; i < N_ASKED * shape.n_heads; i++) {
        dull_attend(&l, spans, LENGTH - N_ASKED + i % N_ASKED, i / N_ASKED,
                    rp_row(&l.want, i % N_ASKED));
    }
    return l;
}

typedef uint64_t shares[N_ASKED][N_PAGES];

/* Layer i has buffers 2i and 2i + 1. Only the last step attends, and only with its last rows. */
static void run_layers(rp_runner *runner, const layer *layers, int32_t n_layers, rp_stage stores,
                       rp_stage attends, shares out) {
    rp_span spans[N_PAGES];
    for (int32_t at = 0; at < LENGTH; at += MAX_ROWS) {
        const int32_t count = rp_smaller(LENGTH - at, MAX_ROWS);
        const int32_t n_spans = lay_out_spans(at + count, spans);
        const rp_batch_item item = {.n_tokens = count,
                                    .n_outputs = N_ASKED,
                                    .spans = spans,
                                    .n_spans = n_spans,
                                    .n_observed = N_ASKED,
                                    .shares = out[0],
                                    .shares_stride = N_PAGES,
                                    .cross_spans = spans,
                                    .n_cross_spans = n_spans,
                                    .pictures = &picture,
                                    .n_pictures = 1};
        for (int32_t i = 0; i < n_layers; i++)
            put(runner, 2 * i, rp_rows_from(layers[i].heads, at), count);
        rp_runner_run(runner, stores, 0, rp_runner_begin(runner, &item, 1));
        if (at + count == LENGTH) rp_runner_run(runner, attends, 0, count);
        rp_runner_wait(runner);
    }
    for (int32_t i = 0; i < n_layers; i++) expect(runner, 2 * i + 1, layers[i].want, N_ASKED);
}

/* The shares must be those of the scalar CPU, which test_observe.c checks against doubles. */
static void check_layers(const layer *layers, int32_t n_layers) {
    rp_program p = {.norm_epsilon = EPSILON};
    for (int32_t i = 0; i < n_layers; i++) {
        const rp_attention_shape *shape = &layers[i].shape;
        rp_program_add_buffer(&p, heads_width(shape), 0);
        rp_program_add_buffer(&p, shape->key_column, 0);
        const rp_attention_op op = {rp_program_add_shape(&p, shape), i, .gains = layers[i].gains};
        rp_program_add(&p, (rp_op){RP_OP_STORE, 2 * i, .attention = op});
    }
    const rp_stage stores = rp_program_end_stage(&p);
    for (int32_t i = 0; i < n_layers; i++)
        rp_program_add(
            &p, (rp_op){RP_OP_OBSERVE, 2 * i, .attention = {i, i, .gains = layers[i].gains}});
    const int32_t unused = rp_program_add_buffer(&p, 1, 0);
    rp_program_add(&p, (rp_op){RP_OP_KEEP_OUTPUTS, .in = unused, .out = unused});
    for (int32_t i = 0; i < n_layers; i++)
        rp_program_add(&p, (rp_op){RP_OP_ATTEND, 2 * i, 2 * i + 1,
                                   .attention = {i, i, .gains = layers[i].gains}});
    const rp_stage attends = rp_program_end_stage(&p);

    const rp_backend_options scalar = {.n_threads = 1, .max_batch_tokens = MAX_ROWS};
    shares want = {{0}};
    for (int way = -1; way < n_ways; way++) {
        shares got = {{0}};
        rig r;
        rig_open(&r, &p, way < 0 ? scalar : ways[way], N_PAGES);
        run_layers(r.runner, layers, n_layers, stores, attends, way < 0 ? want : got);
        rig_close(&r);
        if (way >= 0) assert_memory_equal(got, want, sizeof want);
    }
    assert_true(want[0][0] > 0);
    rp_program_free(&p);
}

TEST(attention_in_layers_of_different_shapes) {
    double turns[RP_MAX_HEAD / 2] = {0};
    for (int i = 0; i < 20; i++) turns[i] = pow(0.6, i) / 7;
    const layer layers[] = {
        random_layer((rp_attention_shape){4, 2, 48, .score_scale = 0.2F, .rope_turns = turns,
                                          .rope_gain = 1.2F, .query_growth = 0.1F,
                                          .query_period = 1100},
                     true),
        random_layer(
            (rp_attention_shape){3, 1, 80, .window = 70, .score_scale = 0.1F, .rope_turns = turns},
            false),
        random_layer((rp_attention_shape){1, 1, 64, .score_scale = 0.125F}, false),
    };
    check_layers(layers, RP_COUNT(layers));
}

TEST(gates_on_the_output_of_attention) {
    const layer layers[] = {
        random_layer((rp_attention_shape){4, 2, 44, .gate_size = 44, .score_scale = 0.2F}, false),
        random_layer((rp_attention_shape){3, 1, 64, .gate_size = 1, .score_scale = 0.1F}, false),
    };
    check_layers(layers, RP_COUNT(layers));
}

TEST(the_largest_head_norms_on_values_and_a_picture_whose_tokens_see_each_other) {
    const layer layers[] = {
        random_layer(
            (rp_attention_shape){2, 1, RP_MAX_HEAD, .norms_values = true, .score_scale = 0.05F},
            true),
        random_layer((rp_attention_shape){4, 2, 40, .norms_values = true, .window = 30,
                                          .sees_ahead = true, .score_scale = 0.2F},
                     true),
    };
    check_layers(layers, RP_COUNT(layers));
}

/* The rest of a decoder's operations. */

TEST(embedding_and_keeping_and_returning_outputs) {
    enum { N_TOKENS = 5 };
    static const int32_t tokens[] = {4, -1, 0, 2, 2, 1}, kept[] = {1, 2, 5};
    const rp_rows given = random_rows(1, WIDTH), want = random_rows(RP_COUNT(kept), WIDTH);
    const rp_rows changed = random_rows(RP_COUNT(kept), WIDTH);
    uint16_t table[N_TOKENS * WIDTH];
    for (size_t i = 0; i < RP_COUNT(table); i++) table[i] = rp_float_to_f16(random_normal(&seed));
    for (size_t i = 0; i < RP_COUNT(kept) * WIDTH; i++) {
        const int32_t token = tokens[kept[i / WIDTH]], c = (int32_t)(i % WIDTH);
        rp_row(&want, (int32_t)(i / WIDTH))[c] =
            token < 0 ? given.data[c] : rp_f16_to_float(table[token * WIDTH + c]) * 1.7F;
    }
    const rp_span spans[] = {{.count = 3}, {.page = 1, .count = 2}, {.page = 2, .count = 1}};
    const rp_batch_item items[] = {{tokens, given.data, 3, 2, &spans[0], .n_spans = 1},
                                   {tokens + 3, NULL, 2, 0, &spans[1], .n_spans = 1},
                                   {tokens + 5, NULL, 1, 1, &spans[2], .n_spans = 1}};
    rp_program p = {0};
    rp_program_add_buffer(&p, WIDTH, 0);
    rp_program_add(
        &p,
        (rp_op){RP_OP_EMBED,
                .embed = {{.matrix = {(const uint8_t *)table, .format = RP_MATRIX_F16}}, 1.7F}});
    rp_program_add(&p, (rp_op){.kind = RP_OP_KEEP_OUTPUTS});
    rp_program_add(&p, (rp_op){.kind = RP_OP_RETURN_OUTPUTS});
    for (int way = 0; way < n_ways; way++) {
        rig r;
        rig_open(&r, &p, ways[way], 0);
        rp_runner_run(r.runner, (rp_stage){0, 2}, 0, rp_runner_begin(r.runner, items, 3));
        expect(r.runner, 0, want, RP_COUNT(kept));
        put(r.runner, 0, changed, RP_COUNT(kept));
        rp_runner_run(r.runner, (rp_stage){2, 3}, 0, RP_COUNT(kept));
        const rp_rows got = rp_runner_read(r.runner, 0, RP_COUNT(tokens));
        for (int32_t i = 0; i < (int32_t)RP_COUNT(kept); i++)
            assert_memory_equal(rp_row(&got, kept[i]), rp_row(&changed, i), WIDTH * sizeof(float));
        rig_close(&r);
    }
    rp_program_free(&p);
}

/* What only the encoders need. */

TEST(attention_in_both_directions) {
    const layer layers[] = {
        random_layer((rp_attention_shape){2, 2, 30, .mask = RP_BIDIRECTIONAL,
                                          .is_one_segment = true, .score_scale = 0.2F},
                     false),
        random_layer((rp_attention_shape){2, 1, 64, .mask = RP_CROSS, .score_scale = 0.1F}, false),
    };
    check_layers(layers, RP_COUNT(layers));
}

TEST(learnt_positions_and_layer_norm) {
    enum { FIRST = 3, COUNT = 4 };
    const float *gain = random_rows(1, WIDTH).data, *offset = random_rows(1, WIDTH).data;
    const float *positions = random_rows(1, (FIRST + COUNT) * WIDTH).data;
    const rp_rows in = random_rows(COUNT, WIDTH), want = copy_of(in, COUNT);
    for (int32_t r = 0; r < COUNT; r++) {
        for (int32_t c = 0; c < WIDTH; c++)
            rp_row(&want, r)[c] += positions[(FIRST + r) * WIDTH + c];
        dull_norm(gain, offset, WIDTH, rp_row(&want, r));
    }
    const rp_batch_item item = {
        .n_tokens = COUNT, .spans = &(rp_span){.count = FIRST + COUNT}, .n_spans = 1};
    rp_program p = {.norm_epsilon = EPSILON};
    rp_program_add_buffer(&p, WIDTH, 0);
    rp_program_add(&p, (rp_op){RP_OP_ADD_POSITIONS, .positions = positions});
    rp_program_add(&p, (rp_op){RP_OP_LAYER_NORM, .norm = {gain, offset}});
    for (int way = 0; way < n_ways; way++) {
        rig r;
        rig_open(&r, &p, ways[way], 0);
        put(r.runner, 0, in, COUNT);
        rp_runner_run(r.runner, (rp_stage){0, 2}, 0, rp_runner_begin(r.runner, &item, 1));
        expect(r.runner, 0, want, COUNT);
        rig_close(&r);
    }
    rp_program_free(&p);
}

TEST(a_device_refuses_what_it_has_no_kernel_for) {
    rp_program p = {0};
    rp_program_add_buffer(&p, WIDTH, 0);
    rp_program_add(&p, (rp_op){.kind = RP_OP_LAYER_NORM});
    rp_device *device;
    rp_loaded *loaded;
    check_ok(rp_device_open(&ways[0], &device, &check_error));
    check_fails(rp_device_load(device, &p, false, &loaded, &check_error), RP_UNSUPPORTED,
                "only decoders");
    rp_device_close(&device);
    rp_program_free(&p);
}

int main(int argc, char **argv) {
    if (!find_ways(argc, argv)) return 2;
    ref = rp_kernels_select(RP_ISA_SCALAR);
    const struct CMUnitTest everywhere[] = {
        CASE(linear_layers),
        CASE(every_coding),
        CASE(mixtures_of_experts),
        CASE(ties_go_to_the_lower_id_and_no_other_expert_is_read),
        CASE(attention_in_layers_of_different_shapes),
        CASE(embedding_and_keeping_and_returning_outputs),
        CASE(squared_relu_and_products_that_fill_part_of_a_row),
        CASE(shared_experts_and_sigmoid_routers),
        CASE(five_hundred_and_twelve_experts),
        CASE(gates_on_the_output_of_attention),
        CASE(experts_with_biases_scales_a_norm_of_their_own_and_the_clamped_gate),
        CASE(actions_on_each_row),
        CASE(the_largest_head_norms_on_values_and_a_picture_whose_tokens_see_each_other),
    };
    const struct CMUnitTest for_encoders[] = {CASE(attention_in_both_directions),
                                              CASE(learnt_positions_and_layer_norm)};
    const struct CMUnitTest for_devices[] = {CASE(a_device_refuses_what_it_has_no_kernel_for)};
    const int n_failed = cmocka_run_group_tests(everywhere, NULL, NULL);
    return n_failed + (on_cpu ? cmocka_run_group_tests(for_encoders, NULL, NULL)
                              : cmocka_run_group_tests(for_devices, NULL, NULL));
}

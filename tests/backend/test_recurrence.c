/* Recurrent layers agree with a dull version in doubles. Their outputs and their states have the
 * same bits however the rows are cut into steps, saved, restored, drafted and accepted.
 *
 *     test_recurrence           on the CPU, with each instruction set and several thread counts
 *     test_recurrence DEVICE    on that device */
#include <math.h>
#include <string.h>

#include "backend/ways.h"
#include "base/bounds.h"

enum { LENGTH = 140, N_LAYERS = 2, MAX_CHANNELS = 1024, MAX_PAGES = 32 };

/* Layer i takes buffer 2i into buffer 2i + 1. Every sequence has the same inputs. */
typedef struct {
    rp_program program;
    rp_rows inputs[N_LAYERS], outputs[N_LAYERS];
    size_t page_size;
    int32_t n_pages;
    uint8_t *states; /* after each number of tokens */
} model;

static uint8_t *state_page(const model *m, int32_t n_tokens, int32_t page) {
    return m->states + ((size_t)n_tokens * m->n_pages + page) * m->page_size;
}

/* Most heads keep over 99% of their state for each token. The last keeps nothing now and then. */
static rp_recurrent_layer random_weights(const rp_recurrence_shape *shape, bool has_bias) {
    const int32_t n_channels = rp_recurrence_channels(shape), n_heads = shape->n_heads;
    float *rates = random_rows(1, n_heads).data;
    for (int32_t h = 0; h < n_heads; h++) rates[h] = h < n_heads - 1 ? -fabsf(rates[h]) / 200 : -20;
    return (rp_recurrent_layer){.taps = random_rows(1, shape->n_taps * n_channels).data,
                                .bias = has_bias ? random_rows(1, n_channels).data : NULL,
                                .step_bias = random_rows(1, n_heads).data,
                                .rates = rates,
                                .skips = random_rows(1, n_heads).data,
                                .gain = random_rows(1, rp_recurrence_output_width(shape)).data};
}

/* In doubles. */

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static void dull_convolve(const rp_recurrence_shape *shape, const rp_recurrent_layer *weights,
                          const rp_rows *inputs, int32_t token, double *out) {
    const int32_t n = rp_recurrence_channels(shape);
    const bool is_short = shape->kind == RP_SHORT_CONVOLUTION;
    for (int32_t c = 0; c < n; c++) {
        double sum = weights->bias ? weights->bias[c] : 0;
        for (int32_t back = 0; back < shape->n_taps && back <= token; back++) {
            const float *row = rp_row(inputs, token - back);
            const double input = is_short ? (double)row[c] * row[2 * n + c] : row[c];
            sum += weights->taps[(shape->n_taps - 1 - back) * n + c] * input;
        }
        out[c] = is_short ? sum * rp_row(inputs, token)[n + c] : sum * sigmoid(sum);
    }
}

static double sum_of_squares(const double *x, int32_t n) {
    double sum = 0;
    for (int32_t i = 0; i < n; i++) sum += x[i] * x[i];
    return sum;
}

/* `matrices` is [column of the output][key_size]. */
static void dull_scan(const rp_recurrence_shape *shape, const rp_recurrent_layer *weights,
                      const double *channels, const float *rest, double *matrices, double *out) {
    const int32_t size = shape->key_size, key_width = rp_recurrence_key_width(shape);
    const bool is_delta = shape->kind == RP_DELTA_NET;
    for (int32_t c = 0; c < rp_recurrence_output_width(shape); c++) {
        const int32_t head = c / shape->value_size;
        const double *query = channels + head * shape->n_key_heads / shape->n_heads * size;
        const double *key = query + key_width, value = channels[2 * key_width + c];
        const double query_norm = is_delta ? sqrt((sum_of_squares(query, size) + 1e-6) * size) : 1;
        const double key_norm = is_delta ? sqrt(sum_of_squares(key, size) + 1e-6) : 1;
        const double step = log1p(exp((double)rest[head] + weights->step_bias[head]));
        const double decay = exp(step * weights->rates[head]);
        double *column = matrices + c * size, recalled = 0;
        for (int32_t i = 0; i < size; i++) {
            column[i] *= decay;
            recalled += column[i] * key[i] / key_norm;
        }
        const double change =
            is_delta ? sigmoid(rest[shape->n_heads + head]) * (value - recalled) : step * value;
        out[c] = is_delta ? 0 : weights->skips[head] * value;
        for (int32_t i = 0; i < size; i++) {
            column[i] += key[i] / key_norm * change;
            out[c] += column[i] * query[i] / query_norm;
        }
    }
}

static void dull_gate(const rp_recurrence_shape *shape, const float *gates, double *x) {
    for (int32_t c = 0; c < rp_recurrence_output_width(shape); c++)
        x[c] *= sigmoid(gates[c]) * (shape->gate == RP_OUTPUT_SILU ? gates[c] : 1);
}

static void dull_norm(const rp_recurrence_shape *shape, const float *gain, double *x) {
    const int32_t size = shape->norm_size;
    for (int32_t at = 0; at < rp_recurrence_output_width(shape); at += size) {
        const double norm = sqrt(sum_of_squares(x + at, size) / size + shape->norm_epsilon);
        for (int32_t i = 0; i < size; i++)
            x[at + i] *= gain[shape->kind == RP_DELTA_NET ? i : at + i] / norm;
    }
}

static void check_convolution(const model *m, int32_t layer) {
    const rp_convolution_op *op = &m->program.ops[layer].convolution;
    for (int32_t token = 0; token < LENGTH; token++) {
        for (int32_t c = 0; c < op->n_channels; c++) {
            double sum = 0;
            for (int32_t t = op->n_taps - 1, row = token; t >= 0 && row >= 0;
                 t--, row -= op->dilation) {
                const double tap = op->taps ? op->taps[t * op->n_channels + c] : 1;
                sum += tap * rp_row(&m->inputs[layer], row)[op->column + c];
            }
            check_near(rp_row(&m->outputs[layer], token)[c], sum, 1e-5);
        }
    }
}

static void check_against_doubles(const model *m, int32_t layer) {
    const rp_recurrence_shape *shape = &m->program.recurrence;
    const rp_recurrent_layer *weights = &m->program.ops[layer].recurrent.weights;
    const int32_t width = rp_recurrence_output_width(shape);
    double *matrices = hold((size_t)width * shape->key_size + 1, sizeof *matrices);
    for (int32_t token = 0; token < LENGTH; token++) {
        double channels[MAX_CHANNELS] = {0}, want[MAX_CHANNELS] = {0};
        const float *gates = rp_row(&m->inputs[layer], token) + rp_recurrence_channels(shape);
        const bool scans = shape->kind != RP_SHORT_CONVOLUTION;
        dull_convolve(shape, weights, &m->inputs[layer], token, scans ? channels : want);
        if (scans) dull_scan(shape, weights, channels, gates + width, matrices, want);
        if (shape->kind == RP_MAMBA2) dull_gate(shape, gates, want);
        if (scans) dull_norm(shape, weights->gain, want);
        if (shape->kind == RP_DELTA_NET) dull_gate(shape, gates, want);
        for (int32_t c = 0; c < width; c++)
            check_near(rp_row(&m->outputs[layer], token)[c], want[c], 3e-5 * (1 + fabs(want[c])));
    }
}

/* One token at a time, through the reference kernels, in pages that start as zeros. */
static void record(model *m) {
    rig r;
    rig_open(&r, &m->program, (rp_backend_options){.n_threads = 1, .max_batch_tokens = 1},
             MAX_PAGES);
    m->page_size = rp_runner_page_size(r.runner);
    m->n_pages = rp_runner_state_pages(r.runner);
    assert_in_range(m->n_pages, 1, MAX_PAGES);
    m->states = hold((size_t)(LENGTH + 1) * m->n_pages, m->page_size);
    int32_t pages[MAX_PAGES];
    for (int32_t p = 0; p < MAX_PAGES; p++) pages[p] = p;
    const rp_batch_item item = {.n_tokens = 1,
                                .spans = &(rp_span){.count = 1},
                                .n_spans = 1,
                                .state_from = pages,
                                .state_to = pages};
    for (int32_t token = 0; token < LENGTH; token++) {
        for (int32_t i = 0; i < N_LAYERS; i++)
            put(r.runner, 2 * i, rp_rows_from(m->inputs[i], token), 1);
        rp_runner_run(r.runner, (rp_stage){0, N_LAYERS}, 0, rp_runner_begin(r.runner, &item, 1));
        for (int32_t i = 0; i < N_LAYERS; i++) {
            memcpy(rp_row(&m->outputs[i], token), rp_runner_read(r.runner, 2 * i + 1, 1).data,
                   m->outputs[i].stride * sizeof(float));
        }
        for (int32_t p = 0; p < m->n_pages; p++)
            assert_true(rp_runner_read_page(r.runner, p, state_page(m, token + 1, p)));
    }
    rig_close(&r);
}

/* Random steps. */

enum { N_SEQUENCES = 3, N_STATES = 4, N_STEPS = 14, MAX_DRAFTS = 20 };

/* The first of its states is the one that it goes on from. */
typedef struct {
    int32_t pages[N_STATES][MAX_PAGES];
    int32_t lengths[N_STATES]; /* the tokens in each; -1 while its pages hold junk */
    int32_t first;             /* of the step's tokens */
    rp_span span;
    rp_state_save saves[N_STATES];
} sequence;

/* It starts from zeros, from its own state or from a saved one, and saves into the others. */
static rp_batch_item random_item(sequence *s, int32_t most_rows, int32_t *n_accepted) {
    const int32_t source = random_below(&seed, 2) ? 0 : random_below(&seed, N_STATES);
    const bool is_new = s->lengths[source] < 0 || s->lengths[source] == LENGTH;
    s->first = is_new ? 0 : s->lengths[source];
    if (random_below(&seed, 2)) most_rows = rp_smaller(most_rows, 3);
    const int32_t n_tokens = 1 + random_below(&seed, rp_smaller(most_rows, LENGTH - s->first));
    s->span = (rp_span){.count = (int16_t)n_tokens, .index = s->first};
    rp_batch_item item = {.n_tokens = n_tokens,
                          .n_outputs = random_below(&seed, n_tokens + 1),
                          .spans = &s->span,
                          .n_spans = 1,
                          .state_from = is_new ? NULL : s->pages[source],
                          .state_to = s->pages[0],
                          .saves = s->saves};
    if (random_below(&seed, 2))
        item.n_tentative = 1 + random_below(&seed, rp_smaller(n_tokens, MAX_DRAFTS));
    *n_accepted = random_below(&seed, item.n_tentative + 1);
    const int32_t n_kept = n_tokens - item.n_tentative;
    for (int32_t i = 1, done = 0; i < N_STATES && done < n_kept; i++) {
        if (i == source || random_below(&seed, 2)) continue;
        done += 1 + random_below(&seed, n_kept - done);
        s->saves[item.n_saves++] = (rp_state_save){done, s->pages[i]};
        s->lengths[i] = s->first + done;
    }
    s->lengths[0] = s->first + n_kept + *n_accepted;
    return item;
}

static void check_states(const model *m, const rp_runner *runner, const sequence *s,
                         uint8_t *page) {
    for (int32_t i = 0; i < N_STATES; i++) {
        for (int32_t p = 0; s->lengths[i] >= 0 && p < m->n_pages; p++) {
            assert_true(rp_runner_read_page(runner, s->pages[i][p], page));
            assert_true(memcmp(page, state_page(m, s->lengths[i], p), m->page_size) == 0);
        }
    }
}

/* The step ends by keeping the last layer's outputs, so only the first layer has all its rows. */
static void check_outputs(const model *m, rp_runner *runner, const sequence *sequences,
                          const rp_batch_item *items, int32_t n_items, int32_t n_rows) {
    for (int32_t layer = 0; layer < N_LAYERS; layer++) {
        rp_rows got = rp_runner_read(runner, 2 * layer + 1, n_rows);
        for (int32_t i = 0; i < n_items; i++) {
            const int32_t n = layer == N_LAYERS - 1 ? items[i].n_outputs : items[i].n_tokens;
            const float *want =
                rp_row(&m->outputs[layer], sequences[i].first + items[i].n_tokens - n);
            assert_true(memcmp(got.data, want, n * got.stride * sizeof *want) == 0);
            got = rp_rows_from(got, n);
        }
    }
}

static void run_step(const model *m, rp_runner *runner, sequence *sequences) {
    const int32_t n_items = 1 + random_below(&seed, N_SEQUENCES);
    rp_batch_item items[N_SEQUENCES];
    int32_t n_accepted[N_SEQUENCES], n_rows = 0;
    for (int32_t i = 0; i < n_items; n_rows += items[i++].n_tokens) {
        items[i] =
            random_item(&sequences[i], MAX_ROWS - n_rows - (n_items - 1 - i), &n_accepted[i]);
        for (int32_t layer = 0; layer < N_LAYERS; layer++) {
            const rp_rows rows = rp_runner_rows(runner, 2 * layer);
            memcpy(rp_row(&rows, n_rows), rp_row(&m->inputs[layer], sequences[i].first),
                   items[i].n_tokens * rows.stride * sizeof(float));
        }
    }
    for (int32_t layer = 0; layer < N_LAYERS; layer++) rp_runner_write(runner, 2 * layer, n_rows);
    rp_runner_run(runner, (rp_stage){0, m->program.n_ops}, 0,
                  rp_runner_begin(runner, items, n_items));
    check_outputs(m, runner, sequences, items, n_items, n_rows);
    /* In a model, a later layer has overwritten the inputs by now. */
    for (int32_t layer = 0; layer < N_LAYERS; layer++) put(runner, 2 * layer, m->inputs[layer], 9);
    rp_runner_accept(runner, n_accepted);
    rp_runner_wait(runner);
}

static void check_random_steps(const model *m, rp_backend_options way) {
    const int32_t n_pages = N_SEQUENCES * N_STATES * m->n_pages;
    uint8_t *page = memset(hold(m->page_size, 1), 0xFF, m->page_size);
    sequence sequences[N_SEQUENCES] = {0};
    rig r;
    rig_open(&r, &m->program, way, n_pages);
    for (int32_t i = 0; i < n_pages; i++) {
        sequence *s = &sequences[i % N_SEQUENCES];
        s->pages[i / N_SEQUENCES % N_STATES][i / N_SEQUENCES / N_STATES] = n_pages - 1 - i;
        s->lengths[i / N_SEQUENCES % N_STATES] = -1;
        rp_runner_write_page(r.runner, i, page);
    }
    for (int step = 0; step < N_STEPS; step++) {
        run_step(m, r.runner, sequences);
        for (int32_t i = 0; i < N_SEQUENCES; i++) check_states(m, r.runner, &sequences[i], page);
    }
    rig_close(&r);
}

/* A convolution, if given, takes the place of the last layer. */
static void check_program(rp_recurrence_shape shape, const rp_convolution_op *convolution) {
    model m = {.program = {.recurrence = shape}};
    rp_program *p = &m.program;
    for (int32_t i = 0; i < N_LAYERS; i++) {
        m.inputs[i] = random_rows(LENGTH, rp_recurrence_input_width(&shape));
        m.outputs[i] = random_rows(LENGTH, rp_recurrence_output_width(&shape));
        rp_program_add_buffer(p, rp_recurrence_input_width(&shape), 0);
        rp_program_add_buffer(p, rp_recurrence_output_width(&shape), 0);
        rp_op op = {RP_OP_RECUR, 2 * i, 2 * i + 1,
                    .recurrent = {i, random_weights(&shape, i == 0)}};
        if (convolution && i == N_LAYERS - 1)
            op = (rp_op){RP_OP_CONVOLVE, op.in, op.out, .convolution = *convolution};
        rp_program_add(p, op);
    }
    const int32_t residual = rp_program_add_buffer(p, 1, 0);
    rp_program_add(p, (rp_op){RP_OP_KEEP_OUTPUTS, .in = 2 * N_LAYERS - 1, .out = residual});
    record(&m);
    for (int32_t i = 0; i < N_LAYERS; i++)
        (p->ops[i].kind == RP_OP_RECUR ? check_against_doubles : check_convolution)(&m, i);
    for (int way = 0; way < n_ways; way++) check_random_steps(&m, ways[way]);
    rp_program_free(p);
}

static void check_shape(rp_recurrence_shape shape) {
    check_program(shape, NULL);
}

/* The sizes are the taps, the heads, the key heads, and the sizes of a value, a key and a norm. */

TEST(gated_delta_net) {
    check_shape((rp_recurrence_shape){RP_DELTA_NET, 4, 4, 2, 32, 48, 32, 1e-6F, RP_OUTPUT_SILU});
    check_shape(
        (rp_recurrence_shape){RP_DELTA_NET, 2, 2, 2, 128, 16, 128, 1e-2F, RP_OUTPUT_SIGMOID});
}

TEST(mamba_2) {
    check_shape((rp_recurrence_shape){RP_MAMBA2, 4, 6, 2, 16, 32, 48, 1e-5F, RP_OUTPUT_SILU});
    check_shape((rp_recurrence_shape){RP_MAMBA2, 3, 8, 1, 80, 16, 640, 1e-5F, RP_OUTPUT_SILU});
}

TEST(short_convolution) {
    check_shape((rp_recurrence_shape){RP_SHORT_CONVOLUTION, 3, 1, .value_size = 48});
    check_shape((rp_recurrence_shape){RP_SHORT_CONVOLUTION, 7, 1, .value_size = 576});
}

TEST(convolution_of_its_own) {
    const rp_recurrence_shape shape = {RP_SHORT_CONVOLUTION, 2, 1, .value_size = 272};
    const float *taps = random_rows(1, 4 * 272).data;
    check_program(shape, &(rp_convolution_op){32, 272, 4, 3, .taps = taps});
    check_program(shape, &(rp_convolution_op){0, 272, 8, .dilation = 1});
}

TEST(sizes_without_a_kernel_are_refused) {
    static const struct {
        rp_recurrence_shape shape;
        const char *words;
    } cases[] = {
        {{RP_SHORT_CONVOLUTION, 9, 1, .value_size = 16}, "9 taps"},
        {{RP_SHORT_CONVOLUTION, 3, 1, .value_size = 24}, "runs of 24"},
        {{RP_MAMBA2, 4, 2, 1, 16, 272, .norm_size = 16}, "272 rows"},
        {{RP_MAMBA2, 4, 3, 2, 16, 16, .norm_size = 16}, "3 recurrent heads"},
        {{RP_MAMBA2, 4, 3, 1, 16, 16, .norm_size = 32}, "norm of 32"},
    };
    rp_device *device;
    rp_loaded *loaded;
    check_ok(rp_device_open(&ways[0], &device, &check_error));
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        const rp_program p = {.recurrence = cases[i].shape, .n_state_layers = 1};
        check_fails(rp_device_load(device, &p, false, &loaded, &check_error), RP_UNSUPPORTED,
                    cases[i].words);
    }
    rp_device_close(&device);
}

int main(int argc, char **argv) {
    if (!find_ways(argc, argv)) return 2;
    const struct CMUnitTest tests[] = {CASE(gated_delta_net), CASE(mamba_2),
                                       CASE(short_convolution), CASE(convolution_of_its_own),
                                       CASE(sizes_without_a_kernel_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The actions on residual streams agree with a dull version in doubles, and every way has the bits
 * of the reference kernels.
 *
 *     test_streams           on the CPU, with each instruction set and several thread counts
 *     test_streams DEVICE    on that device */
#include <math.h>
#include <string.h>

#include "backend/ways.h"

enum { N_ROWS = 37, N = 3, WIDTH = 128, ALL = N * WIDTH, RANK = 21, WIDEST = ALL + WIDTH };
enum { IN, OUT, OTHER, N_BUFFERS };

static const float EPSILON = 0.01F;

typedef double row_set[N_BUFFERS][WIDEST];

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static void dull_norm(const double *x, const float *gain, double *out) {
    double squares = 0;
    for (int i = 0; i < WIDTH; i++) squares += x[i] * x[i];
    for (int i = 0; i < WIDTH; i++) out[i] = x[i] / sqrt(squares / WIDTH + EPSILON) * gain[i];
}

static void dull_gate(const rp_stream_op *op, int at, row_set x) {
    double *key = x[IN] + at, *out = x[OUT] + at, score = 0;
    dull_norm(key, op->key_gain + at, key);
    dull_norm(x[OTHER] + at, op->query_gain + at, out);
    for (int i = 0; i < WIDTH; i++) score += key[i] * out[i] / sqrt(WIDTH);
    for (int i = 0; i < WIDTH; i++) {
        out[i] = sigmoid(copysign(sqrt(fabs(score)), score)) * x[IN][ALL + i];
        x[OTHER][at + i] += out[i];
    }
    dull_norm(out, op->gain + at, out);
}

static void dull_act(const rp_stream_op *op, row_set x) {
    const rp_stream_action action = op->action;
    if (action == RP_STREAMS_MIX) memset(x[OUT], 0, sizeof x[OUT]);
    for (int i = 0; action == RP_STREAMS_WEIGH && i < RANK; i++)
        x[OUT][i] = x[IN][i] / N * sigmoid(x[IN][i] / N);
    for (int s = 0, at = 0; s < N; s++, at += WIDTH) {
        if (action == RP_STREAMS_NORM) dull_norm(x[IN] + at, op->gain + at, x[OUT] + at);
        if (action == RP_STREAMS_GATE) dull_gate(op, at, x);
        if (action == RP_STREAMS_WEIGH && op->other >= 0)
            x[OTHER][ALL + s] = 2 * sigmoid(x[IN][RANK + s] / N);
        for (int i = 0; i < WIDTH; i++) {
            if (action == RP_STREAMS_SPREAD) x[OUT][at + i] = x[IN][i];
            if (action == RP_STREAMS_ADD) x[OUT][at + i] += x[OUT][ALL + s] * x[IN][i];
            if (action == RP_STREAMS_MIX)
                x[OUT][i] += sigmoid(x[IN][at + i]) * x[OTHER][at + i] / N;
        }
    }
    if (action == RP_STREAMS_SPREAD || action == RP_STREAMS_ADD) memset(x[IN], 0, sizeof x[IN]);
}

static void run(rig *r, const rp_program *p, rp_backend_options way, const rp_rows *before) {
    rig_open(r, p, way, 1);
    for (int b = 0; b < N_BUFFERS; b++) put(r->runner, b, before[b], N_ROWS);
    rp_runner_run(r->runner, (rp_stage){0, 1}, 0, N_ROWS);
}

static void check_action(rp_stream_action action, int32_t in, int32_t out, int32_t other) {
    const int32_t widths[N_BUFFERS] = {in, out, other > 0 ? other : 1};
    const rp_stream_op op = {action,
                             N,
                             WIDTH,
                             other > 0 ? OTHER : -1,
                             random_rows(1, ALL).data,
                             random_rows(1, ALL).data,
                             random_rows(1, ALL).data};
    rp_program p = {.norm_epsilon = EPSILON};
    rp_rows before[N_BUFFERS], after[N_BUFFERS];
    for (int b = 0; b < N_BUFFERS; b++)
        before[rp_program_add_buffer(&p, widths[b], 0)] = random_rows(N_ROWS, widths[b]);
    rp_program_add(&p, (rp_op){RP_OP_STREAMS, IN, OUT, .streams = op});
    const int first_kept = action == RP_STREAMS_MIX || action == RP_STREAMS_GATE ? OUT : IN;

    rig reference, r;
    run(&reference, &p, (rp_backend_options){.n_threads = 1, .max_batch_tokens = N_ROWS}, before);
    for (int b = 0; b < N_BUFFERS; b++) after[b] = rp_runner_read(reference.runner, b, N_ROWS);
    for (int row = 0; row < N_ROWS; row++) {
        row_set x = {{0}};
        for (int b = 0; b < N_BUFFERS; b++) {
            for (int i = 0; i < widths[b]; i++) x[b][i] = rp_row(&before[b], row)[i];
        }
        dull_act(&op, x);
        for (int b = first_kept; b < N_BUFFERS; b++) {
            for (int i = 0; i < widths[b]; i++)
                check_near(rp_row(&after[b], row)[i], x[b][i], 1e-4);
        }
    }
    for (int way = 0; way < n_ways; way++) {
        run(&r, &p, ways[way], before);
        for (int b = first_kept; b < N_BUFFERS; b++) expect(r.runner, b, after[b], N_ROWS);
        rig_close(&r);
    }
    rig_close(&reference);
    rp_program_free(&p);
}

TEST(each_action) {
    check_action(RP_STREAMS_SPREAD, WIDTH, ALL + N, 0);
    check_action(RP_STREAMS_NORM, ALL + N, ALL, 0);
    check_action(RP_STREAMS_WEIGH, RANK + N, RANK, ALL + N);
    check_action(RP_STREAMS_WEIGH, RANK + N, RANK, 0);
    check_action(RP_STREAMS_MIX, ALL, WIDTH, ALL);
    check_action(RP_STREAMS_ADD, WIDTH, ALL + N, 0);
    check_action(RP_STREAMS_GATE, ALL + WIDTH, ALL, ALL + N);
}

int main(int argc, char **argv) {
    if (!find_ways(argc, argv)) return 2;
    const struct CMUnitTest tests[] = {CASE(each_action)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The actions on residual streams, which backend/streams.h defines. */
#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "kernel/exp2.h"

typedef struct {
    const rp_cpu *cpu;
    const rp_op *op;
    rp_operands rows;
    rp_rows other;
    int32_t n_tasks;
} work;

/* One row of each buffer. */
typedef struct {
    const rp_cpu *cpu;
    const rp_stream_op *op;
    float *in, *out, *other;
    int32_t out_width;
} row_view;

/* The stream that begins at column `at`, with its part of the gains. */
static void normalize(const row_view *v, const float *x, const float *gains, int32_t at,
                      float *out) {
    v->cpu->kernels->normalize(x, gains + at, v->op->width, v->op->width,
                               v->cpu->program->norm_epsilon, out);
}

static void spread(const row_view *v) {
    const size_t size = (size_t)v->op->width * sizeof(float);
    for (int32_t s = 0; s < v->op->n_streams; s++) memcpy(v->out + s * v->op->width, v->in, size);
    memset(v->in, 0, size);
}

static void norm(const row_view *v) {
    for (int32_t at = 0; at < v->op->n_streams * v->op->width; at += v->op->width)
        normalize(v, v->in + at, v->op->gain, at, v->out + at);
}

static void weigh(const row_view *v) {
    const rp_kernels *kernels = v->cpu->kernels;
    const int32_t n_streams = v->op->n_streams, rank = v->out_width;
    const float share = 1 / (float)n_streams;
    for (int32_t i = 0; i < rank; i++) v->out[i] = v->in[i] * share;
    kernels->gate_output[RP_OUTPUT_SILU](v->out, NULL, rank, v->out);
    if (!v->other) return;
    float halves[RP_MAX_STREAMS] = {0};
    for (int32_t s = 0; s < n_streams; s++) halves[s] = v->in[rank + s] * share;
    kernels->gate_output[RP_OUTPUT_SIGMOID](halves, NULL, n_streams, halves);
    for (int32_t s = 0; s < n_streams; s++) v->other[n_streams * v->op->width + s] = 2 * halves[s];
}

static void mix(const row_view *v) {
    const int32_t n_streams = v->op->n_streams, width = v->op->width;
    const float share = 1 / (float)n_streams;
    v->cpu->kernels->gate_output[RP_OUTPUT_SIGMOID](v->in, v->other, n_streams * width, v->in);
    for (int32_t at = 0; at < width; at += RP_STRIP) {
        float sums[RP_STRIP];
        memcpy(sums, v->in + at, sizeof sums);
        for (int32_t s = 1; s < n_streams; s++) {
            for (int32_t i = 0; i < RP_STRIP; i++) sums[i] += v->in[s * width + at + i];
        }
        for (int32_t i = 0; i < RP_STRIP; i++) v->out[at + i] = sums[i] * share;
    }
}

static void add_weighted(float *restrict stream, float weight, const float *restrict x, int32_t n) {
    for (int32_t at = 0; at < n; at += RP_STRIP) {
        for (int32_t i = 0; i < RP_STRIP; i++) stream[at + i] += weight * x[at + i];
    }
}

static void add(const row_view *v) {
    const int32_t n_streams = v->op->n_streams, width = v->op->width;
    const float *weights = v->out + n_streams * width;
    for (int32_t s = 0; s < n_streams; s++)
        add_weighted(v->out + s * width, weights[s], v->in, width);
    memset(v->in, 0, (size_t)width * sizeof(float));
}

static float find_gate(const rp_kernels *kernels, const float *key, const float *query, int32_t n) {
    float lanes[RP_LANES] = {0};
    for (int32_t at = 0; at < n; at += RP_LANES) {
        for (int32_t i = 0; i < RP_LANES; i++) lanes[i] += key[at + i] * query[at + i];
    }
    const float score = rp_fold_lanes(lanes) / sqrtf((float)n);
    const float root = sqrtf(rp_max(fabsf(score), RP_LEAST_STREAM_SCORE));
    float gate = score > 0 ? root : score < 0 ? -root : 0;
    kernels->gate_output[RP_OUTPUT_SIGMOID](&gate, NULL, 1, &gate);
    return gate;
}

static void gate(const row_view *v) {
    const int32_t width = v->op->width, end = v->op->n_streams * width;
    const float *value = v->in + end;
    for (int32_t at = 0; at < end; at += width) {
        float *key = v->in + at, *stream = v->other + at, *out = v->out + at;
        normalize(v, key, v->op->key_gain, at, key);
        normalize(v, stream, v->op->query_gain, at, out);
        const float weight = find_gate(v->cpu->kernels, key, out, width);
        add_weighted(stream, weight, value, width);
        for (int32_t i = 0; i < width; i++) out[i] = weight * value[i];
        normalize(v, out, v->op->gain, at, out);
    }
}

static void act_on_rows(void *context, int task, int thread) {
    static void (*const actions[])(const row_view *) = {
        [RP_STREAMS_SPREAD] = spread, [RP_STREAMS_NORM] = norm, [RP_STREAMS_WEIGH] = weigh,
        [RP_STREAMS_MIX] = mix,       [RP_STREAMS_ADD] = add,   [RP_STREAMS_GATE] = gate};
    const work *w = context;
    (void)thread;
    const int32_t end = rp_cut(w->rows.n_rows, w->n_tasks, task + 1);
    for (int32_t r = rp_cut(w->rows.n_rows, w->n_tasks, task); r < end; r++) {
        actions[w->op->streams.action](
            &(row_view){.cpu = w->cpu,
                        .op = &w->op->streams,
                        .in = rp_row(&w->rows.input, r),
                        .out = rp_row(&w->rows.output, r),
                        .other = w->other.data ? rp_row(&w->other, r) : NULL,
                        .out_width = w->cpu->program->buffers[w->op->out].width});
    }
}

void rp_cpu_streams(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const rp_buffer_shape *buffers = cpu->program->buffers;
    const int32_t width = rp_larger(buffers[op->in].width, buffers[op->out].width);
    work w = {cpu, op, rows, .n_tasks = rp_row_task_count(cpu, rows.n_rows, width)};
    if (op->streams.other >= 0) w.other = cpu->runner->buffers[op->streams.other];
    rp_run_tasks(cpu, RP_TIME_REST, act_on_rows, &w, w.n_tasks);
}

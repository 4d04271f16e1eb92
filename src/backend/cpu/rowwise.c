/* The actions that backend/rowwise.h defines. */
#include <string.h>

#include "backend/cpu/cpu.h"

enum { CAPPED_VALUES = 1024 }; /* These stay in the first cache through a cap's three passes. */

typedef struct {
    const rp_kernels *kernels;
    const rp_rowwise_op *op;
    rp_operands rows;
    int32_t width, n_tasks;
} work;

/* In these three, n is a multiple of RP_STRIP, which lets the compiler use vectors. */

static void add(float *restrict out, const float *restrict x, int32_t n) {
    for (const float *end = x + n; x < end; x += RP_STRIP, out += RP_STRIP) {
        for (int32_t i = 0; i < RP_STRIP; i++) out[i] += x[i];
    }
}

static void multiply(float *restrict out, const float *restrict x, int32_t n) {
    for (const float *end = x + n; x < end; x += RP_STRIP, out += RP_STRIP) {
        for (int32_t i = 0; i < RP_STRIP; i++) out[i] *= x[i];
    }
}

static void scale_and_lower(float *x, float factor, float less, int32_t n) {
    for (const float *end = x + n; x < end; x += RP_STRIP) {
        for (int32_t i = 0; i < RP_STRIP; i++) x[i] = x[i] * factor - less;
    }
}

static void add_norm(const work *w, float *in, float *out) {
    const int32_t size = w->op->size, n = rp_round_up(size, RP_STRIP);
    for (int32_t at = 0; at < w->width; at += size) {
        w->kernels->normalize(in + at, w->op->gain, n, size, w->op->epsilon, in + at);
        add(out + at, in + at, n);
        memset(in + at, 0, (size_t)n * sizeof *in);
    }
}

static void gate(const work *w, const float *in, float *out) {
    w->kernels->gelu[RP_GELU_TANH](out, w->width);
    multiply(out, in + w->op->column, w->width);
}

/* The padding stays zero, since the sigmoid of 0 is exactly one half. */
static void cap(const work *w, float *out) {
    const int32_t end = rp_round_up(w->width, RP_STRIP);
    const float most = w->op->factor;
    for (int32_t at = 0; at < end; at += CAPPED_VALUES) {
        const int32_t n = rp_smaller(end - at, CAPPED_VALUES);
        scale_and_lower(out + at, 2 / most, 0, n);
        w->kernels->gate_output[RP_OUTPUT_SIGMOID](out + at, NULL, n, out + at);
        scale_and_lower(out + at, 2 * most, most, n);
    }
}

static void act_on_rows(void *context, int task, int thread) {
    const work *w = context;
    (void)thread;
    const int32_t end = rp_cut(w->rows.n_rows, w->n_tasks, task + 1);
    for (int32_t r = rp_cut(w->rows.n_rows, w->n_tasks, task); r < end; r++) {
        float *in = rp_row(&w->rows.input, r), *out = rp_row(&w->rows.output, r);
        switch (w->op->action) {
        case RP_ROWWISE_ADD_NORM: add_norm(w, in, out); break;
        case RP_ROWWISE_GATE: gate(w, in, out); break;
        case RP_ROWWISE_SCALE:
            scale_and_lower(out, w->op->factor, 0, rp_round_up(w->width, RP_STRIP));
            break;
        case RP_ROWWISE_CAP: cap(w, out); break;
        }
    }
}

void rp_cpu_rowwise(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const int32_t width = cpu->program->buffers[op->out].width;
    work w = {cpu->kernels, &op->rowwise, rows, width, rp_row_task_count(cpu, rows.n_rows, width)};
    rp_run_tasks(cpu, RP_TIME_REST, act_on_rows, &w, w.n_tasks);
}

/* RP_OP_CONVOLVE on the CPU. A task takes some channels of one sequence through all of its rows, a
 * block at a time. No other task has those channels, so it reads and writes their history itself.
 */
#include <string.h>

#include "backend/cpu/cpu.h"

enum {
    BLOCK_ROWS = 64,
    TASK_CHANNELS = 256,
    HELD_ROWS = (RP_MAX_TAPS - 1) * RP_MAX_DILATION + BLOCK_ROWS,
};

typedef struct {
    const rp_cpu *cpu;
    const rp_convolution_op *op;
    const rp_state_plan *plan;
    rp_rows input;  /* from the first channel on */
    rp_rows output; /* a replay has none */
    int32_t n_parts;
} work;

typedef struct {
    const work *w;
    int32_t channel, n_channels;
    int32_t depth;
    rp_rows block; /* `depth` rows of history, and then the block's own */
} task_view;

void rp_cpu_lay_out_convolutions(rp_cpu *cpu, rp_carver *from) {
    const int32_t n_channels = cpu->program->convolved_channels;
    if (n_channels == 0) return;
    rp_convolution_memory *m = &cpu->convolutions;
    m->blocks = rp_carve_rows(from, cpu->n_threads * HELD_ROWS, TASK_CHANNELS);
    m->log = rp_carve_rows(from, RP_MAX_TENTATIVE_ROWS, n_channels);
    m->ones = rp_carve(from, TASK_CHANNELS, sizeof *m->ones);
    for (int32_t i = 0; m->ones && i < TASK_CHANNELS; i++) m->ones[i] = 1;
}

static size_t history_at(const task_view *v, int32_t row) {
    const rp_convolution_op *op = v->w->op;
    return v->w->cpu->runner->state_layout.convolutions_begin + op->state_offset +
           (size_t)row * op->n_channels + v->channel;
}

/* Rows that lie `dilation` apart make an ordinary convolution of their own. The results replace the
 * block's first n_rows. */
static void convolve_block(const task_view *v, int32_t n_rows) {
    const rp_cpu *cpu = v->w->cpu;
    const rp_convolution_op *op = v->w->op;
    for (int32_t first = 0; first < op->dilation && first < n_rows; first++) {
        cpu->kernels->convolve(
            &(rp_convolution){.rows = rp_row(&v->block, first),
                              .stride = (size_t)op->dilation * v->block.stride,
                              .n_rows = rp_divide_up(n_rows - first, op->dilation),
                              .n_channels = v->n_channels,
                              .taps = op->taps ? op->taps + v->channel : cpu->convolutions.ones,
                              .tap_stride = op->taps ? (size_t)op->n_channels : 0,
                              .n_taps = op->n_taps,
                              .has_silu = op->adds_silu});
    }
}

static void write_block(const task_view *v, int32_t first, int32_t n_rows) {
    for (int32_t r = 0; r < n_rows; r++) {
        const float *restrict result = rp_row(&v->block, r);
        float *restrict out = rp_row(&v->w->output, first + r) + v->channel;
        if (v->w->op->adds_silu) {
            for (int32_t i = 0; i < v->n_channels; i++) out[i] += result[i];
        } else {
            memcpy(out, result, (size_t)v->n_channels * sizeof *out);
        }
    }
}

static void run_leg(const task_view *v, const rp_state_leg *leg) {
    const work *w = v->w;
    const size_t n_channels = (size_t)v->n_channels;
    for (int32_t first = leg->row; first < leg->row + leg->n_rows; first += BLOCK_ROWS) {
        const int32_t n_rows = rp_smaller(leg->row + leg->n_rows - first, BLOCK_ROWS);
        for (int32_t r = 0; r < n_rows; r++) {
            memcpy(rp_row(&v->block, v->depth + r), rp_row(&w->input, first + r) + v->channel,
                   n_channels * sizeof(float));
        }
        if (w->output.data) {
            convolve_block(v, n_rows);
            write_block(v, first, n_rows);
        }
        memmove(v->block.data, rp_row(&v->block, n_rows),
                (size_t)v->depth * v->block.stride * sizeof(float));
    }
    for (int32_t r = 0; leg->to && r < v->depth; r++)
        rp_cpu_write_state(w->cpu, leg->to, history_at(v, r), n_channels, rp_row(&v->block, r));
}

static void channel_task(void *context, int task, int thread) {
    const work *w = context;
    const int32_t channel = task % w->n_parts * TASK_CHANNELS;
    const task_view v = {.w = w,
                         .channel = channel,
                         .n_channels = rp_smaller(w->op->n_channels - channel, TASK_CHANNELS),
                         .depth = rp_convolution_depth(w->op),
                         .block = rp_rows_from(w->cpu->convolutions.blocks, thread * HELD_ROWS)};
    const int32_t *first_leg = w->plan->first_legs + task / w->n_parts;
    for (int32_t r = 0; r < v.depth; r++) {
        rp_cpu_read_state(w->cpu, w->plan->legs[*first_leg].from, history_at(&v, r),
                          (size_t)v.n_channels, rp_row(&v.block, r));
    }
    for (int32_t i = first_leg[0]; i < first_leg[1]; i++) run_leg(&v, &w->plan->legs[i]);
}

static void run_plan(work w) {
    w.n_parts = rp_divide_up(w.op->n_channels, TASK_CHANNELS);
    rp_run_tasks(w.cpu, RP_TIME_RECURRENCE, channel_task, &w, w.plan->n_sequences * w.n_parts);
}

static rp_rows from_column(rp_rows rows, int32_t column) {
    return (rp_rows){rows.data + column, rows.stride};
}

void rp_cpu_convolve(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const rp_convolution_op *convolution = &op->convolution;
    const rp_rows input = from_column(rows.input, convolution->column);
    const rp_rows log = from_column(cpu->convolutions.log, convolution->log_column);
    for (int32_t i = 0; i < cpu->step->n_tentative; i++) {
        memcpy(rp_row(&log, i), rp_row(&input, cpu->step->tentative_rows[i]),
               (size_t)convolution->n_channels * sizeof(float));
    }
    run_plan((work){cpu, convolution, &cpu->step->states, input, .output = rows.output});
}

void rp_cpu_replay_convolutions(const rp_cpu *cpu) {
    const rp_program *program = cpu->program;
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind != RP_OP_CONVOLVE) continue;
        run_plan((work){cpu, &op->convolution, &cpu->step->replay,
                        .input = from_column(cpu->convolutions.log, op->convolution.log_column)});
    }
}

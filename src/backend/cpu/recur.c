/* A recurrent layer on the CPU.
 *
 * A task takes one sequence and some columns of one key head all the way, a block of rows at a
 * time: it gathers their channels, convolves them, and scans. So what lies between stays in its
 * cache. Tasks with the same key head each work out its queries and keys for themselves. They all
 * read the same history, so the new history is written only once they have ended. */
#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/prefetch.h"

enum {
    BLOCK_ROWS = RP_MAX_TENTATIVE_ROWS, /* so no block needs the state after tentative rows */
    MOST_STRIPS = 32,                   /* in one task */
    LEAST_STRIPS = 4,                   /* that are worth a task's own queries and keys */
    SCANNED_STRIPS = 4,                 /* in one call of the kernel */
    TASKS_PER_THREAD = 4,
    ROWS_AHEAD = 4, /* A task takes so little of each row that the CPU does not fetch ahead. */
    MOST_CHANNELS = 2 * RP_MAX_SCAN_KEYS + MOST_STRIPS * RP_STRIP,
};

typedef struct {
    const rp_cpu *cpu;
    const rp_recurrence_shape *shape;
    const rp_recurrent_op *op;
    const rp_state_plan *plan;
    rp_rows input, output; /* a replay has no output */
    int32_t n_columns;     /* of each task */
    int32_t n_parts;       /* tasks for each sequence */
    bool finishes;         /* each task has whole groups of the norm, and so applies it */
    int32_t n_row_tasks;   /* that apply it otherwise */
} work;

/* Consecutive channels, and where they lie in a task's block. */
typedef struct {
    int32_t channel, count, at;
} channel_run;

typedef struct {
    const work *w;
    int32_t column;        /* its first, in the output */
    channel_run runs[3];   /* values, queries, keys */
    rp_rows block;         /* n_taps - 1 rows of history, and then the block's own */
    rp_rows steps, decays; /* for each of its heads, a value for each row of the block */
    float *spare;          /* strips that are not kept */
} task_view;

void rp_cpu_lay_out_recurrence(rp_cpu *cpu, rp_carver *from) {
    const rp_program *program = cpu->program;
    if (program->n_state_layers == 0) return;
    const rp_recurrence_shape *shape = &program->recurrence;
    const int32_t n = cpu->n_threads;
    rp_recurrence_memory *m = &cpu->recurrence;
    m->blocks = rp_carve_rows(from, n * (RP_MAX_TAPS + BLOCK_ROWS), MOST_CHANNELS);
    m->steps = rp_carve_rows(from, n * MOST_STRIPS, BLOCK_ROWS);
    m->decays = rp_carve_rows(from, n * MOST_STRIPS, BLOCK_ROWS);
    m->spares = rp_carve_rows(from, n, SCANNED_STRIPS * RP_STRIP * shape->key_size);
    m->log = rp_carve_rows(from, program->n_state_layers * RP_MAX_TENTATIVE_ROWS,
                           rp_recurrence_input_width(shape));
    for (int32_t i = 0; i < shape->key_size; i++) {
        m->query_gain[i] = 1 / sqrtf((float)shape->key_size);
        m->key_gain[i] = 1;
    }
}

/* The convolution. */

static size_t history_at(const work *w, int32_t row, int32_t channel) {
    const rp_state_layout *layout = &w->cpu->runner->state_layout;
    return layout->history_begin + w->op->state_layer * layout->history_floats +
           (size_t)row * rp_recurrence_channels(w->shape) + channel;
}

/* What some channels of a row put into the convolution. */
static void read_channels(const work *w, int32_t row, int32_t channel, int32_t count, float *out) {
    const float *x = rp_row(&w->input, row) + channel;
    if (w->shape->kind != RP_SHORT_CONVOLUTION) {
        memcpy(out, x, (size_t)count * sizeof *out);
        return;
    }
    const float *factors = x + rp_recurrence_rest_column(w->shape);
    for (int32_t i = 0; i < count; i++) out[i] = x[i] * factors[i];
}

static void load_history(const task_view *v, const int32_t *pages) {
    for (int32_t r = 0; r < v->w->shape->n_taps - 1; r++) {
        for (const channel_run *run = v->runs; run < v->runs + RP_COUNT(v->runs); run++) {
            rp_cpu_read_state(v->w->cpu, pages, history_at(v->w, r, run->channel),
                              (size_t)run->count, rp_row(&v->block, r) + run->at);
        }
    }
}

/* Older rows are written first, so a leg may write the pages that it reads. */
static void store_history(const work *w, const rp_state_leg *leg) {
    const int32_t n_kept = w->shape->n_taps - 1, n_channels = rp_recurrence_channels(w->shape);
    float values[MOST_CHANNELS];
    for (int32_t r = 0; r < n_kept; r++) {
        const int32_t source = r + leg->n_rows;
        for (int32_t channel = 0; channel < n_channels; channel += MOST_CHANNELS) {
            const int32_t count = rp_smaller(n_channels - channel, MOST_CHANNELS);
            if (source < n_kept) {
                rp_cpu_read_state(w->cpu, leg->from, history_at(w, source, channel), (size_t)count,
                                  values);
            } else {
                read_channels(w, leg->row + source - n_kept, channel, count, values);
            }
            rp_cpu_write_state(w->cpu, leg->to, history_at(w, r, channel), (size_t)count, values);
        }
    }
}

/* Leaves the results in the block's first n_rows, and the next block's history after them. */
static void convolve_block(const task_view *v, int32_t first, int32_t n_rows) {
    const work *w = v->w;
    const rp_recurrent_layer *weights = &w->op->weights;
    const int32_t n_taps = w->shape->n_taps;
    for (const channel_run *run = v->runs; run < v->runs + RP_COUNT(v->runs); run++) {
        for (int32_t r = 0; r < n_rows; r++) {
            if (r + ROWS_AHEAD < n_rows) {
                rp_prefetch(rp_row(&w->input, first + r + ROWS_AHEAD) + run->channel,
                            (size_t)run->count * sizeof(float));
            }
            read_channels(w, first + r, run->channel, run->count,
                          rp_row(&v->block, n_taps - 1 + r) + run->at);
        }
        w->cpu->kernels->convolve(
            &(rp_convolution){.rows = v->block.data + run->at,
                              .stride = v->block.stride,
                              .n_rows = n_rows,
                              .n_channels = run->count,
                              .taps = weights->taps + run->channel,
                              .tap_stride = (size_t)rp_recurrence_channels(w->shape),
                              .n_taps = n_taps,
                              .bias = weights->bias ? weights->bias + run->channel : NULL,
                              .has_silu = w->shape->kind != RP_SHORT_CONVOLUTION});
    }
}

/* The scan. */

/* An L2 norm is an RMS norm that takes the sum of squares for their mean. */
static void normalize_heads(const task_view *v, int32_t n_rows) {
    const rp_cpu *cpu = v->w->cpu;
    const int32_t size = v->w->shape->key_size;
    for (int32_t r = 0; r < n_rows; r++) {
        float *query = rp_row(&v->block, r) + v->runs[1].at, *key = query + size;
        cpu->kernels->normalize(query, cpu->recurrence.query_gain, size, 1, RP_L2_EPSILON, query);
        cpu->kernels->normalize(key, cpu->recurrence.key_gain, size, 1, RP_L2_EPSILON, key);
    }
}

static void gather_column(const work *w, int32_t first, int32_t n_rows, int32_t column,
                          float *out) {
    for (int32_t r = 0; r < n_rows; r++) out[r] = rp_row(&w->input, first + r)[column];
}

static void find_steps(const task_view *v, int32_t first, int32_t n_rows) {
    const work *w = v->w;
    const rp_recurrence_shape *shape = w->shape;
    const rp_kernels *kernels = w->cpu->kernels;
    const int32_t first_head = v->column / shape->value_size;
    const int32_t rest = rp_recurrence_rest_column(shape), n = rp_round_up(n_rows, RP_STRIP);
    for (int32_t head = first_head; head * shape->value_size < v->column + w->n_columns; head++) {
        float *steps = rp_row(&v->steps, head - first_head);
        memset(steps, 0, (size_t)n * sizeof *steps);
        gather_column(w, first, n_rows, rest + head, steps);
        kernels->find_decays(steps, n, w->op->weights.step_bias[head], w->op->weights.rates[head],
                             rp_row(&v->decays, head - first_head));
        if (shape->kind != RP_DELTA_NET) continue;
        gather_column(w, first, n_rows, rest + shape->n_heads + head, steps);
        kernels->gate_output[RP_OUTPUT_SIGMOID](steps, NULL, n, steps);
    }
}

/* Where the strip that begins at this column of the output lies in a state. */
static size_t strip_at(const work *w, int32_t column) {
    const rp_state_layout *layout = &w->cpu->runner->state_layout;
    return w->op->state_layer * layout->matrices_floats + column / RP_STRIP * layout->strip_floats;
}

static rp_scan_strip find_strip(const task_view *v, const rp_state_leg *block, int32_t offset) {
    const work *w = v->w;
    const int32_t column = v->column + offset, head = column / w->shape->value_size;
    const int32_t own_head = head - v->column / w->shape->value_size;
    const size_t size = w->cpu->runner->state_layout.strip_floats, at = strip_at(w, column);
    float *to = block->to ? rp_cpu_state_at(w->cpu, block->to, at)
                          : v->spare + offset / RP_STRIP % SCANNED_STRIPS * size;
    if (!block->from) memset(to, 0, size * sizeof *to);
    return (rp_scan_strip){.from = block->from ? rp_cpu_state_at(w->cpu, block->from, at) : to,
                           .to = to,
                           .values = v->block.data + offset,
                           .decays = rp_row(&v->decays, own_head),
                           .steps = rp_row(&v->steps, own_head),
                           .skip = w->shape->kind == RP_MAMBA2 ? w->op->weights.skips[head] : 0};
}

static void scan_block(const task_view *v, const rp_state_leg *block) {
    const work *w = v->w;
    const rp_kernels *kernels = w->cpu->kernels;
    const bool is_delta = w->shape->kind == RP_DELTA_NET;
    if (is_delta) normalize_heads(v, block->n_rows);
    find_steps(v, block->row, block->n_rows);
    rp_scan_strip strips[SCANNED_STRIPS];
    rp_scan scan = {.strips = strips,
                    .queries = v->block.data + v->runs[1].at,
                    .keys = v->block.data + v->runs[2].at,
                    .stride = v->block.stride,
                    .n_rows = block->n_rows,
                    .key_size = w->shape->key_size};
    for (int32_t offset = 0; offset < w->n_columns; offset += SCANNED_STRIPS * RP_STRIP) {
        scan.n_strips = rp_smaller((w->n_columns - offset) / RP_STRIP, SCANNED_STRIPS);
        for (int32_t s = 0; s < scan.n_strips; s++)
            strips[s] = find_strip(v, block, offset + s * RP_STRIP);
        (is_delta ? kernels->scan_delta : kernels->scan_mamba)(&scan);
    }
}

static void copy_strips(const task_view *v, const rp_state_leg *leg) {
    const work *w = v->w;
    const size_t size = w->cpu->runner->state_layout.strip_floats;
    for (int32_t offset = 0; size > 0 && offset < w->n_columns; offset += RP_STRIP) {
        const size_t at = strip_at(w, v->column + offset);
        rp_cpu_read_state(w->cpu, leg->from, at, size, rp_cpu_state_at(w->cpu, leg->to, at));
    }
}

/* The output. */

/* Applies the gates and the norm to x, which has `count` columns of a row from `column` on. */
static void finish_columns(const work *w, int32_t row, int32_t column, int32_t count, float *x) {
    const rp_recurrence_shape *shape = w->shape;
    const rp_kernels *kernels = w->cpu->kernels;
    const float *gates = rp_row(&w->input, row) + rp_recurrence_channels(shape) + column;
    float *out = rp_row(&w->output, row) + column;
    if (shape->kind == RP_SHORT_CONVOLUTION) {
        for (int32_t i = 0; i < count; i++) out[i] = x[i] * gates[i];
        return;
    }
    const bool is_delta = shape->kind == RP_DELTA_NET;
    const int32_t size = shape->norm_size;
    if (!is_delta) kernels->gate_output[shape->gate](gates, x, count, x);
    for (int32_t at = 0; at < count; at += size) {
        const float *gain = w->op->weights.gain + (is_delta ? 0 : column + at);
        kernels->normalize(x + at, gain, size, size, shape->norm_epsilon,
                           (is_delta ? x : out) + at);
    }
    if (is_delta) kernels->gate_output[shape->gate](gates, x, count, out);
}

static void write_block(const task_view *v, int32_t first, int32_t n_rows) {
    const work *w = v->w;
    const int32_t gate_column = rp_recurrence_channels(w->shape) + v->column;
    const size_t size = (size_t)w->n_columns * sizeof(float);
    for (int32_t r = 0; r < n_rows; r++) {
        float *x = rp_row(&v->block, r);
        const int32_t ahead = first + rp_smaller(r + ROWS_AHEAD, n_rows - 1);
        if (w->finishes) rp_prefetch(rp_row(&w->input, ahead) + gate_column, size);
        rp_prefetch_to_write(rp_row(&w->output, ahead) + v->column, size);
        if (w->finishes) {
            finish_columns(w, first + r, v->column, w->n_columns, x);
        } else {
            memcpy(rp_row(&w->output, first + r) + v->column, x, size);
        }
    }
}

/* Tasks. */

/* The columns of the output that have the same queries and keys. */
static int32_t key_head_columns(const rp_recurrence_shape *shape) {
    return rp_recurrence_output_width(shape) / rp_larger(shape->n_key_heads, 1);
}

static task_view view_task(const work *w, int32_t part, int thread) {
    const rp_recurrence_memory *m = &w->cpu->recurrence;
    const int32_t column = part * w->n_columns, size = w->shape->key_size;
    const int32_t query = column / key_head_columns(w->shape) * size;
    const int32_t key_width = rp_recurrence_key_width(w->shape);
    return (task_view){
        .w = w,
        .column = column,
        .runs = {{2 * key_width + column, w->n_columns, 0},
                 {query, size, w->n_columns},
                 {key_width + query, size, w->n_columns + size}},
        .block = {rp_row(&m->blocks, thread * (RP_MAX_TAPS + BLOCK_ROWS)),
                  rp_rows_stride(w->n_columns + 2 * size)},
        .steps = rp_rows_from(m->steps, thread * MOST_STRIPS),
        .decays = rp_rows_from(m->decays, thread * MOST_STRIPS),
        .spare = rp_row(&m->spares, thread),
    };
}

static void run_leg(const task_view *v, const rp_state_leg *leg) {
    const work *w = v->w;
    if (leg->n_rows == 0) copy_strips(v, leg);
    for (int32_t done = 0; done < leg->n_rows; done += BLOCK_ROWS) {
        const rp_state_leg block = {leg->row + done, rp_smaller(leg->n_rows - done, BLOCK_ROWS),
                                    done > 0 ? leg->to : leg->from, leg->to};
        convolve_block(v, block.row, block.n_rows);
        if (w->shape->kind != RP_SHORT_CONVOLUTION) scan_block(v, &block);
        if (w->output.data) write_block(v, block.row, block.n_rows);
        memmove(v->block.data, rp_row(&v->block, block.n_rows),
                (size_t)(w->shape->n_taps - 1) * v->block.stride * sizeof(float));
    }
}

static void column_task(void *context, int task, int thread) {
    const work *w = context;
    const task_view v = view_task(w, task % w->n_parts, thread);
    const int32_t *legs = w->plan->first_legs + task / w->n_parts;
    load_history(&v, w->plan->legs[legs[0]].from);
    for (int32_t i = legs[0]; i < legs[1]; i++) run_leg(&v, &w->plan->legs[i]);
}

/* The first tasks each store one sequence's history, and any others finish rows. */
static void closing_task(void *context, int task, int thread) {
    const work *w = context;
    const rp_state_plan *plan = w->plan;
    (void)thread;
    if (task < plan->n_sequences) {
        for (int32_t i = plan->first_legs[task]; i < plan->first_legs[task + 1]; i++) {
            if (plan->legs[i].to) store_history(w, &plan->legs[i]);
        }
        return;
    }
    const int32_t n_rows = w->cpu->step->n_rows, part = task - plan->n_sequences;
    const int32_t end = rp_cut(n_rows, w->n_row_tasks, part + 1);
    for (int32_t r = rp_cut(n_rows, w->n_row_tasks, part); r < end; r++)
        finish_columns(w, r, 0, rp_recurrence_output_width(w->shape), rp_row(&w->output, r));
}

/* The widest equal parts of a key head that still give every thread several tasks. */
static int32_t choose_columns(const rp_cpu *cpu, const rp_recurrence_shape *shape) {
    const int32_t n_strips = key_head_columns(shape) / RP_STRIP;
    const int32_t n_tasks = cpu->n_threads > 1 ? TASKS_PER_THREAD * cpu->n_threads : 1;
    const int32_t share = rp_recurrence_output_width(shape) / RP_STRIP / n_tasks;
    int32_t strips = rp_smaller(rp_larger(share, LEAST_STRIPS), MOST_STRIPS);
    while (n_strips % strips != 0) strips--;
    return strips * RP_STRIP;
}

static void count_work(const work *w, rp_profile *profile) {
    const rp_state_layout *layout = &w->cpu->runner->state_layout;
    const rp_state_plan *plan = w->plan;
    for (int32_t i = 0; i < plan->first_legs[plan->n_sequences]; i++)
        profile->multiply_adds += plan->legs[i].n_rows * rp_recurrence_multiply_adds(w->shape);
    profile->bytes_read +=
        plan->n_sequences * (layout->matrices_floats + layout->history_floats) * sizeof(float);
}

static void run_plan(const rp_cpu *cpu, const rp_op *op, const rp_state_plan *plan, rp_rows input,
                     rp_rows output) {
    const rp_recurrence_shape *shape = &cpu->program->recurrence;
    const int32_t width = rp_recurrence_output_width(shape);
    work w = {
        cpu, shape, &op->recurrent, plan, input, output, .n_columns = choose_columns(cpu, shape)};
    w.n_parts = width / w.n_columns;
    w.finishes = shape->kind == RP_SHORT_CONVOLUTION || w.n_columns % shape->norm_size == 0;
    if (output.data && !w.finishes)
        w.n_row_tasks = rp_row_task_count(cpu, cpu->step->n_rows, width);
    rp_run_tasks(cpu, RP_TIME_RECURRENCE, column_task, &w, plan->n_sequences * w.n_parts);
    rp_run_tasks(cpu, RP_TIME_RECURRENCE, closing_task, &w, plan->n_sequences + w.n_row_tasks);
    count_work(&w, &cpu->runner->profile);
}

static rp_rows log_of(const rp_cpu *cpu, const rp_op *op) {
    return rp_rows_from(cpu->recurrence.log, op->recurrent.state_layer * RP_MAX_TENTATIVE_ROWS);
}

void rp_cpu_recur(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const rp_step *step = cpu->step;
    const rp_rows log = log_of(cpu, op);
    for (int32_t i = 0; i < step->n_tentative; i++) {
        memcpy(rp_row(&log, i), rp_row(&rows.input, step->tentative_rows[i]),
               (size_t)rp_recurrence_input_width(&cpu->program->recurrence) * sizeof(float));
    }
    run_plan(cpu, op, &step->states, rows.input, rows.output);
}

void rp_cpu_replay(const rp_cpu *cpu) {
    const rp_program *program = cpu->program;
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind == RP_OP_RECUR)
            run_plan(cpu, op, &cpu->step->replay, log_of(cpu, op), (rp_rows){0});
    }
}

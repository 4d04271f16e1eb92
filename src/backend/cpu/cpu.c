/* The CPU's back end: its memory, which is all laid out when a runner opens, and its loop over a
 * program. It computes straight from the packed weights, in the host's buffers. */
#include "backend/cpu/cpu.h"

#include <string.h>

#include "base/alloc.h"
#include "base/numa.h"

static void lay_out_plan(rp_cpu *cpu, int32_t index, rp_carver *from) {
    const rp_attention_shape *shape = &cpu->program->shapes[index];
    const size_t state_size = rp_state_size(rp_padded_head_size(shape)) * sizeof(float);
    rp_attention_plan *plan = &cpu->plans[index];
    plan->shape = shape;
    plan->n_threads = rp_divide_up(cpu->n_threads, shape->n_kv_heads);
    plan->max_states =
        shape->is_one_segment ? 0 : (int32_t)(RP_STATES_SIZE / state_size / shape->n_kv_heads);
    const size_t max_runs = rp_plan_max_runs(plan, cpu->runner->max_rows);
    plan->runs = rp_carve(from, max_runs, sizeof *plan->runs);
    plan->split = rp_carve(from, max_runs, sizeof *plan->split);
    plan->members = rp_carve(from, max_runs + plan->max_states, sizeof *plan->members);
    plan->tasks = rp_carve(from, max_runs + plan->max_states, sizeof *plan->tasks);
}

static rp_carver lay_out(rp_cpu *cpu, uint8_t *block) {
    const int32_t rows = cpu->runner->max_rows, widest = rp_program_widest_row(cpu->program);
    int32_t for_attention = 0;
    for (int32_t s = 0; s < cpu->program->n_shapes; s++) {
        const size_t each = rp_run_scratch(rp_padded_head_size(&cpu->program->shapes[s]));
        for_attention = rp_larger(for_attention, (int32_t)(RP_MOST_WHOLE_RUNS * each));
    }
    const int32_t for_gate = RP_TASK_ROWS * RP_GATE_COLUMNS;
    rp_carver from = {block, 0};
    cpu->times = rp_carve(&from, (size_t)cpu->n_threads, sizeof *cpu->times);
    cpu->strips = rp_carve(&from, (size_t)rows, sizeof *cpu->strips);
    cpu->scratch =
        rp_carve_rows(&from, cpu->n_threads, rp_larger(widest, rp_larger(for_attention, for_gate)));
    cpu->prepared = (uint8_t *)rp_carve_rows(&from, rows, widest).data;
    cpu->branch = rp_carve_rows(&from, rows, widest).data;
    for (int32_t s = 0; s < cpu->program->n_shapes; s++) lay_out_plan(cpu, s, &from);
    rp_cpu_lay_out_panels(cpu, &from);
    rp_cpu_lay_out_experts(cpu, &from);
    rp_cpu_lay_out_recurrence(cpu, &from);
    rp_cpu_lay_out_convolutions(cpu, &from);
    rp_cpu_lay_out_indexer(cpu, &from);
    cpu->states = rp_carve(&from, RP_STATES_SIZE, 1);
    return from;
}

static rp_status open_runner(rp_runner *runner, rp_error *err) {
    rp_cpu *cpu = runner->state = rp_alloc(1, sizeof *cpu);
    if (!cpu) return rp_no_memory(err);
    *cpu = (rp_cpu){.runner = runner,
                    .program = runner->program,
                    .step = &runner->step,
                    .kernels = runner->workers->kernels,
                    .n_threads = runner->workers->count};
    uint8_t *block = rp_reserve(lay_out(cpu, NULL).size);
    if (!block) return rp_no_memory(err);
    cpu->memory = lay_out(cpu, block);
    return RP_OK;
}

static void close_runner(rp_runner *runner) {
    rp_cpu *cpu = runner->state;
    rp_unreserve(cpu->pages, cpu->pages_size);
    rp_unreserve(cpu->memory.block, cpu->memory.size);
    rp_free(cpu);
}

static rp_status reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err) {
    rp_cpu *cpu = runner->state;
    size_t size;
    cpu->page_size = runner->page_size;
    uint8_t *pages =
        __builtin_mul_overflow(cpu->page_size, (size_t)n_pages, &size) ? NULL : rp_reserve(size);
    if (!pages) {
        return rp_fail(err, RP_NO_MEMORY, "cannot reserve %.1f GiB for KV; lower the cache size",
                       (double)cpu->page_size * n_pages / (1 << 30));
    }
    rp_numa_interleave_new(rp_pool_nodes(runner->workers->pool), pages, size);
    rp_unreserve(cpu->pages, cpu->pages_size);
    cpu->pages = pages;
    cpu->pages_size = size;
    return RP_OK;
}

static uint8_t *page_at(const rp_runner *runner, int32_t page) {
    const rp_cpu *cpu = runner->state;
    return cpu->pages + (size_t)page * cpu->page_size;
}

static bool read_page(const rp_runner *runner, int32_t page, void *bytes) {
    memcpy(bytes, page_at(runner, page), rp_runner_page_size(runner));
    return true;
}

static void write_page(rp_runner *runner, int32_t page, const void *bytes) {
    memcpy(page_at(runner, page), bytes, rp_runner_page_size(runner));
}

static void copy_page(rp_runner *runner, int32_t to, int32_t from) {
    write_page(runner, to, page_at(runner, from));
}

static void choose_rows(rp_cpu *cpu, rp_row_set rows) {
    cpu->rows = rows;
    memset(cpu->is_planned, 0, sizeof cpu->is_planned);
}

static void begin(rp_runner *runner) {
    choose_rows(runner->state, RP_ALL_ROWS);
    rp_cpu_find_strips(runner->state);
    rp_cpu_clear_state_padding(runner->state);
}

static void accept_rows(rp_runner *runner) {
    rp_cpu_replay(runner->state);
    rp_cpu_replay_convolutions(runner->state);
}

static void add_positions(const rp_step *step, const rp_op *op, int32_t width, const rp_rows *out) {
    for (int32_t r = 0; r < step->n_rows; r++) {
        const float *position = op->positions + (size_t)step->positions[r] * width;
        float *row = rp_row(out, r);
        for (int32_t i = 0; i < width; i++) row[i] += position[i];
    }
}

static void move_outputs(const rp_step *step, const rp_rows *rows) {
    int32_t end = 0, n_kept = 0;
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        end += item->n_tokens;
        memmove(rp_row(rows, n_kept), rp_row(rows, end - item->n_outputs),
                (size_t)item->n_outputs * rows->stride * sizeof(float));
        n_kept += item->n_outputs;
    }
}

static int32_t keep_outputs(rp_cpu *cpu, const rp_op *op, const rp_operands *rows) {
    const rp_step *step = cpu->step;
    if (step->n_outputs == step->n_rows) return step->n_rows;
    move_outputs(step, &rows->output);
    if (op->in != op->out) move_outputs(step, &rows->input);
    choose_rows(cpu, RP_OUTPUT_ROWS);
    return step->n_outputs;
}

/* From the last item on, so that no row is overwritten before it has moved. */
static void return_outputs(const rp_step *step, const rp_rows *rows) {
    int32_t end = step->n_rows, n_kept = step->n_outputs;
    for (int32_t i = step->n_items; i-- > 0 && n_kept < end; end -= step->items[i].n_tokens) {
        const int32_t count = step->items[i].n_outputs;
        n_kept -= count;
        memmove(rp_row(rows, end - count), rp_row(rows, n_kept),
                (size_t)count * rows->stride * sizeof(float));
    }
}

static rp_rows rows_of(const rp_runner *runner, int32_t buffer, int32_t first_row) {
    return rp_rows_from(runner->buffers[buffer],
                        rp_buffer_first_row(runner->program, buffer, first_row));
}

/* NULL for an operation that has none. */
static const rp_matrix *first_matrix(const rp_op *op) {
    if (op->kind == RP_OP_EXPERTS) return &op->experts.router.matrix;
    return op->kind == RP_OP_LINEAR ? &op->linear.matrix : NULL;
}

/* A step of few rows is bound by memory. So threads that wait, during this product or the small
 * operations after it, begin to read the next one's weights. */
static void announce_next_matrix(const rp_cpu *cpu, const rp_op *op, int32_t n_rows) {
    enum { FEW_ROWS = 8 };
    const rp_op *end = cpu->program->ops + cpu->program->n_ops;
    const rp_matrix *next = NULL;
    while (n_rows <= FEW_ROWS && !next && ++op < end) next = first_matrix(op);
    rp_pool_prefetch_later(cpu->runner->workers->pool, next ? next->data : NULL,
                           next ? rp_matrix_size(next) : 0);
}

static void run(rp_runner *runner, rp_stage stage, int32_t first_row, int32_t n_rows) {
    rp_cpu *cpu = runner->state;
    const rp_program *program = cpu->program;
    for (int32_t i = stage.begin; i < stage.end && n_rows > 0; i++) {
        const rp_op *op = &program->ops[i];
        const int32_t width = program->buffers[op->out].width;
        const rp_operands rows = {rows_of(runner, op->in, first_row),
                                  rows_of(runner, op->out, first_row), n_rows};
        if (first_matrix(op)) announce_next_matrix(cpu, op, n_rows);
        switch (op->kind) {
        case RP_OP_EMBED: rp_step_embed(cpu->step, runner->workers, op, width, &rows.output); break;
        case RP_OP_ADD_POSITIONS: add_positions(cpu->step, op, width, &rows.output); break;
        case RP_OP_LAYER_NORM: rp_cpu_layer_norm(cpu, op, rows); break;
        case RP_OP_LINEAR: rp_cpu_linear(cpu, op, rows); break;
        case RP_OP_EXPERTS: rp_cpu_experts(cpu, op, rows); break;
        case RP_OP_STORE: rp_cpu_store(cpu, op); break;
        case RP_OP_OBSERVE: rp_cpu_observe(cpu, op); break;
        case RP_OP_KEEP_OUTPUTS: n_rows = keep_outputs(cpu, op, &rows); break;
        case RP_OP_RETURN_OUTPUTS: return_outputs(cpu->step, &rows.output); break;
        case RP_OP_ATTEND: rp_cpu_attend(cpu, op); break;
        case RP_OP_RECUR: rp_cpu_recur(cpu, op, rows); break;
        case RP_OP_CONVOLVE: rp_cpu_convolve(cpu, op, rows); break;
        case RP_OP_STREAMS: rp_cpu_streams(cpu, op, rows); break;
        case RP_OP_ROWWISE: rp_cpu_rowwise(cpu, op, rows); break;
        case RP_OP_STORE_INDEX: rp_cpu_store_index(cpu, op); break;
        case RP_OP_CHOOSE: rp_cpu_choose(cpu, op); break;
        }
    }
}

const rp_backend rp_cpu_backend = {
    .open = open_runner,
    .close = close_runner,
    .reserve_pages = reserve_pages,
    .copy_page = copy_page,
    .read_page = read_page,
    .write_page = write_page,
    .begin = begin,
    .run = run,
    .accept = accept_rows,
};

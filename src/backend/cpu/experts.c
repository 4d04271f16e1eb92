/* A mixture of experts on the CPU.
 *
 * Each row is routed and quantized once. Its choices are then sorted by expert, so that the rows
 * which chose an expert go through its matrices together, and no other expert is read. Each result
 * has a row of its own, so the order of work changes no bit of the final sum. A shared expert is
 * one more choice that every row makes. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "kernel/route.h"

enum { TASKS_PER_THREAD = 4 }; /* With fewer groups than this, their columns are split too. */

typedef struct {
    const rp_cpu *cpu;
    const rp_op *op;
    const rp_experts *experts;
    const rp_expert_memory *memory;
    rp_operands rows;
    rp_rows normalized;
    const uint8_t *inputs; /* the rows as the routed experts take them */
    size_t input_size;     /* bytes from one of them to the next */
    int32_t n_taken;       /* choices of each row */
    int32_t n_row_tasks, n_groups;
    int32_t n_whole; /* the first groups are each one task, and the others n_parts tasks */
    int32_t n_parts;
} work;

void rp_cpu_lay_out_experts(rp_cpu *cpu, rp_carver *from) {
    const rp_expert_sizes most = rp_program_expert_sizes(cpu->program);
    const int32_t n_choices = cpu->runner->max_rows * most.n_used;
    const int32_t n_held = most.n_used > 0 ? cpu->n_threads * RP_TASK_ROWS : 0;
    const int32_t n_inner = rp_larger(n_choices, n_held);
    rp_expert_memory *m = &cpu->experts;
    m->logits = rp_carve_rows(from, cpu->runner->max_rows, most.n_experts);
    m->ids = rp_carve(from, (size_t)n_choices, sizeof *m->ids);
    m->weights = rp_carve(from, (size_t)n_choices, sizeof *m->weights);
    m->ranks = rp_carve(from, (size_t)n_choices, sizeof *m->ranks);
    m->sorted_rows = rp_carve(from, (size_t)n_choices, sizeof *m->sorted_rows);
    m->groups =
        rp_carve(from, (size_t)most.n_experts + n_choices / RP_TASK_ROWS, sizeof *m->groups);
    m->gathered = rp_carve_rows(from, n_held, most.width);
    m->inner = rp_carve_rows(from, n_inner, most.inner);
    m->quantized = rp_carve_rows(from, n_inner, most.inner);
    m->results = rp_carve_rows(from, n_choices, most.width);
}

static void prepare_rows(void *context, int task, int thread) {
    const work *w = context;
    const rp_cpu *cpu = w->cpu;
    const rp_matrix *gate_up = &w->experts->gate_ups[0].matrix;
    const float *own = w->experts->gate_ups[0].gain, *gain = own ? own : w->experts->router.gain;
    const int32_t end = rp_cut(w->rows.n_rows, w->n_row_tasks, task + 1);
    for (int32_t r = rp_cut(w->rows.n_rows, w->n_row_tasks, task); r < end; r++) {
        float *row = rp_row(&w->normalized, r);
        rp_cpu_normalize(cpu, w->op->in, gain, NULL, rp_row(&w->rows.input, r), row);
        if (!rp_is_quantized(gate_up->format)) continue;
        rp_quantize_row(cpu->kernels, gate_up, row, rp_row(&cpu->scratch, thread),
                        cpu->prepared + r * w->input_size);
    }
}

static void choose_experts(void *context, int task, int thread) {
    const work *w = context;
    const rp_experts *e = w->experts;
    const rp_expert_memory *m = w->memory;
    (void)thread;
    const int32_t end = rp_cut(w->rows.n_rows, w->n_row_tasks, task + 1);
    for (int32_t r = rp_cut(w->rows.n_rows, w->n_row_tasks, task); r < end; r++) {
        rp_choose_experts(w->cpu->kernels, &e->routing, rp_row(&m->logits, r), e->n_experts,
                          e->n_used, m->ids + r * w->n_taken, m->weights + r * w->n_taken);
    }
}

/* The router's product is shared out like any other, since one row alone reads up to megabytes. */
static void route(work *w) {
    rp_op router = {RP_OP_LINEAR, w->op->in, .linear = w->experts->router};
    rp_operands rows = {w->rows.input, w->memory->logits, w->rows.n_rows};
    /* A router with a norm of its own goes first, since it overwrites the prepared rows. */
    const bool shares_norm = !w->experts->gate_ups[0].gain;
    if (!shares_norm) rp_cpu_linear(w->cpu, &router, rows);
    rp_run_tasks(w->cpu, RP_TIME_REST, prepare_rows, w, w->n_row_tasks);
    router.linear.gain = NULL;
    rows.input = w->normalized;
    if (shares_norm) rp_cpu_linear(w->cpu, &router, rows);
    rp_run_tasks(w->cpu, RP_TIME_REST, choose_experts, w, w->n_row_tasks);
}

/* The largest first, so that the threads end on small ones and wait little for each other. Few are
 * out of order in a decode, and a prefill can afford an insertion sort. */
static void order_groups(rp_expert_group *groups, int32_t count) {
    for (int32_t i = 1; i < count; i++) {
        const rp_expert_group group = groups[i];
        int32_t at = i;
        for (; at > 0 && groups[at - 1].count < group.count; at--) groups[at] = groups[at - 1];
        groups[at] = group;
    }
}

/* A counting sort. An expert with more than RP_TASK_ROWS rows gets several, equal groups. */
static void sort_choices(work *w) {
    const rp_experts *experts = w->experts;
    const rp_expert_memory *m = w->memory;
    const int32_t n_choices = w->rows.n_rows * w->n_taken;
    const int32_t n_experts = rp_with_shared(&experts->routing, experts->n_experts);
    rp_profile *profile = &w->cpu->runner->profile;
    int32_t next[RP_MAX_EXPERTS + 1];
    memset(next, 0, (size_t)n_experts * sizeof *next);
    for (int32_t i = 0; i < n_choices; i++) next[m->ids[i]]++;
    for (int32_t e = 0, first = 0; e < n_experts; e++) {
        const int32_t count = next[e], n_groups = rp_divide_up(count, RP_TASK_ROWS);
        for (int32_t g = 0; g < n_groups; g++) {
            const int32_t begin = rp_cut(count, n_groups, g), end = rp_cut(count, n_groups, g + 1);
            m->groups[w->n_groups++] = (rp_expert_group){e, first + begin, end - begin};
        }
        if (count > 0) {
            rp_count_product(profile, &experts->gate_ups[e].matrix, count);
            rp_count_product(profile, &experts->downs[e].matrix, count);
        }
        next[e] = first;
        first += count;
    }
    for (int32_t i = 0; i < n_choices; i++) {
        m->ranks[i] = next[m->ids[i]]++;
        m->sorted_rows[m->ranks[i]] = i / w->n_taken;
    }
    order_groups(m->groups, w->n_groups);
}

/* The product of a group's rows with one of n_parts ranges of a matrix's columns. */
static rp_product part_of(const work *w, const rp_expert_group *group, const rp_matrix *matrix,
                          int32_t part) {
    const rp_split split = {group->count, matrix->n_columns, 1, w->n_parts, RP_GATE_COLUMNS};
    const rp_product_part columns = rp_split_part(&split, part);
    return (rp_product){.matrix = matrix,
                        .first_column = columns.column,
                        .n_columns = columns.n_columns,
                        .n_rows = group->count};
}

/* The bytes from one of a down matrix's input rows to the next. */
static size_t inner_size(const work *w, const rp_matrix *down) {
    return rp_is_quantized(down->format) ? rp_prepared_size(down)
                                         : w->memory->inner.stride * sizeof(float);
}

/* In these three, `inner_row` is where the group's rows lie between its two products. */

static void multiply_up(const work *w, const rp_expert_group *group, int32_t part,
                        int32_t inner_row, int thread) {
    const rp_expert_memory *m = w->memory;
    const rp_linear *gate_up = &w->experts->gate_ups[group->expert];
    uint8_t *gathered = (uint8_t *)rp_row(&m->gathered, thread * RP_TASK_ROWS);
    const rp_matrix *matrix = &gate_up->matrix, *routed = &w->experts->gate_ups[0].matrix;
    const size_t size = rp_prepared_size(matrix);
    const bool has_own_format =
        rp_is_quantized(matrix->format) && !rp_take_same_rows(matrix, routed);
    for (int32_t r = 0; r < group->count; r++) {
        const int32_t row = m->sorted_rows[group->first + r];
        if (has_own_format) {
            rp_quantize_row(w->cpu->kernels, matrix, rp_row(&w->normalized, row),
                            rp_row(&w->cpu->scratch, thread), gathered + r * size);
        } else {
            memcpy(gathered + r * size, w->inputs + row * size, size);
        }
    }
    rp_product product = part_of(w, group, matrix, part);
    product.rows = gathered;
    product.row_size = size;
    product.out = rp_row(&m->inner, inner_row);
    product.out_stride = m->inner.stride;
    rp_cpu_multiply(w->cpu, gate_up, product, thread);
}

/* A wider layer may have left values in the padding. */
static void prepare_inner(const work *w, const rp_expert_group *group, int32_t inner_row) {
    const rp_matrix *down = &w->experts->downs[group->expert].matrix;
    const rp_linear *gate_up = &w->experts->gate_ups[group->expert];
    const int32_t width = gate_up->matrix.n_columns / (gate_up->mode == RP_LINEAR_GATE ? 2 : 1);
    uint8_t *quantized = (uint8_t *)rp_row(&w->memory->quantized, inner_row);
    for (int32_t r = 0; r < group->count; r++) {
        float *row = rp_row(&w->memory->inner, inner_row + r);
        for (int32_t i = width; i < down->n_inputs; i++) row[i] = 0;
        if (rp_is_quantized(down->format))
            rp_quantize_row(w->cpu->kernels, down, row, row, quantized + r * inner_size(w, down));
    }
}

static void multiply_down(const work *w, const rp_expert_group *group, int32_t part,
                          int32_t inner_row, int thread) {
    const rp_expert_memory *m = w->memory;
    const rp_linear *linear = &w->experts->downs[group->expert];
    const rp_matrix *down = &linear->matrix;
    rp_product product = part_of(w, group, down, part);
    product.rows = (const uint8_t *)rp_row(
        rp_is_quantized(down->format) ? &m->quantized : &m->inner, inner_row);
    product.row_size = inner_size(w, down);
    product.out = rp_row(&m->results, group->first);
    product.out_stride = m->results.stride;
    rp_cpu_multiply(w->cpu, linear, product, thread);
}

/* One thread takes a group all the way, so its inner rows never leave that thread's cache. */
static void whole_task(void *context, int task, int thread) {
    const work *w = context;
    /* Each thread has a range of the tasks, so the groups are dealt out to those in turn. */
    const int32_t n = w->cpu->n_threads, each = w->n_whole / n;
    const int32_t dealt = task < each * n ? task % each * n + task / each : task;
    const rp_expert_group *group = &w->memory->groups[dealt];
    multiply_up(w, group, 0, thread * RP_TASK_ROWS, thread);
    prepare_inner(w, group, thread * RP_TASK_ROWS);
    multiply_down(w, group, 0, thread * RP_TASK_ROWS, thread);
}

static void up_task(void *context, int task, int thread) {
    const work *w = context;
    const rp_expert_group *group = &w->memory->groups[w->n_whole + task / w->n_parts];
    multiply_up(w, group, task % w->n_parts, group->first, thread);
}

static void inner_task(void *context, int task, int thread) {
    const work *w = context;
    (void)thread;
    const rp_expert_group *group = &w->memory->groups[w->n_whole + task];
    prepare_inner(w, group, group->first);
}

static void down_task(void *context, int task, int thread) {
    const work *w = context;
    const rp_expert_group *group = &w->memory->groups[w->n_whole + task / w->n_parts];
    multiply_down(w, group, task % w->n_parts, group->first, thread);
}

static void multiply_groups(work *w) {
    const rp_cpu *cpu = w->cpu;
    const rp_experts *e = w->experts;
    const rp_linear *last = &e->gate_ups[rp_with_shared(&e->routing, e->n_experts) - 1];
    const int32_t fewest_columns =
        rp_smaller(rp_smaller(e->gate_ups[0].matrix.n_columns, last->matrix.n_columns),
                   e->downs[0].matrix.n_columns);
    const int32_t most_parts = rp_divide_up(fewest_columns, RP_GATE_COLUMNS), n = cpu->n_threads;
    /* Many groups go whole, but for those that would be a last round with idle threads. */
    const bool are_many = n == 1 || w->n_groups >= TASKS_PER_THREAD * n;
    w->n_whole = most_parts == 1 ? w->n_groups : are_many ? w->n_groups / n * n : 0;
    w->n_parts = 1;
    rp_run_tasks(cpu, RP_TIME_PRODUCTS, whole_task, w, w->n_whole);
    const int32_t n_split = w->n_groups - w->n_whole;
    if (n_split == 0) return;
    w->n_parts = rp_smaller(are_many ? n : rp_divide_up(TASKS_PER_THREAD * n, n_split), most_parts);
    rp_run_tasks(cpu, RP_TIME_PRODUCTS, up_task, w, n_split * w->n_parts);
    rp_run_tasks(cpu, RP_TIME_REST, inner_task, w, n_split);
    rp_run_tasks(cpu, RP_TIME_PRODUCTS, down_task, w, n_split * w->n_parts);
}

/* The results' padding is zero, and keeps the output's so. */
static void add_row(const work *w, int32_t row) {
    const rp_expert_memory *m = w->memory;
    const float *results[RP_MAX_USED_EXPERTS + 1];
    for (int32_t i = 0; i < w->n_taken; i++)
        results[i] = rp_row(&m->results, m->ranks[row * w->n_taken + i]);
    w->cpu->kernels->add_weighted(results, m->weights + row * w->n_taken, w->n_taken,
                                  w->experts->downs[0].matrix.n_columns,
                                  rp_row(&w->rows.output, row));
}

static void add_results(void *context, int task, int thread) {
    const work *w = context;
    (void)thread;
    const int32_t end = rp_cut(w->rows.n_rows, w->n_row_tasks, task + 1);
    for (int32_t r = rp_cut(w->rows.n_rows, w->n_row_tasks, task); r < end; r++) add_row(w, r);
}

void rp_cpu_experts(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const rp_experts *experts = &op->experts;
    const rp_matrix *gate_up = &experts->gate_ups[0].matrix;
    work w = {cpu,           op,   experts,
              &cpu->experts, rows, .normalized = {cpu->branch, rows.input.stride}};
    w.inputs = rp_is_quantized(gate_up->format) ? cpu->prepared : (const uint8_t *)cpu->branch;
    w.input_size = rp_prepared_size(gate_up);
    w.n_taken = rp_with_shared(&experts->routing, experts->n_used);
    w.n_row_tasks = rp_row_task_count(cpu, rows.n_rows, gate_up->n_inputs);
    route(&w);
    sort_choices(&w);
    multiply_groups(&w);
    rp_run_tasks(cpu, RP_TIME_REST, add_results, &w, w.n_row_tasks);
}

/* Storing KV, attending and observing on the device, from tables that are sent once for each step.
 */
#include "backend/opencl/state.h"
#include "base/alloc.h"

enum {
    TABLES_SIZE = 32 << 20,                         /* set aside for a step's tables */
    HELD_MASSES = RP_STATES_SIZE / sizeof(rp_mass), /* on the host, before a step waits for them */
};

/* The kernels have the same. */
typedef struct {
    cl_int group, head_size, window, sees_ahead, has_rope, norms_values;
    cl_int key_column, value_column, gate_column, gate_size;
    cl_int heads_stride, angles_stride, out_stride;
    cl_int n_chosen, block_size, choices_stride; /* zeros for dense attention */
    cl_float norm_epsilon;
} head_shape;

static head_shape describe_heads(const rp_opencl *cl, const rp_op *op) {
    const rp_attention_shape *shape = &cl->program->shapes[op->attention.shape];
    const bool is_sparse = op->kind == RP_OP_ATTEND && shape->indexer.n_heads > 0;
    return (head_shape){.group = rp_head_group(shape),
                        .head_size = shape->head_size,
                        .window = shape->window,
                        .sees_ahead = shape->sees_ahead,
                        .has_rope = shape->rope_turns != NULL,
                        .norms_values = shape->norms_values,
                        .key_column = shape->key_column,
                        .value_column = shape->value_column,
                        .gate_column = shape->gate_column,
                        .gate_size = shape->gate_size,
                        .heads_stride = rp_cl_stride(cl, op->in),
                        .angles_stride =
                            (cl_int)cl->runner->step.angles[op->attention.shape].stride,
                        .out_stride = rp_cl_stride(cl, op->out),
                        .n_chosen = is_sparse ? shape->indexer.n_chosen : 0,
                        .block_size = is_sparse ? shape->indexer.block_size : 0,
                        .choices_stride = is_sparse ? rp_cl_stride(cl, op->attention.choices) : 0,
                        .norm_epsilon = cl->program->norm_epsilon};
}

/* Of one query row of each KV head. */
static size_t state_size(const rp_attention_shape *shape) {
    return rp_state_size(rp_padded_head_size(shape)) * sizeof(float) * (size_t)shape->n_kv_heads;
}

/* Every query row has a state, and the runs that are split have RP_STATES_SIZE more. */
static size_t most_for_states(const rp_opencl *cl) {
    size_t most = 0;
    for (int32_t s = 0; s < cl->program->n_shapes; s++) {
        const rp_attention_shape *shape = &cl->program->shapes[s];
        const size_t size = (size_t)cl->runner->max_rows * rp_head_group(shape) * state_size(shape);
        if (size > most) most = size;
    }
    return most + RP_STATES_SIZE;
}

uint64_t rp_cl_attention_room(const rp_opencl *cl) {
    const size_t most = most_for_states(cl);
    return TABLES_SIZE + (most > cl->states.size ? most - cl->states.size : 0);
}

/* With room to spare, up to `most`, since sequences grow by a little in each step. */
static void make_room(rp_opencl *cl, rp_cl_buffer *buffer, size_t size, size_t most) {
    if (size <= buffer->size) return;
    if (most > cl->queue.device->info.largest_buffer) most = cl->queue.device->info.largest_buffer;
    const size_t ample = size + size / 4 < most ? size + size / 4 : most;
    rp_cl_reserve(&cl->queue, buffer, ample > size ? ample : size);
}

static void send(rp_opencl *cl, rp_cl_buffer *to, const void *bytes, size_t size) {
    make_room(cl, to, size, TABLES_SIZE);
    rp_cl_write(&cl->queue, to, 0, bytes, size);
}

void rp_cl_send_buffer(rp_opencl *cl, rp_cl_buffer *to, const rp_buffer *table) {
    if (table->failed) rp_cl_check(&cl->queue, CL_OUT_OF_HOST_MEMORY);
    send(cl, to, table->data, table->size);
}

void rp_cl_grow_states(rp_opencl *cl, size_t size) {
    make_room(cl, &cl->states, size, most_for_states(cl));
}

static size_t masses_in_layer(const rp_opencl *cl, int32_t shape) {
    return (size_t)cl->plans[shape][RP_OBSERVED_ROWS].n_states *
           (size_t)cl->program->shapes[shape].n_kv_heads;
}

static void plan_shape(rp_opencl *cl, int32_t index) {
    const rp_attention_shape *shape = &cl->program->shapes[index];
    const int32_t max_states = (int32_t)(RP_STATES_SIZE / state_size(shape));
    rp_cl_plan *plans = cl->plans[index];
    for (int rows = 0; rows < RP_ROW_SETS; rows++) {
        plans[rows] = rp_cl_make_plan(&cl->runner->step, shape, (rp_row_set)rows, max_states,
                                      &cl->host_tasks);
    }
    const size_t n_masses = masses_in_layer(cl, index),
                 in_all = n_masses * cl->program->n_kv_layers;
    const size_t held = n_masses > HELD_MASSES ? n_masses
                        : in_all < HELD_MASSES ? in_all
                                               : HELD_MASSES;
    if (cl->host_tasks.failed || !rp_grow(&cl->masses, &cl->masses_capacity, held, sizeof(rp_mass)))
        rp_cl_check(&cl->queue, CL_OUT_OF_HOST_MEMORY);
    const int32_t n_states = rp_larger(plans[RP_ALL_ROWS].n_states, plans[RP_OUTPUT_ROWS].n_states);
    rp_cl_grow_states(cl, (size_t)n_states * state_size(shape));
    rp_cl_grow_states(cl, n_masses * sizeof(rp_mass));
}

void rp_cl_plan_attention(rp_opencl *cl) {
    const rp_step *step = &cl->runner->step;
    rp_buffer_truncate(&cl->host_spans, 0);
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        rp_buffer_append(&cl->host_spans, (const char *)item->spans,
                         (size_t)item->n_spans * sizeof(rp_span));
    }
    cl->host_tasks.count = 0;
    bool sees_ahead = false;
    for (int32_t s = 0; s < cl->program->n_shapes; s++) {
        plan_shape(cl, s);
        sees_ahead |= cl->program->shapes[s].sees_ahead;
    }
    if (sees_ahead) send(cl, &cl->n_ahead, step->n_ahead, (size_t)step->n_rows * sizeof(int32_t));
    send(cl, &cl->slots, step->slots, (size_t)step->n_rows * sizeof *step->slots);
    rp_cl_send_buffer(cl, &cl->spans, &cl->host_spans);
    send(cl, &cl->tasks, cl->host_tasks.items, cl->host_tasks.count * sizeof(rp_cl_task));
}

/* The arguments that every kernel which reads heads begins with. */
#define HEAD_ARGUMENTS(cl, op, heads)                                                              \
    RP_CL_VALUE(heads), RP_CL_BUFFER((cl)->buffers[(op)->in]),                                     \
        RP_CL_BUFFER(rp_cl_weights_of(cl, op)->gain),                                              \
        RP_CL_BUFFER((cl)->angles[(op)->attention.shape]),                                         \
        RP_CL_BUFFER((cl)->loaded->shifts[(op)->attention.shape]), RP_CL_PAGES(cl),                \
        RP_CL_LONG((cl)->runner->layer_offsets[(op)->attention.kv_layer]),                         \
        RP_CL_BUFFER((cl)->window_table), RP_CL_INT((cl)->runner->windows.n_pages)

void rp_cl_store(rp_opencl *cl, const rp_op *op) {
    const rp_attention_shape *shape = &cl->program->shapes[op->attention.shape];
    const rp_step *step = &cl->runner->step;
    const head_shape heads = describe_heads(cl, op);
    for (int pass = !step->opens_page; pass < 2; pass++) {
        RP_CL_LAUNCH(&cl->queue, &cl->variants[rp_cl_variant(shape)],
                     pass == 0 ? RP_CL_STORE_ANCHORS : RP_CL_STORE_SLOTS,
                     rp_divide_up(step->n_rows, RP_CL_ROWS), shape->n_kv_heads,
                     HEAD_ARGUMENTS(cl, op, heads), RP_CL_BUFFER(cl->slots),
                     RP_CL_INT(step->n_rows));
    }
}

static void run_tasks(rp_opencl *cl, rp_cl_kernel kernel, const rp_op *op, const rp_cl_plan *plan) {
    const rp_attention_shape *shape = &cl->program->shapes[op->attention.shape];
    const head_shape heads = describe_heads(cl, op);
    RP_CL_LAUNCH(&cl->queue, &cl->variants[rp_cl_variant(shape)], kernel, plan->n_tasks,
                 shape->n_kv_heads, HEAD_ARGUMENTS(cl, op, heads), RP_CL_BUFFER(cl->spans),
                 RP_CL_BUFFER(cl->tasks), RP_CL_INT(plan->first_task), RP_CL_INT(plan->n_states),
                 RP_CL_BUFFER(cl->buffers[op->attention.choices]), RP_CL_BUFFER(cl->n_ahead),
                 RP_CL_BUFFER(cl->states));
}

void rp_cl_attend(rp_opencl *cl, const rp_op *op) {
    const rp_attention_shape *shape = &cl->program->shapes[op->attention.shape];
    const rp_cl_plan *plan = &cl->plans[op->attention.shape][cl->rows];
    const head_shape heads = describe_heads(cl, op);
    run_tasks(cl, RP_CL_ATTEND, op, plan);
    RP_CL_LAUNCH(&cl->queue, &cl->variants[rp_cl_variant(shape)], RP_CL_GATHER, plan->n_runs,
                 shape->n_kv_heads, RP_CL_VALUE(heads), RP_CL_BUFFER(cl->buffers[op->in]),
                 RP_CL_BUFFER(cl->tasks), RP_CL_INT(plan->first_run), RP_CL_INT(plan->n_states),
                 RP_CL_BUFFER(cl->states), RP_CL_BUFFER(rp_cl_weights_of(cl, op)->sinks),
                 RP_CL_BUFFER(cl->buffers[op->out]));
    rp_cl_flush(&cl->queue);
}

void rp_cl_observe(rp_opencl *cl, const rp_op *op) {
    const size_t count = masses_in_layer(cl, op->attention.shape);
    if (count == 0 || rp_cl_fault(&cl->queue)) return;
    if (cl->n_masses + count > cl->masses_capacity) rp_cl_add_shares(cl);
    cl->observed_ops[cl->n_observed++] = (int32_t)(op - cl->program->ops);
    run_tasks(cl, RP_CL_OBSERVE, op, &cl->plans[op->attention.shape][RP_OBSERVED_ROWS]);
    rp_cl_read(&cl->queue, &cl->states, 0, cl->masses + cl->n_masses, count * sizeof(rp_mass));
    cl->n_masses += count;
}

/* Returns the masses that follow this KV head's. */
static rp_mass *add_head(const rp_step *step, const rp_attention_layer *layer, int32_t head,
                         int32_t group, rp_mass *masses) {
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        for (int32_t r = 0; r < item->n_observed * group; r++, masses += item->n_spans) {
            rp_add_shares(masses, item->n_spans, rp_head_sink(layer, head * group + r % group),
                          item->shares + (size_t)(r / group) * item->shares_stride);
        }
    }
    return masses;
}

/* Shares are sums of doubles, which a device may lack. */
void rp_cl_add_shares(rp_opencl *cl) {
    const int32_t n_layers = rp_cl_finish(&cl->queue) ? cl->n_observed : 0;
    rp_mass *masses = cl->masses;
    for (int32_t i = 0; i < n_layers; i++) {
        const rp_attention_op *op = &cl->program->ops[cl->observed_ops[i]].attention;
        const rp_attention_shape *shape = &cl->program->shapes[op->shape];
        for (int32_t head = 0; head < shape->n_kv_heads; head++)
            masses = add_head(&cl->runner->step, &op->gains, head, rp_head_group(shape), masses);
    }
    cl->n_observed = 0;
    cl->n_masses = 0;
}

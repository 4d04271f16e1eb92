/* Recurrent layers on the device. The kernels get a step's legs (step.h) as one table of integers:
 *
 *     for each sequence, the index of its first leg; and then that of the legs' end
 *     the legs, whose `from` and `to` are the indices of lists, or 0 for NULL
 *     the lists of pages
 *     the tentative rows */
#include <string.h>

#include "backend/opencl/state.h"

/* The kernels have the same two. */
typedef struct {
    cl_long matrices, history, page_floats;
    cl_int kind, n_taps, n_heads, n_key_heads, value_size, key_size, norm_size, has_sigmoid_gate;
    cl_int n_channels, width, input_stride, out_stride;
    cl_float norm_epsilon;
} recurrence;

typedef struct {
    cl_int row, n_rows, from, to;
} table_leg;

enum { LEG_INTEGERS = sizeof(table_leg) / sizeof(cl_int) };

void rp_cl_reserve_for_recurrence(rp_opencl *cl) {
    const rp_program *program = cl->program;
    const int32_t max_rows = cl->runner->max_rows;
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind != RP_OP_RECUR) continue;
        const size_t row_size = (size_t)rp_cl_stride(cl, op->in) * sizeof(float);
        rp_cl_reserve_zeros(&cl->queue, &cl->logs[op->recurrent.state_layer],
                            row_size * (size_t)rp_smaller(max_rows, RP_MAX_TENTATIVE_ROWS));
        if (program->recurrence.kind == RP_SHORT_CONVOLUTION) continue;
        const size_t n_values = (size_t)max_rows * rp_recurrence_channels(&program->recurrence);
        rp_cl_reserve_zeros(&cl->queue, &cl->branch, n_values * sizeof(float));
    }
}

static cl_int table_length(const rp_opencl *cl) {
    return (cl_int)(cl->host_legs.size / sizeof(cl_int));
}

static cl_int add_list(rp_opencl *cl, const int32_t *pages) {
    if (!pages) return 0;
    const cl_int index = table_length(cl);
    rp_buffer_append(&cl->host_legs, pages,
                     (size_t)cl->runner->state_layout.n_pages * sizeof *pages);
    return index;
}

static void write_table(rp_opencl *cl, const rp_state_plan *plan) {
    rp_buffer *table = &cl->host_legs;
    rp_buffer_truncate(table, 0);
    for (int32_t i = 0; i <= plan->n_sequences; i++) {
        const cl_int index = plan->n_sequences + 1 + LEG_INTEGERS * plan->first_legs[i];
        rp_buffer_append(table, &index, sizeof index);
    }
    const size_t first = table->size;
    const int32_t n_legs = plan->first_legs[plan->n_sequences];
    rp_buffer_extend(table, (size_t)n_legs * sizeof(table_leg));
    table_leg made = {0};
    for (int32_t i = 0; i < n_legs; i++) {
        const rp_state_leg *leg = &plan->legs[i];
        const bool goes_on = i > 0 && leg->from == leg[-1].to;
        const cl_int from = goes_on ? made.to : add_list(cl, leg->from);
        made = (table_leg){leg->row, leg->n_rows, from,
                           leg->to == leg->from ? from : add_list(cl, leg->to)};
        if (!table->failed) memcpy(table->data + first + i * sizeof made, &made, sizeof made);
    }
}

static void send_table(rp_opencl *cl) {
    if (cl->host_legs.failed) rp_cl_check(&cl->queue, CL_OUT_OF_HOST_MEMORY);
    rp_cl_send(cl, &cl->legs, cl->host_legs.data, cl->host_legs.size);
}

static bool writes_new_state(const rp_state_plan *plan) {
    for (int32_t i = 0; i < plan->first_legs[plan->n_sequences]; i++) {
        if (plan->legs[i].to && plan->legs[i].to != plan->legs[i].from) return true;
    }
    return false;
}

#define LAUNCH(cl, ...)                                                                            \
    RP_CL_LAUNCH(&(cl)->queue, &(cl)->variants[rp_cl_recurrent_variant((cl)->program)], __VA_ARGS__)
#define STATE_ARGUMENTS(cl) RP_CL_PAGES(cl), RP_CL_BUFFER((cl)->legs)

void rp_cl_plan_recurrence(rp_opencl *cl) {
    const rp_step *step = &cl->runner->step;
    const rp_state_plan *plan = &step->states;
    const rp_state_layout *layout = &cl->runner->state_layout;
    if (cl->program->n_state_layers == 0) return;
    write_table(cl, plan);
    rp_buffer_append(&cl->host_legs, step->tentative_rows,
                     (size_t)step->n_tentative * sizeof *step->tentative_rows);
    send_table(cl);
    if (!writes_new_state(plan)) return;
    LAUNCH(cl, RP_CL_CLEAR_PADDING, layout->n_pages, plan->first_legs[plan->n_sequences],
           STATE_ARGUMENTS(cl), RP_CL_LONG(layout->page_floats), RP_CL_LONG(layout->n_floats));
}

static recurrence describe(const rp_opencl *cl, const rp_op *op) {
    const rp_recurrence_shape *shape = &cl->program->recurrence;
    const rp_state_layout *layout = &cl->runner->state_layout;
    const size_t layer = (size_t)op->recurrent.state_layer;
    return (recurrence){.matrices = (cl_long)(layer * layout->matrices_floats),
                        .history =
                            (cl_long)(layout->history_begin + layer * layout->history_floats),
                        .page_floats = (cl_long)layout->page_floats,
                        .kind = shape->kind,
                        .n_taps = shape->n_taps,
                        .n_heads = shape->n_heads,
                        .n_key_heads = shape->n_key_heads,
                        .value_size = shape->value_size,
                        .key_size = shape->key_size,
                        .norm_size = shape->norm_size,
                        .has_sigmoid_gate = shape->gate == RP_OUTPUT_SIGMOID,
                        .n_channels = rp_recurrence_channels(shape),
                        .width = rp_recurrence_output_width(shape),
                        .input_stride = rp_cl_stride(cl, op->in),
                        .out_stride = rp_cl_stride(cl, op->out),
                        .norm_epsilon = shape->norm_epsilon};
}

/* The work groups that take this many groups of values through a norm. */
static int32_t count_norm_tasks(int32_t n_groups) {
    return rp_divide_up(n_groups, RP_CL_ITEMS / RP_LANES);
}

/* Takes the sequences of the table through one layer. Their rows are among the first n_rows of
 * `input`. A replay has {0} for `out`. */
static void run_layer(rp_opencl *cl, const rp_op *op, int32_t n_sequences, int32_t n_rows,
                      rp_cl_buffer input, rp_cl_buffer out) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const recurrence r = describe(cl, op);
    LAUNCH(cl, RP_CL_CONVOLVE, rp_divide_up(r.n_channels, RP_CL_ITEMS), n_sequences,
           STATE_ARGUMENTS(cl), RP_CL_VALUE(r), RP_CL_BUFFER(input), RP_CL_BUFFER(weights->taps),
           RP_CL_BUFFER(weights->bias), RP_CL_BUFFER(cl->branch), RP_CL_BUFFER(out));
    if (r.kind == RP_SHORT_CONVOLUTION) return;
    if (r.kind == RP_DELTA_NET) {
        LAUNCH(cl, RP_CL_NORMALIZE_KEYS, count_norm_tasks(2 * r.n_key_heads), n_rows,
               RP_CL_VALUE(r), RP_CL_BUFFER(cl->branch));
    }
    LAUNCH(cl, RP_CL_SCAN, rp_divide_up(r.width, RP_CL_ITEMS), n_sequences, STATE_ARGUMENTS(cl),
           RP_CL_VALUE(r), RP_CL_BUFFER(input), RP_CL_BUFFER(cl->branch),
           RP_CL_BUFFER(weights->step_bias), RP_CL_BUFFER(weights->rates),
           RP_CL_BUFFER(weights->skips), RP_CL_BUFFER(out));
    if (!out.memory) return;
    LAUNCH(cl, RP_CL_NORMALIZE_RESULTS, count_norm_tasks(r.width / r.norm_size), n_rows,
           RP_CL_VALUE(r), RP_CL_BUFFER(input), RP_CL_BUFFER(weights->gain), RP_CL_BUFFER(out));
}

void rp_cl_recur(rp_opencl *cl, const rp_op *op) {
    const rp_step *step = &cl->runner->step;
    const int32_t stride = rp_cl_stride(cl, op->in);
    LAUNCH(cl, RP_CL_LOG_ROWS, rp_divide_up(stride, RP_CL_ITEMS), step->n_tentative,
           RP_CL_BUFFER(cl->legs), RP_CL_INT(table_length(cl) - step->n_tentative),
           RP_CL_BUFFER(cl->buffers[op->in]), RP_CL_INT(stride),
           RP_CL_BUFFER(cl->logs[op->recurrent.state_layer]));
    run_layer(cl, op, step->states.n_sequences, step->n_rows, cl->buffers[op->in],
              cl->buffers[op->out]);
    rp_cl_flush(&cl->queue);
}

/* The host's table must hold still until it is sent, and the next step will write it too. The two
 * waits for that are short, since the step's logits have been read. */
void rp_cl_accept(rp_runner *runner) {
    rp_opencl *cl = runner->state;
    const rp_program *program = cl->program;
    const rp_step *step = &runner->step;
    rp_cl_finish(&cl->queue);
    write_table(cl, &step->replay);
    send_table(cl);
    rp_cl_finish(&cl->queue);
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind != RP_OP_RECUR) continue;
        run_layer(cl, op, step->replay.n_sequences, step->n_tentative,
                  cl->logs[op->recurrent.state_layer], (rp_cl_buffer){0});
    }
    rp_cl_flush(&cl->queue);
}

/* The operations that have a recurrent state, on the device. The kernels get a step's legs (step.h)
 * as one table of integers:
 *
 *     for each sequence, the index of its first leg; and then that of the legs' end
 *     the legs, whose `from` and `to` are the indices of lists, or 0 for NULL
 *     the lists of pages
 *     the tentative rows */
#include <string.h>

#include "backend/opencl/state.h"

/* The kernels have the same three. */
typedef struct {
    cl_long history, page_floats; /* the first is where it begins in a state */
    cl_int n_channels, n_taps, dilation, has_silu, adds;
    cl_int is_gated; /* as in the short convolution's C * convolution(B * x) */
    cl_int column, input_stride, out_stride;
} convolution;

typedef struct {
    cl_long matrices, page_floats;
    cl_int kind, n_heads, n_key_heads, value_size, key_size, norm_size, has_sigmoid_gate;
    cl_int n_channels, width, input_stride, out_stride;
    cl_float norm_epsilon;
} recurrence;

typedef struct {
    cl_int row, n_rows, from, to;
} table_leg;

enum { LEG_INTEGERS = sizeof(table_leg) / sizeof(cl_int) };

/* The part of a buffer's rows that an operation reads. */
typedef struct {
    rp_cl_buffer buffer;
    int32_t stride, column, width;
} inputs;

static bool has_state(const rp_op *op) {
    return op->kind == RP_OP_RECUR || op->kind == RP_OP_CONVOLVE;
}

static inputs inputs_of(const rp_opencl *cl, const rp_op *op) {
    const bool is_layer = op->kind == RP_OP_RECUR;
    return (inputs){cl->buffers[op->in], rp_cl_stride(cl, op->in),
                    is_layer ? 0 : op->convolution.column,
                    is_layer ? rp_recurrence_input_width(&cl->program->recurrence)
                             : op->convolution.n_channels};
}

static inputs log_of(const rp_opencl *cl, const rp_op *op) {
    const int32_t width = inputs_of(cl, op).width;
    return (inputs){cl->logs[op - cl->program->ops], width, 0, width};
}

void rp_cl_reserve_for_recurrence(rp_opencl *cl) {
    const rp_program *program = cl->program;
    const int32_t max_rows = cl->runner->max_rows;
    for (int32_t i = 0; i < program->n_ops; i++) {
        if (!has_state(&program->ops[i])) continue;
        rp_cl_reserve_floats(cl, &cl->logs[i], (size_t)rp_smaller(max_rows, RP_MAX_TENTATIVE_ROWS),
                             inputs_of(cl, &program->ops[i]).width);
    }
    if (program->n_state_layers > 0 && program->recurrence.kind != RP_SHORT_CONVOLUTION)
        rp_cl_reserve_floats(cl, &cl->branch, (size_t)max_rows,
                             rp_recurrence_channels(&program->recurrence));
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
    rp_cl_send_buffer(cl, &cl->legs, &cl->host_legs);
    if (!writes_new_state(plan)) return;
    LAUNCH(cl, RP_CL_CLEAR_PADDING, layout->n_pages, plan->first_legs[plan->n_sequences],
           STATE_ARGUMENTS(cl), RP_CL_LONG(layout->page_floats), RP_CL_LONG(layout->n_floats));
}

/* The table's sequences, whose rows are among the first n_rows of the inputs. A replay has {0} for
 * `out`. */
typedef struct {
    int32_t n_sequences, n_rows;
    inputs in;
    rp_cl_buffer out;
} pass;

static convolution describe_convolution(const rp_opencl *cl, const rp_op *op) {
    const rp_state_layout *layout = &cl->runner->state_layout;
    if (op->kind == RP_OP_CONVOLVE) {
        const rp_convolution_op *own = &op->convolution;
        return (convolution){.history = (cl_long)(layout->convolutions_begin + own->state_offset),
                             .n_channels = own->n_channels,
                             .n_taps = own->n_taps,
                             .dilation = own->dilation,
                             .has_silu = own->adds_silu,
                             .adds = own->adds_silu};
    }
    const rp_recurrence_shape *shape = &cl->program->recurrence;
    const size_t before = (size_t)op->recurrent.state_layer * layout->history_floats;
    return (convolution){.history = (cl_long)(layout->history_begin + before),
                         .n_channels = rp_recurrence_channels(shape),
                         .n_taps = shape->n_taps,
                         .dilation = 1,
                         .has_silu = shape->kind != RP_SHORT_CONVOLUTION,
                         .is_gated = shape->kind == RP_SHORT_CONVOLUTION};
}

/* From the convolution's results in `branch`. */
static void scan(rp_opencl *cl, const rp_op *op, const pass *p) {
    const rp_recurrence_shape *shape = &cl->program->recurrence;
    const rp_state_layout *layout = &cl->runner->state_layout;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const recurrence r = {.matrices = op->recurrent.state_layer * (cl_long)layout->matrices_floats,
                          .page_floats = (cl_long)layout->page_floats,
                          .kind = shape->kind,
                          .n_heads = shape->n_heads,
                          .n_key_heads = shape->n_key_heads,
                          .value_size = shape->value_size,
                          .key_size = shape->key_size,
                          .norm_size = shape->norm_size,
                          .has_sigmoid_gate = shape->gate == RP_OUTPUT_SIGMOID,
                          .n_channels = rp_recurrence_channels(shape),
                          .width = rp_recurrence_output_width(shape),
                          .input_stride = p->in.stride,
                          .out_stride = rp_cl_stride(cl, op->out),
                          .norm_epsilon = shape->norm_epsilon};
    if (r.kind == RP_DELTA_NET) {
        LAUNCH(cl, RP_CL_NORMALIZE_KEYS, rp_cl_norm_tasks(2 * r.n_key_heads), p->n_rows,
               RP_CL_VALUE(r), RP_CL_BUFFER(cl->branch));
    }
    LAUNCH(cl, RP_CL_SCAN, rp_divide_up(r.width, RP_CL_ITEMS), p->n_sequences, STATE_ARGUMENTS(cl),
           RP_CL_VALUE(r), RP_CL_BUFFER(p->in.buffer), RP_CL_BUFFER(cl->branch),
           RP_CL_BUFFER(weights->step_bias), RP_CL_BUFFER(weights->rates),
           RP_CL_BUFFER(weights->skips), RP_CL_BUFFER(p->out));
    if (!p->out.memory) return;
    LAUNCH(cl, RP_CL_NORMALIZE_RESULTS, rp_cl_norm_tasks(r.width / r.norm_size), p->n_rows,
           RP_CL_VALUE(r), RP_CL_BUFFER(p->in.buffer), RP_CL_BUFFER(weights->gain),
           RP_CL_BUFFER(p->out));
}

static void run_pass(rp_opencl *cl, const rp_op *op, pass p) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    convolution c = describe_convolution(cl, op);
    const bool scans = op->kind == RP_OP_RECUR && !c.is_gated;
    const rp_cl_buffer out = scans ? cl->branch : p.out;
    c.page_floats = (cl_long)cl->runner->state_layout.page_floats;
    c.column = p.in.column;
    c.input_stride = p.in.stride;
    c.out_stride = scans ? c.n_channels : rp_cl_stride(cl, op->out);
    LAUNCH(cl, RP_CL_CONVOLVE, rp_divide_up(c.n_channels, RP_CL_ITEMS), p.n_sequences,
           STATE_ARGUMENTS(cl), RP_CL_VALUE(c), RP_CL_BUFFER(p.in.buffer),
           RP_CL_BUFFER(weights->taps), RP_CL_BUFFER(weights->bias), RP_CL_BUFFER(out));
    if (scans) scan(cl, op, &p);
}

void rp_cl_recur(rp_opencl *cl, const rp_op *op) {
    const rp_step *step = &cl->runner->step;
    const inputs in = inputs_of(cl, op), logged = log_of(cl, op);
    LAUNCH(cl, RP_CL_LOG_ROWS, rp_divide_up(in.width, RP_CL_ITEMS), step->n_tentative,
           RP_CL_BUFFER(cl->legs), RP_CL_INT(table_length(cl) - step->n_tentative),
           RP_CL_BUFFER(in.buffer), RP_CL_INT(in.stride), RP_CL_INT(in.column), RP_CL_INT(in.width),
           RP_CL_BUFFER(logged.buffer));
    run_pass(cl, op, (pass){step->states.n_sequences, step->n_rows, in, cl->buffers[op->out]});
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
    rp_cl_send_buffer(cl, &cl->legs, &cl->host_legs);
    rp_cl_finish(&cl->queue);
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (has_state(op))
            run_pass(cl, op,
                     (pass){step->replay.n_sequences, step->n_tentative, .in = log_of(cl, op)});
    }
    rp_cl_flush(&cl->queue);
}

#include "backend/program.h"

#include <math.h>

#include "base/alloc.h"
#include "base/assert.h"

int32_t rp_program_add_buffer(rp_program *p, int32_t width, int32_t n_rows) {
    p->failed |=
        !rp_grow(&p->buffers, &p->buffers_capacity, (size_t)p->n_buffers + 1, sizeof *p->buffers);
    if (p->failed) return 0;
    p->buffers[p->n_buffers] = (rp_buffer_shape){width, n_rows};
    return p->n_buffers++;
}

int32_t rp_program_add_shape(rp_program *p, const rp_attention_shape *shape) {
    RP_ASSERT(p->n_shapes < RP_MAX_SHAPES);
    p->shapes[p->n_shapes] = *shape;
    return p->n_shapes++;
}

static void place_convolution(rp_program *p, rp_convolution_op *convolution) {
    convolution->log_column = p->convolved_channels;
    convolution->state_offset = p->convolved_floats;
    p->convolved_channels += convolution->n_channels;
    p->convolved_floats += (size_t)rp_convolution_depth(convolution) * convolution->n_channels;
}

void rp_program_add(rp_program *p, rp_op op) {
    p->failed |= !rp_grow(&p->ops, &p->ops_capacity, (size_t)p->n_ops + 1, sizeof op);
    if (p->failed) return;
    if (op.kind == RP_OP_CONVOLVE) place_convolution(p, &op.convolution);
    p->ops[p->n_ops++] = op;
    if (op.kind == RP_OP_STORE)
        p->n_kv_layers = rp_larger(p->n_kv_layers, op.attention.kv_layer + 1);
    if (op.kind == RP_OP_RECUR)
        p->n_state_layers = rp_larger(p->n_state_layers, op.recurrent.state_layer + 1);
}

void rp_program_add_linear(rp_program *p, int32_t in, int32_t out, const rp_linear *linear) {
    rp_program_add(p, (rp_op){RP_OP_LINEAR, in, out, .linear = *linear});
}

rp_stage rp_program_end_stage(rp_program *p) {
    const rp_stage stage = {p->n_staged, p->n_ops};
    p->n_staged = p->n_ops;
    return stage;
}

void rp_program_free(rp_program *p) {
    rp_free(p->ops);
    rp_free(p->buffers);
    *p = (rp_program){0};
}

int32_t rp_program_widest_row(const rp_program *p) {
    int32_t widest = rp_larger(RP_BLOCK, rp_program_expert_sizes(p).width);
    for (const rp_op *op = p->ops; op < p->ops + p->n_ops; op++) {
        if (op->kind != RP_OP_LINEAR) continue;
        widest = rp_larger(widest, op->linear.matrix.n_inputs);
        if (op->linear.output_gain) widest = rp_larger(widest, op->linear.matrix.n_columns);
    }
    return rp_round_up(widest, RP_BLOCK);
}

rp_expert_sizes rp_program_expert_sizes(const rp_program *p) {
    rp_expert_sizes most = {0};
    for (const rp_op *op = p->ops; op < p->ops + p->n_ops; op++) {
        if (op->kind != RP_OP_EXPERTS) continue;
        const rp_experts *e = &op->experts;
        const int32_t n_experts = rp_with_shared(&e->routing, e->n_experts);
        most.n_experts = rp_larger(most.n_experts, n_experts);
        most.n_used = rp_larger(most.n_used, rp_with_shared(&e->routing, e->n_used));
        most.width = rp_larger(most.width, e->router.matrix.n_inputs);
        most.inner = rp_larger(most.inner, rp_larger(e->downs[0].matrix.n_inputs,
                                                     e->downs[n_experts - 1].matrix.n_inputs));
    }
    return most;
}

/* The weights of an expert's two matrices, for each value of a row. */
static double expert_columns(const rp_linear *gate_up) {
    return (gate_up->mode == RP_LINEAR_GATE ? 1.5 : 2) * gate_up->matrix.n_columns;
}

rp_row_cost rp_program_row_cost(const rp_program *p, rp_stage stage) {
    rp_row_cost cost = {0};
    for (const rp_op *op = p->ops + stage.begin; op < p->ops + stage.end; op++) {
        const double in = p->buffers[op->in].width, out = p->buffers[op->out].width;
        if (op->kind == RP_OP_LINEAR) {
            const double columns = out * (op->linear.mode == RP_LINEAR_GATE ? 2 : 1);
            cost.products += in * fmin(columns, op->linear.matrix.n_columns);
        }
        if (op->kind == RP_OP_EXPERTS) {
            const rp_experts *e = &op->experts;
            const double chosen = in * e->n_used * expert_columns(&e->gate_ups[0]);
            cost.products += in * e->n_experts + chosen;
            cost.unshared += chosen * (e->n_experts - e->n_used) / e->n_experts;
            if (e->routing.shared != RP_NO_SHARED_EXPERT)
                cost.products += in * expert_columns(&e->gate_ups[e->n_experts]);
        }
        if (op->kind == RP_OP_RECUR) /* an instruction takes a quarter as many floats as bytes */
            cost.products += 4 * (double)rp_recurrence_multiply_adds(&p->recurrence);
        if (op->kind == RP_OP_ATTEND) cost.attention += 2 * out; /* scores, and then values */
    }
    return cost;
}

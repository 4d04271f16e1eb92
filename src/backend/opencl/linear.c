/* Products on the device. A linear layer quantizes its rows, multiplies, and then applies the gate
 * or the norm. A mixture of experts does the same on rows that are sorted by expert, and the host
 * never learns which those were. */
#include "backend/opencl/state.h"

enum { MOST_FEW_ROWS = 2 * RP_CL_FEW_ROWS };

/* Rows of a buffer on the device. */
typedef struct {
    const rp_cl_buffer *buffer;
    int32_t first, stride, width;
} rows;

/* The kernels have the same. */
typedef struct {
    cl_int n_inputs, group, first_column, n_columns, first_expert, n_experts;
    cl_int n_rows, first_out_row, out_stride, adds;
    cl_uint low_halves;
} product;

/* What a product multiplies. */
typedef struct {
    const rp_cl_quantized *input;
    int32_t n_rows, tile_rows;
    rp_cl_buffer tile_experts, bias; /* each may be {0} */
} operands;

static rows rows_of(const rp_opencl *cl, int32_t buffer, int32_t first_row) {
    return (rows){&cl->buffers[buffer], rp_buffer_first_row(cl->program, buffer, first_row),
                  rp_cl_stride(cl, buffer), cl->program->buffers[buffer].width};
}

static rows packed_rows(const rp_cl_buffer *buffer, int32_t width) {
    return (rows){buffer, 0, width, width};
}

static void quantize(rp_opencl *cl, rows in, int32_t n_rows, rp_cl_buffer gain,
                     const rp_matrix *matrix, const rp_cl_quantized *out) {
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_QUANTIZE,
                 rp_divide_up(matrix->n_inputs / matrix->group, RP_CL_ROWS), n_rows,
                 RP_CL_BUFFER(*in.buffer), RP_CL_INT(in.stride), RP_CL_INT(in.first),
                 RP_CL_BUFFER(gain), RP_CL_INT(in.width), RP_CL_VALUE(cl->program->norm_epsilon),
                 RP_CL_INT(matrix->n_inputs), RP_CL_INT(matrix->group), RP_CL_BUFFER(out->codes),
                 RP_CL_BUFFER(out->scales));
}

static void multiply(rp_opencl *cl, const operands *o, const rp_cl_matrix *matrix, rows out,
                     bool adds) {
    const bool are_few = o->tile_rows == RP_CL_FEW_ROWS;
    for (const rp_cl_part *part = matrix->parts; part < matrix->parts + matrix->n_parts; part++) {
        const product p = {.n_inputs = matrix->layout.n_inputs,
                           .group = matrix->layout.group,
                           .first_column = part->first_column,
                           .n_columns = part->n_columns,
                           .first_expert = part->first_expert,
                           .n_experts = part->n_experts,
                           .n_rows = o->n_rows,
                           .first_out_row = out.first,
                           .out_stride = out.stride,
                           .adds = adds,
                           .low_halves = 0x0F0F0F0F};
        RP_CL_LAUNCH(&cl->queue, cl->kernels, are_few ? RP_CL_MULTIPLY_FEW : RP_CL_MULTIPLY_MANY,
                     rp_divide_up(p.n_columns, are_few ? RP_STRIP : RP_CL_ITEMS),
                     rp_divide_up(p.n_rows, o->tile_rows), RP_CL_VALUE(p),
                     RP_CL_BUFFER(part->buffer), RP_CL_BUFFER(o->tile_experts),
                     RP_CL_BUFFER(o->bias), RP_CL_BUFFER(o->input->codes),
                     RP_CL_BUFFER(o->input->scales), RP_CL_BUFFER(*out.buffer));
    }
}

static void multiply_gated(rp_opencl *cl, const operands *o, const rp_cl_matrix *matrix, rows out) {
    const int32_t n_columns = matrix->layout.n_columns;
    multiply(cl, o, matrix, packed_rows(&cl->branch, n_columns), false);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_GATE, rp_divide_up(n_columns / 2, RP_CL_ITEMS),
                 o->n_rows, RP_CL_BUFFER(cl->branch), RP_CL_INT(n_columns / 2),
                 RP_CL_INT(cl->program->gate == RP_GATE_GELU), RP_CL_BUFFER(*out.buffer),
                 RP_CL_INT(out.first), RP_CL_INT(out.stride));
}

void rp_cl_linear(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_linear *linear = &op->linear;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rows out = rows_of(cl, op->out, first_row);
    const operands o = {&cl->quantized, n_rows,
                        n_rows <= MOST_FEW_ROWS ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS,
                        .bias = weights->bias};
    quantize(cl, rows_of(cl, op->in, first_row), n_rows, weights->gain, &linear->matrix, o.input);
    if (linear->mode == RP_LINEAR_GATE) {
        multiply_gated(cl, &o, &weights->matrix, out);
    } else if (linear->output_gain) {
        multiply(cl, &o, &weights->matrix, packed_rows(&cl->branch, linear->matrix.n_columns),
                 false);
        RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ADD_NORMALIZED, 1, n_rows,
                     RP_CL_BUFFER(cl->branch), RP_CL_INT(linear->matrix.n_columns),
                     RP_CL_BUFFER(weights->output_gain), RP_CL_INT(out.width),
                     RP_CL_VALUE(cl->program->norm_epsilon), RP_CL_BUFFER(*out.buffer),
                     RP_CL_INT(out.first), RP_CL_INT(out.stride));
    } else {
        multiply(cl, &o, &weights->matrix, out, linear->mode == RP_LINEAR_ADD);
    }
}

/* Enough for any routing: each expert that is chosen may leave one tile part empty. */
static int32_t count_tiles(int32_t n_choices, int32_t n_experts, int32_t tile_rows) {
    return (n_choices + rp_smaller(n_choices, n_experts) * (tile_rows - 1)) / tile_rows;
}

static void route(rp_opencl *cl, const rp_op *op, rows in, int32_t n_rows) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_matrix *router = &op->experts.router.matrix;
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ROUTE, 1, n_rows, RP_CL_BUFFER(*in.buffer),
                 RP_CL_INT(in.stride), RP_CL_INT(in.first), RP_CL_BUFFER(weights->gain),
                 RP_CL_INT(in.width), RP_CL_VALUE(cl->program->norm_epsilon),
                 RP_CL_BUFFER(weights->router), RP_CL_INT(router->format == RP_MATRIX_BF16),
                 RP_CL_INT(router->n_inputs), RP_CL_INT(op->experts.n_experts),
                 RP_CL_INT(op->experts.n_used), RP_CL_BUFFER(cl->experts.ids),
                 RP_CL_BUFFER(cl->experts.weights));
}

void rp_cl_experts(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_matrix *gate_up = &weights->matrix.layout, *down = &weights->downs.layout;
    const rp_cl_expert_buffers *b = &cl->experts;
    const rows in = rows_of(cl, op->in, first_row), out = rows_of(cl, op->out, first_row);
    const int32_t n_used = op->experts.n_used, n_experts = op->experts.n_experts;
    const int32_t n_choices = n_rows * n_used;
    const int32_t tile_rows =
        n_choices <= RP_CL_FEW_ROWS * n_experts ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS;
    const int32_t n_tiles = count_tiles(n_choices, n_experts, tile_rows);
    const operands o = {&b->sorted, n_tiles * tile_rows, tile_rows,
                        .tile_experts = b->tile_experts};

    route(cl, op, in, n_rows);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_SORT_CHOICES, 1, 1, RP_CL_BUFFER(b->ids),
                 RP_CL_INT(n_choices), RP_CL_INT(n_experts), RP_CL_INT(tile_rows),
                 RP_CL_INT(n_tiles), RP_CL_BUFFER(b->places), RP_CL_BUFFER(b->tile_experts));
    quantize(cl, in, n_rows, weights->gain, gate_up, &cl->quantized);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_SPREAD_ROWS, n_choices, 1, RP_CL_BUFFER(b->places),
                 RP_CL_INT(n_used), RP_CL_INT(gate_up->n_inputs), RP_CL_INT(gate_up->group),
                 RP_CL_BUFFER(cl->quantized.codes), RP_CL_BUFFER(cl->quantized.scales),
                 RP_CL_BUFFER(b->sorted.codes), RP_CL_BUFFER(b->sorted.scales));

    const rows inner = packed_rows(&b->inner, gate_up->n_columns / 2);
    multiply_gated(cl, &o, &weights->matrix, inner);
    quantize(cl, inner, o.n_rows, (rp_cl_buffer){0}, down, &b->sorted);
    multiply(cl, &o, &weights->downs, packed_rows(&cl->branch, down->n_columns), false);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ADD_RESULTS, rp_divide_up(out.width, RP_CL_ITEMS),
                 n_rows, RP_CL_BUFFER(b->places), RP_CL_BUFFER(b->weights), RP_CL_INT(n_used),
                 RP_CL_BUFFER(cl->branch), RP_CL_INT(down->n_columns), RP_CL_INT(out.width),
                 RP_CL_BUFFER(*out.buffer), RP_CL_INT(out.first), RP_CL_INT(out.stride));
}

static void reserve_quantized(rp_opencl *cl, rp_cl_quantized *quantized, size_t n_values) {
    rp_cl_reserve_zeros(&cl->queue, &quantized->codes, n_values);
    rp_cl_reserve_zeros(&cl->queue, &quantized->scales,
                        n_values / RP_INT4_GROUP * sizeof(cl_float2));
}

static void reserve_for_experts(rp_opencl *cl) {
    const rp_expert_sizes most = rp_program_expert_sizes(cl->program);
    const size_t n_choices = (size_t)cl->runner->max_rows * most.n_used;
    const size_t n_rows = n_choices + (size_t)most.n_experts * RP_CL_TILE_ROWS;
    rp_cl_expert_buffers *b = &cl->experts;
    rp_cl_reserve_zeros(&cl->queue, &b->ids, n_choices * sizeof(cl_int));
    rp_cl_reserve_zeros(&cl->queue, &b->weights, n_choices * sizeof(float));
    rp_cl_reserve_zeros(&cl->queue, &b->places, n_choices * sizeof(cl_int));
    rp_cl_reserve_zeros(&cl->queue, &b->tile_experts, n_rows / RP_CL_FEW_ROWS * sizeof(cl_int));
    rp_cl_reserve_zeros(&cl->queue, &b->inner, n_rows * most.inner * sizeof(float));
    rp_cl_reserve_zeros(&cl->queue, &cl->branch,
                        n_rows * rp_larger(2 * most.inner, most.width) * sizeof(float));
    reserve_quantized(cl, &b->sorted, n_rows * rp_larger(most.inner, most.width));
}

void rp_cl_reserve_for_products(rp_opencl *cl) {
    const rp_program *program = cl->program;
    const int32_t max_rows = cl->runner->max_rows;
    reserve_for_experts(cl);
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind != RP_OP_LINEAR) continue;
        if (op->linear.mode != RP_LINEAR_GATE && !op->linear.output_gain) continue;
        const size_t n_values = (size_t)max_rows * op->linear.matrix.n_columns;
        rp_cl_reserve_zeros(&cl->queue, &cl->branch, n_values * sizeof(float));
    }
    reserve_quantized(cl, &cl->quantized,
                      (size_t)rp_round_up(max_rows, RP_CL_TILE_ROWS) *
                          rp_program_widest_row(program));
}

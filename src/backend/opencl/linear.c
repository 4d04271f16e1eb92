/* A linear layer on the device: quantize the rows, multiply, and then the gate or the norm. */
#include "backend/opencl/state.h"

enum { MOST_FEW_ROWS = 2 * RP_CL_FEW_ROWS };

/* The kernels have the same. */
typedef struct {
    cl_int n_inputs, group, first_column, n_columns;
    cl_int n_rows, first_out_row, out_stride, adds;
    cl_uint low_halves;
} product;

static void multiply(rp_opencl *cl, const rp_op *op, product p, const rp_cl_buffer *out) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_cl_matrix *matrix = &weights->matrix;
    const bool are_few = p.n_rows <= MOST_FEW_ROWS;
    for (int32_t i = 0; i < matrix->n_parts; i++, p.first_column += matrix->part_columns) {
        p.n_columns =
            rp_smaller(op->linear.matrix.n_columns - p.first_column, matrix->part_columns);
        RP_CL_LAUNCH(&cl->queue, cl->kernels, are_few ? RP_CL_MULTIPLY_FEW : RP_CL_MULTIPLY_MANY,
                     rp_divide_up(p.n_columns, are_few ? RP_STRIP : RP_CL_ITEMS),
                     rp_divide_up(p.n_rows, are_few ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS),
                     RP_CL_VALUE(p), RP_CL_BUFFER(matrix->parts[i]), RP_CL_BUFFER(weights->bias),
                     RP_CL_BUFFER(cl->codes), RP_CL_BUFFER(cl->scales), RP_CL_BUFFER(*out));
    }
}

void rp_cl_linear(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_program *program = cl->program;
    const rp_linear *linear = &op->linear;
    const rp_matrix *matrix = &linear->matrix;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_QUANTIZE,
                 rp_divide_up(matrix->n_inputs / matrix->group, RP_CL_ROWS), n_rows,
                 RP_CL_BUFFER(cl->buffers[op->in]), RP_CL_INT(rp_cl_stride(cl, op->in)),
                 RP_CL_INT(rp_buffer_first_row(program, op->in, first_row)),
                 RP_CL_BUFFER(weights->gain), RP_CL_INT(program->buffers[op->in].width),
                 RP_CL_VALUE(program->norm_epsilon), RP_CL_INT(matrix->n_inputs),
                 RP_CL_INT(matrix->group), RP_CL_BUFFER(cl->codes), RP_CL_BUFFER(cl->scales));

    const rp_cl_buffer *out = &cl->buffers[op->out];
    const int32_t stride = rp_cl_stride(cl, op->out);
    const int32_t out_row = rp_buffer_first_row(program, op->out, first_row);
    const bool is_direct = linear->mode != RP_LINEAR_GATE && !linear->output_gain;
    const product p = {.n_inputs = matrix->n_inputs,
                       .group = matrix->group,
                       .n_rows = n_rows,
                       .first_out_row = is_direct ? out_row : 0,
                       .out_stride = is_direct ? stride : matrix->n_columns,
                       .adds = is_direct && linear->mode == RP_LINEAR_ADD,
                       .low_halves = 0x0F0F0F0F};
    multiply(cl, op, p, is_direct ? out : &cl->branch);
    if (linear->mode == RP_LINEAR_GATE) {
        const int32_t n = matrix->n_columns / 2;
        RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_GATE, rp_divide_up(n, RP_CL_ITEMS), n_rows,
                     RP_CL_BUFFER(cl->branch), RP_CL_INT(n),
                     RP_CL_INT(program->gate == RP_GATE_GELU), RP_CL_BUFFER(*out),
                     RP_CL_INT(out_row), RP_CL_INT(stride));
    } else if (linear->output_gain) {
        RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ADD_NORMALIZED, 1, n_rows,
                     RP_CL_BUFFER(cl->branch), RP_CL_INT(matrix->n_columns),
                     RP_CL_BUFFER(weights->output_gain), RP_CL_INT(program->buffers[op->out].width),
                     RP_CL_VALUE(program->norm_epsilon), RP_CL_BUFFER(*out), RP_CL_INT(out_row),
                     RP_CL_INT(stride));
    }
}

/* A linear layer on the device: quantize the rows, multiply, and then the gate or the norm. */
#include "backend/opencl/state.h"

enum { MOST_FEW_ROWS = 2 * RP_CL_FEW_ROWS };

/* The kernels have the same. */
typedef struct {
    cl_int n_inputs, group, first_column, n_columns;
    cl_int n_rows, out_stride, adds;
    cl_uint low_halves;
} product;

static int32_t stride_of(const rp_opencl *d, rp_activation activation) {
    return (int32_t)d->host->activations[activation].stride;
}

static void multiply(rp_opencl *d, const rp_linear *linear, product p, const rp_cl_buffer *out) {
    const rp_uploaded *u = linear->uploaded;
    const bool are_few = p.n_rows <= MOST_FEW_ROWS;
    for (int32_t i = 0; i < u->n_parts; i++, p.first_column += u->part_columns) {
        p.n_columns = rp_smaller(linear->matrix.n_columns - p.first_column, u->part_columns);
        RP_CL_LAUNCH(d, are_few ? RP_CL_MULTIPLY_FEW : RP_CL_MULTIPLY_MANY,
                     rp_divide_up(p.n_columns, are_few ? RP_STRIP : RP_CL_ITEMS),
                     rp_divide_up(p.n_rows, are_few ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS),
                     RP_CL_VALUE(p), RP_CL_BUFFER(u->parts[i]), RP_CL_BUFFER(u->bias),
                     RP_CL_BUFFER(d->codes), RP_CL_BUFFER(d->scales), RP_CL_BUFFER(*out));
    }
}

static void run(rp_opencl *d, const rp_linear *linear, int32_t first_row, int32_t n_rows) {
    const rp_matrix *matrix = &linear->matrix;
    const rp_uploaded *u = linear->uploaded;
    const rp_cl_buffer *out = &d->activations[linear->output];
    const int32_t stride = stride_of(d, linear->output);
    RP_CL_LAUNCH(d, RP_CL_QUANTIZE, rp_divide_up(matrix->n_inputs / matrix->group, RP_CL_ROWS),
                 n_rows, RP_CL_BUFFER(d->activations[linear->input]),
                 RP_CL_INT(stride_of(d, linear->input)), RP_CL_INT(first_row),
                 RP_CL_BUFFER(u->gain), RP_CL_INT(matrix->n_inputs), RP_CL_INT(matrix->group),
                 RP_CL_BUFFER(d->codes), RP_CL_BUFFER(d->scales));

    const bool is_direct = linear->mode != RP_LINEAR_GATE && !linear->output_gain;
    const product p = {.n_inputs = matrix->n_inputs,
                       .group = matrix->group,
                       .n_rows = n_rows,
                       .out_stride = is_direct ? stride : d->branch_stride,
                       .adds = is_direct && linear->mode == RP_LINEAR_ADD,
                       .low_halves = 0x0F0F0F0F};
    multiply(d, linear, p, is_direct ? out : &d->branch);
    if (linear->mode == RP_LINEAR_GATE) {
        const int32_t n = matrix->n_columns / 2;
        RP_CL_LAUNCH(d, RP_CL_GATE, rp_divide_up(n, RP_CL_ITEMS), n_rows, RP_CL_BUFFER(d->branch),
                     RP_CL_INT(d->branch_stride), RP_CL_INT(n), RP_CL_BUFFER(*out),
                     RP_CL_INT(stride));
    } else if (linear->output_gain) {
        RP_CL_LAUNCH(d, RP_CL_ADD_NORMALIZED, 1, n_rows, RP_CL_BUFFER(d->branch),
                     RP_CL_INT(d->branch_stride), RP_CL_BUFFER(u->output_gain), RP_CL_BUFFER(*out),
                     RP_CL_INT(stride));
    }
}

void rp_opencl_linear(rp_opencl *d, const rp_linear *linear) {
    run(d, linear, 0, d->n_rows);
}

void rp_opencl_logits(rp_opencl *d, const rp_linear *head, int32_t first, int32_t count) {
    const rp_rows *logits = &d->host->activations[RP_LOGITS];
    run(d, head, first, count);
    rp_cl_read(d, &d->activations[RP_LOGITS], 0, logits->data,
               (size_t)count * logits->stride * sizeof(float));
    rp_cl_finish(d);
}

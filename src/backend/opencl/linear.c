/* Products on the device. A linear layer quantizes its rows, multiplies, and then applies the gate
 * or the norm. A mixture of experts does the same on rows that are sorted by expert, and the host
 * never learns which those were. */
#include "backend/opencl/state.h"

enum { MOST_FEW_ROWS = 2 * RP_CL_FEW_ROWS };

/* Rows of a buffer on the device. */
typedef struct {
    const rp_cl_buffer *buffer;
    int32_t first, stride, width;
    int32_t first_column; /* of a product's output */
} rows;

/* The kernels have the same three. */
typedef struct {
    cl_int low_bits, high_bits, run, runs, zero, unit, has_levels;
    cl_int n_indices, index_bits, sign_bits, scale_bits, chunk_bits;
    cl_int length, runs_at, scales_at, size;
} coding;

typedef struct {
    coding coding;
    cl_int n_inputs, group, first_column, n_columns, step, first_expert, n_experts, all_columns;
    cl_int n_rows, first_out_row, first_out_column, out_stride, adds, squares;
} product;

typedef struct {
    cl_int n_experts, n_used, has_shared, gates_shared, is_sigmoid, normalizes;
    cl_float epsilon, scale;
} routing;

/* What a product multiplies. */
typedef struct {
    const rp_cl_quantized *input;
    int32_t n_rows, tile_rows;
    rp_cl_buffer tile_experts; /* {0} without experts */
} operands;

static rows rows_of(const rp_opencl *cl, int32_t buffer, int32_t first_row) {
    return (rows){&cl->buffers[buffer], rp_buffer_first_row(cl->program, buffer, first_row),
                  rp_cl_stride(cl, buffer), cl->program->buffers[buffer].width, 0};
}

static rows packed_rows(const rp_cl_buffer *buffer, int32_t width) {
    return (rows){buffer, 0, width, width, 0};
}

/* A kernel's input rows, and the gain of their RMS norm, or {0}. */
#define ROW_ARGUMENTS(cl, in, gain)                                                                \
    RP_CL_BUFFER(*(in).buffer), RP_CL_INT((in).stride), RP_CL_INT((in).first), RP_CL_BUFFER(gain), \
        RP_CL_INT((in).width), RP_CL_VALUE((cl)->program->norm_epsilon)

static void quantize(rp_opencl *cl, rows in, int32_t n_rows, rp_cl_buffer gain,
                     const rp_matrix *matrix, const rp_cl_quantized *out) {
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_QUANTIZE,
                 rp_divide_up(matrix->n_inputs / matrix->group, RP_CL_ROWS), n_rows,
                 ROW_ARGUMENTS(cl, in, gain), RP_CL_INT(matrix->n_inputs), RP_CL_INT(matrix->group),
                 RP_CL_INT(rp_is_rotated(matrix)), RP_CL_BUFFER(out->codes),
                 RP_CL_BUFFER(out->scales));
}

static coding describe_coding(const rp_matrix *matrix, const rp_strips *strips) {
    if (!rp_is_quantized(matrix->format)) return (coding){0};
    const rp_coding_info *info = &rp_codings[strips->coding];
    const rp_block_layout layout = rp_coded_layout(strips->coding, strips->block);
    return (coding){.low_bits = info->low_bits,
                    .high_bits = info->high_bits,
                    .run = info->run,
                    .runs = (cl_int)info->runs,
                    .zero = info->zero,
                    .unit = info->unit,
                    .has_levels = info->levels != NULL,
                    .n_indices = info->codebook.n_indices,
                    .index_bits = info->codebook.index_bits,
                    .sign_bits = info->codebook.sign_bits,
                    .scale_bits = info->codebook.scale_bits,
                    .chunk_bits = rp_codebook_chunk_bits(info),
                    .length = strips->block,
                    .runs_at = (cl_int)layout.runs,
                    .scales_at = (cl_int)layout.scales,
                    .size = (cl_int)layout.size};
}

static product describe(const rp_cl_matrix *matrix, const rp_cl_part *part, int32_t n_rows,
                        rows out, rp_linear_mode mode) {
    return (product){.coding = describe_coding(&matrix->layout, &part->strips),
                     .n_inputs = matrix->layout.n_inputs,
                     .group = matrix->layout.group,
                     .first_column = part->strips.first * RP_STRIP,
                     .n_columns = part->strips.count * RP_STRIP,
                     .step = part->strips.step,
                     .first_expert = part->first_expert,
                     .n_experts = part->n_experts,
                     .all_columns = matrix->layout.n_columns,
                     .n_rows = n_rows,
                     .first_out_row = out.first,
                     .first_out_column = out.first_column,
                     .out_stride = out.stride,
                     .adds = mode == RP_LINEAR_ADD,
                     .squares = mode == RP_LINEAR_RELU_SQUARED};
}

/* By an operation's 16-bit matrix, which takes rows of floats. */
static void multiply_halves(rp_opencl *cl, const rp_op *op, rows in, int32_t n_rows, rows out) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_cl_matrix *matrix = &weights->matrix;
    for (const rp_cl_part *part = matrix->parts; part < matrix->parts + matrix->n_parts; part++) {
        const product p = describe(matrix, part, n_rows, out, RP_LINEAR_STORE);
        RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_MULTIPLY_HALVES,
                     rp_divide_up(p.n_columns, RP_CL_ITEMS), n_rows,
                     ROW_ARGUMENTS(cl, in, weights->gain), RP_CL_VALUE(p),
                     RP_CL_BUFFER(part->buffer), RP_CL_INT(matrix->layout.format == RP_MATRIX_BF16),
                     RP_CL_BUFFER(matrix->bias), RP_CL_BUFFER(*out.buffer));
    }
}

/* The mode is any but RP_LINEAR_GATE. */
static void multiply(rp_opencl *cl, const operands *o, const rp_cl_matrix *matrix, rows out,
                     rp_linear_mode mode) {
    const bool are_few = o->tile_rows == RP_CL_FEW_ROWS;
    const rp_cl_kernels *kernels =
        matrix->layout.format == RP_MATRIX_CODED ? &cl->variants[RP_CL_CODED_VARIANT] : cl->kernels;
    for (const rp_cl_part *part = matrix->parts; part < matrix->parts + matrix->n_parts; part++) {
        const product p = describe(matrix, part, o->n_rows, out, mode);
        RP_CL_LAUNCH(
            &cl->queue, kernels, are_few ? RP_CL_MULTIPLY_FEW : RP_CL_MULTIPLY_MANY,
            rp_divide_up(p.n_columns, are_few ? RP_STRIP : RP_CL_ITEMS),
            rp_divide_up(p.n_rows, o->tile_rows), RP_CL_VALUE(p), RP_CL_BUFFER(part->buffer),
            RP_CL_BUFFER(cl->loaded->tables[part->strips.coding]), RP_CL_BUFFER(o->tile_experts),
            RP_CL_BUFFER(matrix->bias), RP_CL_BUFFER(o->input->codes),
            RP_CL_BUFFER(o->input->scales), RP_CL_BUFFER(*out.buffer));
    }
}

static void multiply_gated(rp_opencl *cl, const operands *o, const rp_cl_matrix *matrix, rows out) {
    const int32_t n_columns = matrix->layout.n_columns;
    multiply(cl, o, matrix, packed_rows(&cl->branch, n_columns), RP_LINEAR_STORE);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_GATE, rp_divide_up(n_columns / 2, RP_CL_ITEMS),
                 o->n_rows, RP_CL_BUFFER(cl->branch), RP_CL_INT(n_columns / 2),
                 RP_CL_INT(cl->program->gate), RP_CL_BUFFER(*out.buffer), RP_CL_INT(out.first),
                 RP_CL_INT(out.stride));
}

static operands dense_operands(const rp_opencl *cl, int32_t n_rows) {
    return (operands){&cl->quantized, n_rows,
                      .tile_rows = n_rows <= MOST_FEW_ROWS ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS};
}

#define IN_AND_OUT(in, out)                                                                        \
    RP_CL_BUFFER(*(in).buffer), RP_CL_INT((in).first), RP_CL_INT((in).stride),                     \
        RP_CL_BUFFER(*(out).buffer), RP_CL_INT((out).first), RP_CL_INT((out).stride)

/* Normalizes each run of `size` values by itself, and clears `in`. */
static void add_normalized(rp_opencl *cl, rows in, rows out, int32_t n_rows, rp_cl_buffer gain,
                           int32_t size, float epsilon) {
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ADD_NORMALIZED, out.width / size, n_rows,
                 IN_AND_OUT(in, out), RP_CL_BUFFER(gain), RP_CL_INT(size), RP_CL_VALUE(epsilon));
}

void rp_cl_rowwise(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_rowwise_op *r = &op->rowwise;
    const rows in = rows_of(cl, op->in, first_row), out = rows_of(cl, op->out, first_row);
    if (r->action == RP_ROWWISE_ADD_NORM) {
        add_normalized(cl, in, out, n_rows, rp_cl_weights_of(cl, op)->gain, r->size, r->epsilon);
        return;
    }
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ACT_ON_VALUES, rp_divide_up(out.width, RP_CL_ITEMS),
                 n_rows, IN_AND_OUT(in, out), RP_CL_INT(r->action), RP_CL_INT(out.width),
                 RP_CL_INT(r->column), RP_CL_VALUE(r->factor));
}

void rp_cl_linear(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_linear *linear = &op->linear;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rows in = rows_of(cl, op->in, first_row);
    rows out = rows_of(cl, op->out, first_row);
    out.first_column = linear->first_column;
    if (!rp_is_quantized(linear->matrix.format)) {
        multiply_halves(cl, op, in, n_rows, out);
        return;
    }
    const operands o = dense_operands(cl, n_rows);
    quantize(cl, in, n_rows, weights->gain, &linear->matrix, o.input);
    if (linear->mode == RP_LINEAR_GATE) {
        multiply_gated(cl, &o, &weights->matrix, out);
    } else if (linear->output_gain) {
        const rows branch = packed_rows(&cl->branch, linear->matrix.n_columns);
        multiply(cl, &o, &weights->matrix, branch, RP_LINEAR_STORE);
        add_normalized(cl, branch, out, n_rows, weights->output_gain, out.width,
                       cl->program->norm_epsilon);
    } else {
        multiply(cl, &o, &weights->matrix, out, linear->mode);
    }
}

/* Enough for any routing: each expert that is chosen may leave one tile part empty. */
static int32_t count_tiles(int32_t n_choices, int32_t n_experts, int32_t tile_rows) {
    return (n_choices + rp_smaller(n_choices, n_experts) * (tile_rows - 1)) / tile_rows;
}

static void route(rp_opencl *cl, const rp_op *op, rows in, int32_t n_rows) {
    const rp_experts *e = &op->experts;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rows logits = packed_rows(&cl->branch, e->router.matrix.n_columns);
    const routing r = {.n_experts = e->n_experts,
                       .n_used = e->n_used,
                       .has_shared = e->routing.shared != RP_NO_SHARED_EXPERT,
                       .gates_shared = e->routing.shared == RP_GATED_SHARED_EXPERT,
                       .is_sigmoid = e->routing.is_sigmoid,
                       .normalizes = e->routing.normalizes,
                       .epsilon = e->routing.epsilon,
                       .scale = e->routing.scale};
    multiply_halves(cl, op, in, n_rows, logits);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ROUTE, 1, n_rows, RP_CL_VALUE(r),
                 RP_CL_BUFFER(cl->branch), RP_CL_INT(logits.stride), RP_CL_BUFFER(weights->bias),
                 RP_CL_BUFFER(weights->expert_scales), RP_CL_BUFFER(cl->experts.ids),
                 RP_CL_BUFFER(cl->experts.weights));
}

/* Takes quantized rows through both products of their experts, and overwrites them on the way.
 * `mode` is that of the first product. */
static void feed_forward(rp_opencl *cl, const operands *o, const rp_cl_networks *networks,
                         rp_linear_mode mode, const rp_cl_buffer *results) {
    const int32_t n_columns = networks->ups.layout.n_columns;
    const rows inner =
        packed_rows(&cl->experts.inner, mode == RP_LINEAR_GATE ? n_columns / 2 : n_columns);
    if (mode == RP_LINEAR_GATE) {
        multiply_gated(cl, o, &networks->ups, inner);
    } else {
        multiply(cl, o, &networks->ups, inner, mode);
    }
    const rp_matrix *down = &networks->downs.layout;
    quantize(cl, inner, o->n_rows, (rp_cl_buffer){0}, down, o->input);
    multiply(cl, o, &networks->downs, packed_rows(results, down->n_columns), RP_LINEAR_STORE);
}

static rp_cl_buffer experts_gain(const rp_cl_weights *weights) {
    return weights->expert_gain.memory ? weights->expert_gain : weights->gain;
}

/* Leaves each choice's result in `branch`, at its place. */
static void run_routed(rp_opencl *cl, const rp_op *op, rows in, int32_t n_rows) {
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_matrix *up = &weights->routed.ups.layout;
    const rp_cl_expert_buffers *b = &cl->experts;
    const int32_t n_used = op->experts.n_used, n_experts = op->experts.n_experts;
    const int32_t n_choices = n_rows * n_used;
    const int32_t tile_rows =
        n_choices <= RP_CL_FEW_ROWS * n_experts ? RP_CL_FEW_ROWS : RP_CL_TILE_ROWS;
    const int32_t n_tiles = count_tiles(n_choices, n_experts, tile_rows);
    const operands o = {&b->sorted, n_tiles * tile_rows, tile_rows,
                        .tile_experts = b->tile_experts};
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_SORT_CHOICES, 1, 1, RP_CL_BUFFER(b->ids),
                 RP_CL_INT(n_choices), RP_CL_INT(n_experts), RP_CL_INT(tile_rows),
                 RP_CL_INT(n_tiles), RP_CL_BUFFER(b->places), RP_CL_BUFFER(b->tile_experts));
    quantize(cl, in, n_rows, experts_gain(weights), up, &cl->quantized);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_SPREAD_ROWS, n_choices, 1, RP_CL_BUFFER(b->places),
                 RP_CL_INT(n_used), RP_CL_INT(up->n_inputs), RP_CL_INT(up->group),
                 RP_CL_BUFFER(cl->quantized.codes), RP_CL_BUFFER(cl->quantized.scales),
                 RP_CL_BUFFER(b->sorted.codes), RP_CL_BUFFER(b->sorted.scales));
    feed_forward(cl, &o, &weights->routed, op->experts.gate_ups[0].mode, &cl->branch);
}

void rp_cl_experts(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows) {
    const rp_experts *e = &op->experts;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const rp_cl_expert_buffers *b = &cl->experts;
    const rows in = rows_of(cl, op->in, first_row), out = rows_of(cl, op->out, first_row);
    rp_cl_buffer shared = {0};
    if (e->routing.shared != RP_NO_SHARED_EXPERT) {
        const operands o = dense_operands(cl, n_rows);
        shared = b->shared_results;
        quantize(cl, in, n_rows, experts_gain(weights), &weights->shared.ups.layout, o.input);
        feed_forward(cl, &o, &weights->shared, e->gate_ups[e->n_experts].mode, &shared);
    }
    route(cl, op, in, n_rows);
    run_routed(cl, op, in, n_rows);
    RP_CL_LAUNCH(&cl->queue, cl->kernels, RP_CL_ADD_RESULTS, rp_divide_up(out.width, RP_CL_ITEMS),
                 n_rows, RP_CL_BUFFER(b->places), RP_CL_BUFFER(b->weights), RP_CL_INT(e->n_used),
                 RP_CL_BUFFER(cl->branch), RP_CL_BUFFER(shared),
                 RP_CL_INT(e->downs[0].matrix.n_columns), RP_CL_INT(out.width),
                 RP_CL_BUFFER(*out.buffer), RP_CL_INT(out.first), RP_CL_INT(out.stride));
}

static void reserve_quantized(rp_opencl *cl, rp_cl_quantized *quantized, size_t n_rows,
                              int32_t width) {
    const size_t n_values =
        (n_rows + RP_CL_TILE_ROWS - 1) / RP_CL_TILE_ROWS * RP_CL_TILE_ROWS * width;
    rp_cl_reserve_zeros(&cl->queue, &quantized->codes, n_values);
    rp_cl_reserve_zeros(&cl->queue, &quantized->scales, n_values / RP_MIN_GROUP * sizeof(cl_float));
}

/* For this many rows to go through feed_forward, with the layout of one of a layer's experts. */
static void reserve_network(rp_opencl *cl, const rp_experts *e, int32_t expert, size_t n_rows,
                            rp_cl_quantized *quantized, rp_cl_buffer *results) {
    const rp_matrix *up = &e->gate_ups[expert].matrix, *down = &e->downs[expert].matrix;
    if (e->gate_ups[expert].mode == RP_LINEAR_GATE)
        rp_cl_reserve_floats(cl, &cl->branch, n_rows, up->n_columns);
    rp_cl_reserve_floats(cl, &cl->experts.inner, n_rows, down->n_inputs);
    rp_cl_reserve_floats(cl, results, n_rows, down->n_columns);
    reserve_quantized(cl, quantized, n_rows, rp_larger(up->n_inputs, down->n_inputs));
}

static void reserve_for_experts(rp_opencl *cl, const rp_experts *e, size_t max_rows) {
    const size_t n_choices = max_rows * e->n_used;
    const size_t n_sorted = n_choices + (size_t)e->n_experts * RP_CL_TILE_ROWS;
    rp_cl_expert_buffers *b = &cl->experts;
    rp_cl_reserve_zeros(&cl->queue, &b->ids, n_choices * sizeof(cl_int));
    rp_cl_reserve_zeros(&cl->queue, &b->places, n_choices * sizeof(cl_int));
    rp_cl_reserve_zeros(&cl->queue, &b->tile_experts, n_sorted / RP_CL_FEW_ROWS * sizeof(cl_int));
    rp_cl_reserve_floats(cl, &b->weights, max_rows, rp_with_shared(&e->routing, e->n_used));
    rp_cl_reserve_floats(cl, &cl->branch, max_rows, e->router.matrix.n_columns);
    reserve_network(cl, e, 0, n_sorted, &b->sorted, &cl->branch);
    if (e->routing.shared != RP_NO_SHARED_EXPERT)
        reserve_network(cl, e, e->n_experts, max_rows, &cl->quantized, &b->shared_results);
}

void rp_cl_reserve_for_products(rp_opencl *cl) {
    const rp_program *program = cl->program;
    const size_t max_rows = (size_t)cl->runner->max_rows;
    reserve_quantized(cl, &cl->quantized, max_rows, rp_program_widest_row(program));
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind == RP_OP_EXPERTS) reserve_for_experts(cl, &op->experts, max_rows);
        if (op->kind != RP_OP_LINEAR) continue;
        if (op->linear.mode == RP_LINEAR_GATE || op->linear.output_gain)
            rp_cl_reserve_floats(cl, &cl->branch, max_rows, op->linear.matrix.n_columns);
    }
}

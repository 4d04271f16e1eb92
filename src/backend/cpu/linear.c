/* A linear layer: prepares the input rows, then shares the product out among the threads. */
#include "backend/cpu/cpu.h"

enum {
    STREAMING_ROWS = 8,     /* up to here a product is bound by memory, not by arithmetic */
    STREAM_SIZE = 1 << 20,  /* bytes of weights in one such task: each start is a cold one */
    PREPARED_VALUES = 2048, /* worth a hand-over */
};

typedef struct {
    const rp_backend *backend;
    const rp_linear *linear;
    int32_t first_row, n_rows;
    const uint8_t *rows; /* the product's input */
    size_t row_size;
    int32_t n_prepare_tasks, row_parts, column_parts, column_unit;
} work;

static int32_t divide_up(int64_t n, int64_t divisor) {
    return (int32_t)((n + divisor - 1) / divisor);
}

static void prepare_rows(void *context, int task, int thread) {
    const work *w = context;
    const rp_backend *b = w->backend;
    const rp_matrix *matrix = &w->linear->matrix;
    const int32_t n = matrix->n_inputs, end = rp_cut(w->n_rows, w->n_prepare_tasks, task + 1);
    for (int32_t r = rp_cut(w->n_rows, w->n_prepare_tasks, task); r < end; r++) {
        const float *x = rp_row(&b->activations[w->linear->input], w->first_row + r);
        uint8_t *out = b->prepared + (size_t)r * w->row_size;
        const bool quantized = rp_is_quantized(matrix->format);
        float *values = quantized ? rp_row(&b->scratch, thread) : (float *)out;
        if (w->linear->gain) {
            b->kernels->normalize(x, w->linear->gain, n, b->shape.hidden_size,
                                  b->shape.norm_epsilon, values);
            x = values;
        }
        if (quantized) rp_quantize_row(b->kernels, matrix, x, values, out);
    }
}

static void prepare(rp_backend *b, work *w) {
    const rp_matrix *matrix = &w->linear->matrix;
    const rp_rows *input = &b->activations[w->linear->input];
    w->rows = (const uint8_t *)rp_row(input, w->first_row);
    w->row_size = input->stride * sizeof(float);
    if (rp_is_quantized(matrix->format)) {
        w->row_size =
            (size_t)rp_round_up((int32_t)rp_quantized_size(matrix->n_inputs, matrix->group), 64);
    } else if (!w->linear->gain) {
        return;
    }
    w->rows = b->prepared;
    w->n_prepare_tasks = rp_task_count(b, w->n_rows, divide_up(PREPARED_VALUES, matrix->n_inputs));
    rp_run_tasks(b, RP_TIME_REST, prepare_rows, w, w->n_prepare_tasks);
}

static void multiply(const work *w, const rp_product *product) {
    w->backend->kernels->multiply[product->matrix->format](product);
    if (!w->linear->bias) return;
    const float *bias = w->linear->bias + product->first_column;
    for (int32_t r = 0; r < product->n_rows; r++) {
        float *out = product->out + (size_t)r * product->out_stride;
        for (int32_t c = 0; c < product->n_columns; c++) out[c] += bias[c];
    }
}

/* Gate and up values pass through the thread's scratch, and only their product is stored. */
static void multiply_gated(const work *w, const rp_product *whole, float *scratch) {
    for (int32_t done = 0; done < whole->n_columns; done += RP_GATE_COLUMNS) {
        rp_product part = *whole;
        part.first_column += done;
        part.n_columns -= done;
        if (part.n_columns > RP_GATE_COLUMNS) part.n_columns = RP_GATE_COLUMNS;
        part.out = scratch;
        part.out_stride = RP_GATE_COLUMNS;
        multiply(w, &part);
        for (int32_t r = 0; r < part.n_rows; r++) {
            w->backend->kernels->gate(scratch + r * RP_GATE_COLUMNS, part.n_columns / 2,
                                      whole->out + (size_t)r * whole->out_stride + done / 2);
        }
    }
}

static void multiply_part(void *context, int task, int thread) {
    const work *w = context;
    const rp_linear *linear = w->linear;
    const rp_rows *output = &w->backend->activations[linear->output];
    const int32_t row_part = task % w->row_parts, column_part = task / w->row_parts;
    const int32_t row = rp_cut(w->n_rows, w->row_parts, row_part);
    const int32_t units = divide_up(linear->matrix.n_columns, w->column_unit);
    const int32_t column = rp_cut(units, w->column_parts, column_part) * w->column_unit;
    int32_t end = rp_cut(units, w->column_parts, column_part + 1) * w->column_unit;
    if (end > linear->matrix.n_columns) end = linear->matrix.n_columns;

    const bool gated = linear->mode == RP_LINEAR_GATE;
    const rp_product product = {
        .matrix = &linear->matrix,
        .first_column = column,
        .n_columns = end - column,
        .rows = w->rows + (size_t)row * w->row_size,
        .row_size = w->row_size,
        .n_rows = rp_cut(w->n_rows, w->row_parts, row_part + 1) - row,
        .out = rp_row(output, row) + (gated ? column / 2 : column),
        .out_stride = output->stride,
        .add = linear->mode == RP_LINEAR_ADD,
    };
    if (gated) {
        multiply_gated(w, &product, rp_row(&w->backend->scratch, thread));
    } else {
        multiply(w, &product);
    }
}

/* Tasks come in multiples of the thread count where they can, so that all threads end together. */
static void divide(work *w) {
    const rp_matrix *matrix = &w->linear->matrix;
    const int32_t n_threads = w->backend->options.n_threads;
    const int32_t least_unit = w->linear->mode == RP_LINEAR_GATE ? 2 * RP_GATE_RUN : RP_STRIP;
    const int64_t size = (int64_t)rp_matrix_size(matrix);
    const int32_t streams = divide_up(size, (int64_t)STREAM_SIZE * n_threads);
    w->row_parts = divide_up(w->n_rows, RP_TASK_ROWS);
    w->column_unit = least_unit;
    w->column_parts = n_threads * streams;
    if (w->n_rows > STREAMING_ROWS) {
        const int32_t fastest = w->backend->kernels->product_columns;
        const int32_t rounds = w->n_rows > 4 * STREAMING_ROWS ? 3 : 1;
        if (fastest > least_unit) w->column_unit = fastest;
        if (streams < rounds) w->column_parts = n_threads * rounds;
    }
    const int32_t units = divide_up(matrix->n_columns, w->column_unit);
    if (w->column_parts > units) w->column_parts = units;
}

static void run(rp_backend *backend, const rp_linear *linear, int32_t first_row, int32_t n_rows) {
    work w = {.backend = backend, .linear = linear, .first_row = first_row, .n_rows = n_rows};
    prepare(backend, &w);
    divide(&w);
    rp_run_tasks(backend, RP_TIME_PRODUCTS, multiply_part, &w, w.row_parts * w.column_parts);
    const rp_matrix *matrix = &linear->matrix;
    backend->profile.multiply_adds += (uint64_t)n_rows * matrix->n_inputs * matrix->n_columns;
    backend->profile.bytes_read += rp_matrix_size(matrix);
}

void rp_backend_linear(rp_backend *backend, const rp_linear *linear) {
    run(backend, linear, 0, backend->n_rows);
}

const float *rp_backend_logits(rp_backend *backend, const rp_linear *head, int32_t first,
                               int32_t count, size_t *stride) {
    run(backend, head, first, count);
    *stride = backend->activations[RP_LOGITS].stride;
    return backend->activations[RP_LOGITS].data;
}

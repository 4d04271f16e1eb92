/* A linear layer: prepares the input rows, then shares the product out among the threads. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/prefetch.h"

enum { ROW_TASK_VALUES = 2048 }; /* worth a hand-over */

typedef struct {
    const rp_runner *backend;
    const rp_linear *linear;
    rp_rows input, output;
    int32_t n_rows;
    const uint8_t *rows; /* the product's input */
    size_t row_size;
    int32_t n_row_tasks;
    rp_split split;
} work;

static void normalize(const rp_runner *b, const rp_linear *linear, const float *x, float *out) {
    const int32_t size = b->shape.hidden_size, n = rp_round_up(size, RP_BLOCK);
    if (linear->offset) {
        b->kernels->layer_norm(x, linear->gain, linear->offset, n, size, b->shape.norm_epsilon,
                               out);
    } else {
        b->kernels->normalize(x, linear->gain, n, size, b->shape.norm_epsilon, out);
    }
}

static void prepare_rows(void *context, int task, int thread) {
    const work *w = context;
    const rp_runner *b = w->backend;
    const rp_matrix *matrix = &w->linear->matrix;
    const int32_t end = rp_cut(w->n_rows, w->n_row_tasks, task + 1);
    for (int32_t r = rp_cut(w->n_rows, w->n_row_tasks, task); r < end; r++) {
        const float *x = rp_row(&w->input, r);
        uint8_t *out = b->prepared + (size_t)r * w->row_size;
        if (r + 1 < end) {
            rp_prefetch(rp_row(&w->input, r + 1), (size_t)matrix->n_inputs * sizeof *x);
            rp_prefetch_to_write(out + w->row_size, w->row_size);
        }
        const bool quantized = rp_is_quantized(matrix->format);
        float *values = quantized ? rp_row(&b->scratch, thread) : (float *)out;
        if (w->linear->gain) {
            normalize(b, w->linear, x, values);
            x = values;
        }
        if (quantized) rp_quantize_row(b->kernels, matrix, x, values, out);
    }
}

static void run_on_rows(rp_runner *b, rp_task *task, int32_t width, work *w) {
    w->n_row_tasks = rp_task_count(b, w->n_rows, rp_divide_up(ROW_TASK_VALUES, width));
    rp_run_tasks(b, RP_TIME_REST, task, w, w->n_row_tasks);
}

static void prepare(rp_runner *b, work *w) {
    const rp_matrix *matrix = &w->linear->matrix;
    w->rows = (const uint8_t *)w->input.data;
    w->row_size = w->input.stride * sizeof(float);
    if (rp_is_quantized(matrix->format)) {
        w->row_size =
            (size_t)rp_round_up((int32_t)rp_quantized_size(matrix->n_inputs, matrix->group), 64);
    } else if (w->linear->gain) {
        w->row_size = rp_rows_stride(matrix->n_inputs) * sizeof(float);
    } else {
        return;
    }
    w->rows = b->prepared;
    run_on_rows(b, prepare_rows, matrix->n_inputs, w);
}

static void multiply(const work *w, const rp_product *product) {
    w->backend->kernels->multiply[product->matrix->format](product);
    if (!w->linear->bias) return;
    const rp_linear_mode mode = w->linear->mode;
    const float *bias = w->linear->bias + product->first_column;
    for (int32_t r = 0; r < product->n_rows; r++) {
        float *out = product->out + (size_t)r * product->out_stride;
        for (int32_t c = 0; c < product->n_columns; c++) out[c] += bias[c];
        if (mode == RP_LINEAR_GELU_TANH)
            w->backend->kernels->gelu[RP_GELU_TANH](out, product->n_columns);
        if (mode == RP_LINEAR_GELU_ERF)
            w->backend->kernels->gelu[RP_GELU_ERF](out, product->n_columns);
    }
}

/* Gate and up values pass through the thread's scratch, and only their product is stored. */
static void multiply_gated(const work *w, const rp_product *whole, float *scratch) {
    const int32_t width = RP_TASK_ROWS / whole->n_rows * RP_GATE_COLUMNS;
    for (int32_t done = 0; done < whole->n_columns; done += width) {
        rp_product part = *whole;
        part.first_column += done;
        part.n_columns -= done;
        if (part.n_columns > width) part.n_columns = width;
        part.out = scratch;
        part.out_stride = (size_t)part.n_columns;
        multiply(w, &part);
        for (int32_t r = 0; r < part.n_rows; r++) {
            w->backend->kernels->gate[w->backend->shape.gate](
                scratch + r * part.out_stride, part.n_columns / 2,
                whole->out + (size_t)r * whole->out_stride + done / 2);
        }
    }
}

static void multiply_part(void *context, int task, int thread) {
    const work *w = context;
    const rp_linear *linear = w->linear;
    const rp_rows *output = linear->output_gain ? &w->backend->branch : &w->output;
    const rp_part part = rp_split_part(&w->split, task);
    const bool gated = linear->mode == RP_LINEAR_GATE;
    const rp_product product = {
        .matrix = &linear->matrix,
        .first_column = part.column,
        .n_columns = part.n_columns,
        .rows = w->rows + (size_t)part.row * w->row_size,
        .row_size = w->row_size,
        .n_rows = part.n_rows,
        .out = rp_row(output, part.row) + (gated ? part.column / 2 : part.column),
        .out_stride = output->stride,
        .add = linear->mode == RP_LINEAR_ADD && !linear->output_gain,
    };
    if (gated) {
        multiply_gated(w, &product, rp_row(&w->backend->scratch, thread));
    } else {
        multiply(w, &product);
    }
}

static void add_normalized(void *context, int task, int thread) {
    const work *w = context;
    const rp_runner *b = w->backend;
    const int32_t size = b->shape.hidden_size, end = rp_cut(w->n_rows, w->n_row_tasks, task + 1);
    float *values = rp_row(&b->scratch, thread);
    for (int32_t r = rp_cut(w->n_rows, w->n_row_tasks, task); r < end; r++) {
        float *out = rp_row(&w->output, r);
        b->kernels->normalize(rp_row(&b->branch, r), w->linear->output_gain,
                              rp_round_up(size, RP_BLOCK), size, b->shape.norm_epsilon, values);
        for (int32_t i = 0; i < size; i++) out[i] += values[i];
    }
}

static void run(rp_runner *backend, const rp_linear *linear, rp_rows input, rp_rows output,
                int32_t n_rows) {
    work w = {
        .backend = backend, .linear = linear, .input = input, .output = output, .n_rows = n_rows};
    prepare(backend, &w);
    const rp_matrix *matrix = &linear->matrix;
    w.split = rp_split_product(matrix, n_rows, backend->options.n_threads,
                               linear->mode == RP_LINEAR_GATE ? 2 * RP_GATE_RUN : RP_STRIP,
                               backend->kernels->product_columns);
    rp_run_tasks(backend, RP_TIME_PRODUCTS, multiply_part, &w,
                 w.split.row_parts * w.split.column_parts);
    if (linear->output_gain) run_on_rows(backend, add_normalized, backend->shape.hidden_size, &w);
    backend->profile.multiply_adds += (uint64_t)n_rows * matrix->n_inputs * matrix->n_columns;
    backend->profile.bytes_read += rp_matrix_size(matrix);
}

void rp_cpu_linear(rp_runner *backend, const rp_linear *linear) {
    run(backend, linear, backend->activations[linear->input], backend->activations[linear->output],
        backend->n_rows);
}

void rp_backend_apply(rp_runner *backend, const rp_linear *linear, rp_rows input, rp_rows output,
                      int32_t n_rows) {
    const int32_t most = backend->options.max_batch_tokens;
    for (int32_t row = 0; row < n_rows; row += most) {
        run(backend, linear, rp_rows_from(input, row, 0), rp_rows_from(output, row, 0),
            rp_smaller(n_rows - row, most));
    }
}

void rp_backend_layer_norm(rp_runner *backend, const float *gain, const float *offset, rp_rows rows,
                           int32_t n_rows) {
    const rp_linear norm = {.gain = gain, .offset = offset};
    for (int32_t r = 0; r < n_rows; r++)
        normalize(backend, &norm, rp_row(&rows, r), rp_row(&rows, r));
}

void rp_cpu_logits(rp_runner *backend, const rp_linear *head, int32_t first, int32_t count) {
    run(backend, head, rp_rows_from(backend->activations[head->input], first, 0),
        backend->activations[RP_LOGITS], count);
}

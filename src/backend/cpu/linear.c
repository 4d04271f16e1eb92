/* A linear layer: prepares the input rows, then shares the product out among the threads. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/prefetch.h"

enum { PREFETCHED_INPUTS = 2048 }; /* of the next row; rp_quantize_row fetches the rest */

typedef struct {
    const rp_cpu *cpu;
    const rp_op *op;
    const rp_linear *linear;
    rp_rows input, output;
    rp_rows target; /* of the product: the output, or the branch if a norm comes between */
    int32_t n_rows;
    const uint8_t *rows; /* the product's input */
    size_t row_size;
    int32_t n_row_tasks;
    rp_split split;
} work;

void rp_cpu_normalize(const rp_cpu *cpu, int32_t buffer, const float *gain, const float *offset,
                      const float *x, float *out) {
    const int32_t size = cpu->program->buffers[buffer].width, n = rp_round_up(size, RP_BLOCK);
    if (offset) {
        cpu->kernels->layer_norm(x, gain, offset, n, size, cpu->program->norm_epsilon, out);
    } else if (gain) {
        cpu->kernels->normalize(x, gain, n, size, cpu->program->norm_epsilon, out);
    } else {
        memcpy(out, x, (size_t)n * sizeof *out);
    }
}

static void prepare_rows(void *context, int task, int thread) {
    const work *w = context;
    const rp_cpu *cpu = w->cpu;
    const rp_matrix *matrix = &w->linear->matrix;
    const int32_t end = rp_cut(w->n_rows, w->n_row_tasks, task + 1);
    for (int32_t r = rp_cut(w->n_rows, w->n_row_tasks, task); r < end; r++) {
        const float *x = rp_row(&w->input, r);
        uint8_t *out = cpu->prepared + (size_t)r * w->row_size;
        if (r + 1 < end) {
            rp_prefetch(rp_row(&w->input, r + 1),
                        (size_t)rp_smaller(matrix->n_inputs, PREFETCHED_INPUTS) * sizeof *x);
            rp_prefetch_to_write(out + w->row_size, w->row_size);
        }
        const bool quantized = rp_is_quantized(matrix->format);
        float *values = quantized ? rp_row(&cpu->scratch, thread) : (float *)out;
        if (w->linear->gain) {
            rp_cpu_normalize(cpu, w->op->in, w->linear->gain, w->linear->offset, x, values);
            x = values;
        }
        if (quantized) rp_quantize_row(cpu->kernels, matrix, x, values, out);
    }
}

static void run_on_rows(rp_task *task, int32_t width, work *w) {
    w->n_row_tasks = rp_row_task_count(w->cpu, w->n_rows, width);
    rp_run_tasks(w->cpu, RP_TIME_REST, task, w, w->n_row_tasks);
}

static void prepare(work *w) {
    const rp_matrix *matrix = &w->linear->matrix;
    w->rows = (const uint8_t *)w->input.data;
    w->row_size = w->input.stride * sizeof(float);
    if (!rp_is_quantized(matrix->format) && !w->linear->gain) return;
    w->row_size = rp_prepared_size(matrix);
    w->rows = w->cpu->prepared;
    run_on_rows(prepare_rows, matrix->n_inputs, w);
}

/* Many rows go through a coded matrix as through an int8 one, of which a few columns at a time are
 * widened. Meanwhile the next ones are fetched. */
static void multiply_widened(const rp_cpu *cpu, const rp_product *whole, int thread) {
    const rp_matrix *coded = whole->matrix;
    const int32_t width = cpu->kernels->product_columns;
    uint8_t *panel = cpu->panels + (size_t)thread * cpu->panel_size;
    for (int32_t done = 0; done < whole->n_columns; done += width) {
        rp_product part = *whole;
        part.first_column = 0;
        part.n_columns = rp_smaller(whole->n_columns - done, width);
        part.out += done;
        const rp_matrix widened = rp_widened(coded, part.n_columns, panel);
        part.matrix = &widened;
        const int32_t first = whole->first_column + done;
        const rp_strips next = rp_find_strip(coded, (first + part.n_columns) % coded->n_columns);
        part.ahead = coded->data + next.offset;
        part.ahead_size = next.size * (size_t)rp_divide_up(width / RP_STRIP, next.step);
        cpu->kernels->widen(coded, first, part.n_columns, panel);
        cpu->kernels->multiply[RP_MATRIX_INT8](&part);
    }
}

void rp_cpu_lay_out_panels(rp_cpu *cpu, rp_carver *from) {
    const rp_matrix largest = {.format = RP_MATRIX_INT8,
                               .n_inputs =
                                   rp_round_up(rp_program_widest_row(cpu->program), RP_BLOCK),
                               .n_columns = cpu->kernels->product_columns,
                               .group = RP_MIN_GROUP};
    cpu->panel_size = (rp_matrix_size(&largest) + 63) / 64 * 64;
    cpu->panels = rp_carve(from, (size_t)cpu->n_threads, cpu->panel_size);
}

static void multiply(const rp_cpu *cpu, const rp_linear *linear, const rp_product *product,
                     int thread) {
    const rp_matrix_format format = product->matrix->format;
    if (format == RP_MATRIX_CODED && product->n_rows > cpu->kernels->coded_rows) {
        multiply_widened(cpu, product, thread);
    } else {
        cpu->kernels->multiply[format](product);
    }
    const rp_linear_mode mode = linear->mode;
    if (!linear->bias && mode != RP_LINEAR_RELU_SQUARED) return;
    const float *bias = linear->bias ? linear->bias + product->first_column : NULL;
    for (int32_t r = 0; r < product->n_rows; r++) {
        float *out = product->out + (size_t)r * product->out_stride;
        for (int32_t c = 0; bias && c < product->n_columns; c++) out[c] += bias[c];
        if (mode == RP_LINEAR_RELU_SQUARED) cpu->kernels->relu_squared(out, product->n_columns);
        if (mode == RP_LINEAR_GELU_TANH) cpu->kernels->gelu[RP_GELU_TANH](out, product->n_columns);
        if (mode == RP_LINEAR_GELU_ERF) cpu->kernels->gelu[RP_GELU_ERF](out, product->n_columns);
    }
}

/* Gate and up values pass through the thread's scratch, and only their product is stored. */
static void multiply_gated(const rp_cpu *cpu, const rp_linear *linear, const rp_product *whole,
                           int thread) {
    float *scratch = rp_row(&cpu->scratch, thread);
    const int32_t width = RP_TASK_ROWS / whole->n_rows * RP_GATE_COLUMNS;
    for (int32_t done = 0; done < whole->n_columns; done += width) {
        rp_product part = *whole;
        part.first_column += done;
        part.n_columns -= done;
        if (part.n_columns > width) part.n_columns = width;
        part.out = scratch;
        part.out_stride = (size_t)part.n_columns;
        multiply(cpu, linear, &part, thread);
        for (int32_t r = 0; r < part.n_rows; r++) {
            const int32_t n = part.n_columns / 2;
            float *out = whole->out + (size_t)r * whole->out_stride + done / 2;
            /* For the next part, of this task or of the one that follows it. */
            if (width <= 2 * RP_GATE_COLUMNS) rp_prefetch_to_write(out + n, n * sizeof *out);
            cpu->kernels->gate[cpu->program->gate](scratch + r * part.out_stride, n, out);
        }
    }
}

void rp_cpu_multiply(const rp_cpu *cpu, const rp_linear *linear, rp_product product, int thread) {
    if (linear->mode == RP_LINEAR_GATE) {
        product.out += product.first_column / 2;
        multiply_gated(cpu, linear, &product, thread);
    } else {
        product.out += product.first_column;
        multiply(cpu, linear, &product, thread);
    }
}

static void multiply_part(void *context, int task, int thread) {
    const work *w = context;
    const rp_linear *linear = w->linear;
    const rp_product_part part = rp_split_part(&w->split, task);
    const rp_product product = {
        .matrix = &linear->matrix,
        .first_column = part.column,
        .n_columns = part.n_columns,
        .rows = w->rows + (size_t)part.row * w->row_size,
        .row_size = w->row_size,
        .n_rows = part.n_rows,
        .out = rp_row(&w->target, part.row),
        .out_stride = w->target.stride,
        .add = linear->mode == RP_LINEAR_ADD && !linear->output_gain,
    };
    rp_cpu_multiply(w->cpu, linear, product, thread);
}

static void add_normalized(void *context, int task, int thread) {
    const work *w = context;
    const int32_t size = w->cpu->program->buffers[w->op->out].width;
    const int32_t end = rp_cut(w->n_rows, w->n_row_tasks, task + 1);
    float *values = rp_row(&w->cpu->scratch, thread);
    for (int32_t r = rp_cut(w->n_rows, w->n_row_tasks, task); r < end; r++) {
        float *branch = rp_row(&w->target, r), *out = rp_row(&w->output, r);
        for (int32_t i = size; i % RP_BLOCK != 0; i++) branch[i] = 0;
        rp_cpu_normalize(w->cpu, w->op->out, w->linear->output_gain, NULL, branch, values);
        for (int32_t i = 0; i < size; i++) out[i] += values[i];
    }
}

void rp_cpu_linear(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    const rp_linear *linear = &op->linear;
    const rp_matrix *matrix = &linear->matrix;
    work w = {cpu, op, linear, rows.input, rows.output, rows.output, .n_rows = rows.n_rows};
    w.target.data += linear->first_column;
    if (linear->output_gain) w.target.data = cpu->branch;
    prepare(&w);
    w.split = rp_split_product(matrix, rows.n_rows, cpu->n_threads,
                               linear->mode == RP_LINEAR_GATE ? 2 * RP_GATE_RUN : RP_STRIP,
                               cpu->kernels->product_columns);
    rp_run_tasks(cpu, RP_TIME_PRODUCTS, multiply_part, &w,
                 w.split.row_parts * w.split.column_parts);
    if (linear->output_gain) run_on_rows(add_normalized, cpu->program->buffers[op->out].width, &w);
    rp_count_product(&cpu->runner->profile, matrix, rows.n_rows);
}

void rp_cpu_layer_norm(const rp_cpu *cpu, const rp_op *op, rp_operands rows) {
    for (int32_t r = 0; r < rows.n_rows; r++) {
        float *row = rp_row(&rows.output, r);
        rp_cpu_normalize(cpu, op->out, op->norm.gain, op->norm.offset, row, row);
    }
}

/* If a channel's activations have the size a and its weights the size w, the factor that loses
 * least is sqrt(a / w). Packing sees no activations, so their sizes are estimated from the weights.
 *
 * A change to any factor must raise RP_BALANCE_VERSION, so that old packs are made again. */
#include "model/balance.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/math.h"
#include "model/sources.h"

/* A matrix is measured in a fixed number of parts, so the thread count changes no sum. */
enum { PARTS = 16, PART_COLUMNS = 32 };

#define MOST_FACTOR 8.0
#define LEAST_SQUARE 1e-4 /* of the mean; anything smaller counts as about this */

/* After the rotation, the sum of a pair of neighbours depends on the even channels alone, and those
 * sums limit a row's scale (kernel/matrix.h). So it pays to make the even channels smaller,
 * except where the weights have few bits and lose far more than the rows. */
#define EVEN_FACTOR 1.25

struct rp_balancer {
    const rp_section *end;
    const rp_workers *workers;
    float *usual_gains;    /* their squares, summed over all norms */
    float *gains;          /* of the last norm, or ones */
    float *squares;        /* what was measured last */
    float *logs;           /* of the factors that are being found */
    float *weights, *sums; /* an array for each part; `weights` owns all arrays */
    float *norm_factors, *inner_factors, *outputs;
    bool keeps_inner, has_norm_factors, has_inner_factors;
};

static bool is_norm(const rp_balancer *b, const rp_section *section) {
    return section->kind == RP_SECTION_FLOATS && section + 1 < b->end && section[1].linear &&
           section->floats == &section[1].linear->gain;
}

static bool reads_norm(const rp_section *section) {
    return section->kind == RP_SECTION_MATRIX && section->linear->output != RP_RESIDUAL;
}

/* A file's own codes cannot be rescaled. */
static bool keeps_codes(const rp_matrix *matrix) {
    return matrix->format == RP_MATRIX_CODED && !matrix->is_rotated;
}

static bool is_up(const rp_linear *linear) {
    return linear->mode == RP_LINEAR_GATE || linear->mode == RP_LINEAR_RELU_SQUARED;
}

static const rp_section *first_matrix(const rp_section *section) {
    while (section->kind != RP_SECTION_MATRIX) section++;
    return section;
}

/* Whether a column makes one of attention's values, or the "up" side of a feed-forward. */
static bool makes_value(const rp_section *matrix, int32_t column) {
    if (matrix->linear->mode == RP_LINEAR_GATE) return column / RP_GATE_RUN % 2 == 1;
    if (matrix->heads.size == 0) return is_up(matrix->linear);
    const size_t first = matrix->sources[0].n_rows + matrix->sources[1].n_rows;
    return (size_t)column >= first && (size_t)column < first + matrix->sources[2].n_rows;
}

/* Measuring. Each way gives sums of squared weights in b->squares. */

typedef enum {
    BY_INPUT,        /* adds to each input's sum */
    VALUES_BY_INPUT, /* the same, over the columns that make values */
    BY_COLUMN,       /* sets each column's sum, with the norm's gain in the weights */
} measure_kind;

typedef struct {
    const rp_balancer *balancer;
    const rp_section *matrix;
    measure_kind kind;
    int32_t first;
} measuring;

static float sum_squared_products(const float *x, const float *y, int32_t n) {
    float lanes[RP_LANES] = {0}, sum = 0;
    for (const float *end = x + n; x < end; x += RP_LANES, y += RP_LANES) {
        for (int i = 0; i < RP_LANES; i++) lanes[i] += (x[i] * y[i]) * (x[i] * y[i]);
    }
    for (int i = 0; i < RP_LANES; i++) sum += lanes[i];
    return sum;
}

static void measure_part(void *context, int part, int thread) {
    const measuring *m = context;
    const rp_balancer *b = m->balancer;
    const rp_matrix *layout = &m->matrix->linear->matrix;
    const int32_t n = layout->n_inputs, first = m->first + part * PART_COLUMNS;
    const int32_t end = rp_smaller(first + PART_COLUMNS, layout->n_columns);
    float *weights = b->weights + (size_t)part * n, *sums = b->sums + (size_t)part * n;
    (void)thread;
    for (int32_t column = first; column < end; column++) {
        if (m->kind == VALUES_BY_INPUT && !makes_value(m->matrix, column)) continue;
        memset(weights, 0, (size_t)n * sizeof *weights);
        rp_section_read_column(m->matrix, column, weights);
        if (m->kind == BY_COLUMN) {
            b->squares[column] = sum_squared_products(weights, b->gains, n);
        } else {
            for (int32_t i = 0; i < n; i++) sums[i] += weights[i] * weights[i];
        }
    }
}

static void measure(const rp_balancer *b, const rp_section *matrix, measure_kind kind) {
    const size_t n = (size_t)matrix->linear->matrix.n_inputs;
    memset(b->sums, 0, PARTS * n * sizeof *b->sums);
    measuring m = {b, matrix, kind, 0};
    for (; m.first < matrix->linear->matrix.n_columns; m.first += PARTS * PART_COLUMNS) {
        rp_pool_run(b->workers->pool, measure_part, &m, PARTS);
        rp_section_drop_sources(matrix);
    }
    for (size_t part = 0; kind != BY_COLUMN && part < PARTS; part++) {
        for (size_t i = 0; i < n; i++) b->squares[i] += b->sums[part * n + i];
    }
}

/* Finding factors. They are products of powers of sizes, gathered as logarithms. */

/* 0 if the squares say nothing. Conversion reports a weight that is not finite. */
static double mean_square(const float *squares, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += squares[i];
    return isfinite(sum) ? sum / (double)n : 0;
}

static void multiply_by_power(const rp_balancer *b, const float *squares, size_t n, double power) {
    const double mean = mean_square(squares, n);
    for (size_t i = 0; mean > 0 && i < n; i++) {
        b->logs[i] += (float)(power / 2 * rp_math_log(squares[i] / mean + LEAST_SQUARE));
    }
}

/* Centres the factors for a matrix's inputs on 1, and clears the logarithms. */
static void finish_factors(const rp_balancer *b, const rp_section *matrix, float *out) {
    const size_t n = matrix->sources[0].width;
    const double even = matrix->linear->matrix.format == RP_MATRIX_CODED ? 1 : EVEN_FACTOR;
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += b->logs[i];
    for (size_t i = 0; i < (size_t)matrix->linear->matrix.n_inputs; i++) {
        const double factor = i < n ? rp_math_exp(b->logs[i] - sum / (double)n) : 1;
        out[i] = (float)(fmin(fmax(factor, 1 / MOST_FACTOR), MOST_FACTOR) * (i % 2 ? 1 : even));
        b->logs[i] = 0;
    }
}

/* Fills b->gains, and b->squares with their squares. Returns their number without padding. */
static size_t read_gains(const rp_balancer *b, const rp_section *norm) {
    for (size_t i = 0; i < norm->size / sizeof(float); i++) {
        b->gains[i] = rp_section_read_float(norm, i);
        b->squares[i] = b->gains[i] * b->gains[i];
    }
    return rp_section_rows(norm);
}

/* Trained models show the large channels of a normalized residual in two ways. Their gains are
 * high in most norms, and the weights that make values from them are small. The powers were fitted
 * to the KL divergence of SmolLM3 and two Granites. A norm is left alone if a matrix that reads
 * it can take no factors. */
static bool find_norm_factors(const rp_balancer *b, const rp_section *norm) {
    const size_t n = read_gains(b, norm);
    const rp_section *end = norm + 1, *first = first_matrix(norm);
    for (; end < b->end && !is_norm(b, end); end++) {
        if (reads_norm(end) && keeps_codes(&end->linear->matrix)) return false;
    }
    multiply_by_power(b, b->squares, n, first->linear->output == RP_LOGITS ? 1 : 0.25);
    multiply_by_power(b, b->usual_gains, n, 0.5);
    memset(b->squares, 0, n * sizeof *b->squares);
    for (const rp_section *s = first; s < end; s++) {
        if (reads_norm(s) && (s->heads.size || is_up(s->linear))) measure(b, s, VALUES_BY_INPUT);
    }
    multiply_by_power(b, b->squares, n, -0.75);
    finish_factors(b, first, b->norm_factors);
    for (int32_t i = 0; i < first->linear->matrix.n_inputs; i++) {
        b->outputs[i] = 1 / b->norm_factors[i];
    }
    return true;
}

/* An inner channel is about as large as the product of the lengths of the two columns that make it.
 * That finds the few which make a model's massive activations. */
static bool find_inner_factors(const rp_balancer *b, const rp_section *up) {
    const rp_section *down = first_matrix(up + 1);
    const rp_matrix *layout = &up->linear->matrix;
    if (b->keeps_inner || keeps_codes(layout) || keeps_codes(&down->linear->matrix)) return false;
    const bool gated = up->linear->mode == RP_LINEAR_GATE;
    const size_t n = down->sources[0].width;
    measure(b, up, BY_COLUMN);
    for (size_t i = 0; i < n; i++) {
        const size_t gate = gated ? i + i / RP_GATE_RUN * RP_GATE_RUN : i;
        b->squares[i] = b->squares[gate] * b->squares[gated ? gate + RP_GATE_RUN : gate];
    }
    multiply_by_power(b, b->squares, n, 0.5);
    memset(b->squares, 0, n * sizeof *b->squares);
    measure(b, down, BY_INPUT);
    multiply_by_power(b, b->squares, n, -0.5);
    finish_factors(b, down, b->inner_factors);
    for (int32_t c = 0; c < layout->n_columns; c++) {
        const int32_t i = gated ? c / (2 * RP_GATE_RUN) * RP_GATE_RUN + c % RP_GATE_RUN : c;
        const float inverse = makes_value(up, c) ? 1 / b->inner_factors[i] : 1;
        b->outputs[c] = gated ? inverse : sqrtf(inverse);
    }
    return true;
}

rp_factors rp_balancer_next(rp_balancer *b, const rp_section *section) {
    rp_factors factors = {0};
    if (is_norm(b, section)) {
        b->has_norm_factors = find_norm_factors(b, section);
        if (b->has_norm_factors) factors.outputs = b->outputs;
    }
    if (section->kind == RP_SECTION_FACTORS && b->has_norm_factors)
        factors.inputs = b->norm_factors;
    if (!section->linear) return factors;
    if (is_up(section->linear)) {
        const bool follows_bias = section[-1].linear == section->linear;
        if (!follows_bias) b->has_inner_factors = find_inner_factors(b, first_matrix(section));
        if (b->has_inner_factors) factors.outputs = b->outputs;
    } else if (section->kind == RP_SECTION_MATRIX && b->has_inner_factors) {
        factors.inputs = b->inner_factors;
        b->has_inner_factors = false;
    }
    if (reads_norm(section) && b->has_norm_factors) factors.inputs = b->norm_factors;
    return factors;
}

static void sum_gains(const rp_balancer *b, const rp_section *section) {
    for (; section < b->end; section++) {
        if (!is_norm(b, section)) continue;
        const size_t n = read_gains(b, section);
        const double mean = mean_square(b->squares, n);
        for (size_t i = 0; mean > 0 && i < n; i++)
            b->usual_gains[i] += (float)(b->squares[i] / mean);
    }
}

rp_status rp_balancer_create(const rp_binding *binding, const rp_workers *workers,
                             rp_balancer **out, rp_error *err) {
    size_t most = 0; /* an up projection has at most twice as many columns as its down has inputs */
    for (size_t i = 0; i < binding->n_sections; i++) {
        const rp_linear *linear = binding->sections[i].linear;
        if (linear && 2 * (size_t)linear->matrix.n_inputs > most)
            most = 2 * (size_t)linear->matrix.n_inputs;
    }
    rp_balancer *b = *out = rp_alloc(1, sizeof *b);
    if (!b) return rp_no_memory(err);
    float **arrays[] = {&b->usual_gains,  &b->gains,         &b->squares, &b->logs,
                        &b->norm_factors, &b->inner_factors, &b->outputs};
    b->weights = rp_alloc(PARTS + RP_COUNT(arrays), most * sizeof(float));
    if (!b->weights) {
        rp_balancer_free(out);
        return rp_no_memory(err);
    }
    b->sums = b->weights + PARTS / 2 * most;
    for (size_t i = 0; i < RP_COUNT(arrays); i++) *arrays[i] = b->weights + (PARTS + i) * most;
    b->end = binding->sections + binding->n_sections;
    b->workers = workers;
    b->keeps_inner = binding->keeps_inner;
    sum_gains(b, binding->sections);
    for (size_t i = 0; i < most; i++) b->gains[i] = 1;
    return RP_OK;
}

void rp_balancer_free(rp_balancer **balancer) {
    if (*balancer) rp_free((*balancer)->weights);
    rp_free(*balancer);
    *balancer = NULL;
}

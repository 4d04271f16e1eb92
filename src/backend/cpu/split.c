#include "backend/cpu/split.h"

enum {
    STREAMING_ROWS = 8,    /* up to here a product is bound by memory, not by arithmetic */
    STREAM_SIZE = 1 << 20, /* bytes of weights in one such task: each start is a cold one */
    TASK_WORK = 3 << 20,   /* multiply-adds that make a cold start negligible */
    MOST_ROUNDS = 64,
    ROW_UNIT = 4,
    LEAST_ROWS = 16, /* that are worth a task's reading its columns */
};

static int32_t clamp(int64_t value, int32_t least, int32_t most) {
    return (int32_t)(value > most ? most : value < least ? least : value);
}

/* Tasks come in rounds of one for each thread, so that all threads end together. Small tasks leave
 * less to wait for when one thread is slower. */
rp_split rp_split_product(const rp_matrix *matrix, int32_t n_rows, int32_t n_threads,
                          int32_t least_unit, int32_t fastest_unit) {
    rp_split split = {n_rows, matrix->n_columns, rp_divide_up(n_rows, RP_TASK_ROWS), 0, least_unit};
    int32_t rounds =
        rp_divide_up((int64_t)rp_matrix_size(matrix), (int64_t)STREAM_SIZE * n_threads);
    if (n_rows > STREAMING_ROWS) {
        const int64_t work = (int64_t)n_rows * matrix->n_inputs * matrix->n_columns;
        rounds = clamp(work / TASK_WORK / n_threads, 1, MOST_ROUNDS);
        const int32_t most_parts = rp_divide_up(n_rows, LEAST_ROWS);
        if (fastest_unit > least_unit && matrix->n_columns / fastest_unit * most_parts >= n_threads)
            split.column_unit = fastest_unit;
        /* Too few columns to go round twice: cut the rows finer. */
        const int32_t units = rp_divide_up(matrix->n_columns, split.column_unit);
        split.row_parts = clamp(rp_divide_up((int64_t)(rounds > 1 ? 2 : 1) * n_threads, units),
                                split.row_parts, most_parts);
    }
    split.column_parts = clamp(rp_divide_up((int64_t)rounds * n_threads, split.row_parts), 1,
                               rp_divide_up(matrix->n_columns, split.column_unit));
    return split;
}

static int32_t boundary(int32_t total, int32_t unit, int32_t parts, int32_t index) {
    return clamp((int64_t)rp_cut(rp_divide_up(total, unit), parts, index) * unit, 0, total);
}

rp_product_part rp_split_part(const rp_split *s, int32_t task) {
    const int32_t r = task / s->column_parts, c = task % s->column_parts;
    const int32_t row = boundary(s->n_rows, ROW_UNIT, s->row_parts, r);
    const int32_t column = boundary(s->n_columns, s->column_unit, s->column_parts, c);
    return (rp_product_part){row, boundary(s->n_rows, ROW_UNIT, s->row_parts, r + 1) - row, column,
                             boundary(s->n_columns, s->column_unit, s->column_parts, c + 1) -
                                 column};
}

/* backend/cpu/split.h: how a matrix product is cut into tasks. Any cut gives the same bits. */
#ifndef RP_BACKEND_CPU_SPLIT_H
#define RP_BACKEND_CPU_SPLIT_H

#include "base/bounds.h"
#include "kernel/matrix.h"

enum { RP_TASK_ROWS = 128 }; /* the most rows in one task; they stay in the L2 cache */

typedef struct {
    int32_t n_rows, n_columns;
    int32_t row_parts, column_parts; /* their product is the number of tasks */
    int32_t column_unit;
} rp_split;

typedef struct {
    int32_t row, n_rows, column, n_columns;
} rp_product_part;

/* Tasks start on multiples of `least_unit` columns, and where it pays, of `fastest_unit`. */
rp_split rp_split_product(const rp_matrix *matrix, int32_t n_rows, int32_t n_threads,
                          int32_t least_unit, int32_t fastest_unit);

rp_product_part rp_split_part(const rp_split *split, int32_t task);

/* Where part `index` begins when `total` things are cut into `parts` nearly equal ones. */
static inline int32_t rp_cut(int32_t total, int32_t parts, int32_t index) {
    return (int32_t)((int64_t)total * index / parts);
}

#endif

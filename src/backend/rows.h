/* backend/rows.h: rows of activations in the host's memory, and the blocks that hold them. */
#ifndef RP_BACKEND_ROWS_H
#define RP_BACKEND_ROWS_H

#include "kernel/matrix.h"

typedef struct {
    float *data;
    size_t stride; /* in floats; the padding after a row's values stays zero */
} rp_rows;

static inline float *rp_row(const rp_rows *rows, int32_t row) {
    return rows->data + (size_t)row * rows->stride;
}

/* The same rows from one row on. */
static inline rp_rows rp_rows_from(rp_rows rows, int32_t row) {
    return (rp_rows){rp_row(&rows, row), rows.stride};
}

/* For rows that are padded to RP_BLOCK. One more line keeps a tile's rows out of one cache set. */
static inline size_t rp_rows_stride(int32_t width) {
    return (size_t)rp_round_up(width, RP_BLOCK) + 16;
}

/* Hands out parts of one block, each on cache lines of its own. A function that lays out memory
 * runs twice: first with no block, which only adds up the size, and then with a block that large.
 */
typedef struct {
    uint8_t *block;
    size_t size;
} rp_carver;

static inline void *rp_carve(rp_carver *from, size_t count, size_t size) {
    void *part = from->block ? from->block + from->size : NULL;
    from->size += (count * size + 63) / 64 * 64;
    return part;
}

static inline rp_rows rp_carve_rows(rp_carver *from, int32_t n_rows, int32_t width) {
    const size_t stride = rp_rows_stride(width);
    return (rp_rows){rp_carve(from, (size_t)n_rows * stride, sizeof(float)), stride};
}

#endif

/* backend/dense.h: operations on the caller's own rows, for media encoders and for Whisper.
 *
 * They belong to no step, know no positions, and always run on the CPU. None allocates or fails. */
#ifndef RP_BACKEND_DENSE_H
#define RP_BACKEND_DENSE_H

#include "backend/backend.h"

typedef struct {
    float *data;
    size_t stride; /* in floats; the padding after a row's values stays zero */
} rp_rows;

static inline float *rp_row(const rp_rows *rows, int32_t row) {
    return rows->data + (size_t)row * rows->stride;
}

/* The same rows from one row and one column on. */
static inline rp_rows rp_rows_from(rp_rows rows, int32_t row, int32_t column) {
    return (rp_rows){rp_row(&rows, row) + column, rows.stride};
}

/* For rows that are padded to RP_BLOCK. One more line keeps a tile's rows out of one cache set. */
static inline size_t rp_rows_stride(int32_t width) {
    return (size_t)rp_round_up(width, RP_BLOCK) + 16;
}

/* A backend that computes on the threads of `host`, which must outlive it, so only one of the two
 * may work at a time. Its weights and its pages are both 16-bit or both 8-bit. No linear layer may
 * have more inputs than the shape's feed_forward_size. */
rp_status rp_backend_create_guest(rp_runner *host, bool is_16_bit, const rp_shape *shape,
                                  rp_runner **out, rp_error *err);

/* One token's row of a table that is n wide. */
void rp_embeddings_read(const rp_embeddings *table, int32_t token, int32_t n, float *out);

/* Ignores linear->input and linear->output. */
void rp_backend_apply(rp_runner *backend, const rp_linear *linear, rp_rows input, rp_rows output,
                      int32_t n_rows);

/* LayerNorm, in place, of rows that are hidden_size wide. */
void rp_backend_layer_norm(rp_runner *backend, const float *gain, const float *offset, rp_rows rows,
                           int32_t n_rows);

/* Keys and values in one layer of consecutive pages. Every head has its own. */
typedef struct {
    int32_t first_page, layer;
} rp_bank;

/* Writes slots [first, first + n_rows). Those before them must have been written. */
void rp_backend_fill_bank(rp_runner *backend, rp_bank bank, int32_t first, rp_rows keys,
                          rp_rows values, int32_t n_rows);

/* Each row attends to the first n_slots. If `is_causal`, the rows are the last of those slots, and
 * see none after their own. */
void rp_backend_attend_bank(rp_runner *backend, rp_bank bank, int32_t n_slots, bool is_causal,
                            rp_rows queries, rp_rows output, int32_t n_rows);

#endif

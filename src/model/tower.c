/* A tower's forward pass. */
#include "model/tower.h"

#include "base/bounds.h"
#include "kv/pages.h"

void rp_tower_add_positions(rp_tower *tower, int32_t first, int32_t n_rows) {
    const int32_t size = tower->config.hidden_size;
    for (int32_t r = 0; r < n_rows; r++) {
        const float *position = tower->positions + (size_t)(first + r) * size;
        float *row = rp_row(&tower->residual, r);
        for (int32_t i = 0; i < size; i++) row[i] += position[i];
    }
}

static void attend_to_self(rp_tower *t, const rp_tower_layer *layer, rp_bank bank, bool is_causal,
                           int32_t first, int32_t n_rows) {
    const int32_t size = t->config.hidden_size;
    rp_backend_apply(t->backend, &layer->heads, t->residual, t->heads, n_rows);
    rp_backend_fill_bank(t->backend, bank, first, rp_rows_from(t->heads, 0, 2 * size),
                         rp_rows_from(t->heads, 0, size), n_rows);
    rp_backend_attend_bank(t->backend, bank, first + n_rows, is_causal, t->heads, t->attended,
                           n_rows);
    rp_backend_apply(t->backend, &layer->output, t->attended, t->residual, n_rows);
}

static void feed_forward(rp_tower *t, const rp_tower_layer *layer, int32_t n_rows) {
    for (int32_t row = 0; row < n_rows; row += RP_TOWER_CHUNK) {
        const int32_t count = rp_smaller(n_rows - row, RP_TOWER_CHUNK);
        const rp_rows residual = rp_rows_from(t->residual, row, 0);
        rp_backend_apply(t->backend, &layer->up, residual, t->inner, count);
        rp_backend_apply(t->backend, &layer->down, t->inner, residual, count);
    }
}

/* No layer's keys outlast it, so all use one bank. */
void rp_tower_encode_layer(rp_tower *tower, int32_t layer, int32_t n_rows) {
    attend_to_self(tower, &tower->layers[layer], (rp_bank){0, 0}, false, 0, n_rows);
    feed_forward(tower, &tower->layers[layer], n_rows);
}

static rp_bank heard_bank(const rp_tower *tower, int32_t layer) {
    return (rp_bank){rp_pages_for(tower->config.n_positions), layer};
}

void rp_tower_listen(rp_tower *t, int32_t layer, rp_rows heard) {
    const int32_t most = rp_smaller(t->config.n_positions, RP_TOWER_CHUNK);
    for (int32_t row = 0; row < RP_SOUND_POSITIONS; row += most) {
        const int32_t count = rp_smaller(RP_SOUND_POSITIONS - row, most);
        rp_backend_apply(t->backend, &t->layers[layer].cross_heads, rp_rows_from(heard, row, 0),
                         t->heads, count);
        rp_backend_fill_bank(t->backend, heard_bank(t, layer), row,
                             rp_rows_from(t->heads, 0, t->config.hidden_size), t->heads, count);
    }
}

void rp_tower_decode_layer(rp_tower *t, int32_t index, int32_t first, int32_t n_rows) {
    const rp_tower_layer *layer = &t->layers[index];
    attend_to_self(t, layer, (rp_bank){0, index}, true, first, n_rows);
    rp_backend_apply(t->backend, &layer->cross_queries, t->residual, t->heads, n_rows);
    rp_backend_attend_bank(t->backend, heard_bank(t, index), RP_SOUND_POSITIONS, false, t->heads,
                           t->attended, n_rows);
    rp_backend_apply(t->backend, &layer->cross_output, t->attended, t->residual, n_rows);
    feed_forward(t, layer, n_rows);
}

void rp_tower_finish(rp_tower *tower, int32_t first_row, int32_t n_rows) {
    rp_backend_layer_norm(tower->backend, tower->last_gain, tower->last_offset,
                          rp_rows_from(tower->residual, first_row, 0), n_rows);
}

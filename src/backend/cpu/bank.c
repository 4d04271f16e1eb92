/* Attention over a bank: one short sequence with no RoPE, whose rows may see in both directions. */
#include <string.h>

#include "backend/cpu/cpu.h"

typedef struct {
    const rp_runner *backend;
    rp_bank bank;
    rp_rows from, other; /* keys and values; or queries and the output */
    int32_t first;       /* the slot of row 0 */
    int32_t n_rows, n_slots;
    bool is_causal;
    int32_t n_parts; /* of each head's work */
} bank_work;

static uint8_t *tile_of(const bank_work *w, int32_t slot, int32_t head) {
    return rp_backend_tile(w->backend, w->bank.first_page + slot / RP_TILE, w->bank.layer, head);
}

static void fill_tile(void *context, int task, int thread) {
    const bank_work *w = context;
    const rp_runner *b = w->backend;
    const int32_t n_heads = b->shape.n_heads, head = task % n_heads;
    const int32_t start = (w->first / RP_TILE + task / n_heads) * RP_TILE;
    const int32_t end = rp_smaller(start + RP_TILE, w->first + w->n_rows);
    float *key = rp_row(&b->scratch, thread), *value = key + b->codec.size;
    for (int32_t slot = rp_larger(start, w->first); slot < end; slot++) {
        rp_copy_head(b, rp_row(&w->from, slot - w->first), head, key);
        rp_copy_head(b, rp_row(&w->other, slot - w->first), head, value);
        rp_tile_store(&b->codec, tile_of(w, slot, head), slot % RP_TILE, key, value);
    }
}

void rp_backend_fill_bank(rp_runner *backend, rp_bank bank, int32_t first, rp_rows keys,
                          rp_rows values, int32_t n_rows) {
    bank_work w = {backend, bank, keys, values, .first = first, .n_rows = n_rows};
    const int32_t n_tiles = rp_divide_up(first + n_rows, RP_TILE) - first / RP_TILE;
    rp_run_tasks(backend, RP_TIME_REST, fill_tile, &w, n_tiles * backend->shape.n_heads);
}

/* One state goes through all the tiles, since no sequence is split among threads. */
static void attend_tiles(const bank_work *w, int32_t head, const rp_attention_row *rows,
                         int n_rows) {
    const rp_runner *b = w->backend;
    const int32_t n_slots = rows[n_rows - 1].limit;
    for (int32_t slot = 0; slot < n_slots;) {
        rp_tile tiles[RP_SEGMENT];
        rp_attention attention = {tiles, 0, 0, rows, n_rows, b->codec.size};
        for (; slot < n_slots && attention.n_tiles < RP_SEGMENT; slot += RP_TILE) {
            tiles[attention.n_tiles++] =
                (rp_tile){tile_of(w, slot, head), 0, rp_smaller(n_slots - slot, RP_TILE), slot};
        }
        b->kernels->attend[b->codec.format](&attention);
    }
}

static void attend_rows(void *context, int task, int thread) {
    const bank_work *w = context;
    const rp_runner *b = w->backend;
    const int32_t head = task / w->n_parts, first = task % w->n_parts * RP_ATTEND_ROWS;
    const int32_t count = rp_smaller(w->n_rows - first, RP_ATTEND_ROWS);
    const int32_t size = b->codec.size, head_size = b->shape.head_size;
    rp_attention_row rows[RP_ATTEND_ROWS] = {{0}};
    float *query = rp_row(&b->scratch, thread);
    for (int32_t r = 0; r < count; r++, query += rp_query_size(size) + rp_state_size(size)) {
        const int32_t limit = w->is_causal ? w->first + first + r + 1 : w->n_slots;
        rows[r] = (rp_attention_row){query, query + rp_query_size(size), 0, limit};
        rp_copy_head(b, rp_row(&w->from, first + r), head, query);
        rp_query_prepare(&b->codec, b->shape.attention[RP_FULL].score_scale, query);
        rp_state_clear(rows[r].state, size);
    }
    attend_tiles(w, head, rows, count);
    for (int32_t r = 0; r < count; r++) {
        rp_state_finish(&b->codec, rows[r].state);
        memcpy(rp_row(&w->other, first + r) + head * head_size, rows[r].state,
               (size_t)head_size * sizeof(float));
    }
}

void rp_backend_attend_bank(rp_runner *backend, rp_bank bank, int32_t n_slots, bool is_causal,
                            rp_rows queries, rp_rows output, int32_t n_rows) {
    bank_work w = {backend,
                   bank,
                   queries,
                   output,
                   n_slots - n_rows,
                   n_rows,
                   n_slots,
                   is_causal,
                   rp_divide_up(n_rows, RP_ATTEND_ROWS)};
    rp_run_tasks(backend, RP_TIME_ATTENTION, attend_rows, &w, w.n_parts * backend->shape.n_heads);
}

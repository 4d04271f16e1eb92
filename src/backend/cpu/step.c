/* A step's rows: which token each one is, where its keys and values go, and which rows go on. */
#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/bounds.h"
#include "base/half.h"

enum { STORED_SLOTS = 4 }; /* worth a hand-over */

void rp_embeddings_read(const rp_embeddings *table, int32_t token, int32_t n, float *out) {
    const uint16_t *halves = table->data + (size_t)token * n;
    if (table->format == RP_MATRIX_BF16) {
        for (int32_t i = 0; i < n; i++) out[i] = rp_bf16_to_float(halves[i]);
    } else {
        for (int32_t i = 0; i < n; i++) out[i] = rp_f16_to_float(halves[i]);
    }
}

static void embed(const rp_runner *b, const rp_embeddings *table, int32_t token, float *out) {
    const int32_t n = b->shape.hidden_size;
    rp_embeddings_read(table, token, n, out);
    if (!b->shape.scales_embeddings) return;
    const float scale = sqrtf((float)n);
    for (int32_t i = 0; i < n; i++) out[i] *= scale;
}

static void embed_item(const rp_runner *b, const rp_batch_item *item, const rp_embeddings *table) {
    const float *given = item->embedded;
    for (int32_t i = 0; i < item->n_tokens; i++) {
        float *out = rp_row(&b->activations[RP_RESIDUAL], b->n_rows + i);
        if (item->tokens[i] >= 0) {
            embed(b, table, item->tokens[i], out);
        } else {
            memcpy(out, given, (size_t)b->shape.hidden_size * sizeof *out);
            given += b->shape.hidden_size;
        }
    }
}

/* Threads that take different strips of a tile write to different cache lines. */
static void add_pieces(rp_runner *b, rp_piece rest) {
    while (rest.count > 0) {
        rp_piece piece = rest;
        piece.count = rp_smaller(rest.count, RP_STRIP - rest.slot % RP_STRIP);
        b->opens_page |= piece.slot == 0;
        b->pieces[b->n_pieces++] = piece;
        rest.row += piece.count;
        rest.slot += piece.count;
        rest.count -= piece.count;
    }
}

static void add_item(rp_runner *b, const rp_batch_item *item, const rp_embeddings *table) {
    int32_t left = item->n_tokens;
    embed_item(b, item, table);
    for (int32_t s = item->n_spans - 1; left > 0; s--) {
        const rp_span *span = &item->spans[s];
        const int32_t count = rp_smaller(left, span->count), old = span->count - count;
        left -= count;
        const int32_t row = b->n_rows + left;
        add_pieces(b, (rp_piece){row, count, span->page, span->first + old, span->shift});
        for (int32_t i = 0; i < count; i++) {
            for (int kind = 0; kind < b->n_kinds; kind++) {
                rp_rope_angles(&b->shape, (rp_attention_kind)kind, span->position + old + i,
                               rp_row(&b->kinds[kind].rope, row + i));
            }
        }
    }
    b->items[b->n_items++] = *item;
    b->n_rows += item->n_tokens;
}

void rp_cpu_plan(rp_runner *b) {
    for (int kind = 0; kind < b->n_kinds; kind++) {
        rp_plan_attention(&b->kinds[kind].plan, b->items, b->n_items);
    }
}

void rp_cpu_begin(rp_runner *backend, const rp_batch_item *items, int32_t n_items,
                  const rp_embeddings *embeddings) {
    backend->n_items = backend->n_pieces = backend->n_rows = 0;
    backend->opens_page = false;
    for (int32_t i = 0; i < n_items; i++) add_item(backend, &items[i], embeddings);
}

static void move_rows(const rp_rows *rows, int32_t to, int32_t from, int32_t count) {
    memmove(rp_row(rows, to), rp_row(rows, from), (size_t)count * rows->stride * sizeof(float));
}

int32_t rp_cpu_keep_outputs(rp_runner *backend) {
    int32_t end = 0, n_kept = 0, n_items = 0;
    for (int32_t i = 0; i < backend->n_items; i++) {
        rp_batch_item item = backend->items[i];
        const int32_t count = item.n_outputs;
        end += item.n_tokens;
        if (count == 0) continue;
        if (end - count != n_kept) {
            move_rows(&backend->activations[RP_RESIDUAL], n_kept, end - count, count);
            move_rows(&backend->activations[RP_HEADS], n_kept, end - count, count);
            for (int kind = 0; kind < backend->n_kinds; kind++) {
                move_rows(&backend->kinds[kind].rope, n_kept, end - count, count);
            }
        }
        item.tokens += item.n_tokens - count;
        item.n_tokens = count;
        backend->items[n_items++] = item;
        n_kept += count;
    }
    backend->n_items = n_items;
    if (n_kept < backend->n_rows) rp_cpu_plan(backend);
    backend->n_rows = n_kept;
    backend->n_pieces = 0;
    return n_kept;
}

typedef struct {
    const rp_runner *backend;
    const rp_attention_layer *layer;
    int32_t n_tasks;
} storing;

static void store_slots(const storing *s, const rp_piece *piece, int32_t head, int32_t begin,
                        int32_t end, int thread) {
    const rp_runner *b = s->backend;
    const int32_t n_heads = b->shape.n_heads, n_kv_heads = b->shape.n_kv_heads;
    float *key = rp_row(&b->scratch, thread), *value = key + b->codec.size;
    uint8_t *tile = rp_backend_tile(b, piece->page, s->layer->index, head);
    for (int32_t i = begin; i < end; i++) {
        rp_read_turned_head(b, s->layer, piece->row + i, n_heads + head, piece->shift, key);
        rp_copy_head(b, rp_row(&b->activations[RP_HEADS], piece->row + i),
                     n_heads + n_kv_heads + head, value);
        rp_tile_store(&b->codec, tile, piece->slot + i, key, value);
    }
}

static void store_anchors(void *context, int task, int thread) {
    const storing *s = context;
    const rp_runner *b = s->backend;
    for (const rp_piece *piece = b->pieces; piece < b->pieces + b->n_pieces; piece++) {
        if (piece->slot == 0) store_slots(s, piece, task, 0, 1, thread);
    }
}

static void store_rest(void *context, int task, int thread) {
    const storing *s = context;
    const rp_runner *b = s->backend;
    const int32_t n_kv_heads = b->shape.n_kv_heads, n_strips = b->n_pieces * n_kv_heads;
    const int32_t end = rp_cut(n_strips, s->n_tasks, task + 1);
    for (int32_t t = rp_cut(n_strips, s->n_tasks, task); t < end; t++) {
        const rp_piece *piece = &b->pieces[t / n_kv_heads];
        store_slots(s, piece, t % n_kv_heads, piece->slot == 0, piece->count, thread);
    }
}

/* Slot 0 makes the anchor, which the other slots of its tile need. */
void rp_cpu_store(rp_runner *backend, const rp_attention_layer *layer) {
    const int32_t n_kv_heads = backend->shape.n_kv_heads, n_strips = backend->n_pieces * n_kv_heads;
    const int32_t n_tasks = rp_task_count(backend, backend->n_rows * n_kv_heads, STORED_SLOTS);
    storing s = {backend, layer, rp_smaller(n_tasks, n_strips)};
    if (backend->opens_page) rp_run_tasks(backend, RP_TIME_REST, store_anchors, &s, n_kv_heads);
    rp_run_tasks(backend, RP_TIME_REST, store_rest, &s, s.n_tasks);
}

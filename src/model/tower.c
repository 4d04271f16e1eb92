/* A tower's program, and the steps that take a sequence through it. */
#include "model/tower.h"

#include <math.h>

#include "base/alloc.h"
#include "kv/pages.h"

/* A feed-forward network takes this many rows at a time, so that its own stay in the cache. */
enum { INNER_ROWS = 256 };

typedef struct {
    rp_tower *tower;
    int32_t heads, attended, inner; /* buffers */
    int32_t own, cross;             /* shapes */
} builder;

static int32_t add_shape(rp_tower *tower, rp_attention_mask mask) {
    const int32_t size = tower->config.hidden_size, n_heads = tower->config.n_heads;
    const int32_t head_size = size / n_heads, value_column = mask == RP_CROSS ? 0 : size;
    const rp_attention_shape shape = {.n_heads = n_heads,
                                      .n_kv_heads = n_heads,
                                      .head_size = head_size,
                                      .key_column = value_column + size,
                                      .value_column = value_column,
                                      .mask = mask,
                                      .is_one_segment = true,
                                      .score_scale = 1 / sqrtf((float)head_size)};
    return rp_program_add_shape(&tower->program, &shape);
}

/* No keys outlast their layer in an encoder, so all of its layers use one KV layer. */
static void add_layer(const builder *b, int32_t index, rp_tower_layer *layer) {
    rp_program *p = &b->tower->program;
    const bool decodes = b->tower->kind == RP_TOWER_SPEECH;
    const int32_t residual = b->tower->residual;
    const rp_attention_op own = {.shape = b->own, .kv_layer = decodes ? index : 0};
    const rp_attention_op cross = {.shape = b->cross, .kv_layer = index};
    rp_program_add_linear(p, residual, b->heads, &layer->heads);
    rp_program_add(p, (rp_op){RP_OP_STORE, b->heads, .attention = own});
    rp_program_add(p, (rp_op){RP_OP_ATTEND, b->heads, b->attended, .attention = own});
    rp_program_add_linear(p, b->attended, residual, &layer->output);
    if (decodes) {
        rp_program_add_linear(p, residual, b->heads, &layer->cross_queries);
        rp_program_add(p, (rp_op){RP_OP_ATTEND, b->heads, b->attended, .attention = cross});
        rp_program_add_linear(p, b->attended, residual, &layer->cross_output);
    }
    layer->attention = rp_program_end_stage(p);

    rp_program_add_linear(p, residual, b->inner, &layer->up);
    rp_program_add_linear(p, b->inner, residual, &layer->down);
    layer->feed_forward = rp_program_end_stage(p);
    if (!decodes) return;

    rp_program_add_linear(p, b->tower->heard, b->heads, &layer->cross_heads);
    rp_program_add(p, (rp_op){RP_OP_STORE, b->heads, .attention = cross});
    layer->listen = rp_program_end_stage(p);
}

void rp_tower_build(rp_tower *t) {
    rp_program *p = &t->program;
    const bool decodes = t->kind == RP_TOWER_SPEECH;
    const int32_t size = t->config.hidden_size;
    p->norm_epsilon = t->config.norm_epsilon;
    builder b = {.tower = t};
    t->residual = rp_program_add_buffer(p, size, 0);
    b.heads = rp_program_add_buffer(p, 3 * size, 0);
    b.attended = rp_program_add_buffer(p, size, 0);
    b.inner = rp_program_add_buffer(p, t->config.feed_forward_size, INNER_ROWS);
    b.own = add_shape(t, decodes ? RP_CAUSAL : RP_BIDIRECTIONAL);
    if (decodes) {
        t->heard = rp_program_add_buffer(p, size, 0);
        b.cross = add_shape(t, RP_CROSS);
    }
    rp_program_add(p, (rp_op){RP_OP_ADD_POSITIONS, .out = t->residual, .positions = t->positions});
    t->add_positions = rp_program_end_stage(p);
    for (int32_t i = 0; i < t->config.n_layers; i++) add_layer(&b, i, &t->layers[i]);
    rp_program_add(
        p, (rp_op){RP_OP_LAYER_NORM, .out = t->residual, .norm = {t->last_gain, t->last_offset}});
    t->last_norm = rp_program_end_stage(p);
}

rp_stage rp_tower_add_end(rp_tower *tower, int32_t in, int32_t out, const rp_linear *linear) {
    rp_program_add_linear(&tower->program, in, out, linear);
    return rp_program_end_stage(&tower->program);
}

static int32_t own_pages(const rp_tower *tower) {
    return rp_pages_for(tower->config.n_positions);
}

static int32_t heard_tokens(const rp_tower *tower) {
    return tower->kind == RP_TOWER_SPEECH ? RP_SOUND_POSITIONS : 0;
}

rp_status rp_tower_open(const rp_tower *tower, const rp_workers *workers, int32_t n_rows,
                        rp_tower_run *run, rp_error *err) {
    const int32_t n_pages = own_pages(tower) + rp_pages_for(heard_tokens(tower));
    *run = (rp_tower_run){.tower = tower, .spans = rp_alloc((size_t)n_pages, sizeof(rp_span))};
    if (!run->spans) return rp_no_memory(err);
    RP_TRY(rp_runner_open(tower->loaded, workers, tower->kv_format,
                          rp_larger(n_rows, tower->config.n_positions), &run->runner, err));
    return rp_runner_reserve_pages(run->runner, n_pages, err);
}

void rp_tower_close(rp_tower_run *run) {
    rp_runner_close(&run->runner);
    rp_free(run->spans);
    *run = (rp_tower_run){0};
}

/* Lays n_tokens over the pages from first_page on, and returns their spans. */
static const rp_span *fill_spans(rp_tower_run *run, int32_t first_page, int32_t n_tokens) {
    for (int32_t page = first_page, at = 0; at < n_tokens; page++, at += RP_PAGE_TOKENS) {
        const int32_t count = rp_smaller(n_tokens - at, RP_PAGE_TOKENS);
        run->spans[page] =
            (rp_span){.page = page, .count = (int16_t)count, .index = at, .position = at};
    }
    return run->spans + first_page;
}

void rp_tower_begin(rp_tower_run *run, const int32_t *tokens, int32_t first, int32_t n_rows) {
    const int32_t n_heard = heard_tokens(run->tower);
    const rp_batch_item item = {.tokens = tokens,
                                .n_tokens = n_rows,
                                .spans = fill_spans(run, 0, first + n_rows),
                                .n_spans = rp_pages_for(first + n_rows),
                                .cross_spans = fill_spans(run, own_pages(run->tower), n_heard),
                                .n_cross_spans = rp_pages_for(n_heard)};
    run->n_rows = rp_runner_begin(run->runner, &item, 1);
}

void rp_tower_run_layer(rp_tower_run *run, int32_t layer) {
    const rp_tower_layer *stages = &run->tower->layers[layer];
    rp_runner_run(run->runner, stages->attention, 0, run->n_rows);
    for (int32_t row = 0; row < run->n_rows; row += INNER_ROWS) {
        rp_runner_run(run->runner, stages->feed_forward, row,
                      rp_smaller(run->n_rows - row, INNER_ROWS));
    }
}

void rp_tower_listen(rp_tower_run *run, int32_t layer) {
    const rp_batch_item item = {.n_tokens = RP_SOUND_POSITIONS,
                                .spans = fill_spans(run, own_pages(run->tower), RP_SOUND_POSITIONS),
                                .n_spans = rp_pages_for(RP_SOUND_POSITIONS)};
    run->n_rows = rp_runner_begin(run->runner, &item, 1);
    rp_runner_run(run->runner, run->tower->layers[layer].listen, 0, run->n_rows);
}

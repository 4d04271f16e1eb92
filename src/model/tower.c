/* A tower's program, and the steps that take a sequence through it. */
#include "model/tower.h"

#include <math.h>

#include "kv/pages.h"

/* A feed-forward network takes this many rows at a time, so that its own stay in the cache. */
enum { INNER_ROWS = 256 };

static float score_scale(const rp_tower *tower) {
    const int32_t head_size = tower->config.hidden_size / tower->config.n_heads;
    return 1 / sqrtf((float)head_size);
}

static int32_t own_pages(const rp_tower *tower) {
    return rp_pages_for(tower->config.n_positions);
}

static void add_encoder_attention(rp_tower *t, rp_module *module) {
    t->full = rp_full_attention_add(module, &t->config, score_scale(t), RP_TOWER_SLICE_ROWS);
    for (rp_tower_layer *l = t->layers; l < t->layers + t->config.n_layers; l++) {
        l->project = rp_module_add_linear(module, t->residual, t->full.heads, &l->heads);
        l->attention = rp_module_add_linear(module, t->full.attended, t->residual, &l->output);
    }
}

static void add_decoder_attention(rp_tower *t, rp_module *module) {
    rp_program *p = &module->program;
    const int32_t size = t->config.hidden_size, residual = t->residual;
    const int32_t heads = rp_program_add_buffer(p, 3 * size, 0);
    const int32_t attended = rp_program_add_buffer(p, size, 0);
    const rp_attention_shape own_shape = rp_tower_shape(&t->config, RP_CAUSAL, score_scale(t));
    const rp_attention_shape cross_shape = rp_tower_shape(&t->config, RP_CROSS, score_scale(t));
    rp_attention_op own = {.shape = rp_program_add_shape(p, &own_shape)};
    rp_attention_op cross = {.shape = rp_program_add_shape(p, &cross_shape)};
    t->heard = rp_program_add_buffer(p, size, 0);
    for (int32_t i = 0; i < t->config.n_layers; i++) {
        rp_tower_layer *layer = &t->layers[i];
        own.kv_layer = cross.kv_layer = i;
        rp_program_add_linear(p, residual, heads, &layer->heads);
        rp_program_add(p, (rp_op){RP_OP_STORE, heads, .attention = own});
        rp_program_add(p, (rp_op){RP_OP_ATTEND, heads, attended, .attention = own});
        rp_program_add_linear(p, attended, residual, &layer->output);
        rp_program_add_linear(p, residual, heads, &layer->cross_queries);
        rp_program_add(p, (rp_op){RP_OP_ATTEND, heads, attended, .attention = cross});
        rp_program_add_linear(p, attended, residual, &layer->cross_output);
        layer->attention = rp_program_end_stage(p);

        rp_program_add_linear(p, t->heard, heads, &layer->cross_heads);
        rp_program_add(p, (rp_op){RP_OP_STORE, heads, .attention = cross});
        layer->listen = rp_program_end_stage(p);
    }
    module->n_pages = own_pages(t) + rp_pages_for(RP_SOUND_POSITIONS);
}

void rp_tower_build(rp_tower *t, rp_module *module) {
    rp_program *p = &module->program;
    p->norm_epsilon = t->config.norm_epsilon;
    t->residual = rp_program_add_buffer(p, t->config.hidden_size, 0);
    rp_program_add(p, (rp_op){RP_OP_ADD_POSITIONS, .out = t->residual, .positions = t->positions});
    t->add_positions = rp_program_end_stage(p);
    (t->decodes ? add_decoder_attention : add_encoder_attention)(t, module);
    const int32_t inner = rp_program_add_buffer(p, t->config.feed_forward_size, INNER_ROWS);
    for (rp_tower_layer *l = t->layers; l < t->layers + t->config.n_layers; l++) {
        rp_program_add_linear(p, t->residual, inner, &l->up);
        l->feed_forward = rp_module_add_linear(module, inner, t->residual, &l->down);
    }
    t->last_norm = rp_module_add_layer_norm(module, t->residual, t->last_gain, t->last_offset);
}

static void finish_layer(rp_runner *runner, const rp_tower_layer *layer, rp_range rows) {
    rp_runner_run(runner, layer->attention, rows.begin, rows.end - rows.begin);
    for (int32_t row = rows.begin; row < rows.end; row += INNER_ROWS)
        rp_runner_run(runner, layer->feed_forward, row, rp_smaller(rows.end - row, INNER_ROWS));
}

rp_range rp_tower_next_slice(rp_encoder *encoder, int32_t n_rows) {
    return rp_encoder_next_slice(encoder, n_rows,
                                 n_rows <= RP_TOWER_SLICE_ROWS ? n_rows : RP_SLICE_ROWS);
}

void rp_tower_add_positions(const rp_tower *tower, rp_encoder *encoder, rp_range slice) {
    rp_module_begin_step(&encoder->run, slice.begin, slice.end - slice.begin);
    rp_encoder_run(encoder, tower->add_positions, slice);
}

bool rp_tower_advance(const rp_tower *tower, rp_encoder *encoder, int32_t n_rows,
                      rp_heads_hook *hook) {
    const int32_t pass = encoder->pass - 1;
    if (pass < 0 || pass >= 2 * tower->config.n_layers) return false;
    const rp_tower_layer *layer = &tower->layers[pass / 2];
    const rp_range slice = rp_tower_next_slice(encoder, n_rows);
    if (pass % 2 == 0) {
        rp_encoder_run(encoder, layer->project, slice);
        if (hook) hook(encoder, slice);
        rp_full_attention_store(&tower->full, encoder, slice, n_rows);
    } else {
        rp_full_attention_attend(&tower->full, encoder, slice, n_rows);
        finish_layer(encoder->run.runner, layer, slice);
    }
    return true;
}

static const rp_span *heard_spans(const rp_tower *tower, rp_module_run *run) {
    return rp_module_spans(run, own_pages(tower), RP_SOUND_POSITIONS);
}

void rp_tower_begin(const rp_tower *tower, rp_module_run *run, const int32_t *tokens, int32_t first,
                    int32_t n_rows) {
    const rp_batch_item item = {.tokens = tokens,
                                .n_tokens = n_rows,
                                .spans = rp_module_spans(run, 0, first + n_rows),
                                .n_spans = rp_pages_for(first + n_rows),
                                .cross_spans = heard_spans(tower, run),
                                .n_cross_spans = rp_pages_for(RP_SOUND_POSITIONS)};
    rp_runner_begin(run->runner, &item, 1);
}

void rp_tower_run_layer(const rp_tower *tower, rp_module_run *run, int32_t layer, int32_t n_rows) {
    finish_layer(run->runner, &tower->layers[layer], (rp_range){0, n_rows});
}

void rp_tower_listen(const rp_tower *tower, rp_module_run *run, int32_t layer) {
    const rp_batch_item item = {.n_tokens = RP_SOUND_POSITIONS,
                                .spans = heard_spans(tower, run),
                                .n_spans = rp_pages_for(RP_SOUND_POSITIONS)};
    rp_runner_begin(run->runner, &item, 1);
    rp_runner_run(run->runner, tower->layers[layer].listen, 0, RP_SOUND_POSITIONS);
}

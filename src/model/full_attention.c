#include "model/full_attention.h"

#include <string.h>

#include "kv/pages.h"

rp_attention_shape rp_tower_shape(const rp_tower_config *config, rp_attention_mask mask,
                                  float score_scale) {
    const int32_t size = config->hidden_size, value_column = mask == RP_CROSS ? 0 : size;
    return (rp_attention_shape){.n_heads = config->n_heads,
                                .n_kv_heads = config->n_heads,
                                .head_size = size / config->n_heads,
                                .key_column = value_column + size,
                                .value_column = value_column,
                                .mask = mask,
                                .is_one_segment = true,
                                .score_scale = score_scale};
}

rp_full_attention rp_full_attention_add(rp_module *module, const rp_tower_config *config,
                                        float score_scale, int32_t slice_rows) {
    rp_program *p = &module->program;
    const rp_attention_shape shape = rp_tower_shape(config, RP_BIDIRECTIONAL, score_scale);
    const rp_attention_op op = {.shape = rp_program_add_shape(p, &shape)};
    rp_full_attention out;
    out.heads = rp_program_add_buffer(p, 3 * config->hidden_size, slice_rows);
    out.attended = rp_program_add_buffer(p, config->hidden_size, slice_rows);
    out.queries = rp_program_add_buffer(p, config->hidden_size, 0);
    rp_program_add(p, (rp_op){RP_OP_STORE, out.heads, .attention = op});
    out.store = rp_program_end_stage(p);
    rp_program_add(p, (rp_op){RP_OP_ATTEND, out.heads, out.attended, .attention = op});
    out.attend = rp_program_end_stage(p);
    module->n_pages = rp_pages_for(module->most_rows);
    return out;
}

/* A piece's only slice leaves its queries where they are. */
static void move_queries(const rp_full_attention *attention, const rp_encoder *encoder,
                         rp_range slice, int32_t n_rows, bool is_back) {
    if (slice.end - slice.begin == n_rows) return;
    const size_t size = (size_t)encoder->model->config.tower.hidden_size * sizeof(float);
    const rp_rows heads = rp_encoder_rows(encoder, attention->heads);
    const rp_rows queries = rp_encoder_rows(encoder, attention->queries);
    for (int32_t row = slice.begin; row < slice.end; row++) {
        float *own = rp_row(&heads, row - slice.begin), *kept = rp_row(&queries, row);
        memcpy(is_back ? own : kept, is_back ? kept : own, size);
    }
}

void rp_full_attention_store(const rp_full_attention *attention, rp_encoder *encoder,
                             rp_range slice, int32_t n_rows) {
    const int32_t count = slice.end - slice.begin;
    rp_module_begin_step(&encoder->run, slice.begin, count);
    rp_encoder_run(encoder, attention->store, (rp_range){0, count});
    move_queries(attention, encoder, slice, n_rows, false);
}

/* A step's rows are the last of its sequence. Any slice may stand in for those, since nothing here
 * depends on a query's position. */
void rp_full_attention_attend(const rp_full_attention *attention, rp_encoder *encoder,
                              rp_range slice, int32_t n_rows) {
    const int32_t count = slice.end - slice.begin;
    move_queries(attention, encoder, slice, n_rows, true);
    rp_module_begin_step(&encoder->run, n_rows - count, count);
    rp_encoder_run(encoder, attention->attend, (rp_range){0, count});
}

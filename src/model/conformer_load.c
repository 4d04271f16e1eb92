/* A conformer layer's tensors, and its stages. */
#include "model/conformer.h"

typedef struct {
    rp_binder *binder;
    const rp_encoder_model *model;
    const char *prefix;
    int32_t size;
} layer_binder;

static const char *spelt(const layer_binder *b, rp_key name) {
    return b->model->config.is_gguf ? name.gguf : name.json;
}

static rp_status bind_gain(const layer_binder *b, rp_key name, const float **out) {
    return rp_module_bind_norm(b->binder, b->prefix, spelt(b, name), b->size, out, NULL);
}

static rp_status bind_clipped(const layer_binder *b, rp_key name, int32_t n_outputs,
                              int32_t n_inputs, rp_clipped *out) {
    return rp_clipped_bind(b->binder, b->model, b->prefix, spelt(b, name), n_outputs, n_inputs,
                           out);
}

static rp_status bind_half(const layer_binder *b, int index, rp_conformer_half *half) {
    static const struct {
        rp_key gain, up, down, output_gain;
    } names[] = {{{"feed_forward1.pre_layer_norm", "ffn_norm"},
                  {"feed_forward1.ffw_layer_1", "ffn_up"},
                  {"feed_forward1.ffw_layer_2", "ffn_down"},
                  {"feed_forward1.post_layer_norm", "ffn_post_norm"}},
                 {{"feed_forward2.pre_layer_norm", "ffn_norm_1"},
                  {"feed_forward2.ffw_layer_1", "ffn_up_1"},
                  {"feed_forward2.ffw_layer_2", "ffn_down_1"},
                  {"feed_forward2.post_layer_norm", "ffn_post_norm_1"}}};
    const int32_t inner = b->model->config.tower.feed_forward_size;
    RP_TRY(bind_gain(b, names[index].gain, &half->gain));
    RP_TRY(bind_clipped(b, names[index].up, inner, b->size, &half->up));
    RP_TRY(bind_clipped(b, names[index].down, b->size, inner, &half->down));
    RP_TRY(bind_gain(b, names[index].output_gain, &half->output_gain));
    rp_binder_scale_last(b->binder, b->model->config.conformer.residual_weight);
    return RP_OK;
}

static rp_status bind_attention(const layer_binder *b, rp_conformer_layer *l) {
    const int32_t size = b->size, head_size = size / b->model->config.tower.n_heads;
    const char *scales = spelt(b, RP_KEY("self_attn.per_dim_scale", "per_dim_scale.weight"));
    l->queries.linear.output = l->keys.linear.output = l->values.linear.output = RP_HEADS;
    RP_TRY(bind_gain(b, RP_KEY("norm_pre_attn", "attn_pre_norm"), &l->attention_gain));
    RP_TRY(bind_clipped(b, RP_KEY("self_attn.q_proj", "attn_q"), size, size, &l->queries));
    RP_TRY(bind_clipped(b, RP_KEY("self_attn.k_proj", "attn_k"), size, size, &l->keys));
    RP_TRY(bind_clipped(b, RP_KEY("self_attn.v_proj", "attn_v"), size, size, &l->values));
    RP_TRY(rp_bind_floats(b->binder, rp_join_name(b->prefix, scales, "").text, RP_SIZES(head_size),
                          0, &l->query_scales));
    RP_TRY(rp_module_bind_end(b->binder, b->prefix,
                              spelt(b, RP_KEY("self_attn.relative_k_proj", "attn_k_rel")),
                              RP_SIZES(size, size), false, &l->relative));
    RP_TRY(bind_clipped(b, RP_KEY("self_attn.post", "attn_out"), size, size, &l->attention_output));
    return bind_gain(b, RP_KEY("norm_post_attn", "attn_post_norm"), &l->attention_output_gain);
}

/* GGUF's conv_norm is not the checkpoint's conv_norm, but the norm that comes first. */
static rp_status bind_convolution(const layer_binder *b, rp_conformer_layer *l) {
    const int32_t size = b->size;
    const char *name = spelt(b, RP_KEY("lconv1d.depthwise_conv1d", "conv_dw"));
    rp_section taps = {.floats = &l->taps, .is_transposed = true};
    RP_TRY(bind_gain(b, RP_KEY("lconv1d.pre_layer_norm", "conv_norm"), &l->convolution_gain));
    RP_TRY(bind_clipped(b, RP_KEY("lconv1d.linear_start", "conv_pw1"), 2 * size, size, &l->start));
    RP_TRY(rp_binder_take(b->binder, rp_join_name(b->prefix, name, ".weight").text,
                          RP_SIZES(size, 1, b->model->config.conformer.n_taps), &taps));
    rp_bind_taken_floats(b->binder, taps);
    RP_TRY(bind_gain(b, RP_KEY("lconv1d.conv_norm", "norm_conv"), &l->convolved_gain));
    return bind_clipped(b, RP_KEY("lconv1d.linear_end", "conv_pw2"), size, size, &l->end);
}

rp_status rp_conformer_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                            rp_conformer_layer *layer) {
    const layer_binder b = {binder, model, prefix, model->config.tower.hidden_size};
    RP_TRY(bind_half(&b, 0, &layer->halves[0]));
    RP_TRY(bind_attention(&b, layer));
    RP_TRY(bind_convolution(&b, layer));
    RP_TRY(bind_half(&b, 1, &layer->halves[1]));
    return bind_gain(&b, RP_KEY("norm_out", "ln2"), &layer->last_gain);
}

/* Each input is clamped where it lies. */
static void add_stages(rp_module *module, const rp_conformer_buffers *b, rp_conformer_layer *l) {
    for (int i = 0; i < 2; i++) {
        rp_clipped_add(module, b->input, b->input, b->inner, &l->halves[i].up);
        rp_clipped_add(module, b->inner, b->inner, b->branch, &l->halves[i].down);
    }
    rp_clipped_add(module, b->input, b->input, b->queries, &l->queries);
    rp_clipped_add(module, b->input, b->input, b->keys, &l->keys);
    rp_clipped_add(module, b->input, b->input, b->values, &l->values);
    rp_clipped_add(module, b->input, b->input, b->branch, &l->attention_output);
    rp_clipped_add(module, b->input, b->input, b->pairs, &l->start);
    rp_clipped_add(module, b->input, b->input, b->branch, &l->end);
    l->find_relative = rp_module_add_linear(module, b->sinusoids, b->relative, &l->relative);
}

void rp_conformer_build(rp_encoder_model *model, rp_conformer_buffers *b,
                        rp_conformer_layer *layers) {
    const rp_tower_config *tower = &model->config.tower;
    const int32_t size = tower->hidden_size, window = model->config.conformer.window;
    rp_program *p = &model->module.program;
    b->residual = rp_program_add_buffer(p, size, 0);
    b->keys = rp_program_add_buffer(p, size, 0);
    b->values = rp_program_add_buffer(p, size, 0);
    b->gated = rp_program_add_buffer(p, size, 0);
    b->input = rp_program_add_buffer(p, size, RP_CONFORMER_SLICE);
    b->branch = rp_program_add_buffer(p, size, RP_CONFORMER_SLICE);
    b->queries = rp_program_add_buffer(p, size, RP_CONFORMER_SLICE);
    b->inner = rp_program_add_buffer(p, tower->feed_forward_size, RP_CONFORMER_SLICE);
    b->pairs = rp_program_add_buffer(p, 2 * size, RP_CONFORMER_SLICE);
    b->sinusoids = rp_program_add_buffer(p, size, window);
    b->relative = rp_program_add_buffer(p, size, window);
    b->query_factors = rp_program_add_buffer(p, size, 1);
    for (int32_t i = 0; i < tower->n_layers; i++) add_stages(&model->module, b, &layers[i]);
}

void rp_conformer_hash(const rp_conformer_layer *l, rp_hash *hash) {
    const rp_clipped *const products[] = {
        &l->halves[0].up, &l->halves[0].down, &l->halves[1].up,     &l->halves[1].down, &l->queries,
        &l->keys,         &l->values,         &l->attention_output, &l->start,          &l->end};
    for (size_t i = 0; i < RP_COUNT(products); i++) rp_clipped_hash(products[i], hash);
}

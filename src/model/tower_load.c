/* A tower's tensors. */
#include "model/tower.h"

const rp_tower_names rp_siglip_names = {.layers = "encoder.layers",
                                        .positions = "embeddings.position_embedding",
                                        .last_norm = "post_layernorm",
                                        .attention_norm = "layer_norm1",
                                        .feed_forward_norm = "layer_norm2",
                                        .queries = "self_attn.q_proj",
                                        .keys = "self_attn.k_proj",
                                        .values = "self_attn.v_proj",
                                        .output = "self_attn.out_proj",
                                        .up = "mlp.fc1",
                                        .down = "mlp.fc2",
                                        .gelu = RP_LINEAR_GELU_TANH,
                                        .keys_have_bias = true};

const rp_tower_names rp_whisper_names = {.layers = "layers",
                                         .positions = "embed_positions",
                                         .last_norm = "layer_norm",
                                         .attention_norm = "self_attn_layer_norm",
                                         .feed_forward_norm = "final_layer_norm",
                                         .queries = "self_attn.q_proj",
                                         .keys = "self_attn.k_proj",
                                         .values = "self_attn.v_proj",
                                         .output = "self_attn.out_proj",
                                         .up = "fc1",
                                         .down = "fc2",
                                         .gelu = RP_LINEAR_GELU_ERF};

const rp_tower_names rp_mmproj_names = {.layers = "blk",
                                        .positions = "position_embd",
                                        .last_norm = "post_ln",
                                        .attention_norm = "ln1",
                                        .feed_forward_norm = "ln2",
                                        .queries = "attn_q",
                                        .keys = "attn_k",
                                        .values = "attn_v",
                                        .all_heads = "attn_qkv",
                                        .output = "attn_out",
                                        .up = "ffn_up",
                                        .down = "ffn_down",
                                        .gelu = RP_LINEAR_GELU_TANH,
                                        .keys_have_bias = true};

static const rp_tensor *find_matrix(const rp_binder *b, const char *prefix, const char *name) {
    return name ? rp_checkpoint_find(b->checkpoint, rp_join_name(prefix, name, ".weight").text)
                : NULL;
}

static rp_status bind_heads(rp_binder *b, const rp_tower_names *names, const char *prefix,
                            int32_t size, rp_linear *heads) {
    if (names->queries && !find_matrix(b, prefix, names->all_heads)) {
        return rp_module_bind_linear(b, prefix,
                                     RP_NAMES(names->queries, names->values, names->keys),
                                     2 + names->keys_have_bias, RP_SIZES(size, size), heads);
    }
    static const size_t thirds[] = {0, 2, 1}; /* they are stored with the keys before the values */
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = heads};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = heads};
    for (size_t i = 0; i < RP_COUNT(thirds); i++) {
        rp_source rows = {
            .first_row = thirds[i] * (size_t)size, .n_rows = (size_t)size, .width = (size_t)size};
        RP_TRY(rp_binder_take_rows(b, rp_join_name(prefix, names->all_heads, ".weight").text,
                                   RP_SIZES(3 * size, size), rows, &matrix));
        rows.width = 1;
        RP_TRY(rp_binder_take_rows(b, rp_join_name(prefix, names->all_heads, ".bias").text,
                                   RP_SIZES(3 * size), rows, &bias));
    }
    rp_bind_matrix(b, bias, matrix, false);
    return RP_OK;
}

/* The first mmproj files of Gemma 3, Google's own among them, have the two names swapped. */
static rp_status bind_feed_forward(rp_binder *b, const rp_tower_names *names, const char *prefix,
                                   const rp_tower_config *config, rp_tower_layer *l) {
    const int32_t size = config->hidden_size, inner = config->feed_forward_size;
    const rp_tensor *down = find_matrix(b, prefix, names->down);
    const bool is_swapped =
        names == &rp_mmproj_names && down && down->shape[0] == inner && inner != size;
    l->up.mode = names->gelu;
    l->down.mode = RP_LINEAR_ADD;
    RP_TRY(
        rp_module_bind_norm(b, prefix, names->feed_forward_norm, size, &l->up.gain, &l->up.offset));
    RP_TRY(rp_module_bind_linear(b, prefix, RP_NAMES(is_swapped ? names->down : names->up), 1,
                                 RP_SIZES(inner, size), &l->up));
    return rp_module_bind_linear(b, prefix, RP_NAMES(is_swapped ? names->up : names->down), 1,
                                 RP_SIZES(size, inner), &l->down);
}

static rp_status bind_own(rp_binder *b, const rp_tower_names *names, const char *prefix,
                          const rp_tower_config *config, rp_tower_layer *l) {
    const int32_t size = config->hidden_size;
    l->heads.output = RP_HEADS;
    l->output.mode = RP_LINEAR_ADD;
    RP_TRY(rp_module_bind_norm(b, prefix, names->attention_norm, size, &l->heads.gain,
                               &l->heads.offset));
    RP_TRY(bind_heads(b, names, prefix, size, &l->heads));
    RP_TRY(rp_module_bind_linear(b, prefix, RP_NAMES(names->output), 1, RP_SIZES(size, size),
                                 &l->output));
    return bind_feed_forward(b, names, prefix, config, l);
}

static rp_status bind_cross(rp_binder *b, const char *prefix, int32_t size, rp_tower_layer *l) {
    const rp_sizes square = RP_SIZES(size, size);
    l->cross_queries.output = l->cross_heads.output = RP_HEADS;
    l->cross_output.mode = RP_LINEAR_ADD;
    RP_TRY(rp_module_bind_norm(b, prefix, "encoder_attn_layer_norm", size, &l->cross_queries.gain,
                               &l->cross_queries.offset));
    RP_TRY(rp_module_bind_linear(b, prefix, RP_NAMES("encoder_attn.q_proj"), 1, square,
                                 &l->cross_queries));
    RP_TRY(rp_module_bind_linear(b, prefix, RP_NAMES("encoder_attn.v_proj", "encoder_attn.k_proj"),
                                 1, square, &l->cross_heads));
    return rp_module_bind_linear(b, prefix, RP_NAMES("encoder_attn.out_proj"), 1, square,
                                 &l->cross_output);
}

rp_status rp_tower_bind(rp_binder *b, const rp_tower_names *names, const char *prefix,
                        rp_tower *t) {
    const int32_t size = t->config.hidden_size;
    RP_TRY(rp_bind_floats(b, rp_join_name(prefix, names->positions, ".weight").text,
                          RP_SIZES(t->config.n_positions, size), 0, &t->positions));
    for (int32_t i = 0; i < t->config.n_layers; i++) {
        const rp_joined_name layer = rp_layer_prefix(prefix, names->layers, i);
        RP_TRY(bind_own(b, names, layer.text, &t->config, &t->layers[i]));
        if (t->decodes) RP_TRY(bind_cross(b, layer.text, size, &t->layers[i]));
    }
    return rp_module_bind_norm(b, prefix, names->last_norm, size, &t->last_gain, &t->last_offset);
}

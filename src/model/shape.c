#include "model/shape.h"

#include <string.h>

void rp_shape_from_config(const rp_config *config, rp_shape *shape) {
    const rp_spec *spec = &config->spec;
    *shape = (rp_shape){
        .n_layers = spec->n_layers,
        .hidden_size = spec->hidden_size,
        .feed_forward_size = spec->layers[0].ffn.size,
        .vocabulary_size = spec->vocabulary_size,
        .n_heads = spec->n_heads,
        .n_kv_heads = spec->n_kv_heads,
        .head_size = spec->head_size,
        .norm_epsilon = spec->norm_epsilon,
        .gate = spec->gate,
        .scales_embeddings = spec->embedding_scale != 1,
    };
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) {
        const rp_attention_spec *from = &spec->attention[i];
        shape->attention[i].window = from->window;
        shape->attention[i].score_scale = from->score_scale;
        memcpy(shape->attention[i].rope_turns, from->rope_turns, sizeof from->rope_turns);
    }
}

#include "arch/spec.h"

#include <math.h>

#include "base/half.h"

int32_t rp_spec_window(const rp_spec *spec) {
    int32_t window = 0;
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) {
        if (spec->attention[i].window > window) window = spec->attention[i].window;
    }
    return window;
}

void rp_spec_hash(const rp_spec *spec, rp_hash *hash) {
    const bool scales_by_root =
        spec->embedding_scale != 1 && spec->embedding_scale == sqrtf((float)spec->hidden_size);
    const uint64_t numbers[] = {
        spec->n_layers,
        spec->hidden_size,
        spec->layers[0].ffn.size,
        spec->vocabulary_size,
        spec->n_heads,
        spec->n_kv_heads,
        spec->head_size,
        rp_float_bits(spec->norm_epsilon),
        spec->gate,
        scales_by_root,
    };
    for (size_t i = 0; i < RP_COUNT(numbers); i++) rp_hash_number(hash, numbers[i]);
    for (int kind = 0; kind < RP_MAX_ATTENTION_KINDS; kind++) {
        const rp_attention_spec *attention = &spec->attention[kind];
        rp_hash_number(hash, (uint64_t)attention->window);
        rp_hash_number(hash, rp_float_bits(attention->score_scale));
        rp_hash_bytes(hash, attention->rope_turns, (size_t)(spec->head_size / 2) * sizeof(double));
    }
    for (int32_t i = 0; i < spec->n_layers; i++) {
        rp_hash_number(hash, (uint64_t)spec->layers[i].attention);
    }
}

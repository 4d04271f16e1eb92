#include "arch/spec.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

int32_t rp_spec_window(const rp_spec *spec) {
    int32_t window = 0;
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) {
        if (spec->attention[i].window > window) window = spec->attention[i].window;
    }
    return window;
}

/* Adds nothing if the value is 0. */
static void hash_feature(rp_hash *hash, const char *name, int32_t place, uint64_t value) {
    if (value == 0) return;
    rp_hash_field(hash, name, strlen(name));
    rp_hash_number(hash, (uint64_t)place);
    rp_hash_number(hash, value);
}

static void hash_features(const rp_spec *spec, bool scales_by_root, rp_hash *hash) {
    if (spec->embedding_scale != 1 && !scales_by_root) {
        hash_feature(hash, "embedding_scale", 0, rp_float_bits(spec->embedding_scale));
    }
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) {
        const rp_attention_spec *kind = &spec->attention[i];
        hash_feature(hash, "rope_gain", i, rp_float_bits(kind->rope_gain));
        hash_feature(hash, "query_growth", i, rp_float_bits(kind->query_growth));
        hash_feature(hash, "query_period", i, (uint64_t)kind->query_period);
    }
    for (int32_t i = 0; i < spec->n_layers; i++) {
        const rp_ffn_spec *ffn = &spec->layers[i].ffn;
        hash_feature(hash, "ffn_size", i, (uint64_t)(ffn->size - spec->layers[0].ffn.size));
        hash_feature(hash, "n_experts", i, (uint64_t)ffn->n_experts);
        hash_feature(hash, "n_used", i, (uint64_t)ffn->n_used);
    }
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
    hash_features(spec, scales_by_root, hash);
}

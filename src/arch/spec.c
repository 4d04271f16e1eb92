#include "arch/spec.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

bool rp_spec_is_recurrent(const rp_spec *spec) {
    bool any = false;
    for (int32_t i = 0; i < spec->n_layers; i++)
        any |= rp_mixer_is_recurrent(spec->layers[i].mixer);
    return any;
}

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

static void hash_list(rp_hash *hash, const char *name, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) hash_feature(hash, name, (int32_t)i, numbers[i]);
}

static void hash_attention(const rp_spec *spec, int32_t i, rp_hash *hash) {
    const rp_attention_spec *kind = &spec->attention[i], *first = spec->attention;
    hash_feature(hash, "rope_gain", i, rp_float_bits(kind->rope_gain));
    hash_feature(hash, "query_growth", i, rp_float_bits(kind->query_growth));
    hash_feature(hash, "query_period", i, (uint64_t)kind->query_period);
    hash_feature(hash, "n_heads", i, (uint64_t)(kind->n_heads - first->n_heads));
    hash_feature(hash, "n_kv_heads", i, (uint64_t)(kind->n_kv_heads - first->n_kv_heads));
    hash_feature(hash, "head_size", i, (uint64_t)(kind->head_size - first->head_size));
    hash_feature(hash, "has_gate", i, kind->has_gate);
    hash_feature(hash, "values_from_keys", i, kind->values_from_keys);
}

static void hash_layer(const rp_spec *spec, int32_t i, rp_hash *hash) {
    const rp_ffn_spec *ffn = &spec->layers[i].ffn;
    hash_feature(hash, "ffn_size", i, (uint64_t)(ffn->size - spec->layers[0].ffn.size));
    hash_feature(hash, "n_experts", i, (uint64_t)ffn->n_experts);
    hash_feature(hash, "n_used", i, (uint64_t)ffn->n_used);
    hash_feature(hash, "mixer", i, spec->layers[i].mixer);
    hash_feature(hash, "ffn_kind", i, ffn->kind);
    hash_feature(hash, "is_sigmoid", i, ffn->router.is_sigmoid);
    hash_feature(hash, "router_scale", i, rp_float_bits(ffn->router.scale));
    hash_feature(hash, "router_epsilon", i, rp_float_bits(ffn->router.epsilon));
    hash_feature(hash, "shared_size", i, (uint64_t)ffn->shared_size);
    hash_feature(hash, "gates_shared", i, ffn->gates_shared);
    hash_feature(hash, "dense_size", i, (uint64_t)ffn->dense_size);
}

static void hash_recurrence(const rp_recurrence_spec *r, rp_hash *hash) {
    const uint64_t numbers[] = {r->n_taps,     r->n_heads,  r->n_key_heads,
                                r->value_size, r->key_size, rp_float_bits(r->norm_epsilon),
                                r->gate};
    hash_list(hash, "recurrence", numbers, RP_COUNT(numbers));
}

static void hash_streams_and_indexer(const rp_stream_spec *s, const rp_indexer_spec *x,
                                     rp_hash *hash) {
    const uint64_t streams[] = {s->count, s->rank};
    const uint64_t indexer[] = {x->n_heads, x->head_size, x->n_turned, x->block_size, x->n_chosen};
    hash_list(hash, "streams", streams, RP_COUNT(streams));
    hash_list(hash, "indexer", indexer, RP_COUNT(indexer));
}

static void hash_ngrams(const rp_ngram_spec *n, rp_hash *hash) {
    const uint64_t numbers[] = {n->layer,  n->longest,   n->heads_per_length, n->head_size,
                                n->n_taps, n->end_token, n->image_token};
    hash_list(hash, "ngrams", numbers, RP_COUNT(numbers));
    hash_list(hash, "ngram_multipliers", n->multipliers, RP_COUNT(n->multipliers));
    hash_list(hash, "ngram_first_rows", n->first_rows, RP_COUNT(n->first_rows));
    hash_list(hash, "ngram_n_rows", n->n_rows, RP_COUNT(n->n_rows));
}

static void hash_features(const rp_spec *spec, bool scales_by_root, rp_hash *hash) {
    if (spec->embedding_scale != 1 && !scales_by_root) {
        hash_feature(hash, "embedding_scale", 0, rp_float_bits(spec->embedding_scale));
    }
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) hash_attention(spec, i, hash);
    for (int32_t i = 0; i < spec->n_layers; i++) hash_layer(spec, i, hash);
    hash_recurrence(&spec->recurrence, hash);
    hash_streams_and_indexer(&spec->streams, &spec->indexer, hash);
    hash_ngrams(&spec->ngrams, hash);
    hash_feature(hash, "logit_cap", 0, rp_float_bits(spec->logit_cap));
    hash_feature(hash, "norms_values", 0, spec->norms_values);
    hash_feature(hash, "n_sharing_layers", 0, (uint64_t)spec->n_sharing_layers);
    hash_feature(hash, "layer_embeddings", 0, (uint64_t)spec->layer_embeddings.size);
    hash_feature(hash, "layer_embeddings", 1, (uint64_t)spec->layer_embeddings.media_token);
}

void rp_spec_hash(const rp_spec *spec, rp_hash *hash) {
    const bool scales_by_root =
        spec->embedding_scale != 1 && spec->embedding_scale == sqrtf((float)spec->hidden_size);
    const uint64_t numbers[] = {
        spec->n_layers,
        spec->hidden_size,
        spec->layers[0].ffn.size,
        spec->vocabulary_size,
        spec->attention[0].n_heads,
        spec->attention[0].n_kv_heads,
        spec->attention[0].head_size,
        rp_float_bits(spec->norm_epsilon),
        spec->gate,
        scales_by_root,
    };
    for (size_t i = 0; i < RP_COUNT(numbers); i++) rp_hash_number(hash, numbers[i]);
    for (int kind = 0; kind < RP_MAX_ATTENTION_KINDS; kind++) {
        const rp_attention_spec *attention = &spec->attention[kind];
        const int32_t n_pairs = rp_larger(attention->head_size, spec->attention[0].head_size) / 2;
        rp_hash_number(hash, (uint64_t)attention->window);
        rp_hash_number(hash, rp_float_bits(attention->score_scale));
        rp_hash_bytes(hash, attention->rope_turns, (size_t)n_pairs * sizeof(double));
    }
    for (int32_t i = 0; i < spec->n_layers; i++) {
        rp_hash_number(hash, (uint64_t)spec->layers[i].attention);
    }
    hash_features(spec, scales_by_root, hash);
}

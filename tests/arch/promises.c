#include "arch/promises.h"

#include <math.h>
#include <stdlib.h>

#include "arch/family.h"

static void check_size(int32_t size) {
    if (size < 1 || size > 1 << 24) abort();
}

static void check_attention(const rp_attention_spec *a) {
    check_size(a->n_heads);
    check_size(a->n_kv_heads);
    check_size(a->head_size);
    if (a->n_heads % a->n_kv_heads || a->head_size % 2 || a->head_size > RP_MAX_HEAD) abort();
    if (!isnormal(a->score_scale) || (a->query_growth != 0) != (a->query_period > 0)) abort();
    for (int32_t pair = 0; pair < a->head_size / 2; pair++) {
        if (!isfinite(a->rope_turns[pair])) abort();
    }
}

static void check_recurrence(const rp_spec *s, rp_mixer mixer) {
    const rp_recurrence_spec *r = &s->recurrence;
    check_size(r->n_heads * r->value_size);
    if (r->n_taps < 2 || r->n_taps > RP_MAX_TAPS || r->value_size % RP_STRIP) abort();
    if (mixer == RP_MIXER_SHORT_CONVOLUTION) {
        if (r->n_heads != 1 || r->value_size != s->hidden_size || r->n_key_heads) abort();
        return;
    }
    check_size(r->n_key_heads * r->key_size);
    if (r->n_heads % r->n_key_heads || r->key_size % RP_STRIP || r->key_size > RP_MAX_SCAN_KEYS)
        abort();
    if (!isnormal(r->norm_epsilon)) abort();
}

static void check_ffn(const rp_ffn_spec *ffn) {
    if (ffn->kind != RP_FFN_NONE) check_size(ffn->size);
    if (ffn->shared_size || ffn->gates_shared) check_size(ffn->shared_size);
    if (ffn->dense_size) check_size(ffn->dense_size);
    if (ffn->n_used > ffn->n_experts || (ffn->n_used > 0) != (ffn->n_experts > 0)) abort();
    if (ffn->router.is_sigmoid && !isnormal(ffn->router.scale)) abort();
}

static void check_indexer(const rp_spec *s) {
    const rp_indexer_spec *x = &s->indexer;
    if (x->n_heads > RP_MAX_INDEX_HEADS || x->head_size > RP_MAX_HEAD || x->head_size % RP_STRIP)
        abort();
    if (2 * x->n_turned > rp_smaller(x->head_size, s->attention[0].head_size)) abort();
    if (x->block_size < 2 || x->block_size > RP_MAX_TAPS || RP_TILE % x->block_size) abort();
    if (x->n_chosen < 1 || x->n_chosen > RP_MAX_INDEX_BUDGET || !rp_spec_is_recurrent(s)) abort();
}

static void check_streams(const rp_spec *s) {
    const rp_ngram_spec *n = &s->ngrams;
    check_size(rp_streams_width(s));
    check_size(s->streams.rank);
    if (s->streams.count > RP_MAX_STREAMS || s->hidden_size % RP_BLOCK) abort();
    if (n->longest == 0) return;
    check_size(rp_ngram_heads(n) * n->head_size);
    check_size(n->end_token + 1);
    check_size(n->image_token + 1);
    if (n->layer < 0 || n->layer >= s->n_layers || n->n_taps < 2 || n->n_taps > RP_MAX_TAPS)
        abort();
    if (n->longest > RP_MAX_NGRAM || rp_ngram_heads(n) > RP_MAX_NGRAM_HEADS) abort();
}

static void check_sharing(const rp_spec *s) {
    bool is_stored[RP_MAX_ATTENTION_KINDS] = {0};
    for (int32_t i = 0; i < s->n_layers; i++) {
        is_stored[s->layers[i].attention] |= !rp_shares_kv(s, i);
        if (!is_stored[s->layers[i].attention]) abort();
    }
}

static void check_layer_embeddings(const rp_spec *s) {
    const rp_layer_embedding_spec *own = &s->layer_embeddings;
    check_size(s->n_layers * own->size);
    if (own->size % RP_STRIP || own->media_token < 0 || own->media_token >= s->vocabulary_size)
        abort();
}

static void check_spec(const rp_spec *s, rp_mixer recurrence) {
    const int32_t sizes[] = {s->n_layers, s->hidden_size, s->vocabulary_size, s->n_attention_kinds};
    for (size_t i = 0; i < RP_COUNT(sizes); i++) check_size(sizes[i]);
    if (s->n_layers > RP_MAX_LAYERS || s->n_attention_kinds > RP_MAX_ATTENTION_KINDS) abort();
    if (!isnormal(s->norm_epsilon) || !isnormal(s->embedding_scale)) abort();
    for (int32_t i = 0; i < s->n_attention_kinds; i++) check_attention(&s->attention[i]);
    if (rp_spec_is_recurrent(s)) check_recurrence(s, recurrence);
    if (s->indexer.n_heads > 0) check_indexer(s);
    if (s->streams.count > 0 || s->ngrams.longest > 0) check_streams(s);
    bool has_mixer = false;
    for (const rp_layer_spec *layer = s->layers; layer < s->layers + s->n_layers; layer++) {
        if (layer->attention >= s->n_attention_kinds) abort();
        if (rp_mixer_is_recurrent(layer->mixer) && layer->mixer != recurrence) abort();
        has_mixer |= layer->mixer != RP_MIXER_NONE;
        check_ffn(&layer->ffn);
    }
    if (!has_mixer || (s->logit_cap != 0 && !isnormal(s->logit_cap))) abort();
    check_sharing(s);
    if (s->layer_embeddings.size != 0) check_layer_embeddings(s);
}

void check_config(const rp_config *c) {
    check_spec(&c->spec, c->family->recurrence);
    if (c->context_size < 1 || c->rotary_size < 2) abort();
    if (c->rotary_size > c->spec.attention[0].head_size) abort();
    for (int32_t i = 0; i < c->n_suppressed; i++) {
        const int32_t token = c->suppressed[i];
        if (token < 0 || token >= c->spec.vocabulary_size) abort();
    }
    for (int32_t i = 0; i < c->n_end_tokens; i++) {
        if (c->end_tokens[i] < 0 || c->end_tokens[i] >= c->spec.vocabulary_size) abort();
    }
}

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
    if (r->n_heads % r->n_key_heads || r->key_size % RP_STRIP || r->key_size > RP_MAX_HEAD) abort();
    if (!isnormal(r->norm_epsilon)) abort();
}

static void check_ffn(const rp_ffn_spec *ffn) {
    if (ffn->kind != RP_FFN_NONE) check_size(ffn->size);
    if (ffn->shared_size || ffn->gates_shared) check_size(ffn->shared_size);
    if (ffn->n_used > ffn->n_experts || (ffn->n_used > 0) != (ffn->n_experts > 0)) abort();
    if (ffn->router.is_sigmoid && !isnormal(ffn->router.scale)) abort();
}

static void check_spec(const rp_spec *s, rp_mixer recurrence) {
    const int32_t sizes[] = {s->n_layers, s->hidden_size, s->vocabulary_size, s->n_attention_kinds};
    for (size_t i = 0; i < RP_COUNT(sizes); i++) check_size(sizes[i]);
    if (s->n_layers > RP_MAX_LAYERS || s->n_attention_kinds > RP_MAX_ATTENTION_KINDS) abort();
    if (!isnormal(s->norm_epsilon) || !isnormal(s->embedding_scale)) abort();
    for (int32_t i = 0; i < s->n_attention_kinds; i++) check_attention(&s->attention[i]);
    if (rp_spec_is_recurrent(s)) check_recurrence(s, recurrence);
    bool has_mixer = false;
    for (const rp_layer_spec *layer = s->layers; layer < s->layers + s->n_layers; layer++) {
        if (layer->attention >= s->n_attention_kinds) abort();
        if (rp_mixer_is_recurrent(layer->mixer) && layer->mixer != recurrence) abort();
        has_mixer |= layer->mixer != RP_MIXER_NONE;
        check_ffn(&layer->ffn);
    }
    if (!has_mixer) abort();
}

void check_config(const rp_config *c) {
    check_spec(&c->spec, c->family->recurrence);
    if (c->context_size < 1 || c->rotary_size < 2) abort();
    if (c->rotary_size > c->spec.attention[0].head_size) abort();
    for (int32_t i = 0; i < c->n_end_tokens; i++) {
        if (c->end_tokens[i] < 0 || c->end_tokens[i] >= c->spec.vocabulary_size) abort();
    }
}

#include "arch/promises.h"

#include <math.h>
#include <stdlib.h>

static void check_size(int32_t size) {
    if (size < 1 || size > 1 << 24) abort();
}

static void check_spec(const rp_spec *s) {
    const int32_t sizes[] = {s->n_layers, s->hidden_size, s->vocabulary_size,
                             s->n_heads,  s->n_kv_heads,  s->head_size};
    for (size_t i = 0; i < RP_COUNT(sizes); i++) check_size(sizes[i]);
    if (s->n_heads % s->n_kv_heads || s->head_size % 2 || s->head_size > RP_MAX_HEAD) abort();
    if (s->n_layers > RP_MAX_LAYERS || s->n_attention_kinds > RP_MAX_ATTENTION_KINDS) abort();
    if (!isnormal(s->norm_epsilon) || !isnormal(s->embedding_scale)) abort();
    for (int32_t i = 0; i < s->n_attention_kinds; i++) {
        const rp_attention_spec *kind = &s->attention[i];
        if (!isnormal(kind->score_scale)) abort();
        if ((kind->query_growth != 0) != (kind->query_period > 0)) abort();
        for (int32_t pair = 0; pair < s->head_size / 2; pair++) {
            if (!isfinite(kind->rope_turns[pair])) abort();
        }
    }
    for (int32_t i = 0; i < s->n_layers; i++) {
        const rp_ffn_spec *ffn = &s->layers[i].ffn;
        check_size(ffn->size);
        if (s->layers[i].attention >= s->n_attention_kinds) abort();
        if (ffn->n_used > ffn->n_experts || (ffn->n_used > 0) != (ffn->n_experts > 0)) abort();
    }
}

void check_config(const rp_config *c) {
    check_spec(&c->spec);
    if (c->context_size < 1 || c->rotary_size < 2 || c->rotary_size > c->spec.head_size) abort();
    for (int32_t i = 0; i < c->n_end_tokens; i++) {
        if (c->end_tokens[i] < 0 || c->end_tokens[i] >= c->spec.vocabulary_size) abort();
    }
}

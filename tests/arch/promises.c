#include "arch/promises.h"

#include <math.h>
#include <stdlib.h>

void check_config(const rp_config *c) {
    const int32_t sizes[] = {c->n_layers, c->hidden_size, c->feed_forward_size, c->vocabulary_size,
                             c->n_heads,  c->n_kv_heads,  c->head_size};
    for (size_t i = 0; i < RP_COUNT(sizes); i++) {
        if (sizes[i] < 1 || sizes[i] > 1 << 24) abort();
    }
    if (c->n_heads % c->n_kv_heads || c->head_size % 2 || c->context_size < 1) abort();
    if (!isnormal(c->norm_epsilon) || !isnormal(c->rope.theta)) abort();
    if ((c->rope.type != RP_ROPE_DEFAULT) != (c->rope.factor > 0)) abort();
    if (c->window > 0 && (c->n_layers > RP_MAX_TYPED_LAYERS || !isnormal(c->window_rope.theta)))
        abort();
    for (int32_t i = 0; i < c->n_end_tokens; i++) {
        if (c->end_tokens[i] < 0 || c->end_tokens[i] >= c->vocabulary_size) abort();
    }
}

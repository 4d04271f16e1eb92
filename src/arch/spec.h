/* arch/spec.h: a decoder as data. It has no tensors and no device, and may be copied.
 *
 * A family makes it from a model's settings. Together with the weights it decides the logits, so
 * its hash is part of the fingerprint. Every norm is an RMS norm. */
#ifndef RP_ARCH_SPEC_H
#define RP_ARCH_SPEC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"
#include "kernel/kernel.h"

enum { RP_MAX_LAYERS = 512, RP_MAX_ATTENTION_KINDS = 2, RP_MAX_ROPE_PAIRS = RP_MAX_HEAD / 2 };

/* One way of attending, which any number of layers share. */
typedef struct {
    int32_t window; /* how many tokens a query sees, its own included; or 0 for all */
    float score_scale;
    /* RoPE turns values i and i + head_size / 2 of each query and key as a pair, by this many whole
     * turns for each position. Layers without RoPE have zeros. */
    double rope_turns[RP_MAX_ROPE_PAIRS];
    /* If not 0, it multiplies those pairs of each query and key whose turns are not 0. */
    float rope_gain;
    /* If not 0, a query is multiplied by 1 + growth * ln(1 + floor(position / period)). */
    float query_growth;
    int32_t query_period;
} rp_attention_spec;

/* A gated feed-forward network, down(gate(x) * up(x)); or a mixture of experts, which are such
 * networks. A token takes the experts with the highest logits from the layer's router, and weights
 * them by a softmax over those logits. */
typedef struct {
    int32_t size;              /* of the inner activations */
    int32_t n_experts, n_used; /* both 0 without experts */
} rp_ffn_spec;

typedef struct {
    int32_t attention; /* an index into the spec's `attention` */
    rp_ffn_spec ffn;
} rp_layer_spec;

/* Sizes are positive and at most 2^24, n_heads is a multiple of n_kv_heads, head_size is even. */
typedef struct {
    int32_t n_layers, hidden_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size;
    float norm_epsilon;
    float embedding_scale; /* multiplies the embeddings of tokens */
    rp_gate gate;
    bool norms_heads;   /* each query and key goes through a norm before RoPE */
    bool norms_outputs; /* and so does what a layer adds to the residual */
    bool heads_bias, output_bias, ffn_bias;
    int32_t n_attention_kinds;
    rp_attention_spec attention[RP_MAX_ATTENTION_KINDS]; /* zeros follow the last */
    rp_layer_spec layers[RP_MAX_LAYERS];
} rp_spec;

/* The sliding window of the layers that have one, or 0. */
int32_t rp_spec_window(const rp_spec *spec);

/* Adds all that the packed weights do not show. A feature that a model lacks adds nothing, so a new
 * feature leaves the fingerprints of other models as they are. */
void rp_spec_hash(const rp_spec *spec, rp_hash *hash);

#endif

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

/* One way of attending, which any number of layers share. n_heads is a multiple of n_kv_heads, and
 * head_size is even. */
typedef struct {
    int32_t n_heads, n_kv_heads, head_size;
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
    bool has_gate; /* each value of the output is multiplied by the sigmoid of a gate of its own */
    bool values_from_keys; /* the projection of the keys, before their norm, makes the values too */
} rp_attention_spec;

/* What carries information between the tokens in a layer. The last three are recurrent: they keep a
 * state of a fixed size, and no keys and values. A model has only one of those. */
typedef enum {
    RP_MIXER_ATTENTION,
    RP_MIXER_NONE,
    RP_MIXER_DELTA_NET,
    RP_MIXER_MAMBA2,
    RP_MIXER_SHORT_CONVOLUTION,
} rp_mixer;

/* What the recurrent layers have in common; backend/recurrence.h says what they compute. Mamba-2's
 * groups are its key heads, and its state size is their size. The short convolution has one head of
 * hidden_size values, and no key heads. */
typedef struct {
    int32_t n_taps;               /* of the convolution, from 2 to RP_MAX_TAPS */
    int32_t n_heads, n_key_heads; /* the first is a multiple of the second */
    int32_t value_size, key_size; /* multiples of RP_STRIP; keys up to RP_MAX_SCAN_KEYS */
    float norm_epsilon;           /* of the norm on the heads' output */
    bool has_bias;                /* on the convolution */
    rp_output_gate gate;
} rp_recurrence_spec;

typedef enum {
    RP_FFN_GATED,        /* down(gate(x) * up(x)) */
    RP_FFN_RELU_SQUARED, /* down(max(up(x), 0)^2) */
    RP_FFN_NONE,
} rp_ffn_kind;

/* A token takes the experts with the highest scores. With {0}, a score is the router's logit, and
 * the weights are a softmax over the chosen logits. */
typedef struct {
    /* A score is the logit's sigmoid instead, plus the expert's bias if it has one. A weight is
     * then scale * sigmoid / (the sum of the chosen sigmoids + epsilon). */
    bool is_sigmoid, has_bias;
    float scale, epsilon;
} rp_router_spec;

/* A feed-forward network, or a mixture of experts, which are such networks. */
typedef struct {
    rp_ffn_kind kind;
    int32_t size;              /* of the inner activations */
    int32_t n_experts, n_used; /* both 0 without experts, and so is all below */
    rp_router_spec router;
    int32_t shared_size; /* if not 0, every token also takes a shared expert of this size */
    bool gates_shared;   /* its weight is the sigmoid of a logit of its own, and not 1 */
    /* If not 0, a dense network of this size runs beside the experts. It and they have norms of
     * their own on both sides, the router has one too, and each expert's weight has a scale. */
    int32_t dense_size;
} rp_ffn_spec;

/* The mixer and then the feed-forward each read the residual through a norm, and add to it. */
typedef struct {
    rp_mixer mixer;
    int32_t attention; /* an index into the spec's `attention`, or 0 with another mixer */
    rp_ffn_spec ffn;
} rp_layer_spec;

/* Several residual streams in the place of one; backend/streams.h says what they compute. They
 * take the place of the blocks' norms and of the final one. hidden_size is a multiple of RP_BLOCK.
 */
typedef struct {
    int32_t count; /* from 2 to RP_MAX_STREAMS */
    int32_t rank;  /* of the gates by which a block mixes them */
} rp_stream_spec;

/* Makes all attention sparse. The fields are those of backend/indexer.h. */
typedef struct {
    int32_t n_heads, head_size, n_turned, block_size, n_chosen;
} rp_indexer_spec;

enum { RP_MAX_INDEX_BUDGET = 1 << 16, RP_MAX_NGRAM = 8, RP_MAX_NGRAM_HEADS = 64 };

/* Before one layer, the streams take in an embedding of the n-grams that end with the token. Each
 * length from 2 on has some heads. An n-gram's hash is the exclusive or of id * multiplier over its
 * tokens, and a head takes the table's row first_row + hash % n_rows. */
typedef struct {
    int32_t layer;
    int32_t longest, heads_per_length, head_size;
    int32_t n_taps;      /* of a convolution, which lie `longest` tokens apart */
    int32_t end_token;   /* stands for the tokens before an end token, or before the start */
    int32_t image_token; /* stands for those of an encoder */
    /* Safetensors hold these as tensors, so they are zeros until the weights are loaded. The first
     * multiplier is for the last token. */
    uint64_t multipliers[RP_MAX_NGRAM], first_rows[RP_MAX_NGRAM_HEADS], n_rows[RP_MAX_NGRAM_HEADS];
} rp_ngram_spec;

/* Each layer takes in an embedding of its own: see model/layer_embeddings.h. */
typedef struct {
    int32_t size;        /* a multiple of RP_STRIP */
    int32_t media_token; /* stands for those of an encoder */
} rp_layer_embedding_spec;

/* The sizes that are in use are positive and at most 2^24. Some layer has a mixer. */
typedef struct {
    int32_t n_layers, hidden_size, vocabulary_size;
    float norm_epsilon;
    float embedding_scale; /* multiplies the embeddings of tokens */
    float logit_cap;       /* if not 0, a logit x becomes cap * tanh(x / cap) */
    rp_gate gate;
    bool norms_heads;   /* each query and key goes through a norm before RoPE */
    bool norms_outputs; /* and so does what a layer adds to the residual */
    bool norms_values;  /* and each value, with no gain */
    bool scales_layers; /* each layer ends by multiplying the residual by a weight */
    bool has_sinks;     /* each head's softmax has one more logit, which goes with no value */
    bool heads_bias, output_bias, ffn_bias;
    bool experts_bias; /* on the router too */
    /* So many of the last layers store no KV. Each reads that of the last layer of its kind that
     * does, and there is one. */
    int32_t n_sharing_layers;
    int32_t n_attention_kinds;
    rp_attention_spec attention[RP_MAX_ATTENTION_KINDS]; /* zeros follow the last */
    rp_recurrence_spec recurrence;                       /* {0} without recurrent layers */
    /* Each is {0} in a model without it. The last two need recurrent layers, and n-grams need
     * streams too. */
    rp_stream_spec streams;
    rp_indexer_spec indexer;
    rp_ngram_spec ngrams;
    rp_layer_embedding_spec layer_embeddings; /* or {0} */
    rp_layer_spec layers[RP_MAX_LAYERS];
} rp_spec;

/* Of all streams together. */
static inline int32_t rp_streams_width(const rp_spec *spec) {
    return spec->streams.count * spec->hidden_size;
}

static inline int32_t rp_ngram_heads(const rp_ngram_spec *ngrams) {
    return (ngrams->longest - 1) * ngrams->heads_per_length;
}

static inline bool rp_shares_kv(const rp_spec *spec, int32_t layer) {
    return layer >= spec->n_layers - spec->n_sharing_layers;
}

static inline bool rp_mixer_is_recurrent(rp_mixer mixer) {
    return mixer != RP_MIXER_ATTENTION && mixer != RP_MIXER_NONE;
}

/* Whether any layer is recurrent. */
bool rp_spec_is_recurrent(const rp_spec *spec);

/* The sliding window of the layers that have one, or 0. */
int32_t rp_spec_window(const rp_spec *spec);

/* Adds all that the packed weights do not show. A feature that a model lacks adds nothing, so a new
 * feature leaves the fingerprints of other models as they are. */
void rp_spec_hash(const rp_spec *spec, rp_hash *hash);

#endif

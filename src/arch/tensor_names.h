/* arch/tensor_names.h: what safetensors and GGUF files call a decoder's tensors. */
#ifndef RP_ARCH_TENSOR_NAMES_H
#define RP_ARCH_TENSOR_NAMES_H

#include <stdbool.h>

/* A fused role is one tensor with the rows of the roles that follow it, one after another. */
typedef enum {
    RP_ROLE_NONE,
    /* Outside the layers. */
    RP_ROLE_EMBEDDINGS,
    RP_ROLE_FINAL_NORM,

    RP_ROLE_MIXER_NORM,
    RP_ROLE_FUSED_QKV,
    RP_ROLE_QUERY, /* with an attention gate, each head's query is followed by its gate */
    RP_ROLE_KEY,
    RP_ROLE_VALUE,
    RP_ROLE_QUERY_NORM,
    RP_ROLE_KEY_NORM,
    RP_ROLE_SINKS,
    RP_ROLE_OUTPUT,
    RP_ROLE_OUTPUT_NORM,

    /* Of recurrent layers. */
    RP_ROLE_RECURRENT_INPUT, /* all inputs of Mamba-2 or of a short convolution */
    RP_ROLE_FUSED_DELTA_QKV_GATE,
    RP_ROLE_DELTA_QKV,
    RP_ROLE_DELTA_GATE,
    RP_ROLE_FUSED_BETA_ALPHA,
    RP_ROLE_BETA,
    RP_ROLE_ALPHA,
    /* As the two fused roles above, but with all rows for one key head, then for the next. */
    RP_ROLE_INTERLEAVED_DELTA_QKV_GATE,
    RP_ROLE_INTERLEAVED_BETA_ALPHA,
    RP_ROLE_CONVOLUTION,
    RP_ROLE_STEP_BIAS,
    RP_ROLE_DECAY_RATE, /* safetensors hold ln(-rate), and a GGUF the rate */
    RP_ROLE_SKIP,
    RP_ROLE_RECURRENT_NORM,
    RP_ROLE_RECURRENT_OUTPUT,

    RP_ROLE_FFN_NORM,
    RP_ROLE_FUSED_GATE_UP,
    RP_ROLE_GATE,
    RP_ROLE_UP,
    RP_ROLE_DOWN,
    RP_ROLE_DOWN_NORM,

    RP_ROLE_ROUTER,
    RP_ROLE_ROUTER_BIAS,
    RP_ROLE_FUSED_EXPERT_GATE_UP,
    RP_ROLE_EXPERT_GATE,
    RP_ROLE_EXPERT_UP,
    RP_ROLE_EXPERT_DOWN,
    RP_ROLE_SHARED_ROUTER, /* one row, for the shared expert's weight */
    RP_ROLE_FUSED_SHARED_GATE_UP,
    RP_ROLE_SHARED_GATE,
    RP_ROLE_SHARED_UP,
    RP_ROLE_SHARED_DOWN,

    /* Of experts beside a dense network. */
    RP_ROLE_DENSE_DOWN_NORM,
    RP_ROLE_ROUTER_NORM,
    RP_ROLE_EXPERT_SCALES,
    RP_ROLE_EXPERTS_NORM,
    RP_ROLE_EXPERTS_DOWN_NORM,

    RP_ROLE_LAYER_SCALE,
    /* Of the embeddings for each layer. The first three are outside the layers. */
    RP_ROLE_LAYER_TABLE,
    RP_ROLE_LAYER_PROJECTION,
    RP_ROLE_LAYER_PROJECTION_NORM,
    RP_ROLE_LAYER_INPUT_GATE,
    RP_ROLE_LAYER_INPUT_UP,
    RP_ROLE_LAYER_INPUT_NORM,

    /* With several residual streams, for the mixer, the feed-forward and the output head. */
    RP_ROLE_FUSED_MIXER_STREAMS_DOWN,
    RP_ROLE_MIXER_STREAMS_DOWN,
    RP_ROLE_MIXER_STREAMS_WEIGHTS,
    RP_ROLE_MIXER_STREAMS_UP,
    RP_ROLE_FUSED_FFN_STREAMS_DOWN,
    RP_ROLE_FFN_STREAMS_DOWN,
    RP_ROLE_FFN_STREAMS_WEIGHTS,
    RP_ROLE_FFN_STREAMS_UP,
    RP_ROLE_FINAL_STREAMS_DOWN,
    RP_ROLE_FINAL_STREAMS_UP,

    RP_ROLE_FUSED_INDEX_QK,
    RP_ROLE_INDEX_QUERY,
    RP_ROLE_INDEX_KEY,
    RP_ROLE_INDEX_QUERY_NORM,
    RP_ROLE_INDEX_KEY_NORM,

    RP_ROLE_NGRAM_TABLE,
    RP_ROLE_NGRAM_SHARD, /* some of the table's rows; # is the shard's number */
    RP_ROLE_NGRAM_MULTIPLIERS,
    RP_ROLE_NGRAM_FIRST_ROWS,
    RP_ROLE_NGRAM_ROW_COUNTS,
    RP_ROLE_NGRAM_KEY,
    RP_ROLE_NGRAM_VALUE,
    RP_ROLE_NGRAM_KEY_NORM,
    RP_ROLE_NGRAM_QUERY_NORM,
    RP_ROLE_NGRAM_OUTPUT_NORM,
    RP_ROLE_NGRAM_CONVOLUTION,
} rp_tensor_role;

/* Names stand between the layer's number and ".weight" or ".bias". One that ends in $ is whole
 * without ".weight". In an expert's name, # is its number; without one, the tensor stacks all
 * experts.
 *
 * A NULL leaves the usual name. Where checkpoints differ, a role has a rule for each of its names.
 * A list of rules ends with {0}. */
typedef struct {
    rp_tensor_role role;
    const char *safetensors, *gguf;
} rp_tensor_rule;

/* The role's name number `index` in `rules`, which may be NULL; or NULL if they give no more. */
const char *rp_tensor_name_in(const rp_tensor_rule *rules, rp_tensor_role role, bool is_gguf,
                              int index);

/* The names of Llama, and of the first family that had each later role. */
extern const rp_tensor_rule rp_usual_tensors[];

#endif

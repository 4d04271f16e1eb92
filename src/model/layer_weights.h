/* model/layer_weights.h: the weights of one of a decoder's layers.
 *
 * They are packed in this order: the mixer, the feed-forward, any scale, and the gains of
 * attention's queries and keys. A linear layer is its norm's gain, its bias and its matrix. Gains
 * and biases are there only if the family has them. */
#ifndef RP_MODEL_LAYER_WEIGHTS_H
#define RP_MODEL_LAYER_WEIGHTS_H

#include "model/residual.h"

typedef struct {
    /* A mixer lies between these two. `input` has the gain of its norm. */
    rp_linear input, output;
    rp_attention_layer attention;
    rp_recurrent_layer recurrent;
    /* The columns that decide how a state decays and how much a token writes. They are few, and an
     * error in them lasts, so they keep 16 bits. They share the gain of `input`. */
    rp_linear decays;
    /* Of sparse attention: the indexer's queries and then its key, and their gains. */
    rp_linear index;
    rp_attention_layer index_gains;
    /* With several residual streams, these take the place of the gains on the blocks' inputs. */
    rp_mixing_weights before_mixer, before_ffn;

    rp_linear gate_up, down;
    /* With experts, these take the place of gate_up and down. The router has the norm's gain and a
     * matrix of 16 bits. The lists have an entry for each expert, with no gain, and then one for a
     * shared expert. Both are in one allocation, which the caller frees. */
    rp_linear router, *gate_ups, *downs;
    const float *router_bias;
    /* With experts beside gate_up and down: the first gate_up has the gain of their own norm. The
     * last two are the gains on the experts' result, and on its sum with the dense one. */
    const float *expert_scales, *experts_output_gain, *sum_gain;

    const float *scale; /* one value, by which the layer multiplies the residual; or NULL */
} rp_layer_weights;

/* For the binder's layer. */
rp_status rp_layer_bind(rp_role_binder *binder, rp_layer_weights *out);

#endif

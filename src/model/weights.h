/* model/weights.h: the decoder's weights, and the tensors that they come from.
 *
 * They are packed in this order: the embeddings; for each layer its four linear layers and the
 * gains of its queries and keys; then the output head. A linear layer is its norm's gain, its bias
 * and its matrix. Gains and biases are there only if the family has them. In place of its last
 * two linear layers, a layer with experts has its router, and then two matrices for each expert. */
#ifndef RP_MODEL_WEIGHTS_H
#define RP_MODEL_WEIGHTS_H

#include "arch/config.h"
#include "model/binding.h"

typedef struct {
    rp_linear qkv, output, gate_up, down;
    rp_attention_layer attention;
    /* With experts, these take the place of gate_up and down. The router has the norm's gain and a
     * matrix of 16 bits. The others have one entry for each expert, with no gain and one layout. */
    rp_linear router, *gate_ups, *downs;
} rp_layer_weights;

typedef struct {
    rp_embeddings embeddings;
    rp_layer_weights *layers;
    int32_t n_layers;
    rp_linear head;
} rp_weights;

/* Checks that the checkpoint has exactly the tensors that the configuration calls for, and lays
 * out `weights`, with no data yet. The caller frees both results, on failure too. */
rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err);
void rp_weights_free(rp_weights *weights);

#endif

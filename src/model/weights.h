/* model/weights.h: the decoder's weights, and the tensors that they come from.
 *
 * They are packed in this order: the embeddings; for each layer its four linear layers and the
 * gains of its queries and keys; then the output head. A linear layer is its norm's gain, its bias
 * and its matrix. Gains and biases are there only if the family has them. */
#ifndef RP_MODEL_WEIGHTS_H
#define RP_MODEL_WEIGHTS_H

#include "format/config.h"
#include "model/binding.h"

typedef enum { RP_QKV, RP_OUTPUT, RP_GATE_UP, RP_DOWN, RP_LAYER_LINEARS } rp_layer_linear;

typedef struct {
    rp_embeddings embeddings;
    rp_linear *linears;            /* RP_LAYER_LINEARS for each layer, then the head */
    rp_attention_layer *attention; /* one for each layer */
} rp_weights;

/* Checks that the checkpoint has exactly the tensors that the configuration calls for, and lays
 * out `weights`, with no data yet. The caller frees both results, on failure too. */
rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err);
void rp_weights_free(rp_weights *weights);

#endif

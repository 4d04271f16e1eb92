/* model/weights.h: the decoder's weights, and the tensors that they come from. They are packed in
 * this order: the embeddings, any embeddings for each layer, the layers, any n-gram embedding, and
 * the output head. */
#ifndef RP_MODEL_WEIGHTS_H
#define RP_MODEL_WEIGHTS_H

#include "model/layer_embeddings.h"
#include "model/layer_weights.h"
#include "model/ngrams.h"

typedef struct {
    rp_embeddings embeddings;
    rp_layer_embedding_weights layer_embeddings;
    rp_layer_weights *layers;
    int32_t n_layers;
    rp_ngram_weights ngrams;
    rp_mixing_weights before_head;
    rp_linear head;
} rp_weights;

/* Checks that the checkpoint has exactly the tensors that the configuration calls for, and lays
 * out `weights`, with no data yet. The caller frees both results, on failure too. */
rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err);
void rp_weights_free(rp_weights *weights);

#endif

/* model/layer_embeddings.h: per-layer embeddings, of which each layer takes in its own part.
 *
 * A token's row of the table has a part for each layer, and so has a projection of its usual
 * embedding. A layer's input is (table * sqrt(size) + norm(projection / sqrt(hidden_size))) /
 * sqrt(2). At its end the layer adds norm(up(GELU(gate(residual)) * input)) to the residual. The
 * host reads the table's rows in place (in_place.h) before the layers run. */
#ifndef RP_MODEL_LAYER_EMBEDDINGS_H
#define RP_MODEL_LAYER_EMBEDDINGS_H

#include "backend/runner.h"
#include "model/residual.h"

typedef struct {
    rp_linear gate, up;
} rp_embedding_intake;

typedef struct {
    const rp_tensor *table;
    rp_linear projection;
    const float *gain;
    rp_embedding_intake *layers; /* the caller frees it */
} rp_layer_embedding_weights;

/* Binds nothing if the model has no such embeddings. Their matrices read no norm, so they must come
 * before all that do: see balance.h. */
rp_status rp_layer_embeddings_bind(rp_role_binder *binder, rp_layer_embedding_weights *out);

typedef struct {
    const rp_spec *spec;
    const rp_layer_embedding_weights *weights;
    int32_t inputs, gates; /* buffers; the first has the parts of all layers */
} rp_layer_embedding_program;

/* Adds the buffers, and the operations that complete `inputs` once the residual has the tokens'
 * embeddings. The spec and the weights must outlive the result. */
rp_layer_embedding_program rp_layer_embeddings_begin(const rp_layer_embedding_weights *weights,
                                                     const rp_residual *residual);

/* Adds the operations at the end of a layer. */
void rp_layer_embeddings_add(const rp_layer_embedding_program *embeddings, int32_t layer,
                             const rp_residual *residual);

/* Reads the table's rows for the step that the runner has begun with these items. */
void rp_layer_embeddings_look_up(const rp_layer_embedding_program *embeddings, rp_runner *runner,
                                 const rp_batch_item *items, int32_t n_items);

#endif

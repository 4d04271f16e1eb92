/* model/binding.h: which tensors of a checkpoint make which part of the packed weights.
 *
 * The packed weights are the sections below, one after another, each padded to RP_SECTION_ALIGN:
 * the embeddings; for each layer its four linear layers and the gains of its queries and keys; then
 * the output head. A linear layer is its norm's gain, its bias and its matrix.
 * Gains and biases are there only if the family has them. */
#ifndef RP_MODEL_BINDING_H
#define RP_MODEL_BINDING_H

#include "backend/backend.h"
#include "format/checkpoint.h"
#include "format/config.h"

enum { RP_SECTION_ALIGN = 64, RP_MAX_SOURCES = 3 };

typedef enum { RP_QKV, RP_OUTPUT, RP_GATE_UP, RP_DOWN, RP_LAYER_LINEARS } rp_layer_linear;

typedef struct {
    rp_embeddings embeddings;
    rp_linear *linears;            /* RP_LAYER_LINEARS for each layer, then the head */
    rp_attention_layer *attention; /* one for each layer */
} rp_weights;

typedef enum {
    RP_SECTION_EMBEDDINGS,
    RP_SECTION_GAIN,
    RP_SECTION_BIAS,
    RP_SECTION_MATRIX
} rp_section_kind;

typedef struct {
    rp_section_kind kind;
    rp_linear *linear;  /* of a bias or a matrix */
    const float **gain; /* of a gain: where it is used */
    float addend;       /* for each of a gain's values */
    /* Their rows make the columns: one source after another, or for a gate in alternating runs. */
    const rp_tensor *sources[RP_MAX_SOURCES];
    int n_sources;
    /* If not 0, the first two sources have heads of this size, with rows i and i + size / 2 stored
     * as 2i and 2i + 1. */
    int32_t paired_head;
    uint64_t offset, size;
} rp_section;

typedef struct {
    rp_section *sections;
    size_t n_sections;
    rp_matrix_format embedding_format;
    rp_weight_format format; /* RP_WEIGHTS_AUTO only if the layers' matrices differ */
    uint64_t size;
} rp_binding;

/* Checks that the checkpoint has exactly the tensors that the configuration calls for, and lays
 * out `weights`, with no data yet. The caller frees both results, on failure too. */
rp_status rp_binding_create(const rp_config *config, const rp_checkpoint *checkpoint,
                            const rp_backend *backend, rp_binding *binding, rp_weights *weights,
                            rp_error *err);
void rp_binding_free(rp_binding *binding);
void rp_weights_free(rp_weights *weights);

/* Points the weights into their packed bytes. */
void rp_binding_attach(const rp_binding *binding, const uint8_t *packed, rp_weights *weights);

#endif

/* model/decoder.h: a decoder's spec and its weights as a program. */
#ifndef RP_MODEL_DECODER_H
#define RP_MODEL_DECODER_H

#include "arch/spec.h"
#include "backend/program.h"
#include "model/weights.h"

typedef struct {
    rp_program program;
    rp_ngram_program ngrams; /* if the model has them, they come before the layers */
    rp_layer_embedding_program layer_embeddings; /* or {0} */
    rp_stage layers; /* from a step's tokens to the rows that need logits */
    rp_stage head;   /* from up to logit_rows of those rows to `logits` */
    int32_t logits;  /* a buffer */
} rp_decoder;

/* The spec and the weights must outlive the result, whose program the caller frees. */
void rp_decoder_build(const rp_spec *spec, const rp_weights *weights, int32_t logit_rows,
                      rp_decoder *out);

#endif

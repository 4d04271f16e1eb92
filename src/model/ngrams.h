/* model/ngrams.h: the n-gram embedding that one layer adds to the residual streams.
 *
 * A step first finds each token's predecessors. They may lie before its chunk, so they are kept in
 * the recurrent state, by a convolution whose channels each pass on one tap. The host then reads
 * their rows from the table (ngram_table.h), and the layers run. */
#ifndef RP_MODEL_NGRAMS_H
#define RP_MODEL_NGRAMS_H

#include "backend/runner.h"
#include "model/ngram_table.h"
#include "model/residual.h"

typedef struct {
    rp_ngram_tensors table; /* the caller frees its parts */
    rp_linear projection;   /* to a key for each stream, and then one value */
    const float *key_gain, *query_gain, *output_gain, *taps;
} rp_ngram_weights;

/* Binds nothing if the model has no such layer. */
rp_status rp_ngrams_bind(rp_role_binder *binder, rp_ngram_weights *out);

typedef struct {
    rp_stage recall;                                /* from `codes` to `recent` */
    int32_t codes, recent, embeddings, projections; /* buffers */
} rp_ngram_program;

/* Adds the buffers, and the program's first stage. */
rp_ngram_program rp_ngrams_begin(const rp_spec *spec, rp_program *program);

/* Adds the operations that take the embeddings into the streams. */
void rp_ngrams_add(const rp_ngram_program *ngrams, const rp_ngram_weights *weights,
                   const rp_residual *residual);

/* Fills in the embeddings for the step that the runner has begun with these items. */
void rp_ngrams_embed(const rp_ngram_program *ngrams, const rp_ngram_table *table, rp_runner *runner,
                     const rp_batch_item *items, int32_t n_items);

#endif

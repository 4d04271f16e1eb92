/* tokenizer/cuts.h: words for a model whose splitter makes none.
 *
 * SentencePiece's models merge over a whole text. But a merge across two characters makes a token
 * in which they stand side by side, so where no token holds the pair, the text can be cut without
 * changing an id. That gives short words, which are quick to merge and can be remembered. */
#ifndef RP_TOKENIZER_CUTS_H
#define RP_TOKENIZER_CUTS_H

#include "tokenizer/bpe.h"
#include "tokenizer/splitter.h"

typedef struct {
    /* A bit for the hash of each pair; a collision only loses a cut. NULL if nothing may be cut. */
    uint64_t *pairs;
    size_t mask;
    const rp_vocabulary *needs_known; /* if set, both characters must be tokens of it */
} rp_cuts;

/* `cuts` starts as {0}, and borrows the vocabulary. */
rp_status rp_cuts_load(rp_cuts *cuts, const rp_bpe *bpe, const rp_vocabulary *vocabulary,
                       rp_error *err);
void rp_cuts_free(rp_cuts *cuts);

/* Hands the parts of a word to the sink. `cuts->pairs` is not NULL. */
void rp_cuts_apply(const rp_cuts *cuts, const char *word, size_t size, rp_word_sink *sink,
                   void *context);

#endif

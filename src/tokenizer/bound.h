/* tokenizer/bound.h: the fewest tokens that a text can have, found without tokenizing it.
 *
 * No token covers more bytes than the longest one has. But some bytes never reach a token: a
 * normalizer may shorten the text, a splitter may drop parts of it, an added token may swallow the
 * spaces around it, and the vocabulary may lack a byte. So each byte value has a weight, which is
 * the least that it adds to the tokens' total size, and is 0 wherever there is doubt. */
#ifndef RP_TOKENIZER_BOUND_H
#define RP_TOKENIZER_BOUND_H

#include "tokenizer/added.h"
#include "tokenizer/bpe.h"
#include "tokenizer/splitter.h"

typedef struct {
    uint8_t weights[256];
    size_t token_weight; /* the most that one token covers */
} rp_token_bound;

/* For a word as it reaches BPE. */
void rp_bound_for_words(rp_token_bound *bound, const rp_bpe *bpe, const rp_vocabulary *vocabulary);

/* Turns a bound for words into one for text that has yet to pass these stages. */
void rp_bound_for_text(rp_token_bound *bound, const rp_bpe *bpe, const rp_added *added,
                       const rp_normalizer *normalizer, const rp_splitter *splitter);

size_t rp_bound_apply(const rp_token_bound *bound, const char *text, size_t size);

#endif

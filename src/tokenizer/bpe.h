/* tokenizer/bpe.h: the "model" of tokenizer.json, which turns one word into tokens.
 * A word starts as its bytes or, in a model such as SentencePiece's, as its characters. */
#ifndef RP_TOKENIZER_BPE_H
#define RP_TOKENIZER_BPE_H

#include "tokenizer/merges.h"

typedef struct {
    rp_merges merges;
    /* -1 where the vocabulary lacks the byte. In a model of characters these are the tokens such as
     * "<0x0A>", for the bytes of a character that it lacks. */
    int32_t byte_ids[256];
    int32_t ascii_ids[128]; /* only in a model of characters */
    bool covers_all;        /* every text has tokens */
    int32_t unknown_id;     /* stands for what has none; if -1, that is dropped */
    bool fuse_unknown;      /* one for a whole run */
    bool ignore_merges;     /* a word that is a token is taken whole */
} rp_bpe;

/* Refuses any other kind of model. It needs no vocabulary, so that it can speak first. */
rp_status rp_bpe_check(const rp_json *model, rp_error *err);

/* Loads all but the merges, once the control tokens are marked. `bpe` starts as {0}. */
rp_status rp_bpe_load(rp_bpe *bpe, const rp_json *model, const rp_vocabulary *vocabulary,
                      rp_error *err);
void rp_bpe_free(rp_bpe *bpe);

/* The state for one text. It remembers where in `out` recent words are, to copy their tokens when
 * they come again, so nothing may leave `out` between begin and end. */
typedef struct {
    const rp_bpe *bpe;
    const rp_vocabulary *vocabulary;
    rp_tokens *out; /* its `failed` reports a lack of memory */
    struct rp_recent_word *recent;
    size_t recent_mask;
} rp_bpe_encoder;

void rp_bpe_begin(rp_bpe_encoder *encoder, const rp_bpe *bpe, const rp_vocabulary *vocabulary,
                  size_t text_size, rp_tokens *out);
void rp_bpe_word(rp_bpe_encoder *encoder, const char *word, size_t size);
void rp_bpe_end(rp_bpe_encoder *encoder);

#endif

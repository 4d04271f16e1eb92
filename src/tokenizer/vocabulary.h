/* tokenizer/vocabulary.h: each token's bytes, by id and by content.
 *
 * A byte-level model spells a token's bytes in an alphabet of 256 printable characters. Only this
 * file knows that alphabet; the rest of the tokenizer works on the bytes. A token that is not
 * spelled in it is `literal`: it stands for its own UTF-8, and merging never produces it.
 *
 * In a model of characters, such as SentencePiece's, a token's bytes here are its spelling, and
 * only the tokens that were added to the model are literal. */
#ifndef RP_TOKENIZER_VOCABULARY_H
#define RP_TOKENIZER_VOCABULARY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "tokenizer/lists.h"

enum { RP_MAX_TOKEN_SIZE = 0xFFFF };

typedef struct {
    uint32_t offset;
    uint16_t size; /* 0 for an id that has no token */
    bool literal, control;
} rp_token_entry;

/* Starts as {0}, but for the first two, and must be freed on failure too. */
typedef struct {
    bool of_characters;
    bool allows_repeats; /* of tokens with the same bytes, the first is found */
    rp_buffer bytes;
    rp_token_entry *entries; /* by id */
    int32_t size;            /* one more than the highest id */
    int32_t next_added;      /* the id for the next added token that is new */
    uint32_t *slots;         /* a hash table of id + 1, under some bits of the hash */
    size_t slot_mask;
} rp_vocabulary;

/* Makes room for `n_tokens` tokens with ids below `n_ids`. */
rp_status rp_vocabulary_create(rp_vocabulary *vocabulary, size_t n_tokens, size_t n_ids,
                               rp_error *err);

/* These enter a token by its bytes, and by its spelling. */
rp_status rp_vocabulary_put(rp_vocabulary *vocabulary, int32_t id, const char *bytes, size_t size,
                            bool literal, rp_error *err);
rp_status rp_vocabulary_put_spelled(rp_vocabulary *vocabulary, int32_t id, const char *text,
                                    size_t size, rp_error *err);

/* Creates it with the tokens of the lists, and room for `n_added` calls of rp_vocabulary_add. */
rp_status rp_vocabulary_load(rp_vocabulary *vocabulary, const rp_lists *lists, size_t n_added,
                             rp_error *err);
void rp_vocabulary_free(rp_vocabulary *vocabulary);

/* Gives an added token the id that the `tokenizers` package gives it: that of the token which is
 * spelled so, or else the next one. */
rp_status rp_vocabulary_add(rp_vocabulary *vocabulary, const char *text, size_t size, int32_t *id,
                            rp_error *err);

/* The id, or -1. */
int32_t rp_vocabulary_find(const rp_vocabulary *vocabulary, const char *bytes, size_t size,
                           bool literal);

/* The same for a token that any text may give: neither literal nor a control token. */
int32_t rp_vocabulary_find_ordinary(const rp_vocabulary *vocabulary, const char *bytes,
                                    size_t size);

/* The id of a token as the file spells it. The bytes are appended to `bytes`; if that fails,
 * the result is -1. */
int32_t rp_vocabulary_find_spelled(const rp_vocabulary *vocabulary, const char *text, size_t size,
                                   rp_buffer *bytes);

#endif

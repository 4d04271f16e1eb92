/* tokenizer/added.h: the "added_tokens" of tokenizer.json, which are found in a text before it
 * is split: the leftmost first, and there the longest. */
#ifndef RP_TOKENIZER_ADDED_H
#define RP_TOKENIZER_ADDED_H

#include "tokenizer/normalizer.h"
#include "tokenizer/vocabulary.h"

/* This bounds the work at each byte of a text. */
enum { RP_MAX_ADDED_SIZE = 1024 };

typedef struct {
    struct rp_added_token *tokens; /* sorted by text */
    size_t count;
    bool starts[256];   /* whether any token starts with this byte */
    size_t longest;     /* in bytes */
    bool strips_spaces; /* some token swallows the spaces beside it */
} rp_added_set;

typedef struct {
    rp_added_set raw;        /* looked for in the text as it came */
    rp_added_set normalized; /* then these, in the normal form of what is left */
} rp_added;

/* Enters the tokens of `list`, NULL or an array, into the vocabulary, and marks its control tokens.
 * `added` starts as {0} and must be freed on failure too. */
rp_status rp_added_load(rp_added *added, const rp_json *list, const rp_normalizer *normalizer,
                        rp_vocabulary *vocabulary, rp_error *err);

/* The same for tokens that the vocabulary has already. They are matched as they are. */
rp_status rp_added_from_ids(rp_added *added, const rp_tokens *ids, const rp_vocabulary *vocabulary,
                            rp_error *err);

/* Has each of those tokens whose id is at least `first` take the white space after it. */
void rp_added_strip_after(rp_added *added, int32_t first);
void rp_added_free(rp_added *added);

/* Starts as {.set = set, .text = text}. */
typedef struct {
    const rp_added_set *set;
    rp_marked_text text;
    size_t at;         /* where the search goes on */
    size_t done;       /* the text before this has been handed out or stripped */
    size_t spaces_end; /* of the last run of spaces that was stripped */
} rp_added_scan;

/* Returns the next token's id, with the text that precedes it in *before, which may be empty.
 * At the end it returns -1, with the rest of the text. */
int32_t rp_added_next(rp_added_scan *scan, rp_marked_text *before);

#endif

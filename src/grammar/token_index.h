/* grammar/token_index.h: a vocabulary, arranged for finding the tokens that a grammar
 * allows. It never changes, so any thread may read it.
 *
 * Most tokens are plain: a few whole characters that stand in a JSON string as they are. Inside
 * such a string, no rule but that string's bears on them, or on any other token without a quote. */
#ifndef RP_GRAMMAR_TOKEN_INDEX_H
#define RP_GRAMMAR_TOKEN_INDEX_H

#include "grammar/grammar.h"

struct rp_tokenizer;

/* The most characters of a plain token, and bytes of any token that counts as text. */
enum { RP_MAX_PLAIN_LENGTH = 24, RP_MAX_TEXT_TOKEN_SIZE = 255 };

typedef struct {
    int32_t token;  /* that ends here, or -1 */
    uint32_t after; /* the next node that is not below this one */
    uint8_t depth;  /* bytes before its own */
    uint8_t byte;
} rp_trie_node;

/* In preorder. Tokens with the same bytes have a node each. */
typedef struct {
    rp_trie_node *nodes;
    size_t count;
} rp_token_trie;

/* A set of tokens is n_words words, with a bit for each. */
typedef struct {
    const struct rp_tokenizer *tokenizer;
    int32_t size;
    size_t n_words;
    uint64_t *ends;
    uint64_t *text;         /* all that have bytes, but for control tokens and end tokens */
    uint64_t *plain;        /* RP_MAX_PLAIN_LENGTH + 1 sets: those of at most so many characters */
    uint64_t *quoted;       /* the text that holds a quote */
    uint64_t *closing;      /* the plain tokens that hold any of RP_PLAIN_CLOSERS */
    uint64_t *numeric;      /* the text that starts with a digit, a point or an exponent's letter */
    uint64_t *after_number; /* the end tokens, and the text that does not start with a digit */
    rp_token_trie plain_trie, quoted_trie, other_trie; /* each text token is in one of them */
    rp_token_trie closing_trie;                        /* these are in the first as well */
    bool has_byte[256];                                /* as a token of its own */
} rp_token_index;

/* `size` is that of the model's logits. End tokens outside it are left out. */
rp_status rp_token_index_create(const struct rp_tokenizer *tokenizer, int32_t size,
                                const int32_t *ends, size_t n_ends, rp_token_index **out,
                                rp_error *err);
void rp_token_index_free(rp_token_index **index);

/* Fails unless the tokens can spell a way on from every state of the grammar. */
rp_status rp_token_index_check(const rp_token_index *index, const rp_grammar *grammar,
                               rp_error *err);

static inline bool rp_token_set_has(const uint64_t *set, int32_t token) {
    return set[token / 64] >> token % 64 & 1;
}

static inline void rp_token_set_add(uint64_t *set, int32_t token) {
    set[token / 64] |= UINT64_C(1) << token % 64;
}

#endif

/* sample/prompt_lookup.h: guesses a reply's next tokens from what followed the same tokens before,
 * and says how likely each guess is.
 *
 *   ... in a village of La Mancha ... ... in a village|
 *                    ^ source; 3 are matched           of La Mancha ...   is the draft
 *
 * A hash table has the latest place of each run of 1, 2, 4 ... and `ngram` tokens. Of those places,
 * and the one that is being copied already, the one with the longest match is the source. Each
 * token of the reply tests the guess for it, whether that was used or not, so a lookup learns for
 * free how far to trust a match of each length.
 *
 * Each token takes constant time, and 8 to 16 bytes. A lookup starts as {0}, and belongs to one
 * sequence that only grows. One thread at a time. */
#ifndef RP_SAMPLE_PROMPT_LOOKUP_H
#define RP_SAMPLE_PROMPT_LOOKUP_H

#include "sample/hit_rate.h"

enum { RP_MAX_DRAFT_TOKENS = 31, RP_MAX_DRAFT_NGRAM = 16, RP_MATCH_CLASSES = 7 };

typedef struct {
    int32_t *places; /* [1 << bits]: the index after a run, or 0 */
    int32_t bits, n_indexed;
    int32_t n_seen;
    int32_t source, matched; /* the tokens before `source` match the last `matched` seen ones */
    rp_hit_rate classes[RP_MATCH_CLASSES];
} rp_prompt_lookup;

typedef struct {
    int32_t count;
    int32_t tokens[1 + RP_MAX_DRAFT_TOKENS]; /* the sequence's last token, then the guesses */
    float chances[RP_MAX_DRAFT_TOKENS];      /* that a guess and all before it are right */
} rp_draft;

/* Guesses at most `most` tokens after tokens[0, n_tokens), which is not empty. `ngram` is at least
 * 1, and the same in each call. It guesses nothing if memory runs out. */
void rp_prompt_lookup_guess(rp_prompt_lookup *lookup, const int32_t *tokens, int32_t n_tokens,
                            int32_t ngram, int32_t most, rp_draft *out);

/* Leaves it as {0}. */
void rp_prompt_lookup_free(rp_prompt_lookup *lookup);

#endif

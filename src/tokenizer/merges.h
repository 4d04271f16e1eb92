/* tokenizer/merges.h: the ranked merges of a BPE model, and their application to a word.
 * This works on ids alone, whatever the first symbols were: bytes, or characters. */
#ifndef RP_TOKENIZER_MERGES_H
#define RP_TOKENIZER_MERGES_H

#include "tokenizer/vocabulary.h"

typedef struct {
    uint64_t *slots; /* a hash table of (left id, right id, rank + 1) */
    size_t slot_mask;
    int32_t *results; /* by rank; -1 where several tokens share the rank */
    uint64_t *shared; /* for those, a table of (left id, right id, result + 1) */
    size_t shared_mask;
} rp_merges;

/* A merge that would make a control token is left out, so mark those first.
 * `merges` starts as {0} and must be freed on failure too. */
rp_status rp_merges_load(rp_merges *merges, const rp_lists *lists, const rp_vocabulary *vocabulary,
                         rp_error *err);

typedef struct {
    double score; /* not NaN */
    int32_t id;
} rp_scored_id;

/* The same by SentencePiece's rule: any two tokens merge if together they spell one of `tokens`,
 * and a higher score comes first. It sorts `tokens`. */
rp_status rp_merges_from_scores(rp_merges *merges, rp_scored_id *tokens, size_t count,
                                const rp_vocabulary *vocabulary, rp_error *err);
void rp_merges_free(rp_merges *merges);

/* Merges ids[0, *count) in place: always the pair of lowest rank, and of those the leftmost.
 * Takes n log n time. Returns false if memory ran out. *count must be below 2^31. */
bool rp_merges_apply(const rp_merges *merges, int32_t *ids, size_t *count);

#endif

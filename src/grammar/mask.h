/* grammar/mask.h: the tokens whose bytes can follow the threads of level 0.
 *
 * Outside strings few bytes can come next, so a walk of the tries ends soon. Inside a string or
 * free text, most tokens stay there. Those are a set that is known beforehand, or is found once
 * and kept, and only the rest are tried. What is kept never changes a result. */
#ifndef RP_GRAMMAR_MASK_H
#define RP_GRAMMAR_MASK_H

#include "grammar/threads.h"

enum { RP_KEPT_SETS = 8 };

typedef struct {
    int32_t kind, rule, state, length;
} rp_set_key;

/* Starts as {0}, and serves one grammar and one index. */
typedef struct {
    struct {
        rp_set_key key;
        uint64_t used_at;
        uint64_t *tokens;
    } sets[RP_KEPT_SETS];
    uint64_t clock;
} rp_kept_sets;

void rp_kept_sets_free(rp_kept_sets *kept);

/* Sets the mask. If that takes too much work, which only a very ambiguous grammar does, it has
 * only tokens of one byte. A lack of memory shows in the threads. */
void rp_mask_find(rp_threads *threads, const rp_token_index *index, rp_kept_sets *kept,
                  uint64_t *mask);

#endif

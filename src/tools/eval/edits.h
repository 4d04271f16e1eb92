/* tools/eval/edits.h: the prompts that are cut from the text, and their edited forms.
 *
 *   text      ... [ lead ][       body       ][ continuation ] ...
 *   prompt   [clock line][       body       ]                     `depth` tokens
 *
 * The lead supplies passages to insert, and is where a rolling prompt starts out. Every edit leaves
 * the body's end alone, so the same continuation follows and is scored. */
#ifndef RP_TOOLS_EVAL_EDITS_H
#define RP_TOOLS_EVAL_EDITS_H

#include "base/buffer.h"
#include "cli/options.h"

typedef struct {
    rp_tokens text;
    rp_tokens clock, later_clock; /* shorter than half the depth; with BOS, if the model has one */
    int32_t depth;
    int32_t n_scored;
    int32_t n_samples;
    int32_t most_turns; /* that any prompt rolls for; may be 0 */
    uint64_t seed;
} rp_corpus;

/* What one edit inserts, deletes or replaces, and what one turn rolls by. */
static inline int32_t rp_passage_tokens(int32_t depth) {
    return depth / 16;
}

/* No edited prompt and its continuation have more tokens. */
int32_t rp_corpus_longest(const rp_corpus *corpus);

/* The shortest text in which no two samples score the same token. The calls below need that. */
int64_t rp_corpus_tokens_needed(const rp_corpus *corpus);

/* These two replace the contents of `out` with a prompt and the n_scored tokens that follow it. */

/* The sample's prompt as it stood `turns` turns ago: its body lies that many passages earlier. */
void rp_corpus_prompt(const rp_corpus *corpus, int32_t sample, int32_t turns, rp_tokens *out);

/* The present prompt after the edit. RP_EDIT_NONE and RP_EDIT_ROLLING leave it as it is. */
void rp_corpus_edit(const rp_corpus *corpus, int32_t sample, rp_edit edit, rp_tokens *out);

/* A number below `bound` that depends only on the seed, the sample and the item, which is below
 * 128. It needs no text. */
int32_t rp_corpus_draw(const rp_corpus *corpus, int32_t sample, int32_t item, int32_t bound);

void rp_corpus_free(rp_corpus *corpus);

#endif

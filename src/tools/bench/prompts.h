/* tools/bench/prompts.h: runs of token ids that no cache has seen. */
#ifndef RP_TOOLS_BENCH_PROMPTS_H
#define RP_TOOLS_BENCH_PROMPTS_H

#include "base/buffer.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    rp_tokens ordinary; /* the ids to draw from, shuffled */
    rp_tokens text;     /* the user's; or empty */
    uint64_t random;
    size_t n_runs;
} rp_prompts;

/* With no tokenizer, ids come from a range that every vocabulary has. `text` may be empty; if it is
 * not, it needs the tokenizer. The caller frees *out, on failure too. */
rp_status rp_prompts_open(const rp_tokenizer *tokenizer, const rp_buffer *text, uint64_t seed,
                          rp_prompts *out, rp_error *err);
void rp_prompts_free(rp_prompts *prompts);

/* Appends `count` >= 2 tokens. No two runs start with the same token until the vocabulary is used
 * up, and the second token is random. The rest is random too, or else the text, which repeats if it
 * must, at the place that the run has in `out`. Failure shows in out->failed. */
void rp_prompts_extend(rp_prompts *prompts, int32_t count, rp_tokens *out);

#endif

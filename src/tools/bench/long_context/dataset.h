/* tools/bench/long_context/dataset.h: one long text, cut to size, and questions on it.
 *
 * Prompts are text, since OpenVINO Model Server takes no token ids. */
#ifndef RP_TOOLS_BENCH_LONG_CONTEXT_DATASET_H
#define RP_TOOLS_BENCH_LONG_CONTEXT_DATASET_H

#include "base/buffer.h"
#include "cli/options.h"
#include "tokenizer/tokenizer.h"

/* The most tokens of a context that another one can share with it by chance. */
enum { RP_LABEL_TOKENS = 12 };

typedef struct {
    const rp_tokenizer *tokenizer;
    const char *const *questions; /* NULL if they ask for planted facts, one for each */
    size_t n_questions;
    rp_tokens text;
    uint64_t seed;
} rp_dataset;

/* The user's questions, or else those that suit the text. They last as long as `options`. */
size_t rp_dataset_questions(const rp_options *options, const char *const **out);

/* An empty `text` means the book. The tokenizer must outlive *out, which the caller frees, on
 * failure too. */
rp_status rp_dataset_open(const rp_options *options, const rp_tokenizer *tokenizer,
                          const rp_buffer *text, uint64_t seed, rp_dataset *out, rp_error *err);
void rp_dataset_free(rp_dataset *dataset);

/* Makes *out a context of about `n_tokens`, and a question. The context starts with a label that
 * the seed and the size decide, so that no other size or run warms it. Questions have their number
 * first, so each number makes a new one, though the wordings come round again.
 * Planted facts stand in the middles of equal parts of the context, and count towards its size. */
rp_status rp_dataset_prompt(const rp_dataset *dataset, int32_t n_tokens, size_t question,
                            rp_buffer *out, rp_error *err);

/* The number that answers the question. The dataset must have planted facts. */
int32_t rp_dataset_answer(const rp_dataset *dataset, size_t question);

/* Appends the load's requests at the first size, in the format that the options name. */
rp_status rp_dataset_write(const rp_dataset *dataset, const rp_options *options, rp_buffer *out,
                           rp_error *err);

#endif

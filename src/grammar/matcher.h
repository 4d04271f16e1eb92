/* grammar/matcher.h: keeps one reply to its grammar. What it allows depends on the grammar
 * and the reply's tokens alone. One thread at a time. */
#ifndef RP_GRAMMAR_MATCHER_H
#define RP_GRAMMAR_MATCHER_H

#include "grammar/token_index.h"
#include "sample/prompt_lookup.h"
#include "sample/sampler.h"

typedef struct rp_matcher rp_matcher;

/* The grammar has passed rp_token_index_check, and both outlive the matcher. With `ignore_end`,
 * end tokens are never allowed. */
rp_status rp_matcher_create(const rp_grammar *grammar, const rp_token_index *index, bool ignore_end,
                            rp_matcher **out, rp_error *err);
void rp_matcher_free(rp_matcher **matcher);

/* About the memory of one matcher, for a budget. A schema that leaves thousands of readings of
 * the reply open at once takes more. */
size_t rp_matcher_bytes(const rp_grammar *grammar, const rp_token_index *index);

/* The set of the tokens that may come next, which is not empty unless the reply is finished. It
 * lasts until the next call. NULL if memory runs out. */
const uint64_t *rp_matcher_mask(rp_matcher *matcher);

/* Draws the next token from the mask, without accepting it. A value that the model has finished is
 * ended rather than extended (endings.h). Returns -1 if memory runs out. */
int32_t rp_matcher_pick(rp_matcher *matcher, const rp_sampler *sampler, rp_sampler_space *space,
                        const float *logits);

/* Makes a token part of the reply. It is RP_INVALID if the grammar forbids it. A failure changes
 * nothing. */
rp_status rp_matcher_accept(rp_matcher *matcher, int32_t token, rp_error *err);

/* The reply may end here; it must end here; and it may end here, in free text. */
bool rp_matcher_is_complete(const rp_matcher *matcher);
bool rp_matcher_is_finished(const rp_matcher *matcher);
bool rp_matcher_is_free(const rp_matcher *matcher);

/* Cuts a draft before the first guess that is forbidden or would finish the reply. Then it adds
 * guesses for the text that the grammar forces, and for the next member in the order of the
 * schema, until there are `most`. */
void rp_matcher_shape_draft(rp_matcher *matcher, int32_t most, rp_draft *draft);

#endif

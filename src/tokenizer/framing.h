/* tokenizer/framing.h: the "post_processor" of tokenizer.json: the tokens that go before and
 * after a single text. Its other work, on offsets and pairs of texts, has no bearing on us. */
#ifndef RP_TOKENIZER_FRAMING_H
#define RP_TOKENIZER_FRAMING_H

#include "base/buffer.h"
#include "base/json.h"

typedef struct {
    rp_tokens before, after;
} rp_framing;

/* Ids must be below `n_ids`. `framing` starts as {0} and must be freed on failure too. */
rp_status rp_framing_load(rp_framing *framing, const rp_json *definition, int32_t n_ids,
                          rp_error *err);
void rp_framing_free(rp_framing *framing);

/* Frames the tokens from `start` on. Nothing goes before them if they start that way already. */
void rp_framing_apply(const rp_framing *framing, rp_tokens *tokens, size_t start);

#endif

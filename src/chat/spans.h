/* chat/spans.h: where each message lies among a prompt's bytes and tokens. */
#ifndef RP_CHAT_SPANS_H
#define RP_CHAT_SPANS_H

#include "chat/chat.h"
#include "jinja/value.h"

/* Wherever a message has a part in spelling `tag`, marks it in `plain` as no added token. */
void rp_disarm_spelling(rp_value text, const char *tag, size_t size, uint8_t *plain);

/* Makes prompt->message_ends from the marks of the rendered `text`. The prompt has its tokens and
 * n_messages already; its first `n_added` tokens are not in the text. `plain` is the mask that the
 * tokenizer was given. The ends never fall, and never pass the number of tokens. */
rp_status rp_prompt_find_ends(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                              const uint8_t *plain, size_t n_added, rp_error *err);

/* For a conversation that is to be pruned. If one of its messages is so large that it cannot fit
 * `limit` tokens by itself, the prompt is only counted, message by message, and that message is
 * never tokenized. Otherwise this leaves the prompt alone. */
rp_status rp_prompt_count_oversized(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                                    size_t limit, rp_error *err);

#endif

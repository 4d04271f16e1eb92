/* chat/prune.h: fits a conversation into the context by leaving its oldest turns out.
 *
 * The cut is a function of the conversation and the two limits, never of a cache, and the prompt is
 * the one that the remaining messages would give if they were sent alone, with the
 * documents of the others at their start. docs/long-contexts.md has the rules.
 * Any thread may call. */
#ifndef RP_CHAT_PRUNE_H
#define RP_CHAT_PRUNE_H

#include "chat/chat.h"

/* As rp_chat_render, but with the first cut that leaves room for a reply; out->cut tells which.
 * `max_tokens` is the reply's limit, or negative for none. If no cut leaves that room the deepest
 * is taken, so the prompt may still be longer than the context: the engine refuses it then. */
rp_status rp_chat_render_pruned(const rp_chat *chat, const rp_conversation *conversation,
                                int32_t context_size, int32_t max_tokens, rp_prompt *out,
                                rp_error *err);

#endif

/* chat/adapt.h: rewrites a conversation into one that its template can show. docs/tools.md has the
 * rules. Text keeps its marks, and only the markup that is added counts as the template's. */
#ifndef RP_CHAT_ADAPT_H
#define RP_CHAT_ADAPT_H

#include "chat/format.h"

/* Replaces `messages`, and perhaps `tools`, in the dict that rp_chat_add_conversation has filled.
 * A failure shows only in the heap's status. */
void rp_chat_adapt(const rp_chat_format *format, rp_heap *heap, rp_value variables);

/* Takes what the template made of those variables, and returns the prompt. */
rp_value rp_chat_finish(const rp_chat_format *format, rp_heap *heap, rp_value text);

bool rp_chat_thinking_is_off(rp_heap *heap, rp_value variables);

/* Adds the variables by which templates are told a degree of reasoning, but for those that the dict
 * has already. */
void rp_chat_set_degree(const rp_chat_format *format, rp_reasoning_degree degree, rp_heap *heap,
                        rp_value variables);

#endif

/* chat/messages.h: a conversation, turned into a template's variables. */
#ifndef RP_CHAT_MESSAGES_H
#define RP_CHAT_MESSAGES_H

#include "chat/chat.h"
#include "jinja/value.h"

/* The marks of rendered bytes. Message i, as it was sent, has RP_MARK_MESSAGE + i. */
enum { RP_MARK_TEMPLATE, RP_MARK_TOOLS, RP_MARK_VARIABLES, RP_MARK_MESSAGE };

/* Until a content is split into parts, one byte with this mark + i stands for attachment i. */
enum { RP_MARK_ATTACHMENT = 1 << 30 };

/* A dict's member, undefined if it is missing. The key that is set is borrowed. */
rp_value rp_member(rp_heap *heap, rp_value dict, const char *key);
void rp_set_member(rp_heap *heap, rp_value dict, const char *key, rp_value value);

bool rp_has_role(rp_heap *heap, rp_value message, const char *role);

/* The separator comes only between two texts that are not empty. */
rp_value rp_join_texts(rp_heap *heap, rp_value a, rp_value separator, rp_value b);

/* Replaces `old` wherever the template wrote all of it. Messages that spell it stay as they are. */
rp_value rp_replace_markup(rp_heap *heap, rp_value text, const char *old, const char *instead);

/* Gives each message its "reasoning_content" under the name "thinking" too. */
void rp_add_thinking(rp_heap *heap, rp_value messages);

/* Sets `messages`, `tools`, `add_generation_prompt` and the request's own variables in the dict.
 * They borrow from the conversation. A failure of the heap shows only in its status. */
rp_status rp_chat_add_conversation(const rp_conversation *conversation, rp_modality modality,
                                   rp_heap *heap, rp_value variables, rp_error *err);

#endif

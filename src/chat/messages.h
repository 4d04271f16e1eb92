/* chat/messages.h: a request's conversation, checked and turned into a template's variables. */
#ifndef RP_CHAT_MESSAGES_H
#define RP_CHAT_MESSAGES_H

#include "chat/chat.h"
#include "text/jinja/value.h"

/* The marks of rendered bytes. Message i, as it was sent, has RP_MARK_MESSAGE + i. */
enum { RP_MARK_TEMPLATE, RP_MARK_TOOLS, RP_MARK_VARIABLES, RP_MARK_MESSAGE };

/* Until a content is split into parts, one byte with this mark + i stands for attachment i. */
enum { RP_MARK_ATTACHMENT = 1 << 30 };

typedef enum {
    RP_ROLE_SYSTEM,
    RP_ROLE_USER,
    RP_ROLE_ASSISTANT,
    RP_ROLE_TOOL,
    RP_ROLE_UNKNOWN,
} rp_role;

rp_role rp_message_role(const rp_json *message);

/* How many documents those messages have. A document is a text part of a user message that has
 * "keep": true, and it outlasts its message when a conversation is pruned. */
int32_t rp_count_documents(const rp_json *messages, rp_message_range range);

/* The share of a message's text, by bytes, that is in documents: from 0 to 1. */
double rp_document_share(const rp_json *messages, int32_t index);

/* A dict's member, undefined if it is missing. The key that is set is borrowed. */
rp_value rp_member(rp_heap *heap, rp_value dict, const char *key);
void rp_set_member(rp_heap *heap, rp_value dict, const char *key, rp_value value);

/* The separator comes only between two texts that are not empty. */
rp_value rp_join_texts(rp_heap *heap, rp_value a, rp_value separator, rp_value b);

/* Sets `messages`, `tools`, `add_generation_prompt` and the request's own variables in the dict.
 * They borrow from the conversation's JSON. A failure of the heap shows only in its status. */
rp_status rp_chat_add_conversation(const rp_conversation *conversation, rp_sense sense,
                                   rp_heap *heap, rp_value variables, rp_error *err);

#endif

/* chat/harmony.h: gpt-oss's format, in which a reply is a series of messages on named channels.
 *
 *   <|start|>assistant<|channel|>analysis<|message|>REASONING<|end|>
 *   <|start|>assistant<|channel|>commentary<|message|>TEXT BEFORE A CALL<|end|>
 *   <|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>
 *   <|start|>assistant<|channel|>final<|message|>ANSWER<|return|>
 *
 * The prompt ends after the first "assistant". The recipient may also stand right after that word,
 * which is where the template puts it. <|call|> and <|return|> end the reply. */
#ifndef RP_CHAT_HARMONY_H
#define RP_CHAT_HARMONY_H

#include "jinja/value.h"

#define RP_HARMONY_START "<|start|>"
#define RP_HARMONY_CHANNEL "<|channel|>"
#define RP_HARMONY_CONSTRAIN "<|constrain|>"
#define RP_HARMONY_MESSAGE "<|message|>"
#define RP_HARMONY_END "<|end|>"
#define RP_HARMONY_RECIPIENT " to=functions."
#define RP_HARMONY_FINAL RP_HARMONY_CHANNEL "final" RP_HARMONY_MESSAGE

/* What the templates write around the name in a call's header. */
#define RP_HARMONY_BEFORE_NAME RP_HARMONY_START "assistant" RP_HARMONY_RECIPIENT
#define RP_HARMONY_AFTER_NAME RP_HARMONY_CHANNEL "commentary json" RP_HARMONY_MESSAGE

/* Rewrites the messages and tools that the template would refuse. The messages have their reasoning
 * as "thinking". A failure shows only in the heap's status. */
void rp_harmony_adapt(rp_heap *heap, rp_value messages, rp_value tools);

/* Takes what the template made of those messages, and returns the prompt. If the template swaps a
 * call's header, it gets the form above, in which the model usually writes it. */
rp_value rp_harmony_finish(bool swaps_header, rp_heap *heap, rp_value text);

#endif

/* chat/gemma_turns.h: what Gemma 4's templates need to show a tool loop as the model wrote it.
 *
 * The model writes its text, then its calls, and goes on in the same turn after their results. The
 * templates put that text after the results, and then end the turn without starting another. */
#ifndef RP_CHAT_GEMMA_TURNS_H
#define RP_CHAT_GEMMA_TURNS_H

#include "chat/format.h"

/* Returns the messages for the template. A failure shows only in the heap's status. */
rp_value rp_gemma_adapt(const rp_chat_format *format, bool thinks, rp_heap *heap,
                        rp_value messages);

/* Takes what the template made of those messages, and returns the prompt. */
rp_value rp_gemma_finish(rp_heap *heap, rp_value text);

#endif

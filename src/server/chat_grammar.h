/* server/chat_grammar.h: the grammar of a chat's reply, from its format, tools and response format.
 *
 *   reply  = reasoning? answer
 *   answer = calls                        if a call is required
 *          | calls or the JSON asked for  with a response format
 *          | text calls?                  otherwise
 *
 * Calls are spaced exactly as the template will write them again, so that they stay cache hits. */
#ifndef RP_SERVER_CHAT_GRAMMAR_H
#define RP_SERVER_CHAT_GRAMMAR_H

#include "server/tools.h"

/* Replaces the grammar of `settings`, which is the response format's or NULL. The call has its
 * form already, which gets its reader of parameters here. A reply with neither tools nor a response
 * format stays free, unless it has harmony's headers. */
rp_status rp_chat_constrain(rp_call *call, const rp_tools *tools, rp_settings *settings,
                            rp_error *err);

#endif

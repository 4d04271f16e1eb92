/* server/bare_call.h: grammar for replies in which a call has no marker, as Llama's.
 *
 * The reply parser takes a reply for a call if it starts with this head, however that is spaced:
 *
 *     { ["type": "function",] "name": "NAME", "parameters" or "arguments": {
 *
 * So the grammar must allow each such start, and must allow it only for a valid call. Other JSON
 * stays free, since it may be the answer. */
#ifndef RP_SERVER_BARE_CALL_H
#define RP_SERVER_BARE_CALL_H

#include "grammar/grammar.h"

/* The head before the name, and the head between the name and the brace of the arguments. */
rp_grammar_part rp_bare_call_before_name(rp_grammar_builder *builder);
rp_grammar_part rp_bare_call_after_name(rp_grammar_builder *builder);

/* Any text that does not start with the head. */
rp_grammar_part rp_text_unlike_bare_call(rp_grammar_builder *builder);

#endif

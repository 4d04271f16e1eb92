/* Runs the reply parser over a text in pieces, and describes the parts on one line. */
#ifndef RP_TESTS_REPLY_RIG_H
#define RP_TESTS_REPLY_RIG_H

#include "chat/reply_parser.h"

/* In a text, the bytes 1 to 6 stand for the control tokens that the format gives those ids. */
#define CALLS "\3"
#define CALLS_END "\4"
#define ID "\5"
#define ARGS "\6"

/* As a text's last byte: the model ended its turn. Without it, the reply was cut short. */
#define END "\7"

/* Nemotron Nano's list, which has a closing marker. */
#define CLOSED_ARRAY ((rp_call_syntax)(RP_CALLS_HARMONY + 1))

/* As the models have them: Qwen's and Nemotron's markers and Granite's alias and <response> are
 * text, and the others' are control tokens. */
const rp_chat_format *rig_format(rp_call_syntax syntax);

/* With the functions "get" and "get_all". The XML parameter "s" is a string, and "j" is JSON. Any
 * other is JSON if it has only digits. */
rp_reply_form rig_form(rp_call_syntax syntax);

/* The first piece has `first` bytes and the others `step`. The last `lag` bytes are always held
 * back, as for a stop string. Appends such as "think(hm) text(Hi) get({}) get_all?({"a)", where the
 * question mark means that a call is not complete. Aborts if the parts break their promises. */
rp_status rig_parse(const rp_reply_form *form, const char *text, size_t size, size_t first,
                    size_t step, size_t lag, rp_buffer *out);

#endif

/* chat/reply_parser.h: a reply's text into reasoning, text and calls, as it comes.
 *
 * The parts depend on the text alone, never on where it was split. Bytes are held back while they
 * may still be markup. A call starts once a known function's name and the sign that opens its
 * arguments have come; whatever fails before that is text. One thread at a time.
 *
 * Some models forget to close their reasoning. If one ends its turn inside the block, the calls
 * that it wrote there are its calls; if there are none, the block's text is also its answer. In a
 * block that is closed, or cut by a limit, a call was only a draft and stays reasoning. So from a
 * call on, reasoning is held back until it is known how the block ends. */
#ifndef RP_CHAT_REPLY_PARSER_H
#define RP_CHAT_REPLY_PARSER_H

#include "chat/format.h"
#include "chat/parts.h"

enum { RP_MAX_FUNCTION_NAME = 128 };

static inline bool rp_is_name_byte(char byte) {
    return rp_is_alphanumeric(byte) || (byte && strchr("_-.:/", byte));
}

/* Tells from a function's schema what an XML parameter is. Fails only for lack of memory. */
typedef rp_status rp_parameter_reader(const void *context, size_t function,
                                      const rp_parameter *parameter, rp_value_reading *out);

/* Tells in the same way which branch the text of a call's arguments follows. */
typedef rp_status rp_branch_finder(const void *context, size_t function, rp_slice text,
                                   int32_t *out);

/* What a reply may hold. All that it points to must outlive the parser and its parts. */
typedef struct {
    const rp_chat_format *format;
    rp_thinking thinking;
    const char *const *names; /* of the functions that may be called */
    size_t n_names;
    rp_parameter_reader *read_parameter; /* needed if there are names and calls are XML */
    rp_branch_finder *find_branch;       /* the same */
    const void *context;
    const rp_stop *stops; /* for a block that becomes the answer; the engine has cut any other */
    size_t n_stops;
    bool one_call;     /* a second one is text */
    bool show_control; /* the text has the bytes of control tokens */
} rp_reply_form;

typedef struct rp_reply_parser rp_reply_parser;

/* `parts` starts as {0} and stays in place. The caller frees it. */
rp_status rp_reply_parser_create(const rp_reply_form *form, rp_parts *parts, rp_reply_parser **out,
                                 rp_error *err);
void rp_reply_parser_free(rp_reply_parser **parser);
void rp_parts_free(rp_parts *parts);

/* Takes a token (or -1) and the valid UTF-8 that it released. `held_size` more bytes, up to the
 * token's end, may come with later ones. Fails only for lack of memory. */
rp_status rp_reply_parser_push(rp_reply_parser *parser, int32_t token, const char *text,
                               size_t size, size_t held_size, rp_error *err);

/* Before rp_reply_parser_finish: the model ended its turn by itself, and nothing cut it short. */
void rp_reply_parser_end_turn(rp_reply_parser *parser);

/* The reply has ended: gives up what was held back, and closes the last part. */
rp_status rp_reply_parser_finish(rp_reply_parser *parser, rp_error *err);

#endif

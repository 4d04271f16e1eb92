/* sample/reply_text.h: a reply's tokens into text that is safe to send.
 *
 * What it releases is valid UTF-8. Bytes are held back while they may still become a character or a
 * stop string, so no part of a stop string is ever released, and nothing before one is lost. */
#ifndef RP_SAMPLE_REPLY_TEXT_H
#define RP_SAMPLE_REPLY_TEXT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "tokenizer/reply_marks.h"

struct rp_tokenizer;
typedef struct rp_reply_text rp_reply_text;

/* Copies the stop strings. Control tokens give no text unless `show_control` is set. */
rp_status rp_reply_text_create(const struct rp_tokenizer *tokenizer, const rp_stop *stops,
                               size_t n_stops, bool show_control, rp_reply_text **out,
                               rp_error *err);
void rp_reply_text_free(rp_reply_text **reply);

/* Before the first token: if that starts with a space, the text lacks it. */
void rp_reply_text_drop_space(rp_reply_text *reply);

/* Before the first token: stop strings count only in the answer, which starts after a block of
 * reasoning, if there is one, and after the line breaks and the marker that follow the block. */
void rp_reply_text_skip_reasoning(rp_reply_text *reply, rp_reasoning_marks marks);

/* Inside the reasoning, the token that closes it, or comes next in spelling its closing marker.
 * Outside it, and in the middle of a character, -1. */
int32_t rp_reply_text_closing_token(const rp_reply_text *reply);

/* Whether stop strings count from the next token on. At first they do. */
void rp_reply_text_heed_stops(rp_reply_text *reply, bool heed);

/* Appends what is now safe to `out`, whose `failed` reports a lack of memory. Returns the index of
 * the stop string that ended the reply, or -1. */
int rp_reply_text_push(rp_reply_text *reply, int32_t token, rp_buffer *out);

/* How many bytes of whole characters are held back. */
size_t rp_reply_text_held(const rp_reply_text *reply);

/* The reply ended without a stop string: appends what was held back. That may itself hold a stop
 * string, so it returns what rp_reply_text_push does. */
int rp_reply_text_finish(rp_reply_text *reply, rp_buffer *out);

#endif

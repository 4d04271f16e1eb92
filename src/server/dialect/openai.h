/* server/dialect/openai.h: what OpenAI's chat and text completions have in common. */
#ifndef RP_SERVER_OPENAI_H
#define RP_SERVER_OPENAI_H

#include "server/dialect/dialect.h"
#include "server/fields.h"

/* What sets one of the two routes apart. */
typedef struct {
    const rp_field *fields;
    const char *id_prefix, *reply_object, *chunk_object;
    /* Writes a choice's text and "logprobs" into its open object. */
    void (*write_content)(const rp_reply *reply, const rp_choice *choice, rp_writer *writer);
} rp_openai_shape;

/* Reads the fields of both routes, then the shape's. A copy of it is the call's `dialect_state`. */
rp_status rp_openai_begin(const rp_openai_shape *shape, const rp_json *body, rp_call *call,
                          rp_error *err);

void rp_openai_write_reply(const rp_reply *reply, rp_writer *writer);
void rp_openai_write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out);
void rp_openai_write_end(const rp_reply *reply, rp_buffer *out);

#endif

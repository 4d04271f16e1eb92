/* server/dialect/dialect.h: one API's names and shapes, for a route that generates.
 *
 *   JSON --parse--> rp_call --> engine --> rp_reply --write--> JSON, or server-sent events
 *
 * A dialect knows nothing of sockets or the engine. To add one, write a file here and give it a
 * row in routes.c. Failure to write shows in the buffer's `failed`. */
#ifndef RP_SERVER_DIALECT_H
#define RP_SERVER_DIALECT_H

#include "server/fault.h"
#include "server/reply.h"

/* `body` is an object, and `call` comes from rp_call_begin. Gives it at least one item. */
typedef rp_status rp_parser(const rp_json *body, rp_call *call, rp_error *err);

typedef struct {
    rp_parser *parse;

    /* The whole body, once every choice has finished. */
    void (*write_reply)(const rp_reply *reply, rp_writer *writer);

    /* A stream's events for a choice that has news; and those after all have finished, or NULL. */
    void (*write_chunk)(const rp_reply *reply, const rp_choice *choice, rp_buffer *out);
    void (*write_end)(const rp_reply *reply, rp_buffer *out);

    /* An error's body; and the last events of a stream that fails, or NULL for one with that. */
    rp_fault_writer *write_fault;
    void (*write_failure)(const rp_reply *reply, const rp_fault *fault, rp_buffer *out);
} rp_dialect;

extern const rp_dialect rp_openai_chat, rp_openai_completions, rp_sglang, rp_llamacpp;
extern const rp_dialect rp_anthropic, rp_responses;

#endif

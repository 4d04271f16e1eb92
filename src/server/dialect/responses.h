/* server/dialect/responses.h: OpenAI's /v1/responses. responses_request.c reads it, and
 * responses_reply.c answers. */
#ifndef RP_SERVER_RESPONSES_H
#define RP_SERVER_RESPONSES_H

#include "server/dialect/dialect.h"

/* A model knows only a flat list of functions. This is what one of them stands for. */
typedef struct rp_tool_alias {
    const struct rp_tool_alias *next;
    const char *shown;        /* the function's name */
    const char *space, *name; /* the client's; the namespace may be NULL */
    bool is_custom;           /* takes free text, which the function has as its argument "input" */
} rp_tool_alias;

/* A call's `dialect_state`. */
typedef struct {
    const rp_tool_alias *aliases;
    const char *echo; /* the members that a response repeats from its request, as JSON */
    int64_t n_events; /* sent so far */
} rp_responses_state;

rp_parser rp_responses_parse;

#endif

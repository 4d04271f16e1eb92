/* server/dialect/anthropic.h: Anthropic's /v1/messages. anthropic_request.c reads it, and
 * anthropic_reply.c answers. */
#ifndef RP_SERVER_ANTHROPIC_H
#define RP_SERVER_ANTHROPIC_H

#include "server/dialect/dialect.h"

rp_parser rp_anthropic_parse;

/* The same, but the prompt may be longer than the context. */
rp_parser rp_anthropic_read;

#endif

/* server/tools.h: a chat request's "tools", "tool_choice" and "parallel_tool_calls", checked. */
#ifndef RP_SERVER_TOOLS_H
#define RP_SERVER_TOOLS_H

#include "server/call.h"

enum { RP_MAX_TOOLS = 1024 };

typedef struct {
    size_t index;              /* in "tools" */
    const char *name;          /* lasts as long as the call */
    const rp_json *parameters; /* or NULL; lasts as long as the body */
    bool strict;
} rp_function;

typedef struct {
    rp_function *functions; /* those that may be called, in the call's memory */
    size_t count;
    bool offered;  /* there are tools, even if none may be called */
    bool required; /* the reply must call one */
    bool one_call; /* at most */
} rp_tools;

rp_status rp_tools_read(rp_call *call, const rp_json *body, rp_tools *out, rp_error *err);

#endif

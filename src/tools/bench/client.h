/* tools/bench/client.h: greedy, streamed /v1/completions, timed on our side.
 * Every target goes through this, the local engine too. Main thread only. */
#ifndef RP_TOOLS_BENCH_CLIENT_H
#define RP_TOOLS_BENCH_CLIENT_H

#include "tools/bench/trace.h"

typedef struct {
    char name[96];   /* for the report */
    char url[2048];  /* for the report: without a password or a query */
    char base[2048]; /* what "/completions" is added to */
    char model[512];
    const char *key; /* or NULL */
    long timeout;    /* seconds for one request */
    void *multi;     /* libcurl's, with the open connections */
} rp_target;

/* `text` is "[NAME=]URL". The URL may end in /v1 or /v3; if not, /v1 is added. A mistake is
 * RP_INVALID. Touches no network. */
rp_status rp_target_parse(const char *text, rp_target *out, rp_error *err);

/* Checks that the server answers. If `model` is NULL, asks for the first that it lists, or for
 * `fallback` if it lists none. */
rp_status rp_target_connect(rp_target *target, const char *model, const char *fallback,
                            rp_error *err);

void rp_target_close(rp_target *target);

/* Requests that are sent at once. They take the prompts in turn. */
typedef struct {
    const rp_tokens *ids;   /* the prompts; or NULL if they are */
    const rp_buffer *texts; /* these */
    size_t n_prompts, n_requests;
    int32_t max_tokens;
    bool no_drafts; /* turns the server's prompt lookup off */
} rp_volley;

/* Waits for every reply, and gives a trace for each request. What goes wrong with one is in its
 * `fault`; the status is for failures of our own, and is RP_CANCELLED after Ctrl-C. */
rp_status rp_target_complete(rp_target *target, const rp_volley *volley, rp_trace *out,
                             rp_error *err);

/* Calls a route beside /v1, such as "/metrics": a POST if there is a body. Replaces *out with the
 * reply, or with nothing unless that is a 200. */
rp_status rp_target_call(rp_target *target, const char *route, const char *body, rp_buffer *out,
                         rp_error *err);

#endif

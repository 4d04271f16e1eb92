/* cli/bench/client.h: greedy, streamed /v1/completions on token ids, timed on our side.
 * Every target goes through this, the local engine too. Main thread only. */
#ifndef RP_CLI_BENCH_CLIENT_H
#define RP_CLI_BENCH_CLIENT_H

#include "cli/bench/trace.h"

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

/* Sends all of the prompts at once and waits for every reply. What goes wrong with one request is
 * in its `fault`; the status is for failures of our own. */
rp_status rp_target_complete(rp_target *target, const rp_tokens *prompts, size_t count,
                             int32_t max_tokens, rp_trace *out, rp_error *err);

#endif

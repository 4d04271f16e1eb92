/* server/generation.h: runs a call on the engine and turns its events into a dialect's bytes.
 * It lives on its connection's thread. */
#ifndef RP_SERVER_GENERATION_H
#define RP_SERVER_GENERATION_H

#include "server/budget.h"
#include "server/dialect/dialect.h"

typedef struct rp_generation rp_generation;

/* Parses the body, which is not needed afterwards. The key must last until it is submitted. */
rp_status rp_generation_prepare(const rp_service *service, const rp_dialect *dialect,
                                const rp_json *body, const rp_digest *key, rp_client client,
                                rp_generation **out, rp_error *err);

/* Has the request admitted to the budget, and submits all of its prompts together. The thread must
 * be using the charge's meter. The budget's refusal is RP_NO_MEMORY. */
rp_status rp_generation_submit(rp_generation *generation, rp_charge *charge, rp_error *err);

/* Cancels what still runs. */
void rp_generation_free(rp_generation **generation);

bool rp_generation_is_stream(const rp_generation *generation);
const rp_reply *rp_generation_reply(const rp_generation *generation);

typedef enum {
    RP_GENERATION_RUNNING, /* only a stream: there is something to send, and more will come */
    RP_GENERATION_DONE,
    RP_GENERATION_FAILED,    /* see the status */
    RP_GENERATION_ABANDONED, /* the client closed its socket, or half of it */
} rp_generation_state;

/* Waits, and appends a stream's next events or a plain request's whole reply to `out`, which starts
 * empty. With `heartbeats`, a stream that has had nothing to say for a while gets a comment. */
rp_status rp_generation_next(rp_generation *generation, int socket, bool heartbeats, rp_buffer *out,
                             rp_generation_state *state, rp_error *err);

/* For the log: token counts, and where the cache missed. */
void rp_generation_describe(const rp_generation *generation, char *out, size_t size);

#endif

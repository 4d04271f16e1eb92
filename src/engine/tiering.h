/* engine/tiering.h: how pages come from the tiers and go to them. Engine thread only, but for
 * starting and stopping.
 *
 * A job whose prompt the tiers know better than RAM is admitted twice. The first time it takes a
 * seat and pages like any other, but computes nothing while the tiers fill those pages. Then it is
 * suspended, which puts them in the cache, and the second time it finds them there. So a fetch is
 * bounded, shared and preempted by the same rules as a prefill. */
#ifndef RP_ENGINE_TIERING_H
#define RP_ENGINE_TIERING_H

#include "engine/engine.h"

struct rp_choice;

/* A job's part. It concerns the first choice alone. */
typedef struct {
    rp_chain *chain; /* or NULL */
    uint64_t *loans; /* of the pages that are being filled, else NULL */
    int32_t n_loans;
    int32_t n_fetches, n_offered;
} rp_job_tiering;

rp_status rp_tiering_start(rp_engine *engine, rp_error *err);
void rp_tiering_stop(rp_engine *engine);

/* Whether a waiting choice should go on waiting, for the tiers' answer. */
bool rp_tiering_is_asking(const rp_engine *engine, const struct rp_choice *choice);

/* Whether the tiers have more of its prompt than RAM has. */
bool rp_tiering_has_more(const rp_engine *engine, const struct rp_choice *choice);

/* For a choice that has its exact hit and is about to start. False if it fetches nothing. */
bool rp_tiering_fetch(rp_engine *engine, struct rp_choice *choice);

/* Suspends the choices whose fetch is over, and with a key all of its that are fetching. */
void rp_tiering_settle(rp_engine *engine, const rp_digest *key);

/* Ends its fetch, if it has one, and appends to its sequence the pages that were filled. */
void rp_tiering_collect(rp_engine *engine, struct rp_choice *choice);

/* Offers the tiers its whole exact pages. */
void rp_tiering_offer(rp_engine *engine, struct rp_choice *choice);

#endif

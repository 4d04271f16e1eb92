/* engine/tiering.h: how pages come from the tiers and go to them. Engine thread only, but for
 * starting and stopping.
 *
 * A job whose prompt the tiers know better than RAM is admitted twice. The first time it takes a
 * seat and pages like any other, but computes nothing while the tiers fill those pages. Then it is
 * suspended, which puts them in the cache, and the second time it finds them there. So a fetch is
 * bounded, shared and preempted by the same rules as a prefill.
 *
 * With recurrent layers a fetch goes up to a checkpoint, which it reads into the sequence's own
 * state. With windows it goes up to a page before which the tiers have a window's whole blocks, and
 * takes window pages for those alone. */
#ifndef RP_ENGINE_TIERING_H
#define RP_ENGINE_TIERING_H

#include "engine/state.h"

rp_status rp_tiering_start(rp_engine *engine, rp_error *err);
void rp_tiering_stop(rp_engine *engine);

/* Whether a job should go on waiting, because the tiers have yet to say what they have. */
bool rp_tiering_is_asking(const rp_engine *engine, const rp_job *job);

/* Whether the tiers have more of its prompt than RAM has. */
bool rp_tiering_has_more(const rp_engine *engine, const rp_job *job);

/* Starts to load the pages after a sequence's exact hit. False if it loads none. */
bool rp_tiering_fetch(rp_engine *engine, rp_sequence *sequence);

/* For a job that is fetching: whether more is to come. */
bool rp_tiering_is_reading(const rp_job *job);

/* Ends its fetch, if it has one, and appends to it the pages that were filled. True if its state is
 * now the checkpoint that follows them. A state that was fetched only in part is released. */
bool rp_tiering_collect(rp_engine *engine, rp_sequence *sequence);

/* Hands its whole exact pages to the tiers, which copy those that they lack. */
void rp_tiering_write_back(rp_engine *engine, rp_sequence *sequence);

/* Hands them the whole blocks of the window before a checkpoint. A job's calls go forwards. */
void rp_tiering_offer_window(rp_engine *engine, const rp_sequence *sequence, int32_t length);

/* Hands them the cache's last tiered checkpoint within the sequence's first `limit` tokens. */
void rp_tiering_offer_checkpoint(rp_engine *engine, const rp_sequence *sequence, int32_t limit);

/* Adds to the query what the tiers have of a sequence, whose prefix is `match`. */
void rp_tiering_describe(const rp_sequence *sequence, const rp_prefix_match *match,
                         rp_save_query *query);

#endif

/* engine/reuse.h: where a sequence's KV comes from when it is admitted, and how it enters the
 * cache.
 *
 * The sources are the prefix cache, a donor of shifted KV, another choice of the same job, and a
 * running sequence that is about to compute the same tokens. Engine thread only. */
#ifndef RP_ENGINE_REUSE_H
#define RP_ENGINE_REUSE_H

#include "engine/state.h"

/* The plan for starting a sequence. It holds no page, and is good until the cache next changes. */
typedef struct {
    rp_seq prefix;                  /* a view of the exact tokens that it would start with */
    rp_donor_match shifted;         /* what it would take from elsewhere; {0} for nothing */
    rp_state_checkpoint checkpoint; /* for recurrent layers, the state at the prefix's end */
    bool is_from_sibling;           /* both are another choice's, not the cache's */
    int32_t n_gap;                  /* tokens that were matched, but lie after the prefix */
    rp_cache_report report;
    int32_t n_pages; /* by how many the spare pages would fall */
} rp_admission;

/* Changes nothing. The caller frees *out, on failure too. */
rp_status rp_admission_plan(const rp_engine *engine, const rp_sequence *sequence, bool exact_only,
                            rp_admission *out);
void rp_admission_free(rp_admission *admission);

/* Whether a running sequence is about to compute more of this one's tokens than the cache has. Then
 * this one waits for it, until rp_reuse_still_waits says otherwise. */
bool rp_reuse_begins_to_wait(rp_engine *engine, rp_sequence *sequence, bool exact_only);
bool rp_reuse_still_waits(rp_engine *engine, const rp_sequence *sequence);

/* Inserts its full exact pages in the cache; with `all`, everything that it has. Once it has
 * evicted a token, it inserts nothing. */
void rp_reuse_insert(rp_engine *engine, rp_sequence *sequence, bool all);

#endif

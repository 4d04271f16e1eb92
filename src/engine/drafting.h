/* engine/drafting.h: where a step's draft tokens come from: prompt lookup, and a draft model.
 *
 * Lookup costs nothing, so it goes first, and a long match is taken as it is. Otherwise the draft
 * model guesses, with the sequence's own sampler and random numbers, for as long as one more guess
 * is likely to pay for its pass and its row. Engine thread only. */
#ifndef RP_ENGINE_DRAFTING_H
#define RP_ENGINE_DRAFTING_H

#include "engine/budget.h"
#include "engine/pace.h"
#include "engine/running.h"
#include "model/draft_model.h"
#include "sample/track_record.h"

typedef struct {
    uint64_t owner; /* the age of the sequence that had it last, or 0 */
    rp_track_record record;
    int32_t guessed_at; /* the sequence's length at its latest guess, or 0 */
} rp_draft_seat;

typedef struct {
    const rp_model *target;
    const rp_running *running;
    rp_token_budget *budget; /* with a draft model, its shared cost follows the pace */
    rp_sampler_space *space;
    rp_draft_model *model; /* or NULL; also after its fault */

    rp_draft_seat seats[RP_DRAFT_SEATS];
    rp_pace pace;
    double row_share; /* what a token costs in the draft model, beside one in the target */
} rp_drafting;

/* Call it once the first five fields are set. */
void rp_drafting_start(rp_drafting *drafting);

/* Sets each sequence's draft, and `depth` in its demand. The step has n_rows
 * without drafts. For an MTP head, the last rows of a prefill become outputs too. */
void rp_drafting_propose(rp_drafting *drafting, rp_sequence *const *batch, rp_batch_item *items,
                         rp_draft_demand *demands, int32_t count, int32_t n_rows);

/* After the step, whose forward pass and sampling took `seconds`. */
void rp_drafting_end_step(rp_drafting *drafting, rp_sequence *const *batch,
                          const rp_batch_item *items, const rp_draft_demand *demands,
                          const int32_t *n_accepted, int32_t count, double seconds);

#endif

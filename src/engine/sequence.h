/* engine/sequence.h: the state of one choice of a job: its tokens, their KV, and what draws the
 * next. It knows nothing of other sequences or of the cache. Engine thread only.
 *
 * Q1. Only a running sequence holds pages. Preemption sends it back to waiting. */
#ifndef RP_ENGINE_SEQUENCE_H
#define RP_ENGINE_SEQUENCE_H

#include "cache/donors.h"
#include "cache/eviction.h"
#include "engine/job.h"
#include "engine/save_plan.h"
#include "grammar/matcher.h"
#include "sample/sampler.h"

typedef struct rp_sequence {
    rp_job *job;
    int32_t index; /* of its choice */
    enum { RP_SEQUENCE_WAITING, RP_SEQUENCE_RUNNING, RP_SEQUENCE_ENDED } state;
    uint64_t age; /* lower is older; never 0 */

    /* These are made when it first comes up for admission. */
    rp_tokens tokens; /* the prompt and the reply so far */
    rp_eviction eviction;
    rp_sampler *sampler;
    rp_matcher *matcher; /* if there is a grammar */
    rp_reply_text *text;

    /* While it runs. */
    rp_seq kv;    /* token i is at position i, unless it has been evicted */
    rp_plan plan; /* of shifted reuse; it holds the pages of the spans from next_span on */
    int32_t next_span;
    int32_t n_attached;  /* tokens that it took from the tree */
    int32_t n_inserted;  /* tokens that it has in the cache */
    int32_t seats[2];    /* held by its key, and by its call (engine/running.h) */
    int32_t waiter_rank; /* the best rank (engine/budget.h) among those that wait for it */
    bool overtook;       /* it passed an older sequence that lacked pages */
    rp_prompt_lookup lookup;

    /* While it runs, if the model has recurrent layers. It holds each state that is not NULL. */
    rp_state live;    /* its own; after its first step, the state after all of `kv` */
    rp_state resumed; /* until then, the checkpoint that it starts from */
    rp_state_checkpoint
        for_siblings; /* where its job's other choices start, if not from the cache */
    rp_save_plan save_plan;

    /* While it is in a step. */
    int32_t step_begin; /* the index of the first token that is computed */
    rp_draft draft;

    /* While it waits: for the sequence of this age to have so many tokens in the cache; or for this
     * many pages, which it was refused in this epoch. */
    uint64_t awaited_age, refused_at;
    int32_t awaited_tokens, pages_wanted;

    int32_t furthest; /* the most tokens that it has had computed */
    rp_lineage lineage;
    rp_tally tally;
    double first_token_at;
} rp_sequence;

/* Makes its parts, unless it has them. `window` is the model's sliding window, or 0. */
rp_status rp_sequence_prepare(rp_sequence *sequence, const struct rp_tokenizer *tokenizer,
                              const rp_token_index *token_index, int32_t window);
void rp_sequence_free_parts(rp_sequence *sequence);

/* Takes over a view of its prefix and a plan, leaves both as {0}, and holds their pages. */
void rp_sequence_attach(rp_sequence *sequence, rp_pages *pool, rp_seq *prefix, rp_plan *plan);

/* Lets go of all that it needs only while it runs. */
void rp_sequence_release(rp_sequence *sequence, rp_pages *pool);

/* Appends those of the plan's spans that it has reached. */
void rp_sequence_graft(rp_sequence *sequence, rp_pages *pool);

/* Tokens to compute before the plan's next span, the next eviction, or the end. */
int32_t rp_sequence_gap(const rp_sequence *sequence);

/* The pages that would be let go with it, since no other sequence holds them. */
int32_t rp_sequence_own_pages(const rp_sequence *sequence, const rp_pages *pool);

/* The further pages that it may need to compute all of its tokens. While it waits, `kv` may be a
 * view. */
int32_t rp_sequence_pages_needed(const rp_sequence *sequence, const rp_pages *pool);

static inline int32_t rp_sequence_first_output(const rp_sequence *sequence) {
    return rp_job_first_output(sequence->job, (int32_t)sequence->tokens.count);
}

/* It runs, but computes nothing until its reader or the tiers have caught up. */
static inline bool rp_sequence_is_stalled(const rp_sequence *sequence) {
    return sequence->job->paused || sequence->job->tiering.loans;
}

#endif

/* engine/save_plan.h: where a running sequence leaves checkpoints. It only decides;
 * engine/checkpointing.h acts.
 *
 * A checkpoint can be as large as the KV of thousands of tokens, so each needs a reason:
 *
 *   fork    A later request is likely to leave the sequence here: the request says so, as a chat
 *           does at its replies; or this one has just left the tree here; or another waits for it.
 *           So is the place before the first logits, for a repeat and for the other choices.
 *   guess   Every so many tokens; a little before the end of a long prompt, where another question
 *           on the same document would begin; and where a new chat or an edit would leave a chat.
 *   tier    The tiers keep whole pages, so they get the page boundary before a fork instead, and
 *           at most one checkpoint for every `tier_spacing` tokens. A system prompt or another
 *           shared prefix gets one sooner.
 *
 * A checkpoint without a state only keeps window pages. It costs little beside a neighbour, and can
 * be made after the fact. So those lie at all the places above, however close, also before the one
 * that the sequence starts from, and only the regular ones and those for a long question are
 * guesses.
 *
 * A plan of {0} saves nothing. */
#ifndef RP_ENGINE_SAVE_PLAN_H
#define RP_ENGINE_SAVE_PLAN_H

#include "cache/checkpoints.h"
#include "engine/request.h"

/* A state is not saved fewer than RP_LEAST_SAVED tokens after the one before it. */
enum { RP_LEAST_SAVED = 8, RP_MAX_SAVE_POINTS = 24 };

/* Weakest first. The last is a fork that other conversations are likely to need too. */
typedef enum {
    RP_SAVE_FOR_TIER,
    RP_SAVE_GUESS,
    RP_SAVE_LIKELY, /* a better guess */
    RP_SAVE_FORK,
    RP_SAVE_SHARED,
} rp_save_reason;

typedef struct {
    int32_t length;
    rp_save_reason reason;
} rp_save_point;

typedef struct {
    rp_save_point points[RP_MAX_SAVE_POINTS]; /* those still ahead, in order */
    int32_t count;
    int32_t saved;               /* the length of the sequence's latest checkpoint */
    int32_t least_saved;         /* the fewest tokens from that to the next */
    int32_t spacing, next_guess; /* of the regular guesses */
    int32_t tier_spacing;        /* 0 if the tiers get nothing */
    int32_t next_tiered;         /* the least length of the next checkpoint for them */
    int32_t shared;              /* a length at which they get one in any case, or 0 */
} rp_save_plan;

/* What is known when a sequence is admitted. All but the first are lengths in tokens. */
typedef struct {
    int32_t state_pages;  /* 0 for a model that has only windows */
    int32_t window;       /* 0 where pages are whole */
    int32_t resumed;      /* the checkpoint that it starts from */
    int32_t last_hit;     /* all of the prompt but its last token, whose logits are needed */
    int32_t first_scored; /* less, if it wants the logprobs of its prompt too */
    const int32_t *forks; /* [RP_MAX_FORKS], as in rp_request */
    int32_t left_tree;    /* where it differs from what RAM has, or 0 */
    int32_t left_tiers;   /* likewise for the tiers */
    int32_t tiered;       /* their last checkpoint on its path; negative if they are to get none */
} rp_save_query;

rp_save_plan rp_save_plan_create(const rp_save_query *query);

/* Adds a fork that lies ahead, unless the plan is full. */
void rp_save_plan_add_fork(rp_save_plan *plan, int32_t length);

/* For a step that takes the sequence from `begin` to `end` tokens: takes out the next checkpoint
 * that is due, and gives it without a state. False if there is none. */
bool rp_save_plan_next(rp_save_plan *plan, int32_t begin, int32_t end, rp_state_checkpoint *out);

/* Records that the checkpoint is being made. One that is not has no bearing on later ones. */
void rp_save_plan_confirm(rp_save_plan *plan, const rp_state_checkpoint *checkpoint);

#endif

/* engine/budget.h: how many tokens each running sequence gets in the next step. A pure function.
 *
 * Every decode gets its token. Prefills share a budget of work, in which a token counts for more
 * the deeper it lies, and which is small while anything decodes, so that streams keep flowing. The
 * oldest prefill gets a part of it, so it cannot starve. The rest goes to those nearest to their
 * end, so a short prompt overtakes a long one.
 *
 * Draft tokens get the rows that are left. A step costs a pass over the weights and then something
 * for each row, so a draft is checked only if it is likely to raise the step's tokens per second.
 * The more decodes there are, and the deeper, the likelier it must be. */
#ifndef RP_ENGINE_BUDGET_H
#define RP_ENGINE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int32_t depth;     /* tokens that it has */
    int32_t remaining; /* tokens that it could compute now; 0 while it is paused */
    int32_t rank;      /* its priority, lowest first: tokens until it or a waiter can answer */
    int32_t granted;   /* the result */
} rp_demand;

typedef struct {
    int32_t max_tokens; /* in a step; at least the number of demands */
    int32_t break_even; /* the depth at which attention costs as much as the products */
    /* The share of a row's weights that it reads for itself alone: 0, unless there are experts. */
    double unshared;
    double shared_cost; /* of a pass over the other weights, in rows at depth 0 */
} rp_token_budget;

/* With the shared cost that holds on a CPU with AVX2. */
rp_token_budget rp_token_budget_make(int32_t max_tokens, int32_t break_even, double unshared);

/* What a row adds to a step of decodes. */
double rp_token_budget_decode_cost(const rp_token_budget *budget, int32_t depth);

/* `demands` are in order of age, oldest first. */
void rp_token_budget_share(const rp_token_budget *budget, rp_demand *demands, int32_t count);

typedef struct {
    int32_t depth;        /* of a decode; 0 for anything else */
    int32_t n_proposed;   /* drafts */
    const float *chances; /* [n_proposed]: that each is accepted; they never rise */
    int32_t granted;      /* the result */
} rp_draft_demand;

/* False if the decodes keep the step so busy that no draft could gain much. Reads only depths. */
bool rp_token_budget_wants_drafts(const rp_token_budget *budget, const rp_draft_demand *drafts,
                                  int32_t count);

/* For a step that has `n_rows` already, and has spent `spent` on making its drafts. Returns the
 * tokens that its decodes are expected to give for each unit of cost. */
double rp_token_budget_share_drafts(const rp_token_budget *budget, int32_t n_rows, double spent,
                                    rp_draft_demand *drafts, int32_t count);

#endif

/* engine/budget.h: how many tokens each running sequence gets in the next step. A pure function.
 *
 * Every decode gets its token. Prefills share a budget of work, in which a token counts for more
 * the deeper it lies, and which is small while anything decodes, so that streams keep flowing. The
 * oldest prefill gets a part of it, so it cannot starve. The rest goes to those nearest to their
 * end, so a short prompt overtakes a long one. */
#ifndef RP_ENGINE_BUDGET_H
#define RP_ENGINE_BUDGET_H

#include <stdint.h>

typedef struct {
    int32_t depth;     /* tokens that it has */
    int32_t remaining; /* tokens that it could compute now; 0 while it is paused */
    int32_t rank;      /* tokens until it, or one that waits for it, has its answer */
    int32_t granted;   /* the result */
} rp_demand;

typedef struct {
    int32_t max_tokens; /* in a step; at least the number of demands */
    int32_t break_even; /* the depth at which attention costs as much as the products */
} rp_budget;

/* `demands` are in order of age, oldest first. */
void rp_budget_share(const rp_budget *budget, rp_demand *demands, int32_t count);

#endif

#include "engine/budget.h"

#include <stddef.h>

#include "base/bounds.h"

/* With fewer tokens a step mostly waits for the weights, and its kernels' tiles are not full. */
enum { LEAST_CHUNK = 16 };

/* Reading the weights takes about as long as computing this many rows at depth 0. That holds for
 * AVX2. Faster arithmetic makes it more, so there it errs towards fewer drafts. */
static const double PASS_COST = 3;

/* By how much a draft must beat the step's own rate, since its chance is an estimate. */
static const double DRAFT_MARGIN = 1.1;

typedef struct {
    double work; /* in tokens at depth 0 */
    int32_t rows;
} room;

static double row_cost(const rp_token_budget *budget, int32_t depth) {
    return 1 + (double)depth / budget->break_even;
}

static void grant(const rp_token_budget *budget, rp_demand *demand, room share, room *left) {
    const double cost = row_cost(budget, demand->depth);
    const int32_t affordable = (int32_t)(share.work / cost) / LEAST_CHUNK * LEAST_CHUNK;
    const int32_t most =
        rp_smaller(affordable > LEAST_CHUNK ? affordable : LEAST_CHUNK, share.rows);
    const int32_t count = rp_smaller(most, demand->remaining - demand->granted);
    demand->granted += count;
    left->work -= count * cost;
    left->rows -= count;
}

/* The unfinished demand of the lowest rank, the oldest of equals. */
static rp_demand *shortest(rp_demand *demands, int32_t count) {
    rp_demand *best = NULL;
    for (rp_demand *d = demands; d < demands + count; d++) {
        if (d->granted < d->remaining && (!best || d->rank < best->rank)) best = d;
    }
    return best;
}

void rp_token_budget_share(const rp_token_budget *budget, rp_demand *demands, int32_t count) {
    room left = {.rows = budget->max_tokens};
    rp_demand *oldest = NULL;
    for (rp_demand *d = demands; d < demands + count; d++) {
        d->granted = d->remaining == 1;
        left.rows -= d->granted;
        if (d->remaining > 1 && !oldest) oldest = d;
    }
    if (!oldest) return;
    left.work = budget->max_tokens * (left.rows < budget->max_tokens ? 0.25 : 2);

    rp_demand *next = shortest(demands, count);
    if (next != oldest) grant(budget, oldest, (room){left.work / 4, (left.rows + 3) / 4}, &left);
    /* The shortest prefill advances too, even if the oldest one's chunk has used up the work. */
    if (left.work < 1) left.work = 1;
    while (next && left.rows > 0 && left.work > 0) {
        grant(budget, next, left, &left);
        if (next->granted < next->remaining) break;
        next = shortest(demands, count);
    }
}

/* The tokens that a step's decodes are expected to give, and their cost in rows at depth 0. */
typedef struct {
    double tokens, cost;
} yield;

/* A pass over the weights is in two parts: those that all rows share, and each row's own experts.
 */
rp_token_budget rp_token_budget_make(int32_t max_tokens, int32_t break_even, double unshared) {
    return (rp_token_budget){max_tokens, break_even, unshared, PASS_COST * (1 - unshared)};
}

double rp_token_budget_decode_cost(const rp_token_budget *budget, int32_t depth) {
    return row_cost(budget, depth) + PASS_COST * budget->unshared;
}

static yield without_drafts(const rp_token_budget *budget, const rp_draft_demand *drafts,
                            int32_t count) {
    yield sum = {0, budget->shared_cost};
    for (const rp_draft_demand *draft = drafts; draft < drafts + count; draft++) {
        if (draft->depth == 0) continue;
        sum.tokens++;
        sum.cost += rp_token_budget_decode_cost(budget, draft->depth);
    }
    return sum;
}

bool rp_token_budget_wants_drafts(const rp_token_budget *budget, const rp_draft_demand *drafts,
                                  int32_t count) {
    const double cost = without_drafts(budget, drafts, count).cost;
    return cost > DRAFT_MARGIN * (cost - budget->shared_cost);
}

double rp_token_budget_share_drafts(const rp_token_budget *budget, int32_t n_rows, double spent,
                                    rp_draft_demand *drafts, int32_t count) {
    yield sum = without_drafts(budget, drafts, count);
    for (int32_t i = 0; i < count; i++) drafts[i].granted = 0;
    /* The rate to beat rises with each draft, but the margin applies only to that without any. */
    const double least = DRAFT_MARGIN * sum.tokens / sum.cost;
    for (; n_rows < budget->max_tokens; n_rows++) {
        rp_draft_demand *best = NULL;
        double best_rate = sum.tokens / sum.cost > least ? sum.tokens / sum.cost : least;
        for (rp_draft_demand *draft = drafts; draft < drafts + count; draft++) {
            if (draft->granted == draft->n_proposed) continue;
            const double rate =
                draft->chances[draft->granted] / rp_token_budget_decode_cost(budget, draft->depth);
            if (rate <= best_rate) continue;
            best = draft;
            best_rate = rate;
        }
        if (!best) break;
        sum.tokens += best->chances[best->granted++];
        sum.cost += rp_token_budget_decode_cost(budget, best->depth);
    }
    return sum.tokens / (sum.cost + spent);
}

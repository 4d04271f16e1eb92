#include "cache/eviction.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/plan.h"
#include "kv/edit.h"

typedef struct rp_eviction_rank {
    uint64_t share;
    int32_t span;
} rank;

rp_status rp_eviction_check(int32_t budget, rp_error *err) {
    if (budget == 0 || budget >= RP_EVICTION_LEAST_BUDGET) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "a KV budget of %d tokens cannot hold the first page and the newest ones; give "
                   "at least %d, or 0 for no eviction",
                   budget, RP_EVICTION_LEAST_BUDGET);
}

rp_status rp_eviction_init(rp_eviction *out, int32_t budget, int32_t window, int32_t n_prompt,
                           int32_t max_length, rp_error *err) {
    *out = (rp_eviction){0};
    RP_TRY(rp_eviction_check(budget, err));
    if (budget == 0) return RP_OK;
    /* The reply may open one span more than the plan has. */
    const int32_t max_spans = rp_plan_max_spans(max_length) + 1;
    *out = (rp_eviction){
        .n_pages = budget / RP_PAGE_TOKENS,
        .n_recent = rp_larger(budget / RP_PAGE_TOKENS * RP_PAGE_TOKENS / 3, window),
        .n_prompt = n_prompt,
        .max_spans = max_spans,
        .shares = rp_alloc((size_t)max_spans, RP_EVICTION_OBSERVED * sizeof *out->shares),
        .ranks = rp_alloc((size_t)max_spans, sizeof *out->ranks),
        .dropped = rp_alloc((size_t)max_spans, sizeof *out->dropped),
    };
    if (out->shares && out->ranks && out->dropped) return RP_OK;
    rp_eviction_free(out);
    return rp_no_memory(err);
}

void rp_eviction_free(rp_eviction *eviction) {
    rp_free(eviction->shares);
    rp_free(eviction->ranks);
    rp_free(eviction->dropped);
    *eviction = (rp_eviction){0};
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

int32_t rp_eviction_reusable(const rp_eviction *eviction, bool shifted) {
    if (eviction->n_pages == 0) return INT32_MAX;
    /* Shifted spans are partly empty, so they may use the budget up sooner. */
    const int64_t first_due =
        larger(eviction->n_prompt, shifted ? 0 : eviction->n_pages * RP_PAGE_TOKENS);
    return (int32_t)larger(first_due - RP_EVICTION_OBSERVED, 0);
}

int32_t rp_eviction_room(const rp_eviction *eviction, const rp_seq *seq) {
    if (eviction->n_pages == 0) return INT32_MAX;
    const int64_t slots =
        (int64_t)(eviction->n_pages - seq->n_spans) * RP_PAGE_TOKENS + rp_seq_room(seq);
    return (int32_t)larger(larger(slots, eviction->n_prompt - rp_seq_end(seq)), 0);
}

/* Each observed token has a row of its own, so one that is computed again replaces what it saw. */
void rp_eviction_observe(rp_eviction *eviction, const rp_seq *seq, rp_batch_item *item) {
    const int32_t end = RP_EVICTION_OBSERVED - rp_eviction_room(eviction, seq);
    if (end <= 0) return;
    item->n_observed = rp_smaller(end, item->n_tokens);
    item->shares_stride = eviction->max_spans;
    item->shares = eviction->shares + (size_t)(end - item->n_observed) * eviction->max_spans;
    memset(item->shares, 0, (size_t)item->n_observed * eviction->max_spans * sizeof *item->shares);
}

/* The oldest of the spans that hold the recent tokens, or of the newest `most` if those are more.
 */
static int32_t first_recent(const rp_eviction *eviction, const rp_seq *seq, int32_t most) {
    const int32_t oldest = seq->length - eviction->n_recent;
    int32_t first = seq->n_spans - 1;
    while (seq->spans[first].index > oldest && seq->n_spans - first < most) first--;
    return first;
}

/* The least attended first, and among equals the oldest. */
static int compare_ranks(const void *left, const void *right) {
    const rank *a = left, *b = right;
    if (a->share != b->share) return a->share < b->share ? -1 : 1;
    return a->span - b->span;
}

int32_t rp_eviction_apply(rp_eviction *eviction, rp_seq *seq, rp_pages *pool) {
    if (rp_eviction_room(eviction, seq) > 0) return 0;
    const int32_t n_left = eviction->n_pages - (rp_seq_room(seq) < RP_EVICTION_OBSERVED);
    const int32_t n_ranked = first_recent(eviction, seq, n_left - 1) - 1;
    for (int32_t i = 0; i < n_ranked; i++) {
        eviction->ranks[i] = (rank){.span = i + 1};
        for (size_t row = 0; row < RP_EVICTION_OBSERVED; row++) {
            eviction->ranks[i].share += eviction->shares[row * eviction->max_spans + i + 1];
        }
    }
    qsort(eviction->ranks, (size_t)n_ranked, sizeof *eviction->ranks, compare_ranks);
    memset(eviction->dropped, 0, (size_t)seq->n_spans * sizeof *eviction->dropped);
    for (int32_t i = 0; i < seq->n_spans - n_left; i++)
        eviction->dropped[eviction->ranks[i].span] = true;

    const int32_t length = seq->length;
    rp_seq_drop_spans(seq, pool, eviction->dropped);
    return length - seq->length;
}

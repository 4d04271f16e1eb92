/* cache/eviction.h: token eviction, which holds a sequence to a budget of whole pages.
 *
 *   [first][  ][  ][  ][  ][  ][ newest third ]     the last 8 queries rank the pages between
 *   [first]    [  ]        [  ][ newest third ]     positions stay, so holes open
 *
 * The first eviction comes at the prompt's end, or later when the budget is used up; then one comes
 * whenever it is used up again, every 64 tokens. Each span counts as a page. Since holes open, the
 * next token is number rp_seq_end(seq), not seq->length:
 *
 *   rp_eviction_init(&eviction, budget, window, n_prompt, max_length, err);
 *   ... take at most rp_eviction_reusable(&eviction, shifted) tokens from the cache ...
 *   while (rp_seq_end(&seq) < n_tokens) {
 *       n_evicted += rp_eviction_apply(&eviction, &seq, pool);
 *       count = min(n_tokens - rp_seq_end(&seq), rp_eviction_room(&eviction, &seq), step_size);
 *       ... rp_seq_extend by count, and fill in the item ...
 *       rp_eviction_observe(&eviction, &seq, &item);
 *       rp_model_forward(model, &item, 1);
 *   }
 *
 * What goes is a function of the tokens, the prompt's length and the budget, and of the spans if
 * they are shifted; never of chunks, batches, drafts, threads or the instruction set.
 *
 * Drafts count against the room. Rejected ones leave no trace, if they are removed before the next
 * eviction. Each choice of a request has its own state, and they share the prompt's pages up to
 * rp_eviction_reusable. After a preemption the same loop replays the sequence, to the same bits.
 *
 * An eviction lowers exact_length, so insert the sequence in the cache before the first. A sequence
 * with holes must never become a donor.
 *
 * A state of {0} has no budget: it allows everything and drops nothing. One thread at a time. */
#ifndef RP_CACHE_EVICTION_H
#define RP_CACHE_EVICTION_H

#include "kv/seq.h"

enum {
    RP_EVICTION_OBSERVED = 8,
    /* The first page, the newest third, and a page to grow into. */
    RP_EVICTION_LEAST_BUDGET = 4 * RP_PAGE_TOKENS,
};

typedef struct {
    int32_t n_pages;  /* the most that it holds after the prompt; 0 for no budget */
    int32_t n_recent; /* the newest tokens, which stay as far as the budget allows */
    int32_t n_prompt;
    int32_t max_spans;
    uint64_t *shares;               /* [RP_EVICTION_OBSERVED][max_spans] */
    struct rp_eviction_rank *ranks; /* [max_spans] */
    bool *dropped;                  /* [max_spans] */
} rp_eviction;

/* Refuses a budget, in tokens, that is neither 0 nor at least RP_EVICTION_LEAST_BUDGET. */
rp_status rp_eviction_check(int32_t budget, rp_error *err);

/* For a sequence that ends by position `max_length`, and has no more spans than a plan allows for
 * that (cache/plan.h). A budget of 0 is none. The model's sliding `window`, or 0, is kept in
 * place of the newest third if it is larger. On failure *out is {0}. */
rp_status rp_eviction_init(rp_eviction *out, int32_t budget, int32_t window, int32_t n_prompt,
                           int32_t max_length, rp_error *err);

/* Leaves it as {0}. */
void rp_eviction_free(rp_eviction *eviction);

/* How many tokens from the start may come from the cache: the observed ones must be computed. */
int32_t rp_eviction_reusable(const rp_eviction *eviction, bool shifted);

/* How many tokens may be computed before the next eviction. It is 0 when one is due. */
int32_t rp_eviction_room(const rp_eviction *eviction, const rp_seq *seq);

/* Has the item, whose slots the sequence has just claimed, measure those of its tokens that are
 * among the last before an eviction. The item then points into `eviction`. */
void rp_eviction_observe(rp_eviction *eviction, const rp_seq *seq, rp_batch_item *item);

/* If an eviction is due, drops pages until there is room for RP_EVICTION_OBSERVED tokens or more,
 * and lowers exact_length to the first hole. Returns how many tokens went. It cannot fail. */
int32_t rp_eviction_apply(rp_eviction *eviction, rp_seq *seq, rp_pages *pool);

#endif

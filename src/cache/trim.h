/* cache/trim.h: token eviction, which holds a sequence to a budget of whole pages.
 *
 *   [first][  ][  ][  ][  ][  ][ newest third ]     the last 8 queries rank the pages between
 *   [first]    [  ]        [  ][ newest third ]     positions stay, so holes open
 *
 * The first trim comes at the prompt's end, or later when the budget is used up; then one comes
 * whenever it is used up again, every 64 tokens. Each span counts as a page. Since holes open, the
 * next token is number rp_seq_end(seq), not seq->length:
 *
 *   rp_trim_init(&trim, budget, window, n_prompt, max_length, err);
 *   ... take at most rp_trim_reusable(&trim, shifted) tokens from the cache ...
 *   while (rp_seq_end(&seq) < n_tokens) {
 *       n_evicted += rp_trim_apply(&trim, &seq, pool);
 *       count = min(n_tokens - rp_seq_end(&seq), rp_trim_room(&trim, &seq), step_size);
 *       ... rp_seq_extend by count, and fill in the item ...
 *       rp_trim_observe(&trim, &seq, &item);
 *       rp_model_forward(model, &item, 1);
 *   }
 *
 * What goes is a function of the tokens, the prompt's length and the budget, and of the spans if
 * they are shifted; never of chunks, batches, drafts, threads or the instruction set.
 *
 * Drafts      count against the room, with the token before them. Remove the rejected ones from
 *             the end (kv/edit.h, by position) before the next rp_trim_apply; they leave no trace.
 * Choices     have an rp_trim each, and run the loop each by itself: they share the prompt's pages
 *             up to rp_trim_reusable, and compute the rest. They all drop the same at its end. One
 *             that has trimmed no longer has the whole prompt to share.
 * Preemption  The same loop, with the same rp_trim, replays a sequence that was cleared, and gives
 *             the same bits. It needs the whole prompt's pages again, and counts its drops again.
 * The cache   may have all that is exact until the first trim, so enter it before rp_trim_apply:
 *             that lowers exact_length. A sequence with holes must never become a donor.
 * Pages       After the prompt, it holds at most n_pages. rp_seq_reserve for the next step's
 *             tokens is needed as ever, but it goes by seq->length.
 *
 * An rp_trim of {0} has no budget: it allows everything and drops nothing. One thread at a time. */
#ifndef RP_CACHE_TRIM_H
#define RP_CACHE_TRIM_H

#include "kv/seq.h"

enum {
    RP_TRIM_OBSERVED = 8,
    /* The first page, the newest third, and a page to grow into. */
    RP_TRIM_LEAST_BUDGET = 4 * RP_PAGE_TOKENS,
};

typedef struct {
    int32_t n_pages;  /* the budget, rounded down; 0 for none */
    int32_t n_recent; /* the newest tokens, which stay as far as the budget allows */
    int32_t n_prompt;
    int32_t max_spans;
    uint64_t *shares;           /* [RP_TRIM_OBSERVED][max_spans] */
    struct rp_trim_rank *ranks; /* [max_spans] */
    bool *dropped;              /* [max_spans] */
} rp_trim;

/* Refuses a budget, in tokens, that is neither 0 nor at least RP_TRIM_LEAST_BUDGET. */
rp_status rp_trim_check(int32_t budget, rp_error *err);

/* For a sequence that ends by position `max_length`, and has no more spans than a plan allows for
 * that (cache/plan.h). A budget of 0 is none. The model's sliding `window`, or 0, is kept in
 * place of the newest third if it is larger. On failure *out is {0}. */
rp_status rp_trim_init(rp_trim *out, int32_t budget, int32_t window, int32_t n_prompt,
                       int32_t max_length, rp_error *err);

/* Leaves it as {0}. */
void rp_trim_free(rp_trim *trim);

/* How many tokens from the start may come from the cache: the observed ones must be computed. */
int32_t rp_trim_reusable(const rp_trim *trim, bool shifted);

/* How many tokens may be computed before the next trim. It is 0 when one is due. */
int32_t rp_trim_room(const rp_trim *trim, const rp_seq *seq);

/* Has the item, whose slots the sequence has just claimed, measure those of its tokens that are
 * among the last before a trim. The item then points into `trim`. */
void rp_trim_observe(rp_trim *trim, const rp_seq *seq, rp_batch_item *item);

/* If a trim is due, drops pages until there is room for RP_TRIM_OBSERVED tokens or more, and
 * lowers exact_length to the first hole. Returns how many tokens went. It cannot fail. */
int32_t rp_trim_apply(rp_trim *trim, rp_seq *seq, rp_pages *pool);

#endif

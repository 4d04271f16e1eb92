/* cache/plan.h: which tokens of a prompt to take from a donor, and which to compute. A pure
 * function of the two, and of the window pages that there are.
 *
 *   donor    a b c d e f g h i
 *   prompt   a b c g h i k l m      a b c are an exact hit, g h i move by -3, k l m are computed
 *
 * - What the donor has in common with the prompt from token 0 on is taken where it stands.
 * - After that, any run of `least_run` tokens or more is taken, from anywhere and in any order.
 * - The start of each moved run, half of `least_run`, is computed again: those tokens depend most
 *   on what stood before them.
 * - Nothing moves to or from position 0, where models park their attention.
 * - A picture or a recording is taken whole or not at all, so a run's start is computed only up
 *   to it.
 * - Computed tokens need the window pages of the spans just before them. A span that lacks them is
 *   computed too.
 * - Each break costs attention a partly empty tile. Where there would be more than
 *   rp_plan_max_spans, the spans that are cheapest to compute are computed instead. */
#ifndef RP_CACHE_PLAN_H
#define RP_CACHE_PLAN_H

#include "kv/seq.h"

typedef struct {
    int32_t begin, end;
} rp_token_range;

/* Of ranges that are in order, the index of the first that ends after token `at`; else `count`. */
int32_t rp_range_after(const rp_token_range *ranges, int32_t count, int32_t at);

/* A prompt for which KV is wanted. */
typedef struct {
    const int32_t *tokens;
    int32_t n_tokens;
    int32_t start;     /* the sequence has this many tokens already, as exact blocks */
    int32_t usable;    /* tokens from here on must be computed, since their logits are needed */
    int32_t least_run; /* the fewest tokens that are worth moving */
    const rp_token_range *media; /* pictures and recordings, in order */
    int32_t n_media;
    const rp_pages *pool; /* tells which pages have window pages; NULL if there are no windows */
} rp_reuse_query;

/* A computed sequence with no holes: each token's position is its index. */
typedef struct {
    const int32_t *tokens;
    int32_t n_tokens;
    const rp_span *spans;
    int32_t n_spans;
} rp_donor;

typedef struct {
    int32_t target, source, count; /* where it starts in the prompt and in the donor */
} rp_shared_run;

/* To carry it out: compute up to the next span's position, graft that span, and so on. */
typedef struct {
    rp_span *spans; /* those to reuse, in order, at their positions in the prompt */
    size_t capacity;
    int32_t n_spans;
    int32_t n_reused;    /* tokens in the spans */
    int32_t total_spans; /* the most that the sequence will have at the prompt's end */
    int32_t common;      /* tokens from 0 on that the donor and the prompt share */
    rp_shared_run *runs; /* all that they share after that, reused or not, in the prompt's order */
    int32_t n_runs;
} rp_plan;

static inline int32_t rp_plan_max_spans(int32_t n_tokens) {
    return rp_pages_for(n_tokens) + rp_pages_for(n_tokens) / 8 + 4;
}

/* Takes time nearly linear in the two lengths. It holds no page. On failure *out is {0}. */
rp_status rp_plan_create(const rp_reuse_query *query, const rp_donor *donor, rp_plan *out,
                         rp_error *err);

/* Adds the spans of `other`, a plan for the same query from another donor, to each gap in which
 * they save a least run. `common` and `runs` stay the first donor's. On failure nothing changes. */
rp_status rp_plan_fill(rp_plan *plan, const rp_reuse_query *query, const rp_plan *other,
                       rp_error *err);

/* Whether tokens that are computed will need the window pages of span `index`. */
bool rp_plan_needs_window(const rp_plan *plan, int32_t index, const rp_pages *pool);

/* A *gap* is the tokens that are computed before span `index`, or with n_spans after the last. */
rp_token_range rp_plan_gap(const rp_plan *plan, int32_t index, const rp_reuse_query *query);

/* Leaves it as {0}. */
void rp_plan_free(rp_plan *plan);

#endif

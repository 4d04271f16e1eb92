/* The shifted sequences that the cache keeps. */
#include "cache/donors.h"

#include <string.h>

#include "base/alloc.h"
#include "cache/tree.h"

/* Donors may share nearly all their pages, so the pool does not bound their own memory. */
enum { MAX_DONORS = 4096, TOKENS_FOR_EACH_SLOT = 8 };

void rp_kept_remove(rp_cache *cache, rp_kept *kept) {
    rp_kept **link = &cache->donors;
    while (*link != kept) link = &(*link)->next;
    *link = kept->next;
    rp_node_leave_ring(&kept->node);
    for (int32_t i = 0; i < kept->donor.n_spans; i++)
        rp_pages_unkeep(cache->pool, kept->spans[i].page);
    rp_free(kept);
}

static int32_t overlap(int32_t begin, int32_t count, int32_t other_begin, int32_t other_end) {
    const int32_t from = begin > other_begin ? begin : other_begin;
    const int32_t to = begin + count < other_end ? begin + count : other_end;
    return to > from ? to - from : 0;
}

static int64_t found_within(const rp_plan *plan, int32_t begin, int32_t end) {
    int64_t found = overlap(0, plan->common, begin, end);
    for (int32_t i = 0; i < plan->n_runs; i++)
        found += overlap(plan->runs[i].source, plan->runs[i].count, begin, end);
    return found;
}

/* Another chat on the same document may share as much with the donor, but not what was new in it.
 * If the prompt has nearly all of the donor, a mistake costs little. */
static bool is_next_turn(const rp_kept *kept, const rp_plan *plan) {
    const int32_t length = kept->donor.n_tokens, begin = kept->descent.novel_begin,
                  end = kept->descent.novel_end;
    const int64_t found = found_within(plan, 0, length);
    if (length - found <= RP_PAGE_TOKENS) return true;
    return 2 * found >= length && 2 * found_within(plan, begin, end) >= end - begin;
}

rp_descent rp_descent_from(const rp_node *source, const rp_wish *wish, const rp_plan *plan) {
    rp_descent descent = {0};
    int32_t at = plan->common > wish->start ? plan->common : wish->start;
    for (int32_t i = 0; i <= plan->n_runs; i++) {
        const int32_t end = i < plan->n_runs ? plan->runs[i].target : wish->usable;
        if (end - at > descent.novel_end - descent.novel_begin)
            descent = (rp_descent){0, 0, at, end};
        if (i < plan->n_runs) at = end + plan->runs[i].count;
    }
    const rp_kept *kept = source->block == RP_DONOR_BLOCK ? (const rp_kept *)source : NULL;
    if (kept && is_next_turn(kept, plan)) {
        descent.line = kept->descent.line;
        descent.turn = kept->descent.turn + 1;
    }
    return descent;
}

static bool supersedes(const rp_kept *newest, const rp_kept *other) {
    return other->id == newest->id || (other->descent.line == newest->descent.line &&
                                       other->descent.turn + 1 < newest->descent.turn);
}

/* The list is newest first, so those past the bounds are the oldest. */
static void trim(rp_cache *cache) {
    const rp_kept *newest = cache->donors;
    int64_t tokens_left = (int64_t)cache->pool->capacity * RP_PAGE_TOKENS * TOKENS_FOR_EACH_SLOT;
    int32_t count = 1;
    for (rp_kept *kept = newest->next, *next; kept; kept = next) {
        next = kept->next;
        if (supersedes(newest, kept) || ++count > MAX_DONORS ||
            (tokens_left -= kept->donor.n_tokens) < 0)
            rp_kept_remove(cache, kept);
    }
}

void rp_cache_donate(rp_cache *cache, const rp_tenant *tenant, const rp_donation *donation) {
    const rp_seq *seq = donation->seq;
    const size_t spans_size = (size_t)seq->n_spans * sizeof *seq->spans;
    const size_t tokens_size = (size_t)seq->length * sizeof *donation->tokens;
    rp_kept *kept = rp_alloc(1, sizeof *kept + spans_size + tokens_size);
    if (!kept) return;
    kept->node =
        (rp_node){.newer = &kept->node, .older = &kept->node, .page = -1, .block = RP_DONOR_BLOCK};
    kept->tenant = *tenant;
    kept->id = donation->id;
    kept->descent = donation->descent;
    if (kept->descent.line == 0) kept->descent.line = donation->id;
    kept->donor =
        (rp_donor){memcpy(kept->spans + seq->n_spans, donation->tokens, tokens_size), seq->length,
                   memcpy(kept->spans, seq->spans, spans_size), seq->n_spans};
    for (int32_t i = 0; i < seq->n_spans; i++) rp_pages_keep(cache->pool, seq->spans[i].page);

    kept->next = cache->donors;
    cache->donors = kept;
    rp_node_refresh(cache, &kept->node);
    trim(cache);
}

int32_t rp_cache_count_donors(const rp_cache *cache, const rp_digest *key) {
    int32_t count = 0;
    for (const rp_kept *kept = cache->donors; kept; kept = kept->next) {
        count += rp_digest_equal(&kept->tenant.key, key);
    }
    return count;
}

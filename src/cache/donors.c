/* The shifted sequences that the cache stores as donors. */
#include "cache/donors.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/tree.h"

/* Donors may share nearly all their pages, so the pool does not bound their own memory. */
enum { MAX_DONORS = 4096, TOKENS_FOR_EACH_SLOT = 8 };

static void count_kept_windows(rp_cache *cache, const rp_donor_entry *entry, int32_t change) {
    for (int32_t i = entry->donor.n_spans - 1; rp_has_windows(cache->pool) && i >= 0; i--) {
        if (i == 0 || i >= entry->first_window)
            rp_count_window_keeper(cache, entry->spans[i].page, change);
    }
}

void rp_donor_entry_remove(rp_cache *cache, rp_donor_entry *entry) {
    rp_donor_entry **link = &cache->donors;
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
    rp_node_unlink(&entry->node);
    count_kept_windows(cache, entry, -1);
    for (int32_t i = 0; i < entry->donor.n_spans; i++)
        rp_pages_uncache(cache->pool, entry->spans[i].page);
    rp_free(entry);
}

static int32_t overlap(int32_t begin, int32_t count, int32_t other_begin, int32_t other_end) {
    return rp_larger(rp_smaller(begin + count, other_end) - rp_larger(begin, other_begin), 0);
}

static int64_t found_within(const rp_plan *plan, int32_t begin, int32_t end) {
    int64_t found = overlap(0, plan->common, begin, end);
    for (int32_t i = 0; i < plan->n_runs; i++)
        found += overlap(plan->runs[i].source, plan->runs[i].count, begin, end);
    return found;
}

/* Another chat on the same document may share as much with the donor, but not what was new in it.
 * If the prompt has nearly all of the donor, a mistake costs little. */
static bool is_next_turn(const rp_donor_entry *entry, const rp_plan *plan) {
    const int32_t length = entry->donor.n_tokens, begin = entry->lineage.novel_begin,
                  end = entry->lineage.novel_end;
    const int64_t found = found_within(plan, 0, length);
    if (length - found <= RP_PAGE_TOKENS) return true;
    return 2 * found >= length && 2 * found_within(plan, begin, end) >= end - begin;
}

rp_lineage rp_lineage_from(const rp_node *source, const rp_reuse_query *query,
                           const rp_plan *plan) {
    rp_lineage lineage = {0};
    int32_t at = rp_larger(plan->common, query->start);
    for (int32_t i = 0; i <= plan->n_runs; i++) {
        const int32_t end = i < plan->n_runs ? plan->runs[i].target : query->usable;
        if (end - at > lineage.novel_end - lineage.novel_begin)
            lineage = (rp_lineage){0, 0, at, end};
        if (i < plan->n_runs) at = end + plan->runs[i].count;
    }
    const rp_donor_entry *entry =
        source->block == RP_DONOR_BLOCK ? (const rp_donor_entry *)source : NULL;
    if (entry && is_next_turn(entry, plan)) {
        lineage.conversation = entry->lineage.conversation;
        lineage.turn = entry->lineage.turn + 1;
    }
    return lineage;
}

static bool supersedes(const rp_donor_entry *newest, const rp_donor_entry *other) {
    return other->id == newest->id ||
           (other->lineage.conversation == newest->lineage.conversation &&
            other->lineage.turn + 1 < newest->lineage.turn);
}

/* The list is newest first, so those past the bounds are the oldest. */
static void drop_old_donors(rp_cache *cache) {
    const rp_donor_entry *newest = cache->donors;
    int64_t tokens_left = (int64_t)cache->pool->capacity * RP_PAGE_TOKENS * TOKENS_FOR_EACH_SLOT;
    int32_t count = 1;
    for (rp_donor_entry *entry = newest->next, *next; entry; entry = next) {
        next = entry->next;
        if (supersedes(newest, entry) || ++count > MAX_DONORS ||
            (tokens_left -= entry->donor.n_tokens) < 0)
            rp_donor_entry_remove(cache, entry);
    }
}

void rp_cache_donate(rp_cache *cache, const rp_tenant *tenant, const rp_donation *donation) {
    const rp_seq *seq = donation->seq;
    const size_t spans_size = (size_t)seq->n_spans * sizeof *seq->spans;
    const size_t tokens_size = (size_t)seq->length * sizeof *donation->tokens;
    rp_donor_entry *entry = rp_alloc(1, sizeof *entry + spans_size + tokens_size);
    if (!entry) return;
    entry->node = (rp_node){
        .newer = &entry->node, .older = &entry->node, .page = -1, .block = RP_DONOR_BLOCK};
    entry->tenant = *tenant;
    entry->id = donation->id;
    entry->lineage = donation->lineage;
    if (entry->lineage.conversation == 0) entry->lineage.conversation = donation->id;
    entry->donor =
        (rp_donor){memcpy(entry->spans + seq->n_spans, donation->tokens, tokens_size), seq->length,
                   memcpy(entry->spans, seq->spans, spans_size), seq->n_spans};
    for (int32_t i = 0; i < seq->n_spans; i++) rp_pages_cache(cache->pool, seq->spans[i].page);
    const rp_batch_item all = {.spans = seq->spans, .n_spans = seq->n_spans};
    const int32_t fork = rp_smaller(donation->fork, seq->length);
    entry->first_window =
        rp_item_span_at(&all, fork - RP_PAGE_TOKENS - rp_window_reach(cache->pool));
    count_kept_windows(cache, entry, 1);

    entry->next = cache->donors;
    cache->donors = entry;
    rp_node_touch(cache, &entry->node);
    drop_old_donors(cache);
}

int32_t rp_cache_count_donors(const rp_cache *cache, const rp_digest *key) {
    int32_t count = 0;
    for (const rp_donor_entry *entry = cache->donors; entry; entry = entry->next) {
        count += rp_digest_equal(&entry->tenant.key, key);
    }
    return count;
}

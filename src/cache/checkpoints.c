#include "cache/checkpoints.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/thinning.h"

/* The entry of the last checkpoint within the first `limit` tokens of a match, or NULL. */
static rp_state_entry *find_entry(const rp_prefix_match *match, int32_t limit) {
    limit = rp_smaller(limit, match->length);
    if (limit <= 0) return NULL;
    const rp_node *node = match->node;
    while (node->block * RP_PAGE_TOKENS >= limit) node = node->parent;
    return rp_node_last_checkpoint(node->parent, node->tokens,
                                   limit - node->block * RP_PAGE_TOKENS);
}

rp_state_checkpoint rp_cache_find_checkpoint(const rp_prefix_match *match, int32_t limit) {
    const rp_state_entry *entry = find_entry(match, limit);
    return entry ? entry->checkpoint : (rp_state_checkpoint){0};
}

rp_state_checkpoint rp_cache_find_tiered_checkpoint(const rp_prefix_match *match, int32_t limit) {
    const rp_state_entry *entry = find_entry(match, limit);
    while (entry && !entry->checkpoint.is_tiered) entry = rp_state_entry_before(entry);
    return entry ? entry->checkpoint : (rp_state_checkpoint){0};
}

void rp_cache_renew_checkpoint(rp_cache *cache, const rp_prefix_match *match, int32_t limit) {
    rp_state_entry *entry = find_entry(match, limit);
    if (entry) entry->used_at = cache->n_added;
}

void rp_cache_resume_at_checkpoint(rp_cache *cache, const rp_prefix_match *match, bool goes_on) {
    rp_state_entry *entry = find_entry(match, match->length);
    if (!entry) return;
    entry->used_at = cache->n_added;
    entry->checkpoint.is_guess = goes_on && !entry->was_passed;
    entry->was_passed |= goes_on;
}

void rp_cache_leave_checkpoints(const rp_prefix_match *match) {
    for (rp_state_entry *entry = find_entry(match, match->length); entry;
         entry = rp_state_entry_before(entry)) {
        entry->checkpoint.is_guess |= !entry->checkpoint.is_shared;
    }
}

void rp_cache_add_checkpoint(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens,
                             rp_state_checkpoint checkpoint) {
    const rp_prefix_match match = rp_cache_match(cache, tenant, tokens, checkpoint.length);
    if (!match.node || match.length < checkpoint.length) return; /* C4 */
    const int32_t with_window = rp_cache_find_window(cache, &match, checkpoint.length).length;
    if (!checkpoint.state && checkpoint.length - with_window >= RP_PAGE_TOKENS) return;
    rp_state_entry *entry = find_entry(&match, checkpoint.length);
    if (entry && entry->checkpoint.length == checkpoint.length) {
        entry->used_at = cache->n_added;
        entry->checkpoint.is_guess &= checkpoint.is_guess;
        entry->checkpoint.is_likely |= checkpoint.is_likely;
        entry->checkpoint.is_tiered |= checkpoint.is_tiered;
        entry->checkpoint.is_shared |= checkpoint.is_shared;
        return;
    }
    const bool has_room =
        rp_grow(&cache->entries, &cache->entries_capacity, cache->n_entries + 1, sizeof entry);
    entry = has_room ? rp_alloc(1, sizeof *entry) : NULL;
    if (!entry) return;
    *entry = (rp_state_entry){.checkpoint = checkpoint,
                              .anchor = match.node->parent,
                              .used_at = ++cache->n_added,
                              .count = checkpoint.length - match.node->block * RP_PAGE_TOKENS};
    memcpy(entry->tokens, match.node->tokens, sizeof entry->tokens);
    rp_state_entry_add(cache, entry);
    rp_thin_path(cache, entry);
}

int32_t rp_cache_count_checkpoints(const rp_cache *cache, const rp_digest *key) {
    int32_t count = 0;
    for (size_t i = 0; i < cache->n_entries; i++) {
        const rp_node *root = cache->entries[i]->anchor;
        while (root->block >= 0) root = root->parent;
        count += rp_root_has_key(root, key);
    }
    return count;
}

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

void rp_cache_add_checkpoint(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens,
                             rp_state_checkpoint checkpoint) {
    const rp_prefix_match match = rp_cache_match(cache, tenant, tokens, checkpoint.length);
    if (!match.node || match.length < checkpoint.length) return; /* C4 */
    rp_state_entry *entry = find_entry(&match, checkpoint.length);
    if (entry && entry->checkpoint.length == checkpoint.length) {
        entry->used_at = cache->n_added;
        entry->checkpoint.is_guess &= checkpoint.is_guess;
        entry->checkpoint.is_tiered |= checkpoint.is_tiered;
        return;
    }
    entry = rp_alloc(1, sizeof *entry);
    if (!entry) return;
    rp_node *anchor = match.node->parent;
    *entry = (rp_state_entry){.checkpoint = checkpoint,
                              .anchor = anchor,
                              .next = anchor->checkpoints,
                              .used_at = ++cache->n_added,
                              .count = checkpoint.length - match.node->block * RP_PAGE_TOKENS};
    memcpy(entry->tokens, match.node->tokens, sizeof entry->tokens);
    anchor->checkpoints = entry;
    cache->by_state[rp_state_number(cache->pool, checkpoint.state)] = entry;
    rp_state_cache(cache->pool, checkpoint.state);
    rp_thin_path(cache, entry);
}

int32_t rp_cache_count_checkpoints(const rp_cache *cache, const rp_digest *key) {
    int32_t count = 0;
    for (int32_t i = 0; i < rp_states_numbered(cache->pool); i++) {
        if (!cache->by_state[i]) continue;
        const rp_node *root = cache->by_state[i]->anchor;
        while (root->block >= 0) root = root->parent;
        count += rp_root_has_key(root, key);
    }
    return count;
}

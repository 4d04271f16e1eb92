#include "cache/windows.h"

#include "base/bounds.h"

static bool is_kept(const rp_cache *cache, int32_t page) {
    const rp_node *node = cache->by_page[page];
    return cache->window_keepers[page] > 0 || (node && rp_node_has_checkpoint(node));
}

bool rp_drop_loose_window(rp_cache *cache) {
    rp_pages *pool = cache->pool;
    if (!rp_has_windows(pool)) return false;
    for (int32_t page; (page = rp_window_oldest(pool, RP_WINDOWS_LOOSE)) >= 0;) {
        if (!is_kept(cache, page)) {
            rp_pages_drop_window(pool, page);
            return true;
        }
        rp_window_set_aside(pool, page);
    }
    return false;
}

/* Of the node and its siblings, the one with window pages that shares most of its first `count`
 * tokens. */
static rp_lookup find_with_window(const rp_pages *pool, const rp_node *node, int32_t count) {
    rp_lookup best = {0};
    const rp_node *parent = node->parent;
    for (size_t i = 0; i < parent->n_children && best.common < count; i++) {
        rp_node *other = parent->children[i];
        if (!rp_window_exists(pool, other->page)) continue;
        const int32_t common =
            rp_common_prefix(other->tokens, node->tokens, rp_smaller(count, other->count));
        if (common > best.common) best = (rp_lookup){.child = other, .common = common};
    }
    return best;
}

rp_prefix_match rp_cache_find_window(const rp_cache *cache, const rp_prefix_match *match,
                                     int32_t limit) {
    const rp_pages *pool = cache->pool;
    rp_prefix_match found = {.length = rp_smaller(limit, match->length), .node = match->node};
    if (!rp_has_windows(pool) || found.length == 0) return found;
    while (found.node->block * RP_PAGE_TOKENS >= found.length) found.node = found.node->parent;
    const rp_node *node = found.node;
    if (!rp_window_exists(pool, node->page)) {
        const int32_t begin = node->block * RP_PAGE_TOKENS;
        const rp_lookup other = find_with_window(pool, node, found.length - begin);
        if (other.child)
            found = (rp_prefix_match){begin + other.common, .node = node = other.child};
    }
    /* Each block that lacks its window pages moves the end before it, if it is within reach. */
    for (; node->block >= 0; node = node->parent) {
        const int32_t begin = node->block * RP_PAGE_TOKENS;
        const bool is_needed =
            begin == 0 || begin + RP_PAGE_TOKENS > found.length - rp_window_reach(pool);
        if (is_needed && !rp_window_exists(pool, node->page))
            found = (rp_prefix_match){begin, .node = node->parent};
    }
    return found;
}

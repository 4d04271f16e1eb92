#include "cache/cache.h"

#include <string.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/bounds.h"
#include "cache/thinning.h"
#include "cache/windows.h"

bool rp_tenant_equal(const rp_tenant *a, const rp_tenant *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

rp_status rp_cache_create(rp_pages *pool, rp_cache **out, rp_error *err) {
    rp_cache *cache = rp_alloc(1, sizeof *cache);
    *out = cache;
    if (!cache) return rp_no_memory(err);
    cache->pool = pool;
    cache->top = (rp_node){.newer = &cache->top, .older = &cache->top, .page = -1, .block = -2};
    cache->by_page = rp_alloc((size_t)pool->capacity, sizeof *cache->by_page);
    cache->tags = rp_alloc((size_t)pool->capacity, sizeof *cache->tags);
    cache->window_keepers =
        rp_alloc(rp_has_windows(pool) ? (size_t)pool->capacity : 0, sizeof *cache->window_keepers);
    if (cache->by_page && cache->tags && cache->window_keepers) return RP_OK;
    rp_cache_free(out);
    return rp_no_memory(err);
}

void rp_cache_free(rp_cache **cache) {
    if (!*cache) return;
    rp_node *top = &(*cache)->top;
    while (top->n_children > 0) rp_node_remove_tree(*cache, top->children[top->n_children - 1]);
    while ((*cache)->donors) rp_donor_entry_remove(*cache, (*cache)->donors);
    rp_free(top->children);
    rp_free((*cache)->by_page);
    rp_free((*cache)->tags);
    rp_free((*cache)->window_keepers);
    rp_free((*cache)->entries);
    rp_free(*cache);
    *cache = NULL;
}

/* The child is the tenant's root, or NULL. */
static rp_lookup find_root(const rp_cache *cache, const rp_tenant *tenant,
                           int32_t name[RP_TENANT_TOKENS]) {
    memcpy(name, tenant, sizeof *tenant);
    rp_lookup found = rp_node_find(&cache->top, name, RP_TENANT_TOKENS);
    if (found.common < RP_TENANT_TOKENS) found.child = NULL;
    return found;
}

rp_node *rp_tree_root(const rp_cache *cache, const rp_tenant *tenant) {
    int32_t name[RP_TENANT_TOKENS];
    return find_root(cache, tenant, name).child;
}

static int32_t block_size(int32_t n_tokens, int32_t block) {
    return rp_smaller(n_tokens - block * RP_PAGE_TOKENS, RP_PAGE_TOKENS);
}

rp_prefix_match rp_cache_match(const rp_cache *cache, const rp_tenant *tenant,
                               const int32_t *tokens, int32_t n_tokens) {
    rp_prefix_match match = {.node = rp_tree_root(cache, tenant)};
    while (match.node && match.length < n_tokens) {
        const int32_t count = block_size(n_tokens, match.node->block + 1);
        const rp_lookup found = rp_node_find(match.node, tokens + match.length, count);
        if (!found.child) {
            match.diverged = match.length > 0 && match.node->n_children > 0;
            break;
        }
        match.node = found.child;
        match.length += found.common;
        if (found.common < RP_PAGE_TOKENS) {
            match.diverged = found.common < count && found.common < found.child->count;
            break;
        }
    }
    return match;
}

void rp_cache_view(const rp_prefix_match *match, int32_t length, rp_seq *view) {
    const int32_t n_blocks = rp_pages_for(length);
    if (n_blocks == 0) return;
    /* The path leads upwards, so its pages wait in the spans that they will become. */
    for (const rp_node *node = match->node; node->block >= 0; node = node->parent) {
        if (node->block < n_blocks) view->spans[node->block].page = node->page;
    }
    for (int32_t block = 0; block < n_blocks; block++) {
        rp_seq_view_block(view, view->spans[block].page, block_size(length, block));
    }
}

/* Returns the node that covers the block's tokens, or NULL if the block must wait. */
static rp_node *insert_block(rp_cache *cache, rp_node *parent, const int32_t *tokens, int32_t count,
                             rp_seq *seq) {
    const int32_t block = parent->block + 1, page = seq->spans[block].page;
    const rp_lookup found = rp_node_find(parent, tokens, count);
    if (found.child && found.common == count) {
        if (count == RP_PAGE_TOKENS)
            return rp_seq_replace(seq, cache->pool, block, found.child->page) ? found.child : NULL;
        const bool brings_window = rp_window_exists(cache->pool, page) &&
                                   !rp_window_exists(cache->pool, found.child->page);
        if (!brings_window || count < found.child->count) return found.child;
    }
    if (found.child && found.common == found.child->count) {
        rp_node_lengthen(cache, found.child, tokens, count, page);
        return found.child;
    }
    return rp_node_add(cache, parent, found.place, tokens, count, page);
}

static void remove_if_empty_root(rp_cache *cache, rp_node *node) {
    if (node->block == -1 && node->n_children == 0) rp_node_remove_leaf(cache, node);
}

/* The node of the last whole block that the sequence has in the tree already, or NULL. */
static rp_node *last_inserted(const rp_cache *cache, const rp_seq *seq, int32_t length) {
    for (int32_t block = length / RP_PAGE_TOKENS - 1; block >= 0; block--) {
        rp_node *node = cache->by_page[seq->spans[block].page];
        if (node && node->count == RP_PAGE_TOKENS) return node;
    }
    return NULL;
}

void rp_cache_insert(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens,
                     int32_t length, rp_seq *seq) {
    RP_ASSERT(length <= seq->exact_length); /* C2 */
    if (length == 0) return;
    rp_node *start = last_inserted(cache, seq, length);
    if (!start) {
        int32_t name[RP_TENANT_TOKENS];
        const rp_lookup root = find_root(cache, tenant, name);
        start = root.child
                    ? root.child
                    : rp_node_add(cache, &cache->top, root.place, name, RP_TENANT_TOKENS, -1);
        if (!start) return;
    }
    rp_node *node = start;
    for (int32_t block = start->block + 1; node && block < rp_pages_for(length); block++) {
        node = insert_block(cache, node, tokens + block * RP_PAGE_TOKENS, block_size(length, block),
                            seq);
    }
    remove_if_empty_root(cache, start);
}

bool rp_cache_tag(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens, int32_t length,
                  const rp_seq *seq, uint64_t tag) {
    const rp_prefix_match match = rp_cache_match(cache, tenant, tokens, length);
    if (match.node && match.length == length && cache->tags[match.node->page] != tag) return false;
    cache->tags[seq->spans[length / RP_PAGE_TOKENS - 1].page] = tag;
    return true;
}

/* From the leaf upwards, so that a node is never older than one below it. */
void rp_cache_touch(rp_cache *cache, const rp_seq *seq) {
    for (int32_t block = rp_pages_for(seq->exact_length) - 1; block >= 0; block--) {
        rp_node *node = cache->by_page[seq->spans[block].page];
        if (!node) continue;
        RP_ASSERT(block == 0 || node->parent->page == seq->spans[block - 1].page); /* C3 */
        rp_node_touch(cache, node);
    }
}

/* Whether the pages that no sequence holds are all recurrent states or window pages. */
static bool all_tokens_are_held(const rp_pages *pool) {
    const rp_state_table *states = &pool->states;
    const rp_window_table *windows = &pool->windows;
    return pool->n_used - pool->n_active ==
           (states->n_used - states->n_active) * states->n_pages +
               (windows->n_used - windows->n_active) * windows->shape.n_pages;
}

/* The oldest node is a leaf, unless only pages below it were held, by shifted sequences. */
int32_t rp_cache_evict(rp_cache *cache, int32_t n_free) {
    rp_pages *pool = cache->pool;
    const int32_t n_used = pool->n_used;
    while (pool->capacity - pool->n_used < n_free && pool->n_used > pool->n_active) {
        if (rp_drop_loose_window(cache)) continue;
        rp_node *oldest = cache->top.newer, *parent = oldest->parent;
        rp_state_entry *needing;
        if (oldest->block == RP_DONOR_BLOCK) {
            rp_donor_entry_remove(cache, (rp_donor_entry *)oldest);
        } else if (all_tokens_are_held(pool)) {
            if (!rp_thin_cache(cache, NULL))
                rp_pages_drop_window(pool, rp_window_oldest(pool, RP_WINDOWS_KEPT));
        } else if (pool->pages[oldest->page].holders > 0) {
            rp_node_touch(cache, oldest);
        } else if ((needing = rp_node_own_checkpoint(oldest))) {
            rp_thin_cache(cache, needing);
        } else {
            rp_node_remove_tree(cache, oldest);
            remove_if_empty_root(cache, parent);
        }
    }
    return n_used - pool->n_used;
}

int64_t rp_cache_flush(rp_cache *cache, const rp_digest *key) {
    int64_t n_tokens = 0;
    for (size_t i = cache->top.n_children; i-- > 0;) {
        rp_node *root = cache->top.children[i];
        if (rp_root_has_key(root, key)) n_tokens += rp_node_remove_tree(cache, root);
    }
    for (rp_donor_entry *entry = cache->donors, *next; entry; entry = next) {
        next = entry->next;
        if (!rp_digest_equal(&entry->tenant.key, key)) continue;
        n_tokens += entry->donor.n_tokens;
        rp_donor_entry_remove(cache, entry);
    }
    return n_tokens;
}

/* A queue of runs, each with the node at which it starts. */
typedef struct {
    rp_cache_run *runs;
    const rp_node **starts;
    size_t count;
} listing;

static void queue_children(listing *list, const rp_node *node, int32_t parent) {
    for (size_t i = 0; i < node->n_children; i++, list->count++) {
        list->starts[list->count] = node->children[i];
        list->runs[list->count] = (rp_cache_run){.id = (int32_t)list->count,
                                                 .parent = parent,
                                                 .start = (node->block + 1) * RP_PAGE_TOKENS};
    }
}

rp_status rp_cache_list(const rp_cache *cache, const rp_digest *key, rp_cache_run **out,
                        size_t *count, rp_error *err) {
    const size_t most = (size_t)cache->pool->n_used;
    listing list = {rp_alloc(most, sizeof *list.runs), rp_alloc(most, sizeof *list.starts), 0};
    if (!list.runs || !list.starts) {
        rp_free(list.runs);
        rp_free(list.starts);
        return rp_no_memory(err);
    }
    for (size_t i = 0; i < cache->top.n_children; i++) {
        if (rp_root_has_key(cache->top.children[i], key))
            queue_children(&list, cache->top.children[i], -1);
    }
    for (size_t i = 0; i < list.count; i++) {
        rp_cache_run *run = &list.runs[i];
        const rp_node *node = list.starts[i];
        run->active = cache->pool->pages[node->page].holders > 0;
        for (;; node = node->children[0]) {
            run->n_tokens += node->count;
            run->n_pages++;
            run->n_windows += rp_window_exists(cache->pool, node->page);
            if (node->n_children != 1) break;
        }
        queue_children(&list, node, run->id);
    }
    rp_free(list.starts);
    *out = list.runs;
    *count = list.count;
    return RP_OK;
}

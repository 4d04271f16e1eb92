#include "cache/tree.h"

#include <string.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/bounds.h"

int32_t rp_common_prefix(const int32_t *a, const int32_t *b, int32_t n) {
    enum { STRIDE = 64 };
    int32_t i = 0;
    while (n - i >= STRIDE && memcmp(a + i, b + i, STRIDE * sizeof *a) == 0) i += STRIDE;
    while (i < n && a[i] == b[i]) i++;
    return i;
}

/* Of sorted children, the one that shares most with the tokens is next to where they would go, and
 * a binary search looks at both of those neighbours. */
rp_lookup rp_node_find(const rp_node *parent, const int32_t *tokens, int32_t count) {
    rp_lookup found = {0};
    size_t end = parent->n_children;
    while (found.place < end) {
        const size_t middle = found.place + (end - found.place) / 2;
        rp_node *child = parent->children[middle];
        const int32_t most = rp_smaller(count, child->count);
        const int32_t common = rp_common_prefix(child->tokens, tokens, most);
        if (common > found.common) {
            found.child = child;
            found.common = common;
        }
        if (common < most ? child->tokens[common] < tokens[common] : child->count < count) {
            found.place = middle + 1;
        } else {
            end = middle;
        }
    }
    return found;
}

void rp_node_unlink(rp_node *node) {
    node->newer->older = node->older;
    node->older->newer = node->newer;
}

void rp_node_touch(rp_cache *cache, rp_node *node) {
    rp_node_unlink(node);
    node->newer = &cache->top;
    node->older = cache->top.older;
    node->newer->older = node->older->newer = node;
}

static void set_page(rp_cache *cache, rp_node *node, int32_t page) {
    if (node->page == page) return;
    if (node->page >= 0) {
        cache->by_page[node->page] = NULL;
        rp_pages_uncache(cache->pool, node->page);
    }
    node->page = page;
    if (page >= 0) {
        cache->by_page[page] = node;
        rp_pages_cache(cache->pool, page);
    }
}

void rp_node_lengthen(rp_cache *cache, rp_node *node, const int32_t *tokens, int32_t count,
                      int32_t page) {
    memcpy(node->tokens, tokens, (size_t)count * sizeof *tokens);
    node->count = count;
    set_page(cache, node, page);
    if (page >= 0) rp_node_touch(cache, node);
}

/* Whether two children are sorted, and differ before either ends. */
static bool precedes(const rp_node *a, const rp_node *b) {
    const int32_t most = rp_smaller(a->count, b->count);
    const int32_t common = rp_common_prefix(a->tokens, b->tokens, most);
    return common < most && a->tokens[common] < b->tokens[common];
}

rp_node *rp_node_add(rp_cache *cache, rp_node *parent, size_t place, const int32_t *tokens,
                     int32_t count, int32_t page) {
    /* Most nodes have one child, so the array starts at one. */
    if (parent->n_children == parent->capacity) {
        const size_t capacity = 2 * parent->capacity + 1;
        rp_node **children = rp_realloc(parent->children, capacity, sizeof *children);
        if (!children) return NULL;
        parent->children = children;
        parent->capacity = capacity;
    }
    rp_node *node = rp_alloc(1, sizeof *node);
    if (!node) return NULL;
    *node = (rp_node){
        .parent = parent, .newer = node, .older = node, .page = -1, .block = parent->block + 1};
    rp_node_lengthen(cache, node, tokens, count, page);
    rp_node **at = parent->children + place;
    memmove(at + 1, at, (parent->n_children++ - place) * sizeof *at);
    *at = node;
    RP_ASSERT(place == 0 || precedes(at[-1], node)); /* C1 */
    RP_ASSERT(place + 1 == parent->n_children || precedes(node, at[1]));
    return node;
}

bool rp_root_has_key(const rp_node *root, const rp_digest *key) {
    return memcmp(root->tokens, key, sizeof *key) == 0;
}

static bool lies_within(const rp_state_entry *entry, const int32_t *tokens, int32_t count) {
    return entry->count <= count &&
           memcmp(entry->tokens, tokens, (size_t)entry->count * sizeof *tokens) == 0;
}

rp_state_entry *rp_node_last_checkpoint(const rp_node *anchor, const int32_t *tokens,
                                        int32_t count) {
    rp_state_entry *last = NULL;
    for (; anchor && !last; anchor = anchor->parent) {
        for (rp_state_entry *entry = anchor->checkpoints; entry; entry = entry->next) {
            if ((!last || entry->count > last->count) && lies_within(entry, tokens, count))
                last = entry;
        }
        tokens = anchor->tokens;
        count = anchor->count;
    }
    return last;
}

rp_state_entry *rp_state_entry_before(const rp_state_entry *entry) {
    return rp_node_last_checkpoint(entry->anchor, entry->tokens, entry->count - 1);
}

bool rp_node_has_checkpoint(const rp_node *node) {
    const rp_state_entry *entry = node->parent->checkpoints;
    while (entry && !lies_within(entry, node->tokens, node->count)) entry = entry->next;
    return entry != NULL;
}

void rp_count_window_keeper(rp_cache *cache, int32_t page, int32_t change) {
    cache->window_keepers[page] += change;
    if (cache->window_keepers[page] == 0) rp_window_give_up(cache->pool, page);
}

/* The anchor and the nodes above it are full, so their pages never change. The window is counted
 * from the anchor's end or before, so that a prompt which leaves before the checkpoint loses only a
 * page. */
static void count_kept_windows(rp_cache *cache, const rp_state_entry *entry, int32_t change) {
    const int32_t reach =
        rp_window_reach(cache->pool) + rp_larger(RP_WINDOW_SLACK - entry->count, 0);
    const int32_t last_beyond = entry->anchor->block - rp_pages_for(reach);
    for (const rp_node *node = entry->anchor; node->block >= 0; node = node->parent) {
        if (node->block > last_beyond || node->block == 0)
            rp_count_window_keeper(cache, node->page, change);
    }
}

void rp_state_entry_add(rp_cache *cache, rp_state_entry *entry) {
    entry->next = entry->anchor->checkpoints;
    entry->anchor->checkpoints = entry;
    entry->number = cache->n_entries++;
    cache->entries[entry->number] = entry;
    if (entry->checkpoint.state) rp_state_cache(cache->pool, entry->checkpoint.state);
    if (rp_has_windows(cache->pool)) count_kept_windows(cache, entry, 1);
}

static void give_up_windows(rp_cache *cache, const rp_state_entry *entry) {
    for (size_t i = 0; i < entry->anchor->n_children; i++) {
        const rp_node *child = entry->anchor->children[i];
        if (lies_within(entry, child->tokens, child->count))
            rp_window_give_up(cache->pool, child->page);
    }
    count_kept_windows(cache, entry, -1);
}

void rp_state_entry_remove(rp_cache *cache, rp_state_entry *entry) {
    rp_state_entry **link = &entry->anchor->checkpoints;
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
    rp_state_entry *last = cache->entries[--cache->n_entries];
    last->number = entry->number;
    cache->entries[last->number] = last;
    if (entry->checkpoint.state) rp_state_uncache(cache->pool, entry->checkpoint.state);
    if (rp_has_windows(cache->pool)) give_up_windows(cache, entry);
    rp_free(entry);
}

/* The siblings are sorted, so if any has a checkpoint's tokens, one of the two neighbours has. */
rp_state_entry *rp_node_own_checkpoint(const rp_node *node) {
    const rp_node *parent = node->parent;
    if (!parent->checkpoints) return NULL;
    const size_t place = rp_node_find(parent, node->tokens, node->count).place;
    const rp_node *left = place > 0 ? parent->children[place - 1] : NULL;
    const rp_node *right = place + 1 < parent->n_children ? parent->children[place + 1] : NULL;
    for (rp_state_entry *entry = parent->checkpoints; entry; entry = entry->next) {
        if (lies_within(entry, node->tokens, node->count) &&
            !(left && lies_within(entry, left->tokens, left->count)) &&
            !(right && lies_within(entry, right->tokens, right->count))) {
            return entry;
        }
    }
    return NULL;
}

void rp_node_remove_leaf(rp_cache *cache, rp_node *leaf) {
    RP_ASSERT(!leaf->checkpoints); /* C4 */
    for (rp_state_entry *entry; (entry = rp_node_own_checkpoint(leaf));)
        rp_state_entry_remove(cache, entry);
    rp_node *parent = leaf->parent;
    const size_t place = rp_node_find(parent, leaf->tokens, leaf->count).place;
    rp_node **at = parent->children + place;
    memmove(at, at + 1, (--parent->n_children - place) * sizeof *at);
    set_page(cache, leaf, -1);
    rp_node_unlink(leaf);
    rp_free(leaf->children);
    rp_free(leaf);
}

/* No recursion: a path has a node for every 64 tokens. */
int64_t rp_node_remove_tree(rp_cache *cache, rp_node *node) {
    const rp_node *above = node->parent;
    int64_t n_tokens = 0;
    while (node != above) {
        for (; node->n_children > 0; node = node->children[node->n_children - 1]) {
            while (node->checkpoints) rp_state_entry_remove(cache, node->checkpoints);
        }
        rp_node *parent = node->parent;
        if (node->page >= 0) n_tokens += node->count;
        rp_node_remove_leaf(cache, node);
        node = parent;
    }
    return n_tokens;
}

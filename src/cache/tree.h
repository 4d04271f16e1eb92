/* cache/tree.h: the nodes behind cache.h, and the edits that keep their links whole. */
#ifndef RP_CACHE_TREE_H
#define RP_CACHE_TREE_H

#include "cache/checkpoints.h"
#include "cache/donors.h"

/* A tenant's root is a node with no page, whose tokens spell the tenant. The roots are the children
 * of one top node, so a tenant is found like any other child. */
enum { RP_TENANT_TOKENS = sizeof(rp_tenant) / sizeof(int32_t) };

typedef struct rp_node {
    struct rp_node *parent;
    struct rp_node **children; /* in the order of their tokens */
    size_t n_children, capacity;
    /* The LRU list, a ring through the nodes with a page, the donors and the top node. */
    struct rp_node *newer, *older;
    struct rp_state_entry *checkpoints; /* those that lie within its children */
    int32_t page;                       /* or -1 */
    int32_t block;                      /* its place in a sequence; -1 for a root */
    int32_t count;
    int32_t tokens[RP_PAGE_TOKENS];
} rp_node;

enum { RP_DONOR_BLOCK = -3 };

/* A cached sequence that was shifted. Its node, with RP_DONOR_BLOCK, is only for the LRU list. */
typedef struct rp_donor_entry {
    rp_node node;
    struct rp_donor_entry *next;
    rp_tenant tenant;
    uint64_t id;
    rp_lineage lineage;
    int32_t first_window; /* it keeps the window pages of the spans from this one on */
    rp_donor donor;
    rp_span spans[]; /* followed by the tokens */
} rp_donor_entry;

/* A checkpoint belongs to the node of the last whole block before it, its anchor, and has the rest
 * of its tokens itself. Several children may begin with those, and it serves them all. */
typedef struct rp_state_entry {
    rp_state_checkpoint checkpoint;
    rp_node *anchor;
    struct rp_state_entry *next; /* of the same anchor */
    size_t number;               /* its place in the cache's list */
    uint64_t used_at;            /* the cache's n_added at that time */
    int32_t n_saved;             /* tokens since the checkpoint before it, when last measured */
    bool was_passed;             /* a prompt has resumed at it, and gone on */
    int32_t count;               /* from 1 to RP_PAGE_TOKENS */
    int32_t tokens[RP_PAGE_TOKENS];
} rp_state_entry;

struct rp_cache {
    rp_pages *pool;
    rp_node top;              /* top.older is the newest node, and top.newer the oldest */
    rp_node **by_page;        /* each page's node, or NULL */
    uint64_t *tags;           /* of the pages that have been given one */
    rp_donor_entry *donors;   /* newest first */
    int32_t *window_keepers;  /* for each page: checkpoints and donors that keep its window pages */
    rp_state_entry **entries; /* all checkpoints, in no order */
    size_t n_entries, entries_capacity;
    uint64_t n_added; /* checkpoints, ever; their ages are counted in these */
};

typedef struct {
    rp_node *child; /* the one that shares most with the tokens; NULL if none shares any */
    int32_t common;
    size_t place; /* where a child with these tokens belongs */
} rp_lookup;

rp_lookup rp_node_find(const rp_node *parent, const int32_t *tokens, int32_t count);

/* NULL if memory runs out. */
rp_node *rp_node_add(rp_cache *cache, rp_node *parent, size_t place, const int32_t *tokens,
                     int32_t count, int32_t page);

/* Gives a node more tokens, which begin with its own, and the page that has them. */
void rp_node_lengthen(rp_cache *cache, rp_node *node, const int32_t *tokens, int32_t count,
                      int32_t page);

/* The checkpoints that need it go too. */
void rp_node_remove_leaf(rp_cache *cache, rp_node *leaf);

/* Removes a node with all below it. Returns the number of tokens in their pages. */
int64_t rp_node_remove_tree(rp_cache *cache, rp_node *node);

/* Moves it to the new end of the LRU list; or takes it out of that list. */
void rp_node_touch(rp_cache *cache, rp_node *node);
void rp_node_unlink(rp_node *node);

/* The last checkpoint on the path that leads through `anchor` and then `count` more tokens; or the
 * one before an entry. NULL if there is none. */
rp_state_entry *rp_node_last_checkpoint(const rp_node *anchor, const int32_t *tokens,
                                        int32_t count);
rp_state_entry *rp_state_entry_before(const rp_state_entry *entry);

/* A checkpoint that lies within this node and in none of its siblings, or NULL. */
rp_state_entry *rp_node_own_checkpoint(const rp_node *node);

/* Whether any checkpoint lies within it. */
bool rp_node_has_checkpoint(const rp_node *node);

/* Links in an entry whose anchor is set. The cache's list must have room. */
void rp_state_entry_add(rp_cache *cache, rp_state_entry *entry);
void rp_state_entry_remove(rp_cache *cache, rp_state_entry *entry);

/* Adds 1 or -1 to those that keep a page's window pages (windows.h). */
void rp_count_window_keeper(rp_cache *cache, int32_t page, int32_t change);

bool rp_root_has_key(const rp_node *root, const rp_digest *key);

/* The tenant's root, or NULL. */
rp_node *rp_tree_root(const rp_cache *cache, const rp_tenant *tenant);

/* The lineage of a prompt that is planned from `source`. */
rp_lineage rp_lineage_from(const rp_node *source, const rp_reuse_query *query, const rp_plan *plan);

void rp_donor_entry_remove(rp_cache *cache, rp_donor_entry *entry);

#endif

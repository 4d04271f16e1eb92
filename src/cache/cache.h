/* cache/cache.h: the prefix cache, a radix tree over tokens for each tenant.
 *
 *   root -- [64: You are a ...] -- [64: ... the book] -- [21: ... Who is he?]
 *                                                     \- [40: ... Where is it?]
 *
 * A node is one page and the tokens in it. Siblings may begin alike, and a hit may end inside any
 * of them. Only a full node has children.
 *
 * C1. No node's tokens begin with all of a sibling's.
 * C2. The tree holds exact KV only. What was shifted is stored apart, in cache/donors.h.
 * C3. A sequence that has a node's page among its exact blocks holds the pages of that node's
 *     ancestors. So every page that no sequence holds can be freed.
 *
 * It knows no model: KV is a function of the tokens. So is a recurrent state, and the tree keeps
 * those too (cache/checkpoints.h). Engine thread only. */
#ifndef RP_CACHE_CACHE_H
#define RP_CACHE_CACHE_H

#include "base/hash.h"
#include "kv/seq.h"

typedef struct rp_cache rp_cache;

/* Nothing is shared across tenants. A tenant is an API key and a salt, each given as a hash, or
 * as zeros where there is none. */
typedef struct {
    rp_digest key, salt;
} rp_tenant;

bool rp_tenant_equal(const rp_tenant *a, const rp_tenant *b);

/* How many of the first n tokens are the same in both. */
int32_t rp_common_prefix(const int32_t *a, const int32_t *b, int32_t n);

rp_status rp_cache_create(rp_pages *pool, rp_cache **out, rp_error *err);
void rp_cache_free(rp_cache **cache);

typedef struct {
    int32_t length;             /* of the longest cached prefix */
    bool diverged;              /* after it, the cache goes on with other tokens */
    const struct rp_node *node; /* where it ends; good until the cache next changes */
} rp_prefix_match;

/* Finds the longest cached prefix of the tokens. It changes nothing. */
rp_prefix_match rp_cache_match(const rp_cache *cache, const rp_tenant *tenant,
                               const int32_t *tokens, int32_t n_tokens);

/* The longest part of a match, of at most `limit` tokens, that has the window pages to go on from
 * (S4). In a pool without windows any part has. It changes nothing. */
rp_prefix_match rp_cache_find_window(const rp_cache *cache, const rp_prefix_match *match,
                                     int32_t limit);

/* Lists the first `length` tokens of a match in a view (kv/seq.h), which is empty and has room. */
void rp_cache_view(const rp_prefix_match *match, int32_t length, rp_seq *view);

/* Inserts the first `length` tokens of a sequence, all computed and exact. Where the cache has a
 * full block already, the sequence takes that page and gives up its own. If that cannot be done yet
 * (rp_seq_replace) or memory runs out, the rest is left for the next call. A sequence that lived
 * through a flush of its tenant must not be inserted. */
void rp_cache_insert(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens,
                     int32_t length, rp_seq *seq);

/* The tokens up to `length`, the end of a block, may not determine its KV: they may show only a
 * part of a picture's hash. Then call this with more of the hash before inserting them. Returns
 * false if the cache has those tokens under another tag, and then the sequence must not be
 * inserted. */
bool rp_cache_tag(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens, int32_t length,
                  const rp_seq *seq, uint64_t tag);

/* Marks a sequence's exact pages as just used. Call it before the sequence lets go of them. */
void rp_cache_touch(rp_cache *cache, const rp_seq *seq);

/* Evicts what was least recently used until `n_free` pages are free, or none can go. Returns how
 * many it freed. A page that a checkpoint needs waits until that checkpoint has gone, which may be
 * after others of less worth. Window pages that no checkpoint or donor keeps go first of all. */
int32_t rp_cache_evict(rp_cache *cache, int32_t n_free);

/* Forgets all the tenants with this key. Returns the number of tokens in their nodes and donors. */
int64_t rp_cache_flush(rp_cache *cache, const rp_digest *key);

/* A path without a branch. */
typedef struct {
    int32_t id, parent; /* counted from 0; -1 for no parent */
    int32_t start, n_tokens, n_pages;
    int32_t n_windows; /* its pages that have window pages */
    bool active;       /* a sequence holds some of it */
} rp_cache_run;

/* Lists the runs of all the tenants with this key, parents first. The caller frees *out. */
rp_status rp_cache_list(const rp_cache *cache, const rp_digest *key, rp_cache_run **out,
                        size_t *count, rp_error *err);

#endif

/* cache/donors.h: the cache as a source for shifted reuse.
 *
 * A *donor* is a computed sequence from which a prompt takes KV at other positions. Any path of a
 * tenant's tree can be one. So can a sequence that was itself shifted: those are stored apart from
 * the tree, where no exact request looks, and share its LRU list. Engine thread only. */
#ifndef RP_CACHE_DONORS_H
#define RP_CACHE_DONORS_H

#include "cache/cache.h"
#include "cache/plan.h"

/* Which conversation a shifted sequence belongs to, and which turn of it it is. */
typedef struct {
    uint64_t conversation; /* 0: a new one */
    uint64_t turn;
    int32_t novel_begin, novel_end; /* the longest stretch of its prompt that its donor lacked */
} rp_lineage;

typedef struct {
    rp_plan plan;
    struct rp_node *source; /* the main donor; good until the cache next changes */
    bool diverged;          /* at plan.common, both the prompt and the donor go on */
    rp_lineage lineage;
} rp_donor_match;

/* Finds the best plan among the tenant's donors, and changes nothing. The plan may have no spans.
 * The caller frees out->plan. */
rp_status rp_cache_find_donor(const rp_cache *cache, const rp_tenant *tenant,
                              const rp_reuse_query *query, rp_donor_match *out, rp_error *err);

/* Marks the match's donor as just used. */
void rp_cache_touch_donor(rp_cache *cache, const rp_donor_match *match);

typedef struct {
    uint64_t id; /* not 0; a donor with the same id is replaced */
    rp_lineage lineage;
    const int32_t *tokens;
    const rp_seq *seq;
    int32_t fork; /* the next turn is likely to have at least this many of its tokens */
} rp_donation;

/* Stores a shifted sequence as a donor. Turn n of a conversation is dropped when turn n + 2 is
 * stored, so a rolling chat has two however long it runs. If memory runs out, nothing is stored. */
void rp_cache_donate(rp_cache *cache, const rp_tenant *tenant, const rp_donation *donation);

/* The shifted donors of all the tenants with this key. */
int32_t rp_cache_count_donors(const rp_cache *cache, const rp_digest *key);

#endif

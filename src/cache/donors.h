/* cache/donors.h: the cache as a source for shifted reuse.
 *
 * Any path of a tenant's tree can be a donor. So can a sequence that was itself shifted: those are
 * kept apart from the tree, whole, where no exact request looks. They are evicted with the tree's
 * nodes, least recently used first. Engine thread only. */
#ifndef RP_CACHE_DONORS_H
#define RP_CACHE_DONORS_H

#include "cache/cache.h"
#include "cache/plan.h"

/* Which conversation a shifted sequence belongs to, and which turn of it it is. */
typedef struct {
    uint64_t line; /* 0: a new one */
    uint64_t turn;
    int32_t novel_begin, novel_end; /* the longest stretch of its prompt that its donor lacked */
} rp_descent;

typedef struct {
    rp_plan plan;
    struct rp_node *source; /* the main donor; good until the cache next changes */
    bool diverged;          /* at plan.common, both the prompt and the donor go on */
    rp_descent descent;
} rp_offer;

/* The best plan from the tenant's conversations. It may have no pieces. Changes nothing. The caller
 * frees out->plan. */
rp_status rp_cache_offer(const rp_cache *cache, const rp_tenant *tenant, const rp_wish *wish,
                         rp_offer *out, rp_error *err);

/* Marks the offer's donor as just used. */
void rp_cache_touch_source(rp_cache *cache, const rp_offer *offer);

typedef struct {
    uint64_t id; /* not 0; a donor with the same id is replaced */
    rp_descent descent;
    const int32_t *tokens;
    const rp_seq *seq;
} rp_donation;

/* Keeps a shifted sequence. A donor goes once the turn after its next turn is kept, so a rolling
 * chat holds two however long it runs. If memory runs out, nothing is kept. */
void rp_cache_donate(rp_cache *cache, const rp_tenant *tenant, const rp_donation *donation);

/* The kept donors of all the tenants with this key. */
int32_t rp_cache_count_donors(const rp_cache *cache, const rp_digest *key);

#endif

#include "kv/pages.h"

#include "base/alloc.h"
#include "base/assert.h"

rp_status rp_pages_init(rp_pages *pool, int32_t capacity, rp_page_copier *copy, void *context,
                        rp_error *err) {
    *pool = (rp_pages){.pages = rp_alloc((size_t)capacity, sizeof *pool->pages),
                       .freed = rp_alloc((size_t)capacity, sizeof *pool->freed),
                       .capacity = capacity,
                       .copy = copy,
                       .context = context};
    if (pool->pages && pool->freed) return RP_OK;
    rp_pages_free(pool);
    return rp_no_memory(err);
}

void rp_pages_free(rp_pages *pool) {
    rp_free(pool->pages);
    rp_free(pool->freed);
    *pool = (rp_pages){0};
}

static bool is_free(const rp_pages *pool, int32_t page) {
    return pool->pages[page].holders == 0 && pool->pages[page].cache_refs == 0;
}

int32_t rp_pages_take(rp_pages *pool) {
    const int32_t page = pool->n_freed > 0 ? pool->freed[--pool->n_freed] : pool->n_used;
    RP_ASSERT(page < pool->capacity && is_free(pool, page)); /* P1 */
    pool->n_used++;
    pool->n_active++;
    if (pool->loans) rp_loans_recall(pool->loans, page);
    pool->pages[page] = (rp_page){.holders = 1};
    return page;
}

static void free_if_unused(rp_pages *pool, int32_t page) {
    RP_ASSERT(pool->pages[page].holders >= 0 && pool->pages[page].cache_refs >= 0); /* P1 */
    if (!is_free(pool, page)) return;
    pool->freed[pool->n_freed++] = page;
    pool->n_used--;
}

void rp_pages_hold(rp_pages *pool, int32_t page) {
    RP_ASSERT(!is_free(pool, page)); /* P1 */
    pool->n_active += pool->pages[page].holders++ == 0;
}

void rp_pages_release(rp_pages *pool, int32_t page) {
    pool->n_active -= --pool->pages[page].holders == 0;
    free_if_unused(pool, page);
}

void rp_pages_cache(rp_pages *pool, int32_t page) {
    RP_ASSERT(!is_free(pool, page)); /* P1 */
    pool->pages[page].cache_refs++;
}

void rp_pages_uncache(rp_pages *pool, int32_t page) {
    pool->pages[page].cache_refs--;
    free_if_unused(pool, page);
}

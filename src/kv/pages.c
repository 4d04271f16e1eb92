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

rp_status rp_pages_init_states(rp_pages *pool, int32_t state_pages, rp_error *err) {
    if (state_pages == 0) return RP_OK;
    rp_state_table *table = &pool->states;
    table->n_pages = state_pages;
    table->lists = rp_alloc((size_t)pool->capacity, sizeof *table->lists);
    table->freed = rp_alloc((size_t)rp_states_capacity(pool), sizeof *table->freed);
    return table->lists && table->freed ? RP_OK : rp_no_memory(err);
}

static void copy_page(void *runner, int32_t to, int32_t from) {
    rp_runner_copy_page(runner, to, from);
}

rp_status rp_pages_open(rp_pages *pool, rp_runner *runner, int32_t capacity, rp_error *err) {
    RP_TRY(rp_runner_reserve_pages(runner, capacity, err));
    RP_TRY(rp_pages_init(pool, capacity, copy_page, runner, err));
    return rp_pages_init_states(pool, rp_runner_state_pages(runner), err);
}

void rp_pages_free(rp_pages *pool) {
    rp_free(pool->states.lists);
    rp_free(pool->states.freed);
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

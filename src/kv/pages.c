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

rp_status rp_pages_init_windows(rp_pages *pool, rp_window_shape shape, int32_t largest_chunk,
                                rp_window_binder *bind, rp_error *err) {
    if (shape.n_pages == 0) return RP_OK;
    pool->windows = (rp_window_table){
        .shape = shape,
        .of = rp_alloc((size_t)pool->capacity + RP_WINDOW_QUEUES, sizeof(rp_page_window)),
        .lists = rp_alloc((size_t)pool->capacity, (size_t)shape.n_pages * sizeof(int32_t)),
        .most_held = rp_most_window_blocks(shape, largest_chunk),
        .bind = bind};
    if (!pool->windows.of || !pool->windows.lists) return rp_no_memory(err);
    for (int queue = 0; queue < RP_WINDOW_QUEUES; queue++) {
        rp_page_window *ring = rp_window_ring(pool, (rp_window_queue)queue);
        ring->older = ring->newer = ring;
    }
    return RP_OK;
}

static void bind_window(void *runner, int32_t page, const int32_t *window_pages) {
    rp_runner_set_window(runner, page, window_pages);
}

static void copy_page(void *runner, int32_t to, int32_t from) {
    rp_runner_copy_page(runner, to, from);
}

rp_status rp_pages_open(rp_pages *pool, rp_runner *runner, int32_t capacity, rp_error *err) {
    RP_TRY(rp_runner_reserve_pages(runner, capacity, err));
    RP_TRY(rp_pages_init(pool, capacity, copy_page, runner, err));
    RP_TRY(rp_pages_init_states(pool, rp_runner_state_pages(runner), err));
    return rp_pages_init_windows(pool, rp_runner_windows(runner), rp_runner_max_rows(runner),
                                 bind_window, err);
}

void rp_pages_free(rp_pages *pool) {
    rp_free(pool->states.lists);
    rp_free(pool->states.freed);
    rp_free(pool->windows.of);
    rp_free(pool->windows.lists);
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

static void free_page(rp_pages *pool, int32_t page) {
    pool->freed[pool->n_freed++] = page;
    pool->n_used--;
}

void rp_window_dequeue(rp_page_window *window) {
    window->older->newer = window->newer;
    window->newer->older = window->older;
    window->is_kept = false;
}

void rp_pages_detach_window(rp_pages *pool, int32_t page) {
    rp_page_window *window = &pool->windows.of[page];
    RP_ASSERT(window->exists && window->holders == 0);
    if (pool->loans) rp_loans_recall(pool->loans, rp_window_loan_number(pool, page));
    rp_window_dequeue(window);
    window->exists = false;
}

void rp_pages_drop_window(rp_pages *pool, int32_t page) {
    rp_pages_detach_window(pool, page);
    pool->windows.n_used--;
    const int32_t *pages = rp_window_pages(pool, page);
    for (int32_t i = 0; i < pool->windows.shape.n_pages; i++) {
        pool->pages[pages[i]].cache_refs = 0;
        free_page(pool, pages[i]);
    }
}

static void free_if_unused(rp_pages *pool, int32_t page) {
    RP_ASSERT(pool->pages[page].holders >= 0 && pool->pages[page].cache_refs >= 0); /* P1 */
    if (!is_free(pool, page)) return;
    if (pool->windows.of && pool->windows.of[page].exists) rp_pages_drop_window(pool, page);
    free_page(pool, page);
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

#include "kv/windows.h"

#include <string.h>

#include "base/assert.h"

static void enqueue(rp_pages *pool, int32_t page, rp_window_queue queue, bool as_oldest) {
    rp_page_window *window = &pool->windows.of[page], *ring = rp_window_ring(pool, queue);
    window->older = as_oldest ? ring : ring->older;
    window->newer = window->older->newer;
    window->older->newer = window->newer->older = window;
    window->is_kept = queue == RP_WINDOWS_KEPT;
}

static void change_pages(rp_pages *pool, int32_t page, void (*apply)(rp_pages *, int32_t)) {
    const int32_t *pages = rp_window_pages(pool, page);
    for (int32_t i = 0; i < pool->windows.shape.n_pages; i++) apply(pool, pages[i]);
}

void rp_window_take(rp_pages *pool, int32_t page) {
    rp_window_table *table = &pool->windows;
    RP_ASSERT(!table->of[page].exists && pool->pages[page].holders == 1); /* W2 */
    int32_t *pages = rp_window_pages(pool, page);
    for (int32_t i = 0; i < table->shape.n_pages; i++) pages[i] = rp_pages_take(pool);
    change_pages(pool, page, rp_pages_cache);
    table->of[page] = (rp_page_window){.holders = 1, .exists = true};
    table->n_used++;
    table->n_active++;
    table->bind(pool->context, page, pages);
}

void rp_window_hold(rp_pages *pool, int32_t page) {
    rp_page_window *window = &pool->windows.of[page];
    RP_ASSERT(window->exists && pool->pages[page].holders > window->holders); /* W1 */
    if (window->holders++ > 0) return;
    rp_window_dequeue(window);
    change_pages(pool, page, rp_pages_hold);
    pool->windows.n_active++;
}

void rp_window_release(rp_pages *pool, int32_t page) {
    RP_ASSERT(rp_window_holders(pool, page) > 0);
    if (--pool->windows.of[page].holders > 0) return;
    enqueue(pool, page, RP_WINDOWS_LOOSE, false);
    change_pages(pool, page, rp_pages_release);
    pool->windows.n_active--;
}

void rp_window_copy(const rp_pages *pool, int32_t to, int32_t from) {
    for (int32_t i = 0; i < pool->windows.shape.n_pages; i++)
        pool->copy(pool->context, rp_window_pages(pool, to)[i], rp_window_pages(pool, from)[i]);
}

void rp_window_move(rp_pages *pool, int32_t to, int32_t from) {
    rp_window_table *table = &pool->windows;
    RP_ASSERT(!table->of[to].exists && table->of[from].exists && table->of[from].holders == 0);
    rp_pages_detach_window(pool, from);
    memcpy(rp_window_pages(pool, to), rp_window_pages(pool, from),
           (size_t)table->shape.n_pages * sizeof *table->lists);
    table->of[to].exists = true;
    enqueue(pool, to, RP_WINDOWS_LOOSE, false);
    table->bind(pool->context, to, rp_window_pages(pool, to));
}

int32_t rp_window_oldest(const rp_pages *pool, rp_window_queue queue) {
    const rp_page_window *ring = rp_window_ring(pool, queue);
    return ring->newer == ring ? -1 : (int32_t)(ring->newer - pool->windows.of);
}

void rp_window_set_aside(rp_pages *pool, int32_t page) {
    rp_window_dequeue(&pool->windows.of[page]);
    enqueue(pool, page, RP_WINDOWS_KEPT, false);
}

void rp_window_give_up(rp_pages *pool, int32_t page) {
    if (!pool->windows.of[page].is_kept) return;
    rp_window_dequeue(&pool->windows.of[page]);
    enqueue(pool, page, RP_WINDOWS_LOOSE, true);
}

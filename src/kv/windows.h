/* kv/windows.h: the KV of layers with a sliding window, as further pages from the one pool.
 *
 *   full layers        [p3] [p7] [p9] [p4] [p2]     a page for every 64 tokens
 *   windowed layers    {..}           {..} {..}     its *window pages*, where they are needed
 *
 * Window pages belong to the page that has the same tokens in the full layers, and are named by
 * it. They are made with it, and go with it at the latest. While no sequence holds them they are
 * *idle*, and wait in a queue until their room is needed. Then they are dropped, unless the cache
 * sets them aside.
 *
 * W1. Whoever holds a page's window pages holds that page too.
 * W2. Window pages have every slot that their page has. None are ever made for an old page: they
 *     can only be moved to it from a twin, since computing a window needs the one before it.
 *
 * Nothing here allocates. One thread at a time for each pool. */
#ifndef RP_KV_WINDOWS_H
#define RP_KV_WINDOWS_H

#include "kv/pages.h"

static inline bool rp_has_windows(const rp_pages *pool) {
    return pool->windows.shape.n_pages > 0;
}

/* How many tokens before a new one need their window pages. The last always does, since the new one
 * may go into its page. */
static inline int32_t rp_window_reach(const rp_pages *pool) {
    return pool->windows.shape.n_tokens > 1 ? pool->windows.shape.n_tokens - 1 : 1;
}

/* False in a pool whose pages are whole. */
static inline bool rp_window_exists(const rp_pages *pool, int32_t page) {
    return rp_has_windows(pool) && pool->windows.of[page].exists;
}

/* The rest are only for a pool that has windows. */

static inline int32_t rp_window_holders(const rp_pages *pool, int32_t page) {
    return pool->windows.of[page].holders;
}

/* Gives a new page its window pages, with one holder. The pool must have them free. */
void rp_window_take(rp_pages *pool, int32_t page);

void rp_window_hold(rp_pages *pool, int32_t page);
void rp_window_release(rp_pages *pool, int32_t page);

void rp_window_copy(const rp_pages *pool, int32_t to, int32_t from);

/* Hands idle window pages to a page with the same contents that has none. */
void rp_window_move(rp_pages *pool, int32_t to, int32_t from);

/* The page whose window pages have been in this queue for longest, or -1. */
int32_t rp_window_oldest(const rp_pages *pool, rp_window_queue queue);

/* Takes idle window pages to RP_WINDOWS_KEPT. */
void rp_window_set_aside(rp_pages *pool, int32_t page);

/* If they were set aside, makes them the next to be dropped. */
void rp_window_give_up(rp_pages *pool, int32_t page);

#endif

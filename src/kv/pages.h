/* kv/pages.h: who holds which page. The pages' bytes are the backend's.
 *
 * Layers whose memory has the same lifetime form a group, and all groups draw on one pool, so they
 * share one bound. Attention layers have a page for every 64 tokens (seq.h). Recurrent layers have
 * a fixed number of pages for each sequence (states.h). Layers with a sliding window may have pages
 * of their own, which go sooner than the others (windows.h).
 *
 * P1. A page is free exactly when no sequence holds it and the cache has no reference to it.
 * P2. Slots [0, filled) are committed and never change. A span that ends with them may claim the
 *     next ones; anyone else must copy the page first.
 *
 * Engine thread only. */
#ifndef RP_KV_PAGES_H
#define RP_KV_PAGES_H

#include <stdbool.h>

#include "backend/runner.h"
#include "base/error.h"
#include "kv/loans.h"

typedef struct {
    int32_t holders;    /* spans of sequences */
    int32_t cache_refs; /* from nodes and donors */
    int32_t filled;     /* slots */
} rp_page;

typedef void rp_page_copier(void *context, int32_t to, int32_t from);

/* Which pages make up recurrent states. It is {0} for a model without recurrent layers. */
typedef struct {
    int32_t n_pages;                           /* in one state */
    int32_t *lists;                            /* [rp_states_capacity][n_pages] */
    int32_t n_used, n_active, *freed, n_freed; /* as below, but of states */
} rp_state_table;

typedef void rp_window_binder(void *context, int32_t page, const int32_t *window_pages);

/* The window pages of one page. While they exist, the cache has a reference to each. */
typedef struct rp_page_window {
    struct rp_page_window *older, *newer; /* its neighbours in a queue, while it is idle */
    int32_t holders;
    bool exists, is_kept; /* the second if it is in RP_WINDOWS_KEPT */
} rp_page_window;

typedef enum { RP_WINDOWS_LOOSE, RP_WINDOWS_KEPT, RP_WINDOW_QUEUES } rp_window_queue;

/* It is {0} where pages are whole. */
typedef struct {
    rp_window_shape shape;
    rp_page_window *of;       /* for each page; then one for each queue, which closes its ring */
    int32_t *lists;           /* [capacity][shape.n_pages] */
    int32_t n_used, n_active; /* as below, but of pages that have window pages */
    int32_t most_held;        /* by one exact sequence, during a step */
    rp_window_binder *bind;
} rp_window_table;

/* Others may read these fields. */
typedef struct {
    rp_page *pages;
    int32_t capacity;
    int32_t n_used;   /* not free */
    int32_t n_active; /* held by a sequence */
    int32_t *freed;   /* taken again before any untouched page, so memory follows the use */
    int32_t n_freed;
    rp_page_copier *copy;
    void *context;
    rp_loans *loans; /* NULL, unless its owner lends pages */
    rp_state_table states;
    rp_window_table windows;
} rp_pages;

/* A pool of new pages in the runner, with the groups that its model has. The caller frees it, on
 * failure too. */
rp_status rp_pages_open(rp_pages *pool, rp_runner *runner, int32_t capacity, rp_error *err);

/* The same in parts, for pages whose bytes are elsewhere. A state may have 0 pages. */
rp_status rp_pages_init(rp_pages *pool, int32_t capacity, rp_page_copier *copy, void *context,
                        rp_error *err);
rp_status rp_pages_init_states(rp_pages *pool, int32_t state_pages, rp_error *err);
rp_status rp_pages_init_windows(rp_pages *pool, rp_window_shape shape, int32_t largest_chunk,
                                rp_window_binder *bind, rp_error *err);
void rp_pages_free(rp_pages *pool);

/* The most states that can exist at once. */
static inline int32_t rp_states_capacity(const rp_pages *pool) {
    return pool->states.n_pages > 0 ? pool->capacity / pool->states.n_pages : 0;
}

/* Pages that no sequence holds: the free ones, and those that the cache can give up. */
static inline int32_t rp_pages_available(const rp_pages *pool) {
    return pool->capacity - pool->n_active;
}

/* Returns an empty page with one holder. The pool must have a free one. */
int32_t rp_pages_take(rp_pages *pool);

/* A sequence holds and releases a page; the cache caches and uncaches it. It must not be free. */
void rp_pages_hold(rp_pages *pool, int32_t page);
void rp_pages_release(rp_pages *pool, int32_t page);
void rp_pages_cache(rp_pages *pool, int32_t page);
void rp_pages_uncache(rp_pages *pool, int32_t page);

static inline int32_t rp_pages_for(int32_t n_tokens) {
    return (n_tokens + RP_PAGE_TOKENS - 1) / RP_PAGE_TOKENS;
}

/* A window is kept for so many tokens longer than it is needed. The next prompt may leave a reply
 * just before its end, as when a template trims white space. */
enum { RP_WINDOW_SLACK = 16 };

/* The most blocks of an exact sequence that need window pages during a step: those of the window
 * and the chunk, which may begin within a block; the first block; and one that is being copied. */
static inline int32_t rp_most_window_blocks(rp_window_shape shape, int32_t largest_chunk) {
    return rp_pages_for(shape.n_tokens + RP_WINDOW_SLACK + largest_chunk) + 3;
}

/* A page is lent together with its window pages under this number, which is recalled as soon as it
 * loses them. So a pool with windows needs twice as many loans as it has pages. */
static inline int32_t rp_window_loan_number(const rp_pages *pool, int32_t page) {
    return pool->capacity + page;
}

/* Frees a page's window pages, which must be idle. */
void rp_pages_drop_window(rp_pages *pool, int32_t page);

/* These are for windows.c. The first takes idle window pages from their page, and frees nothing. */
void rp_pages_detach_window(rp_pages *pool, int32_t page);
void rp_window_dequeue(rp_page_window *window);

static inline int32_t *rp_window_pages(const rp_pages *pool, int32_t page) {
    return pool->windows.lists + (size_t)page * (size_t)pool->windows.shape.n_pages;
}

static inline rp_page_window *rp_window_ring(const rp_pages *pool, rp_window_queue queue) {
    return &pool->windows.of[pool->capacity + (int32_t)queue];
}

#endif

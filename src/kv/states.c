#include "kv/states.h"

rp_state rp_state_take(rp_pages *pool) {
    rp_state_table *table = &pool->states;
    const int32_t number = table->n_freed > 0 ? table->freed[--table->n_freed] : table->n_used;
    int32_t *pages = table->lists + (size_t)number * (size_t)table->n_pages;
    for (int32_t i = 0; i < table->n_pages; i++) pages[i] = rp_pages_take(pool);
    table->n_used++;
    table->n_active++;
    return pages;
}

/* Applies the change to each page, and counts what it has made of the state. */
static void change(rp_pages *pool, rp_state state, void (*apply)(rp_pages *, int32_t)) {
    rp_state_table *table = &pool->states;
    const rp_page *first = &pool->pages[state[0]];
    table->n_active -= first->holders > 0;
    for (int32_t i = 0; i < table->n_pages; i++) apply(pool, state[i]);
    table->n_active += first->holders > 0;
    if (first->holders > 0 || first->cache_refs > 0) return;
    table->freed[table->n_freed++] = rp_state_number(pool, state);
    table->n_used--;
}

rp_state rp_state_hold(rp_pages *pool, rp_state state) {
    if (state) change(pool, state, rp_pages_hold);
    return state;
}

void rp_state_release(rp_pages *pool, rp_state *state) {
    if (*state) change(pool, *state, rp_pages_release);
    *state = NULL;
}

void rp_state_cache(rp_pages *pool, rp_state state) {
    change(pool, state, rp_pages_cache);
}

void rp_state_uncache(rp_pages *pool, rp_state state) {
    change(pool, state, rp_pages_uncache);
}

void rp_state_copy(const rp_pages *pool, rp_state to, rp_state from) {
    for (int32_t i = 0; i < pool->states.n_pages; i++) pool->copy(pool->context, to[i], from[i]);
}

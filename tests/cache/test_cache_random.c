/* Interleaved random requests, against a dull model: the list of all that was ever inserted. */
#include "base/alloc.h"
#include "cache/rig.h"

enum { N_LIVE = 6, N_STEPS = 3000 };

typedef struct {
    rig rig;
    uint64_t seed;
    bool lossless; /* no eviction and no failed allocation, so hits must equal the model's */
    request live[N_LIVE];
    bool flushed[N_LIVE];
    request history[N_STEPS];
    int n_history;
} world;

static int32_t dull_match(const world *w, const request *q) {
    int32_t best = 0;
    for (const request *h = w->history; h < w->history + w->n_history; h++) {
        int32_t i = 0;
        while (h->tenant == q->tenant && i < h->count && i < q->count &&
               h->tokens[i] == q->tokens[i])
            i++;
        if (i > best) best = i;
    }
    return best;
}

/* An earlier prompt up to some point, often near the edge of a page, and then new tokens. */
static void start(world *w, int index) {
    request *q = &w->live[index];
    const request source = random_below(&w->seed, 2) && w->n_history
                               ? w->history[random_below(&w->seed, w->n_history)]
                               : w->live[random_below(&w->seed, N_LIVE)];
    int32_t kept = random_below(&w->seed, 2)
                       ? random_below(&w->seed, MAX_LENGTH)
                       : 64 * random_below(&w->seed, 6) + random_below(&w->seed, 3) - 1;
    *q = (request){.tenant = random_below(&w->seed, 8) ? source.tenant : random_below(&w->seed, 4),
                   .count = 1 + random_below(&w->seed, MAX_LENGTH)};
    if (kept > source.count) kept = source.count;
    for (int32_t i = 0; i < q->count; i++)
        q->tokens[i] = i < kept ? source.tokens[i] : random_below(&w->seed, 3);
    w->flushed[index] = false;
    const int32_t hit = rig_start(&w->rig, q), most = dull_match(w, q);
    assert_in_range(hit, w->lossless ? most : 0, most);
}

static void advance(world *w, int index) {
    request *q = &w->live[index];
    const int32_t step = random_below(&w->seed, 2) ? 1 : 1 + random_below(&w->seed, 150);
    const int32_t length = q->seq.length + step < q->count ? q->seq.length + step : q->count;
    const bool ends =
        !rig_compute(&w->rig, q, length) || length == q->count || !random_below(&w->seed, 20);
    const int32_t entered =
        ends || !random_below(&w->seed, 5) ? q->seq.length : q->seq.length / 64 * 64;
    if (!w->flushed[index]) {
        if (!w->lossless && !random_below(&w->seed, 4))
            rp_alloc_fail_after(random_below(&w->seed, 4));
        rig_insert(&w->rig, q, entered);
        rp_alloc_fail_after(-1);
        w->history[w->n_history] = *q;
        w->history[w->n_history++].count = entered;
    }
    if (ends) rig_release(&w->rig, q);
}

static void flush(world *w) {
    const int key = random_below(&w->seed, 2);
    const rp_tenant tenant = tenant_number(2 * key);
    rp_cache_flush(w->rig.cache, &tenant.key);
    for (int i = 0; i < N_LIVE; i++) w->flushed[i] |= w->live[i].tenant / 2 == key;
    for (int i = 0; i < w->n_history; i++) {
        if (w->history[i].tenant / 2 == key) w->history[i].count = 0;
    }
}

static void check_pages(const world *w) {
    const rp_pages *pool = &w->rig.pool;
    int32_t held = 0, spans = 0, active = 0, used = 0;
    for (const request *q = w->live; q < w->live + N_LIVE; q++) {
        rig_verify(&w->rig, q);
        spans += q->seq.n_spans;
    }
    for (const rp_page *page = pool->pages; page < pool->pages + pool->capacity; page++) {
        held += page->holders;
        active += page->holders > 0;
        used += page->holders > 0 || page->cache_refs > 0;
    }
    assert_int_equal(held, spans);
    assert_int_equal(active, pool->n_active);
    assert_int_equal(used, pool->n_used);
}

static void simulate(uint64_t seed, int32_t n_pages, bool lossless) {
    world *w = rp_alloc(1, sizeof *w);
    w->seed = seed;
    w->lossless = lossless;
    rig_open(&w->rig, n_pages);
    for (int step = 0; step < N_STEPS; step++) {
        const int index = random_below(&w->seed, N_LIVE);
        if (random_below(&w->seed, 300) == 0) flush(w);
        (w->live[index].seq.spans ? advance : start)(w, index);
        check_pages(w);
    }
    for (int i = 0; i < N_LIVE; i++) rig_release(&w->rig, &w->live[i]);
    rp_cache_evict(w->rig.cache, n_pages);
    assert_int_equal(w->rig.pool.n_used, 0);
    rig_close(&w->rig);
    rp_free(w);
}

TEST(with_room_for_all_every_hit_is_the_longest_possible) {
    for (uint64_t seed = 0; seed < 3; seed++) simulate(seed, 2000, true);
}

TEST(under_eviction_and_failed_allocations_no_hit_is_wrong) {
    for (uint64_t seed = 0; seed < 8; seed++) simulate(seed, 8 + 8 * (int32_t)seed, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_room_for_all_every_hit_is_the_longest_possible),
        cmocka_unit_test(under_eviction_and_failed_allocations_no_hit_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "cache/rig.h"

#include <string.h>

#include "base/alloc.h"

static void copy_slots(void *context, int32_t to, int32_t from) {
    const rig *r = context;
    memcpy(r->slots[to], r->slots[from], sizeof r->slots[0]);
}

static void bind_nothing(void *context, int32_t page, const int32_t *window_pages) {
    (void)context, (void)page, (void)window_pages;
}

static void open_groups(rig *r, int32_t n_pages, int32_t state_pages, rp_window_shape windows) {
    r->slots = rp_alloc((size_t)n_pages, sizeof r->slots[0]);
    check_ok(rp_pages_init(&r->pool, n_pages, copy_slots, r, &check_error));
    check_ok(rp_pages_init_states(&r->pool, state_pages, &check_error));
    check_ok(rp_pages_init_windows(&r->pool, windows, MAX_LENGTH, bind_nothing, &check_error));
    check_ok(rp_cache_create(&r->pool, &r->cache, &check_error));
}

void rig_open(rig *r, int32_t n_pages) {
    rig_open_recurrent(r, n_pages, 0);
}

void rig_open_recurrent(rig *r, int32_t n_pages, int32_t state_pages) {
    open_groups(r, n_pages, state_pages, (rp_window_shape){0});
}

void rig_open_windowed(rig *r, int32_t n_pages, rp_window_shape windows) {
    open_groups(r, n_pages, 0, windows);
}

void rig_close(rig *r) {
    rp_cache_free(&r->cache);
    assert_int_equal(r->pool.n_used, 0);
    rp_pages_free(&r->pool);
    rp_free(r->slots);
}

rp_tenant tenant_number(int number) {
    rp_tenant tenant = {0};
    tenant.key.bytes[31] = (uint8_t)(number / 2);
    tenant.salt.bytes[31] = (uint8_t)(number % 2);
    return tenant;
}

rp_prefix_match rig_match(const rig *r, const request *q) {
    const rp_tenant tenant = tenant_number(q->tenant);
    return rp_cache_match(r->cache, &tenant, q->tokens, q->count);
}

int32_t rig_start(rig *r, request *q) {
    const rp_prefix_match whole = rig_match(r, q);
    const rp_prefix_match match = rp_cache_find_window(r->cache, &whole, whole.length);
    check_ok(rp_seq_reserve(&q->seq, MAX_LENGTH, &check_error));
    rp_cache_view(&match, match.length, &q->seq);
    assert_true(rp_seq_view_window(&q->seq, &r->pool));
    rp_seq_hold(&q->seq, &r->pool);
    rp_cache_touch(r->cache, &q->seq);
    return match.length;
}

static uint64_t *slot(const rig *r, const request *q, int32_t index) {
    return &r->slots[q->seq.spans[index / RP_PAGE_TOKENS].page][index % RP_PAGE_TOKENS];
}

static uint64_t *window_slot(const rig *r, const request *q, int32_t index, int32_t part) {
    const int32_t *pages = rp_window_pages(&r->pool, q->seq.spans[index / RP_PAGE_TOKENS].page);
    return &r->slots[pages[part]][index % RP_PAGE_TOKENS];
}

static uint64_t next_hash(const rig *r, const request *q, int32_t index) {
    uint64_t seed = (index ? *slot(r, q, index - 1) : (uint64_t)q->tenant << 32) + q->tokens[index];
    return random_next(&seed);
}

bool rig_compute(rig *r, request *q, int32_t length) {
    const int32_t begin = q->seq.length,
                  needed = rp_seq_pages_needed(&q->seq, &r->pool, length - begin);
    if (needed > r->pool.capacity - r->pool.n_active) return false;
    rp_cache_evict(r->cache, needed);
    assert_true(r->pool.capacity - r->pool.n_used >= needed);
    rp_seq_extend(&q->seq, &r->pool, length - begin);
    for (int32_t i = begin; i < length; i++) {
        *slot(r, q, i) = next_hash(r, q, i);
        for (int32_t part = 0; part < r->pool.windows.shape.n_pages; part++)
            *window_slot(r, q, i, part) = ~*slot(r, q, i) + (uint64_t)part;
    }
    return true;
}

void rig_insert(rig *r, request *q, int32_t length) {
    const rp_tenant tenant = tenant_number(q->tenant);
    rp_cache_insert(r->cache, &tenant, q->tokens, length, &q->seq);
}

void rig_release(rig *r, request *q) {
    rp_cache_touch(r->cache, &q->seq);
    rp_seq_clear(&q->seq, &r->pool);
}

int32_t rig_run(rig *r, request *q) {
    const int32_t hit = rig_start(r, q);
    assert_true(rig_compute(r, q, q->count));
    rig_insert(r, q, q->count);
    rig_verify(r, q);
    rig_release(r, q);
    return hit;
}

void rig_verify(const rig *r, const request *q) {
    for (int32_t i = 0; i < q->seq.length; i++) {
        assert_true(*slot(r, q, i) == next_hash(r, q, i));
        if (!rp_seq_holds_window(&q->seq, &r->pool, i / RP_PAGE_TOKENS)) continue;
        for (int32_t part = 0; part < r->pool.windows.shape.n_pages; part++)
            assert_true(*window_slot(r, q, i, part) == ~*slot(r, q, i) + (uint64_t)part);
    }
}

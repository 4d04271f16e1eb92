#include "cache/rig.h"

#include <string.h>

#include "base/alloc.h"

static void copy_slots(void *context, int32_t to, int32_t from) {
    const rig *r = context;
    memcpy(r->slots[to], r->slots[from], sizeof r->slots[0]);
}

void rig_open(rig *r, int32_t n_pages) {
    rig_open_recurrent(r, n_pages, 0);
}

void rig_open_recurrent(rig *r, int32_t n_pages, int32_t state_pages) {
    r->slots = rp_alloc((size_t)n_pages, sizeof r->slots[0]);
    check_ok(rp_pages_init(&r->pool, n_pages, copy_slots, r, &check_error));
    check_ok(rp_pages_init_states(&r->pool, state_pages, &check_error));
    check_ok(rp_cache_create(&r->pool, &r->cache, &check_error));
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
    const rp_prefix_match match = rig_match(r, q);
    check_ok(rp_seq_reserve(&q->seq, MAX_LENGTH, &check_error));
    rp_cache_view(&match, match.length, &q->seq);
    rp_seq_hold(&q->seq, &r->pool);
    rp_cache_touch(r->cache, &q->seq);
    return match.length;
}

static uint64_t *slot(const rig *r, const request *q, int32_t index) {
    return &r->slots[q->seq.spans[index / RP_PAGE_TOKENS].page][index % RP_PAGE_TOKENS];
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
    for (int32_t i = begin; i < length; i++) *slot(r, q, i) = next_hash(r, q, i);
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
    for (int32_t i = 0; i < q->seq.length; i++) assert_true(*slot(r, q, i) == next_hash(r, q, i));
}

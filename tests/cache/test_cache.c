#include "base/alloc.h"
#include "cache/rig.h"

/* `count` tokens that are 0, 1, 2 ... up to `branch_at`, and from there on all `branch`. */
static request prompt(int32_t count, int32_t branch_at, int32_t branch) {
    request q = {.count = count};
    for (int32_t i = 0; i < count; i++) q.tokens[i] = i < branch_at ? i : branch;
    return q;
}

static int32_t run(rig *r, request q) {
    return rig_run(r, &q);
}

static rp_prefix_match match(const rig *r, request q) {
    return rig_match(r, &q);
}

TEST(a_hit_ends_at_any_token) {
    rig r;
    rig_open(&r, 1000);
    assert_int_equal(run(&r, prompt(200, 200, 0)), 0);
    for (int32_t at = 0; at <= 200; at++) assert_int_equal(run(&r, prompt(210, at, 1000 + at)), at);
    rig_close(&r);
}

TEST(only_a_different_continuation_is_a_divergence) {
    for (int32_t length = 127; length <= 129; length++) {
        rig r;
        rig_open(&r, 10);
        run(&r, prompt(length, length, 0));
        assert_false(match(&r, prompt(length, length, 0)).diverged);
        assert_false(match(&r, prompt(64, 64, 0)).diverged);
        assert_false(match(&r, prompt(300, length, 999)).diverged);
        assert_false(match(&r, prompt(300, 0, 999)).diverged);
        assert_true(match(&r, prompt(300, 64, 999)).diverged);
        assert_true(match(&r, prompt(300, length - 1, 999)).diverged);
        rig_close(&r);
    }
}

TEST(the_least_recently_used_leaves_go_first) {
    rig r;
    rig_open(&r, 7);
    run(&r, prompt(192, 64, 1001));
    run(&r, prompt(192, 64, 1002));
    run(&r, prompt(192, 64, 1003));
    run(&r, prompt(192, 64, 1001));
    assert_int_equal(rp_cache_evict(r.cache, 3), 3);
    assert_int_equal(match(&r, prompt(192, 64, 1001)).length, 192);
    assert_int_equal(match(&r, prompt(192, 64, 1002)).length, 64);
    assert_int_equal(match(&r, prompt(192, 64, 1003)).length, 128);
    rig_close(&r);
}

TEST(pages_in_use_are_never_evicted) {
    rig r;
    rig_open(&r, 4);
    run(&r, prompt(256, 256, 0));
    request held = prompt(100, 100, 0);
    rig_start(&r, &held);
    assert_int_equal(rp_cache_evict(r.cache, 4), 2);
    rig_verify(&r, &held);
    rig_release(&r, &held);
    rig_close(&r);
}

TEST(a_block_computed_twice_is_held_once) {
    rig r;
    rig_open(&r, 4);
    request twins[] = {prompt(128, 128, 0), prompt(128, 128, 0)};
    for (int i = 0; i < 2; i++) rig_start(&r, &twins[i]);
    for (int i = 0; i < 2; i++) assert_true(rig_compute(&r, &twins[i], 128));
    for (int i = 0; i < 2; i++) rig_insert(&r, &twins[i], 128);
    assert_int_equal(r.pool.n_used, 2);
    for (int i = 0; i < 2; i++) rig_release(&r, &twins[i]);
    rig_close(&r);
}

TEST(listing_and_flushing_go_by_key) {
    rig r;
    rig_open(&r, 20);
    run(&r, prompt(200, 128, 1001));
    run(&r, prompt(130, 128, 1002));
    request other = prompt(70, 70, 0);
    other.tenant = 2;
    assert_int_equal(run(&r, other), 0);

    const rp_tenant tenant = tenant_number(0);
    rp_cache_run *runs;
    size_t count;
    check_ok(rp_cache_list(r.cache, &tenant.key, &runs, &count, &check_error));
    static const int32_t want[][4] = {{-1, 0, 128, 2}, {0, 128, 72, 2}, {0, 128, 2, 1}};
    assert_int_equal(count, RP_COUNT(want));
    for (size_t i = 0; i < RP_COUNT(want); i++) {
        const int32_t got[] = {runs[i].parent, runs[i].start, runs[i].n_tokens, runs[i].n_pages};
        assert_memory_equal(got, want[i], sizeof got);
    }
    rp_free(runs);

    assert_int_equal(rp_cache_flush(r.cache, &tenant.key), 202);
    assert_int_equal(match(&r, prompt(200, 128, 1001)).length, 0);
    assert_int_equal(match(&r, other).length, 70);
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hit_ends_at_any_token),
        cmocka_unit_test(only_a_different_continuation_is_a_divergence),
        cmocka_unit_test(the_least_recently_used_leaves_go_first),
        cmocka_unit_test(pages_in_use_are_never_evicted),
        cmocka_unit_test(a_block_computed_twice_is_held_once),
        cmocka_unit_test(listing_and_flushing_go_by_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

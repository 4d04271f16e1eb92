#include "kv/seq.h"
#include "support/check.h"

static void count_copy(void *context, int32_t to, int32_t from) {
    assert_int_not_equal(to, from);
    ++*(int *)context;
}

static rp_seq with_room(void) {
    rp_seq seq = {0};
    check_ok(rp_seq_reserve(&seq, 500, &check_error));
    return seq;
}

TEST(blocks_are_whole_pages_however_they_grow) {
    rp_pages pool;
    check_ok(rp_pages_init(&pool, 4, NULL, NULL, &check_error));
    rp_seq seq = with_room();
    static const int32_t steps[][2] = {{1, 1}, {62, 0}, {1, 0}, {130, 3}, {0, 0}};
    for (size_t i = 0; i < RP_COUNT(steps); i++) {
        assert_int_equal(rp_seq_pages_needed(&seq, &pool, steps[i][0]), steps[i][1]);
        rp_seq_extend(&seq, &pool, steps[i][0]);
    }
    assert_int_equal(seq.n_spans, 4);
    for (int32_t block = 0; block < 4; block++) {
        const rp_span want = {block, 0, block < 3 ? 64 : 2, 64 * block, 64 * block, 0};
        assert_memory_equal(&seq.spans[block], &want, sizeof want);
    }
    rp_seq_clear(&seq, &pool);
    assert_int_equal(pool.n_used, 0);
    rp_pages_free(&pool);
}

TEST(the_first_to_append_keeps_the_page_and_the_second_copies_it) {
    int copies = 0;
    rp_pages pool;
    check_ok(rp_pages_init(&pool, 2, count_copy, &copies, &check_error));
    rp_seq a = with_room(), b = with_room();
    rp_seq_extend(&a, &pool, 10);
    rp_seq_share(&b, &pool, a.spans[0].page, 10);
    rp_seq_extend(&b, &pool, 1);
    assert_int_equal(copies, 0);
    assert_int_equal(rp_seq_pages_needed(&a, &pool, 1), 1);
    rp_seq_extend(&a, &pool, 1);
    assert_int_equal(copies, 1);
    assert_int_not_equal(a.spans[0].page, b.spans[0].page);
    rp_seq_clear(&a, &pool);
    rp_seq_clear(&b, &pool);
    assert_int_equal(pool.n_active, 0);
    rp_pages_free(&pool);
}

TEST(slots_that_are_given_back_are_claimed_again_without_a_copy) {
    rp_pages pool;
    check_ok(rp_pages_init(&pool, 1, NULL, NULL, &check_error));
    rp_seq a = with_room(), b = with_room();
    rp_seq_extend(&a, &pool, 10);
    rp_seq_share(&b, &pool, a.spans[0].page, 5);
    rp_seq_retract(&a, &pool, 4);
    assert_true(a.length == 6 && a.exact_length == 6 && rp_seq_end(&a) == 6);
    assert_int_equal(rp_seq_pages_needed(&a, &pool, 1), 0);
    assert_int_equal(rp_seq_pages_needed(&b, &pool, 1), 1);
    rp_seq_clear(&a, &pool);
    rp_seq_clear(&b, &pool);
    rp_pages_free(&pool);
}

TEST(freed_pages_are_taken_before_untouched_ones) {
    rp_pages pool;
    check_ok(rp_pages_init(&pool, 100, NULL, NULL, &check_error));
    for (int round = 0; round < 50; round++) {
        rp_seq seq = with_room();
        rp_seq_extend(&seq, &pool, 1 + 3 * round);
        for (int32_t i = 0; i < seq.n_spans; i++) assert_in_range(seq.spans[i].page, 0, 2);
        rp_seq_clear(&seq, &pool);
    }
    rp_pages_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_whole_pages_however_they_grow),
        cmocka_unit_test(the_first_to_append_keeps_the_page_and_the_second_copies_it),
        cmocka_unit_test(slots_that_are_given_back_are_claimed_again_without_a_copy),
        cmocka_unit_test(freed_pages_are_taken_before_untouched_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

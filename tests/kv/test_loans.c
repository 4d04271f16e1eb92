#include "kv/pages.h"
#include "support/check.h"

TEST(a_loan_lapses_when_its_page_is_handed_out_again) {
    rp_pages pool;
    check_ok(rp_pages_init(&pool, 2, NULL, NULL, &check_error));
    check_ok(rp_loans_create(2, &pool.loans, &check_error));
    const int32_t page = rp_pages_take(&pool);
    const uint64_t loan = rp_loans_lend(pool.loans, page);
    const uint64_t other = rp_loans_lend(pool.loans, rp_pages_take(&pool));
    assert_int_equal(rp_loan_page(loan), page);

    rp_pages_release(&pool, page);
    assert_true(rp_loans_enter(pool.loans, loan)); /* its bytes are still there */
    rp_loans_leave(pool.loans, loan);
    assert_int_equal(rp_pages_take(&pool), page);
    assert_false(rp_loans_enter(pool.loans, loan));
    assert_true(rp_loans_enter(pool.loans, other));
    rp_loans_leave(pool.loans, other);
    rp_loans_free(&pool.loans);
    rp_pages_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loan_lapses_when_its_page_is_handed_out_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "engine/budget.h"
#include "support/check.h"

static const rp_token_budget budget = {.max_tokens = 256, .break_even = 3000};

static int32_t alone(int32_t depth, int32_t n_decodes) {
    rp_demand demands[9] = {{depth, 100000, 100000, 0}};
    for (int32_t i = 1; i <= n_decodes; i++) demands[i] = (rp_demand){100, 1, 1, 0};
    rp_token_budget_share(&budget, demands, 1 + n_decodes);
    return demands[0].granted;
}

TEST(a_prefill_shrinks_with_depth_and_beside_streams) {
    assert_int_equal(alone(0, 0), 256);
    assert_int_equal(alone(9000, 0), 128);
    assert_int_equal(alone(0, 8), 64);
    assert_int_equal(alone(1000000, 8), 16);
}

TEST(a_short_prompt_overtakes_and_the_oldest_still_moves) {
    rp_demand demands[] = {{0, 9000, 9000, 0}, {0, 5000, 5000, 0}, {0, 30, 30, 0}, {0, 0, 0, 0}};
    rp_token_budget_share(&budget, demands, 4);
    assert_int_equal(demands[0].granted, 64);
    assert_int_equal(demands[1].granted, 256 - 64 - 30);
    assert_int_equal(demands[2].granted, 30);
    assert_int_equal(demands[3].granted, 0);
}

TEST(any_step_fits_and_starves_nobody) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 20000; trial++) {
        const rp_token_budget limits = {1 + random_below(&seed, 300),
                                        1 + random_below(&seed, 9000)};
        const int32_t count =
            1 + random_below(&seed, limits.max_tokens < 64 ? limits.max_tokens : 64);
        rp_demand demands[64];
        for (int32_t i = 0; i < count; i++) {
            demands[i] = (rp_demand){random_below(&seed, 60000),
                                     random_below(&seed, random_below(&seed, 2) ? 3 : 900),
                                     random_below(&seed, 900), -1};
        }
        rp_token_budget_share(&limits, demands, count);
        int32_t total = 0, n_prefills = 0;
        for (const rp_demand *d = demands; d < demands + count; d++) {
            const bool must_move = d->remaining == 1 || (d->remaining > 1 && n_prefills++ == 0);
            assert_in_range(d->granted, must_move, d->remaining);
            total += d->granted;
        }
        assert_in_range(total, 0, limits.max_tokens);
    }
}

/* How many drafts the first of some equal decodes gets, if each guess has this chance. */
static int32_t drafts(int32_t n_decodes, int32_t depth, float chance, int32_t n_rows) {
    float chances[15] = {chance};
    for (size_t i = 1; i < RP_COUNT(chances); i++) chances[i] = chances[i - 1] * chance;
    rp_draft_demand drafts[65] = {{0}};
    for (int32_t i = 1; i <= n_decodes; i++) drafts[i] = (rp_draft_demand){depth, 15, chances, 0};
    if (!rp_token_budget_wants_drafts(&budget, drafts, 1 + n_decodes)) return -1;
    rp_token_budget_share_drafts(&budget, n_rows, drafts, 1 + n_decodes);
    assert_int_equal(drafts[0].granted, 0);
    return drafts[1].granted;
}

TEST(drafts_must_be_surer_with_depth_and_company_and_fit_the_step) {
    assert_int_equal(drafts(1, 100, 0.99F, 1), 15);
    assert_int_equal(drafts(1, 100, 0.7F, 1), 2);
    assert_int_equal(drafts(1, 100, 0.2F, 1), 0);
    assert_int_equal(drafts(1, 20000, 0.7F, 1), 0);
    assert_int_equal(drafts(8, 100, 0.7F, 8), 0);
    assert_in_range(drafts(8, 100, 0.99F, 8), 4, 12);
    assert_int_equal(drafts(64, 100, 0.99F, 64), -1);
    assert_int_equal(drafts(1, 100, 0.99F, 253), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefill_shrinks_with_depth_and_beside_streams),
        cmocka_unit_test(a_short_prompt_overtakes_and_the_oldest_still_moves),
        cmocka_unit_test(drafts_must_be_surer_with_depth_and_company_and_fit_the_step),
        cmocka_unit_test(any_step_fits_and_starves_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Properties of the token budget, which any tuning of its constants must keep. */
#include "engine/budget.h"
#include "support/check.h"

static const rp_token_budget budget = {.max_tokens = 256, .break_even = 3000, .shared_cost = 3};

/* What a long prefill gets beside some decodes. */
static int32_t chunk(int32_t depth, int32_t n_decodes) {
    rp_demand demands[9] = {{depth, 100000, 100000, 0}};
    for (int32_t i = 1; i <= n_decodes; i++) demands[i] = (rp_demand){100, 1, 1, 0};
    rp_token_budget_share(&budget, demands, 1 + n_decodes);
    return demands[0].granted;
}

TEST(a_prefill_shrinks_with_depth_and_beside_streams_but_never_stops) {
    assert_int_equal(chunk(0, 0), budget.max_tokens);
    assert_true(chunk(0, 1) < chunk(0, 0) - 1);
    assert_true(chunk(100 * budget.break_even, 0) < chunk(0, 0));
    for (int32_t n_decodes = 0; n_decodes <= 8; n_decodes++) {
        for (int32_t depth = 1; depth < 1 << 24; depth *= 2) {
            assert_in_range(chunk(depth, n_decodes), 1, chunk(depth / 2, n_decodes));
            assert_true(chunk(depth, n_decodes) <= chunk(depth, n_decodes / 2));
        }
    }
}

TEST(a_short_prompt_overtakes_and_the_oldest_still_moves) {
    rp_demand demands[] = {
        {0, 9000, 9000, 0}, {0, 7000, 7000, 0}, {0, 5000, 5000, 0}, {0, 8, 8, 0}};
    rp_token_budget_share(&budget, demands, RP_COUNT(demands));
    assert_int_equal(demands[3].granted, 8);
    assert_true(demands[0].granted > 0);
    /* The rest of the step goes to the next shortest, and none is left unused. */
    assert_int_equal(demands[2].granted, budget.max_tokens - 8 - demands[0].granted);
    assert_true(demands[2].granted > 0);
    assert_int_equal(demands[1].granted, 0);
}

TEST(any_step_fits_and_starves_nobody) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 20000; trial++) {
        const rp_token_budget limits =
            rp_token_budget_make(1 + random_below(&seed, 300), 1 + random_below(&seed, 9000), 0);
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

enum { PROPOSED = 15 };

/* The drafts that some equal decodes get in all, in a step that has `n_other` rows besides theirs,
 * if each guess is right with this chance. */
static int32_t count_drafts(int32_t n_decodes, int32_t depth, float chance, int32_t n_other) {
    float chances[PROPOSED] = {chance};
    for (size_t i = 1; i < PROPOSED; i++) chances[i] = chances[i - 1] * chance;
    rp_draft_demand drafts[65] = {{0}};
    for (int32_t i = 1; i <= n_decodes; i++)
        drafts[i] = (rp_draft_demand){depth, PROPOSED, chances, 0};
    rp_token_budget_share_drafts(&budget, n_decodes + n_other, 0, drafts, 1 + n_decodes);
    assert_int_equal(drafts[0].granted, 0);
    int32_t total = 0;
    for (int32_t i = 1; i <= n_decodes; i++) {
        assert_in_range(drafts[i].granted, 0, PROPOSED);
        total += drafts[i].granted;
    }
    /* The quick test that spares the search for drafts must lose none. */
    assert_true(total == 0 || rp_token_budget_wants_drafts(&budget, drafts, 1 + n_decodes));
    return total;
}

TEST(sure_drafts_fill_the_step_and_hopeless_ones_get_nothing) {
    assert_int_equal(count_drafts(1, 100, 1, 0), PROPOSED);
    assert_int_equal(count_drafts(1, 100, 1, budget.max_tokens - 1 - 3), 3);
    assert_int_equal(count_drafts(1, 100, 0.001F, 0), 0);
}

TEST(a_draft_that_reads_experts_of_its_own_must_be_likelier) {
    const rp_token_budget with_experts = rp_token_budget_make(256, 3000, 0.6);
    const float chances[] = {0.95F, 0.5F};
    rp_draft_demand dense = {100, 2, chances, 0}, sparse = dense;
    rp_token_budget_share_drafts(&budget, 1, 0, &dense, 1);
    rp_token_budget_share_drafts(&with_experts, 1, 0, &sparse, 1);
    assert_true(0 < sparse.granted && sparse.granted < dense.granted);
}

TEST(drafts_must_be_likelier_with_depth_and_company) {
    for (int percent = 4; percent <= 100; percent += 4) {
        const float chance = (float)percent / 100;
        for (int32_t n = 1; n <= 32; n *= 2) {
            for (int32_t depth = 100; depth < 100000; depth *= 3) {
                const int32_t total = count_drafts(n, depth, chance, 0);
                assert_true(count_drafts(n, depth, chance * 0.9F, 0) <= total);
                assert_true(count_drafts(n, 3 * depth, chance, 0) <= total);
                assert_true(count_drafts(2 * n, depth, chance, 0) <= 2 * total);
            }
        }
    }
    assert_true(count_drafts(1, 1000000, 0.8F, 0) < count_drafts(1, 100, 0.8F, 0));
    assert_true(count_drafts(64, 100, 0.8F, 0) < 64 * count_drafts(1, 100, 0.8F, 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefill_shrinks_with_depth_and_beside_streams_but_never_stops),
        cmocka_unit_test(a_short_prompt_overtakes_and_the_oldest_still_moves),
        cmocka_unit_test(sure_drafts_fill_the_step_and_hopeless_ones_get_nothing),
        cmocka_unit_test(a_draft_that_reads_experts_of_its_own_must_be_likelier),
        cmocka_unit_test(drafts_must_be_likelier_with_depth_and_company),
        cmocka_unit_test(any_step_fits_and_starves_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Where checkpoints go, for a state of the size of Qwen3.5-4B's. */
#include "base/bounds.h"
#include "engine/save_plan.h"
#include "support/check.h"

enum { STATE_PAGES = 50, MOST = 64 };

typedef struct {
    rp_state_checkpoint items[MOST];
    int32_t count, n_tiered, last_tiered;
} saves;

static const int32_t NO_FORKS[RP_MAX_FORKS] = {0};

/* Goes through the prompt in chunks. */
static saves follow(rp_save_query query, int32_t chunk) {
    query.state_pages = STATE_PAGES;
    if (!query.forks) query.forks = NO_FORKS;
    rp_save_plan plan = rp_save_plan_create(&query);
    saves made = {0};
    for (int32_t begin = query.resumed; begin <= query.last_hit; begin += chunk) {
        const int32_t end = rp_smaller(begin + chunk, query.last_hit + 1);
        for (rp_state_checkpoint due; rp_save_plan_next(&plan, begin, end, &due);) {
            assert_in_range(due.length, rp_larger(begin, plan.saved) + 1, end);
            assert_true(made.count < MOST && (!due.is_tiered || due.length % RP_PAGE_TOKENS == 0));
            rp_save_plan_confirm(&plan, &due);
            made.items[made.count++] = due;
            made.n_tiered += due.is_tiered;
            if (due.is_tiered) made.last_tiered = due.length;
        }
    }
    return made;
}

static int32_t last_within(const saves *made, int32_t limit) {
    int32_t last = 0;
    for (int32_t i = 0; i < made->count && made->items[i].length <= limit; i++)
        last = made->items[i].length;
    return last;
}

TEST(every_fork_is_served_whatever_the_chunks_and_near_ones_share_a_checkpoint) {
    const int32_t forks[RP_MAX_FORKS] = {100, 100, 150, 200};
    for (int32_t chunk = 1; chunk < 300; chunk += 33) {
        const saves made = follow(
            (rp_save_query){.last_hit = 202, .forks = forks, .left_tree = 37, .tiered = -1}, chunk);
        const int32_t want[] = {37, 100, 150, 200};
        assert_int_equal(made.count, RP_COUNT(want));
        for (int32_t i = 0; i < made.count; i++) assert_int_equal(made.items[i].length, want[i]);
    }
}

TEST(a_long_document_gets_guesses_that_take_about_as_much_as_its_kv) {
    const int32_t length = 50000;
    const saves made = follow((rp_save_query){.last_hit = length, .tiered = -1}, 256);
    assert_in_range(made.count * STATE_PAGES, length / 128, length / 50);
    assert_in_range(last_within(&made, length - 100), length - 200, length - 100);
    for (int32_t at = 0; at < length; at += 100) assert_true(at - last_within(&made, at) <= 4096);
}

TEST(a_guess_that_drafts_have_passed_is_made_up_for) {
    rp_save_plan plan = rp_save_plan_create(
        &(rp_save_query){.state_pages = STATE_PAGES, .forks = NO_FORKS, .tiered = -1});
    const int32_t passed = plan.next_guess + 2;
    rp_state_checkpoint due;
    assert_true(rp_save_plan_next(&plan, passed, passed + 1, &due));
    assert_int_equal(due.length, passed + 1);
    assert_false(rp_save_plan_next(&plan, passed + 1, passed + 2, &due));
}

TEST(the_tiers_keep_up_with_a_chat_without_a_write_for_each_small_step) {
    int32_t tiered = 0, n_written = 0;
    for (int32_t length = 100; length <= 10000; length += 100) {
        const saves made = follow(
            (rp_save_query){.resumed = length - 100, .last_hit = length, .tiered = tiered}, 256);
        n_written += made.n_tiered;
        tiered = rp_larger(tiered, made.last_tiered);
        assert_true(length - tiered < 700);
    }
    assert_in_range(n_written, 10, 20);
}

TEST(the_tiers_get_a_short_prefix_only_if_it_is_shared_and_at_no_cost_to_the_prompt) {
    const int32_t forks[RP_MAX_FORKS] = {[RP_FORK_SYSTEM] = 200};
    assert_int_equal(follow((rp_save_query){.last_hit = 400}, 256).n_tiered, 0);
    assert_int_equal(follow((rp_save_query){.last_hit = 400, .left_tree = 100}, 256).n_tiered, 0);
    assert_int_equal(follow((rp_save_query){.last_hit = 400, .left_tree = 300}, 256).last_tiered,
                     256);
    assert_int_equal(follow((rp_save_query){.last_hit = 400, .forks = forks}, 256).last_tiered,
                     192);
    const saves made = follow((rp_save_query){.last_hit = 600, .forks = forks}, 256);
    assert_int_equal(made.n_tiered, 2);
    assert_int_equal(made.last_tiered, 576);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fork_is_served_whatever_the_chunks_and_near_ones_share_a_checkpoint),
        cmocka_unit_test(a_long_document_gets_guesses_that_take_about_as_much_as_its_kv),
        cmocka_unit_test(a_guess_that_drafts_have_passed_is_made_up_for),
        cmocka_unit_test(the_tiers_keep_up_with_a_chat_without_a_write_for_each_small_step),
        cmocka_unit_test(
            the_tiers_get_a_short_prefix_only_if_it_is_shared_and_at_no_cost_to_the_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

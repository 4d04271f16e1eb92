#include "engine/pace.h"
#include "support/check.h"

/* Steps of 1 to `most_rows` rows, on a machine that now and then stalls for a second. */
static rp_pace measure(double shared, double each_row, double pass, int32_t most_rows) {
    rp_pace pace = rp_pace_assume(3, 0.4);
    uint64_t seed = 1;
    for (int i = 1; i < 550; i++) {
        const int32_t rows = 1 + random_below(&seed, most_rows);
        const double stall = i % 200 == 1;
        rp_pace_add_step(&pace, rows, shared + rows * each_row + stall);
        rp_pace_add_draft_pass(&pace, pass + stall);
    }
    return pace;
}

TEST(it_finds_the_costs_of_a_machine) {
    const rp_pace slow_memory = measure(0.024, 0.002, 0.003, 6);
    check_near(slow_memory.shared_cost, 12, 1);
    check_near(slow_memory.draft_cost, 1.5, 0.15);
    const rp_pace slow_arithmetic = measure(0.02, 0.01, 0.05, 6);
    check_near(slow_arithmetic.shared_cost, 2, 0.2);
    check_near(slow_arithmetic.draft_cost, 5, 0.5);
}

TEST(steps_that_are_all_alike_bring_back_the_assumed_cost) {
    rp_pace pace = measure(0, 0.01, 0.003, 6);
    assert_true(pace.shared_cost > 1 && pace.shared_cost < 2);
    for (int i = 0; i < 2000; i++) rp_pace_add_step(&pace, 1, 0.01);
    check_near(pace.shared_cost, 3, 0.1);
}

TEST(rows_that_seem_free_still_cost_something) {
    const rp_pace pace = measure(0.01, -0.0001, 0.001, 6);
    assert_true(pace.shared_cost > 12 && pace.shared_cost < 100 && pace.draft_cost > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_costs_of_a_machine),
        cmocka_unit_test(steps_that_are_all_alike_bring_back_the_assumed_cost),
        cmocka_unit_test(rows_that_seem_free_still_cost_something),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

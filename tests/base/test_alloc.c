/* The meter on a thread's memory. */
#include "support/check.h"

#include <pthread.h>

#include "base/alloc.h"

enum { LIMIT = 1 << 20 };

static bool allow_up_to_limit(rp_meter *meter, size_t new_used) {
    if (new_used > LIMIT) return false;
    meter->low = meter->high = new_used;
    return true;
}

TEST(a_meter_follows_blocks_as_they_grow_shrink_and_go) {
    rp_meter meter = {.ask = allow_up_to_limit};
    rp_meter_use(&meter);
    char *first = rp_alloc(1000, 100), *second = rp_alloc(0, 1);
    const size_t at_first = meter.used;
    first = rp_realloc(first, 5000, 100);
    const size_t grown = meter.used;
    first = rp_realloc(first, 1, 100);
    const size_t shrunk = meter.used;
    rp_free(first);
    rp_free(second);
    rp_meter_use(NULL);
    assert_in_range(at_first, 100000, 120000);
    assert_in_range(grown, 500000, 600000);
    assert_in_range(shrunk, 100, 70000);
    assert_int_equal(meter.used, 0);
}

TEST(a_refused_allocation_changes_nothing) {
    rp_meter meter = {.ask = allow_up_to_limit};
    rp_meter_use(&meter);
    char *block = rp_alloc(LIMIT / 2, 1);
    const size_t before = meter.used;
    const bool refused = !rp_alloc(LIMIT, 1) && !rp_realloc(block, 2, LIMIT) &&
                         !rp_meter_add(LIMIT) && !rp_meter_add(SIZE_MAX);
    const size_t after = meter.used;
    rp_meter_use(NULL);
    rp_free(block);
    assert_true(refused);
    assert_int_equal(after, before);
}

static void *allocate_much(void *unused) {
    (void)unused;
    return rp_alloc(2, LIMIT);
}

TEST(other_threads_are_not_metered) {
    rp_meter meter = {.ask = allow_up_to_limit};
    rp_meter_use(&meter);
    pthread_t thread;
    void *block = NULL;
    if (pthread_create(&thread, NULL, allocate_much, NULL) == 0) pthread_join(thread, &block);
    const bool was_made = block != NULL;
    rp_free(block);
    rp_meter_use(NULL);
    assert_true(was_made);
    assert_int_equal(meter.used, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_meter_follows_blocks_as_they_grow_shrink_and_go),
        cmocka_unit_test(a_refused_allocation_changes_nothing),
        cmocka_unit_test(other_threads_are_not_metered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

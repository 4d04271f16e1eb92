/* The running set by itself: who must give way to whom. */
#include "engine/running.h"
#include "support/check.h"

enum { N = 6 };

/* Sequence i has a job of its own, the age i + 1, and one page of tokens to compute. */
typedef struct {
    rp_job jobs[N];
    rp_sequence sequences[N], *items[N];
    rp_running running;
} world;

/* A character of `keys` and of `calls` for each sequence. They join youngest first. */
static void fill(world *w, const char *keys, const char *calls) {
    *w = (world){.running = {w->items, 0, N}};
    for (int i = N - 1; i >= 0; i--) {
        w->jobs[i] = (rp_job){.key_number = (uint64_t)keys[i], .call = (uint64_t)calls[i]};
        w->sequences[i] = (rp_sequence){
            .job = &w->jobs[i], .age = (uint64_t)i + 1, .tokens.count = RP_PAGE_TOKENS};
        rp_running_add(&w->running, &w->sequences[i]);
    }
}

static rp_sequence *seat_for(const world *w, uint64_t key, uint64_t call) {
    return rp_running_over_share(&w->running, &(rp_job){.key_number = key, .call = call});
}

TEST(a_seat_comes_from_the_greatest_key_and_else_from_a_call_of_the_same_key) {
    world w;
    fill(&w, "aaabbc", "111234");
    assert_ptr_equal(seat_for(&w, 'd', '5'), &w.sequences[2]);
    assert_ptr_equal(seat_for(&w, 'c', '4'), &w.sequences[2]);
    assert_ptr_equal(seat_for(&w, 'a', '5'), &w.sequences[2]);
    assert_null(seat_for(&w, 'a', '1'));
    assert_null(seat_for(&w, 'b', '5'));

    rp_running_remove(&w.running, &w.sequences[0]);
    assert_null(seat_for(&w, 'c', '4'));
    assert_ptr_equal(seat_for(&w, 'd', '5'), &w.sequences[4]); /* the youngest of equals */
}

TEST(the_youngest_paused_sequence_gives_way) {
    world w;
    fill(&w, "aaaaaa", "123456");
    assert_null(rp_running_paused(&w.running));
    w.jobs[1].paused = w.jobs[3].paused = true;
    assert_ptr_equal(rp_running_paused(&w.running), &w.sequences[3]);
}

TEST(an_overtaker_gives_way_only_if_that_lets_the_other_in) {
    world w;
    fill(&w, "aaaaaa", "123456");
    const rp_pages pool = {.capacity = N};
    rp_sequence *waiting = &w.sequences[2];
    rp_running_remove(&w.running, waiting);
    assert_int_equal(rp_running_spare_pages(&w.running, &pool), 1);
    w.sequences[0].overtook = w.sequences[3].overtook = w.sequences[4].overtook = true;
    waiting->pages_wanted = 3;
    assert_ptr_equal(rp_running_overtaker(&w.running, &pool, waiting), &w.sequences[4]);
    waiting->pages_wanted = 4; /* sequence 0 is older, so it did not overtake this one */
    assert_null(rp_running_overtaker(&w.running, &pool, waiting));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seat_comes_from_the_greatest_key_and_else_from_a_call_of_the_same_key),
        cmocka_unit_test(the_youngest_paused_sequence_gives_way),
        cmocka_unit_test(an_overtaker_gives_way_only_if_that_lets_the_other_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

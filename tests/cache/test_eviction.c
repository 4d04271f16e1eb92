/* Token eviction against a dull model, which goes token by token with a flag for each block.
 * Attention is a hash of the query's token and position and of the block. */
#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/eviction.h"
#include "kv/edit.h"
#include "support/check.h"

enum { PAGE = RP_PAGE_TOKENS, N_BLOCKS = 48, LENGTH = N_BLOCKS * PAGE, N_PAGES = 2 * N_BLOCKS };

/* Coarse, so that there are ties. */
static uint64_t attention(int32_t token, int32_t position, int32_t block) {
    uint64_t seed = ((uint64_t)token * LENGTH + (uint64_t)position) * N_BLOCKS + (uint64_t)block;
    return block * PAGE > position ? 0 : random_next(&seed) % 3;
}

/* The blocks that each token sees, as bits. Every true token is 0. */
static void dull_run(int32_t budget, int32_t n_prompt, uint64_t seen[LENGTH]) {
    const int32_t n_pages = budget / PAGE;
    uint64_t held = 0;
    for (int32_t end = 0; end < LENGTH; end++) {
        const int32_t free_slots = (PAGE - end % PAGE) % PAGE;
        const bool due = end >= n_prompt && __builtin_popcountll(held) + !free_slots > n_pages;
        while (due && __builtin_popcountll(held) + (free_slots < 8) > n_pages) {
            uint64_t least = UINT64_MAX;
            int32_t victim = 0;
            for (int32_t block = 1; (block + 1) * PAGE <= end - n_pages * PAGE / 3; block++) {
                uint64_t sum = 0;
                for (int32_t query = end - 8; query < end; query++) {
                    sum += attention(0, query, block);
                }
                if (!(held >> block & 1) || sum >= least) continue;
                least = sum;
                victim = block;
            }
            assert_int_not_equal(victim, 0);
            held &= ~((uint64_t)1 << victim);
        }
        held |= (uint64_t)1 << end / PAGE;
        seen[end] = held;
    }
}

typedef struct {
    rp_pages pool;
    rp_seq seq;
    rp_eviction eviction;
    int32_t n_evicted, n_observed;
} subject;

static void copy_nothing(void *context, int32_t to, int32_t from) {
    (void)context, (void)to, (void)from;
}

static void subject_open(subject *s, int32_t budget, int32_t n_prompt) {
    *s = (subject){0};
    check_ok(rp_pages_init(&s->pool, N_PAGES, copy_nothing, NULL, &check_error));
    check_ok(rp_eviction_init(&s->eviction, budget, 0, n_prompt, LENGTH, &check_error));
    check_ok(rp_seq_reserve_spans(&s->seq, N_PAGES, &check_error));
}

static void subject_close(subject *s) {
    rp_seq_clear(&s->seq, &s->pool);
    assert_int_equal(s->pool.n_used, 0);
    rp_eviction_free(&s->eviction);
    rp_pages_free(&s->pool);
}

/* Up to `n_true` tokens, and after them wrong drafts, which are removed again. */
static void step(subject *s, int32_t n_true, int32_t n_wrong) {
    s->n_evicted += rp_eviction_apply(&s->eviction, &s->seq, &s->pool);
    const int32_t begin = rp_seq_end(&s->seq);
    const int32_t room = rp_smaller(rp_eviction_room(&s->eviction, &s->seq), LENGTH - begin);
    rp_batch_item item = {.n_tokens = rp_smaller(n_true + n_wrong, room)};
    assert_true(item.n_tokens > 0);
    rp_seq_extend(&s->seq, &s->pool, item.n_tokens);
    rp_eviction_observe(&s->eviction, &s->seq, &item);
    s->n_observed += item.n_observed;
    for (int32_t row = 0; row < item.n_observed; row++) {
        const int32_t position = rp_seq_end(&s->seq) - item.n_observed + row;
        for (int32_t i = 0; i < s->seq.n_spans; i++) {
            item.shares[row * item.shares_stride + i] +=
                attention(position >= begin + n_true, position, s->seq.spans[i].position / PAGE);
        }
    }
    check_ok(rp_seq_remove(&s->seq, 1, &s->pool, begin + n_true, -1, &check_error));
}

static void check_holds(const subject *s, uint64_t want) {
    uint64_t held = 0;
    int32_t length = 0;
    for (const rp_span *span = s->seq.spans; span < s->seq.spans + s->seq.n_spans; span++) {
        assert_int_equal(span->position % PAGE, 0);
        assert_int_equal(span->index, length);
        held |= (uint64_t)1 << span->position / PAGE;
        length += span->count;
    }
    const int32_t end = rp_seq_end(&s->seq);
    assert_int_equal(held, want);
    assert_int_equal(s->seq.length, length);
    assert_int_equal(s->n_evicted, end - length);
    assert_int_equal(s->seq.exact_length, rp_smaller(end, __builtin_ctzll(~held) * PAGE));
    assert_int_equal(s->pool.n_used, s->seq.n_spans);
    if (end > s->eviction.n_prompt) assert_in_range(s->pool.n_used, 1, s->eviction.n_pages);
}

TEST(chunks_drafts_hits_and_replays_drop_what_the_dull_model_does) {
    static uint64_t seen[LENGTH];
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        const int32_t budget =
            RP_EVICTION_LEAST_BUDGET + random_below(&seed, round % 2 ? 100 : 1200);
        const int32_t near_budget = budget / PAGE * PAGE - 12 + random_below(&seed, 24);
        const int32_t n_prompt = round % 3 ? 1 + random_below(&seed, 2000) : near_budget;
        dull_run(budget, n_prompt, seen);
        subject s;
        subject_open(&s, budget, n_prompt);
        for (int replay = 0; replay < 2; replay++) {
            rp_seq_clear(&s.seq, &s.pool);
            s.n_evicted = 0;
            check_ok(rp_seq_reserve_spans(&s.seq, N_PAGES, &check_error));
            if (replay == round % 2) {
                rp_seq_extend(&s.seq, &s.pool, rp_eviction_reusable(&s.eviction, false));
            }
            const int32_t most = 1 << random_below(&seed, 9);
            while (rp_seq_end(&s.seq) < LENGTH) {
                const bool drafts = rp_seq_end(&s.seq) >= n_prompt;
                step(&s, 1 + random_below(&seed, most), drafts ? random_below(&seed, 16) : 0);
                check_holds(&s, seen[rp_seq_end(&s.seq) - 1]);
            }
        }
        subject_close(&s);
    }
}

TEST(one_token_in_eight_is_observed) {
    subject s;
    subject_open(&s, 512, 1024);
    while (rp_seq_end(&s.seq) < LENGTH) step(&s, 1, 0);
    assert_int_equal(s.n_observed, RP_EVICTION_OBSERVED + (LENGTH - 1024) / 8);
    subject_close(&s);
}

TEST(partly_empty_spans_count_as_pages) {
    for (int32_t size = 1; size < PAGE; size += 7) {
        subject s;
        subject_open(&s, RP_EVICTION_LEAST_BUDGET, 9 * size + RP_EVICTION_OBSERVED);
        assert_int_equal(rp_eviction_reusable(&s.eviction, true), 9 * size);
        for (int32_t i = 0; i < 9; i++) {
            const int32_t page = rp_pages_take(&s.pool);
            s.pool.pages[page].filled = size;
            rp_seq_graft(&s.seq, &s.pool, (rp_span){page, 0, (int16_t)size, 0, i * size, i});
            rp_pages_release(&s.pool, page);
        }
        step(&s, LENGTH, 0);
        assert_int_equal(s.n_observed, RP_EVICTION_OBSERVED);
        while (rp_seq_end(&s.seq) < LENGTH) {
            step(&s, 5, 0);
            assert_in_range(s.pool.n_used, 2, s.eviction.n_pages);
            assert_int_equal(s.seq.spans[0].position, 0);
        }
        subject_close(&s);
    }
}

TEST(with_no_budget_nothing_is_observed_or_dropped) {
    subject s;
    subject_open(&s, 0, 100);
    assert_true(rp_eviction_reusable(&s.eviction, true) >= LENGTH);
    while (rp_seq_end(&s.seq) < LENGTH) step(&s, 50, 3);
    assert_int_equal(s.n_observed + s.n_evicted, 0);
    assert_int_equal(s.seq.exact_length, LENGTH);
    subject_close(&s);
}

TEST(a_refusal_names_the_least_budget) {
    rp_eviction eviction;
    check_fails(rp_eviction_init(&eviction, 255, 0, 1, LENGTH, &check_error), RP_INVALID,
                "at least 256");
    check_fails(rp_eviction_check(-1, &check_error), RP_INVALID, "at least 256");
    check_ok(rp_eviction_check(INT32_MAX, &check_error));
}

TEST(a_failed_allocation_leaves_no_budget) {
    for (int n = 0; n < 3; n++) {
        rp_eviction eviction;
        rp_alloc_fail_after(n);
        check_fails(rp_eviction_init(&eviction, 256, 0, 1, LENGTH, &check_error), RP_NO_MEMORY,
                    "memory");
        rp_alloc_fail_after(-1);
        assert_int_equal(eviction.n_pages, 0);
        assert_null(eviction.shares);
    }
}

/* Attention ranks the oldest pages highest here, so only the window protects the newest. */
TEST(a_sliding_window_stays_as_far_as_the_budget_allows) {
    static const struct {
        int32_t window;
        uint64_t held;
    } cases[] = {{0, 0xF003F}, {6 * PAGE, 0xFC00F}, {4096, 0xFF801}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        subject s;
        subject_open(&s, 0, 0);
        check_ok(rp_eviction_init(&s.eviction, 11 * PAGE, cases[i].window, 20 * PAGE, LENGTH,
                                  &check_error));
        rp_seq_extend(&s.seq, &s.pool, 20 * PAGE);
        for (int span = 0; span < 20; span++) s.eviction.shares[span] = (uint64_t)(20 - span);
        s.n_evicted = rp_eviction_apply(&s.eviction, &s.seq, &s.pool);
        check_holds(&s, cases[i].held);
        subject_close(&s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_drafts_hits_and_replays_drop_what_the_dull_model_does),
        cmocka_unit_test(one_token_in_eight_is_observed),
        cmocka_unit_test(partly_empty_spans_count_as_pages),
        cmocka_unit_test(with_no_budget_nothing_is_observed_or_dropped),
        cmocka_unit_test(a_refusal_names_the_least_budget),
        cmocka_unit_test(a_failed_allocation_leaves_no_budget),
        cmocka_unit_test(a_sliding_window_stays_as_far_as_the_budget_allows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Checkpoints against a plain list of them, and which ones go when room is short. */
#include <string.h>

#include "base/alloc.h"
#include "cache/checkpoints.h"
#include "cache/rig.h"

enum { STATE_PAGES = 3, MOST_KNOWN = 64 };

/* The dull model: the checkpoints that have been added, each with all of its tokens. */
typedef struct {
    request prefix;
    rp_state state;
} known;

static rig r;
static known list[MOST_KNOWN];

static void open_rig(int32_t n_pages) {
    memset(list, 0, sizeof list);
    rig_open_recurrent(&r, n_pages, STATE_PAGES);
}

static request letters(int32_t count, int32_t letter) {
    request q = {.count = count};
    for (int32_t i = 0; i < count; i++) q.tokens[i] = letter;
    return q;
}

static bool is_cached(const known *k) {
    return k->state && r.pool.pages[k->state[0]].cache_refs > 0 &&
           r.slots[k->state[0]][0] == (uint64_t)(k - list);
}

/* Adds a checkpoint to a request that has inserted its tokens. Its pages hold its number. */
static void save(request *q, int32_t length, bool is_guess) {
    if (rp_pages_available(&r.pool) < STATE_PAGES) return;
    rp_cache_evict(r.cache, STATE_PAGES);
    rp_state state = rp_state_take(&r.pool);
    const int32_t number = rp_state_number(&r.pool, state);
    for (int i = 0; i < STATE_PAGES; i++) r.slots[state[i]][0] = (uint64_t)number;
    list[number] = (known){*q, state};
    list[number].prefix.count = length;
    const rp_tenant tenant = tenant_number(q->tenant);
    rp_cache_add_checkpoint(r.cache, &tenant, q->tokens,
                            (rp_state_checkpoint){state, length, .is_guess = is_guess});
    if (r.pool.pages[state[0]].cache_refs == 0) list[number].state = NULL;
    rp_state_release(&r.pool, &state);
}

/* Computes a request, and saves at each of the lengths, which end with a 0. */
static void run(request q, const int32_t *lengths) {
    rig_start(&r, &q);
    assert_true(rig_compute(&r, &q, q.count));
    rig_insert(&r, &q, q.count);
    for (; *lengths; lengths++) save(&q, *lengths, false);
    rig_release(&r, &q);
}

#define RUN(q, ...) run(q, (const int32_t[]){__VA_ARGS__, 0})

static int32_t resumable(request q, int32_t limit) {
    const rp_prefix_match match = rig_match(&r, &q);
    return rp_cache_find_checkpoint(&match, limit).length;
}

static bool begins(const request *q, const request *prefix) {
    return q->tenant == prefix->tenant && prefix->count <= q->count &&
           rp_common_prefix(q->tokens, prefix->tokens, prefix->count) == prefix->count;
}

static void check_against_list(const request *q, int32_t limit) {
    const known *want = NULL;
    int32_t n_cached = 0, n_of_key = 0;
    for (const known *k = list; k < list + MOST_KNOWN; k++) {
        if (!is_cached(k)) continue;
        n_cached++;
        n_of_key += k->prefix.tenant / 2 == q->tenant / 2;
        assert_int_equal(rig_match(&r, &k->prefix).length, k->prefix.count); /* C4 */
        if (begins(q, &k->prefix) && k->prefix.count <= limit &&
            (!want || k->prefix.count > want->prefix.count)) {
            want = k;
        }
    }
    const rp_prefix_match match = rig_match(&r, q);
    const rp_state_checkpoint got = rp_cache_find_checkpoint(&match, limit);
    assert_ptr_equal(got.state, want ? want->state : NULL);
    assert_int_equal(got.length, want ? want->prefix.count : 0);
    const rp_tenant tenant = tenant_number(q->tenant);
    assert_int_equal(rp_cache_count_checkpoints(r.cache, &tenant.key), n_of_key);
    assert_int_equal(r.pool.states.n_used, n_cached);
    assert_int_equal(r.pool.states.n_active, 0);
}

/* Runs of one token with a few breaks, so that requests share much and siblings begin alike. */
static request random_request(uint64_t *seed) {
    request q = letters(1 + random_below(seed, 200), 7);
    q.tenant = random_below(seed, 8) ? 0 : random_below(seed, 4);
    for (int32_t n = random_below(seed, 3); n > 0; n--) {
        q.tokens[random_below(seed, 25) * 8] = 6 + random_below(seed, 3);
    }
    return q;
}

TEST(lookups_agree_with_a_list_through_evictions_flushes_and_failed_allocations) {
    for (uint64_t seed = 1; seed <= 6; seed++) {
        open_rig(seed % 2 ? 24 : MOST_KNOWN * STATE_PAGES);
        uint64_t dice = seed;
        int32_t n_hits = 0;
        for (int round = 0; round < 400; round++) {
            request q = random_request(&dice);
            check_against_list(&q, random_below(&dice, 220));
            n_hits += resumable(q, q.count) > 0;
            rig_start(&r, &q);
            assert_true(rig_compute(&r, &q, q.count));
            if (round % 5 == 0) rp_alloc_fail_after(random_below(&dice, 4));
            rig_insert(&r, &q, q.count);
            for (int32_t n = random_below(&dice, 3); n > 0; n--) {
                save(&q, 1 + random_below(&dice, q.count), random_below(&dice, 2));
            }
            rp_alloc_fail_after(-1);
            rig_verify(&r, &q);
            rig_release(&r, &q);
            const rp_tenant tenant = tenant_number(q.tenant);
            if (round % 150 == 149) rp_cache_flush(r.cache, &tenant.key);
        }
        assert_true(n_hits > 100);
        rig_close(&r);
    }
}

TEST(a_checkpoint_outlives_the_branch_that_made_it) {
    open_rig(5);
    request first = letters(40, 7), second = letters(40, 7);
    second.tokens[30] = 8;
    RUN(first, 20);
    run(second, (const int32_t[]){0});
    rp_cache_evict(r.cache, 1);
    assert_int_equal(rig_match(&r, &first).length, 30);
    assert_int_equal(resumable(second, 40), 20);
    rig_close(&r);
}

TEST(pages_that_lead_to_no_checkpoint_go_before_any_checkpoint) {
    open_rig(9);
    RUN(letters(128, 1), 60);
    RUN(letters(60, 2), 60);
    assert_int_equal(rp_cache_evict(r.cache, 1), 1);
    assert_int_equal(resumable(letters(128, 1), 128), 60);
    assert_int_equal(resumable(letters(60, 2), 60), 60);
    rig_close(&r);
}

TEST(many_checkpoints_of_one_chat_take_neither_the_pages_nor_the_checkpoint_of_another) {
    open_rig(30);
    RUN(letters(MAX_LENGTH, 1), MAX_LENGTH);
    for (int32_t length = 10; length <= 120; length += 10) RUN(letters(length, 2), length);
    assert_int_equal(resumable(letters(MAX_LENGTH, 1), MAX_LENGTH), MAX_LENGTH);
    assert_int_equal(resumable(letters(120, 2), 120), 120);
    rig_close(&r);
}

TEST(a_spare_checkpoint_goes_before_the_pages_of_a_long_chat) {
    open_rig(MOST_KNOWN);
    RUN(letters(MAX_LENGTH, 1), MAX_LENGTH);
    RUN(letters(MAX_LENGTH, 2), 8, MAX_LENGTH);
    rp_cache_evict(r.cache, r.pool.capacity - r.pool.n_used + 1);
    assert_int_equal(resumable(letters(MAX_LENGTH, 1), MAX_LENGTH), MAX_LENGTH);
    assert_int_equal(resumable(letters(MAX_LENGTH, 2), MAX_LENGTH), MAX_LENGTH);
    rig_close(&r);
}

TEST(a_checkpoint_that_one_prompt_has_passed_goes_early_and_one_that_two_have_stays) {
    for (int n_prompts = 1; n_prompts <= 2; n_prompts++) {
        open_rig(MOST_KNOWN);
        const request start = letters(100, 1), all = letters(130, 1);
        RUN(start, 100);
        const rp_prefix_match match = rig_match(&r, &start);
        for (int i = 0; i < n_prompts; i++) rp_cache_resume_at_checkpoint(r.cache, &match, true);
        RUN(all, 130);
        rp_cache_evict(r.cache, r.pool.capacity - r.pool.n_used + 1);
        assert_int_equal(resumable(all, 130), n_prompts == 1 ? 130 : 100);
        rig_close(&r);
    }
}

TEST(a_path_keeps_few_checkpoints_among_them_the_newest_and_one_that_is_in_use) {
    open_rig(MOST_KNOWN * STATE_PAGES);
    const request all = letters(MAX_LENGTH, 1);
    for (int32_t length = 8; length <= MAX_LENGTH; length += 8) {
        RUN(letters(length, 1), length);
        const rp_prefix_match match = rig_match(&r, &all);
        rp_cache_renew_checkpoint(r.cache, &match, 24);
        assert_in_range(r.pool.states.n_used, 1, RP_PATH_CHECKPOINTS); /* C5 */
    }
    assert_int_equal(resumable(all, 24), 24);
    assert_int_equal(resumable(all, MAX_LENGTH), MAX_LENGTH);
    assert_in_range(resumable(all, 300), 200, 300);
    rig_close(&r);
}

TEST(a_checkpoint_that_a_sequence_holds_keeps_its_pages_through_a_flush) {
    open_rig(8);
    const request q = letters(50, 1);
    RUN(q, 50);
    const rp_prefix_match match = rig_match(&r, &q);
    rp_state held = rp_state_hold(&r.pool, rp_cache_find_checkpoint(&match, 50).state);
    rp_cache_flush(r.cache, &(rp_digest){{0}});
    assert_int_equal(r.pool.n_used, STATE_PAGES);
    rp_state_release(&r.pool, &held);
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            lookups_agree_with_a_list_through_evictions_flushes_and_failed_allocations),
        cmocka_unit_test(a_checkpoint_outlives_the_branch_that_made_it),
        cmocka_unit_test(pages_that_lead_to_no_checkpoint_go_before_any_checkpoint),
        cmocka_unit_test(
            many_checkpoints_of_one_chat_take_neither_the_pages_nor_the_checkpoint_of_another),
        cmocka_unit_test(a_spare_checkpoint_goes_before_the_pages_of_a_long_chat),
        cmocka_unit_test(
            a_checkpoint_that_one_prompt_has_passed_goes_early_and_one_that_two_have_stays),
        cmocka_unit_test(a_path_keeps_few_checkpoints_among_them_the_newest_and_one_that_is_in_use),
        cmocka_unit_test(a_checkpoint_that_a_sequence_holds_keeps_its_pages_through_a_flush),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

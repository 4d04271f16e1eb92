/* Window pages in the cache: where a hit can end, and which of them go when room is short. */
#include "cache/checkpoints.h"
#include "cache/rig.h"

enum { WINDOW_PAGES = 2, BLOCK_PAGES = 1 + WINDOW_PAGES, N_RUNNING = 4 };

static rig r;

static request letters(int32_t count, int32_t letter) {
    request q = {.count = count};
    for (int32_t i = 0; i < count; i++) q.tokens[i] = letter;
    return q;
}

static int32_t resumable(const request *q, int32_t limit) {
    const rp_prefix_match match = rig_match(&r, q);
    return rp_cache_find_window(r.cache, &match, limit).length;
}

static void mark(const request *q, int32_t length, bool is_guess) {
    const rp_tenant tenant = tenant_number(q->tenant);
    rp_cache_add_checkpoint(r.cache, &tenant, q->tokens,
                            (rp_state_checkpoint){.length = length, .is_guess = is_guess});
}

/* The dull way: tries every length of the match's own path. */
static int32_t try_each_length(const request *q) {
    const rp_prefix_match match = rig_match(&r, q);
    rp_span spans[MAX_LENGTH / RP_PAGE_TOKENS + 1];
    for (int32_t length = match.length;; length--) {
        rp_seq view = {.spans = spans, .capacity = RP_COUNT(spans)};
        rp_cache_view(&match, length, &view);
        if (rp_seq_view_window(&view, &r.pool)) return length;
    }
}

static void advance(request *q, uint64_t *seed) {
    const int32_t left = q->count - q->seq.length;
    if (!rig_compute(&r, q, q->seq.length + 1 + random_below(seed, left < 90 ? left : 90))) return;
    rig_verify(&r, q);
    const int32_t length = q->seq.length;
    rig_insert(&r, q, random_below(seed, 2) ? length : length - length % RP_PAGE_TOKENS);
    rp_seq_slide(&q->seq, &r.pool, length);
    if (random_below(seed, 4) == 0) mark(q, length, random_below(seed, 2));
}

static void hits_have_their_windows_through_evictions_and_twins(void **state) {
    (void)state;
    static const int32_t windows[] = {1, 40, 64, 65, 129};
    for (uint64_t round = 0, seed = 1; round < 4 * RP_COUNT(windows); round++) {
        rig_open_windowed(&r, 30 + 10 * (int32_t)(round % 4),
                          (rp_window_shape){windows[round / 4], WINDOW_PAGES});
        request running[N_RUNNING] = {{0}};
        int32_t n_cut_short = 0;
        for (int step = 0; step < 3000; step++) {
            request *q = &running[random_below(&seed, N_RUNNING)];
            if (q->seq.length < q->count && random_below(&seed, 20) > 0) {
                advance(q, &seed);
                continue;
            }
            rig_release(&r, q);
            *q = letters(1 + random_below(&seed, MAX_LENGTH), random_below(&seed, 2));
            q->tokens[random_below(&seed, 8) * 50] = 2 + random_below(&seed, 2);
            const int32_t least = try_each_length(q), hit = rig_start(&r, q);
            const int32_t matched = rig_match(&r, q).length;
            const bool ends_in_sibling = hit > least && matched - hit < RP_PAGE_TOKENS;
            assert_true(hit == least || ends_in_sibling);
            n_cut_short += hit < matched;
            rig_verify(&r, q);
        }
        assert_true(n_cut_short > 0);
        for (int i = 0; i < N_RUNNING; i++) rig_release(&r, &running[i]);
        assert_int_equal(r.pool.n_active + r.pool.windows.n_active, 0);
        rig_close(&r);
    }
}

static void loose_windows_go_first_then_guesses_and_then_the_oldest_tokens(void **state) {
    (void)state;
    rig_open_windowed(&r, 12 * BLOCK_PAGES, (rp_window_shape){40, WINDOW_PAGES});
    request old = letters(380, 1), recent = letters(380, 2);
    rig_run(&r, &old);
    mark(&old, 380, false);
    rig_run(&r, &recent);
    mark(&recent, 160, true);
    mark(&recent, 380, false);

    /* The old one keeps blocks 0, 4 and 5, and the recent one all but block 3. */
    assert_int_equal(rp_cache_evict(r.cache, 4 * WINDOW_PAGES), 4 * WINDOW_PAGES);
    assert_int_equal(resumable(&old, 290), 64);
    assert_int_equal(resumable(&recent, 290), 192);
    rp_cache_evict(r.cache, 6 * WINDOW_PAGES);
    assert_int_equal(resumable(&recent, 290), 64);
    assert_int_equal(resumable(&old, 380), 380);
    rp_cache_evict(r.cache, 6 * WINDOW_PAGES + 1);
    assert_int_equal(resumable(&old, 380), 0);
    assert_int_equal(resumable(&recent, 380), 380);
    rig_close(&r);
}

static void a_new_guess_outlasts_a_conversation_that_has_long_been_idle(void **state) {
    (void)state;
    rig_open_windowed(&r, 7 * BLOCK_PAGES, (rp_window_shape){40, WINDOW_PAGES});
    request old = letters(60, 1), recent = letters(380, 2);
    rig_run(&r, &old);
    mark(&old, 60, false);
    for (int i = 0; i < 600; i++) {
        request passing = {.tenant = 2, .count = 1};
        const rp_tenant tenant = tenant_number(passing.tenant);
        rig_run(&r, &passing);
        mark(&passing, 1, false);
        rp_cache_flush(r.cache, &tenant.key);
    }
    rig_run(&r, &recent);
    mark(&recent, 380, false);
    mark(&recent, 160, true);
    rp_cache_evict(r.cache, WINDOW_PAGES + 1);
    assert_int_equal(resumable(&old, 60), 0);
    assert_int_equal(resumable(&recent, 160), 160);
    rig_close(&r);
}

static void a_checkpoint_serves_a_prompt_that_leaves_just_before_its_page(void **state) {
    (void)state;
    rig_open_windowed(&r, 6 * BLOCK_PAGES, (rp_window_shape){64, WINDOW_PAGES});
    request q = letters(322, 1);
    rig_run(&r, &q);
    mark(&q, 322, false);
    rp_cache_evict(r.cache, 2 * WINDOW_PAGES);
    assert_int_equal(resumable(&q, 310), 310);
    assert_int_equal(resumable(&q, 250), 64);
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hits_have_their_windows_through_evictions_and_twins),
        cmocka_unit_test(loose_windows_go_first_then_guesses_and_then_the_oldest_tokens),
        cmocka_unit_test(a_new_guess_outlasts_a_conversation_that_has_long_been_idle),
        cmocka_unit_test(a_checkpoint_serves_a_prompt_that_leaves_just_before_its_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

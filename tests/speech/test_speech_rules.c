/* Where windows lie, which tokens may follow, loops, and how a window's tokens are cut up. */
#include "support/check.h"

#include <math.h>

#include "speech/speech_rules.h"

enum { END = 10, NO_TIMES = 19, SIZE = NO_TIMES + 1502, SECOND = RP_SAMPLE_RATE };

#define AT(seconds) (NO_TIMES + 1 + (int32_t)((seconds)*50))
#define SAID(...) (const int32_t[]){__VA_ARGS__}, RP_COUNT(((const int32_t[]){__VA_ARGS__}))

static int32_t suppressed[] = {3}, suppressed_first[] = {4, END};
static const rp_speech_tokens tokens = {
    .vocabulary_size = SIZE,
    .end = END,
    .no_times = NO_TIMES,
    .latest_first_time = AT(1),
    .suppressed = {.ids = suppressed, .count = 1},
    .suppressed_first = {.ids = suppressed_first, .count = 2},
};

static float samples[70 * SECOND];
static const rp_sound sound = {70 * SECOND, samples};

static void fill(double from, double to, float offset, float loudness) {
    uint64_t seed = 1;
    for (int32_t i = (int32_t)(from * SECOND); i < to * SECOND; i++) {
        samples[i] = offset + loudness * (float)(random_below(&seed, 2001) - 1000) / 1000;
    }
}

TEST(a_window_skips_silence_and_ends_in_a_pause) {
    fill(0, 70, 0.25F, 1e-4F);
    assert_true(rp_window_place(&sound, 0, 30 * SECOND, true).is_silent);
    fill(5, 70, 0, 0.5F);
    fill(33, 33.1, 0, 0.01F);
    fill(34, 34.04, 0, 0); /* only a gap within a word */
    rp_window window = rp_window_place(&sound, 0, 30 * SECOND, true);
    assert_int_equal(window.begin, 48 * SECOND / 10);
    assert_int_equal(window.end, 3305 * SECOND / 100);
    assert_false(window.is_last || window.is_silent);
    assert_int_equal(rp_window_place(&sound, 4 * SECOND, 30 * SECOND, true).begin, 4 * SECOND);
    assert_int_equal(
        rp_window_place(&(rp_sound){30 * SECOND, samples}, 0, 30 * SECOND, false).begin, 0);
    window = rp_window_place(&sound, 40 * SECOND, 30 * SECOND, true);
    assert_true(window.is_last && window.end == sound.n_samples);
    assert_true(rp_window_place(&sound, sound.n_samples - 100, 30 * SECOND, true).is_silent);
}

TEST(doubt_counts_for_more_where_the_sound_is_steady) {
    const rp_window window = {.end = 3 * SECOND};
    fill(0, 3, 0, 0.1F);
    assert_true(rp_window_is_noise(&sound, &window, 0.4F, -0.1F));
    assert_false(rp_window_is_noise(&sound, &window, 0.1F, -2));
    fill(1, 2, 0, 0.5F);
    assert_false(rp_window_is_noise(&sound, &window, 0.5F, -2));
    assert_false(rp_window_is_noise(&sound, &window, 0.95F, -0.3F));
    assert_true(rp_window_is_noise(&sound, &window, 0.9F, -0.8F));
}

static float logits[SIZE];

static void forbid(bool has_times, float time_logit, const int32_t *said, int32_t count) {
    for (int32_t id = 0; id < SIZE; id++) logits[id] = id > NO_TIMES ? time_logit : 0;
    rp_speech_forbid(&tokens, has_times, said, count, logits);
}

static bool may(int32_t id) {
    return isfinite(logits[id]);
}

TEST(times_stand_around_phrases_and_never_go_back) {
    forbid(false, 0, NULL, 0);
    assert_true(may(1) && !may(3) && !may(4) && !may(END));
    forbid(false, 0, SAID(1));
    assert_true(!may(3) && may(4) && may(END));
    forbid(true, -20, NULL, 0);
    assert_true(!may(1) && may(AT(0)) && may(AT(1)) && !may(AT(1) + 1));
    forbid(true, -20, SAID(AT(1)));
    assert_true(may(1) && !may(NO_TIMES) && !may(AT(2)));
    forbid(true, -20, SAID(AT(1), 1));
    assert_true(may(1) && !may(AT(1)) && may(AT(1) + 1));
    forbid(true, -20, SAID(AT(1), 1, AT(2)));
    assert_true(!may(1) && may(END) && !may(AT(2) - 1) && may(AT(2)));
    forbid(true, -20, SAID(AT(1), 1, AT(2), AT(2)));
    assert_true(may(1) && may(END) && !may(AT(3)));
    forbid(true, -7, SAID(AT(1), 1)); /* together, 1,450 times outweigh a word */
    assert_true(!may(1) && !may(END) && may(AT(2)));
}

TEST(a_loop_is_found_at_its_second_round) {
    int32_t said[100] = {7, 8, 9};
    for (int32_t i = 3; i < 100; i++) said[i] = i % 4 == 2 ? AT(0) + i : i % 4;
    assert_int_equal(rp_speech_find_loop(&tokens, said, 100), 7);
    assert_int_equal(rp_speech_find_loop(&tokens, said, 20), 20);
    said[90] = 9;
    assert_int_equal(rp_speech_find_loop(&tokens, said, 100), 100);
}

static rp_phrase phrases[64];

/* In a window from 10 s to 38 s. */
static void check_split(bool is_last, bool may_return, const int32_t *said, int32_t count,
                        int32_t n_wanted, int32_t seek_seconds) {
    const rp_window window = {10 * SECOND, 38 * SECOND, .is_last = is_last};
    int32_t n;
    assert_int_equal(rp_window_split(&tokens, &window, said, count, may_return, phrases, &n),
                     seek_seconds * SECOND);
    assert_int_equal(n, n_wanted);
}

TEST(the_next_window_starts_after_the_last_whole_phrase) {
    check_split(false, true, SAID(AT(0), 1, AT(5), AT(6), 2, 3, AT(20), AT(20), 4), 2, 30);
    assert_memory_equal(&phrases[1], (&(rp_phrase){4, 2, 16 * SECOND, 30 * SECOND}),
                        sizeof(rp_phrase));
    check_split(false, true, SAID(AT(0), 1, AT(5), AT(5), 2, AT(28)), 1, 15);
    check_split(true, true, SAID(AT(0), 1, AT(5), AT(5), 2, AT(20)), 2, 38);
    check_split(true, true, SAID(AT(0), 1, AT(5), AT(6)), 1, 15);
    check_split(false, false, SAID(AT(0), 1, AT(5), AT(5), 2), 2, 38);
    check_split(false, true, SAID(AT(0), 1, 2), 1, 38);
    check_split(true, true, SAID(AT(0), 1, AT(29), AT(29), 2, AT(30)), 1, 38);
}

TEST(any_tokens_advance_and_stay_in_order) {
    uint64_t seed = 2;
    for (int round = 0; round < 3000; round++) {
        int32_t said[12], n, count = random_below(&seed, 13);
        for (int32_t i = 0; i < count; i++) {
            said[i] = random_below(&seed, 2) ? 1 : AT(10 * random_below(&seed, 4));
        }
        const rp_window window = {500, 501 + random_below(&seed, 30 * SECOND),
                                  .is_last = round % 2};
        const int32_t seek = rp_window_split(&tokens, &window, said, count, true, phrases, &n);
        assert_in_range(seek, window.begin + 1, window.end);
        for (int32_t i = 0, time = window.begin; i < n; time = phrases[i++].end) {
            assert_in_range(phrases[i].begin, time, phrases[i].end);
            assert_true(phrases[i].end <= seek && phrases[i].first + phrases[i].count <= count);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_skips_silence_and_ends_in_a_pause),
        cmocka_unit_test(doubt_counts_for_more_where_the_sound_is_steady),
        cmocka_unit_test(times_stand_around_phrases_and_never_go_back),
        cmocka_unit_test(a_loop_is_found_at_its_second_round),
        cmocka_unit_test(the_next_window_starts_after_the_last_whole_phrase),
        cmocka_unit_test(any_tokens_advance_and_stay_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

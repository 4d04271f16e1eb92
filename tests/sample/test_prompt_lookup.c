#include <string.h>

#include "base/alloc.h"
#include "sample/prompt_lookup.h"
#include "support/check.h"

enum { LENGTH = 3000 };

static int32_t tokens[LENGTH];

static void fill(int32_t from, int32_t to, int32_t n_kinds, uint64_t *seed) {
    for (int32_t i = from; i < to; i++) tokens[i] = random_below(seed, n_kinds);
}

static rp_draft guess(rp_prompt_lookup *lookup, int32_t n_tokens, int32_t ngram) {
    rp_draft draft;
    rp_prompt_lookup_guess(lookup, tokens, n_tokens, ngram, 8, &draft);
    assert_int_equal(draft.tokens[0], tokens[n_tokens - 1]);
    return draft;
}

/* The dull way: whether the draft, with the token before it, stands anywhere earlier. */
static bool is_a_repeat(const rp_draft *draft, int32_t n_tokens) {
    static int32_t longer[LENGTH + RP_MAX_DRAFT_TOKENS];
    const size_t size = (size_t)(1 + draft->count) * sizeof *tokens;
    memcpy(longer, tokens, sizeof tokens);
    memcpy(longer + n_tokens - 1, draft->tokens, size);
    for (int32_t at = n_tokens - 2; at >= 0; at--) {
        if (memcmp(longer + at, draft->tokens, size) == 0) return true;
    }
    return false;
}

TEST(a_draft_is_what_followed_before) {
    uint64_t seed = 1;
    for (int32_t ngram = 1; ngram <= RP_MAX_DRAFT_NGRAM; ngram += 3) {
        fill(0, LENGTH, 2 * ngram, &seed);
        rp_prompt_lookup lookup = {0};
        int n_empty = 0;
        for (int32_t n = 1; n <= LENGTH; n += 1 + random_below(&seed, 9)) {
            const rp_draft draft = guess(&lookup, n, ngram);
            assert_true(draft.count == 0 || is_a_repeat(&draft, n));
            n_empty += draft.count == 0;
            for (int32_t i = 0; i < draft.count; i++) {
                assert_true(draft.chances[i] > 0);
                assert_true(draft.chances[i] < (i ? draft.chances[i - 1] : 1));
            }
        }
        assert_in_range(n_empty, 1, 30); /* of about 600 */
        rp_prompt_lookup_free(&lookup);
    }
}

TEST(a_copy_is_followed_past_later_matches_and_found_again_after_an_edit) {
    uint64_t seed = 2;
    fill(0, 2000, 20, &seed);
    memcpy(tokens + 2000, tokens + 900, 1000 * sizeof *tokens);
    tokens[2500] = 99;
    rp_prompt_lookup lookup = {0};
    for (int32_t n = 2001; n < LENGTH - 8; n++) {
        const rp_draft draft = guess(&lookup, n, 3);
        if (n < 2016 || (n > 2490 && n < 2516)) continue;
        assert_int_equal(draft.count, 8);
        assert_memory_equal(draft.tokens + 1, tokens + n, 8 * sizeof *tokens);
        assert_true(n < 2200 || draft.chances[7] > 0.8);
    }
    rp_prompt_lookup_free(&lookup);
}

TEST(a_loop_is_drafted_beyond_its_period) {
    for (int32_t i = 0; i < 20; i++) tokens[i] = i % 3;
    rp_prompt_lookup lookup = {0};
    assert_int_equal(guess(&lookup, 3, 3).count, 0);
    const rp_draft draft = guess(&lookup, 7, 3);
    assert_int_equal(draft.count, 8);
    assert_memory_equal(draft.tokens + 1, tokens + 7, 8 * sizeof *tokens);
    rp_prompt_lookup_free(&lookup);
}

TEST(guesses_that_keep_failing_lose_their_chance) {
    uint64_t seed = 3;
    fill(0, LENGTH, 40, &seed);
    rp_prompt_lookup lookup = {0};
    int n_hopeful = 0;
    for (int32_t n = 2000; n < LENGTH; n++) {
        const rp_draft draft = guess(&lookup, n, 3);
        n_hopeful += draft.count > 0 && draft.chances[0] > 0.25;
    }
    assert_in_range(n_hopeful, 1, 20);
    rp_prompt_lookup_free(&lookup);
}

TEST(without_memory_it_guesses_nothing_and_later_goes_on) {
    for (int32_t i = 0; i < LENGTH; i++) tokens[i] = i % 500;
    rp_prompt_lookup lookup = {0};
    for (int32_t n = 510; n < LENGTH; n *= 2) {
        rp_alloc_fail_after(0);
        assert_int_equal(guess(&lookup, n, 3).count, 0);
        assert_int_equal(guess(&lookup, n + 1, 3).tokens[8], tokens[n + 8]);
    }
    rp_prompt_lookup_free(&lookup);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_is_what_followed_before),
        cmocka_unit_test(a_copy_is_followed_past_later_matches_and_found_again_after_an_edit),
        cmocka_unit_test(a_loop_is_drafted_beyond_its_period),
        cmocka_unit_test(guesses_that_keep_failing_lose_their_chance),
        cmocka_unit_test(without_memory_it_guesses_nothing_and_later_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

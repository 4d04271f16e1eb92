/* The evaluation's prompts, on a text in which each token is its own index. */
#include "support/check.h"
#include "tools/eval/edits.h"

enum { BODY = 158, DEPTH = BODY + 2, PASSAGE = DEPTH / 16, SCORED = 20, SAMPLES = 5, TURNS = 7 };

static rp_corpus corpus_with(int32_t spare, uint64_t seed) {
    rp_corpus corpus = {.depth = DEPTH,
                        .n_scored = SCORED,
                        .n_samples = SAMPLES,
                        .most_turns = TURNS,
                        .seed = seed};
    rp_tokens_append(&corpus.clock, (const int32_t[]){-1, -2}, 2);
    rp_tokens_append(&corpus.later_clock, (const int32_t[]){-1, -3}, 2);
    for (int32_t i = 0; i < rp_corpus_tokens_needed(&corpus) + spare; i++) {
        rp_tokens_push(&corpus.text, i);
    }
    return corpus;
}

/* Places after the clock line where the text does not go on as it did. */
static int32_t count_seams(const rp_tokens *prompt, int32_t body_start) {
    int32_t seams = prompt->ids[2] != body_start;
    for (size_t i = 3; i < prompt->count; i++) seams += prompt->ids[i] != prompt->ids[i - 1] + 1;
    return seams;
}

static void check_edits(const rp_corpus *corpus, int32_t sample) {
    static const struct {
        int32_t foreign, lost, least_seams, most_seams;
    } shapes[] = {
        [RP_EDIT_NONE] = {0},
        [RP_EDIT_CLOCK] = {0},
        [RP_EDIT_INSERT] = {PASSAGE, 0, 1, 2},
        [RP_EDIT_DELETE] = {0, PASSAGE, 1, 1},
        [RP_EDIT_HALVE] = {0, BODY / 2, 1, 1},
        [RP_EDIT_REPLACE] = {PASSAGE, PASSAGE, 2, 2},
        [RP_EDIT_REORDER] = {0, 0, 3, 8},
        [RP_EDIT_ROLLING] = {0},
    };
    rp_tokens text = {0};
    rp_corpus_prompt(corpus, sample, 0, &text);
    const int32_t start = text.ids[2];
    for (rp_edit edit = 0; edit < RP_COUNT(shapes); edit++) {
        rp_corpus_edit(corpus, sample, edit, &text);
        assert_int_equal(text.count, DEPTH + SCORED + shapes[edit].foreign - shapes[edit].lost);
        assert_true(text.count <= (size_t)rp_corpus_longest(corpus));
        assert_int_equal(text.ids[1], edit == RP_EDIT_CLOCK ? -3 : -2);
        assert_in_range(count_seams(&text, start), shapes[edit].least_seams,
                        shapes[edit].most_seams);

        bool seen[BODY + SCORED] = {0};
        int32_t foreign = 0;
        for (size_t i = 2; i < text.count; i++) {
            foreign += text.ids[i] < start;
            if (text.ids[i] < start) continue;
            assert_false(seen[text.ids[i] - start]);
            seen[text.ids[i] - start] = true;
        }
        assert_int_equal(foreign, shapes[edit].foreign);
        for (int32_t back = 1; back <= SCORED + BODY / 8; back++) {
            assert_int_equal(text.ids[text.count - (size_t)back], start + BODY + SCORED - back);
        }
    }
    rp_tokens_free(&text);
}

TEST(each_edit_does_what_it_says_and_keeps_the_ending) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        rp_corpus corpus = corpus_with(500, seed);
        for (int32_t sample = 0; sample < SAMPLES; sample++) check_edits(&corpus, sample);
        rp_corpus_free(&corpus);
    }
}

TEST(samples_stay_within_the_text_and_score_no_token_twice) {
    for (int32_t spare = 0; spare < 3000; spare += spare / 2 + 1) {
        rp_corpus corpus = corpus_with(spare, (uint64_t)spare);
        rp_tokens text = {0};
        int32_t scored_end = 0;
        for (int32_t sample = 0; sample < SAMPLES; sample++) {
            rp_corpus_prompt(&corpus, sample, TURNS, &text);
            const int32_t first = text.ids[2];
            assert_true(first >= 0 && count_seams(&text, first) == 0);
            rp_corpus_prompt(&corpus, sample, 0, &text);
            assert_int_equal(count_seams(&text, first + TURNS * PASSAGE), 0);
            assert_true(text.ids[DEPTH] >= scored_end);
            scored_end = text.ids[DEPTH] + SCORED;
        }
        assert_true((size_t)scored_end <= corpus.text.count);
        assert_true(corpus.text.count - (size_t)scored_end <= (size_t)(spare / SAMPLES + 1));
        rp_tokens_free(&text);
        rp_corpus_free(&corpus);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_edit_does_what_it_says_and_keeps_the_ending),
        cmocka_unit_test(samples_stay_within_the_text_and_score_no_token_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

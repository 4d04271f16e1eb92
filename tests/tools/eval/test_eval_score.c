/* The evaluation's arithmetic, against the textbook's formulas. */
#include <math.h>

#include "support/check.h"
#include "tools/eval/score.h"

enum { SIZE = 300 };

static void softmax(const float *logits, long double *out) {
    long double sum = 0;
    for (int i = 0; i < SIZE; i++) sum += expl(logits[i]);
    for (int i = 0; i < SIZE; i++) out[i] = expl(logits[i]) / sum;
}

TEST(random_rows_agree_with_a_dull_computation) {
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        float a[SIZE], b[SIZE];
        const float noise = powf(10, (float)-(round % 4));
        for (int i = 0; i < SIZE; i++) {
            a[i] = 4 * random_normal(&seed);
            b[i] = a[i] + 7 + noise * random_normal(&seed);
        }
        long double p[SIZE], q[SIZE], divergence = 0;
        softmax(a, p);
        softmax(b, q);
        for (int i = 0; i < SIZE; i++) divergence += p[i] * logl(p[i] / q[i]);

        const int32_t truth = random_below(&seed, SIZE);
        rp_score score = {0};
        rp_score_add(&score, a, b, SIZE, truth);
        check_near(score.divergence, (double)divergence, 1e-12);
        check_near(score.yardstick_loss, (double)-logl(p[truth]), 1e-12);
        check_near(score.loss, (double)-logl(q[truth]), 1e-12);
    }
}

TEST(equal_rows_differ_by_exactly_nothing_however_large) {
    const float row[] = {3000, -3000, 2999.5F, 0};
    rp_score score = {0};
    rp_score_add(&score, row, row, 4, 1);
    assert_true(score.divergence == 0 && score.loss == score.yardstick_loss);
    check_near(score.loss, 6000 + log(1 + exp(-0.5)), 1e-9);
}

TEST(the_top_token_is_the_first_of_the_likeliest) {
    const float tied[] = {0, 2, 2}, second[] = {0, 5, 1}, third[] = {0, 1, 5};
    rp_score score = {0};
    rp_score_add(&score, tied, second, 3, 0);
    assert_int_equal(score.n_same_top, 1);
    rp_score_add(&score, tied, third, 3, 0);
    assert_int_equal(score.n_same_top, 1);
    assert_int_equal(score.n_tokens, 2);
}

TEST(an_answer_is_right_only_if_each_of_its_tokens_is_the_likeliest) {
    const float second[] = {0, 5, 1}, third[] = {0, 1, 5};
    rp_score score = {0};
    rp_score_add(&score, second, third, 3, 2);
    assert_true(rp_score_all_right(&score));
    rp_score_add(&score, second, third, 3, 1);
    assert_false(rp_score_all_right(&score));
}

TEST(a_broken_logit_is_not_taken_for_agreement) {
    const float sound[] = {1, 2}, broken[] = {1, NAN};
    rp_score score = {0};
    rp_score_add(&score, sound, broken, 2, 0);
    assert_true(isnan(score.divergence));
}

TEST(samples_are_pooled_and_give_the_error) {
    const rp_score samples[] = {
        {10, 9, 0, 1, 20, 25}, {10, 10, 0, 2, 30, 30}, {10, 5, 0, 6, 10, 35}};
    const rp_quality all = rp_score_summarize(samples, 3);
    check_near(all.divergence, 0.3, 1e-12);
    check_near(all.divergence_error, sqrt(0.07 / 3), 1e-12);
    check_near(all.same_top, 0.8, 1e-12);
    check_near(all.yardstick_perplexity, exp(2), 1e-12);
    check_near(all.perplexity, exp(3), 1e-12);
    assert_true(isnan(rp_score_summarize(samples, 1).divergence_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_rows_agree_with_a_dull_computation),
        cmocka_unit_test(equal_rows_differ_by_exactly_nothing_however_large),
        cmocka_unit_test(the_top_token_is_the_first_of_the_likeliest),
        cmocka_unit_test(an_answer_is_right_only_if_each_of_its_tokens_is_the_likeliest),
        cmocka_unit_test(a_broken_logit_is_not_taken_for_agreement),
        cmocka_unit_test(samples_are_pooled_and_give_the_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

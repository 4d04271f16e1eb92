/* Routing to experts, against doubles. */
#include <math.h>

#include "kernel/route.h"
#include "support/check.h"

static void check_choice(float *logits, int32_t n_experts, int32_t n_used, const int32_t *want) {
    double shares[RP_MAX_USED_EXPERTS], total = 0;
    for (int32_t i = 0; i < n_used; i++) {
        shares[i] = isnan(logits[want[i]]) ? 0 : exp((double)logits[want[i]]);
        total += shares[i];
    }
    int32_t ids[RP_MAX_USED_EXPERTS];
    float weights[RP_MAX_USED_EXPERTS];
    rp_choose_experts(rp_kernels_select(rp_isa_best()), logits, n_experts, n_used, ids, weights);
    assert_memory_equal(ids, want, (size_t)n_used * sizeof *ids);
    for (int32_t i = 0; i < n_used; i++) check_near(weights[i], shares[i] / total, 1e-6);
}

TEST(the_highest_logits_get_a_softmax_of_their_own) {
    check_choice((float[]){0.5F, -3, 7, 0.25F, 2, 1}, 6, 3, (int32_t[]){2, 4, 5});
    check_choice((float[]){-100, -101}, 2, 2, (int32_t[]){0, 1});
}

TEST(ties_go_to_the_lower_id) {
    check_choice((float[]){1, 2, 1, 1, 2, 1}, 6, 3, (int32_t[]){0, 1, 4});
    check_choice((float[]){-0.0F, 0, 0}, 3, 1, (int32_t[]){0});
}

TEST(a_nan_comes_last) {
    check_choice((float[]){NAN, -5, NAN, 3}, 4, 2, (int32_t[]){1, 3});
    check_choice((float[]){NAN, NAN, 3, NAN}, 4, 2, (int32_t[]){0, 2});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_highest_logits_get_a_softmax_of_their_own),
        cmocka_unit_test(ties_go_to_the_lower_id),
        cmocka_unit_test(a_nan_comes_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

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
    rp_choose_experts(rp_kernels_select(rp_isa_best()), &(rp_routing){0}, logits, n_experts, n_used,
                      ids, weights);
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

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* The bias lifts expert 1 over expert 0, and adds nothing to its weight. */
TEST(a_sigmoid_router_uses_its_bias_only_for_choosing) {
    for (int normalizes = 0; normalizes < 2; normalizes++) {
        const rp_routing routing = {.is_sigmoid = true,
                                    .normalizes = normalizes,
                                    .epsilon = 0.125F,
                                    .scale = 2.5F,
                                    .bias = (float[]){0, 0.75F, 0, -0.125F}};
        int32_t ids[2];
        float weights[2];
        rp_choose_experts(rp_kernels_select(rp_isa_best()), &routing, (float[]){1, -1, 0.5F, 3}, 4,
                          2, ids, weights);
        assert_memory_equal(ids, ((int32_t[]){1, 3}), sizeof ids);
        const double divisor = normalizes ? sigmoid(-1) + sigmoid(3) + 0.125 : 1;
        check_near(weights[0], 2.5 * sigmoid(-1) / divisor, 1e-6);
        check_near(weights[1], 2.5 * sigmoid(3) / divisor, 1e-6);
    }
}

TEST(a_shared_expert_comes_last_and_takes_no_part_in_the_softmax) {
    for (rp_shared_expert kind = RP_SHARED_EXPERT; kind <= RP_GATED_SHARED_EXPERT; kind++) {
        int32_t ids[2];
        float weights[2];
        rp_choose_experts(rp_kernels_select(rp_isa_best()), &(rp_routing){.shared = kind},
                          (float[]){-1, 0.5F, 0, 2}, 3, 1, ids, weights);
        assert_memory_equal(ids, ((int32_t[]){1, 3}), sizeof ids);
        check_near(weights[0], 1, 0);
        check_near(weights[1], kind == RP_SHARED_EXPERT ? 1 : sigmoid(2), 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_highest_logits_get_a_softmax_of_their_own),
        cmocka_unit_test(ties_go_to_the_lower_id),
        cmocka_unit_test(a_nan_comes_last),
        cmocka_unit_test(a_sigmoid_router_uses_its_bias_only_for_choosing),
        cmocka_unit_test(a_shared_expert_comes_last_and_takes_no_part_in_the_softmax),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

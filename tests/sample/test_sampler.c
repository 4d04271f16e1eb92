#include "support/check.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "sample/sampler.h"

enum { MAX_SIZE = 6000, N_PROMPT = 20, N_REPLY = 8 };

static const rp_sampling DEFAULTS = {.repetition_penalty = 1, .temperature = 1, .top_p = 1};

static rp_sampler_space *space_for(rp_isa isa, int32_t size) {
    rp_sampler_space *space;
    check_ok(rp_sampler_space_create(rp_kernels_select(isa), size, &space, &check_error));
    return space;
}

/* The first `count` tokens of a reply whose logits stay the same. */
static void sample(rp_isa isa, const rp_sampling *sampling, int32_t choice, const int32_t *prompt,
                   const float *logits, int32_t size, int32_t *tokens, size_t count) {
    rp_sampler_space *space = space_for(isa, size);
    rp_sampler *sampler;
    check_ok(
        rp_sampler_create(sampling, choice, prompt, prompt ? N_PROMPT : 0, &sampler, &check_error));
    for (size_t i = 0; i < count; i++) {
        tokens[i] = rp_sampler_pick(sampler, space, logits);
        assert_in_range(tokens[i], 0, size - 1);
        check_ok(rp_sampler_accept(sampler, tokens[i], &check_error));
    }
    rp_sampler_free(&sampler);
    rp_sampler_space_free(&space);
}

static int by_rank(const void *first, const void *second) {
    const rp_token_value *a = first, *b = second;
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value)
                                : a->token - b->token;
}

static const rp_token_value *dull_ranking(const float *logits, int32_t size) {
    static rp_token_value ranking[MAX_SIZE];
    for (int32_t i = 0; i < size; i++) ranking[i] = (rp_token_value){i, logits[i]};
    qsort(ranking, (size_t)size, sizeof *ranking, by_rank);
    return ranking;
}

/* Each token's probability, by a full sort and libm. Returns false if a filter's cut is so close
 * that rounding may decide it. */
static bool dull_probabilities(const rp_sampling *s, const float *logits, int32_t size,
                               double *out) {
    const rp_token_value *ranking = dull_ranking(logits, size);
    const int32_t count = s->temperature == 0               ? 1
                          : s->top_k > 0 && s->top_k < size ? s->top_k
                                                            : size;
    double total = 0, before = 1, kept = 1; /* the likeliest token always stays */
    for (int32_t i = 0; i < size; i++) {
        const double gap = (double)ranking[i].value - ranking[0].value;
        total += out[ranking[i].token] = i == 0 ? 1 : i < count ? exp(gap / s->temperature) : 0;
    }
    bool is_clear = true;
    for (int32_t i = 1; i < size; i++) {
        double *weight = &out[ranking[i].token];
        is_clear &= s->top_p == 1 || fabs(before / total - s->top_p) > 2e-5;
        is_clear &= s->min_p == 0 || fabs(*weight / s->min_p - 1) > 2e-5;
        const bool stays = (s->top_p == 1 || before < s->top_p * total) && *weight >= s->min_p;
        before += *weight;
        kept += *weight = stays ? *weight : 0;
    }
    for (int32_t i = 0; i < size; i++) out[i] /= kept;
    return is_clear;
}

static void dull_adjust(const rp_sampling *s, const int32_t *prompt, const int32_t *reply,
                        size_t n_reply, const float *logits, int32_t size, float *out) {
    for (int32_t token = 0; token < size; token++) {
        float logit = logits[token], count = 0;
        bool in_prompt = false;
        for (size_t i = 0; i < s->n_bias; i++)
            logit += s->bias[i].token == token ? s->bias[i].value : 0;
        for (size_t i = 0; i < N_PROMPT; i++) in_prompt |= prompt[i] == token;
        for (size_t i = 0; i < n_reply; i++) count += reply[i] == token ? 1.0F : 0.0F;
        if (in_prompt || count > 0) {
            logit = logit > 0 ? logit / s->repetition_penalty : logit * s->repetition_penalty;
        }
        out[token] =
            count > 0 ? logit - (s->presence_penalty + s->frequency_penalty * count) : logit;
    }
}

/* The generator's numbers, to within 2^-16, as the tokens that equal logits give. */
static void find_uniforms(uint64_t seed, double *uniforms, size_t count) {
    static const float zeros[1 << 16];
    rp_sampling sampling = DEFAULTS;
    sampling.seed = seed;
    int32_t tokens[16];
    sample(rp_isa_best(), &sampling, 0, NULL, zeros, RP_COUNT(zeros), tokens, count);
    for (size_t i = 0; i < count; i++) uniforms[i] = (tokens[i] + 0.5) / (1 << 16);
}

#define ONE_OF(seed, ...)                                                                          \
    ((const float[]){__VA_ARGS__}[random_below(seed, RP_COUNT(((const float[]){__VA_ARGS__})))])

/* Coarse steps make many ties. */
static int32_t random_logits(uint64_t *seed, float *logits) {
    const int32_t size = (int32_t)ONE_OF(seed, 2, 17, 256, 257, 1000, 1000, MAX_SIZE);
    const float spread = ONE_OF(seed, 0.1F, 1, 4), step = ONE_OF(seed, 0x1p-20F, 0.5F);
    const float offset = ONE_OF(seed, 0, -30, 10);
    for (int32_t i = 0; i < size; i++) {
        logits[i] = step * rintf((offset + spread * random_normal(seed)) / step);
    }
    return size;
}

static rp_sampling random_sampling(uint64_t *seed) {
    rp_sampling s = {.seed = random_next(seed)};
    s.temperature = ONE_OF(seed, 0, 0.2F, 0.7F, 1, 1, 2);
    s.top_k = (int32_t)ONE_OF(seed, 0, 0, 0, 0, 1, 3, 20, 500);
    s.top_p = ONE_OF(seed, 1, 1, 1, 0, 0.31F, 0.9F, 0.99F);
    s.min_p = ONE_OF(seed, 0, 0, 0.05F, 0.6F);
    s.repetition_penalty = ONE_OF(seed, 1, 1, 1.3F, 0.8F);
    s.presence_penalty = ONE_OF(seed, 0, 0, 0.5F);
    s.frequency_penalty = ONE_OF(seed, 0, 0, 0.3F, -0.4F);
    return s;
}

/* Returns how many of the reply's draws were clear enough to be checked. */
static int check_against_a_full_sort(rp_sampling s, const float *logits, int32_t size,
                                     uint64_t *seed) {
    static float adjusted[MAX_SIZE];
    static double probabilities[MAX_SIZE];
    const rp_token_value bias[] = {{size - 1, 3}, {0, -INFINITY}, {size - 1, 1}};
    s.bias = bias;
    s.n_bias = (size_t)ONE_OF(seed, 0, 0, 1, 3);
    int32_t prompt[N_PROMPT], reply[N_REPLY];
    for (size_t i = 0; i < N_PROMPT; i++) prompt[i] = random_below(seed, size);
    double uniforms[N_REPLY];
    find_uniforms(s.seed, uniforms, N_REPLY);
    sample(rp_isa_best(), &s, 0, prompt, logits, size, reply, N_REPLY);

    int checked = 0;
    for (size_t i = 0; i < N_REPLY; i++) {
        dull_adjust(&s, prompt, reply, i, logits, size, adjusted);
        if (!dull_probabilities(&s, adjusted, size, probabilities)) continue;
        double before = 0;
        for (int32_t token = 0; token < reply[i]; token++) before += probabilities[token];
        const double half = probabilities[reply[i]] / 2;
        assert_true(half > 0);
        check_near(uniforms[i], before + half, half + 2e-5);
        checked++;
    }
    return checked;
}

TEST(draws_equal_those_of_a_full_sort) {
    enum { ROUNDS = 400 };
    static float logits[MAX_SIZE];
    uint64_t seed = 1;
    int checked = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const int32_t size = random_logits(&seed, logits);
        checked += check_against_a_full_sort(random_sampling(&seed), logits, size, &seed);
    }
    assert_true(checked > ROUNDS * N_REPLY * 9 / 10);
}

/* Too many tokens come near the cut to be listed. */
TEST(draws_from_flat_logits_equal_those_of_a_full_sort) {
    enum { ROUNDS = 80 };
    static float logits[MAX_SIZE];
    uint64_t seed = 3;
    int checked = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const float spread = ONE_OF(&seed, 0, 0.01F, 0.3F, 0.6F),
                    step = ONE_OF(&seed, 0x1p-20F, 0.25F);
        for (int32_t i = 0; i < MAX_SIZE; i++) {
            logits[i] =
                i % 100 == 7 ? -INFINITY : step * rintf(spread * random_normal(&seed) / step);
        }
        rp_sampling s = random_sampling(&seed);
        s.temperature = ONE_OF(&seed, 1, 1, 3, 1e6F);
        s.top_k = 0;
        s.top_p = ONE_OF(&seed, 1, 0, 0.0012F, 0.3137F, 0.9013F, 0.9991F);
        s.min_p = s.top_p == 1 ? 0.07F : ONE_OF(&seed, 0, 0, 0.07F);
        checked += check_against_a_full_sort(s, logits, MAX_SIZE, &seed);
    }
    assert_true(checked > ROUNDS * N_REPLY * 2 / 3);
}

/* Pairs of draws, so that a dependence between them shows too. */
TEST(draws_are_independent_across_positions_choices_and_seeds) {
    enum { SIZE = 4, PAIRS = 8000 };
    static const float logits[SIZE] = {0, 1, -1, 0.5F};
    static int32_t tokens[3][2 * PAIRS];
    rp_sampling s = DEFAULTS;
    sample(rp_isa_best(), &s, 0, NULL, logits, SIZE, tokens[0], RP_COUNT(tokens[0]));
    for (int32_t i = 0; i < 2 * PAIRS; i++) {
        sample(rp_isa_best(), &DEFAULTS, i, NULL, logits, SIZE, &tokens[1][i], 1);
        s.seed = (uint64_t)i;
        sample(rp_isa_best(), &s, 0, NULL, logits, SIZE, &tokens[2][i], 1);
    }
    double p[SIZE];
    dull_probabilities(&DEFAULTS, logits, SIZE, p);
    for (size_t kind = 0; kind < RP_COUNT(tokens); kind++) {
        double counts[SIZE * SIZE] = {0}, chi_squared = 0;
        for (int i = 0; i < PAIRS; i++)
            counts[tokens[kind][2 * i] * SIZE + tokens[kind][2 * i + 1]]++;
        for (int i = 0; i < SIZE * SIZE; i++) {
            const double expected = PAIRS * p[i / SIZE] * p[i % SIZE];
            chi_squared += (counts[i] - expected) * (counts[i] - expected) / expected;
        }
        assert_true(chi_squared < 37.7); /* the 99.9th percentile for 15 degrees of freedom */
    }
}

/* Users rely on a seed: these change only with the fingerprint. */
TEST(draws_are_pinned_on_every_instruction_set) {
    enum { SIZE = 150001, COUNT = 4 };
    static const struct {
        int32_t choice, top_k;
        float top_p, min_p;
        int32_t tokens[COUNT];
    } cases[] = {
        {0, 0, 1, 0, {58708, 138736, 11468, 90477}},
        {1, 0, 1, 0, {4658, 116315, 84847, 11174}},
        {0, 0, 0.9F, 0, {58714, 138820, 11433, 90449}},
        {0, 0, 1, 0.01F, {58714, 138971, 11102, 90265}},
        {0, 40, 0.9F, 0.01F, {41602, 140354, 12800, 102189}},
    };
    static float logits[SIZE];
    uint64_t seed = 7;
    for (int i = 0; i < SIZE; i++) logits[i] = 3 * random_normal(&seed);
    for (rp_isa isa = 0; isa < RP_ISA_COUNT; isa++) {
        for (size_t i = 0; rp_isa_present(isa) && i < RP_COUNT(cases); i++) {
            rp_sampling s = DEFAULTS;
            s.seed = 42;
            s.top_k = cases[i].top_k;
            s.top_p = cases[i].top_p;
            s.min_p = cases[i].min_p;
            int32_t tokens[COUNT];
            sample(isa, &s, cases[i].choice, NULL, logits, SIZE, tokens, COUNT);
            for (int k = 0; k < COUNT; k++) assert_int_equal(tokens[k], cases[i].tokens[k]);
        }
    }
}

TEST(odd_logits_and_settings_give_a_sound_token) {
    static const rp_token_value bans[] = {{0, -INFINITY}, {1, -INFINITY}, {2, -INFINITY}};
    static const struct {
        float logits[3], temperature;
        size_t n_bans;
        int32_t token;
    } cases[] = {
        {{NAN, 1, -INFINITY}, 1, 0, 1},
        {{NAN, 1, -INFINITY}, INFINITY, 0, 1},
        {{NAN, NAN, -INFINITY}, 1, 0, 0},
        {{1, INFINITY, INFINITY}, 1, 0, 1},
        {{INFINITY, 1, NAN}, 1, 1, 1},
        {{-FLT_MAX, FLT_MAX, 0}, 1, 0, 1},
        {{-INFINITY, -FLT_MAX, NAN}, 1, 0, 1},
        {{1, 1.000001F, 0}, FLT_TRUE_MIN, 0, 1},
        {{-1, -0.0F, 0}, 0, 0, 1},
        {{9, 9, -900}, 1, 2, 2},
        {{1, 3, 2}, 1, 3, 1},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        for (int filters = 0; filters < 8; filters++) {
            rp_sampling s = DEFAULTS;
            s.bias = bans;
            s.n_bias = cases[i].n_bans;
            s.temperature = cases[i].temperature;
            s.top_k = filters & 1 ? 2 : 0;
            s.top_p = filters & 2 ? 0.9F : 1;
            s.min_p = filters & 4 ? 1 : 0;
            int32_t tokens[8];
            sample(rp_isa_best(), &s, 0, NULL, cases[i].logits, 3, tokens, RP_COUNT(tokens));
            for (size_t k = 0; k < RP_COUNT(tokens); k++)
                assert_int_equal(tokens[k], cases[i].token);
        }
    }
}

TEST(logprobs_equal_those_of_a_full_sort) {
    static float logits[MAX_SIZE];
    uint64_t seed = 2;
    for (int round = 0; round < 100; round++) {
        const int32_t size = random_logits(&seed, logits), token = random_below(&seed, size);
        const int32_t n_top = random_below(&seed, RP_MAX_TOP_LOGPROBS + 1);
        double total = 0;
        for (int32_t i = 0; i < size; i++) total += exp((double)logits[i]);
        rp_sampler_space *space = space_for(rp_isa_best(), size);
        rp_logprobs got;
        rp_logprobs_compute(space, logits, token, n_top, &got);
        rp_sampler_space_free(&space);

        check_near(got.chosen, logits[token] - log(total), 1e-5);
        assert_int_equal(got.n_top, n_top < size ? n_top : size);
        const rp_token_value *ranking = dull_ranking(logits, size);
        for (int32_t i = 0; i < got.n_top; i++) {
            assert_int_equal(got.top[i].token, ranking[i].token);
            check_near(got.top[i].value, ranking[i].value - log(total), 1e-5);
        }
    }
}

TEST(logprobs_are_always_finite) {
    static const struct {
        float logits[3], chosen;
        int32_t n_top;
    } cases[] = {
        {{-1000, 0, -500}, -1000, 3},       {{-FLT_MAX, FLT_MAX, 0}, -FLT_MAX, 3},
        {{NAN, 0, -INFINITY}, -FLT_MAX, 1}, {{INFINITY, 0, NAN}, 0, 2},
        {{NAN, NAN, NAN}, -FLT_MAX, 0},
    };
    rp_sampler_space *space = space_for(rp_isa_best(), 3);
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_logprobs got;
        rp_logprobs_compute(space, cases[i].logits, 0, 5, &got);
        check_near(got.chosen, cases[i].chosen, 0);
        assert_int_equal(got.n_top, cases[i].n_top);
        for (int32_t k = 0; k < got.n_top; k++) assert_true(isfinite(got.top[k].value));
    }
    rp_sampler_space_free(&space);
}

TEST(any_allocation_may_fail) {
    rp_sampling s = DEFAULTS;
    s.repetition_penalty = 2;
    s.temperature = 0;
    const int32_t prompt[] = {0};
    const float logits[] = {3, 2, 1.9F};
    rp_status status = RP_NO_MEMORY;
    for (int successes = 0; status != RP_OK; successes++) {
        rp_sampler_space *space = NULL;
        rp_sampler *sampler = NULL;
        rp_alloc_fail_after(successes);
        status = rp_sampler_space_create(rp_kernels_select(RP_ISA_SCALAR), 3, &space, NULL);
        if (status == RP_OK) status = rp_sampler_create(&s, 0, prompt, 1, &sampler, NULL);
        if (status == RP_OK) status = rp_sampler_accept(sampler, 1, NULL);
        rp_alloc_fail_after(-1);
        assert_true(status == RP_OK || status == RP_NO_MEMORY);
        if (sampler)
            assert_int_equal(rp_sampler_pick(sampler, space, logits), status == RP_OK ? 2 : 1);
        rp_sampler_free(&sampler);
        rp_sampler_space_free(&space);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_equal_those_of_a_full_sort),
        cmocka_unit_test(draws_from_flat_logits_equal_those_of_a_full_sort),
        cmocka_unit_test(draws_are_independent_across_positions_choices_and_seeds),
        cmocka_unit_test(draws_are_pinned_on_every_instruction_set),
        cmocka_unit_test(odd_logits_and_settings_give_a_sound_token),
        cmocka_unit_test(logprobs_equal_those_of_a_full_sort),
        cmocka_unit_test(logprobs_are_always_finite),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The reference kernels compute what they claim to, as judged by doubles and libm. */
#include <math.h>

#include "base/alloc.h"
#include "base/math.h"
#include "kernel/exp2.h"
#include "kernel/fit.h"
#include "kernel/operands.h"
#include "support/coded.h"

static const rp_kernels *ref(void) {
    return rp_kernels_select(RP_ISA_SCALAR);
}

TEST(elementary_functions) {
    for (int i = -2000; i <= 2000; i++) {
        const double x = i * 0.0291;
        check_near(rp_math_exp(x) / exp(x), 1, 1e-13);
        check_near(rp_math_log(exp(x)), x, 1e-13);
        check_near(rp_exp2((float)x, &rp_exp2_fine) / exp2((double)(float)x), 1, 3e-7);
        check_near(rp_exp2((float)x, &rp_exp2_weight) / exp2((double)(float)x), 128, 128 * 1.1e-4);
        double sine, cosine;
        const double turns = x * 1000;
        rp_math_sincos_turns(turns, &sine, &cosine);
        check_near(sine, sin(2 * M_PI * (turns - floor(turns))), 1e-12);
        check_near(cosine, cos(2 * M_PI * (turns - floor(turns))), 1e-12);
    }
    for (int n = -60; n <= 0; n++) check_near(rp_exp2((float)n, &rp_exp2_fine), ldexp(1, n), 0);
}

TEST(norm_and_gate) {
    enum { N = 128 };
    uint64_t seed = 1;
    float *x = random_floats(&seed, (size_t)2 * N, OUTLIERS), out[N];
    double squares = 0;
    for (int i = 0; i < N; i++) squares += (double)x[i] * x[i];
    ref()->normalize(x, x + N, N, N, 0.5F, out);
    for (int i = 0; i < N; i++)
        check_near(out[i] * sqrt(squares / N + 0.5) / x[i] / x[N + i], 1, 1e-6);
    float gelu[N];
    ref()->gate[RP_GATE_SILU](x, N, out);
    ref()->gate[RP_GATE_GELU](x, N, gelu);
    for (int i = 0; i < N; i++) {
        const double g = x[i / 16 * 32 + i % 16], up = x[i / 16 * 32 + i % 16 + 16];
        double want = g / (1 + exp(-g)) * up;
        check_near(out[i], want, 1e-5 * fabs(want) + 1e-9);
        want = g / 2 * (1 + tanh(sqrt(2 / M_PI) * (g + 0.044715 * g * g * g))) * up;
        check_near(gelu[i], want, 1e-5 * fabs(want) + 1e-9);
    }
    rp_free(x);
}

TEST(layer_norm_and_gelu) {
    enum { N = 128, SIZE = 100 };
    uint64_t seed = 7;
    float *gain = random_floats(&seed, (size_t)2 * N, OUTLIERS), x[N] = {0}, out[N];
    double mean = 0, variance = 0;
    for (int i = 0; i < SIZE; i++) mean += (x[i] = 5 + random_normal(&seed)) / (double)SIZE;
    for (int i = 0; i < SIZE; i++) variance += (x[i] - mean) * (x[i] - mean) / SIZE;
    ref()->layer_norm(x, gain, gain + N, N, SIZE, 0.5F, out);
    for (int i = 0; i < N; i++) {
        const double centered = i < SIZE ? (x[i] - mean) / sqrt(variance + 0.5) : 0;
        check_near(out[i], centered * gain[i] + gain[N + i],
                   1e-5 * (fabsf(gain[i]) + fabsf(gain[N + i])));
    }
    for (int i = 0; i < N; i++) x[i] = out[i] = (float)(2 * i - N) * (i % 8 ? 0.047F : 1e3F);
    ref()->gelu[RP_GELU_ERF](out, N);
    for (int i = 0; i < N; i++) check_near(out[i], x[i] / 2 * (1 + erf(x[i] / sqrt(2))), 1e-6);
    rp_free(gain);
}

TEST(steps_and_decays_down_to_the_least_that_counts) {
    enum { N = 1024 };
    float steps[N], decays[N];
    for (int i = 0; i < N; i++) steps[i] = (float)(2 * i - N) / 32;
    ref()->find_decays(steps, N, 0.25F, -1.5F, decays);
    for (int i = 0; i < N; i++) {
        const double step = log1p(exp((2 * i - N) / 32.0 + 0.25)), decay = exp(-1.5 * step);
        check_near(steps[i] / step, 1, 3e-6);
        check_near(decays[i], decay > 0x1p-30 ? decay : 0, 2e-7 * decay * (1 + 2 * step));
    }
}

TEST(no_pair_of_codes_can_saturate) {
    enum { N = 192 };
    uint64_t seed = 2;
    for (int trial = 0; trial < 5000; trial++) {
        float *x = random_floats(&seed, N, (pattern)(trial % N_PATTERNS));
        int8_t codes[N + RP_ROW_TRAILER];
        ref()->rotate(x, N, x);
        ref()->quantize(x, N, N, (uint8_t *)codes);
        for (int i = 0; i < N; i += 2) assert_in_range(codes[i] + codes[i + 1] + 128, 0, 256);
        rp_free(x);
    }
}

TEST(products_are_close_to_exact) {
    enum { N = 384, COLUMNS = 32 };
    /* Of an output's deviation. */
    static const double tolerances[RP_MATRIX_FORMATS] = {0.05, 0.001, 0.02, 0.25};
    uint64_t seed = 3;
    float *weights = random_floats(&seed, (size_t)N * COLUMNS, NORMAL),
          *x = random_floats(&seed, N, OUTLIERS);
    for (int format = 0; format < RP_MATRIX_FORMATS; format++) {
        const rp_matrix matrix = pack_matrix(
            ref(), (rp_matrix){NULL, (rp_matrix_format)format, N, COLUMNS, .group = 192}, weights);
        float out[COLUMNS];
        run_product(ref(), &matrix, x, 1, 0, COLUMNS, false, out);
        for (int c = 0; c < COLUMNS; c++) {
            double want = 0, squares = 0;
            for (int i = 0; i < N; i++) {
                want += (double)x[i] * weights[c * N + i];
                squares += (double)x[i] * x[i];
            }
            check_near(out[c], want, tolerances[format] * sqrt(squares));
        }
        rp_free((void *)matrix.data);
    }
    rp_free(weights);
    rp_free(x);
}

/* A wrong field or a code that wraps around would be off by far more than these roundings. */
TEST(encoding_moves_no_weight_by_much_of_its_blocks_largest) {
    enum { N = 512, COLUMNS = 64 };
    static float want[COLUMNS][N];
    uint64_t seed = 11;
    for (rp_coding coding = 0; coding < RP_CODINGS; coding++) {
        const rp_matrix shape = {.n_inputs = N, .n_columns = COLUMNS, .group = 128};
        rp_matrix matrix = coded_layout(shape, &coding, 1, false);
        uint8_t *data = rp_alloc(rp_matrix_size(&matrix), 1);
        fill_coded(&seed, &matrix, COLUMNS, data, want[0]);
        for (int c = 0; c < COLUMNS; c++) {
            float got[N];
            rp_read_column(ref(), &matrix, c, got);
            for (int i = 0; i < N; i++) {
                const float largest =
                    ref()->peak(&want[c][i - i % RP_MAX_BLOCK_LENGTH], RP_MAX_BLOCK_LENGTH);
                check_near(got[i], want[c][i], 0.03 * largest);
            }
        }
        rp_free(data);
    }
}

static double int4_error(const float *weights) {
    rp_unpacked fitted;
    rp_fit_block(RP_CODING_Q4, RP_CHUNK, weights, 1, &fitted);
    double error = 0;
    for (int i = 0; i < RP_CHUNK; i++) {
        assert_in_range(fitted.codes[i], 0, 15);
        error +=
            pow((double)fitted.steps[0] * fitted.codes[i] + fitted.minimums[0] - weights[i], 2);
    }
    return error;
}

TEST(the_int4_search_beats_a_grid_from_the_least_weight_to_the_largest) {
    uint64_t seed = 6;
    double searched = 0, plain = 0;
    for (int trial = 0; trial < 2000; trial++) {
        float *x = random_floats(&seed, RP_CHUNK, NORMAL), low = x[0], high = x[0];
        for (int i = 0; i < RP_CHUNK; i++) {
            low = fminf(low, x[i]);
            high = fmaxf(high, x[i]);
        }
        for (int i = 0; i < RP_CHUNK; i++) {
            plain += pow(remainderf(x[i] - low, (high - low) / 15), 2);
        }
        searched += int4_error(x);
        rp_free(x);
    }
    check_near(searched / plain, 0, 0.85);
}

TEST(int4_takes_groups_without_spread_and_groups_at_its_limit) {
    static const float values[] = {0, 1e-38F, -0.5F, 3, RP_FIT_LIMIT / 2};
    for (size_t v = 0; v < RP_COUNT(values); v++) {
        for (int other = -1; other <= 1; other++) {
            float x[RP_CHUNK];
            for (int i = 0; i < RP_CHUNK; i++) x[i] = values[v] * (float)(i ? other : 1);
            check_near(sqrt(int4_error(x)), 0, 0.01 * fabsf(values[v]) + 1e-30);
        }
    }
}

/* The root-mean-square error of all outputs, relative to theirs. */
static double attention_error(const attention_problem *p) {
    static float out[RP_ATTEND_ROWS * RP_MAX_HEAD];
    run_attention(ref(), p, 0xFF, out);
    double error = 0, norm = 0;
    for (int r = 0; r < p->n_rows; r++) {
        double sums[RP_MAX_HEAD] = {0}, first = 0;
        for (int d = 0; d < p->size; d++) first += p->queries[r * p->size + d] * p->keys[d];
        double total =
            exp(p->sink - first / sqrt(p->size)); /* all is relative to the first score */
        for (int j = p->skipped + p->starts[r]; j < p->skipped + p->limits[r]; j++) {
            double score = 0;
            for (int d = 0; d < p->size; d++) {
                score +=
                    p->queries[r * p->size + d] * ((double)p->keys[j * p->size + d] - p->keys[d]);
            }
            const double weight = exp(score / sqrt(p->size));
            total += weight;
            for (int d = 0; d < p->size; d++) sums[d] += weight * p->values[j * p->size + d];
        }
        for (int d = 0; d < p->size; d++) {
            error += pow(out[r * p->size + d] - sums[d] / total, 2);
            norm += pow(sums[d] / total, 2);
        }
    }
    return sqrt(error / norm);
}

TEST(attention_is_close_to_exact) {
    uint64_t seed = 4;
    for (int trial = 0; trial < 12; trial++) {
        const rp_tile_format format = (rp_tile_format)(trial % 2);
        const int size = trial / 2 == 1 ? RP_MAX_HEAD : trial % 3 ? 64 : 128;
        attention_problem p = random_attention(&seed, format, size, 1 + trial * 211, 5, NORMAL);
        check_near(attention_error(&p), 0, format == RP_TILE_U8 ? 0.03 : 0.001);
        free_attention(&p);
    }
}

TEST(a_sink_takes_its_share_once_however_many_segments_there_are) {
    static const float sinks[] = {-1e30F, -3.3F, 0, 7.6F, 30};
    uint64_t seed = 6;
    for (size_t i = 0; i < 2 * RP_COUNT(sinks); i++) {
        const rp_tile_format format = (rp_tile_format)(i % 2);
        attention_problem p = random_attention(&seed, format, 64, i / 2 == 3 ? 2100 : 3, 3, NORMAL);
        p.sink = sinks[i / 2];
        check_near(attention_error(&p), 0, format == RP_TILE_U8 ? 0.03 : 0.001);
        free_attention(&p);
    }
}

TEST(the_anchor_absorbs_a_large_key_bias) {
    uint64_t seed = 5;
    attention_problem p = random_attention(&seed, RP_TILE_U8, 64, 500, 8, NORMAL);
    for (int j = 0; j < p.skipped + p.n_tokens; j++) p.keys[j * 64 + 7] += 300;
    check_near(attention_error(&p), 0, 0.03);
    free_attention(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementary_functions),
        cmocka_unit_test(norm_and_gate),
        cmocka_unit_test(layer_norm_and_gelu),
        cmocka_unit_test(steps_and_decays_down_to_the_least_that_counts),
        cmocka_unit_test(no_pair_of_codes_can_saturate),
        cmocka_unit_test(products_are_close_to_exact),
        cmocka_unit_test(encoding_moves_no_weight_by_much_of_its_blocks_largest),
        cmocka_unit_test(the_int4_search_beats_a_grid_from_the_least_weight_to_the_largest),
        cmocka_unit_test(int4_takes_groups_without_spread_and_groups_at_its_limit),
        cmocka_unit_test(attention_is_close_to_exact),
        cmocka_unit_test(a_sink_takes_its_share_once_however_many_segments_there_are),
        cmocka_unit_test(the_anchor_absorbs_a_large_key_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

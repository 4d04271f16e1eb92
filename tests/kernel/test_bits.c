/* Every instruction set's kernels give the bits of the plain reference. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "kernel/compare.h"
#include "kernel/operands.h"
#include "kernel/tables.h"
#include "support/coded.h"

static const rp_kernels *const ref = &rp_kernels_ref;
static rp_isa isa;
static const rp_kernels *variant; /* if set, it stands in for the table that this CPU would get */

static const rp_kernels *subject(void) {
    if (!rp_isa_present(isa)) {
        print_message("skipped: this CPU lacks %s\n", rp_isa_name(isa));
        skip();
    }
    return variant ? variant : rp_kernels_select(isa);
}

static const int groups[] = {RP_MIN_GROUP, 64, 128, 192, RP_MAX_GROUP};

TEST(row_kernels) {
    enum { N = 768 };
    const rp_kernels *tables[] = {ref, subject()};
    uint64_t seed = 1;
    for (int trial = 0; trial < 10 * N_PATTERNS; trial++) {
        float *x = random_floats(&seed, (size_t)2 * N, (pattern)(trial % N_PATTERNS));
        const int group = groups[(trial + trial / N_PATTERNS) % (int)RP_COUNT(groups)];
        struct {
            float normalized[N], rotated[N], gated[RP_GATES][N], peak;
            float centered[N], bent[RP_GELUS][N], squared[N], opened[RP_OUTPUT_GATES][N];
            float steps[N], decays[N], summed[N];
            uint8_t bytes[2][N], quantized[2 * N];
        } results[2];
        memset(results, 0, sizeof results);
        for (int i = 0; i < 2; i++) {
            const rp_kernels *k = tables[i];
            k->normalize(x, x + N, N, N - trial, 1e-5F, results[i].normalized);
            k->rotate(x, N, results[i].rotated);
            for (int g = 0; g < RP_GATES; g++) k->gate[g](x, N, results[i].gated[g]);
            k->layer_norm(x, x + N, x + N / 2, N, N - trial, 1e-5F, results[i].centered);
            for (int g = 0; g < RP_GELUS; g++)
                k->gelu[g](memcpy(results[i].bent[g], x, N * sizeof *x), N);
            k->relu_squared(memcpy(results[i].squared, x, N * sizeof *x), N);
            for (int g = 0; g < RP_OUTPUT_GATES; g++)
                k->gate_output[g](x, trial % 3 ? x + N : NULL, N - trial, results[i].opened[g]);
            k->find_decays(memcpy(results[i].steps, x, N * sizeof *x), N, x[N], 1 - (float)trial,
                           results[i].decays);
            k->add_weighted((const float *[]){x, x + 3, x + N}, x + trial, 1 + trial % 3, N,
                            memcpy(results[i].summed, x, N * sizeof *x));
            results[i].peak = k->peak(x, N);
            k->round_bytes(x, N, 127 / (results[i].peak + 1e-20F), 0, results[i].bytes[0]);
            k->round_bytes(x, N, 127 / (results[i].peak + 1e-20F), 128, results[i].bytes[1]);
            k->quantize(results[i].rotated, N, group, results[i].quantized);
        }
        assert_memory_equal(&results[0], &results[1], sizeof results[0]);
        rp_free(x);
    }
}

TEST(softmax_kernels_at_any_length) {
    const rp_kernels *tables[] = {ref, subject()};
    uint64_t seed = 2;
    for (size_t n = 1; n < 300; n++) {
        float *x = random_floats(&seed, n, (pattern)(n % N_PATTERNS));
        if (n > 2) x[random_below(&seed, (int32_t)n - 1)] = n % 2 ? NAN : -INFINITY;
        float out[2][302] = {{0}};
        for (int i = 0; i < 2; i++) {
            out[i][0] = tables[i]->maximum(x, n);
            out[i][1] = tables[i]->exponentials(x, n, out[i][0], 1.3F, out[i] + 2);
        }
        assert_memory_equal(out[0], out[1], sizeof out[0]);
        rp_free(x);
    }
}

TEST(filter_kernels_at_any_length) {
    const rp_kernels *tables[] = {ref, subject()};
    uint64_t seed = 5;
    for (size_t n = 1; n < 300; n++) {
        float *x = random_floats(&seed, n, (pattern)(n % N_PATTERNS)), weights[300];
        for (size_t i = 0; i < n; i++) weights[i] = fabsf(random_normal(&seed));
        const float a = x[random_below(&seed, (int32_t)n)], b = x[random_below(&seed, (int32_t)n)];
        const float low = n % 7 ? fminf(a, b) : -INFINITY, high = n % 5 ? fmaxf(a, b) : INFINITY;
        x[random_below(&seed, (int32_t)n)] = n % 2 ? NAN : -INFINITY;
        int32_t found[2][301] = {{0}};
        float sums[2];
        for (int i = 0; i < 2; i++) {
            found[i][0] = (int32_t)tables[i]->find_between(x, n % 3, n, low, high, found[i] + 1);
            sums[i] = tables[i]->sum_above(x, weights, n, low);
        }
        assert_memory_equal(found[0], found[1], sizeof found[0]);
        assert_memory_equal(&sums[0], &sums[1], sizeof sums[0]);
        rp_free(x);
    }
}

TEST(convolutions_of_every_length) {
    enum { N = 3 * RP_STRIP, N_ROWS = 3, SIZE = (RP_MAX_TAPS + N_ROWS) * N };
    const rp_kernels *tables[] = {ref, subject()};
    uint64_t seed = 6;
    for (int trial = 0; trial < 4 * N_PATTERNS * (RP_MAX_TAPS - 1); trial++) {
        float *x = random_floats(&seed, (size_t)2 * SIZE, (pattern)(trial % N_PATTERNS));
        float rows[2][SIZE];
        for (int i = 0; i < 2; i++) {
            tables[i]->convolve(&(rp_convolution){
                memcpy(rows[i], x, sizeof rows[i]), N, N_ROWS, N - RP_STRIP, x + SIZE + N, N,
                2 + trial % (RP_MAX_TAPS - 1), trial % 4 < 2 ? x + SIZE : NULL, trial % 2});
        }
        assert_memory_equal(rows[0], rows[1], sizeof rows[0]);
        rp_free(x);
    }
}

/* With the TINY pattern, the state's products are denormal. */
TEST(scans_of_every_shape) {
    enum { STRIPS = 7, N_ROWS = 4, KEY = 48, STRIDE = STRIPS * RP_STRIP + 2 * KEY };
    typedef struct {
        float rows[N_ROWS][STRIDE], states[2][STRIPS][KEY * RP_STRIP];
        float decays[STRIPS][N_ROWS], steps[STRIPS][N_ROWS];
    } operands;
    const rp_kernels *tables[] = {ref, subject()};
    uint64_t seed = 7;
    for (int trial = 0; trial < 2 * STRIPS * N_PATTERNS * 3; trial++) {
        const pattern kind = (pattern)(trial % N_PATTERNS);
        float *x = random_floats(&seed, sizeof(operands) / sizeof *x, kind);
        const int n_rows = 1 + random_below(&seed, N_ROWS), to = random_below(&seed, 2);
        static operands both[2];
        for (int i = 0; i < 2; i++) {
            operands *o = memcpy(&both[i], x, sizeof *o);
            rp_scan_strip strips[STRIPS];
            for (int s = 0; s < STRIPS; s++) {
                strips[s] =
                    (rp_scan_strip){o->states[0][s], o->states[to][s], o->rows[0] + s * RP_STRIP,
                                    o->decays[s],    o->steps[s],      x[s]};
            }
            const float *queries = o->rows[0] + STRIPS * RP_STRIP;
            (trial % 2 ? tables[i]->scan_delta : tables[i]->scan_mamba)(
                &(rp_scan){strips, 1 + trial % STRIPS, queries, queries + KEY, STRIDE, n_rows,
                           KEY - trial % 3 * RP_STRIP});
        }
        assert_memory_equal(&both[0], &both[1], sizeof both[0]);
        rp_free(x);
    }
}

static void check_product(const rp_kernels *kernels, rp_matrix layout, int n_rows, uint64_t *seed) {
    const pattern kind = (pattern)random_below(seed, N_PATTERNS);
    float *weights = random_floats(seed, (size_t)layout.n_columns * layout.n_inputs,
                                   kind == SPIKES ? kind : NORMAL);
    float *rows = random_floats(seed, (size_t)n_rows * layout.n_inputs, kind);
    const rp_matrix want_matrix = pack_matrix(ref, layout, weights);
    const rp_matrix matrix = pack_matrix(kernels, layout, weights);
    assert_memory_equal(want_matrix.data, matrix.data, rp_matrix_size(&matrix));

    const int first = RP_STRIP * random_below(seed, 4), count = layout.n_columns - first;
    const size_t size = (size_t)n_rows * count;
    const bool add = random_below(seed, 2);
    float *want = random_floats(seed, size, NORMAL);
    float *got = memcpy(rp_alloc(size, sizeof *got), want, size * sizeof *got);
    run_product(ref, &matrix, rows, n_rows, first, count, add, want);
    run_product(kernels, &matrix, rows, n_rows, first, count, add, got);
    assert_memory_equal(want, got, size * sizeof *got);
    void *const owned[] = {weights, rows, (void *)want_matrix.data, (void *)matrix.data, want, got};
    for (size_t i = 0; i < RP_COUNT(owned); i++) rp_free(owned[i]);
}

TEST(products_of_every_shape) {
    enum { COLUMNS = 176, ROWS = 15 };
    const rp_kernels *kernels = subject();
    uint64_t seed = 3;
    for (int trial = 0; trial < 4 * ROWS * RP_MATRIX_FORMATS; trial++) {
        const int n_rows = 1 + trial / RP_MATRIX_FORMATS % ROWS;
        const int group = RP_BLOCK * (1 + random_below(&seed, 4));
        const rp_matrix layout = {NULL, (rp_matrix_format)(trial % RP_MATRIX_FORMATS),
                                  group * (1 + random_below(&seed, 2)), COLUMNS, .group = group};
        check_product(kernels, layout, n_rows, &seed);
    }
}

/* Rows that fill AMX's registers or not, and more than it holds at once; each size of group, in
 * fewer inputs than its slice has, and in more; pairs of strips with one left over, and without. */
TEST(int8_products_of_many_rows) {
    static const int row_counts[] = {16, 17, 31, 32, 33, 48, 50, 16, 19, 128, 35, 129, 261};
    const rp_kernels *kernels = subject();
    uint64_t seed = 9;
    for (int trial = 0; trial < (int)RP_COUNT(row_counts); trial++) {
        const int group = RP_BLOCK * (1 + trial % 4), n_groups = trial % 3 ? 1100 / group : 1;
        const rp_matrix layout = {NULL, RP_MATRIX_INT8, group * n_groups, 96, .group = group};
        check_product(kernels, layout, row_counts[trial], &seed);
    }
}

static void multiply_with_a_wrong_bit(const rp_product *p) {
    subject()->multiply[RP_MATRIX_INT8](p);
    float *last = &p->out[(p->n_rows - 1) * p->out_stride + p->n_columns - 1];
    *last = nextafterf(*last, 0);
}

static void attend_with_a_wrong_bit(const rp_attention *a) {
    subject()->attend[RP_TILE_U8](a);
    float *last = &a->rows[a->n_rows - 1].state[a->size - 1];
    *last = nextafterf(*last, 0);
}

TEST(the_check_before_use_finds_any_other_bits) {
    static rp_comparison room;
    rp_kernels faulty = *subject();
    assert_true(rp_kernels_agree(&faulty, ref, &room));
    faulty.multiply[RP_MATRIX_INT8] = multiply_with_a_wrong_bit;
    assert_false(rp_kernels_agree(&faulty, subject(), &room));
    faulty = *subject();
    faulty.attend[RP_TILE_U8] = attend_with_a_wrong_bit;
    assert_false(rp_kernels_agree(&faulty, subject(), &room));
}

static void check_coded_product(const rp_kernels *kernels, uint64_t *seed, const rp_matrix *matrix,
                                int n_rows) {
    const int first = RP_STRIP * random_below(seed, 3);
    const int count = matrix->n_columns - first - RP_STRIP * random_below(seed, 2);
    rp_matrix widened = rp_widened(matrix, count, NULL);
    const size_t n_bytes = rp_matrix_size(&widened), size = (size_t)n_rows * count;
    uint8_t *want_bytes = rp_alloc(n_bytes, 1), *got_bytes = rp_alloc(n_bytes, 1);
    ref->widen(matrix, first, count, want_bytes);
    kernels->widen(matrix, first, count, got_bytes);
    assert_memory_equal(want_bytes, got_bytes, n_bytes);

    widened.data = want_bytes;
    const bool add = random_below(seed, 2);
    float *rows = random_floats(seed, (size_t)n_rows * matrix->n_inputs, NORMAL);
    float *want = random_floats(seed, size, NORMAL);
    float *got = memcpy(rp_alloc(size, sizeof *got), want, size * sizeof *got);
    run_product(ref, &widened, rows, n_rows, 0, count, add, want);
    run_product(kernels, matrix, rows, n_rows, first, count, add, got);
    assert_memory_equal(want, got, size * sizeof *got);
    void *const owned[] = {want_bytes, got_bytes, rows, want, got};
    for (size_t i = 0; i < RP_COUNT(owned); i++) rp_free(owned[i]);
}

/* Each coding goes through each size of tile, beside one or two other codings. */
TEST(a_coded_product_is_that_of_its_widened_strips) {
    static const int n_rows[] = {1, 2, 3, 7, 21};
    const rp_kernels *kernels = subject();
    uint64_t seed = 9;
    for (int i = 0; i < RP_CODINGS; i++) {
        const int group = groups[i % 4], n_parts = 2 + i / 4 % 2;
        const rp_coding codings[] = {(rp_coding)i, (rp_coding)((i + 5) % RP_CODINGS), RP_CODING_Q4};
        const rp_matrix shape = {.n_inputs = group == 192 ? 384 : 512,
                                 .n_columns = 160,
                                 .group = group,
                                 .is_rotated = true};
        rp_matrix matrix = coded_layout(shape, codings, n_parts, n_parts == 2 && i % 3 == 0);
        uint8_t *data = rp_alloc(rp_matrix_size(&matrix), 1);
        fill_coded(&seed, &matrix, matrix.n_columns, data, NULL);
        for (size_t r = 0; r < RP_COUNT(n_rows); r++)
            check_coded_product(kernels, &seed, &matrix, n_rows[r]);
        rp_free(data);
    }
}

/* One row has a kernel of its own for these codings, up to some length. */
TEST(q4_and_q5_by_one_row) {
    static const rp_coding codings[] = {RP_CODING_Q4, RP_CODING_Q5};
    static const int lengths[] = {768, 768, 32768, 768, 32768 + 256};
    const rp_kernels *kernels = subject();
    uint64_t seed = 10;
    for (size_t i = 0; i < RP_COUNT(groups); i++) {
        const rp_matrix shape = {.n_inputs = lengths[i], .n_columns = 32, .group = groups[i]};
        rp_matrix matrix = coded_layout(shape, codings, 2, false);
        uint8_t *data = rp_alloc(rp_matrix_size(&matrix), 1);
        fill_coded(&seed, &matrix, matrix.n_columns, data, NULL);
        float *row = random_floats(&seed, (size_t)lengths[i], NORMAL), want[32], got[32];
        /* The first inputs make the largest sums that a row allows. */
        for (int j = 0; j < 512; j++) row[j] = j < 256 || j % 2 ? 1 : -1;
        run_product(ref, &matrix, row, 1, 0, 32, false, want);
        run_product(kernels, &matrix, row, 1, 0, 32, false, got);
        assert_memory_equal(want, got, sizeof got);
        rp_free(row);
        rp_free(data);
    }
}

/* The largest weight times each pair of codes that a row may hold, all along the longest group. */
TEST(int8_sums_at_their_largest) {
    enum { N = RP_MAX_GROUP, ROWS = 4, ROW_SIZE = N + RP_ROW_TRAILER };
    const rp_kernels *kernels = subject();
    _Alignas(64) uint8_t strip[RP_STRIP * (N + 2)], rows[ROWS][ROW_SIZE];
    memset(strip, 255, sizeof strip);
    const uint16_t bf16_one = 0x3F80;
    for (int c = 0; c < RP_STRIP; c++) memcpy(strip + RP_STRIP * N + 2 * c, &bf16_one, 2);
    const rp_matrix matrix = {strip, RP_MATRIX_INT8, N, RP_STRIP, .group = N};
    for (int pair = -128; pair <= 128; pair++) {
        const struct {
            int32_t correction;
            float scale;
        } trailer = {-128 * pair * N / 2, 1};
        for (int r = 0; r < ROWS; r++) {
            for (int i = 0; i < N; i++) rows[r][i] = (uint8_t)(i % 2 ? pair / 2 : pair - pair / 2);
            memcpy(rows[r] + N, &trailer, sizeof trailer);
        }
        float got[ROWS * RP_STRIP];
        kernels->multiply[RP_MATRIX_INT8](&(rp_product){&matrix, 0, RP_STRIP, rows[0], ROW_SIZE,
                                                        ROWS, got, RP_STRIP, .add = false});
        for (size_t i = 0; i < RP_COUNT(got); i++)
            assert_int_equal((int)got[i], 127 * pair * N / 2);
    }
}

/* The reference gets zeros in the unwritten slots, and the subject gets NaNs. */
TEST(attention_whatever_the_unwritten_slots_hold) {
    const rp_kernels *kernels = subject();
    uint64_t seed = 4;
    for (int trial = 0; trial < 5 * RP_ATTEND_ROWS * RP_TILE_FORMATS; trial++) {
        /* Heads of one block, of two, and of more have a kernel each: every row count meets all. */
        const int kind = (trial / (2 * RP_ATTEND_ROWS) + trial / 2) % 3;
        const int size =
            RP_BLOCK * (1 + kind + (kind == 2 ? random_below(&seed, 2) * (1 + trial % 5) : 0));
        const int n_tokens =
            trial % 11 ? 1 + random_below(&seed, 300) : 1000 + random_below(&seed, 200);
        attention_problem problem = random_attention(&seed, (rp_tile_format)(trial % 2), size,
                                                     n_tokens, 1 + trial / 2 % RP_ATTEND_ROWS,
                                                     (pattern)(trial / (2 * RP_ATTEND_ROWS)));
        static float want[RP_ATTEND_ROWS * RP_MAX_HEAD], got[RP_ATTEND_ROWS * RP_MAX_HEAD];
        run_attention(ref, &problem, 0, want);
        run_attention(kernels, &problem, 0xFF, got);
        assert_memory_equal(want, got, (size_t)problem.n_rows * size * sizeof *got);
        free_attention(&problem);
    }
}

/* The arguments, if any, name the instruction sets to test. */
int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels),
        cmocka_unit_test(softmax_kernels_at_any_length),
        cmocka_unit_test(filter_kernels_at_any_length),
        cmocka_unit_test(convolutions_of_every_length),
        cmocka_unit_test(scans_of_every_shape),
        cmocka_unit_test(products_of_every_shape),
        cmocka_unit_test(int8_products_of_many_rows),
        cmocka_unit_test(the_check_before_use_finds_any_other_bits),
        cmocka_unit_test(a_coded_product_is_that_of_its_widened_strips),
        cmocka_unit_test(q4_and_q5_by_one_row),
        cmocka_unit_test(int8_sums_at_their_largest),
        cmocka_unit_test(attention_whatever_the_unwritten_slots_hold),
    };
    int failures = 0;
    for (isa = RP_ISA_SCALAR; isa < RP_ISA_COUNT; isa++) {
        bool wanted = argc == 1;
        for (int i = 1; i < argc; i++) wanted |= strcmp(argv[i], rp_isa_name(isa)) == 0;
        if (!wanted) continue;
        failures += cmocka_run_group_tests_name(rp_isa_name(isa), tests, NULL, NULL);
#if defined(__x86_64__)
        if (isa != RP_ISA_AVX2) continue;
        variant = rp_kernels_select(isa) == &rp_kernels_zen2 ? &rp_kernels_avx2 : &rp_kernels_zen2;
        failures += cmocka_run_group_tests_name("avx2, the other loop", tests, NULL, NULL);
        variant = NULL;
#endif
    }
    return failures != 0;
}

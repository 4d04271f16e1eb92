#include "backend/cpu/split.h"
#include "support/check.h"

static rp_matrix matrix(int32_t n_inputs, int32_t n_columns) {
    return (rp_matrix){NULL, RP_MATRIX_INT8, n_inputs, n_columns, .group = RP_BLOCK};
}

TEST(the_parts_tile_the_product) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 3000; trial++) {
        const int32_t unit = RP_STRIP << random_below(&seed, 2);
        const int32_t n_rows = 1 + random_below(&seed, trial % 2 ? 20 : 1000);
        const rp_matrix m = matrix(RP_BLOCK * (1 + random_below(&seed, 100)),
                                   unit * (1 + random_below(&seed, 300)));
        const rp_split split = rp_split_product(&m, n_rows, 1 + random_below(&seed, 100), unit,
                                                RP_STRIP << random_below(&seed, 3));
        int32_t row = 0, column = 0;
        for (int32_t task = 0; task < split.row_parts * split.column_parts; task++) {
            const rp_product_part part = rp_split_part(&split, task);
            assert_int_equal(part.row, row);
            assert_int_equal(part.column, column);
            assert_in_range(part.n_rows, 1, RP_TASK_ROWS);
            assert_true(part.n_columns > 0 && part.n_columns % unit == 0);
            column = (column + part.n_columns) % m.n_columns;
            if (column == 0) row += part.n_rows;
        }
        assert_int_equal(row, n_rows);
    }
}

TEST(a_narrow_product_has_work_for_64_threads) {
    static const int32_t rows[] = {1, 4, 9, 20, 64, 256};
    const rp_matrix m = matrix(1536, 1536);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        for (int32_t fastest = 16; fastest <= 64; fastest *= 4) {
            const rp_split split = rp_split_product(&m, rows[i], 64, RP_STRIP, fastest);
            assert_true(split.row_parts * split.column_parts >= 64);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_tile_the_product),
        cmocka_unit_test(a_narrow_product_has_work_for_64_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

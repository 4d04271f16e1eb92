#include <math.h>

#include "base/half.h"
#include "support/check.h"

/* The format's definition, for a magnitude. The top exponent counts as an ordinary one. */
static double dull_value(int bits, int fraction_bits, int bias) {
    const int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    if (exponent == 0) return ldexp(fraction, 1 - bias - fraction_bits);
    return ldexp((1 << fraction_bits) + fraction, exponent - bias - fraction_bits);
}

static void check_widening(float (*widen)(uint16_t), int fraction_bits, int bias) {
    const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
    for (int half = 0; half <= 0xFFFF; half++) {
        const float got = widen((uint16_t)half);
        const int rest = half & 0x7FFF;
        assert_int_equal(rp_float_bits(got) >> 31, half >> 15);
        if (rest > infinity) assert_true(isnan(got));
        if (rest == infinity) assert_true(isinf(got));
        if (rest < infinity) check_near(fabsf(got), dull_value(rest, fraction_bits, bias), 0);
    }
}

TEST(every_f16_widens_exactly) {
    check_widening(rp_f16_to_float, 10, 15);
}

TEST(every_bf16_widens_exactly) {
    check_widening(rp_bf16_to_float, 7, 127);
}

static void check_narrowing(float value, int want) {
    assert_int_equal(rp_float_to_f16(value), want);
    assert_int_equal(rp_float_to_f16(-value), want | 0x8000);
}

TEST(narrowing_rounds_to_the_nearest_and_ties_to_even) {
    for (int half = 0; half < 0x7C00; half++) {
        const float value = (float)dull_value(half, 10, 15);
        const float middle = (value + (float)dull_value(half + 1, 10, 15)) / 2;
        check_narrowing(value, half);
        check_narrowing(nextafterf(middle, 0), half);
        check_narrowing(middle, half + half % 2);
        check_narrowing(nextafterf(middle, INFINITY), half + 1);
    }
    check_narrowing(0x1p-149F, 0);
    check_narrowing(65536, 0x7C00);
    check_narrowing(3e38F, 0x7C00);
    check_narrowing(INFINITY, 0x7C00);
}

TEST(a_nan_becomes_quiet_and_keeps_its_payload) {
    assert_int_equal(rp_float_bits(rp_f16_to_float(0x7C01)), 0x7FC02000);
    assert_int_equal(rp_float_to_f16(rp_bits_float(0xFF802000)), 0xFE01);
    assert_int_equal(rp_float_to_f16(rp_bits_float(0x7F800001)), 0x7E00);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f16_widens_exactly),
        cmocka_unit_test(every_bf16_widens_exactly),
        cmocka_unit_test(narrowing_rounds_to_the_nearest_and_ties_to_even),
        cmocka_unit_test(a_nan_becomes_quiet_and_keeps_its_payload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

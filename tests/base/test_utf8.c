#include <string.h>

#include "base/utf8.h"
#include "support/check.h"

TEST(every_code_point_comes_back_and_no_part_of_one_does) {
    for (int32_t code = 0; code <= 0x10FFFF; code++) {
        char bytes[4];
        int32_t got;
        const size_t size = rp_utf8_encode(code, bytes), taken = rp_utf8_decode(bytes, size, &got);
        assert_int_equal(size, 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000));
        if (code >= 0xD800 && code <= 0xDFFF) {
            assert_int_equal(got, RP_UTF8_INVALID);
            continue;
        }
        assert_true(got == code && taken == size);
        for (size_t cut = 1; cut < size; cut++) {
            assert_true(rp_utf8_decode(bytes, cut, &got) == cut && got == RP_UTF8_INCOMPLETE);
        }
    }
}

TEST(only_the_shortest_form_is_read) {
    const uint8_t tails[] = {0x7F, 0x80, 0xBF, 0xC0};
    for (int i = 0; i < 1 << 20; i++) {
        const char bytes[] = {(char)i, (char)(i >> 8), (char)tails[i >> 16 & 3],
                              (char)tails[i >> 18]};
        char again[4];
        int32_t code;
        const size_t taken = rp_utf8_decode(bytes, 4, &code);
        if (code == RP_UTF8_INVALID) continue;
        assert_in_range(code, 0, 0x10FFFF);
        assert_true(rp_utf8_encode(code, again) == taken && memcmp(again, bytes, taken) == 0);
    }
}

TEST(repair_replaces_what_python_replaces) {
    const struct {
        const char *text, *want;
        size_t valid;
    } cases[] = {
        {"", "", 0},
        {"\u20AC\U0001F600", "\u20AC\U0001F600", 7},
        {"x\xF1\x80\x80\xE1\x80\xC2y\x80z", "x\uFFFD\uFFFD\uFFFDy\uFFFDz", 1},
        {"\xC0\xAF", "\uFFFD\uFFFD", 0},
        {"\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD", 0},
        {"\xF4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD", 0},
        {"\u00E9\xF0\x9F\x98", "\u00E9\uFFFD", 2},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        const size_t size = strlen(cases[i].text);
        rp_buffer out = {0};
        rp_utf8_repair(&out, cases[i].text, size);
        assert_string_equal(rp_buffer_string(&out), cases[i].want);
        assert_int_equal(rp_utf8_valid_prefix(cases[i].text, size), cases[i].valid);
        rp_buffer_free(&out);
    }
}

TEST(a_byte_order_mark_must_be_whole) {
    assert_int_equal(rp_utf8_bom_size("\xEF\xBB\xBFx", 4), 3);
    assert_int_equal(rp_utf8_bom_size("\xEF\xBB\xBF", 2), 0);
    assert_int_equal(rp_utf8_bom_size("text", 4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_point_comes_back_and_no_part_of_one_does),
        cmocka_unit_test(only_the_shortest_form_is_read),
        cmocka_unit_test(repair_replaces_what_python_replaces),
        cmocka_unit_test(a_byte_order_mark_must_be_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

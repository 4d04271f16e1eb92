#include <string.h>

#include "base/base64.h"
#include "support/check.h"

static void expect_bytes(const char *text, const char *bytes, size_t size) {
    rp_buffer out = {0};
    rp_buffer_text(&out, "kept");
    check_ok(rp_base64_decode(text, strlen(text), &out, &check_error));
    assert_int_equal(out.size, 4 + size);
    assert_memory_equal(out.data, "kept", 4);
    assert_memory_equal(out.data + 4, bytes, size);
    rp_buffer_free(&out);
}

TEST(the_vectors_of_rfc_4648_go_both_ways) {
    static const char *const texts[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                        "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < RP_COUNT(texts); size++) {
        rp_buffer text = {0};
        rp_base64_encode("foobar", size, &text);
        assert_string_equal(rp_buffer_string(&text), texts[size]);
        expect_bytes(texts[size], "foobar", size);
        rp_buffer_free(&text);
    }
}

TEST(lines_of_any_width_give_the_same_bytes) {
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(i * 37);
    for (size_t width = 1; width < 20; width++) {
        rp_buffer text = {0}, lines = {0};
        rp_base64_encode(bytes, sizeof bytes - width, &text);
        for (size_t i = 0; i < text.size; i++) {
            rp_buffer_byte(&lines, text.data[i]);
            if (i % width == width - 1) rp_buffer_text(&lines, "\r\n");
        }
        expect_bytes(lines.data, bytes, sizeof bytes - width);
        rp_buffer_free(&text);
        rp_buffer_free(&lines);
    }
}

TEST(padding_may_be_missing_and_the_alphabet_safe_for_urls) {
    expect_bytes("Zm9vYg", "foob", 4);
    expect_bytes("Zm9vYmE", "fooba", 5);
    expect_bytes("-_-_+/8", "\xfb\xff\xbf\xfb\xff", 5);
}

TEST(a_fault_is_named_and_appends_nothing) {
    static const char *const faults[][2] = {{"Zm9vY", "cut short"},
                                            {"Zm9v%3D", "at byte 4"},
                                            {"Zg==Zm9v", "at byte 4"},
                                            {"Zm\xc3\xa9", "at byte 2"}};
    for (size_t i = 0; i < RP_COUNT(faults); i++) {
        rp_buffer out = {0};
        rp_error err;
        assert_int_equal(rp_base64_decode(faults[i][0], strlen(faults[i][0]), &out, &err),
                         RP_INVALID);
        assert_non_null(strstr(err.message, faults[i][1]));
        assert_int_equal(out.size, 0);
        rp_buffer_free(&out);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_vectors_of_rfc_4648_go_both_ways),
        cmocka_unit_test(lines_of_any_width_give_the_same_bytes),
        cmocka_unit_test(padding_may_be_missing_and_the_alphabet_safe_for_urls),
        cmocka_unit_test(a_fault_is_named_and_appends_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

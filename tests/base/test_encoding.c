#include <string.h>

#include "base/encoding.h"
#include "support/check.h"

/* A literal may hold NULs. */
#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_decodes(const char *bytes, size_t size, const char *encoding, const char *text) {
    rp_buffer out = {0};
    rp_buffer_text(&out, ">");
    assert_int_equal(rp_text_decode(bytes, size, encoding, &out, NULL), RP_OK);
    assert_int_equal(out.size, 1 + strlen(text));
    assert_string_equal(out.data + 1, text);
    rp_buffer_free(&out);
}

static void assert_refused(const char *bytes, size_t size, const char *encoding, rp_status status,
                           const char *message) {
    rp_buffer out = {0};
    rp_error err;
    rp_buffer_text(&out, "before");
    assert_int_equal(rp_text_decode(bytes, size, encoding, &out, &err), status);
    assert_string_equal(err.message, message);
    assert_string_equal(out.data, "before");
    rp_buffer_free(&out);
}

TEST(a_byte_order_mark_names_the_encoding_whatever_the_caller_says) {
    const char *const named[] = {NULL, "cp1252"};
    for (size_t i = 0; i < RP_COUNT(named); i++) {
        assert_decodes(BYTES("\xEF\xBB\xBF€😀"), named[i], "€😀");
        assert_decodes(BYTES("\xFF\xFE\xAC\x20\x3D\xD8\x00\xDE"), named[i], "€😀");
        assert_decodes(BYTES("\xFE\xFF\x20\xAC\xD8\x3D\xDE\x00"), named[i], "€😀");
        assert_decodes(BYTES("\xFF\xFE\0\0\xAC\x20\0\0\x00\xF6\x01\0"), named[i], "€😀");
        assert_decodes(BYTES("\0\0\xFE\xFF\0\0\x20\xAC\0\x01\xF6\x00"), named[i], "€😀");
        assert_decodes(BYTES("\xFF\xFE"), named[i], "");
        assert_decodes(BYTES(""), named[i], "");
    }
}

TEST(a_named_encoding_is_decoded) {
    assert_decodes(BYTES("\x80"
                         "120"),
                   "cp1252", "€120");
    assert_decodes(BYTES("\x93\xFA\x96\x7B"), "shift_jis", "日本");
    assert_decodes(BYTES("h\0i\0"), "UTF-16LE", "hi");
    /* This encoding holds each letter back until it has seen whether an accent follows. */
    assert_decodes(BYTES("Viet"), "cp1258", "Viet");
}

TEST(every_line_end_becomes_lf) {
    assert_decodes(BYTES("a\r\nb\rc\n\r\r\nd\r"), NULL, "a\nb\nc\n\n\nd\n");
    assert_decodes(BYTES("\xFF\xFE"
                         "a\0\r\0\n\0b\0"),
                   NULL, "a\nb");
}

TEST(a_long_text_is_whole) {
    rp_buffer bytes = {0}, text = {0};
    for (int i = 0; i < 10000; i++) {
        rp_buffer_text(&bytes, "\x80\r\n");
        rp_buffer_text(&text, "€\n");
    }
    assert_decodes(bytes.data, bytes.size, "cp1252", text.data);
    rp_buffer_free(&bytes);
    rp_buffer_free(&text);
}

TEST(bad_bytes_are_refused_with_their_line) {
    assert_refused(BYTES("a\r\nb\r\x80"), NULL, RP_INVALID, "line 3 is not valid UTF-8");
    assert_refused(BYTES("\xF4\x90\x80\x80"), "utf8", RP_INVALID, "line 1 is not valid utf8");
    assert_refused(BYTES("a\n\x81"), "cp1252", RP_INVALID, "line 2 is not valid cp1252");
    assert_refused(BYTES("\xFF\xFE\n\0b"), NULL, RP_INVALID, "line 2 is not valid UTF-16LE");
    assert_refused(BYTES("\xFF\xFE\x3D\xD8"
                         "a\0"),
                   NULL, RP_INVALID, "line 1 is not valid UTF-16LE");
    assert_refused(BYTES("h\0i\0"), NULL, RP_INVALID,
                   "line 1 holds a NUL byte, so this is not UTF-8 text");
    assert_refused(BYTES("a"), "klingon", RP_UNSUPPORTED,
                   "there is no encoding named 'klingon'; `iconv -l` lists them");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_byte_order_mark_names_the_encoding_whatever_the_caller_says),
        cmocka_unit_test(a_named_encoding_is_decoded),
        cmocka_unit_test(every_line_end_becomes_lf),
        cmocka_unit_test(a_long_text_is_whole),
        cmocka_unit_test(bad_bytes_are_refused_with_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

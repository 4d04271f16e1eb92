/* Text on its way in from the user, and out to a terminal. */
#include <string.h>

#include "cli/input.h"
#include "cli/terminal.h"
#include "support/check.h"

static void check_shown(const char *text, size_t size, const char *want) {
    char shown[128] = "";
    FILE *stream = fmemopen(shown, sizeof shown, "w");
    assert_non_null(stream);
    rp_terminal_write(stream, text, size);
    fclose(stream);
    assert_string_equal(shown, want);
}

#define SHOWN(text, want) check_shown(text, sizeof(text) - 1, want)

TEST(controls_become_visible) {
    SHOWN("a\tb\r\n é 漢 🙂", "a\tb\n é 漢 🙂");
    SHOWN("\033]0;title\a\033[2J", "␛]0;title␇␛[2J");
    SHOWN("a\0b\b\177", "a␀b␈␡");
    SHOWN("\302\2332J \2332J \302", "�2J �2J �");
}

static void check_cleaned(const char *text, const char *want) {
    rp_buffer out = {0};
    check_ok(rp_input_clean(text, strlen(text), "text", &out, &check_error));
    assert_string_equal(rp_buffer_string(&out), want);
    rp_buffer_free(&out);
}

TEST(input_is_cleaned) {
    check_cleaned("", "");
    check_cleaned("\357\273\277", "");
    check_cleaned("\357\273\277a\r\n\r\nb\rc\r\n", "a\n\nb\rc\n");
    check_cleaned("caf\351\r\n", "caf�\n");
}

TEST(what_is_not_text_is_refused) {
    rp_buffer out = {0};
    check_fails(rp_input_clean("\377\376a\0", 4, "notes", &out, &check_error), RP_INVALID,
                "notes is UTF-16");
    check_fails(rp_input_clean("PK\0\0", 4, "notes", &out, &check_error), RP_INVALID, "NUL");
    assert_int_equal(out.size, 0);
}

TEST(sizes_are_short) {
    assert_string_equal(rp_format_size(0).text, "0 B");
    assert_string_equal(rp_format_size(1536).text, "1.5 KiB");
    assert_string_equal(rp_format_size(512 << 20).text, "512 MiB");
    assert_string_equal(rp_format_size(UINT64_MAX).text, "16.0 EiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_become_visible),
        cmocka_unit_test(input_is_cleaned),
        cmocka_unit_test(what_is_not_text_is_refused),
        cmocka_unit_test(sizes_are_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Text on its way out to a terminal. */
#include <string.h>

#include "support/check.h"
#include "terminal/terminal.h"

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

TEST(sizes_are_short) {
    assert_string_equal(rp_format_size(0).text, "0 B");
    assert_string_equal(rp_format_size(1536).text, "1.5 KiB");
    assert_string_equal(rp_format_size(512 << 20).text, "512 MiB");
    assert_string_equal(rp_format_size(UINT64_MAX).text, "16.0 EiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_become_visible),
        cmocka_unit_test(sizes_are_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <string.h>

#include "base/error.h"
#include "support/check.h"

TEST(a_field_is_quoted_in_the_message_and_kept_beside_it) {
    rp_error err;
    const rp_json_path path = rp_field_path("tools[%d].name", 2);
    assert_int_equal(rp_fail_field(&err, RP_INVALID, path.text, "has %d bytes", 300), RP_INVALID);
    assert_string_equal(err.message, "'tools[2].name' has 300 bytes");
    assert_string_equal(err.field.text, "tools[2].name");
    assert_int_equal(err.field_at, 1);
}

TEST(renaming_leaves_the_rest_of_the_message_alone) {
    rp_error err;
    rp_error_set(&err, "no 'messages' here");
    rp_error_blame(&err, RP_INVALID, "it's about ", "messages", ": ");
    rp_error_rename(&err, "");
    rp_error_rename(&err, "input[0]");
    assert_string_equal(err.message, "it's about 'input[0]': no 'messages' here");
    assert_string_equal(err.field.text, "input[0]");
}

TEST(quotes_in_a_plain_message_name_no_field) {
    rp_error err;
    rp_error_set_field(&err, "n", "is wrong");
    rp_error_prefix(&err, RP_OK, "unused");
    assert_int_equal(err.field_at, 1);
    rp_error_prefix(&err, RP_INVALID, "'a file'");
    assert_string_equal(err.message, "'a file': 'n' is wrong");
    assert_int_equal(err.field_at, 0);
}

TEST(a_path_that_is_too_long_is_cut_alike_in_both_places) {
    char long_path[600] = "";
    memset(long_path, 'x', sizeof long_path - 1);
    rp_error err;
    rp_error_set_field(&err, long_path, "is wrong");
    assert_int_equal(strlen(err.field.text), sizeof err.field.text - 1);
    rp_error_rename(&err, "n");
    assert_string_equal(err.message, "'n' is wrong");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_is_quoted_in_the_message_and_kept_beside_it),
        cmocka_unit_test(renaming_leaves_the_rest_of_the_message_alone),
        cmocka_unit_test(quotes_in_a_plain_message_name_no_field),
        cmocka_unit_test(a_path_that_is_too_long_is_cut_alike_in_both_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

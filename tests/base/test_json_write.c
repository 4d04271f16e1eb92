#include <math.h>
#include <string.h>

#include "base/half.h"
#include "base/json.h"
#include "base/json_write.h"
#include "support/check.h"

static void check_output(rp_buffer *out, const char *want) {
    assert_false(out->failed);
    assert_string_equal(rp_buffer_string(out), want);
    rp_buffer_free(out);
}

TEST(commas_and_keys_come_by_themselves) {
    rp_buffer out = {0};
    rp_writer writer = {.out = &out};
    rp_write_object(&writer, NULL);
    rp_write_array(&writer, "a\"");
    rp_write_object(&writer, NULL);
    rp_write_object_end(&writer);
    rp_write_bool(&writer, NULL, true);
    rp_write_text(&writer, NULL, NULL);
    rp_write_array_end(&writer);
    rp_write_int(&writer, "i", INT64_MIN);
    rp_write_uint(&writer, "u", UINT64_MAX);
    rp_write_raw(&writer, "r", "[]", 2);
    rp_write_object_end(&writer);
    check_output(&out, "{\"a\\\"\":[{},true,null],\"i\":-9223372036854775808,"
                       "\"u\":18446744073709551615,\"r\":[]}");
}

TEST(strings_are_valid_utf8_on_one_line_with_plain_slashes) {
    static const char text[] = "/\\\"\n\r\t\b\f\x1F\0\u00E9\xFF\xE2\x82\n\xF0\x9F";
    rp_buffer out = {0};
    rp_write_string(&(rp_writer){.out = &out}, NULL, text, sizeof text - 1);
    check_output(&out, "\"/\\\\\\\"\\n\\r\\t\\b\\f\\u001f\\u0000\u00E9\uFFFD\uFFFD\\n\uFFFD\"");
    rp_write_string(&(rp_writer){.out = &out}, NULL, NULL, 0);
    check_output(&out, "\"\"");
}

TEST(numbers_are_short_and_stay_floats) {
    const float values[] = {0.1F, 1, -0.0F, 1e-7F, 16777216, NAN, -INFINITY};
    rp_buffer out = {0};
    rp_writer writer = {.out = &out};
    for (size_t i = 0; i < RP_COUNT(values); i++) rp_write_float(&writer, NULL, values[i]);
    rp_write_double(&writer, NULL, 0.1 + 0.2);
    check_output(&out, "0.1,1.0,-0.0,1e-07,16777216.0,null,null,0.30000000000000004");
}

TEST(numbers_come_back_with_the_same_bits) {
    uint64_t seed = 1;
    for (int i = 0; i < 3000; i++) {
        const uint64_t bits = random_next(&seed);
        const float single = rp_bits_float((uint32_t)bits);
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        if (!isfinite(single) || !isfinite(wide)) continue;
        rp_buffer out = {0};
        rp_writer writer = {.out = &out};
        rp_write_array(&writer, NULL);
        rp_write_float(&writer, NULL, single);
        rp_write_double(&writer, NULL, wide);
        rp_write_array_end(&writer);
        rp_json *json;
        check_ok(rp_json_parse(out.data, out.size, RP_JSON_REQUEST, &json, &check_error));
        assert_int_equal(rp_float_bits((float)rp_json_double(rp_json_at(json, 0))), (uint32_t)bits);
        check_near(rp_json_double(rp_json_at(json, 1)), wide, 0);
        rp_json_free(&json);
        rp_buffer_free(&out);
    }
}

TEST(a_tree_is_written_as_it_was_read) {
    static const char text[] =
        "{\"b\":[1.50,1e-5,-3,18446744073709551615,null,{}],\"a\":\"\\u0000\\n/\",\"\":false}";
    rp_json *json = NULL;
    assert_int_equal(rp_json_parse(text, sizeof text - 1, RP_JSON_REQUEST, &json, NULL), RP_OK);
    rp_buffer out = {0};
    rp_write_json(&(rp_writer){.out = &out}, NULL, json);
    rp_json_free(&json);
    check_output(&out, text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commas_and_keys_come_by_themselves),
        cmocka_unit_test(strings_are_valid_utf8_on_one_line_with_plain_slashes),
        cmocka_unit_test(numbers_are_short_and_stay_floats),
        cmocka_unit_test(numbers_come_back_with_the_same_bits),
        cmocka_unit_test(a_tree_is_written_as_it_was_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

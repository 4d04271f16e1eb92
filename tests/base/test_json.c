#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "base/utf8.h"
#include "support/check.h"

static rp_json *parse(const char *text, rp_json_mode mode) {
    rp_json *json;
    check_ok(rp_json_parse(text, strlen(text), mode, &json, &check_error));
    return json;
}

static rp_status try_bytes(const char *text, size_t size, rp_json_mode mode) {
    rp_json *json;
    const rp_status status = rp_json_parse(text, size, mode, &json, &check_error);
    if (status != RP_OK) assert_null(json);
    rp_json_free(&json);
    return status;
}

static rp_status try_request(const char *text) {
    return try_bytes(text, strlen(text), RP_JSON_REQUEST);
}

static void check_string(const char *text, const char *want, size_t want_size) {
    rp_json *json = parse(text, RP_JSON_REQUEST);
    size_t size;
    const char *got = rp_json_string(json, &size);
    assert_int_equal(size, want_size);
    assert_memory_equal(got, want, size + 1);
    rp_json_free(&json);
}

static void repeat(rp_buffer *out, const char *text, int count) {
    const size_t size = strlen(text);
    for (int i = 0; i < count; i++) rp_buffer_append(out, text, size);
}

TEST(every_escaped_surrogate_pair_is_read) {
    rp_buffer text = {0}, want = {0};
    rp_buffer_byte(&text, '"');
    for (int32_t code = 0x10000; code <= 0x10FFFF; code++) {
        const int32_t units[] = {0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF)};
        char escapes[] = "\\u....\\u....", bytes[4];
        for (int i = 0; i < 4; i++) {
            escapes[5 - i] = "0123456789abcdef"[units[0] >> 4 * i & 15];
            escapes[11 - i] = "0123456789ABCDEF"[units[1] >> 4 * i & 15];
        }
        rp_buffer_append(&text, escapes, 12);
        rp_buffer_append(&want, bytes, rp_utf8_encode(code, bytes));
    }
    rp_buffer_byte(&text, '"');
    check_string(text.data, want.data, want.size);
    rp_buffer_free(&text);
    rp_buffer_free(&want);
}

TEST(a_lone_surrogate_becomes_the_replacement_character) {
    check_string("\"\\ud83d\"", "\uFFFD", 3);
    check_string("\"\\ude00\\ud83dx\"", "\uFFFD\uFFFDx", 7);
    check_string("\"\\ud83d\\ud83d\\ude00\\u0041\"", "\uFFFD\U0001F600A", 8);
    check_string("\"\\\\ud83d\"", "\\ud83d", 6);
}

TEST(a_nul_may_be_in_a_value_but_not_in_a_key) {
    check_string("\"a\\u0000b\"", "a\0b", 3);
    check_ok(try_request("{\"a\": \"\\u0000\", \"b\": 1}"));
    check_fails(try_request("{\"role\\u0000x\" : 1}"), RP_INVALID, "key holds a NUL");
    check_fails(try_bytes("{}\0{}", 5, RP_JSON_FILE), RP_INVALID, "byte 2");
    check_fails(try_bytes("\"a\0b\"", 5, RP_JSON_FILE), RP_INVALID, "invalid JSON");
}

TEST(bad_utf8_is_refused_and_a_byte_order_mark_is_skipped) {
    const char *bad[] = {"\"\xC0\xAF\"", "\"\xED\xA0\x80\"", "\"\xF4\x90\x80\x80\"", "\"\xE2\x82"};
    for (size_t i = 0; i < RP_COUNT(bad); i++) {
        check_fails(try_request(bad[i]), RP_INVALID, "invalid UTF-8 at byte 1");
    }
    check_string("\xEF\xBB\xBF\r\n\"\\\"'/ NaN -01 [\"\r\n", "\"'/ NaN -01 [", 13);
}

TEST(a_request_follows_the_grammar) {
    const char *bad[] = {"",       " ",     "{",        "[1,]",      "{\"a\":1,}", "{'a':1}",
                         "[1 2]",  "{} x",  "[1]//",    "[True]",    "[nan]",      "[-infinity]",
                         "[01]",   "[-01]", "[00]",     "[1.]",      "[-.5]",      "[1e]",
                         "[-]",    "[+1]",  "[1.e3]",   "[0x10]",    "\"\\x\"",    "\"\\u12\"",
                         "\"open", "\"a\\", "\"a\nb\"", "\"\\ud83d", "]",          "-"};
    for (size_t i = 0; i < RP_COUNT(bad); i++) {
        check_fails(try_request(bad[i]), RP_INVALID, "invalid JSON at byte");
    }
    const char *good[] = {"null", "0", "-0", "[-0.5e+07,1E2,10]", " {\"\": [ ] } ", "true"};
    for (size_t i = 0; i < RP_COUNT(good); i++) check_ok(try_request(good[i]));
    check_fails(try_request("{\"a\": [1, 2"), RP_INVALID, "ends too early");
    check_fails(try_request("{\n\"a\": 1,\n}"), RP_INVALID, "in line 3: no comma may follow");
    check_fails(try_request("{\n// a note\n}"), RP_INVALID, "in line 2: JSON has no comments");
    check_fails(try_request("```json\n{}\n```"), RP_INVALID, "byte 0: a Markdown fence");
}

TEST(only_a_file_may_hold_nan_or_infinity) {
    check_fails(try_request("{\"top_p\": NaN}"), RP_INVALID, "'top_p' must not be NaN");
    check_fails(try_request("{\"a\": 1, \"b\": -Infinity}"), RP_INVALID, "'b' must not be");
    rp_json *json = parse("[NaN, -Infinity, 1e999]", RP_JSON_FILE);
    assert_true(isnan(rp_json_double(rp_json_at(json, 0))));
    assert_true(rp_json_double(rp_json_at(json, 1)) == -INFINITY);
    double number;
    for (size_t i = 0; i < 3; i++) assert_false(rp_json_number(rp_json_at(json, i), &number));
    rp_json_free(&json);
}

TEST(integers_keep_64_bits_and_are_never_clamped) {
    const struct {
        const char *text;
        bool is_signed, is_unsigned;
        uint64_t bits;
        double value;
    } cases[] = {
        {"9223372036854775807", true, true, INT64_MAX, 0x1p63},
        {"-9223372036854775808", true, false, (uint64_t)INT64_MIN, -0x1p63},
        {"18446744073709551615", false, true, UINT64_MAX, 0x1p64},
        {"18446744073709551616", false, false, 0, 0x1p64},
        {"-9223372036854775809", false, false, 0, -0x1p63},
        {"1000000000000000019884624838656", false, false, 0, 1e30},
        {"-1", true, false, UINT64_MAX, -1},
        {"8.0", true, true, 8, 8},
        {"8.5", false, false, 0, 8.5},
        {"\"12\"", false, false, 0, 0},
        {"true", false, false, 0, 0},
    };
    for (size_t i = 0; i < 2 * RP_COUNT(cases); i++) {
        rp_json *json = parse(cases[i / 2].text, i % 2 ? RP_JSON_FILE : RP_JSON_REQUEST);
        int64_t small = 0;
        uint64_t large = 0;
        assert_int_equal(rp_json_int(json, &small), cases[i / 2].is_signed);
        assert_int_equal(rp_json_uint(json, &large), cases[i / 2].is_unsigned);
        assert_int_equal((uint64_t)small | large, cases[i / 2].bits);
        check_near(rp_json_double(json), cases[i / 2].value, 0);
        rp_json_free(&json);
    }
}

TEST(nesting_stops_at_the_limit) {
    for (int i = 0; i < 4; i++) {
        const int depth = RP_JSON_MAX_DEPTH + i / 2;
        rp_buffer text = {0};
        repeat(&text, "[", depth);
        repeat(&text, "1", i % 2);
        repeat(&text, "]", depth);
        check_fails(try_request(text.data), i < 2 ? RP_OK : RP_INVALID, "more than 128 deep");
        rp_buffer_free(&text);
    }
}

TEST(a_request_has_room_for_many_tokens_but_not_for_many_objects) {
    const struct {
        const char *items;
        int count;
        rp_status status;
    } cases[] = {
        {"1,", 600000, RP_OK}, {"{},", 600000, RP_INVALID}, {"1,1,1,", 2700000, RP_INVALID}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_buffer text = {0};
        rp_buffer_byte(&text, '[');
        repeat(&text, cases[i].items, cases[i].count);
        rp_buffer_text(&text, "1]");
        check_fails(try_request(text.data), cases[i].status, "the JSON has more than");
        rp_buffer_free(&text);
    }
}

TEST(members_keep_their_order_and_getters_do_not_coerce) {
    rp_json *json = parse("{\"z\": \"1\", \"a\": null, \"m\": [1, true]}", RP_JSON_REQUEST);
    const char *keys = "zam";
    for (rp_json_member member = {0}; rp_json_next(json, &member);) {
        assert_int_equal(member.key[0], *keys++);
        assert_ptr_equal(member.value, rp_json_get(json, member.key));
    }
    assert_int_equal(*keys, 0);
    const rp_json *list = rp_json_get(json, "m");
    assert_int_equal(rp_json_count(json), 3);
    assert_int_equal(rp_json_count(list), 2);
    assert_false(rp_json_is_true(rp_json_at(list, 0)));
    assert_true(rp_json_is_true(rp_json_at(list, 1)));
    assert_null(rp_json_string(rp_json_at(list, 0), NULL));
    assert_true(rp_json_equals(rp_json_get(json, "z"), "1"));
    assert_false(rp_json_equals(rp_json_at(list, 0), "1"));
    assert_null(rp_json_at(list, 2));
    assert_null(rp_json_at(json, 0));
    assert_null(rp_json_get(list, "m"));
    assert_null(rp_json_get(NULL, "m"));
    assert_false(rp_json_next(list, &(rp_json_member){0}));
    rp_json_free(&json);
}

TEST(checked_fields_name_the_key_and_keep_defaults) {
    rp_json *json = parse("{\"n\": 7, \"s\": \"7\", \"none\": null}", RP_JSON_REQUEST);
    rp_error *err = &check_error;
    int32_t whole = 3;
    double number = 0;
    bool flag = false;
    const char *text = NULL;
    check_ok(rp_json_field_int(json, "none", 0, 9, &whole, err));
    check_ok(rp_json_field_int(json, "absent", 0, 9, &whole, err));
    check_fails(rp_json_field_int(json, "n", 0, 6, &whole, err), RP_INVALID, "'n' must be an int");
    check_fails(rp_json_field_int(json, "s", 0, 9, &whole, err), RP_INVALID, "'s' must be an int");
    assert_int_equal(whole, 3);
    check_ok(rp_json_field_int(json, "n", 7, 7, &whole, err));
    assert_int_equal(whole, 7);
    check_fails(rp_json_field_number(json, "n", 8, 9, &number, err), RP_INVALID, "from 8 to 9");
    check_fails(rp_json_field_bool(json, "n", &flag, err), RP_INVALID, "true or false, not an int");
    check_fails(rp_json_field_string(json, "n", &text, NULL, err), RP_INVALID, "must be a string");
    check_ok(rp_json_field_string(json, "s", &text, NULL, err));
    assert_string_equal(text, "7");
    rp_json_free(&json);
}

TEST(loading_names_the_file) {
    const rp_path folder = scratch_create();
    rp_json *json;
    check_fails(rp_json_load(folder.text, "a", &json, &check_error), RP_NOT_FOUND, "/a: No such");
    scratch_write(&folder, "a", "[]", 2);
    check_fails(rp_json_load(folder.text, "a", &json, &check_error), RP_INVALID, "/a: it must");
    scratch_write(&folder, "a", "", 0);
    check_fails(rp_json_load(folder.text, "a", &json, &check_error), RP_INVALID, "/a: invalid");
    scratch_remove(&folder);
}

TEST(parsing_survives_a_failing_allocator) {
    int failures = 0;
    for (rp_status status = RP_NO_MEMORY; status == RP_NO_MEMORY; failures++) {
        rp_alloc_fail_after(failures);
        status = try_request("[\"\\ud83d\\ude00 and more text\", 99999999999999999999999]");
        rp_alloc_fail_after(-1);
        assert_true(status == RP_OK || status == RP_NO_MEMORY);
    }
    assert_true(failures > 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_escaped_surrogate_pair_is_read),
        cmocka_unit_test(a_lone_surrogate_becomes_the_replacement_character),
        cmocka_unit_test(a_nul_may_be_in_a_value_but_not_in_a_key),
        cmocka_unit_test(bad_utf8_is_refused_and_a_byte_order_mark_is_skipped),
        cmocka_unit_test(a_request_follows_the_grammar),
        cmocka_unit_test(only_a_file_may_hold_nan_or_infinity),
        cmocka_unit_test(integers_keep_64_bits_and_are_never_clamped),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(a_request_has_room_for_many_tokens_but_not_for_many_objects),
        cmocka_unit_test(members_keep_their_order_and_getters_do_not_coerce),
        cmocka_unit_test(checked_fields_name_the_key_and_keep_defaults),
        cmocka_unit_test(loading_names_the_file),
        cmocka_unit_test(parsing_survives_a_failing_allocator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

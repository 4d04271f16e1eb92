/* Stop strings count in the answer alone. */
#include "support/check.h"

#include <string.h>

#include "sample/reply_text.h"
#include "tokenizer/tokenizer.h"

/* Each character of ALPHABET is the token with its index. The last three are control tokens. */
static const char ALPHABET[] = "ab<>/\n nlysi{}|";
static const char DEFINITION[] =
    "{\"pre_tokenizer\":{\"type\":\"ByteLevel\"},"
    "\"added_tokens\":[{\"content\":\"{\",\"special\":true},{\"content\":\"}\",\"special\":true},"
    "{\"content\":\"|\",\"special\":true}],"
    "\"model\":{\"merges\":[],\"vocab\":{\"a\":0,\"b\":1,\"<\":2,\">\":3,\"/"
    "\":4,\"Ċ\":5,\"Ġ\":6,\"n\":7,\"l\":8,\"y\":9,\"s\":10,\"i\":11}}}";
static const rp_reasoning_marks SPELLED = {.open = {"<a>", -1}, .close = {"</a>", -1}};
static const rp_reasoning_marks OPENED = {{"<a>", -1}, {"</a>", -1}, .starts_open = true};
static const rp_reasoning_marks TAGGED = {{"<a>", -1}, {"</a>", -1}, .answer = {"<b>", -1}};
static const rp_reasoning_marks CONTROLS = {.open = {"{", 12}, .close = {"}", 13}};
static const rp_reasoning_marks MESSAGES = {{"{", 12}, {"}", 13}, .header_end = {"|", 14}};

/* `wanted` is the reply's text, followed by "!" if the stop string ended it. */
static void check(rp_reasoning_marks marks, const char *stop, const char *said,
                  const char *wanted) {
    rp_tokenizer *tokenizer;
    rp_reply_text *reply;
    check_ok(rp_tokenizer_parse(DEFINITION, strlen(DEFINITION), &tokenizer, &check_error));
    check_ok(rp_reply_text_create(tokenizer, &(rp_stop){stop, strlen(stop)}, 1, true, &reply,
                                  &check_error));
    rp_reply_text_skip_reasoning(reply, marks);
    rp_buffer text = {0};
    int stopped = -1;
    for (size_t i = 0; said[i] && stopped < 0; i++) {
        stopped = rp_reply_text_push(reply, (int32_t)(strchr(ALPHABET, said[i]) - ALPHABET), &text);
        if (stopped < 0) assert_int_equal(text.size + rp_reply_text_held(reply), i + 1);
    }
    if (stopped < 0) stopped = rp_reply_text_finish(reply, &text);
    if (stopped == 0) rp_buffer_byte(&text, '!');
    assert_string_equal(rp_buffer_string(&text), wanted);
    rp_buffer_free(&text);
    rp_reply_text_free(&reply);
    rp_tokenizer_free(&tokenizer);
}

TEST(a_stop_string_passes_over_the_reasoning) {
    check(SPELLED, "b", "<a>b</a>aba", "<a>b</a>a!");
    check(SPELLED, "b", "<a>b</b><</a>ab", "<a>b</b><</a>a!");
    check(SPELLED, "b", "<a>bb", "<a>bb");
    check(OPENED, "b", "b</a>ab", "b</a>a!");
    check(CONTROLS, "b", " {b</a>b}ab", " {b</a>b}a!");
}

TEST(the_markers_and_the_space_around_them_are_no_answer) {
    check(SPELLED, "\n", "\n<a>\nb\n</a>\n\nb\na", "\n<a>\nb\n</a>\n\nb!");
    check(SPELLED, "<", "<a>b</a>b<", "<a>b</a>b!");
    check(SPELLED, ">b", "<a>b</a>ba", "<a>b</a>ba");
    check(CONTROLS, "}", "{b}b}", "{b}b!");
}

TEST(the_tag_that_opens_an_answer_is_no_part_of_it) {
    check(TAGGED, "b", "<a>b</a>\n<b>aba", "<a>b</a>\n<b>a!");
    check(TAGGED, "<", "<a>b</a><b><b>", "<a>b</a><b>!");
    check(TAGGED, "b", "<a>b</a><ba", "<a>b</a><!");
    check(TAGGED, "b", "<a>b</a><b", "<a>b</a><!");
    check(TAGGED, "b", "<b>", "<!");
}

TEST(of_a_series_of_messages_only_the_bodies_of_answers_count) {
    check(MESSAGES, "a", "{analysis|ab}a{nail|ba", "{analysis|ab}a{nail|b!");
    check(MESSAGES, "b", "{analysis|b}{analysis a|b", "{analysis|b}{analysis a|b");
    check(MESSAGES, "b", "{a analysis|ab", "{a analysis|a!");
    check(MESSAGES, "ab", "{n|a}{n|ba", "{n|a}{n|ba");
    check(MESSAGES, "b", "ab", "a!");
}

TEST(a_reply_without_reasoning_is_all_answer) {
    check(SPELLED, "b", "a<a>b", "a<a>!");
    check(SPELLED, "b", "<<a>b", "<<a>!");
    check(SPELLED, "\n", " \n<ab", " !");
    check(SPELLED, "a", " <a", " <!");
    check(SPELLED, "ab", " <a", " <a");
    check(CONTROLS, "b", "<a>b", "<a>!");
    check((rp_reasoning_marks){0}, "b", "<a>b", "<a>!");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stop_string_passes_over_the_reasoning),
        cmocka_unit_test(the_markers_and_the_space_around_them_are_no_answer),
        cmocka_unit_test(the_tag_that_opens_an_answer_is_no_part_of_it),
        cmocka_unit_test(of_a_series_of_messages_only_the_bodies_of_answers_count),
        cmocka_unit_test(a_reply_without_reasoning_is_all_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

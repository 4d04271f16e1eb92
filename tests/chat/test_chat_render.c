/* What driver_chat cannot show: failing allocations, threads, and rp_prompt_message_at. */
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "chat/message_json.h"
#include "chat/prune.h"
#include "support/check.h"

static const char tokenizer_json[] =
    "{\"added_tokens\": [{\"id\": 3, \"content\": \"<e>\", \"special\": true, \"normalized\": "
    "false}],"
    " \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
    " \"decoder\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\","
    " \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2, \"<e>\": 3}, \"merges\": [\"a b\"]}}";
static const char template_source[] =
    "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{{ c.function.arguments.k }}"
    "{% endfor %}<e>{% endfor %}";
static const char messages_json[] =
    "[{\"role\": \"user\", \"content\": [\"aab\"]}, {\"role\": \"user\"}, {\"role\": \"assistant\","
    " \"tool_calls\": [{\"function\": {\"name\": \"f\", \"arguments\": \"{\\\"k\\\": "
    "\\\"b\\\"}\"}}]}]";
static const int32_t expected[] = {0, 2, 3, 3, 1, 3};

static rp_path folder;
static rp_tokenizer *tokenizer;
static rp_json *json;
static rp_message_list messages;

static int set_up(void **state) {
    (void)state;
    folder = scratch_create();
    scratch_write(&folder, "tokenizer.json", tokenizer_json, strlen(tokenizer_json));
    scratch_write(&folder, "chat_template.jinja", template_source, strlen(template_source));
    check_ok(rp_tokenizer_open(folder.text, &tokenizer, &check_error));
    check_ok(
        rp_json_parse(messages_json, strlen(messages_json), RP_JSON_REQUEST, &json, &check_error));
    check_ok(rp_messages_read(json, &messages, &check_error));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    rp_messages_free(&messages);
    rp_json_free(&json);
    rp_tokenizer_free(&tokenizer);
    scratch_remove(&folder);
    return 0;
}

static rp_status render(const rp_chat *chat, rp_prompt *out) {
    return rp_chat_render(chat, &(rp_conversation){.messages = &messages}, out, NULL);
}

static bool is_expected(const rp_prompt *prompt) {
    return prompt->tokens.count == RP_COUNT(expected) &&
           memcmp(prompt->tokens.ids, expected, sizeof expected) == 0;
}

TEST(markup_counts_towards_the_next_message_with_text) {
    static const int32_t owners[] = {0, 0, 2, 2, 2, 2, 2};
    rp_chat *chat;
    rp_prompt prompt = {0};
    check_ok(rp_chat_open(folder.text, tokenizer, &chat, &check_error));
    check_ok(render(chat, &prompt));
    for (size_t i = 0; i < RP_COUNT(owners); i++) {
        assert_int_equal(rp_prompt_message_at(&prompt, (int32_t)i), owners[i]);
    }
    rp_prompt_free(&prompt);
    rp_chat_free(&chat);
}

TEST(any_allocation_may_fail) {
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status != RP_OK; successes++) {
        rp_chat *chat;
        rp_prompt prompt = {0};
        rp_alloc_fail_after(successes);
        status = rp_chat_open(folder.text, tokenizer, &chat, NULL);
        if (status == RP_OK) status = render(chat, &prompt);
        rp_alloc_fail_after(-1);
        assert_true(status == RP_OK ? is_expected(&prompt) : status == RP_NO_MEMORY);
        rp_prompt_free(&prompt);
        rp_chat_free(&chat);
    }
}

TEST(any_allocation_may_fail_while_messages_are_read) {
    static const char text[] = "[{\"role\": \"system\"}, {\"role\": \"user\", \"content\": [\"a\","
                               " {\"type\": \"input_audio\", \"input_audio\": \"AA\"}]}]";
    rp_json *with_file;
    rp_message_list list = {0};
    check_ok(rp_json_parse(text, strlen(text), RP_JSON_REQUEST, &with_file, &check_error));
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status == RP_NO_MEMORY; successes++) {
        rp_messages_free(&list);
        rp_alloc_fail_after(successes);
        status = rp_messages_read(with_file, &list, NULL);
        rp_alloc_fail_after(-1);
    }
    assert_int_equal(status, RP_OK);
    assert_int_equal(rp_messages_part(&list, 1, 1)->file, 0);
    assert_string_equal(rp_message_file_path(&list.files[0]).text, "messages[1].content[1]");
    rp_messages_free(&list);
    rp_json_free(&with_file);
}

TEST(any_allocation_may_fail_while_pruning) {
    const rp_conversation conversation = {.messages = &messages};
    rp_chat *chat;
    check_ok(rp_chat_open(folder.text, tokenizer, &chat, &check_error));
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status != RP_OK; successes++) {
        rp_prompt prompt = {0};
        rp_alloc_fail_after(successes);
        status = rp_chat_render_pruned(chat, &conversation, 4, 1, &prompt, NULL);
        rp_alloc_fail_after(-1);
        assert_true(status == RP_OK ? prompt.tokens.count == 3 && rp_cut_count(prompt.cut) == 1
                                    : status == RP_NO_MEMORY);
        rp_prompt_free(&prompt);
    }
    rp_chat_free(&chat);
}

/* Returns the chat if every rendering was right. */
static void *render_often(void *chat) {
    bool right = true;
    for (int i = 0; i < 200 && right; i++) {
        rp_prompt prompt = {0};
        right = render(chat, &prompt) == RP_OK && is_expected(&prompt);
        rp_prompt_free(&prompt);
    }
    return right ? chat : NULL;
}

TEST(threads_share_a_chat) {
    rp_chat *chat;
    pthread_t threads[4];
    check_ok(rp_chat_open(folder.text, tokenizer, &chat, &check_error));
    for (size_t i = 0; i < RP_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, render_often, chat), 0);
    }
    for (size_t i = 0; i < RP_COUNT(threads); i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    rp_chat_free(&chat);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(markup_counts_towards_the_next_message_with_text),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_may_fail_while_pruning),
        cmocka_unit_test(any_allocation_may_fail_while_messages_are_read),
        cmocka_unit_test(threads_share_a_chat),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

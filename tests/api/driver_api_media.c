/* Prompts with pictures and recordings. The model's folder, a SmolVLM's, also has the files a.png,
 * b.png and c.wav, and a Whisper in speech/. */
#include <string.h>

#include "api/rig.h"
#include "base/buffer.h"

enum { N_REPLY = 8 };

static reprise_engine *engine;
static rp_path speech;

/* A user's turn with one file, after those that `chat` has. */
static const char *add_turn(rp_buffer *chat, const char *name) {
    rp_path path;
    rp_map file;
    char *url;
    check_ok(rp_path_join(&path, folder, name, &check_error));
    check_ok(rp_map_open(path.text, &file, &check_error));
    succeeds(reprise_data_url(file.data, file.size, &url));
    const bool is_first = chat->size == 0;
    if (!is_first) rp_buffer_truncate(chat, chat->size - 1);
    rp_buffer_printf(
        chat,
        "%s{\"role\": \"user\", \"content\": [{\"type\": \"image_url\", \"image_url\": "
        "{\"url\": \"%s\"}}, {\"type\": \"text\", \"text\": \"Well?\"}]}]",
        is_first ? "[" : ",{\"role\": \"assistant\", \"content\": \"Yes\"},", url);
    reprise_free(url);
    rp_map_close(&file);
    return chat->data;
}

static reprise_prompt *prompt_with(const char *name) {
    rp_buffer chat = {0};
    reprise_prompt *prompt;
    succeeds(reprise_prompt_create(engine, add_turn(&chat, name), NULL, &prompt));
    rp_buffer_free(&chat);
    return prompt;
}

typedef struct {
    int32_t tokens[N_REPLY];
    reprise_report report;
} reply;

static bool keep_token(void *user, const reprise_piece *piece) {
    if (piece->token >= 0) ((reply *)user)->tokens[piece->index] = piece->token;
    return true;
}

static const reprise_sampling GREEDY = {.size = sizeof GREEDY, .repetition_penalty = 1, .top_p = 1};
static const reprise_generate_options BRIEF = {
    .size = sizeof BRIEF, .sampling = &GREEDY, .max_tokens = N_REPLY, .ignore_end = 1};

static reply answer(reprise_engine *by, const reprise_prompt *prompt) {
    reply made = {.report.size = sizeof made.report};
    succeeds(reprise_generate_from(by, prompt, &BRIEF, keep_token, &made, &made.report));
    return made;
}

static bool say_the_same(reply a, reply b) {
    return memcmp(a.tokens, b.tokens, sizeof a.tokens) == 0;
}

TEST(a_prompt_serves_again_and_on_any_engine_of_its_model) {
    reprise_prompt *a = prompt_with("a.png"), *b = prompt_with("b.png");
    const size_t count = reprise_prompt_n_tokens(a);
    assert_true(count > 5 * 16 && count == reprise_prompt_n_tokens(b));
    const reply first = answer(engine, a), other = answer(engine, b), again = answer(engine, a);
    assert_int_equal(first.report.computed_tokens, count);
    assert_true(other.report.prefix_tokens < 16 && !say_the_same(first, other));
    assert_true(again.report.computed_tokens == 1 && say_the_same(first, again));

    reprise_engine *second;
    succeeds(reprise_engine_create(model, NULL, &second));
    assert_true(say_the_same(other, answer(second, b)));
    reprise_engine_free(second);
    reprise_prompt_free(a);
    reprise_prompt_free(b);
}

TEST(pruning_keeps_the_media_of_the_last_turn) {
    rp_buffer chat = {0};
    add_turn(&chat, "a.png");
    add_turn(&chat, "b.png");
    reprise_prompt *alone = prompt_with("b.png"), *pruned;
    reprise_chat_options options;
    succeeds(reprise_chat_options_defaults(&options, sizeof options));
    options.context_size = 160;
    succeeds(reprise_prompt_create(engine, chat.data, &options, &pruned));
    assert_int_equal(reprise_prompt_n_pruned(pruned), 2);
    assert_int_equal(reprise_prompt_n_tokens(pruned), reprise_prompt_n_tokens(alone));
    assert_true(say_the_same(answer(engine, pruned), answer(engine, alone)));
    reprise_prompt_free(pruned);
    options.context_size = 64;
    fails(reprise_prompt_create(engine, chat.data, &options, &pruned), REPRISE_TOO_LONG, "64");
    assert_null(pruned);
    reprise_prompt_free(alone);
    rp_buffer_free(&chat);
}

TEST(no_document_is_dropped_unannounced) {
    rp_buffer chat = {0};
    rp_buffer_text(&chat,
                   "[{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"keep\": true, "
                   "\"text\": \"");
    for (int i = 0; i < 50; i++) rp_buffer_text(&chat, "He rode on. ");
    rp_buffer_text(&chat, "\"}]}, {\"role\": \"assistant\", \"content\": \"Yes\"},"
                          "{\"role\": \"user\", \"content\": \"Why?\"}]");
    reprise_chat_options options;
    succeeds(reprise_chat_options_defaults(&options, sizeof options));
    reprise_prompt *prompt;
    succeeds(reprise_prompt_create(engine, chat.data, &options, &prompt));
    assert_int_equal(reprise_prompt_n_pruned_documents(prompt), 0);
    reprise_prompt_free(prompt);

    options.context_size = 80;
    succeeds(reprise_prompt_create(engine, chat.data, &options, &prompt));
    assert_int_equal(reprise_prompt_n_pruned_documents(prompt), 1);
    reprise_prompt_free(prompt);
    int32_t *tokens;
    size_t count;
    fails(reprise_chat_render(model, chat.data, &options, &tokens, &count, NULL), REPRISE_TOO_LONG,
          "documents do not all fit");
    assert_true(!tokens && reprise_prompt_n_pruned_documents(NULL) == 0);
    rp_buffer_free(&chat);
}

TEST(a_chat_without_media_has_the_tokens_that_rendering_gives) {
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"Hello\"}]";
    reprise_prompt *prompt;
    int32_t *tokens;
    size_t count;
    reply want = {0};
    succeeds(reprise_prompt_create(engine, chat, NULL, &prompt));
    succeeds(reprise_chat_render(model, chat, NULL, &tokens, &count, NULL));
    succeeds(reprise_generate(engine, tokens, count, &BRIEF, keep_token, &want, NULL));
    assert_int_equal(reprise_prompt_n_tokens(prompt), count);
    assert_true(say_the_same(answer(engine, prompt), want));
    reprise_free(tokens);
    reprise_prompt_free(prompt);
}

TEST(a_recording_needs_a_speech_model_and_its_prompt_outlives_that) {
    rp_buffer chat = {0};
    reprise_engine *listener;
    reprise_prompt *prompt;
    fails(reprise_prompt_create(engine, add_turn(&chat, "c.wav"), NULL, &prompt),
          REPRISE_UNSUPPORTED, "cannot hear. Give the engine a 'speech_model'");
    reprise_engine_options options = {.size = sizeof options, .speech_model = folder};
    fails(reprise_engine_create(model, &options, &listener), REPRISE_UNSUPPORTED, "'speech_model'");
    options.speech_model = speech.text;
    succeeds(reprise_engine_create(model, &options, &listener));
    succeeds(reprise_prompt_create(listener, chat.data, NULL, &prompt));
    const reply first = answer(listener, prompt);
    reprise_engine_free(listener);
    assert_true(say_the_same(first, answer(engine, prompt)));
    reprise_prompt_free(prompt);
    rp_buffer_free(&chat);
}

TEST(bad_calls_are_refused) {
    rp_buffer chat = {0}, no_picture = {0};
    reprise_prompt *prompt;
    int32_t *tokens;
    size_t count;
    char *url;
    fails(reprise_chat_render(model, add_turn(&chat, "a.png"), NULL, &tokens, &count, NULL),
          REPRISE_UNSUPPORTED, "use reprise_prompt_create");
    fails(reprise_prompt_create(engine, add_turn(&no_picture, "config.json"), NULL, &prompt),
          REPRISE_UNSUPPORTED, "the file is not a picture");
    invalid(reprise_prompt_create(NULL, chat.data, NULL, &prompt), "NULL");
    invalid(reprise_prompt_create(engine, chat.data, NULL, NULL), "NULL");
    invalid(reprise_generate_from(engine, NULL, NULL, NULL, NULL, NULL), "NULL");
    invalid(reprise_data_url("", 0, &url), "empty");
    invalid(reprise_data_url("", SIZE_MAX, &url), "shorter");
    assert_true(reprise_prompt_n_tokens(NULL) == 0 && reprise_prompt_n_pruned(NULL) == 0);

    reprise_model *twin;
    reprise_engine *small;
    succeeds(reprise_model_load(folder, NULL, &twin));
    const reprise_engine_options options = {.size = sizeof options, .context_size = 80};
    succeeds(reprise_engine_create(twin, &options, &small));
    fails(reprise_prompt_create(small, chat.data, NULL, &prompt), REPRISE_TOO_LONG, "80");
    prompt = prompt_with("a.png");
    invalid(reprise_generate_from(small, prompt, NULL, NULL, NULL, NULL), "another model");
    reprise_prompt_free(prompt);
    reprise_engine_free(small);
    reprise_model_free(twin);
    rp_buffer_free(&chat);
    rp_buffer_free(&no_picture);
}

TEST(any_allocation_may_fail) {
    rp_buffer chat = {0};
    char *url;
    reprise_engine *own;
    reprise_prompt *prompt;
    starve(reprise_data_url("abc", 3, &url));
    assert_string_equal(strchr(url, ','), ",YWJj");
    add_turn(&chat, "a.png");
    const reprise_engine_options options = {.size = sizeof options, .speech_model = speech.text};
    starve(reprise_engine_create(model, &options, &own));
    starve(reprise_prompt_create(own, chat.data, NULL, &prompt));
    starve(reprise_generate_from(own, prompt, &BRIEF, NULL, NULL, NULL));
    assert_true(say_the_same(answer(own, prompt), answer(engine, prompt)));
    reprise_engine_free(own);
    reprise_prompt_free(prompt);
    reprise_free(url);
    rp_buffer_free(&chat);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_serves_again_and_on_any_engine_of_its_model),
        cmocka_unit_test(pruning_keeps_the_media_of_the_last_turn),
        cmocka_unit_test(no_document_is_dropped_unannounced),
        cmocka_unit_test(a_chat_without_media_has_the_tokens_that_rendering_gives),
        cmocka_unit_test(a_recording_needs_a_speech_model_and_its_prompt_outlives_that),
        cmocka_unit_test(bad_calls_are_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    const bool is_ready = rig_open(argc, argv) &&
                          rp_path_join(&speech, folder, "speech", NULL) == RP_OK &&
                          reprise_engine_create(model, NULL, &engine) == REPRISE_OK;
    const int failed = is_ready ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
    reprise_engine_free(engine);
    reprise_model_free(model);
    return failed;
}

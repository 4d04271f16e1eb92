/* Text, chats, and replies through the engine. */
#include <pthread.h>
#include <string.h>

#include "api/rig.h"
#include "base/buffer.h"

enum { LENGTH = 24 };

typedef struct {
    int32_t tokens[LENGTH], count, stop_after;
    char text[1024];
    size_t text_size;
    reprise_status status;
    reprise_report report;
} reply;

static bool collect(void *user, const reprise_piece *piece) {
    reply *r = user;
    if (piece->token >= 0) r->tokens[r->count++] = piece->token;
    memcpy(r->text + r->text_size, piece->text, piece->text_size + 1);
    r->text_size += piece->text_size;
    return piece->index + 1 != r->stop_after;
}

static reprise_generate_options fixed_length(void) {
    reprise_generate_options options;
    reprise_generate_options_defaults(&options, sizeof options);
    options.max_tokens = LENGTH;
    options.ignore_end = 1;
    return options;
}

static reply generate(reprise_engine *engine, const int32_t *prompt, size_t n_prompt,
                      reprise_generate_options options, int32_t stop_after) {
    reply r = {.stop_after = stop_after, .report.size = sizeof r.report};
    r.status = reprise_generate(engine, prompt, n_prompt, &options, collect, &r, &r.report);
    return r;
}

static reprise_engine *new_engine(void) {
    reprise_engine *engine;
    succeeds(reprise_engine_create(model, NULL, &engine));
    return engine;
}

static void check_cache(reply r, int32_t prefix, int32_t shifted, int32_t computed) {
    succeeds(r.status);
    assert_int_equal(r.report.prefix_tokens, prefix);
    assert_int_equal(r.report.shifted_tokens, shifted);
    assert_int_equal(r.report.computed_tokens, computed);
}

static void check_text(const int32_t *tokens, size_t count, uint32_t flags, const char *want) {
    char *text;
    size_t size;
    succeeds(reprise_detokenize(model, tokens, count, flags, &text, &size));
    assert_string_equal(text, want);
    assert_int_equal(size, strlen(want));
    reprise_free(text);
}

TEST(control_tokens_are_read_and_written_only_on_request) {
    const char *text = "añ<|im_end|>";
    for (uint32_t flags = 0; flags <= REPRISE_TEXT_CONTROL; flags++) {
        int32_t *tokens;
        size_t count;
        succeeds(reprise_tokenize(model, text, strlen(text), flags, &tokens, &count));
        assert_int_equal(reprise_model_is_end_token(model, tokens[count - 1]), flags);
        check_text(tokens, count, REPRISE_TEXT_CONTROL, text);
        check_text(tokens, count, 0, flags ? "añ" : text);
        reprise_free(tokens);
    }
    check_text(NULL, 0, 0, "");
}

TEST(a_chat_is_rendered_whole_or_pruned_to_fit) {
    rp_buffer chat = {0};
    rp_buffer_text(&chat, "[{\"role\": \"system\", \"content\": \"Be brief.\"},");
    for (int i = 0; i < 20; i++) {
        rp_buffer_text(&chat, "{\"role\": \"user\", \"content\": \"And then?\"},"
                              "{\"role\": \"assistant\", \"content\": \"He rode on.\"},");
    }
    rp_buffer_text(&chat, "{\"role\": \"user\", \"content\": \"Why?\"}]");
    int32_t *tokens;
    size_t count, n_pruned;
    succeeds(reprise_chat_render(model, chat.data, NULL, &tokens, &count, &n_pruned));
    assert_true(count > 400 && n_pruned == 0);
    reprise_free(tokens);

    reprise_chat_options options;
    succeeds(reprise_chat_options_defaults(&options, sizeof options));
    options.context_size = 50;
    options.max_tokens = 5;
    succeeds(reprise_chat_render(model, chat.data, &options, &tokens, &count, &n_pruned));
    assert_int_equal(n_pruned, 40);
    check_text(tokens, count, 0, "system\nBe brief.\nuser\nWhy?\nassistant\n");
    reprise_free(tokens);
    options.context_size = 10;
    fails(reprise_chat_render(model, chat.data, &options, &tokens, &count, NULL), REPRISE_TOO_LONG,
          "context");
    assert_null(tokens);
    rp_buffer_free(&chat);
}

TEST(a_sampler_over_a_context_draws_what_the_engine_draws) {
    const reprise_bias bias[] = {{7, 3}, {ids[0], -2}};
    reprise_sampling sampling;
    succeeds(reprise_sampling_defaults(model, &sampling, sizeof sampling));
    sampling.bias = bias;
    sampling.n_bias = RP_COUNT(bias);
    sampling.repetition_penalty = 1.3F;
    sampling.top_p = 0.9F;
    sampling.seed = 11;
    reprise_generate_options options = fixed_length();
    options.sampling = &sampling;
    reprise_engine *engine = new_engine();
    const reply want = generate(engine, ids, 90, options, 0);
    assert_int_equal(want.report.finish, REPRISE_FINISH_LENGTH);
    assert_memory_not_equal(generate(engine, ids, 90, fixed_length(), 0).tokens, want.tokens,
                            sizeof want.tokens);

    reprise_context *context = new_context(128, 1);
    reprise_sampler *sampler;
    succeeds(reprise_sampler_create(model, &sampling, ids, 90, &sampler));
    row logits = feed(context, 0, ids, 90);
    for (int32_t i = 0, token; i < LENGTH; i++) {
        succeeds(reprise_sample(sampler, logits.values, &token));
        assert_int_equal(token, want.tokens[i]);
        logits = feed(context, 0, &token, 1);
    }
    reprise_sampler_free(sampler);
    reprise_context_free(context);
    reprise_engine_free(engine);
}

TEST(the_report_tells_how_the_prompt_was_reused) {
    reprise_engine *engine = new_engine();
    reprise_generate_options options = fixed_length();
    const reply first = generate(engine, ids, 9, options, 0);
    const reply again = generate(engine, ids, 9, options, 0);
    check_cache(first, 0, 0, 9);
    check_cache(again, 8, 0, 1);
    assert_memory_equal(again.tokens, first.tokens, sizeof first.tokens);
    options.reuse = REPRISE_REUSE_OFF;
    check_cache(generate(engine, ids, 9, options, 0), 0, 0, 9);

    const int32_t edited[] = {ids[0], ids[1], ids[2], ids[6], ids[7], ids[8], 3, 4, 5};
    options.reuse = REPRISE_REUSE_SHIFT;
    options.least_run = 1;
    const reply stopped = generate(engine, edited, 9, options, 2);
    check_cache(stopped, 3, 3, 3);
    assert_int_equal(stopped.report.finish, REPRISE_FINISH_CALLBACK);
    assert_true(stopped.count == 2 && stopped.report.n_tokens == 2);
    check_cache(generate(engine, edited, 9, fixed_length(), 0), 3, 0, 6);
    reprise_engine_free(engine);
}

TEST(drafts_and_evictions_are_reported) {
    int32_t prompt[400];
    for (size_t i = 0; i < RP_COUNT(prompt); i++) prompt[i] = ids[i % 90];
    reprise_sampling sampling;
    succeeds(reprise_sampling_defaults(model, &sampling, sizeof sampling));
    sampling.bias = &(reprise_bias){100, 100};
    sampling.n_bias = 1;
    reprise_generate_options options = fixed_length();
    options.sampling = &sampling;
    reprise_engine *engine = new_engine();
    reprise_report report = generate(engine, prompt, 400, options, 0).report;
    assert_true(report.accepted_drafts > 10 && report.evicted_tokens == 0);
    options.draft_tokens = 0;
    options.kv_budget = 256;
    report = generate(engine, prompt, 400, options, 2).report;
    assert_true(report.accepted_drafts == 0 && report.evicted_tokens == 192);
    assert_int_equal(report.computed_tokens, 8);
    options.kv_budget = 255;
    fails(generate(engine, prompt, 400, options, 0).status, REPRISE_INVALID, "at least 256");
    reprise_engine_free(engine);
}

TEST(a_draft_model_changes_no_token) {
    reprise_engine *engine = new_engine();
    const reply want = generate(engine, ids, 20, fixed_length(), 0);
    reprise_engine_free(engine);
    reprise_engine_options options = {.size = sizeof options, .draft_model = folder};
    starve(reprise_engine_create(model, &options, &engine));
    const reply got = generate(engine, ids, 20, fixed_length(), 0);
    assert_memory_equal(got.tokens, want.tokens, sizeof want.tokens);
    reprise_engine_free(engine);
    options.cache_bytes = 1 << 18;
    invalid(reprise_engine_create(model, &options, &engine), "with this draft model");
}

TEST(text_is_held_back_while_it_may_become_a_stop_string) {
    int32_t *letter;
    size_t count;
    succeeds(reprise_tokenize(model, "x", 1, 0, &letter, &count));
    reprise_sampling sampling;
    succeeds(reprise_sampling_defaults(model, &sampling, sizeof sampling));
    sampling.bias = &(reprise_bias){*letter, 100};
    sampling.n_bias = 1;
    reprise_generate_options options = fixed_length();
    options.sampling = &sampling;
    options.stops = (const char *[]){"y", "xxxx"};
    options.n_stops = 2;
    reprise_engine *engine = new_engine();
    const reply ended = generate(engine, ids, 5, options, 0);
    assert_true(ended.report.finish == REPRISE_FINISH_STOP_STRING && ended.report.stop == 1);
    assert_true(ended.count == 4 && ended.text_size == 0);
    options.max_tokens = 3;
    assert_string_equal(generate(engine, ids, 5, options, 0).text, "xxx");

    sampling.bias = &(reprise_bias){2, 100};
    options.ignore_end = 0;
    const reply silent = generate(engine, ids, 5, options, 0);
    assert_true(silent.count == 1 && silent.report.finish == REPRISE_FINISH_END_TOKEN);
    reprise_engine_free(engine);
    reprise_free(letter);
}

typedef struct {
    pthread_t thread;
    reprise_engine *engine;
    size_t n_prompt;
    reply reply;
} caller;

static void *call(void *argument) {
    caller *c = argument;
    c->reply = generate(c->engine, ids, c->n_prompt, fixed_length(), LENGTH - 1);
    return NULL;
}

TEST(threads_share_an_engine) {
    reprise_engine *engine = new_engine();
    caller callers[4];
    for (size_t i = 0; i < RP_COUNT(callers); i++) {
        callers[i] = (caller){.engine = engine, .n_prompt = 60 + 20 * i};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call, &callers[i]), 0);
    }
    reprise_generate_options alone = fixed_length();
    alone.reuse = REPRISE_REUSE_OFF;
    for (caller *c = callers; c < callers + RP_COUNT(callers); c++) {
        pthread_join(c->thread, NULL);
        const reply want = generate(engine, ids, c->n_prompt, alone, LENGTH - 1);
        assert_int_equal(c->reply.count, LENGTH - 1);
        assert_memory_equal(c->reply.tokens, want.tokens, sizeof want.tokens);
    }
    reprise_engine_free(engine);
}

TEST(a_folder_carries_the_cache_to_the_next_engine) {
    const rp_path pages = scratch_create();
    reprise_engine_options options = {.size = sizeof options, .cache_dir = pages.text};
    reprise_engine *engine;
    reply replies[2];
    for (int32_t i = 0; i < 2; i++) {
        succeeds(reprise_engine_create(model, &options, &engine));
        replies[i] = generate(engine, ids, 200, fixed_length(), 0);
        check_cache(replies[i], i * 192, 0, 200 - i * 192);
        reprise_engine_free(engine);
    }
    assert_memory_equal(replies[0].tokens, replies[1].tokens, sizeof replies[0].tokens);
    options.cache_dir = "";
    invalid(reprise_engine_create(model, &options, &engine), "'cache_dir'");
    scratch_remove(&pages);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_tokens_are_read_and_written_only_on_request),
        cmocka_unit_test(a_chat_is_rendered_whole_or_pruned_to_fit),
        cmocka_unit_test(a_sampler_over_a_context_draws_what_the_engine_draws),
        cmocka_unit_test(the_report_tells_how_the_prompt_was_reused),
        cmocka_unit_test(drafts_and_evictions_are_reported),
        cmocka_unit_test(a_draft_model_changes_no_token),
        cmocka_unit_test(text_is_held_back_while_it_may_become_a_stop_string),
        cmocka_unit_test(threads_share_an_engine),
        cmocka_unit_test(a_folder_carries_the_cache_to_the_next_engine),
    };
    const int failed = rig_open(argc, argv) ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
    reprise_model_free(model);
    return failed;
}

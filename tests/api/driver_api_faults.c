/* Bad arguments, structs of other sizes, and failing allocations. */
#include <math.h>
#include <string.h>

#include "api/rig.h"

static const char CHAT[] = "[{\"role\": \"user\", \"content\": \"Hello\"}]";

TEST(bad_models_and_texts_are_refused) {
    reprise_model *other = model;
    invalid(reprise_model_load(NULL, NULL, &other), "'path'");
    assert_null(other);
    invalid(reprise_model_load(folder, NULL, NULL), "'model'");
    invalid(reprise_model_load("", NULL, &other), "empty");
    fails(reprise_model_load("no-such-folder", NULL, &other), REPRISE_NOT_FOUND, "no-such-folder");
    const reprise_model_options options = {.size = sizeof options, .kv_format = 2};
    invalid(reprise_model_load(folder, &options, &other), "'kv_format'");
    assert_int_equal(reprise_model_vocabulary_size(NULL), 0);
    assert_false(reprise_model_is_end_token(model, -1));

    int32_t *tokens;
    size_t count;
    char *text;
    invalid(reprise_tokenize(NULL, "a", 1, 0, &tokens, &count), "NULL");
    invalid(reprise_tokenize(model, NULL, 1, 0, &tokens, &count), "NULL");
    invalid(reprise_tokenize(model, "a", 1, 0, NULL, &count), "NULL");
    invalid(reprise_tokenize(model, "a", 1, 4, &tokens, &count), "'flags'");
    invalid(reprise_tokenize(model, "a", SIZE_MAX, 0, &tokens, &count), "shorter");
    invalid(reprise_tokenize(model, "a\xC3(", 3, 0, &tokens, &count), "UTF-8 at byte 1");
    invalid(reprise_detokenize(model, NULL, 1, 0, &text, NULL), "NULL");
    invalid(reprise_detokenize(model, (int32_t[]){3, VOCABULARY}, 2, 0, &text, NULL), "tokens[1]");
    static const char *const chats[] = {NULL, "", "{}", "[{\"role\": 1}]", "[\"\xFF\"]"};
    for (size_t i = 0; i < RP_COUNT(chats); i++) {
        invalid(reprise_chat_render(model, chats[i], NULL, &tokens, &count, NULL), "'messages");
    }
}

TEST(bad_batches_and_edits_change_nothing) {
    reprise_context *context = new_context(256, 2);
    const row want = feed(context, 1, ids, 21);
    succeeds(reprise_seq_remove(context, 1, 1, -1));
    feed(context, 0, ids, 20);
    const reprise_batch_item bad[] = {
        {2, ids, 1, 1},  {-1, ids, 1, 1},       {0, ids, 1, 1},
        {1, NULL, 1, 1}, {1, ids, 0, 0},        {1, (int32_t[]){-1}, 1, 1},
        {1, ids, 1, 2},  {1, ids, SIZE_MAX, 0}, {1, (int32_t[]){VOCABULARY}, 1, 1}};
    for (size_t i = 0; i < RP_COUNT(bad); i++) {
        const reprise_batch_item items[] = {{0, ids, 3, 1}, bad[i]};
        invalid(reprise_decode(context, items, 2), "items[1]");
    }
    invalid(reprise_decode(context, NULL, 1), "NULL");
    invalid(reprise_decode(NULL, bad, 1), "NULL");
    invalid(reprise_seq_remove(context, 2, -1, -1), "'seq'");
    invalid(reprise_seq_remove(context, -1, 5, 4), "ends before");
    invalid(reprise_seq_remove(NULL, -1, -1, -1), "NULL");
    invalid(reprise_seq_copy(context, -1, 1, 1, -1), "'from'");
    invalid(reprise_seq_copy(context, 0, 2, 1, -1), "'to'");
    invalid(reprise_seq_copy(context, 0, 1, -1, -1), "position 0 is occupied");
    invalid(reprise_seq_keep(context, -1), "'seq'");
    invalid(reprise_seq_shift(context, -1, -1, -1, 1), "'seq'");
    invalid(reprise_seq_shift(context, 0, 10, -1, -1), "position 9 is occupied");
    invalid(reprise_kv_clear(NULL), "NULL");
    assert_int_equal(reprise_seq_pos_min(context, 2), -2);
    assert_int_equal(reprise_seq_pos_max(NULL, 0), -2);
    assert_null(reprise_logits(NULL, 0));
    assert_int_equal(reprise_seq_pos_max(context, 1), 0);
    assert_true(same_bits(feed(context, 0, ids + 20, 1), want));
    reprise_context_free(context);
}

TEST(bad_requests_are_refused) {
    reprise_engine *engine;
    reprise_engine_options small = {.size = sizeof small, .cache_bytes = 1};
    invalid(reprise_engine_create(model, &small, &engine), "too small");
    small = (reprise_engine_options){.size = sizeof small, .context_size = 100};
    succeeds(reprise_engine_create(model, &small, &engine));
    assert_int_equal(reprise_engine_context_size(engine), 100);
    fails(reprise_generate(engine, ids, 101, NULL, NULL, NULL, NULL), REPRISE_TOO_LONG, "100");
    invalid(reprise_generate(engine, ids, 0, NULL, NULL, NULL, NULL), "no tokens");
    invalid(reprise_generate(engine, NULL, 1, NULL, NULL, NULL, NULL), "NULL");
    invalid(reprise_generate(NULL, ids, 1, NULL, NULL, NULL, NULL), "NULL");
    invalid(reprise_generate(engine, ids, 1, NULL, NULL, NULL, &(reprise_report){0}), "sizeof");
    reprise_generate_options o = {.size = sizeof o, .reuse = 3};
    invalid(reprise_generate(engine, ids, 1, &o, NULL, NULL, NULL), "'reuse'");
    static const char *const stops[] = {NULL, "", "\xE2\x82"};
    for (size_t i = 0; i < RP_COUNT(stops); i++) {
        o = (reprise_generate_options){.size = sizeof o, .stops = &stops[i], .n_stops = 1};
        invalid(reprise_generate(engine, ids, 1, &o, NULL, NULL, NULL), "'stops[0]'");
    }

    reprise_sampling s;
    reprise_bias bias;
    reprise_sampler *sampler;
    float *const numbers[] = {&s.temperature,
                              &s.top_p,
                              &s.min_p,
                              &bias.value,
                              &s.presence_penalty,
                              &s.repetition_penalty,
                              &s.frequency_penalty};
    o = (reprise_generate_options){.size = sizeof o, .sampling = &s};
    for (size_t i = 0; i < 2 * RP_COUNT(numbers); i++) {
        succeeds(reprise_sampling_defaults(model, &s, sizeof s));
        bias = (reprise_bias){5, -INFINITY};
        s.bias = &bias;
        s.n_bias = 1;
        *numbers[i / 2] = i % 2 ? NAN : INFINITY;
        invalid(reprise_generate(engine, ids, 1, &o, NULL, NULL, NULL), "must be from");
        invalid(reprise_sampler_create(model, &s, NULL, 0, &sampler), "must be from");
    }
    invalid(reprise_sample(NULL, &s.top_p, &bias.token), "NULL");
    reprise_engine_free(engine);
}

TEST(a_later_headers_struct_works_until_it_sets_a_new_field) {
    struct {
        reprise_context_options known;
        uint64_t added;
    } later;
    memset(&later, 0xFF, sizeof later);
    succeeds(reprise_context_options_defaults(&later.known, sizeof later));
    assert_true(later.known.size == sizeof later && later.added == 0);
    reprise_context *context;
    succeeds(reprise_context_create(model, &later.known, &context));
    reprise_context_free(context);
    later.added = 1;
    fails(reprise_context_create(model, &later.known, &context), REPRISE_UNSUPPORTED, "lacks");

    static const size_t sizes[] = {0, sizeof(size_t), sizeof later.known + 1, SIZE_MAX - 7};
    for (size_t i = 0; i < RP_COUNT(sizes); i++) {
        invalid(reprise_context_options_defaults(&later.known, sizes[i]), "sizeof");
        later.known.size = sizes[i];
        invalid(reprise_context_create(model, &later.known, &context), "sizeof");
    }
    invalid(reprise_context_options_defaults(NULL, sizeof later.known), "NULL");
}

TEST(any_allocation_may_fail) {
    reprise_model *own;
    const reprise_model_options one_thread = {.size = sizeof one_thread, .n_threads = 1};
    starve(reprise_model_load(folder, &one_thread, &own));
    int32_t *tokens, token;
    size_t count;
    char *text;
    starve(reprise_tokenize(own, "Hello", 5, 0, &tokens, &count));
    starve(reprise_detokenize(own, tokens, count, 0, &text, NULL));
    assert_string_equal(text, "Hello");
    reprise_free(text);
    reprise_free(tokens);
    starve(reprise_chat_render(own, CHAT, NULL, &tokens, &count, NULL));
    reprise_free(tokens);

    reprise_engine *engine;
    starve(reprise_engine_create(own, NULL, &engine));
    const reprise_generate_options brief = {.size = sizeof brief, .max_tokens = 3};
    starve(reprise_generate(engine, ids, 70, &brief, NULL, NULL, NULL));

    reprise_context *context, *undisturbed = new_context(256, 1);
    const reprise_context_options two = {sizeof two, 256, 2};
    const reprise_batch_item items[] = {{0, ids, 70, 1}, {1, ids, 5, 1}};
    starve(reprise_context_create(own, &two, &context));
    starve(reprise_decode(context, items, 2));
    starve(reprise_seq_shift(context, 1, -1, -1, 100));
    starve(reprise_seq_copy(context, 0, 1, -1, -1));
    assert_int_equal(reprise_seq_pos_max(context, 1), 104);
    assert_true(same_bits(feed(context, 0, ids + 70, 1), feed(undisturbed, 0, ids, 71)));

    reprise_sampling sampling;
    reprise_sampler *sampler;
    succeeds(reprise_sampling_defaults(own, &sampling, sizeof sampling));
    sampling.presence_penalty = 1;
    starve(reprise_sampler_create(own, &sampling, ids, 71, &sampler));
    starve(reprise_sample(sampler, reprise_logits(context, 0), &token));
    reprise_model_free(own);
    reprise_sampler_free(sampler);
    reprise_context_free(undisturbed);
    reprise_context_free(context);
    reprise_engine_free(engine);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_models_and_texts_are_refused),
        cmocka_unit_test(bad_batches_and_edits_change_nothing),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(a_later_headers_struct_works_until_it_sets_a_new_field),
        cmocka_unit_test(any_allocation_may_fail),
    };
    const int failed = rig_open(argc, argv) ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
    reprise_model_free(model);
    return failed;
}

#include <string.h>

#include "backend/options.h"
#include "base/alloc.h"
#include "cli/flags.h"
#include "engine/request.h"
#include "support/check.h"

static rp_options options;

static rp_status parse_words(const char *const *words) {
    int count = 0;
    while (words[count]) count++;
    rp_options_free(&options);
    return rp_options_parse(count, words, &options, &check_error);
}

#define parse(...) parse_words((const char *const[]){__VA_ARGS__, NULL})
#define check_refused(words, ...) check_fails(parse(__VA_ARGS__), RP_INVALID, words)

TEST(defaults) {
    check_ok(parse("serve"));
    assert_string_equal(rp_options_model(&options), "ibm-granite/granite-3.3-2b-instruct");
    assert_string_equal(options.host, "127.0.0.1");
    assert_int_equal(options.port, 8080);
    assert_int_equal(options.weight_format, RP_WEIGHTS_AUTO);
    assert_int_equal(options.kv_format, RP_KV_U8);
    assert_int_equal(options.reuse, RP_REUSE_EXACT);
    assert_int_equal(options.isa, rp_isa_best());
    assert_true(options.max_tokens < 0 && options.top_k < 0);
    assert_false(options.temperature.given || options.seed.given);
}

TEST(every_spelling_reaches_the_flag) {
    static const char *const spellings[][2] = {
        {"-c", "77"},          {"-c77"},          {"-c=77"},
        {"--ctx-size", "77"},  {"--ctx_size=77"}, {"--max-model-len", "77"},
        {"--max_model-len=77"}};
    for (size_t i = 0; i < RP_COUNT(spellings); i++) {
        check_ok(parse("serve", spellings[i][0], spellings[i][1]));
        assert_int_equal(options.context_size, 77);
    }
}

TEST(openvino_model_servers_command_line_works) {
    check_ok(parse("serve", "--source_model", "a/b", "--model_repository_path", "models",
                   "--model_name", "chat", "--task", "text_generation", "--rest_port", "8000",
                   "--target_device", "CPU", "--weight-format", "FP16", "--kv_cache_precision",
                   "U8", "--cache_size", "2", "--enable_prefix_caching", "False", "--max_num_seqs",
                   "4", "--max_num_batched_tokens", "256"));
    assert_string_equal(options.model, "a/b");
    assert_string_equal(options.repository, "models");
    assert_string_equal(options.model_name, "chat");
    assert_int_equal(options.port, 8000);
    assert_int_equal(options.weight_format, RP_WEIGHTS_F16);
    assert_int_equal(options.cache_bytes, 2ULL << 30);
    assert_int_equal(options.reuse, RP_REUSE_OFF);
    assert_int_equal(options.max_sequences, 4);
    assert_int_equal(options.max_batch_tokens, 256);
}

TEST(flags_with_no_command_serve_or_pull) {
    check_ok(parse("--rest_port", "1", "--rest_workers", "4", "--log_level=INFO",
                   "--prompt_lookup_decoding", "--max_num_batched_tokens", "100000"));
    assert_true(options.command == RP_COMMAND_SERVE && options.port == 1);
    assert_int_equal(options.max_batch_tokens, RP_MAX_BATCH_TOKENS);
    check_ok(parse("--source_model", "a/b", "--pull", "--weight-format", "fp16"));
    assert_int_equal(options.command, RP_COMMAND_PULL);
    assert_int_equal(options.weight_formats.items[0], RP_WEIGHTS_F16);
    check_refused("--config_path is not supported: ", "--config_path", "config.json");
    check_refused("--rest_workers needs a value", "--rest_workers", "--port", "1");
    check_refused("unknown flag --rest_workers", "run", "--rest_workers", "4");
}

TEST(each_benchmark_has_its_own_defaults) {
    check_ok(parse("bench"));
    assert_true(options.n_tokens == 64 && options.depths.count == 2 && options.draft_tokens == 0);
    check_ok(parse("bench", "long_context"));
    assert_int_equal(options.command, RP_COMMAND_LONG_CONTEXT);
    assert_true(options.n_tokens == 50 && options.n_requests == 100 && options.draft_tokens > 0);
    check_refused("put long-context right after bench", "bench", "--json", "long-context");
    check_refused("takes one size", "bench", "long-context", "--context-tokens", "100,200",
                  "--write-dataset", "-");
    check_refused("drop --no-local", "bench", "--limits", "--no-local", "--url", "x");
}

TEST(the_last_value_wins_unless_the_flag_collects) {
    check_ok(parse("serve", "-m", "a", "--model_path", "b", "--enable-prefix-caching=false",
                   "--reuse", "exact", "--api-key", "one", "--api_key=two=2"));
    assert_string_equal(options.model, "b");
    assert_int_equal(options.reuse, RP_REUSE_EXACT);
    assert_int_equal(options.api_keys.count, 2);
    assert_string_equal(options.api_keys.items[1], "two=2");
}

TEST(cache_reuse_sets_the_mode_too) {
    check_ok(parse("serve", "--reuse", "off", "--cache-reuse", "16"));
    assert_true(options.reuse == RP_REUSE_SHIFT && options.least_run == 16);
    check_ok(parse("serve", "--cache-reuse", "16", "--reuse", "exact"));
    assert_true(options.reuse == RP_REUSE_EXACT && options.least_run == 16);
    check_ok(parse("serve", "--reuse", "shift", "--cache-reuse", "0"));
    assert_int_equal(options.reuse, RP_REUSE_EXACT);
}

TEST(sizes) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"512M", 512 << 20}, {"512mb", 512 << 20}, {"1.5GiB", 3ULL << 29},
                 {"0.25", 1 << 28},   {"64k", 1 << 16},     {"1T", 1ULL << 40},
                 {"4096B", 4096}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        check_ok(parse("serve", "--cache-size", cases[i].text));
        assert_int_equal(options.cache_bytes, cases[i].bytes);
    }
    static const char *const bad[] = {"",    "M",   "-1",   "0",   "1X",    "1MM",
                                      "nan", "inf", "0x10", "1e3", "1.2.3", "536870912"};
    for (size_t i = 0; i < RP_COUNT(bad); i++) {
        check_refused("--cache-size: ", "serve", "--cache-size", bad[i]);
    }
}

TEST(numbers_are_checked_whole) {
    static const char *const bad[] = {"",   "0",   "-1", "1025",
                                      "2x", "2.5", " 2", "99999999999999999999"};
    for (size_t i = 0; i < RP_COUNT(bad); i++) check_refused("from 1 to 1024", "run", "-t", bad[i]);
    check_refused("--top-p: '1.1'", "run", "--top-p", "1.1");
    check_refused("--temperature: 'nan'", "run", "--temperature", "nan");
    check_refused("--seed", "run", "--seed", "18446744073709551616");
    check_refused("--seed", "run", "--seed", "-1");
    check_ok(parse("run", "--seed", "18446744073709551615", "--presence-penalty", "-1.5"));
    assert_true(options.seed.given && options.seed.value == UINT64_MAX);
    check_near(options.presence_penalty.value, -1.5, 0);
}

TEST(lists) {
    check_ok(parse("bench", "--depths", "8192,128,8192", "--tests", "Decode,cold"));
    assert_int_equal(options.depths.count, 2);
    assert_int_equal(options.depths.items[1], 128);
    assert_int_equal(options.tests.items[0], RP_TEST_DECODE);
    check_refused("--depths: ''", "bench", "--depths", "128,");
    check_refused("'hot' is not a choice; use cold, cached, decode, streams or shared", "bench",
                  "--tests", "cold,hot");
    rp_buffer many = {0};
    for (int i = 0; i <= RP_MAX_LIST; i++) rp_buffer_printf(&many, "%s%d", i ? "," : "", 100 + i);
    check_refused("at most 32", "bench", "--depths", many.data);
    rp_buffer_free(&many);
}

TEST(a_choice_that_is_lacking_lists_those_that_work) {
    check_refused("use exact, shift or off", "serve", "--reuse", "blend");
}

TEST(a_device_has_a_kind_and_a_number) {
    const struct {
        const char *name;
        rp_device_id device;
    } good[] = {{"CPU", {RP_DEVICE_CPU, 0}},
                {"GPU", {RP_DEVICE_GPU, 0}},
                {"GPU.1", {RP_DEVICE_GPU, 1}},
                {"opencl:12", {RP_DEVICE_OPENCL, 12}}};
    for (size_t i = 0; i < RP_COUNT(good); i++) {
        check_ok(parse("serve", "--target_device", good[i].name));
        assert_memory_equal(&options.device, &good[i].device, sizeof(rp_device_id));
    }
    const char *const bad[] = {"",       "NPU",    "AUTO",  "gpu.",
                               "gpu.-1", "gpu.1x", "cpu:0", "opencl:99999999999"};
    for (size_t i = 0; i < RP_COUNT(bad); i++)
        check_refused("is not a device; use cpu, gpu", "serve", "--device", bad[i]);
    check_refused("--limits measures the CPU", "bench", "--device", "gpu", "--limits");
}

TEST(an_instruction_set_is_taken_only_if_present) {
    for (rp_isa isa = 0; isa < RP_ISA_COUNT; isa++) {
        check_fails(parse("run", "--isa", rp_isa_name(isa)),
                    rp_isa_present(isa) ? RP_OK : RP_INVALID, "--isa");
        assert_int_equal(options.isa, isa);
    }
}

TEST(arguments) {
    check_ok(parse("run", "one", "--stop", "---", "-", "--", "--seed"));
    assert_int_equal(options.arguments.count, 3);
    assert_string_equal(options.arguments.items[2], "--seed");
    assert_string_equal(options.stops.items[0], "---");
    check_ok(parse("run", "--system", ""));
    assert_string_equal(options.system, "");
}

TEST(mistakes_are_named) {
    check_refused("unknown command 'sever'", "sever");
    check_refused("a command must come before -m", "-m", "x", "serve");
    check_refused("--port is not a flag of `run`", "run", "--port", "1");
    check_refused("--port needs a value", "serve", "--port");
    check_refused("--json takes no value", "bench", "--json=false");
    check_refused("--no-local", "bench", "--no-local");
    check_refused("--kv-budget: a KV budget of 255", "serve", "--kv-budget", "255");
    check_refused("unknown flag --", "serve", "--=1");
}

TEST(a_missing_key_never_becomes_a_guessable_one) {
    check_refused("--api-key: the value is empty", "serve", "--api-key", "");
    check_refused("--api-key needs a value", "serve", "--api-key", "--port=1");
}

TEST(a_key_stays_out_of_messages) {
    check_refused("unknown flag --apikey", "serve", "--apikey=secret");
    assert_null(strstr(check_error.message, "secret"));
    check_refused("argument 3", "serve", "--api-key", "one", "secret");
    assert_null(strstr(check_error.message, "secret"));
}

/* Two rows of one command must not share a name, or the first would hide the second. */
static void check_row(const rp_flag *flag, const char *help) {
    rp_buffer word = {0};
    rp_buffer_printf(&word, "--%s", flag->name);
    assert_non_null(strstr(help, word.data));
    assert_true((flag->placeholder == NULL) == (flag->kind == RP_FLAG_SWITCH));
    rp_buffer_free(&word);
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *other = group->flags; other->name; other++) {
            if (other == flag || !(other->commands & flag->commands)) continue;
            assert_false(rp_flag_spells(flag->name, strlen(flag->name), other->name, false));
            assert_false(flag->letter && flag->letter == other->letter);
        }
    }
}

TEST(rows_are_distinct_and_all_in_the_help) {
    for (rp_command command = 0; command < RP_COMMAND_COUNT; command++) {
        rp_buffer help = {0};
        rp_write_help(command, &help);
        for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
            for (const rp_flag *flag = group->flags; flag->name; flag++) {
                if (flag->commands & 1U << command) check_row(flag, help.data);
            }
        }
        for (const char *line = help.data; *line; line += strcspn(line, "\n") + 1) {
            assert_in_range(strcspn(line, "\n"), 0, 80);
        }
        rp_buffer_free(&help);
    }
}

TEST(a_failed_allocation_is_not_taken_for_a_mistake) {
    for (int successes = 0; successes < 2; successes++) {
        rp_alloc_fail_after(successes);
        check_fails(parse("run", "--stop", "a", "b"), RP_NO_MEMORY, "out of memory");
    }
    rp_alloc_fail_after(-1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(every_spelling_reaches_the_flag),
        cmocka_unit_test(openvino_model_servers_command_line_works),
        cmocka_unit_test(flags_with_no_command_serve_or_pull),
        cmocka_unit_test(each_benchmark_has_its_own_defaults),
        cmocka_unit_test(the_last_value_wins_unless_the_flag_collects),
        cmocka_unit_test(cache_reuse_sets_the_mode_too),
        cmocka_unit_test(sizes),
        cmocka_unit_test(numbers_are_checked_whole),
        cmocka_unit_test(lists),
        cmocka_unit_test(a_choice_that_is_lacking_lists_those_that_work),
        cmocka_unit_test(a_device_has_a_kind_and_a_number),
        cmocka_unit_test(an_instruction_set_is_taken_only_if_present),
        cmocka_unit_test(arguments),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_missing_key_never_becomes_a_guessable_one),
        cmocka_unit_test(a_key_stays_out_of_messages),
        cmocka_unit_test(rows_are_distinct_and_all_in_the_help),
        cmocka_unit_test(a_failed_allocation_is_not_taken_for_a_mistake),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rp_options_free(&options);
    return failures;
}

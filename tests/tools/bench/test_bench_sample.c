/* The benchmark's arithmetic and its checks, on streams whose times are made up. */
#include <math.h>
#include <string.h>

#include "support/check.h"
#include "tools/bench/long_context/outcome.h"
#include "tools/bench/sample.h"

static const char chunk[] = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n";

/* A server that sends its first token at `first`, and one more every 10 ms. */
static rp_trace steady(int32_t n_prompt, int32_t cached, int32_t n_tokens, double first) {
    rp_trace trace = rp_trace_begin(n_prompt, n_tokens);
    rp_buffer pending = {0};
    rp_buffer_text(&pending, ": prefill 0/100\n\n");
    rp_trace_read(&trace, &pending, first / 2);
    for (int32_t i = 0; i < n_tokens; i++) {
        rp_buffer_text(&pending, chunk);
        rp_trace_read(&trace, &pending, first + 0.01 * i);
    }
    rp_buffer_printf(
        &pending,
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,"
        "\"prompt_tokens_details\":{\"cached_tokens\":%d}}}\n\ndata: [DONE]\n\n",
        n_prompt, n_tokens, cached);
    rp_trace_read(&trace, &pending, 1000);
    rp_buffer_free(&pending);
    return trace;
}

static rp_sample judge(rp_bench_test test, int32_t depth, rp_trace trace) {
    return rp_sample_judge(test, depth, &trace, 1);
}

static void check_figure(rp_sample sample, double value) {
    assert_string_equal(sample.fault, "");
    check_near(sample.value, value, 1e-6);
}

static void check_fault(rp_sample sample, const char *fault) {
    assert_string_equal(sample.fault, fault);
}

TEST(events_may_be_cut_anywhere) {
    static const char stream[] =
        ": wait\r\n\r\ndata:{\"choices\":[{}],\"timings\":{\"cache_n\":7}}\r\n"
        "\r\nevent: x\ndata:[DONE]\r\n\r\n";
    rp_trace trace = rp_trace_begin(8, 1);
    rp_buffer pending = {0};
    for (size_t i = 0; stream[i]; i++) {
        rp_buffer_byte(&pending, stream[i]);
        rp_trace_read(&trace, &pending, 1);
    }
    assert_string_equal(trace.fault, "");
    assert_int_equal(trace.n_chunks, 1);
    assert_int_equal(trace.cached_tokens, 7);
    assert_int_equal(pending.size, 0);
    rp_buffer_text(&pending, "data: {\"error\":{\"message\":\"full\\nup\"}}\ndata: {\n");
    rp_trace_read(&trace, &pending, 2);
    check_fault(judge(RP_TEST_COLD, 8, trace), "the stream failed: full up");
    rp_buffer_free(&pending);
}

TEST(cold_counts_only_what_was_computed) {
    check_figure(judge(RP_TEST_COLD, 1000, steady(1000, 0, 1, 0.5)), 2000);
    check_figure(judge(RP_TEST_COLD, 1000, steady(1000, 1, 1, 0.5)), 1998);
    check_fault(judge(RP_TEST_COLD, 1000, steady(1000, 2, 1, 0.5)), "not cold: it reused 2 tokens");
}

TEST(cached_must_hit_the_prefix_and_not_the_question) {
    check_figure(judge(RP_TEST_CACHED, 1000, steady(1020, 1000, 1, 0.03)), 30);
    check_figure(judge(RP_TEST_CACHED, 1000, steady(1020, 960, 1, 0.03)), 30);
    check_fault(judge(RP_TEST_CACHED, 1000, steady(1020, 900, 1, 0.03)),
                "not cached: it reused 900 of 1000 tokens");
    check_fault(judge(RP_TEST_CACHED, 16, steady(36, 0, 1, 0.03)),
                "not cached: it reused 0 of 16 tokens");
    check_fault(judge(RP_TEST_CACHED, 1000, steady(1020, 1019, 1, 0.03)),
                "not new: it reused 19 of the question's tokens");
}

TEST(a_cache_that_is_not_reported_is_a_caveat) {
    const rp_sample sample = judge(RP_TEST_CACHED, 1000, steady(1020, -1, 1, 0.03));
    check_figure(sample, 30);
    assert_non_null(strstr(sample.caveat, "not checked"));
}

TEST(token_counts_must_be_those_asked_for) {
    rp_trace trace = steady(100, 99, 50, 1);
    trace.completion_tokens = 49;
    check_fault(judge(RP_TEST_DECODE, 100, trace), "it generated 49 tokens, not 50");
    trace.prompt_tokens = 101;
    check_fault(judge(RP_TEST_DECODE, 100, trace), "it counted 101 prompt tokens, not 100");
    trace.prompt_tokens = -1;
    assert_non_null(strstr(judge(RP_TEST_DECODE, 100, trace).fault, "no usage"));
}

TEST(decode_leaves_the_prefill_out) {
    check_figure(judge(RP_TEST_DECODE, 100, steady(100, 0, 51, 60)), 100);
}

TEST(tokens_that_waited_in_a_buffer_are_not_fast) {
    rp_trace trace = steady(100, 99, 51, 0.01);
    trace.first += 0.02;
    trace.n_first_chunks = 3;
    check_figure(judge(RP_TEST_DECODE, 100, trace), 100);
    trace.first = trace.last;
    trace.n_first_chunks = 51;
    const rp_sample sample = judge(RP_TEST_DECODE, 100, trace);
    check_figure(sample, 100);
    assert_non_null(strstr(sample.caveat, "bursts"));
    trace.cached_tokens = 0;
    check_fault(judge(RP_TEST_DECODE, 100, trace), "not cached: it reused 0 of 100 tokens");
}

TEST(streams_add_up_only_as_far_as_they_overlap) {
    rp_trace traces[] = {steady(100, 99, 51, 1), steady(100, 99, 51, 1)};
    check_figure(rp_sample_judge(RP_TEST_STREAMS, 100, traces, 2), 200);
    traces[1] = steady(100, 99, 51, 1.5);
    check_figure(rp_sample_judge(RP_TEST_STREAMS, 100, traces, 2), 100);
    traces[1].cached_tokens = 3;
    check_fault(rp_sample_judge(RP_TEST_STREAMS, 100, traces, 2),
                "not cached: it reused 3 of 100 tokens");
}

TEST(shared_waits_for_the_last_and_needs_one_cold) {
    rp_trace traces[] = {steady(120, 100, 11, 2), steady(120, 0, 11, 1)};
    const rp_sample sample = rp_sample_judge(RP_TEST_SHARED, 100, traces, 2);
    check_figure(sample, 2100);
    assert_int_equal(sample.prompt_tokens - sample.cached_tokens, 140);
    traces[1].cached_tokens = 100;
    check_fault(rp_sample_judge(RP_TEST_SHARED, 100, traces, 2), "not cold: it reused 100 tokens");
}

TEST(the_best_is_never_a_failed_round) {
    const rp_sample samples[] = {
        {.value = 9, .fault = "x"}, {.value = 3}, {.value = 5}, {.value = 1, .fault = "x"}};
    assert_ptr_equal(rp_sample_best(RP_TEST_DECODE, samples, 4), &samples[2]);
    assert_ptr_equal(rp_sample_best(RP_TEST_CACHED, samples, 4), &samples[1]);
    assert_null(rp_sample_best(RP_TEST_COLD, samples, 1));
}

TEST(work_is_counted_over_the_figures_own_time) {
    rp_sample cold = judge(RP_TEST_COLD, 100, steady(100, 0, 1, 2));
    cold.work.multiply_adds = 600;
    check_near(rp_sample_work_rate(RP_TEST_COLD, &cold), 300, 1e-6);
    /* Eleven steps read ten bytes each, and a step takes 10 ms. */
    rp_sample decode = judge(RP_TEST_DECODE, 100, steady(100, 99, 11, 2));
    decode.work.bytes_read = 110;
    check_near(rp_sample_work_rate(RP_TEST_DECODE, &decode), 1000, 1e-6);
}

static rp_outcome judge_load(rp_trace a, rp_trace b, rp_trace c) {
    rp_outcome outcome = rp_outcome_begin(3, false, true);
    rp_outcome_add_load(&outcome, 1000, (rp_trace[]){a, b, c});
    return outcome;
}

TEST(a_load_and_the_questions_after_it) {
    rp_outcome outcome =
        judge_load(steady(1020, 1000, 11, 9), steady(1020, 0, 11, 4), steady(1020, 1019, 11, 5));
    rp_outcome_add_cached(&outcome, 1000, (rp_trace[]){steady(1020, 1000, 11, 0.2)});
    rp_outcome_add_cached(&outcome, 1000, (rp_trace[]){steady(1020, 1000, 11, 0.5)});
    static const double expected[RP_FIGURE_DRAFTED] = {
        [RP_FIGURE_COLD] = 4,       [RP_FIGURE_CACHED] = 0.2,
        [RP_FIGURE_GAIN] = 20,      [RP_FIGURE_TOKEN] = 0.01,
        [RP_FIGURE_DURATION] = 9.1, [RP_FIGURE_THROUGHPUT] = 33 / 9.1,
        [RP_FIGURE_LOAD_FIRST] = 5, [RP_FIGURE_LOAD_TOKEN] = 0.01,
        [RP_FIGURE_PROMPT] = 3060,  [RP_FIGURE_COMPUTED] = 1041};
    for (size_t i = 0; i < RP_COUNT(expected); i++)
        check_near(outcome.figures[i], expected[i], 1e-6);
    assert_true(!outcome.load.fault[0] && !outcome.cached.fault[0] && !outcome.load.caveat);

    rp_outcome_add_cached(&outcome, 1000, (rp_trace[]){steady(1020, 300, 11, 0.1)});
    assert_string_equal(outcome.cached.fault, "not cached: it reused 300 of 1000 tokens");
    check_near(outcome.figures[RP_FIGURE_CACHED], 0.2, 1e-6);
}

TEST(a_load_that_was_warm_cut_or_partly_refused_has_no_duration) {
    const rp_trace cold = steady(1020, 0, 11, 4), hit = steady(1020, 1000, 11, 5);
    rp_outcome outcome = judge_load(hit, hit, hit);
    assert_string_equal(outcome.load.fault, "not cold: it reused 1000 tokens");
    assert_true(isnan(outcome.figures[RP_FIGURE_COLD]));

    outcome = judge_load(steady(512, 0, 11, 1), cold, hit);
    assert_non_null(strstr(outcome.load.fault, "1 of 3 requests failed: it counted 512"));
    assert_true(isnan(outcome.figures[RP_FIGURE_DURATION]));
    check_near(outcome.figures[RP_FIGURE_COLD], 4, 0);

    assert_string_equal(judge_load(cold, cold, hit).load.caveat,
                        "it computed the context more than once");
}

TEST(kv_is_known_only_if_nothing_was_evicted) {
    static const char before[] = "reprise_evicted_pages_total 2\nreprise_kv_used_bytes 10\n";
    rp_outcome outcome = rp_outcome_begin(1, false, false);
    rp_outcome_add_metrics(&outcome, before,
                           "reprise_evicted_pages_total 3\nreprise_kv_used_bytes 50\n");
    assert_true(isnan(outcome.figures[RP_FIGURE_KV]) && isnan(outcome.figures[RP_FIGURE_MEMORY]));
    rp_outcome_add_metrics(&outcome, before,
                           "# HELP reprise_kv_used_bytes 7 things\nreprise_kv_used_bytes 50\n"
                           "reprise_evicted_pages_total 2\nreprise_peak_resident_bytes 99\n");
    check_near(outcome.figures[RP_FIGURE_KV], 40, 0);
    check_near(outcome.figures[RP_FIGURE_MEMORY], 99, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_may_be_cut_anywhere),
        cmocka_unit_test(cold_counts_only_what_was_computed),
        cmocka_unit_test(cached_must_hit_the_prefix_and_not_the_question),
        cmocka_unit_test(a_cache_that_is_not_reported_is_a_caveat),
        cmocka_unit_test(token_counts_must_be_those_asked_for),
        cmocka_unit_test(decode_leaves_the_prefill_out),
        cmocka_unit_test(tokens_that_waited_in_a_buffer_are_not_fast),
        cmocka_unit_test(streams_add_up_only_as_far_as_they_overlap),
        cmocka_unit_test(shared_waits_for_the_last_and_needs_one_cold),
        cmocka_unit_test(the_best_is_never_a_failed_round),
        cmocka_unit_test(work_is_counted_over_the_figures_own_time),
        cmocka_unit_test(a_load_and_the_questions_after_it),
        cmocka_unit_test(a_load_that_was_warm_cut_or_partly_refused_has_no_duration),
        cmocka_unit_test(kv_is_known_only_if_nothing_was_evicted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

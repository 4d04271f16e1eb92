/* tools/bench/command.c: `reprise bench`. */
#include "base/alloc.h"
#include "base/log.h"
#include "tools/bench/bench.h"

enum { DEFAULT_STREAMS = 8, DEFAULT_QUESTIONS = 10 };

static bool is_wanted(const rp_options *options, rp_bench_test test) {
    const bool streams = options->concurrency.count > 0, shared = options->n_questions > 0;
    if (rp_ints_has(&options->tests, (int32_t)test)) return true;
    if (test == RP_TEST_STREAMS) return streams;
    if (test == RP_TEST_SHARED) return shared;
    return options->tests.count == 0 && !streams && !shared;
}

static void add_rows(rp_bench *bench, rp_bench_test test, int32_t depth) {
    const rp_options *options = bench->options;
    const int32_t n_questions = options->n_questions ? options->n_questions : DEFAULT_QUESTIONS;
    const bool fewer = test == RP_TEST_COLD && options->n_cold_repeats &&
                       options->n_cold_repeats < options->n_repeats;
    const int32_t n_rounds = fewer ? options->n_cold_repeats : options->n_repeats;
    bench->rows[bench->n_rows++] =
        (rp_bench_row){test, depth, test == RP_TEST_SHARED ? n_questions : 1, n_rounds};
    if (test != RP_TEST_STREAMS) return;
    const rp_ints counts =
        options->concurrency.count ? options->concurrency : (rp_ints){{DEFAULT_STREAMS}, 1};
    for (int32_t i = 0; i < counts.count; i++) {
        if (counts.items[i] == 1) continue;
        bench->rows[bench->n_rows++] = (rp_bench_row){test, depth, counts.items[i], n_rounds};
    }
}

static rp_status plan_rows(rp_bench *bench, rp_error *err) {
    const rp_options *options = bench->options;
    bench->rows = rp_alloc((size_t)options->depths.count * (RP_TEST_COUNT + RP_MAX_LIST),
                           sizeof *bench->rows);
    if (!bench->rows) return rp_no_memory(err);
    for (rp_bench_test test = 0; test < RP_TEST_COUNT; test++) {
        for (int32_t i = 0; i < options->depths.count && is_wanted(options, test); i++) {
            add_rows(bench, test, options->depths.items[i]);
        }
    }
    const size_t n_samples = bench->n_rows * bench->lineup.n_targets * (size_t)options->n_repeats;
    bench->samples = rp_alloc(n_samples, sizeof *bench->samples);
    if (!bench->samples) return rp_no_memory(err);
    for (size_t i = 0; i < n_samples; i++) {
        bench->samples[i] = (rp_sample){.prompt_tokens = -1,
                                        .cached_tokens = -1,
                                        .completion_tokens = -1,
                                        .fault = RP_NOT_MEASURED};
    }
    return RP_OK;
}

/* Without the local engine, a model is read only for its tokenizer, and only if it matters. */
static rp_status open_prompts(rp_lineup *lineup, const rp_buffer *text, rp_prompts *out,
                              rp_error *err) {
    const rp_tokenizer *tokenizer = NULL;
    if (lineup->local || lineup->options->model || text->size) {
        RP_TRY(rp_lineup_tokenizer(lineup, &tokenizer, err));
    }
    RP_TRY(rp_prompts_open(tokenizer, text, lineup->seed, out, err));
    if (text->size && out->text.count < (size_t)rp_lineup_deepest(lineup)) {
        rp_log(RP_LOG_WARNING, "the text has only %zu tokens, so it repeats", out->text.count);
    }
    return RP_OK;
}

/* Prints what there is, however the measuring ended. */
static rp_status measure_and_report(rp_bench *bench, rp_prompts *prompts, rp_error *err) {
    const rp_status measured = rp_bench_measure(bench, prompts, err);
    rp_buffer text = {0};
    (bench->options->json ? rp_bench_write_json : rp_bench_write_table)(bench, &text);
    RP_TRY(rp_print_report(&text, err));
    RP_TRY(measured);

    const size_t n_targets = bench->lineup.n_targets;
    size_t n_missing = 0;
    for (size_t row = 0; row < bench->n_rows; row++) {
        for (size_t i = 0; i < n_targets; i++) n_missing += !rp_bench_best(bench, row, i);
    }
    if (n_missing == 0) return RP_OK;
    return rp_fail(err, RP_IO, "%zu of %zu figures could not be measured; the report says why",
                   n_missing, bench->n_rows * n_targets);
}

static rp_status run(rp_bench *bench, rp_error *err) {
    rp_lineup *lineup = &bench->lineup;
    const int32_t longest =
        rp_lineup_deepest(lineup) + RP_QUESTION_TOKENS + bench->options->n_tokens + 1;
    rp_buffer text = {0};
    rp_prompts prompts = {0};
    rp_status status = plan_rows(bench, err);
    if (status == RP_OK) status = rp_lineup_read_text(lineup, &text, err);
    if (status == RP_OK) status = rp_lineup_open(lineup, longest, err);
    if (status == RP_OK) status = open_prompts(lineup, &text, &prompts, err);
    if (status == RP_OK) status = measure_and_report(bench, &prompts, err);
    rp_prompts_free(&prompts);
    rp_buffer_free(&text);
    return status;
}

rp_exit rp_command_bench(const rp_options *options, rp_error *err) {
    rp_bench bench = {.options = options};
    const rp_status status = rp_lineup_plan(options, &bench.lineup, err);
    rp_exit result = status == RP_INVALID ? RP_EXIT_USAGE : rp_exit_for(status);
    if (result == RP_EXIT_OK) result = rp_exit_for_run(run(&bench, err));
    rp_lineup_close(&bench.lineup);
    rp_free(bench.samples);
    rp_free(bench.rows);
    return result;
}

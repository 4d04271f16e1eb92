/* tools/bench/measure.c: the order of requests.
 *
 * A round makes its prompts once, and then each target takes its turn on them, so that a machine
 * whose speed drifts treats all alike. */
#include <unistd.h>

#include "base/alloc.h"
#include "terminal/terminal.h"
#include "tools/bench/bench.h"

enum { SETTLE_PROMPT = 8, SETTLE_TOKENS = 2 };

/* Prompts that are sent together. */
typedef struct {
    rp_tokens *prompts;
    size_t count;
} batch;

typedef struct {
    rp_bench *bench;
    rp_prompts *prompts;
    int32_t depth, round;
    size_t target;
} turn;

static void free_batch(batch *item) {
    for (size_t i = 0; i < item->count; i++) rp_tokens_free(&item->prompts[i]);
    rp_free(item->prompts);
    *item = (batch){0};
}

/* Replaces *out with prompts that have `size` new tokens each, after `context` if there is one. */
static rp_status make_batch(const turn *at, const batch *context, int32_t count, int32_t size,
                            batch *out, rp_error *err) {
    free_batch(out);
    out->prompts = rp_alloc((size_t)count, sizeof *out->prompts);
    if (!out->prompts) return rp_no_memory(err);
    out->count = (size_t)count;
    for (size_t i = 0; i < out->count; i++) {
        rp_tokens *prompt = &out->prompts[i];
        if (context) rp_tokens_append(prompt, context->prompts->ids, context->prompts->count);
        rp_prompts_extend(at->prompts, size, prompt);
        if (prompt->failed) return rp_no_memory(err);
    }
    return RP_OK;
}

static rp_status save(const rp_bench *bench, rp_error *err) {
    rp_buffer report = {0};
    if (bench->options->save_path) rp_bench_write_json(bench, &report);
    return rp_lineup_save(&bench->lineup, &report, err);
}

/* Records a sample if `row` is not NULL. */
static rp_status send_batch(const turn *at, const batch *item, int32_t max_tokens,
                            const rp_bench_row *row, rp_error *err) {
    rp_bench *bench = at->bench;
    const rp_volley volley = {
        .ids = item->prompts,
        .n_prompts = item->count,
        .n_requests = item->count,
        .max_tokens = max_tokens,
        .no_drafts = bench->options->draft_tokens == 0,
    };
    rp_trace *traces = rp_alloc(item->count, sizeof *traces);
    if (!traces) return rp_no_memory(err);
    const bool counted =
        row && at->target == 0 && (bench->options->limits || bench->options->profile);
    if (counted) rp_bench_start_work(bench);
    rp_status status = rp_target_complete(&bench->lineup.targets[at->target], &volley, traces, err);
    if (status == RP_OK && row) {
        rp_sample *sample =
            rp_bench_cell(bench, (size_t)(row - bench->rows), at->target) + at->round;
        *sample = rp_sample_judge(row->test, row->depth, traces, item->count);
        if (counted) sample->work = rp_bench_read_work(bench);
        if (counted && bench->options->limits) {
            status = rp_bench_probe(bench, rp_test_infos[row->test].is_decode, &sample->limit, err);
        }
        if (status == RP_OK) status = save(bench, err);
    }
    rp_free(traces);
    return status;
}

static const rp_bench_row *find_row(const turn *at, rp_bench_test test) {
    for (size_t i = 0; i < at->bench->n_rows; i++) {
        const rp_bench_row *row = &at->bench->rows[i];
        if (row->test == test && row->depth == at->depth) return row;
    }
    return NULL;
}

static void announce(const turn *at, const char *what) {
    if (!isatty(STDERR_FILENO)) return;
    rp_terminal_note("%s at depth %d, round %d of %d: %s", what, at->depth, at->round + 1,
                     at->bench->options->n_repeats, at->bench->lineup.targets[at->target].name);
}

/* `settle` is a short prompt that goes before each cold one, untimed. It wakes the server, and lets
 * it put away the last test's state, which llama.cpp does when the next request arrives. */
typedef struct {
    batch settle, context, questions;
} round_prompts;

/* One prefill serves all three tests, and the last one serves all the rounds that are left. */
static rp_status measure_alone(turn *at, round_prompts *sent, rp_error *err) {
    const rp_bench_row *cold = find_row(at, RP_TEST_COLD), *cached = find_row(at, RP_TEST_CACHED),
                       *decode = find_row(at, RP_TEST_DECODE);
    const rp_options *options = at->bench->options;
    if (!cold && !cached && !decode) return RP_OK;
    for (at->round = 0; at->round < options->n_repeats; at->round++) {
        const bool prefill = at->round < (cold ? cold->n_rounds : 1);
        if (prefill) {
            RP_TRY(make_batch(at, NULL, 1, SETTLE_PROMPT, &sent->settle, err));
            RP_TRY(make_batch(at, NULL, 1, at->depth, &sent->context, err));
        }
        RP_TRY(make_batch(at, &sent->context, 1, RP_QUESTION_TOKENS, &sent->questions, err));
        for (at->target = 0; at->target < at->bench->lineup.n_targets; at->target++) {
            announce(at, "one request");
            if (prefill) {
                RP_TRY(send_batch(at, &sent->settle, SETTLE_TOKENS, NULL, err));
                RP_TRY(send_batch(at, &sent->context, 1, cold, err));
            }
            if (cached) RP_TRY(send_batch(at, &sent->questions, 1, cached, err));
            if (decode) RP_TRY(send_batch(at, &sent->context, options->n_tokens, decode, err));
        }
    }
    return RP_OK;
}

/* The prompts are prefilled once, untimed, so that only decoding is measured. */
static rp_status measure_streams(turn *at, const rp_bench_row *row, round_prompts *sent,
                                 rp_error *err) {
    const rp_options *options = at->bench->options;
    RP_TRY(make_batch(at, NULL, row->n_requests, at->depth, &sent->context, err));
    for (at->round = 0; at->round < options->n_repeats; at->round++) {
        for (at->target = 0; at->target < at->bench->lineup.n_targets; at->target++) {
            announce(at, row->n_requests == 1 ? "one stream" : "streams");
            if (at->round == 0) RP_TRY(send_batch(at, &sent->context, 1, NULL, err));
            RP_TRY(send_batch(at, &sent->context, options->n_tokens, row, err));
        }
    }
    return RP_OK;
}

static rp_status measure_shared(turn *at, const rp_bench_row *row, round_prompts *sent,
                                rp_error *err) {
    const rp_options *options = at->bench->options;
    for (at->round = 0; at->round < options->n_repeats; at->round++) {
        RP_TRY(make_batch(at, NULL, 1, SETTLE_PROMPT, &sent->settle, err));
        RP_TRY(make_batch(at, NULL, 1, at->depth, &sent->context, err));
        RP_TRY(make_batch(at, &sent->context, row->n_requests, RP_QUESTION_TOKENS, &sent->questions,
                          err));
        for (at->target = 0; at->target < at->bench->lineup.n_targets; at->target++) {
            announce(at, "shared prefix");
            RP_TRY(send_batch(at, &sent->settle, SETTLE_TOKENS, NULL, err));
            RP_TRY(send_batch(at, &sent->questions, options->n_tokens, row, err));
        }
    }
    return RP_OK;
}

/* So that the report has both limits, whichever tests are run. */
static rp_status probe_both(rp_bench *bench, rp_error *err) {
    double limit;
    RP_TRY(rp_bench_probe(bench, false, &limit, err));
    return rp_bench_probe(bench, true, &limit, err);
}

rp_status rp_bench_measure(rp_bench *bench, rp_prompts *prompts, rp_error *err) {
    const rp_ints *depths = &bench->options->depths;
    turn at = {.bench = bench, .prompts = prompts};
    round_prompts sent = {0};
    rp_status status = rp_lineup_check_save(&bench->lineup, err);
    if (status == RP_OK && bench->options->limits) status = probe_both(bench, err);
    for (int32_t i = 0; status == RP_OK && i < depths->count; i++) {
        at.depth = depths->items[i];
        status = measure_alone(&at, &sent, err);
    }
    for (size_t i = 0; status == RP_OK && i < bench->n_rows; i++) {
        const rp_bench_row *row = &bench->rows[i];
        at.depth = row->depth;
        if (row->test == RP_TEST_STREAMS) status = measure_streams(&at, row, &sent, err);
        if (row->test == RP_TEST_SHARED) status = measure_shared(&at, row, &sent, err);
    }
    if (status == RP_OK) status = save(bench, err);
    free_batch(&sent.settle);
    free_batch(&sent.context);
    free_batch(&sent.questions);
    return status;
}

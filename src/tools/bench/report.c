/* tools/bench/report.c: the samples as a table or as JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/bench/bench.h"
#include "tools/bench/sheet.h"

/* In what follows, NAN is a figure that there is not. */

/* How many times as fast `a` is as `b`. */
static double speedup(rp_bench_test test, const rp_sample *a, const rp_sample *b) {
    if (!a || !b) return NAN;
    return rp_test_infos[test].is_time ? b->value / a->value : a->value / b->value;
}

static double lead_of_first(const rp_bench *bench, size_t row, size_t target) {
    return speedup(bench->rows[row].test, rp_bench_best(bench, row, 0),
                   rp_bench_best(bench, row, target));
}

static double over_one_stream(const rp_bench *bench, size_t row, size_t target) {
    size_t alone = row;
    while (bench->rows[alone].n_requests != 1) alone--;
    return speedup(RP_TEST_STREAMS, rp_bench_best(bench, row, target),
                   rp_bench_best(bench, alone, target));
}

static double computed_tokens(const rp_sample *sample) {
    if (!sample || sample->prompt_tokens < 0 || sample->cached_tokens < 0) return NAN;
    return (double)(sample->prompt_tokens - sample->cached_tokens);
}

/* The best figure, or "failed"; with a note if any round failed or the figure has a caveat. */
static rp_cell describe_cell(const rp_bench *bench, size_t row, size_t target, rp_sheet *sheet) {
    const rp_sample *samples = rp_bench_cell(bench, row, target),
                    *best = rp_bench_best(bench, row, target);
    const int32_t n_rounds = bench->rows[row].n_rounds;
    const char *fault = NULL;
    int n_failed = 0;
    for (int32_t i = n_rounds; i-- > 0;) {
        if (!samples[i].fault[0]) continue;
        fault = samples[i].fault;
        n_failed++;
    }
    rp_cell out = best ? rp_cell_figure(best->value, best->value < 1000, "") : (rp_cell){"failed"};
    const char *caveat = best ? best->caveat : NULL;
    if (!fault && !caveat) return out;

    rp_buffer note = {0};
    if (caveat) rp_buffer_printf(&note, "%s%s", caveat, fault ? "; " : "");
    if (fault && best) rp_buffer_printf(&note, "%d of %d rounds failed: ", n_failed, n_rounds);
    if (fault) rp_buffer_text(&note, fault);
    rp_sheet_note(sheet, target, rp_buffer_string(&note), &out);
    sheet->out->failed |= note.failed;
    rp_buffer_free(&note);
    return out;
}

void rp_bench_label_row(const rp_bench_row *row, char *out, size_t size) {
    const char *plural = row->n_requests == 1 ? "" : "s";
    if (row->test == RP_TEST_CACHED) {
        snprintf(out, size, "cached + %d tokens", RP_QUESTION_TOKENS);
    } else if (row->test == RP_TEST_STREAMS) {
        snprintf(out, size, "%d stream%s", row->n_requests, plural);
    } else if (row->test == RP_TEST_SHARED) {
        snprintf(out, size, "shared by %d question%s", row->n_requests, plural);
    } else {
        snprintf(out, size, row->test == RP_TEST_COLD ? "cold prefill" : "decode");
    }
}

static void write_row(const rp_bench *bench, size_t index, rp_sheet *sheet) {
    const rp_bench_row *row = &bench->rows[index];
    const size_t n_targets = bench->lineup.n_targets;
    rp_cell label;
    rp_bench_label_row(row, label.text, sizeof label.text);
    rp_sheet_start_line(sheet, label.text, rp_cell_figure(row->depth, 0, "").text,
                        rp_test_infos[row->test].unit);
    for (size_t i = 0; i < n_targets; i++) {
        rp_sheet_put_value(sheet, i, describe_cell(bench, index, i, sheet).text);
    }
    for (size_t i = 1; i < n_targets; i++) {
        rp_sheet_put_ratio(sheet, i, lead_of_first(bench, index, i));
    }
    rp_buffer_byte(sheet->out, '\n');

    const bool shared = row->test == RP_TEST_SHARED;
    if (!shared && row->n_requests == 1) return;
    rp_sheet_start_line(sheet, shared ? "  prompt computed" : "  over one stream", "",
                        shared ? "tokens" : "");
    for (size_t i = 0; i < n_targets; i++) {
        const rp_cell figure =
            shared ? rp_cell_figure(computed_tokens(rp_bench_best(bench, index, i)), 0, "")
                   : rp_cell_figure(over_one_stream(bench, index, i), 2, "x");
        rp_sheet_put_value(sheet, i, figure.text);
    }
    rp_buffer_byte(sheet->out, '\n');
}

void rp_bench_write_table(const rp_bench *bench, rp_buffer *out) {
    const rp_options *options = bench->options;
    const rp_lineup *lineup = &bench->lineup;
    rp_buffer_printf(out, "reprise " RP_VERSION " on %s; best of %d", lineup->cpu,
                     options->n_repeats);
    if (bench->rows[0].n_rounds < options->n_repeats) {
        rp_buffer_printf(out, " (cold: %d)", bench->rows[0].n_rounds);
    }
    rp_buffer_printf(out, "; replies of %d tokens; %s, seed %" PRIu64 "\n", options->n_tokens,
                     options->files.count ? "text" : "random tokens", lineup->seed);
    rp_lineup_write_text(lineup, out);
    rp_sheet sheet = {.lineup = lineup, .out = out};
    rp_sheet_begin(&sheet, "test", "depth");
    for (size_t i = 0; i < bench->n_rows; i++) write_row(bench, i, &sheet);
    rp_sheet_end(&sheet);
    rp_bench_write_work_table(bench, out);
}

static void write_count(rp_writer *writer, const char *key, double count) {
    if (count >= 0) {
        rp_write_int(writer, key, (int64_t)count);
    } else {
        rp_write_null(writer, key);
    }
}

static void write_sample(rp_writer *writer, const rp_sample *sample) {
    const bool failed = sample->fault[0];
    rp_write_object(writer, NULL);
    rp_write_float(writer, "value", failed ? NAN : (float)sample->value);
    rp_write_float(writer, "seconds", failed ? NAN : (float)sample->seconds);
    write_count(writer, "prompt_tokens", (double)sample->prompt_tokens);
    write_count(writer, "cached_tokens", (double)sample->cached_tokens);
    write_count(writer, "completion_tokens", (double)sample->completion_tokens);
    rp_write_text(writer, "caveat", failed ? NULL : sample->caveat);
    rp_write_text(writer, "fault", failed ? sample->fault : NULL);
    rp_write_object_end(writer);
}

static void write_cell(rp_writer *writer, const rp_bench *bench, size_t row, size_t target) {
    const rp_sample *best = rp_bench_best(bench, row, target);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "name", bench->lineup.targets[target].name);
    rp_write_float(writer, "best", best ? (float)best->value : NAN);
    rp_write_float(writer, "ratio", (float)lead_of_first(bench, row, target));
    if (bench->rows[row].test == RP_TEST_STREAMS) {
        rp_write_float(writer, "over_one_stream", (float)over_one_stream(bench, row, target));
    }
    write_count(writer, "computed_tokens", computed_tokens(best));
    rp_write_array(writer, "samples");
    for (int32_t i = 0; i < bench->rows[row].n_rounds; i++) {
        write_sample(writer, &rp_bench_cell(bench, row, target)[i]);
    }
    rp_write_array_end(writer);
    rp_write_object_end(writer);
}

void rp_bench_write_json(const rp_bench *bench, rp_buffer *out) {
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_lineup_write_json(&bench->lineup, "speed", &writer);
    rp_write_text(&writer, "prompts", bench->options->files.count ? "text" : "random");
    if (bench->options->limits) {
        rp_write_object(&writer, "limits");
        rp_write_float(&writer, "multiply_adds", (float)bench->limits.multiply_adds);
        rp_write_float(&writer, "bytes", (float)bench->limits.bytes);
        rp_write_object_end(&writer);
    }
    rp_write_array(&writer, "results");
    for (size_t index = 0; index < bench->n_rows; index++) {
        const rp_bench_row *row = &bench->rows[index];
        rp_write_object(&writer, NULL);
        rp_write_text(&writer, "test", rp_test_infos[row->test].name);
        rp_write_int(&writer, "depth", row->depth);
        rp_write_int(&writer, "requests", row->n_requests);
        rp_write_text(&writer, "unit", rp_test_infos[row->test].unit);
        rp_bench_write_work_json(bench, index, &writer);
        rp_write_array(&writer, "targets");
        for (size_t i = 0; i < bench->lineup.n_targets; i++) write_cell(&writer, bench, index, i);
        rp_write_array_end(&writer);
        rp_write_object_end(&writer);
    }
    rp_write_array_end(&writer);
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

/* cli/bench/report.c: the samples as a table or as JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/bench/bench.h"

/* Raised when a member of the JSON changes its meaning or goes away. */
enum { FORMAT_VERSION = 1 };

static const rp_sample *best_of(const rp_bench *bench, size_t row, size_t target) {
    return rp_sample_best(bench->rows[row].test, rp_bench_cell(bench, row, target),
                          (size_t)bench->options->n_repeats);
}

/* In what follows, NAN is a figure that there is not. */

/* How many times as fast `a` is as `b`. */
static double speedup(rp_bench_test test, const rp_sample *a, const rp_sample *b) {
    if (!a || !b) return NAN;
    return rp_test_infos[test].is_time ? b->value / a->value : a->value / b->value;
}

static double lead_of_first(const rp_bench *bench, size_t row, size_t target) {
    return speedup(bench->rows[row].test, best_of(bench, row, 0), best_of(bench, row, target));
}

static double over_one_stream(const rp_bench *bench, size_t row, size_t target) {
    size_t alone = row;
    while (bench->rows[alone].n_requests != 1) alone--;
    return speedup(RP_TEST_STREAMS, best_of(bench, row, target), best_of(bench, alone, target));
}

static double computed_tokens(const rp_sample *sample) {
    if (!sample || sample->prompt_tokens < 0 || sample->cached_tokens < 0) return NAN;
    return (double)(sample->prompt_tokens - sample->cached_tokens);
}

typedef struct {
    char text[224];
} cell;

typedef struct {
    const rp_bench *bench;
    rp_buffer *out;
    rp_buffer notes; /* each is a line, and ends in a NUL */
} table;

static cell format_figure(double value, int decimals, const char *suffix) {
    cell out = {"-"};
    if (isfinite(value)) snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, suffix);
    return out;
}

static cell ratio_heading(const rp_bench *bench, size_t target) {
    cell out;
    snprintf(out.text, sizeof out.text, "vs %s", bench->targets[target].name);
    return out;
}

static int width_for(const char *heading) {
    return strlen(heading) > 11 ? (int)strlen(heading) : 11;
}

static void start_line(table *sheet, const char *label, const char *depth, const char *unit) {
    rp_buffer_printf(sheet->out, "%-26s %6s  %-8s", label, depth, unit);
}

static void put_value(table *sheet, size_t target, const char *text) {
    rp_buffer_printf(sheet->out, "  %*s", width_for(sheet->bench->targets[target].name), text);
}

static void put_ratio(table *sheet, size_t target, const char *text) {
    rp_buffer_printf(sheet->out, "  %*s", width_for(ratio_heading(sheet->bench, target).text),
                     text);
}

/* Returns the note's number. Equal notes share one. */
static int add_note(table *sheet, const char *note) {
    int number = 1;
    for (size_t at = 0; at < sheet->notes.size; number++) {
        if (strcmp(sheet->notes.data + at, note) == 0) return number;
        at += strlen(sheet->notes.data + at) + 1;
    }
    rp_buffer_append(&sheet->notes, note, strlen(note) + 1);
    return number;
}

/* The best figure, or "failed"; with a note if any round failed or the figure has a caveat. */
static cell describe_cell(table *sheet, size_t row, size_t target) {
    const rp_bench *bench = sheet->bench;
    const rp_sample *samples = rp_bench_cell(bench, row, target),
                    *best = best_of(bench, row, target);
    const char *fault = NULL;
    int n_failed = 0;
    for (int32_t i = bench->options->n_repeats; i-- > 0;) {
        if (!samples[i].fault[0]) continue;
        fault = samples[i].fault;
        n_failed++;
    }
    cell out = best ? format_figure(best->value, best->value < 1000, "") : (cell){"failed"};
    const char *caveat = best ? best->caveat : NULL;
    if (!fault && !caveat) return out;

    rp_buffer note = {0};
    rp_buffer_printf(&note, "%s: ", bench->targets[target].name);
    if (caveat) rp_buffer_printf(&note, "%s%s", caveat, fault ? "; " : "");
    if (fault && best) {
        rp_buffer_printf(&note, "%d of %d rounds failed: ", n_failed, bench->options->n_repeats);
    }
    if (fault) rp_buffer_text(&note, fault);
    const size_t size = strlen(out.text);
    snprintf(out.text + size, sizeof out.text - size, " [%d]",
             add_note(sheet, rp_buffer_string(&note)));
    sheet->out->failed |= note.failed;
    rp_buffer_free(&note);
    return out;
}

static cell label_row(const rp_bench_row *row) {
    cell out;
    const char *plural = row->n_requests == 1 ? "" : "s";
    if (row->test == RP_TEST_CACHED) {
        snprintf(out.text, sizeof out.text, "cached + %d tokens", RP_QUESTION_TOKENS);
    } else if (row->test == RP_TEST_STREAMS) {
        snprintf(out.text, sizeof out.text, "%d stream%s", row->n_requests, plural);
    } else if (row->test == RP_TEST_SHARED) {
        snprintf(out.text, sizeof out.text, "shared by %d question%s", row->n_requests, plural);
    } else {
        snprintf(out.text, sizeof out.text, row->test == RP_TEST_COLD ? "cold prefill" : "decode");
    }
    return out;
}

static void write_row(table *sheet, size_t index) {
    const rp_bench *bench = sheet->bench;
    const rp_bench_row *row = &bench->rows[index];
    start_line(sheet, label_row(row).text, format_figure(row->depth, 0, "").text,
               rp_test_infos[row->test].unit);
    for (size_t i = 0; i < bench->n_targets; i++) {
        put_value(sheet, i, describe_cell(sheet, index, i).text);
    }
    for (size_t i = 1; i < bench->n_targets; i++) {
        put_ratio(sheet, i, format_figure(lead_of_first(bench, index, i), 2, "x").text);
    }
    rp_buffer_byte(sheet->out, '\n');

    const bool shared = row->test == RP_TEST_SHARED;
    if (!shared && row->n_requests == 1) return;
    start_line(sheet, shared ? "  prompt computed" : "  over one stream", "",
               shared ? "tokens" : "");
    for (size_t i = 0; i < bench->n_targets; i++) {
        const cell figure = shared ? format_figure(computed_tokens(best_of(bench, index, i)), 0, "")
                                   : format_figure(over_one_stream(bench, index, i), 2, "x");
        put_value(sheet, i, figure.text);
    }
    rp_buffer_byte(sheet->out, '\n');
}

static void write_preamble(const rp_bench *bench, rp_buffer *out) {
    const rp_options *options = bench->options;
    rp_buffer_printf(out,
                     "reprise " RP_VERSION " on %s; best of %d; replies of %d tokens; "
                     "%s, seed %" PRIu64 "\n",
                     bench->cpu, options->n_repeats, options->n_tokens,
                     options->files.count ? "text" : "random tokens", bench->seed);
    for (size_t i = 0; i < bench->n_targets; i++) {
        const rp_target *target = &bench->targets[i];
        rp_buffer_printf(out, "%s: %s", target->name, target->model);
        if (i == 0 && bench->local) {
            const rp_backend_options *backend = &bench->local->backend;
            rp_buffer_printf(out, ", %s weights, %s KV, %s, %d thread%s\n",
                             rp_weight_format_name(backend->weight_format),
                             rp_kv_format_name(backend->kv_format), rp_isa_name(backend->isa),
                             backend->n_threads, backend->n_threads == 1 ? "" : "s");
        } else {
            rp_buffer_printf(out, " at %s\n", target->url);
        }
    }
    rp_buffer_byte(out, '\n');
}

void rp_bench_write_table(const rp_bench *bench, rp_buffer *out) {
    table sheet = {.bench = bench, .out = out};
    write_preamble(bench, out);
    start_line(&sheet, "test", "depth", "unit");
    for (size_t i = 0; i < bench->n_targets; i++) put_value(&sheet, i, bench->targets[i].name);
    for (size_t i = 1; i < bench->n_targets; i++) {
        put_ratio(&sheet, i, ratio_heading(bench, i).text);
    }
    rp_buffer_byte(out, '\n');
    for (size_t i = 0; i < bench->n_rows; i++) write_row(&sheet, i);

    if (bench->n_targets > 1 || sheet.notes.size) rp_buffer_byte(out, '\n');
    if (bench->n_targets > 1) {
        rp_buffer_printf(out, "\"vs\" is how many times as fast %s is.\n", bench->targets[0].name);
    }
    int number = 1;
    for (size_t at = 0; at < sheet.notes.size; at += strlen(sheet.notes.data + at) + 1) {
        rp_buffer_printf(out, "[%d] %s\n", number++, sheet.notes.data + at);
    }
    out->failed |= sheet.notes.failed;
    rp_buffer_free(&sheet.notes);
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
    const rp_sample *best = best_of(bench, row, target);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "name", bench->targets[target].name);
    rp_write_float(writer, "best", best ? (float)best->value : NAN);
    rp_write_float(writer, "ratio", (float)lead_of_first(bench, row, target));
    if (bench->rows[row].test == RP_TEST_STREAMS) {
        rp_write_float(writer, "over_one_stream", (float)over_one_stream(bench, row, target));
    }
    write_count(writer, "computed_tokens", computed_tokens(best));
    rp_write_array(writer, "samples");
    for (int32_t i = 0; i < bench->options->n_repeats; i++) {
        write_sample(writer, &rp_bench_cell(bench, row, target)[i]);
    }
    rp_write_array_end(writer);
    rp_write_object_end(writer);
}

static void write_target(rp_writer *writer, const rp_target *target, const rp_runtime *local) {
    rp_write_object(writer, NULL);
    rp_write_text(writer, "name", target->name);
    rp_write_text(writer, "url", local ? NULL : target->url);
    rp_write_text(writer, "model", target->model);
    if (local) {
        rp_write_int(writer, "threads", local->backend.n_threads);
        rp_write_text(writer, "isa", rp_isa_name(local->backend.isa));
        rp_write_text(writer, "weight_format", rp_weight_format_name(local->backend.weight_format));
        rp_write_text(writer, "kv_format", rp_kv_format_name(local->backend.kv_format));
        rp_write_text(writer, "fingerprint", rp_engine_describe(local->engine)->fingerprint);
    }
    rp_write_object_end(writer);
}

void rp_bench_write_json(const rp_bench *bench, rp_buffer *out) {
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_write_int(&writer, "format", FORMAT_VERSION);
    rp_write_text(&writer, "version", RP_VERSION);
    rp_write_text(&writer, "cpu", bench->cpu);
    write_count(&writer, "threads", bench->local ? bench->local->backend.n_threads : -1);
    rp_write_uint(&writer, "seed", bench->seed);
    rp_write_text(&writer, "prompts", bench->options->files.count ? "text" : "random");
    rp_write_int(&writer, "repeat", bench->options->n_repeats);
    rp_write_int(&writer, "tokens", bench->options->n_tokens);
    rp_write_array(&writer, "targets");
    for (size_t i = 0; i < bench->n_targets; i++) {
        write_target(&writer, &bench->targets[i], i == 0 ? bench->local : NULL);
    }
    rp_write_array_end(&writer);
    rp_write_array(&writer, "results");
    for (size_t index = 0; index < bench->n_rows; index++) {
        const rp_bench_row *row = &bench->rows[index];
        rp_write_object(&writer, NULL);
        rp_write_text(&writer, "test", rp_test_infos[row->test].name);
        rp_write_int(&writer, "depth", row->depth);
        rp_write_int(&writer, "requests", row->n_requests);
        rp_write_text(&writer, "unit", rp_test_infos[row->test].unit);
        rp_write_array(&writer, "targets");
        for (size_t i = 0; i < bench->n_targets; i++) write_cell(&writer, bench, index, i);
        rp_write_array_end(&writer);
        rp_write_object_end(&writer);
    }
    rp_write_array_end(&writer);
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

/* tools/bench/long_context/report.c: the outcomes as a table or as JSON. */
#include <inttypes.h>
#include <math.h>

#include "tools/bench/long_context/load.h"
#include "tools/bench/sheet.h"

typedef enum { TIME, RATE, FACTOR, COUNT } figure_kind;

/* The JSON has seconds and bytes; `scale` makes the table's unit of them. */
static const struct {
    const char *key, *label, *unit;
    double scale;
    figure_kind kind;
} infos[RP_FIGURE_COUNT] = {
    [RP_FIGURE_COLD] = {"cold_seconds", "first token, cold", "ms", 1e3, TIME},
    [RP_FIGURE_CACHED] = {"cached_seconds", "first token, cached", "ms", 1e3, TIME},
    [RP_FIGURE_GAIN] = {"cold_over_cached", "  sooner than cold", "times", 1, FACTOR},
    [RP_FIGURE_TOKEN] = {"token_seconds", "  each later token", "ms", 1e3, TIME},
    [RP_FIGURE_DURATION] = {"load_seconds", "whole load, from cold", "s", 1, TIME},
    [RP_FIGURE_THROUGHPUT] = {"load_tokens_per_second", "  throughput", "tokens/s", 1, RATE},
    [RP_FIGURE_LOAD_FIRST] = {"load_first_seconds", "  median first token", "s", 1, TIME},
    [RP_FIGURE_LOAD_TOKEN] = {"load_token_seconds", "  each later token", "ms", 1e3, TIME},
    [RP_FIGURE_PROMPT] = {"prompt_tokens", "  prompts", "tokens", 1, COUNT},
    [RP_FIGURE_COMPUTED] = {"computed_tokens", "  prompts, computed", "tokens", 1, COUNT},
    [RP_FIGURE_DRAFTED] = {"drafted_tokens", "  replies, drafted", "tokens", 1, COUNT},
    [RP_FIGURE_KV] = {"kv_bytes", "KV after the load", "MB", 1e-6, COUNT},
    [RP_FIGURE_MEMORY] = {"peak_resident_bytes", "peak resident memory", "MB", 1e-6, COUNT},
    [RP_FIGURE_RIGHT] = {"right_answers", "right answers", "%", 100, FACTOR},
};

static double figure_of(const rp_load *load, int32_t size_index, size_t target, rp_figure figure) {
    return rp_load_outcome(load, size_index, target)->figures[figure];
}

/* A phase's notes go on its leading figure. */
static rp_cell describe_cell(const rp_outcome *outcome, rp_figure figure, size_t target,
                             rp_sheet *sheet) {
    const double value = outcome->figures[figure] * infos[figure].scale;
    const int decimals = infos[figure].kind == COUNT || value >= 1000 ? 0 : value < 10 ? 2 : 1;
    rp_cell out = rp_cell_figure(value, decimals, "");
    if (figure != RP_FIGURE_DURATION && figure != RP_FIGURE_CACHED) return out;
    const rp_phase *phase = figure == RP_FIGURE_CACHED ? &outcome->cached : &outcome->load;
    if (phase->fault[0] && isnan(value)) out = (rp_cell){"failed"};
    if (phase->fault[0]) rp_sheet_note(sheet, target, phase->fault, &out);
    if (phase->caveat) rp_sheet_note(sheet, target, phase->caveat, &out);
    return out;
}

static void write_line(const rp_load *load, int32_t size_index, rp_figure figure, rp_sheet *sheet) {
    const size_t n_targets = load->lineup.n_targets;
    const figure_kind kind = infos[figure].kind;
    rp_sheet_start_line(sheet, infos[figure].label,
                        rp_cell_figure(load->sizes.items[size_index], 0, "").text,
                        infos[figure].unit);
    for (size_t i = 0; i < n_targets; i++) {
        const rp_outcome *outcome = rp_load_outcome(load, size_index, i);
        rp_sheet_put_value(sheet, i, describe_cell(outcome, figure, i, sheet).text);
    }
    for (size_t i = 1; i < n_targets && (kind == TIME || kind == RATE); i++) {
        const double ratio =
            figure_of(load, size_index, 0, figure) / figure_of(load, size_index, i, figure);
        rp_sheet_put_ratio(sheet, i, kind == RATE ? ratio : 1 / ratio);
    }
    rp_buffer_byte(sheet->out, '\n');
}

void rp_load_write_table(const rp_load *load, rp_buffer *out) {
    const rp_options *options = load->options;
    rp_buffer_printf(out,
                     "reprise " RP_VERSION " on %s; %d requests at once; %zu questions on %s; "
                     "replies of %d tokens; seed %" PRIu64 "\n",
                     load->lineup.cpu, options->n_requests, load->dataset.n_questions,
                     options->files.count ? "the text" : "Don Quixote", options->n_tokens,
                     load->lineup.seed);
    rp_lineup_write_text(&load->lineup, out);
    rp_sheet sheet = {.lineup = &load->lineup, .out = out};
    rp_sheet_begin(&sheet, "figure", "context");
    for (int32_t i = 0; i < load->sizes.count; i++) {
        if (i > 0) rp_buffer_byte(out, '\n');
        for (rp_figure figure = 0; figure < RP_FIGURE_COUNT; figure++) {
            if (figure == RP_FIGURE_RIGHT && !options->n_facts) continue;
            write_line(load, i, figure, &sheet);
        }
    }
    rp_sheet_end(&sheet);
}

static void write_phase(rp_writer *writer, const char *key, const rp_phase *phase) {
    rp_write_object(writer, key);
    rp_write_text(writer, "caveat", phase->caveat);
    rp_write_text(writer, "fault", phase->fault[0] ? phase->fault : NULL);
    rp_write_object_end(writer);
}

static void write_outcome(rp_writer *writer, const char *name, const rp_outcome *outcome) {
    rp_write_object(writer, NULL);
    rp_write_text(writer, "name", name);
    rp_write_int(writer, "requests", outcome->n_requests);
    for (rp_figure figure = 0; figure < RP_FIGURE_COUNT; figure++) {
        const double value = outcome->figures[figure];
        if (infos[figure].kind == COUNT && fabs(value) < 0x1p62) {
            rp_write_int(writer, infos[figure].key, (int64_t)value);
        } else {
            rp_write_float(writer, infos[figure].key, (float)value);
        }
    }
    write_phase(writer, "load", &outcome->load);
    write_phase(writer, "cached", &outcome->cached);
    rp_write_object_end(writer);
}

void rp_load_write_json(const rp_load *load, rp_buffer *out) {
    const rp_lineup *lineup = &load->lineup;
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_lineup_write_json(lineup, "long-context", &writer);
    rp_write_text(&writer, "prompts", load->options->files.count ? "text" : "book");
    rp_write_int(&writer, "requests", load->options->n_requests);
    rp_write_uint(&writer, "questions", load->dataset.n_questions);
    rp_write_array(&writer, "results");
    for (int32_t index = 0; index < load->sizes.count; index++) {
        rp_write_object(&writer, NULL);
        rp_write_int(&writer, "context_tokens", load->sizes.items[index]);
        rp_write_array(&writer, "targets");
        for (size_t i = 0; i < lineup->n_targets; i++) {
            write_outcome(&writer, lineup->targets[i].name, rp_load_outcome(load, index, i));
        }
        rp_write_array_end(&writer);
        rp_write_object_end(&writer);
    }
    rp_write_array_end(&writer);
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

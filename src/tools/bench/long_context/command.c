/* tools/bench/long_context/command.c: `reprise bench long-context`. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "tools/bench/long_context/load.h"

/* For a question's number and frame, and for tokens that change where the text is cut. */
enum { PROMPT_SLACK = 64 };

static int compare_sizes(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* `text` is "NAME[=N]". */
static rp_status spare_target(rp_load *load, const char *text, rp_error *err) {
    const size_t name_size = strcspn(text, "=");
    const char *digits = text + name_size + (text[name_size] == '=');
    if (text[name_size] && (!*digits || digits[strspn(digits, "0123456789")])) {
        return rp_fail(err, RP_INVALID, "'%s' is not a number of tokens", digits);
    }
    const long long least = strtoll(digits, NULL, 10);
    bool found = false;
    for (size_t target = 0; target < load->lineup.n_targets; target++) {
        const char *name = load->lineup.targets[target].name;
        if (strlen(name) != name_size || strncmp(name, text, name_size) != 0) continue;
        found = true;
        for (int32_t i = 0; i < load->sizes.count; i++) {
            if (load->sizes.items[i] < least) continue;
            *rp_load_outcome(load, i, target) =
                rp_outcome_begin(1, true, load->options->n_repeats > 0);
        }
    }
    if (found) return RP_OK;
    return rp_fail(err, RP_INVALID, "no target is called '%.*s'; name one with --url NAME=URL",
                   (int)name_size, text);
}

/* A mistake in the flags is RP_INVALID. */
static rp_status plan(rp_load *load, rp_error *err) {
    const rp_options *options = load->options;
    if (options->n_facts && options->questions.count) {
        return rp_fail(err, RP_INVALID, "--facts brings its own questions; leave out --question");
    }
    RP_TRY(rp_lineup_plan(options, &load->lineup, err));
    load->sizes = options->depths;
    qsort(load->sizes.items, (size_t)load->sizes.count, sizeof *load->sizes.items, compare_sizes);
    const size_t count = (size_t)load->sizes.count * load->lineup.n_targets;
    load->outcomes = rp_alloc(count, sizeof *load->outcomes);
    if (!load->outcomes) return rp_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        load->outcomes[i] = rp_outcome_begin(options->n_requests, false, options->n_repeats > 0);
    }
    for (size_t i = 0; i < options->no_loads.count; i++) {
        const rp_status status = spare_target(load, options->no_loads.items[i], err);
        if (status != RP_OK) return rp_error_context(err, status, "--no-load");
    }
    return RP_OK;
}

/* The tokenizer comes with the engine, so a question is taken to have a token for each byte. */
static int32_t longest_sequence(const rp_load *load) {
    const char *const *questions;
    size_t longest = 0;
    for (size_t i = rp_dataset_questions(load->options, &questions); i-- > 0;) {
        if (strlen(questions[i]) > longest) longest = strlen(questions[i]);
    }
    return rp_lineup_deepest(&load->lineup) + (int32_t)longest + PROMPT_SLACK +
           load->options->n_tokens;
}

static rp_status open_dataset(rp_load *load, const rp_buffer *text, rp_error *err) {
    const rp_tokenizer *tokenizer;
    RP_TRY(rp_lineup_tokenizer(&load->lineup, &tokenizer, err));
    RP_TRY(rp_dataset_open(load->options, tokenizer, text, load->lineup.seed, &load->dataset, err));
    const size_t n_tokens = load->dataset.text.count;
    if (n_tokens < (size_t)rp_lineup_deepest(&load->lineup)) {
        rp_log(RP_LOG_WARNING, "the text has only %zu tokens, so it repeats", n_tokens);
    }
    return RP_OK;
}

static rp_status write_dataset(const rp_load *load, rp_error *err) {
    rp_buffer text = {0};
    rp_status status = rp_dataset_write(&load->dataset, load->options, &text, err);
    if (status == RP_OK) status = rp_write_output(load->options->dataset_path, &text, err);
    rp_buffer_free(&text);
    return status;
}

/* Prints what there is, however the measuring ended. */
static rp_status measure_and_report(rp_load *load, rp_error *err) {
    if (load->lineup.local) rp_runtime_check_context(load->lineup.local);
    const rp_status measured = rp_load_measure(load, err);
    rp_buffer text = {0};
    (load->options->json ? rp_load_write_json : rp_load_write_table)(load, &text);
    RP_TRY(rp_print_report(&text, err));
    RP_TRY(measured);

    const size_t count = (size_t)load->sizes.count * load->lineup.n_targets;
    size_t n_failed = 0;
    for (size_t i = 0; i < count; i++) {
        n_failed += load->outcomes[i].load.fault[0] || load->outcomes[i].cached.fault[0];
    }
    if (n_failed == 0) return RP_OK;
    return rp_fail(err, RP_IO, "%zu of %zu turns had a fault; the report says why", n_failed,
                   count);
}

static rp_status run(rp_load *load, rp_error *err) {
    const bool measures = !load->options->dataset_path;
    rp_buffer text = {0};
    rp_status status = rp_lineup_read_text(&load->lineup, &text, err);
    if (status == RP_OK && measures) {
        status = rp_lineup_open(&load->lineup, longest_sequence(load), err);
    }
    if (status == RP_OK) status = open_dataset(load, &text, err);
    rp_buffer_free(&text);
    RP_TRY(status);
    return measures ? measure_and_report(load, err) : write_dataset(load, err);
}

rp_exit rp_command_long_context(const rp_options *options, rp_error *err) {
    rp_load load = {.options = options};
    const rp_status status = plan(&load, err);
    rp_exit result = status == RP_INVALID ? RP_EXIT_USAGE : rp_exit_for(status);
    if (result == RP_EXIT_OK) result = rp_exit_for_run(run(&load, err));
    rp_dataset_free(&load.dataset);
    rp_lineup_close(&load.lineup);
    rp_free(load.outcomes);
    return result;
}

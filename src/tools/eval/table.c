/* tools/eval/table.c: the rows as text. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/flags.h"
#include "cli/runtime.h"
#include "tools/eval/eval.h"

static const char *plural(int32_t count) {
    return count == 1 ? "" : "s";
}

/* The columns KL, s.e. and same top. */
static void write_distance(const rp_quality *summary, rp_buffer *out) {
    char error[32] = "-";
    if (!isnan(summary->divergence_error)) {
        snprintf(error, sizeof error, "%.2f", 1000 * summary->divergence_error);
    }
    rp_buffer_printf(out, " %8.2f %7s %7.1f%%", 1000 * summary->divergence, error,
                     100 * summary->same_top);
}

static void write_setting(const rp_eval *eval, const rp_setting_row *row, rp_buffer *out) {
    char budget[16] = "-";
    if (row->budget) snprintf(budget, sizeof budget, "%d", row->budget);
    rp_buffer_printf(
        out, "%-7s %-3s %6s %7.1f %7" PRIu64 " %7.1f", rp_weight_format_name(row->weight_format),
        rp_kv_format_name(row->kv_format), budget, (double)row->weight_bytes / (1 << 20),
        row->page_bytes / RP_PAGE_TOKENS, (double)rp_eval_kv_bytes(eval, row) / (1 << 20));
    if (row->scores) {
        const rp_quality summary = rp_score_summarize(row->scores, eval->corpus.n_samples);
        write_distance(&summary, out);
        rp_buffer_printf(out, " %8.2f", summary.perplexity);
    } else {
        rp_buffer_printf(out, " %8s %7s %8s %8s", "-", "-", "-", "-");
    }
    if (eval->facts.count) {
        rp_buffer_printf(out, " %6d %5d", rp_eval_recalled(eval, row, false),
                         rp_eval_recalled(eval, row, true));
    }
    rp_buffer_byte(out, '\n');
}

static void write_settings(const rp_eval *eval, rp_buffer *out) {
    static const char *const headings[][3] = {
        {"                   weights      KV      KV", "                      same         ",
         " recall"},
        {"weights KV  budget     MiB B/token     MiB", "       KL    s.e.      top      ppl",
         "    now later"},
    };
    for (size_t i = 0; i < RP_COUNT(headings); i++) {
        rp_buffer_printf(out, "%s%s%s\n", headings[i][0], headings[i][1],
                         eval->facts.count ? headings[i][2] : "");
    }
    for (size_t i = 0; i < eval->n_settings; i++) write_setting(eval, &eval->settings[i], out);
    rp_buffer_byte(out, '\n');
    if (rp_eval_runs(eval, RP_EVAL_FORMATS)) {
        rp_buffer_text(out, "Formats are compared with f16 weights and f16 KV.\n");
    }
    if (rp_eval_runs(eval, RP_EVAL_EVICTION) && eval->options->kv_budgets.count) {
        rp_buffer_text(out, "A budget is compared with the first row, which has none.\n");
    }
    if (eval->facts.count) {
        rp_buffer_printf(
            out,
            "Recall is out of %d fact%s, asked about in the prompt (now) or after it (later).\n",
            eval->facts.count, plural(eval->facts.count));
    }
}

static void write_shift(const rp_eval *eval, const rp_shift_row *row, rp_buffer *out) {
    const int32_t n_samples = eval->corpus.n_samples;
    const rp_quality summary = rp_score_summarize(row->scores, n_samples);
    char name[32];
    if (row->turns) {
        snprintf(name, sizeof name, "%s x%d", rp_edit_choices[row->edit].name, row->turns);
    } else {
        snprintf(name, sizeof name, "%s", rp_edit_choices[row->edit].name);
    }
    rp_buffer_printf(out, "%-13s %5d %7.0f %8.0f", name, row->least_run,
                     (double)(row->n_prefix + row->n_shifted) / n_samples,
                     (double)row->n_computed / n_samples);
    write_distance(&summary, out);
    rp_buffer_printf(out, " %8.2f %8.2f\n", summary.yardstick_perplexity, summary.perplexity);
}

static void write_shifts(const rp_eval *eval, rp_buffer *out) {
    rp_buffer_text(
        out, "              least  tokens   tokens                      same      ppl      ppl\n"
             "edit            run  reused computed       KL    s.e.      top     cold  shifted\n");
    for (size_t i = 0; i < eval->n_shifts; i++) write_shift(eval, &eval->shifts[i], out);
    rp_buffer_printf(
        out,
        "\nShifting is compared with a cold run of the edited prompt, in %s weights and %s KV.\n",
        rp_weight_format_name((rp_weight_format)eval->options->weight_format),
        rp_kv_format_name((rp_kv_format)eval->options->kv_format));
}

void rp_eval_write_tables(const rp_eval *eval, rp_buffer *out) {
    const rp_corpus *corpus = &eval->corpus;
    rp_buffer_printf(out, "reprise " RP_VERSION ": %s\n", rp_options_model(eval->options));
    rp_buffer_printf(out, "depth %d, %d sample%s of %d scored token%s, seed %" PRIu64 "\n\n",
                     corpus->depth, corpus->n_samples, plural(corpus->n_samples), corpus->n_scored,
                     plural(corpus->n_scored), corpus->seed);
    if (eval->n_settings) write_settings(eval, out);
    if (eval->n_settings && eval->n_shifts) rp_buffer_byte(out, '\n');
    if (eval->n_shifts) write_shifts(eval, out);
    rp_buffer_text(out, "KL is in 0.001 nats for each token; s.e. is its standard error over the\n"
                        "samples; ppl is perplexity.\n");
}

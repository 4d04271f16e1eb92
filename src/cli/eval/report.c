/* cli/eval/report.c: the rows as a table, and as JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json_write.h"
#include "cli/eval/eval.h"
#include "cli/flags.h"
#include "cli/runtime.h"

enum { FORMAT_VERSION = 1 };

static const char *edit_name(rp_edit edit) {
    return rp_edit_choices[edit].name;
}

static const rp_backend_options *backend_of(const rp_eval *eval) {
    return rp_backend_get_options(rp_model_backend(eval->model));
}

static double per_sample(const rp_eval *eval, int64_t sum) {
    return (double)sum / eval->corpus.n_samples;
}

static void write_line(const rp_eval *eval, const rp_eval_row *row, rp_buffer *out) {
    const rp_quality summary = rp_score_summarize(row->scores, eval->corpus.n_samples);
    char name[32], error[32] = "-";
    if (row->turns) {
        snprintf(name, sizeof name, "%s x%d", edit_name(row->edit), row->turns);
    } else {
        snprintf(name, sizeof name, "%s", edit_name(row->edit));
    }
    if (!isnan(summary.divergence_error)) {
        snprintf(error, sizeof error, "%.2f", 1000 * summary.divergence_error);
    }
    rp_buffer_printf(out, "%-13s %5d %7.0f %8.0f %8.2f %7s %7.1f%% %8.2f %8.2f\n", name,
                     row->least_run, per_sample(eval, row->n_prefix + row->n_shifted),
                     per_sample(eval, row->n_computed), 1000 * summary.divergence, error,
                     100 * summary.same_top, summary.yardstick_perplexity, summary.perplexity);
}

void rp_eval_write_table(const rp_eval *eval, rp_buffer *out) {
    static const char *const headings[][9] = {
        {"", "least", "tokens", "tokens", "", "", "same", "ppl", "ppl"},
        {"edit", "run", "reused", "computed", "KL", "s.e.", "top", "cold", "shifted"},
    };
    const rp_corpus *corpus = &eval->corpus;
    rp_buffer_printf(out, "reprise " RP_VERSION ": %s, %s weights, %s KV\n",
                     rp_options_model(eval->options),
                     rp_weight_format_name(backend_of(eval)->weight_format),
                     rp_kv_format_name(backend_of(eval)->kv_format));
    rp_buffer_printf(out, "depth %d, %d sample%s of %d scored token%s, seed %" PRIu64 "\n\n",
                     corpus->depth, corpus->n_samples, corpus->n_samples == 1 ? "" : "s",
                     corpus->n_scored, corpus->n_scored == 1 ? "" : "s", corpus->seed);
    for (size_t i = 0; i < RP_COUNT(headings); i++) {
        const char *const *words = headings[i];
        rp_buffer_printf(out, "%-13s %5s %7s %8s %8s %7s %8s %8s %8s\n", words[0], words[1],
                         words[2], words[3], words[4], words[5], words[6], words[7], words[8]);
    }
    for (size_t i = 0; i < eval->n_rows; i++) write_line(eval, &eval->rows[i], out);
    rp_buffer_text(out,
                   "\nKL is from a cold run of the edited prompt, in 0.001 nats for each "
                   "token;\ns.e. is its standard error over the samples; ppl is perplexity.\n");
}

static void write_figures(rp_writer *writer, const rp_quality *summary) {
    rp_write_double(writer, "kl", summary->divergence);
    rp_write_double(writer, "same_top", summary->same_top);
    rp_write_double(writer, "yardstick_perplexity", summary->yardstick_perplexity);
    rp_write_double(writer, "perplexity", summary->perplexity);
}

static void write_result(rp_writer *writer, const rp_eval *eval, const rp_eval_row *row) {
    const rp_quality summary = rp_score_summarize(row->scores, eval->corpus.n_samples);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "setting", row->setting);
    rp_write_text(writer, "edit", edit_name(row->edit));
    rp_write_int(writer, "turns", row->turns);
    rp_write_int(writer, "least_run", row->least_run);
    rp_write_double(writer, "prefix_tokens", per_sample(eval, row->n_prefix));
    rp_write_double(writer, "shifted_tokens", per_sample(eval, row->n_shifted));
    rp_write_double(writer, "computed_tokens", per_sample(eval, row->n_computed));
    write_figures(writer, &summary);
    rp_write_double(writer, "kl_error", summary.divergence_error);
    rp_write_array(writer, "samples");
    for (int32_t i = 0; i < eval->corpus.n_samples; i++) {
        const rp_quality sample = rp_score_summarize(&row->scores[i], 1);
        rp_write_object(writer, NULL);
        write_figures(writer, &sample);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
    rp_write_object_end(writer);
}

void rp_eval_write_json(const rp_eval *eval, rp_buffer *out) {
    char fingerprint[RP_DIGEST_HEX_SIZE];
    rp_digest_hex(rp_model_fingerprint(eval->model), fingerprint);
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_write_int(&writer, "format", FORMAT_VERSION);
    rp_write_text(&writer, "version", RP_VERSION);
    rp_write_text(&writer, "model", rp_options_model(eval->options));
    rp_write_text(&writer, "weight_format", rp_weight_format_name(backend_of(eval)->weight_format));
    rp_write_text(&writer, "kv_format", rp_kv_format_name(backend_of(eval)->kv_format));
    rp_write_text(&writer, "fingerprint", fingerprint);
    rp_write_int(&writer, "depth", eval->corpus.depth);
    rp_write_int(&writer, "tokens", eval->corpus.n_scored);
    rp_write_uint(&writer, "seed", eval->corpus.seed);
    rp_write_array(&writer, "results");
    for (size_t i = 0; i < eval->n_rows; i++) write_result(&writer, eval, &eval->rows[i]);
    rp_write_array_end(&writer);
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

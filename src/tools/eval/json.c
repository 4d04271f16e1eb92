/* tools/eval/json.c: the rows as JSON. */
#include "base/json_write.h"
#include "cli/flags.h"
#include "cli/runtime.h"
#include "tools/eval/eval.h"

enum { FORMAT_VERSION = 1 };

static void write_figures(rp_writer *writer, const rp_quality *summary) {
    rp_write_double(writer, "kl", summary->divergence);
    rp_write_double(writer, "same_top", summary->same_top);
    rp_write_double(writer, "yardstick_perplexity", summary->yardstick_perplexity);
    rp_write_double(writer, "perplexity", summary->perplexity);
}

static void write_scores(rp_writer *writer, const rp_score *scores, int32_t n_samples) {
    const rp_quality summary = rp_score_summarize(scores, n_samples);
    write_figures(writer, &summary);
    rp_write_double(writer, "kl_error", summary.divergence_error);
    rp_write_array(writer, "samples");
    for (int32_t i = 0; i < n_samples; i++) {
        const rp_quality sample = rp_score_summarize(&scores[i], 1);
        rp_write_object(writer, NULL);
        write_figures(writer, &sample);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
}

static void write_formats(rp_writer *writer, rp_weight_format weights, rp_kv_format kv,
                          const rp_digest *fingerprint) {
    char hex[RP_DIGEST_HEX_SIZE];
    rp_digest_hex(fingerprint, hex);
    rp_write_text(writer, "weight_format", rp_weight_format_name(weights));
    rp_write_text(writer, "kv_format", rp_kv_format_name(kv));
    rp_write_text(writer, "fingerprint", hex);
}

static void write_recall(rp_writer *writer, const rp_eval *eval, const rp_setting_row *row) {
    rp_write_int(writer, "recalled", rp_eval_recalled(eval, row, false));
    rp_write_int(writer, "recalled_later", rp_eval_recalled(eval, row, true));
    rp_write_array(writer, "facts");
    for (int32_t i = 0; i < eval->facts.count; i++) {
        const rp_answer *answer = &row->answers[i];
        rp_write_object(writer, NULL);
        rp_write_int(writer, "sample", i / eval->facts.per_sample);
        rp_write_int(writer, "position", eval->facts.items[i].position);
        rp_write_text(writer, "owner", eval->facts.items[i].owner);
        rp_write_int(writer, "number", eval->facts.items[i].number);
        rp_write_bool(writer, "recalled", rp_score_all_right(&answer->at_once));
        rp_write_double(writer, "loss", answer->at_once.loss);
        rp_write_bool(writer, "recalled_later", rp_score_all_right(&answer->later));
        rp_write_double(writer, "loss_later", answer->later.loss);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
}

static void write_setting(rp_writer *writer, const rp_eval *eval, const rp_setting_row *row) {
    rp_write_object(writer, NULL);
    rp_write_text(writer, "setting", row->budget ? "eviction" : "formats");
    write_formats(writer, row->weight_format, row->kv_format, &row->fingerprint);
    rp_write_int(writer, "kv_budget", row->budget);
    rp_write_uint(writer, "weight_bytes", row->weight_bytes);
    rp_write_uint(writer, "kv_bytes_per_token", row->page_bytes / RP_PAGE_TOKENS);
    rp_write_uint(writer, "kv_bytes", rp_eval_kv_bytes(eval, row));
    if (row->scores) write_scores(writer, row->scores, eval->corpus.n_samples);
    if (eval->facts.count) write_recall(writer, eval, row);
    rp_write_object_end(writer);
}

static void write_shift(rp_writer *writer, const rp_eval *eval, const rp_shift_row *row) {
    const int32_t n_samples = eval->corpus.n_samples;
    rp_write_object(writer, NULL);
    rp_write_text(writer, "setting", "shift");
    rp_write_text(writer, "edit", rp_edit_choices[row->edit].name);
    rp_write_int(writer, "turns", row->turns);
    rp_write_int(writer, "least_run", row->least_run);
    rp_write_double(writer, "prefix_tokens", (double)row->n_prefix / n_samples);
    rp_write_double(writer, "shifted_tokens", (double)row->n_shifted / n_samples);
    rp_write_double(writer, "computed_tokens", (double)row->n_computed / n_samples);
    write_scores(writer, row->scores, n_samples);
    rp_write_object_end(writer);
}

void rp_eval_write_json(const rp_eval *eval, rp_buffer *out) {
    const rp_options *options = eval->options;
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_write_int(&writer, "format", FORMAT_VERSION);
    rp_write_text(&writer, "version", RP_VERSION);
    rp_write_text(&writer, "model", rp_options_model(options));
    write_formats(&writer, (rp_weight_format)options->weight_format,
                  (rp_kv_format)options->kv_format, rp_model_fingerprint(eval->service->model));
    rp_write_int(&writer, "depth", eval->corpus.depth);
    rp_write_int(&writer, "tokens", eval->corpus.n_scored);
    rp_write_uint(&writer, "seed", eval->corpus.seed);
    rp_write_array(&writer, "results");
    for (size_t i = 0; i < eval->n_settings; i++) write_setting(&writer, eval, &eval->settings[i]);
    for (size_t i = 0; i < eval->n_shifts; i++) write_shift(&writer, eval, &eval->shifts[i]);
    rp_write_array_end(&writer);
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

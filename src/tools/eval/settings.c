/* tools/eval/settings.c: formats, eviction and recall.
 *
 * Each pair of formats computes each prompt once; its continuation, every question and every budget
 * start from those pages. The pairs take turns, so that a large model's weights and KV are in use
 * in one form at a time. f16 goes first, and leaves its logits for the others. */
#include "base/alloc.h"
#include "cli/runtime.h"
#include "service/machine.h"
#include "terminal/terminal.h"
#include "tools/eval/eval.h"

typedef struct {
    const rp_eval *eval;
    float *f16_logits;   /* [sample][scored token][vocabulary]; NULL without the formats test */
    float *whole_logits; /* one sample's, with no budget; NULL without the eviction test */

    /* One pair of formats: its row, and after it those of its budgets. */
    rp_setting_row *rows;
    size_t n_rows;
    rp_tokens text;      /* the prompt and its continuation */
    rp_tokens questions; /* for each of its facts, the prompt and the exchange */
} experiment;

int32_t rp_eval_settings_longest(const rp_eval *eval) {
    const bool scores = rp_eval_runs(eval, RP_EVAL_FORMATS) || rp_eval_runs(eval, RP_EVAL_EVICTION);
    const int32_t scored = scores ? eval->corpus.n_scored : 0, asked = eval->facts.longest_exchange;
    return eval->corpus.depth + (scored > asked ? scored : asked);
}

uint64_t rp_eval_kv_bytes(const rp_eval *eval, const rp_setting_row *row) {
    const int32_t all = rp_pages_for(rp_eval_settings_longest(eval));
    const int32_t allowed = row->budget / RP_PAGE_TOKENS;
    return row->page_bytes *
           (uint64_t)((allowed > 0 && allowed < all ? allowed : all) + row->state_pages);
}

int32_t rp_eval_recalled(const rp_eval *eval, const rp_setting_row *row, bool later) {
    int32_t count = 0;
    for (int32_t i = 0; i < eval->facts.count; i++) {
        count += rp_score_all_right(later ? &row->answers[i].later : &row->answers[i].at_once);
    }
    return count;
}

rp_status rp_eval_reserve_logits(const rp_eval *eval, size_t count, float **out, rp_error *err) {
    const size_t size = rp_eval_sample_floats(eval) * sizeof(float);
    if (count > rp_machine_memory("") / 2 / size) {
        return rp_fail(
            err, RP_NO_MEMORY,
            "the logits to compare with take %s for each of %zu prompts, over half of the memory; "
            "lower --tokens or --samples",
            rp_format_size(size).text, count);
    }
    *out = rp_alloc(count, size);
    return *out ? RP_OK : rp_no_memory(err);
}

static bool is_f16(const rp_setting_row *row) {
    return row->weight_format == RP_WEIGHTS_F16 && row->kv_format == RP_KV_F16;
}

static rp_status add_row(rp_eval *eval, rp_setting_row row, bool scored, rp_error *err) {
    if (!rp_grow(&eval->settings, &eval->settings_capacity, eval->n_settings + 1, sizeof row)) {
        return rp_no_memory(err);
    }
    if (scored) row.scores = rp_alloc((size_t)eval->corpus.n_samples, sizeof *row.scores);
    row.answers = rp_alloc((size_t)eval->facts.count, sizeof *row.answers);
    eval->settings[eval->n_settings++] = row;
    return row.answers && (row.scores || !scored) ? RP_OK : rp_no_memory(err);
}

static rp_status add_rows(rp_eval *eval, rp_error *err) {
    const rp_ints *weights = &eval->options->weight_formats, *kvs = &eval->options->kv_formats;
    const rp_ints *budgets = &eval->options->kv_budgets;
    const bool formats = rp_eval_runs(eval, RP_EVAL_FORMATS);
    const bool eviction = rp_eval_runs(eval, RP_EVAL_EVICTION);
    const bool recall = rp_eval_runs(eval, RP_EVAL_RECALL);
    const int32_t n_pairs = formats || recall ? weights->count * kvs->count : 1;
    bool has_f16 = false;
    for (int32_t i = 0; i < n_pairs; i++) {
        rp_setting_row row = {.weight_format = (rp_weight_format)weights->items[i / kvs->count],
                              .kv_format = (rp_kv_format)kvs->items[i % kvs->count]};
        has_f16 |= is_f16(&row);
        RP_TRY(add_row(eval, row, formats || (eviction && i == 0), err));
        for (int32_t k = 0; i == 0 && (eviction || recall) && k < budgets->count; k++) {
            row.budget = budgets->items[k];
            RP_TRY(add_row(eval, row, eviction, err));
        }
    }
    if (has_f16 || !formats) return RP_OK;
    const rp_setting_row f16 = {.weight_format = RP_WEIGHTS_F16, .kv_format = RP_KV_F16};
    return add_row(eval, f16, true, err);
}

static rp_status score_continuation(const experiment *work, rp_rig *rig, int32_t sample,
                                    const rp_setting_row *row, rp_error *err) {
    float *f16 = work->f16_logits;
    if (f16) f16 += (size_t)sample * rp_eval_sample_floats(work->eval);
    rp_trial trial = {.text = work->text.ids,
                      .n_prompt = work->eval->corpus.depth,
                      .n_scored = work->eval->corpus.n_scored,
                      .budget = row->budget,
                      .is_quick = true,
                      .yardstick = work->whole_logits};
    if (row->budget == 0) {
        trial.yardstick = is_f16(row) ? NULL : f16;
        trial.copies[0] = is_f16(row) ? f16 : NULL;
        trial.copies[1] = work->whole_logits;
    }
    RP_TRY(rp_rig_run(rig, &trial, 1, err));
    row->scores[sample] = trial.score;
    return RP_OK;
}

/* Asks about each of the sample's facts: at the prompt's end, or `later`, within the reply. */
static rp_status ask(const experiment *work, rp_rig *rig, int32_t sample, const rp_setting_row *row,
                     bool later, rp_error *err) {
    const int32_t depth = work->eval->corpus.depth, count = work->eval->facts.per_sample;
    const int32_t *text = work->questions.ids;
    rp_trial trials[RP_MAX_FACTS];
    for (int32_t i = 0; i < count; i++) {
        const rp_fact *fact = &work->eval->facts.items[sample * count + i];
        const int32_t in_prompt = later ? 0 : fact->n_question;
        trials[i] = (rp_trial){.text = text,
                               .n_prompt = depth + in_prompt,
                               .n_unscored = fact->n_given - in_prompt,
                               .n_scored = (int32_t)fact->exchange.count - fact->n_given,
                               .budget = row->budget,
                               .is_quick = true};
        text += (size_t)depth + fact->exchange.count;
    }
    RP_TRY(rp_rig_run(rig, trials, count, err));
    for (int32_t i = 0; i < count; i++) {
        rp_answer *answer = &row->answers[sample * count + i];
        answer->later = trials[i].score;
        if (!later) answer->at_once = trials[i].score;
    }
    return RP_OK;
}

static rp_status write_texts(experiment *work, int32_t sample, rp_error *err) {
    const rp_eval *eval = work->eval;
    rp_corpus_prompt(&eval->corpus, sample, 0, &work->text);
    if (work->text.failed) return rp_no_memory(err);
    rp_facts_plant(&eval->facts, sample, work->text.ids);
    work->questions.count = 0;
    for (int32_t i = 0; i < eval->facts.per_sample; i++) {
        const rp_tokens *exchange =
            &eval->facts.items[sample * eval->facts.per_sample + i].exchange;
        rp_tokens_append(&work->questions, work->text.ids, (size_t)eval->corpus.depth);
        rp_tokens_append(&work->questions, exchange->ids, exchange->count);
    }
    return work->questions.failed ? rp_no_memory(err) : RP_OK;
}

static rp_status measure_samples(rp_rig *rig, void *context, rp_error *err) {
    experiment *work = context;
    const rp_eval *eval = work->eval;
    for (int32_t sample = 0; sample < eval->corpus.n_samples; sample++) {
        RP_TRY(write_texts(work, sample, err));
        rp_trial original = {.text = work->text.ids, .n_prompt = eval->corpus.depth};
        RP_TRY(rp_rig_run(rig, &original, 1, err));
        for (const rp_setting_row *row = work->rows; row < work->rows + work->n_rows; row++) {
            if (row->scores) RP_TRY(score_continuation(work, rig, sample, row, err));
            RP_TRY(ask(work, rig, sample, row, false, err));
            /* With no budget it does not matter where the prompt ends. */
            if (row->budget) RP_TRY(ask(work, rig, sample, row, true, err));
        }
        RP_TRY(rp_rig_flush(rig, false, err));
    }
    return RP_OK;
}

static rp_status measure_on(experiment *work, const rp_service *service, rp_error *err) {
    for (rp_setting_row *row = work->rows; row < work->rows + work->n_rows; row++) {
        row->weight_format = rp_model_weight_format(service->model);
        row->fingerprint = *rp_model_fingerprint(service->model);
        row->weight_bytes = rp_model_weight_bytes(service->model);
        row->page_bytes = rp_runner_page_size(rp_model_runner(service->model));
        row->state_pages = rp_runner_state_pages(rp_model_runner(service->model));
    }
    char label[48];
    snprintf(label, sizeof label, "%s weights, %s KV",
             rp_weight_format_name(work->rows->weight_format),
             rp_kv_format_name(work->rows->kv_format));
    const rp_experiment trials = {label, rp_eval_settings_longest(work->eval), .n_cached = 2,
                                  measure_samples, work};
    return rp_experiment_run(service, &trials, err);
}

static rp_status measure_pair(experiment *work, size_t first, rp_error *err) {
    const rp_eval *eval = work->eval;
    work->rows = &eval->settings[first];
    work->n_rows = 1;
    while (first + work->n_rows < eval->n_settings && work->rows[work->n_rows].budget > 0) {
        work->n_rows++;
    }
    if (first == 0) return measure_on(work, eval->service, err);

    rp_options options = *eval->options;
    options.weight_format = (int32_t)work->rows->weight_format;
    options.kv_format = (int32_t)work->rows->kv_format;
    rp_runtime runtime;
    rp_status status = rp_runtime_open_model(&options, &runtime, err);
    if (status == RP_OK) status = measure_on(work, &runtime.service, err);
    rp_runtime_close(&runtime);
    return status;
}

static rp_status measure_pairs(experiment *work, bool f16, rp_error *err) {
    for (size_t i = 0; i < work->eval->n_settings; i++) {
        const rp_setting_row *row = &work->eval->settings[i];
        if (row->budget == 0 && is_f16(row) == f16) RP_TRY(measure_pair(work, i, err));
    }
    return RP_OK;
}

rp_status rp_eval_settings(rp_eval *eval, rp_error *err) {
    RP_TRY(add_rows(eval, err));
    const size_t n_f16 = rp_eval_runs(eval, RP_EVAL_FORMATS) ? (size_t)eval->corpus.n_samples : 0;
    const size_t n_whole = rp_eval_runs(eval, RP_EVAL_EVICTION);
    float *logits;
    RP_TRY(rp_eval_reserve_logits(eval, n_f16 + n_whole, &logits, err));
    experiment work = {
        .eval = eval,
        .f16_logits = n_f16 ? logits : NULL,
        .whole_logits = n_whole ? logits + n_f16 * rp_eval_sample_floats(eval) : NULL,
    };
    rp_status status = measure_pairs(&work, true, err);
    if (status == RP_OK) status = measure_pairs(&work, false, err);
    rp_free(logits);
    rp_tokens_free(&work.questions);
    rp_tokens_free(&work.text);
    return status;
}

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
    size_t sample_floats;

    /* One pair of formats: its row, and after it those of its budgets. */
    rp_setting_row *rows;
    size_t n_rows;
    rp_rig rig;
    int32_t sample;
    rp_trial original;
    rp_tokens text; /* the prompt, and then its continuation or a question */
} experiment;

/* The original, a question's trial with no budget, and the one at hand. */
enum { N_TRIALS = 3 };

int32_t rp_eval_settings_longest(const rp_eval *eval) {
    const bool scores = rp_eval_runs(eval, RP_EVAL_FORMATS) || rp_eval_runs(eval, RP_EVAL_EVICTION);
    const int32_t scored = scores ? eval->corpus.n_scored : 0, asked = eval->facts.longest_exchange;
    return eval->corpus.depth + (scored > asked ? scored : asked);
}

uint64_t rp_eval_kv_bytes(const rp_eval *eval, const rp_setting_row *row) {
    const int32_t all = rp_pages_for(rp_eval_settings_longest(eval));
    const int32_t allowed = row->budget / RP_PAGE_TOKENS;
    return row->page_bytes * (uint64_t)(allowed > 0 && allowed < all ? allowed : all);
}

int32_t rp_eval_recalled(const rp_eval *eval, const rp_setting_row *row, bool later) {
    int32_t count = 0;
    for (int32_t i = 0; i < eval->facts.count; i++) {
        count += rp_score_all_right(later ? &row->answers[i].later : &row->answers[i].at_once);
    }
    return count;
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

static rp_status start_trial(experiment *work, int32_t n_prompt, const rp_trial *donor,
                             int32_t budget, rp_trial *out, rp_error *err) {
    if (work->text.failed) return rp_no_memory(err);
    return rp_trial_create(&work->rig, work->text.ids, n_prompt, donor,
                           (rp_approximation){.budget = budget}, out, err);
}

static rp_status score_continuation(experiment *work, const rp_setting_row *row, rp_error *err) {
    const rp_corpus *corpus = &work->eval->corpus;
    float *f16 = work->f16_logits;
    if (f16) f16 += (size_t)work->sample * work->sample_floats;
    rp_logit_use use = {.yardstick = work->whole_logits};
    if (row->budget == 0) {
        use = (rp_logit_use){.yardstick = is_f16(row) ? NULL : f16,
                             .copies = {is_f16(row) ? f16 : NULL, work->whole_logits}};
    }
    rp_trial trial = {0};
    rp_score *score = &row->scores[work->sample];
    *score = (rp_score){0};
    const rp_status status =
        start_trial(work, corpus->depth, &work->original, row->budget, &trial, err);
    if (status == RP_OK) {
        rp_trial_score(&trial, work->text.ids + corpus->depth - 1, corpus->n_scored, use, score);
    }
    rp_trial_free(&trial);
    return status;
}

/* The text at hand ends with the fact's exchange, and the trial's prompt anywhere before the
 * number. */
static void score_answer(experiment *work, rp_trial *trial, const rp_fact *fact, rp_score *score) {
    const int32_t fed = trial->n_prompt - 1, cue = work->eval->corpus.depth + fact->n_given - 1;
    *score = (rp_score){0};
    rp_trial_feed(trial, work->text.ids + fed, cue - fed);
    rp_trial_score(trial, work->text.ids + cue, (int32_t)fact->exchange.count - fact->n_given,
                   (rp_logit_use){0}, score);
}

static rp_status ask_within(experiment *work, const rp_trial *donor, const rp_fact *fact,
                            int32_t n_prompt, int32_t budget, rp_score *score, rp_error *err) {
    rp_trial trial = {0};
    const rp_status status = start_trial(work, n_prompt, donor, budget, &trial, err);
    if (status == RP_OK) score_answer(work, &trial, fact, score);
    rp_trial_free(&trial);
    return status;
}

static rp_status ask(experiment *work, int32_t number, rp_error *err) {
    const rp_fact *fact = &work->eval->facts.items[number];
    const int32_t depth = work->eval->corpus.depth, asked = depth + fact->n_question;
    work->text.count = (size_t)depth;
    rp_tokens_append(&work->text, fact->exchange.ids, fact->exchange.count);
    rp_trial whole = {0};
    rp_status status = start_trial(work, asked, &work->original, 0, &whole, err);
    if (status == RP_OK) {
        /* With no budget it does not matter where the prompt ends. */
        rp_answer *answer = &work->rows[0].answers[number];
        score_answer(work, &whole, fact, &answer->at_once);
        answer->later = answer->at_once;
    }
    for (size_t i = 1; status == RP_OK && i < work->n_rows; i++) {
        rp_answer *answer = &work->rows[i].answers[number];
        const int32_t budget = work->rows[i].budget;
        status = ask_within(work, &whole, fact, asked, budget, &answer->at_once, err);
        if (status != RP_OK) break;
        status = ask_within(work, &whole, fact, depth, budget, &answer->later, err);
    }
    rp_trial_free(&whole);
    return status;
}

static rp_status measure_sample(experiment *work, rp_error *err) {
    const rp_eval *eval = work->eval;
    rp_corpus_prompt(&eval->corpus, work->sample, 0, &work->text);
    if (work->text.failed) return rp_no_memory(err);
    rp_facts_plant(&eval->facts, work->sample, work->text.ids);
    RP_TRY(start_trial(work, eval->corpus.depth, NULL, 0, &work->original, err));
    for (size_t i = 0; i < work->n_rows; i++) {
        if (work->rows[i].scores) RP_TRY(score_continuation(work, &work->rows[i], err));
    }
    for (int32_t i = 0; i < eval->facts.per_sample; i++) {
        RP_TRY(ask(work, work->sample * eval->facts.per_sample + i, err));
    }
    return RP_OK;
}

static rp_status measure_samples(void *context, rp_error *err) {
    experiment *work = context;
    rp_status status = RP_OK;
    for (int32_t i = 0; status == RP_OK && i < work->eval->corpus.n_samples; i++) {
        work->sample = i;
        status = measure_sample(work, err);
        rp_trial_free(&work->original);
    }
    return status;
}

static rp_status measure_on(experiment *work, rp_model *model, rp_error *err) {
    for (rp_setting_row *row = work->rows; row < work->rows + work->n_rows; row++) {
        row->weight_format = rp_model_weight_format(model);
        row->fingerprint = *rp_model_fingerprint(model);
        row->weight_bytes = rp_model_weight_bytes(model);
        row->page_bytes = rp_runner_page_size(rp_model_runner(model));
    }
    char label[48];
    snprintf(label, sizeof label, "%s weights, %s KV",
             rp_weight_format_name(work->rows->weight_format),
             rp_kv_format_name(work->rows->kv_format));
    rp_status status =
        rp_rig_open(model, N_TRIALS, rp_eval_settings_longest(work->eval), &work->rig, err);
    if (status == RP_OK) status = rp_rig_run(&work->rig, label, measure_samples, work, err);
    rp_rig_close(&work->rig);
    return status;
}

static rp_status measure_pair(experiment *work, size_t first, rp_error *err) {
    const rp_eval *eval = work->eval;
    work->rows = &eval->settings[first];
    work->n_rows = 1;
    while (first + work->n_rows < eval->n_settings && work->rows[work->n_rows].budget > 0) {
        work->n_rows++;
    }
    if (first == 0) return measure_on(work, eval->model, err);

    rp_options options = *eval->options;
    options.weight_format = (int32_t)work->rows->weight_format;
    options.kv_format = (int32_t)work->rows->kv_format;
    rp_runtime runtime;
    rp_status status = rp_runtime_open_model(&options, &runtime, err);
    if (status == RP_OK) status = measure_on(work, runtime.service.model, err);
    rp_runtime_close(&runtime);
    return status;
}

static rp_status reserve_logits(experiment *work, rp_error *err) {
    const rp_eval *eval = work->eval;
    const size_t n_f16 = rp_eval_runs(eval, RP_EVAL_FORMATS) ? (size_t)eval->corpus.n_samples : 0;
    const size_t n_whole = rp_eval_runs(eval, RP_EVAL_EVICTION);
    work->sample_floats =
        (size_t)eval->corpus.n_scored * (size_t)rp_model_config(eval->model)->spec.vocabulary_size;
    const size_t size = work->sample_floats * sizeof(float);
    const uint64_t memory = rp_machine_memory("");
    if (n_f16 + n_whole > memory / 2 / size) {
        return rp_fail(
            err, RP_NO_MEMORY,
            "the logits to compare with take %s for each of %zu prompts, over half of the memory; "
            "lower --tokens or --samples",
            rp_format_size(size).text, n_f16 + n_whole);
    }
    if (n_f16) work->f16_logits = rp_alloc(n_f16, size);
    if (n_whole) work->whole_logits = rp_alloc(n_whole, size);
    const bool lacking = (n_f16 && !work->f16_logits) || (n_whole && !work->whole_logits);
    return lacking ? rp_no_memory(err) : RP_OK;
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
    experiment work = {.eval = eval};
    rp_status status = reserve_logits(&work, err);
    if (status == RP_OK) status = measure_pairs(&work, true, err);
    if (status == RP_OK) status = measure_pairs(&work, false, err);
    rp_free(work.f16_logits);
    rp_free(work.whole_logits);
    rp_tokens_free(&work.text);
    return status;
}

#include "cli/eval/trial.h"

#include <string.h>

#include "base/alloc.h"
#include "cache/cache.h"
#include "cache/plan.h"

static int32_t smaller(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static int32_t vocabulary_of(const rp_rig *rig) {
    return rp_model_config(rig->model)->vocabulary_size;
}

static void copy_page(void *context, int32_t to, int32_t from) {
    const rp_rig *rig = context;
    if (!rig->dry) rp_backend_copy_page(rp_model_backend(rig->model), to, from);
}

rp_status rp_rig_open(rp_model *model, int32_t n_trials, int32_t n_tokens, rp_rig *out,
                      rp_error *err) {
    *out = (rp_rig){.model = model};
    out->kept = rp_alloc((size_t)vocabulary_of(out), RP_LOGIT_ROWS * sizeof *out->kept);
    if (!out->kept) return rp_no_memory(err);
    /* The scored tokens may open one span more than the plan has, and copy one page. */
    const int32_t n_pages = n_trials * (rp_plan_max_spans(n_tokens) + 2);
    RP_TRY(rp_backend_reserve_pages(rp_model_backend(model), n_pages, err));
    return rp_pages_init(&out->pool, n_pages, copy_page, out, err);
}

void rp_rig_close(rp_rig *rig) {
    rp_pages_free(&rig->pool);
    rp_free(rig->kept);
    *rig = (rp_rig){0};
}

static int32_t step_size(const rp_rig *rig) {
    return rp_backend_get_options(rp_model_backend(rig->model))->max_batch_tokens;
}

static void step(rp_trial *trial, const int32_t *tokens, int32_t count, int32_t n_outputs) {
    rp_rig *rig = trial->rig;
    rp_seq_extend(&trial->seq, &rig->pool, count);
    rig->done += (uint64_t)count;
    if (rig->dry) return;
    const rp_batch_item item = {.tokens = tokens,
                                .n_tokens = count,
                                .n_outputs = n_outputs,
                                .spans = trial->seq.spans,
                                .n_spans = trial->seq.n_spans};
    rp_model_forward(rig->model, &item, 1);
    rp_bar_update(&rig->bar, rig->done, rig->total);
}

static void compute_until(rp_trial *trial, int32_t end) {
    while (trial->seq.length < end) {
        const int32_t begin = trial->seq.length;
        step(trial, trial->tokens + begin, smaller(end - begin, step_size(trial->rig)), 0);
    }
}

static void share_prefix(rp_trial *trial, const rp_trial *donor, int32_t usable) {
    const int32_t length =
        rp_common_prefix(trial->tokens, donor->tokens, smaller(usable, donor->seq.exact_length));
    for (int32_t at = 0; at < length; at += RP_PAGE_TOKENS) {
        rp_seq_share(&trial->seq, &trial->rig->pool, donor->seq.spans[at / RP_PAGE_TOKENS].page,
                     smaller(length - at, RP_PAGE_TOKENS));
    }
    trial->n_prefix = length;
}

static rp_status shift_runs(rp_trial *trial, const rp_trial *donor, const rp_wish *wish,
                            rp_error *err) {
    const rp_donor source = {donor->tokens, donor->seq.length, donor->seq.spans,
                             donor->seq.n_spans};
    rp_plan plan;
    RP_TRY(rp_plan_create(wish, &source, &plan, err));
    const rp_status status = rp_seq_reserve_spans(&trial->seq, plan.n_spans, err);
    for (int32_t i = 0; status == RP_OK && i < plan.n_pieces; i++) {
        compute_until(trial, plan.pieces[i].position);
        rp_seq_graft(&trial->seq, &trial->rig->pool, plan.pieces[i]);
    }
    trial->n_shifted = plan.n_reused;
    rp_plan_free(&plan);
    return status;
}

rp_status rp_trial_create(rp_rig *rig, const int32_t *prompt, int32_t n_prompt,
                          const rp_trial *donor, int32_t least_run, rp_trial *out, rp_error *err) {
    const int32_t usable = n_prompt - 1;
    *out = (rp_trial){.rig = rig, .tokens = rp_alloc((size_t)n_prompt, sizeof *prompt)};
    if (!out->tokens) return rp_no_memory(err);
    memcpy(out->tokens, prompt, (size_t)n_prompt * sizeof *prompt);
    RP_TRY(rp_seq_reserve(&out->seq, n_prompt, err));
    if (donor) share_prefix(out, donor, usable);
    if (donor && least_run > 0) {
        const rp_wish wish = {out->tokens, n_prompt, out->n_prefix, usable, least_run};
        RP_TRY(shift_runs(out, donor, &wish, err));
    }
    compute_until(out, usable);
    out->n_computed = n_prompt - out->n_prefix - out->n_shifted;
    return RP_OK;
}

void rp_trial_free(rp_trial *trial) {
    if (trial->rig) rp_seq_clear(&trial->seq, &trial->rig->pool);
    rp_free(trial->tokens);
    *trial = (rp_trial){0};
}

static rp_status feed(rp_trial *trial, const int32_t *tokens, int32_t count, rp_error *err) {
    RP_TRY(rp_seq_reserve(&trial->seq, trial->seq.length + count, err));
    step(trial, tokens, count, count);
    return RP_OK;
}

/* The model's logits last only until its next step. */
static void keep_logits(rp_rig *rig, int32_t count) {
    const size_t size = (size_t)vocabulary_of(rig);
    size_t stride;
    const float *logits = rp_model_logits(rig->model, 0, count, &stride);
    for (size_t row = 0; row < (size_t)count; row++) {
        memcpy(rig->kept + row * size, logits + row * stride, size * sizeof *logits);
    }
}

static void score_logits(rp_rig *rig, const float *kept, const int32_t *truths, int32_t count,
                         rp_score *score) {
    const int32_t size = vocabulary_of(rig);
    size_t stride;
    const float *logits = rp_model_logits(rig->model, 0, count, &stride);
    for (size_t row = 0; row < (size_t)count; row++) {
        rp_score_add(score, kept + row * (size_t)size, logits + row * stride, size, truths[row]);
    }
}

rp_status rp_trials_compare(rp_trial *yardstick, rp_trial *trials, int32_t n_trials,
                            const int32_t *text, int32_t n_scored, rp_score *scores,
                            rp_error *err) {
    rp_rig *rig = yardstick->rig;
    const int32_t most = smaller(RP_LOGIT_ROWS, step_size(rig));
    for (int32_t at = 0; at < n_scored; at += most) {
        const int32_t count = smaller(n_scored - at, most);
        RP_TRY(feed(yardstick, text + at, count, err));
        if (!rig->dry) keep_logits(rig, count);
        for (int32_t i = 0; i < n_trials; i++) {
            RP_TRY(feed(&trials[i], text + at, count, err));
            if (!rig->dry) score_logits(trials[i].rig, rig->kept, text + at + 1, count, &scores[i]);
        }
    }
    return RP_OK;
}

#include "tools/eval/trial.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/cache.h"
#include "cache/plan.h"

static int32_t vocabulary_of(const rp_rig *rig) {
    return rp_model_config(rig->model)->spec.vocabulary_size;
}

static void copy_page(void *context, int32_t to, int32_t from) {
    const rp_rig *rig = context;
    if (!rig->dry) rp_runner_copy_page(rp_model_runner(rig->model), to, from);
}

/* The scored tokens may open one span more than the plan has. */
static int32_t most_spans(const rp_rig *rig) {
    return rp_plan_max_spans(rig->n_tokens) + 1;
}

rp_status rp_rig_open(rp_model *model, int32_t n_trials, int32_t n_tokens, rp_rig *out,
                      rp_error *err) {
    *out = (rp_rig){.model = model, .n_tokens = n_tokens};
    out->kept = rp_alloc((size_t)vocabulary_of(out), RP_LOGIT_ROWS * sizeof *out->kept);
    if (!out->kept) return rp_no_memory(err);
    const int32_t n_pages = n_trials * (most_spans(out) + 1); /* one to copy into */
    RP_TRY(rp_runner_reserve_pages(rp_model_runner(model), n_pages, err));
    return rp_pages_init(&out->pool, n_pages, copy_page, out, err);
}

void rp_rig_close(rp_rig *rig) {
    rp_pages_free(&rig->pool);
    rp_free(rig->kept);
    *rig = (rp_rig){0};
}

rp_status rp_rig_run(rp_rig *rig, const char *label, rp_status (*work)(void *, rp_error *),
                     void *context, rp_error *err) {
    rig->dry = true;
    RP_TRY(work(context, err));
    rig->dry = false;
    rig->total = rig->done;
    rig->done = 0;
    rp_bar_begin(&rig->bar, label, RP_BAR_TOKENS, 0);
    const rp_status status = work(context, err);
    rp_bar_end(&rig->bar);
    const char *fault = rp_model_fault(rig->model);
    return fault ? rp_fail(err, RP_IO, "%s", fault) : status;
}

/* Computes as many of the tokens as one step can, and returns their number. */
static int32_t step(rp_trial *trial, const int32_t *tokens, int32_t most, bool with_logits) {
    rp_rig *rig = trial->rig;
    rp_eviction_apply(&trial->eviction, &trial->seq, &rig->pool);
    const int32_t step_size = rp_runner_max_rows(rp_model_runner(rig->model));
    const int32_t count =
        rp_smaller(rp_smaller(most, step_size), rp_eviction_room(&trial->eviction, &trial->seq));
    rp_seq_extend(&trial->seq, &rig->pool, count);
    rig->done += (uint64_t)count;
    if (rig->dry) return count;
    rp_batch_item item = {.tokens = tokens,
                          .n_tokens = count,
                          .n_outputs = with_logits ? count : 0,
                          .spans = trial->seq.spans,
                          .n_spans = trial->seq.n_spans};
    rp_eviction_observe(&trial->eviction, &trial->seq, &item);
    rp_model_forward(rig->model, &item, 1);
    rp_bar_update(&rig->bar, rig->done, rig->total);
    return count;
}

void rp_trial_feed(rp_trial *trial, const int32_t *tokens, int32_t count) {
    for (int32_t at = 0; at < count;) at += step(trial, tokens + at, count - at, false);
}

static void compute_until(rp_trial *trial, int32_t end) {
    rp_trial_feed(trial, trial->tokens + trial->seq.length, end - trial->seq.length);
}

static void share_prefix(rp_trial *trial, const rp_trial *donor, int32_t usable) {
    const int32_t known = rp_smaller(donor->n_prompt, donor->seq.exact_length);
    const int32_t length =
        rp_common_prefix(trial->tokens, donor->tokens, rp_smaller(usable, known));
    for (int32_t at = 0; at < length; at += RP_PAGE_TOKENS) {
        rp_seq_share(&trial->seq, &trial->rig->pool, donor->seq.spans[at / RP_PAGE_TOKENS].page,
                     rp_smaller(length - at, RP_PAGE_TOKENS));
    }
    trial->n_prefix = length;
}

static rp_status shift_runs(rp_trial *trial, const rp_trial *donor, const rp_reuse_query *query,
                            rp_error *err) {
    const rp_donor source = {donor->tokens, donor->seq.length, donor->seq.spans,
                             donor->seq.n_spans};
    rp_plan plan;
    RP_TRY(rp_plan_create(query, &source, &plan, err));
    for (int32_t i = 0; i < plan.n_spans; i++) {
        compute_until(trial, plan.spans[i].position);
        rp_seq_graft(&trial->seq, &trial->rig->pool, plan.spans[i]);
    }
    trial->n_shifted = plan.n_reused;
    rp_plan_free(&plan);
    return RP_OK;
}

rp_status rp_trial_create(rp_rig *rig, const int32_t *prompt, int32_t n_prompt,
                          const rp_trial *donor, rp_approximation how, rp_trial *out,
                          rp_error *err) {
    *out = (rp_trial){
        .rig = rig, .tokens = rp_alloc((size_t)n_prompt, sizeof *prompt), .n_prompt = n_prompt};
    if (!out->tokens) return rp_no_memory(err);
    memcpy(out->tokens, prompt, (size_t)n_prompt * sizeof *prompt);
    RP_TRY(rp_seq_reserve_spans(&out->seq, most_spans(rig), err));
    RP_TRY(rp_eviction_init(&out->eviction, how.budget,
                            rp_spec_window(&rp_model_config(rig->model)->spec), n_prompt,
                            rig->n_tokens, err));
    const int32_t usable =
        rp_smaller(n_prompt - 1, rp_eviction_reusable(&out->eviction, how.least_run > 0));
    if (donor) share_prefix(out, donor, usable);
    if (donor && how.least_run > 0 && donor->seq.length < donor->n_prompt) {
        const rp_reuse_query query = {out->tokens, n_prompt, out->n_prefix, usable,
                                      .least_run = how.least_run};
        RP_TRY(shift_runs(out, donor, &query, err));
    }
    compute_until(out, n_prompt - 1);
    out->n_computed = n_prompt - out->n_prefix - out->n_shifted;
    return RP_OK;
}

void rp_trial_free(rp_trial *trial) {
    if (trial->rig) rp_seq_clear(&trial->seq, &trial->rig->pool);
    rp_eviction_free(&trial->eviction);
    rp_free(trial->tokens);
    *trial = (rp_trial){0};
}

/* The last step's logits are those of scored tokens [first, first + count). */
static void use_logits(rp_rig *rig, const int32_t *text, int32_t first, int32_t count,
                       const rp_logit_use *use, rp_score *score) {
    const int32_t size = vocabulary_of(rig);
    size_t stride;
    const float *logits = rp_model_logits(rig->model, 0, count, &stride);
    for (int32_t row = first; row < first + count; row++, logits += stride) {
        const size_t at = (size_t)row * (size_t)size;
        for (size_t i = 0; i < RP_COUNT(use->copies); i++) {
            if (use->copies[i]) memcpy(use->copies[i] + at, logits, (size_t)size * sizeof *logits);
        }
        const float *yardstick = use->yardstick ? use->yardstick + at : logits;
        if (score) rp_score_add(score, yardstick, logits, size, text[row + 1]);
    }
}

void rp_trial_score(rp_trial *trial, const int32_t *text, int32_t n_scored, rp_logit_use use,
                    rp_score *score) {
    for (int32_t at = 0; at < n_scored;) {
        const int32_t count =
            step(trial, text + at, rp_smaller(n_scored - at, RP_LOGIT_ROWS), true);
        if (!trial->rig->dry) use_logits(trial->rig, text, at, count, &use, score);
        at += count;
    }
}

void rp_trials_compare(rp_trial *yardstick, rp_trial *trials, int32_t n_trials, const int32_t *text,
                       int32_t n_scored, rp_score *scores) {
    float *kept = yardstick->rig->kept;
    for (int32_t at = 0; at < n_scored; at += RP_LOGIT_ROWS) {
        const int32_t count = rp_smaller(n_scored - at, RP_LOGIT_ROWS);
        rp_trial_score(yardstick, text + at, count, (rp_logit_use){.copies = {kept}}, NULL);
        for (int32_t i = 0; i < n_trials; i++) {
            rp_trial_score(&trials[i], text + at, count, (rp_logit_use){.yardstick = kept},
                           &scores[i]);
        }
    }
}

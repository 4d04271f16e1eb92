#include "tools/eval/trial.h"

#include <poll.h>
#include <string.h>

#include "cache/plan.h"
#include "tools/fact_words.h"

/* Each seat may need a few pages of its own, and on a recurrent model two states. */
enum { N_SEATS = 8, PAGES_FOR_A_SEAT = 4, N_CHECKPOINTS = 8 };

static uint64_t cache_bytes(const rp_runner *runner, const rp_experiment *experiment) {
    const uint64_t for_a_trial = (uint64_t)rp_plan_max_spans(experiment->n_tokens) + 2;
    const uint64_t for_states =
        (uint64_t)rp_runner_state_pages(runner) * (2 * N_SEATS + N_CHECKPOINTS);
    const uint64_t n_pages =
        for_a_trial * (uint64_t)experiment->n_cached + N_SEATS * PAGES_FOR_A_SEAT + for_states;
    return n_pages * rp_runner_page_size(runner);
}

rp_status rp_experiment_run(const rp_service *service, const rp_experiment *experiment,
                            rp_error *err) {
    rp_rig rig = {.dry = true};
    RP_TRY(experiment->run(&rig, experiment->context, err));
    rig = (rp_rig){.total = rig.done};
    const rp_engine_options options = {
        .cache_bytes = cache_bytes(rp_model_runner(service->model), experiment),
        .context_size = experiment->n_tokens,
        .max_sequences = N_SEATS,
        .extra_end_token = -1,
    };
    RP_TRY(rp_engine_start(service->model, service->tokenizer, &options, &rig.engine, err));
    rp_bar_begin(&rig.bar, experiment->label, RP_BAR_TOKENS, 0);
    const rp_status status = experiment->run(&rig, experiment->context, err);
    rp_bar_end(&rig.bar);
    rp_engine_free(&rig.engine);
    return status;
}

static rp_tenant tenant_of(bool apart) {
    return (rp_tenant){.key = {{apart}}};
}

rp_status rp_rig_flush(rp_rig *rig, bool apart, rp_error *err) {
    const rp_tenant tenant = tenant_of(apart);
    int64_t n_tokens;
    return rig->dry ? RP_OK : rp_engine_flush(rig->engine, &tenant.key, &n_tokens, err);
}

/* On the engine's thread. */
static int32_t score_token(void *context, int32_t index, const float *logits) {
    rp_trial *trial = context;
    const int32_t truth = trial->text[trial->n_prompt + index], size = trial->vocabulary_size;
    if (index < trial->n_unscored) return truth;
    const size_t at = (size_t)(index - trial->n_unscored) * (size_t)size;
    for (size_t i = 0; i < RP_COUNT(trial->copies); i++) {
        if (trial->copies[i]) memcpy(trial->copies[i] + at, logits, (size_t)size * sizeof *logits);
    }
    const float *yardstick = trial->yardstick ? trial->yardstick + at : logits;
    rp_score_add(&trial->score, yardstick, logits, size, truth);
    return truth;
}

static rp_request request_for(const rp_rig *rig, rp_trial *trial) {
    trial->vocabulary_size = rp_engine_describe(rig->engine)->vocabulary_size;
    rp_request request = rp_engine_default_request(rig->engine);
    request.max_tokens = trial->n_unscored + trial->n_scored;
    request.only_reads_cache = request.max_tokens > 0;
    request.prompt = trial->text;
    request.n_prompt = trial->n_prompt - (request.max_tokens == 0);
    request.ignore_end = true;
    request.reuse = trial->is_cold     ? RP_REUSE_OFF
                    : trial->least_run ? RP_REUSE_SHIFT
                                       : RP_REUSE_EXACT;
    request.least_run = trial->least_run;
    request.kv_budget = trial->budget;
    request.tenant = tenant_of(trial->is_apart);
    request.choose_token = score_token;
    request.choose_context = trial;
    return request;
}

static uint64_t count_tokens(const rp_trial *trial, int32_t of_prompt, int32_t of_reply) {
    return (uint64_t)(trial->is_quick ? 0 : of_prompt) + (uint64_t)of_reply;
}

static rp_status await(rp_rig *rig, rp_job *job, rp_trial *trial, rp_error *err) {
    rp_status status = RP_OK;
    for (int32_t n_replied = 0; !rp_job_done(job);) {
        rp_event event;
        if (!rp_job_next(job, &event)) {
            const uint64_t done = count_tokens(trial, rp_job_progress(job).done, n_replied);
            rp_bar_update(&rig->bar, rig->done + done, rig->total);
            if (!rp_job_done(job)) poll(&(struct pollfd){rp_job_fd(job), POLLIN, 0}, 1, -1);
        } else if (event.type == RP_EVENT_ERROR) {
            status = rp_fail(err, event.status, "%s", event.text);
        } else if (event.type == RP_EVENT_FINISH) {
            trial->cache = event.summary.cache;
        } else {
            n_replied++;
        }
    }
    return status;
}

rp_status rp_rig_run(rp_rig *rig, rp_trial *trials, int32_t count, rp_error *err) {
    rp_request requests[RP_MAX_FACTS] = {0};
    rp_job *jobs[RP_MAX_FACTS] = {0};
    for (int32_t i = 0; !rig->dry && i < count; i++) requests[i] = request_for(rig, &trials[i]);
    if (!rig->dry) RP_TRY(rp_engine_submit(rig->engine, requests, (size_t)count, jobs, err));
    rp_status status = RP_OK;
    for (int32_t i = 0; i < count; i++) {
        rp_trial *trial = &trials[i];
        const rp_status own = jobs[i] ? await(rig, jobs[i], trial, err) : RP_OK;
        if (own != RP_OK) status = own;
        rp_job_free(&jobs[i]);
        rig->done += count_tokens(trial, trial->n_prompt, trial->n_unscored + trial->n_scored);
    }
    return status;
}

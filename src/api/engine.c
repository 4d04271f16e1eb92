/* The engine, and one request through it from start to end. */
#include "api/engine.h"

#include <poll.h>
#include <string.h>

#include "api/sampler.h"
#include "base/alloc.h"
#include "base/utf8.h"
#include "tier/folder.h"

enum { DEFAULT_CACHE_BYTES = 1 << 30, MAX_STOPS = 64, MAX_STOP_SIZE = 1024 };

static const rp_struct_layout ENGINE_LAYOUT = RP_LAYOUT(reprise_engine_options, cache_dir_bytes);
static const rp_struct_layout GENERATE_LAYOUT = RP_LAYOUT(reprise_generate_options, kv_budget);
static const rp_struct_layout REPORT_LAYOUT = RP_LAYOUT(reprise_report, accepted_drafts);
static const reprise_generate_options GENERATE_DEFAULTS = {.max_tokens = -1,
                                                           .draft_tokens = RP_DEFAULT_DRAFT_TOKENS};

reprise_status reprise_engine_options_defaults(reprise_engine_options *options, size_t size) {
    rp_error err;
    const reprise_engine_options ours = {0};
    return rp_api_result(rp_layout_write(&ENGINE_LAYOUT, &ours, options, size, &err), &err);
}

static rp_status start(reprise_engine *engine, const reprise_engine_options *theirs,
                       rp_error *err) {
    reprise_engine_options o = {0};
    RP_TRY(rp_layout_read(&ENGINE_LAYOUT, theirs, &o, err));
    RP_TRY(rp_check_range("context_size", o.context_size, 0, RP_MAX_POSITION, err));
    RP_TRY(rp_check_range("max_sequences", o.max_sequences, 0, RP_MAX_BATCH_TOKENS, err));
    rp_service *service = &engine->service;
    RP_TRY(rp_service_open(engine->model->bundle, service, err));
    service->ways_out[RP_MEDIA_IMAGE] = "Load one that can, such as SmolVLM";
    service->ways_out[RP_MEDIA_SOUND] = "Give the engine a 'speech_model' to transcribe it";
    if (o.speech_model) {
        const rp_status status = rp_service_add_speech(service, o.speech_model, err);
        RP_TRY(rp_error_context(err, status, "'speech_model'"));
    }
    rp_status status = rp_service_add_draft_model(service, o.draft_model, err);
    RP_TRY(o.draft_model ? rp_error_context(err, status, "'draft_model'") : status);
    rp_storage *folder = NULL;
    status =
        o.cache_dir ? rp_folder_storage_open(o.cache_dir, o.cache_dir_bytes, &folder, err) : RP_OK;
    RP_TRY(rp_error_context(err, status, "'cache_dir'"));
    const rp_engine_options options = {
        .cache_bytes = o.cache_bytes ? o.cache_bytes : DEFAULT_CACHE_BYTES,
        .context_size = o.context_size,
        .max_sequences = o.max_sequences,
        .reuse = RP_REUSE_EXACT,
        .draft_ngram = RP_DEFAULT_DRAFT_NGRAM,
        .near_storage = folder,
    };
    status = rp_service_start(service, options, err);
    rp_storage_free(&folder);
    return status;
}

reprise_status reprise_engine_create(reprise_model *model, const reprise_engine_options *options,
                                     reprise_engine **engine) {
    RP_REQUIRE(engine, "'engine' is NULL");
    *engine = NULL;
    RP_REQUIRE(model, "'model' is NULL");
    rp_error err;
    reprise_engine *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
    made->model = rp_api_hold(model);
    const rp_host host = rp_api_enter();
    const rp_status status = start(made, options, &err);
    rp_api_leave(&host);
    if (status == RP_OK) {
        *engine = made;
    } else {
        reprise_engine_free(made);
    }
    return rp_api_result(status, &err);
}

void reprise_engine_free(reprise_engine *engine) {
    if (!engine) return;
    rp_service_close(&engine->service);
    reprise_model_free(engine->model);
    rp_free(engine);
}

int32_t reprise_engine_context_size(const reprise_engine *engine) {
    return engine ? engine->service.info.context_size : 0;
}

reprise_status reprise_generate_options_defaults(reprise_generate_options *options, size_t size) {
    rp_error err;
    return rp_api_result(rp_layout_write(&GENERATE_LAYOUT, &GENERATE_DEFAULTS, options, size, &err),
                         &err);
}

static rp_status read_stops(const reprise_generate_options *o, rp_stop *stops, rp_error *err) {
    RP_TRY(rp_check_range("n_stops", (double)o->n_stops, 0, MAX_STOPS, err));
    for (size_t i = 0; i < o->n_stops; i++) {
        const char *text = o->stops ? o->stops[i] : NULL;
        const size_t size = text ? strlen(text) : 0;
        if (size == 0 || size > MAX_STOP_SIZE || rp_utf8_valid_prefix(text, size) < size) {
            return rp_fail(err, RP_INVALID, "'stops[%zu]' must be 1 to %d bytes of UTF-8", i,
                           MAX_STOP_SIZE);
        }
        stops[i] = (rp_stop){text, size};
    }
    return RP_OK;
}

/* The request has its prompt, and the engine's defaults for the rest. */
static rp_status submit(reprise_engine *engine, rp_request request,
                        const reprise_generate_options *theirs, rp_job **job, rp_error *err) {
    static const rp_reuse modes[] = {[REPRISE_REUSE_EXACT] = RP_REUSE_EXACT,
                                     [REPRISE_REUSE_OFF] = RP_REUSE_OFF,
                                     [REPRISE_REUSE_SHIFT] = RP_REUSE_SHIFT};
    reprise_generate_options o = GENERATE_DEFAULTS;
    rp_stop stops[MAX_STOPS];
    RP_TRY(rp_layout_read(&GENERATE_LAYOUT, theirs, &o, err));
    RP_TRY(rp_check_range("reuse", o.reuse, 0, REPRISE_REUSE_SHIFT, err));
    RP_TRY(rp_check_range("least_run", o.least_run, 0, RP_MAX_POSITION, err));
    RP_TRY(rp_check_range("ignore_end", o.ignore_end, 0, 1, err));
    RP_TRY(rp_check_range("draft_tokens", o.draft_tokens, 0, RP_MAX_DRAFT_TOKENS, err));
    RP_TRY(read_stops(&o, stops, err));

    request.max_tokens = o.max_tokens;
    request.stops = stops;
    request.n_stops = o.n_stops;
    request.ignore_end = o.ignore_end;
    request.draft_tokens = o.draft_tokens;
    request.kv_budget = o.kv_budget;
    request.reuse = modes[o.reuse];
    if (o.least_run > 0) request.least_run = o.least_run;
    rp_status status = rp_api_read_sampling(engine->model, o.sampling, &request.sampling, err);
    if (status == RP_OK) status = rp_engine_submit(engine->service.engine, &request, 1, job, err);
    rp_free((void *)request.sampling.bias);
    return status;
}

static reprise_report make_report(int32_t finish, int32_t stop, int32_t n_tokens,
                                  const rp_cache_report *cache, rp_tally tally) {
    return (reprise_report){.finish = finish,
                            .stop = stop,
                            .n_tokens = n_tokens,
                            .prefix_tokens = cache->prefix_tokens,
                            .shifted_tokens = cache->shifted_tokens,
                            .computed_tokens = cache->computed_tokens,
                            .evicted_tokens = tally.evicted,
                            .accepted_drafts = tally.accepted};
}

static rp_status follow(rp_job *job, reprise_callback *callback, void *user, reprise_report *report,
                        rp_error *err) {
    static const int32_t reasons[] = {[RP_FINISH_END_TOKEN] = REPRISE_FINISH_END_TOKEN,
                                      [RP_FINISH_STOP_STRING] = REPRISE_FINISH_STOP_STRING,
                                      [RP_FINISH_LENGTH] = REPRISE_FINISH_LENGTH};
    for (rp_event event;;) {
        /* If a signal cuts the wait short, the loop only looks once more. */
        while (!rp_job_next(job, &event)) poll(&(struct pollfd){rp_job_fd(job), POLLIN, 0}, 1, -1);
        if (event.type == RP_EVENT_ERROR) return rp_fail(err, event.status, "%s", event.text);
        reprise_piece piece = {sizeof piece, event.text, event.text_size, event.token, event.index};
        if (event.type == RP_EVENT_FINISH) {
            const rp_summary *end = &event.summary;
            piece.token = -1;
            piece.index = end->n_tokens;
            if (callback && piece.text_size > 0) callback(user, &piece);
            *report = make_report(reasons[end->finish], end->stop, end->n_tokens, &end->cache,
                                  event.tally);
            return RP_OK;
        }
        if (callback && !callback(user, &piece)) {
            const rp_progress progress = rp_job_progress(job); /* no summary will come */
            *report = make_report(REPRISE_FINISH_CALLBACK, -1, event.index + 1, &progress.cache,
                                  event.tally);
            return RP_OK;
        }
    }
}

static reprise_status generate(reprise_engine *engine, const rp_request *request,
                               const reprise_generate_options *options, reprise_callback *callback,
                               void *user, reprise_report *report) {
    rp_error err;
    rp_job *job = NULL;
    const size_t report_size = report ? report->size : sizeof *report;
    rp_status status = rp_layout_check(&REPORT_LAYOUT, report_size, &err);
    const rp_host host = rp_api_enter();
    if (status == RP_OK) status = submit(engine, *request, options, &job, &err);
    rp_api_leave(&host);
    reprise_report ours;
    if (status == RP_OK) status = follow(job, callback, user, &ours, &err);
    rp_job_free(&job);
    if (status == RP_OK && report) {
        status = rp_layout_write(&REPORT_LAYOUT, &ours, report, report_size, &err);
    }
    return rp_api_result(status, &err);
}

reprise_status reprise_generate(reprise_engine *engine, const int32_t *prompt, size_t n_prompt,
                                const reprise_generate_options *options, reprise_callback *callback,
                                void *user, reprise_report *report) {
    RP_REQUIRE(engine, "'engine' is NULL");
    rp_error err;
    const rp_status status =
        rp_check_tokens("prompt", prompt, n_prompt, engine->service.info.vocabulary_size, &err);
    if (status != RP_OK) return rp_api_result(status, &err);
    rp_request request = engine->service.defaults;
    request.prompt = prompt;
    request.n_prompt = (int32_t)n_prompt;
    return generate(engine, &request, options, callback, user, report);
}

reprise_status reprise_generate_from(reprise_engine *engine, const reprise_prompt *prompt,
                                     const reprise_generate_options *options,
                                     reprise_callback *callback, void *user,
                                     reprise_report *report) {
    RP_REQUIRE(engine && prompt, "'engine' or 'prompt' is NULL");
    RP_REQUIRE(prompt->model == engine->model, "'prompt' was made for another model");
    rp_request request = engine->service.defaults;
    rp_request_set_prompt(&request, &prompt->prompt);
    return generate(engine, &request, options, callback, user, report);
}

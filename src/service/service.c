#include "service/service.h"

#include <string.h>

#include "base/log.h"
#include "service/draft.h"
#include "service/forks.h"
#include "service/machine.h"

/* On a small machine the default cache stretches to hold this many tokens. */
enum { LONG_CONTEXT = 65536 };

rp_status rp_service_open(rp_bundle *bundle, rp_service *out, rp_error *err) {
    *out = (rp_service){.bundle = bundle, .tokenizer = bundle->tokenizer, .chat = bundle->chat};
    return rp_bundle_borrow(bundle, &out->model, err);
}

rp_status rp_service_add_speech(rp_service *service, const char *folder, rp_error *err) {
    return rp_speech_open(folder, &service->bundle->options, service->model, &service->speech, err);
}

/* Nobody has asked for it, so it must not keep a model from starting, or crowd out its KV. */
static rp_status add_mtp_head(rp_service *service, rp_error *err) {
    const rp_bundle *bundle = service->bundle;
    const rp_runner *runner = rp_model_runner(service->model);
    const uint64_t room = rp_runner_room_for_pages(runner);
    rp_error cause;
    const rp_status status = rp_draft_model_open(service->model, bundle->path.text, NULL,
                                                 &bundle->options, &service->draft, &cause);
    if (status == RP_NO_MEMORY && !rp_model_device_name(service->model))
        return rp_fail(err, status, "%s", cause.message);
    if (status == RP_OK && (!service->draft || rp_runner_room_for_pages(runner) > room / 2))
        return RP_OK;
    const bool is_too_large = status == RP_OK || status == RP_NO_MEMORY;
    rp_log(RP_LOG_WARNING, "the MTP head is left aside: %s",
           is_too_large ? "the device has too little memory for it" : cause.message);
    rp_draft_model_free(&service->draft);
    return RP_OK;
}

rp_status rp_service_add_draft_model(rp_service *service, const char *path, rp_error *err) {
    const rp_bundle *bundle = service->bundle;
    service->has_named_draft = path != NULL;
    if (!path) return add_mtp_head(service, err);
    RP_TRY(rp_draft_check_vocabulary(service->tokenizer, path, err));
    return rp_draft_model_open(service->model, bundle->path.text, path, &bundle->options,
                               &service->draft, err);
}

/* A GPU may share the machine's memory, and other programs may use its own. Where it has too
 * little, this still asks for a few pages, so that the error is about the device. */
static uint64_t default_cache_bytes(const rp_service *service) {
    const rp_runner *runner = rp_model_runner(service->model);
    uint64_t weights = rp_model_weight_bytes(service->model);
    if (service->speech) weights += rp_speech_weight_bytes(service->speech);
    if (service->draft) weights += rp_model_weight_bytes(rp_draft_model_model(service->draft));
    const uint64_t spare = (uint64_t)rp_engine_spare_pages(service->model);
    uint64_t wanted = (LONG_CONTEXT / RP_PAGE_TOKENS + spare) * rp_runner_page_size(runner);
    if (service->draft) wanted += RP_DRAFT_SEATS * rp_draft_model_seat_bytes(service->draft);
    const uint64_t in_machine = rp_default_cache_bytes(rp_machine_memory(""), weights, wanted);
    const uint64_t half = rp_runner_room_for_pages(runner) / 2,
                   least = (3 + spare) * rp_runner_page_size(runner);
    const uint64_t on_device = half > least ? half : least;
    return in_machine < on_device ? in_machine : on_device;
}

rp_status rp_service_start(rp_service *service, rp_engine_options options, rp_error *err) {
    if (options.cache_bytes == 0) options.cache_bytes = default_cache_bytes(service);
    service->cache_bytes = options.cache_bytes;
    options.transcribes = service->speech != NULL;
    if (service->draft) {
        const uint64_t least = rp_engine_least_cache(service->model, &options);
        RP_TRY(rp_draft_take_seats(&service->draft, service->has_named_draft, least,
                                   &options.cache_bytes, err));
        options.draft_model = service->draft;
    }
    const bool shifts = service->allow_shift || options.reuse == RP_REUSE_SHIFT;
    if (shifts && rp_runner_state_pages(rp_model_runner(service->model)) > 0) {
        rp_log(RP_LOG_WARNING, "shifted reuse cannot work on a model with recurrent layers, so "
                               "reuse is exact");
        service->allow_shift = false;
        if (options.reuse == RP_REUSE_SHIFT) options.reuse = RP_REUSE_EXACT;
    }
    options.extra_end_token = rp_chat_end_token(service->chat);
    RP_TRY(rp_engine_start(service->model, service->tokenizer, &options, &service->engine, err));
    service->info = *rp_engine_describe(service->engine);
    service->defaults = rp_engine_default_request(service->engine);
    return RP_OK;
}

void rp_service_close(rp_service *service) {
    rp_engine_free(&service->engine);
    rp_speech_free(&service->speech);
    rp_draft_model_free(&service->draft);
    rp_bundle_give_back(service->bundle, &service->model);
    *service = (rp_service){0};
}

rp_intake rp_service_intake(const rp_service *service) {
    return (rp_intake){.chat = service->chat,
                       .encoders = &service->info.encoders,
                       .speech = service->speech,
                       .ways_out = {service->ways_out[0], service->ways_out[1]}};
}

rp_status rp_service_prepare(const rp_service *service, rp_conversation conversation,
                             const rp_request *request, const rp_preparation *how, rp_prompt *out,
                             rp_error *err) {
    const bool uses_cache = service->engine && request->reuse != RP_REUSE_OFF;
    rp_intake intake = rp_service_intake(service);
    intake.asker = (rp_asker){service->engine, uses_cache ? &request->tenant : NULL, how->is_wanted,
                              how->context, &request->tenant.key};
    intake.context_size = how->context_size ? how->context_size : service->info.context_size;
    intake.max_tokens = request->max_tokens;
    intake.prune = how->prune;
    intake.must_fit = !how->only_count;
    intake.before_slow_work = how->before_slow_work;
    conversation.adapt = true;
    const rp_status status = rp_intake_render(&intake, &conversation, out, err);
    rp_buffer_free(&out->text);
    if (status == RP_OK && service->info.has_checkpoints && !out->is_only_counted) {
        rp_prompt_find_forks(out, conversation.messages, service->tokenizer);
    }
    return status;
}

void rp_request_set_prompt(rp_request *request, const rp_prompt *prompt) {
    request->prompt = prompt->tokens.ids;
    request->n_prompt = (int32_t)prompt->tokens.count;
    request->media = prompt->media;
    request->n_media = prompt->n_media;
    memcpy(request->forks, prompt->forks, sizeof request->forks);
    request->drops_space = prompt->drops_space;
    if (!prompt->format) return;
    request->reasoning = rp_chat_format_reasoning(prompt->format, prompt->thinking);
}

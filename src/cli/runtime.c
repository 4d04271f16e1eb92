#include "cli/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/log.h"
#include "cli/storage.h"
#include "hub/hub.h"
#include "terminal/progress.h"

typedef struct {
    rp_bar bar;
    sigset_t caller_mask;
    bool model_only;
    rp_path speech_folder, draft_path; /* each is empty without such a model */
} loading;

sigset_t rp_stop_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static void on_packed(void *context, uint64_t done, uint64_t total) {
    loading *load = context;
    rp_bar_update(&load->bar, done, total);
    /* Packing can take minutes, so a signal that waits is let through. */
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, &load->caller_mask, &mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static rp_status add_draft_model(const rp_options *options, loading *load, rp_service *service,
                                 rp_error *err) {
    const char *path = load->draft_path.text[0] ? load->draft_path.text : NULL;
    const bool wants_head =
        load->model_only ? options->command == RP_COMMAND_PULL : options->draft_tokens > 0;
    if (!path && !wants_head) return RP_OK;
    rp_bar_begin(&load->bar, path ? "packing the draft model" : "packing the MTP head",
                 RP_BAR_BYTES, 0);
    const rp_status status = rp_service_add_draft_model(service, path, err);
    rp_bar_end(&load->bar);
    return path ? rp_error_context(err, status, "--draft-model") : status;
}

static rp_status open_model(const char *path, const rp_options *options, loading *load,
                            rp_runtime *runtime, rp_error *err) {
    rp_path pack_folder;
    const rp_model_options model = {
        .backend = {.weight_format = (rp_weight_format)options->weight_format,
                    .kv_format = (rp_kv_format)options->kv_format,
                    .isa = (rp_isa)options->isa,
                    .n_threads = options->n_threads,
                    .max_batch_tokens = options->max_batch_tokens,
                    .device = options->device},
        .pack_folder = rp_find_pack_folder(&pack_folder),
        .mmproj = options->mmproj,
        .is_text_only = options->is_text_only,
        .image_tokens = options->image_tokens,
        .progress = on_packed,
        .progress_context = load,
    };
    rp_bar_begin(&load->bar, "packing weights", RP_BAR_BYTES, 0);
    rp_status status = rp_bundle_open(path, &model, !load->model_only, &runtime->bundle, err);
    if (status == RP_OK) status = rp_service_open(runtime->bundle, &runtime->service, err);
    rp_bar_end(&load->bar);
    if (status != RP_OK) return status;
    runtime->backend = runtime->bundle->options.backend;
    runtime->backend.weight_format = rp_model_weight_format(runtime->service.model);
    RP_TRY(add_draft_model(options, load, &runtime->service, err));
    if (!load->speech_folder.text[0]) return RP_OK;
    rp_bar_begin(&load->bar, "packing the speech model", RP_BAR_BYTES, 0);
    status = rp_service_add_speech(&runtime->service, load->speech_folder.text, err);
    rp_bar_end(&load->bar);
    return rp_error_context(err, status, "--speech-model");
}

static rp_status start(const rp_options *options, rp_runtime *runtime, rp_error *err) {
    rp_service *service = &runtime->service;
    service->model_name = options->model_name ? options->model_name : rp_options_model(options);
    service->allow_shift = options->allow_shift || options->reuse == RP_REUSE_SHIFT;
    service->prune = options->prune;
    if (options->command == RP_COMMAND_RUN || options->command == RP_COMMAND_CHAT) {
        service->ways_out[RP_MEDIA_IMAGE] =
            "Use one that can, as with -m HuggingFaceTB/SmolVLM-256M-Instruct";
        service->ways_out[RP_MEDIA_SOUND] =
            "Have it transcribed with --speech-model openai/whisper-tiny";
    }
    const rp_engine_options engine = {
        .cache_bytes = options->cache_bytes,
        .context_size = options->context_size,
        .max_sequences = options->max_sequences,
        .reuse = (rp_reuse)options->reuse,
        .least_run = options->least_run,
        .draft_tokens = options->draft_tokens,
        .draft_ngram = options->draft_ngram,
        .kv_budget = options->kv_budget,
        .near_storage = runtime->disk,
        .far_storage = runtime->valkey,
    };
    return rp_service_start(service, engine, err);
}

static rp_status open_runtime(const rp_options *options, bool model_only, rp_runtime *out,
                              rp_error *err) {
    *out = (rp_runtime){0};
    RP_TRY(rp_open_cache_url(options, &out->valkey, err));
    RP_TRY(rp_open_cache_dir(options, &out->disk, err));
    rp_hub_options hub = {.cache_folder = options->repository, .use = RP_USE_CHAT};
    rp_path path;
    RP_TRY(rp_hub_resolve(rp_options_model(options), &hub, &path, err));

    loading load = {.model_only = model_only};
    if (options->draft_model) {
        const rp_status found = rp_hub_resolve(options->draft_model, &hub, &load.draft_path, err);
        RP_TRY(rp_error_context(err, found, "--draft-model"));
    }
    if (options->speech_model) {
        hub.use = RP_USE_SPEECH;
        const rp_status found =
            rp_hub_resolve(options->speech_model, &hub, &load.speech_folder, err);
        RP_TRY(rp_error_context(err, found, "--speech-model"));
    }
    const sigset_t signals = rp_stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, &load.caller_mask);
    rp_status status = open_model(path.text, options, &load, out, err);
    if (status == RP_OK && !model_only) status = start(options, out, err);
    pthread_sigmask(SIG_SETMASK, &load.caller_mask, NULL);
#ifdef __GLIBC__
    malloc_trim(0); /* the parsed tokenizer.json leaves tens of megabytes of free chunks */
#endif
    return status;
}

rp_status rp_runtime_open(const rp_options *options, rp_runtime *out, rp_error *err) {
    return open_runtime(options, false, out, err);
}

rp_status rp_runtime_open_model(const rp_options *options, rp_runtime *out, rp_error *err) {
    return open_runtime(options, true, out, err);
}

void rp_runtime_close(rp_runtime *runtime) {
    rp_service_close(&runtime->service);
    rp_bundle_free(&runtime->bundle);
    rp_storage_free(&runtime->disk);
    rp_storage_free(&runtime->valkey);
    *runtime = (rp_runtime){0};
}

const char *rp_runtime_processor(const rp_runtime *runtime) {
    const char *device = rp_model_device_name(runtime->service.model);
    return device ? device : rp_isa_name(runtime->backend.isa);
}

void rp_runtime_check_context(const rp_runtime *runtime) {
    const int32_t trained = runtime->bundle->config.context_size;
    const int32_t context = runtime->service.info.context_size;
    if (context <= trained) return;
    rp_log(RP_LOG_WARNING,
           "a context of %d is beyond the %d tokens that the model was trained for; "
           "replies get worse past them",
           context, trained);
}

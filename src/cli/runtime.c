#include "cli/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/log.h"
#include "cli/hub.h"
#include "cli/machine.h"
#include "cli/progress.h"
#include "cli/storage.h"

typedef struct {
    rp_bar bar;
    sigset_t caller_mask;
    bool model_only;
    rp_path speech_folder; /* empty without a speech model */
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

static rp_status open_model(const char *path, const rp_options *options, loading *load,
                            rp_runtime *runtime, rp_error *err) {
    const rp_cpu_set cpus = rp_machine_affinity();
    runtime->backend = (rp_backend_options){
        .weight_format = (rp_weight_format)options->weight_format,
        .kv_format = (rp_kv_format)options->kv_format,
        .isa = (rp_isa)options->isa,
        .n_threads = options->n_threads ? options->n_threads : rp_machine_threads("", &cpus),
        .max_batch_tokens = options->max_batch_tokens,
        .device = options->device,
    };
    rp_path pack_folder;
    const rp_model_options model = {
        .backend = runtime->backend,
        .pack_folder = rp_find_pack_folder(&pack_folder),
        .progress = on_packed,
        .progress_context = load,
    };
    rp_bar_begin(&load->bar, "packing weights", RP_BAR_BYTES, 0);
    rp_status status = rp_model_open(path, &model, &runtime->model, err);
    rp_bar_end(&load->bar);
    if (status != RP_OK) return status;
    runtime->backend.weight_format = rp_model_weight_format(runtime->model);
    if (!load->speech_folder.text[0]) return RP_OK;
    rp_bar_begin(&load->bar, "packing the speech model", RP_BAR_BYTES, 0);
    status =
        rp_speech_open(load->speech_folder.text, &model, runtime->model, &runtime->speech, err);
    rp_bar_end(&load->bar);
    return rp_error_context(err, status, "--speech-model");
}

/* A GPU may share the machine's memory, and other programs may use its own. Where it has too
 * little, this still asks for a few pages, so that the error is about the device. */
static uint64_t default_cache_bytes(const rp_runtime *runtime) {
    const rp_runner *runner = rp_model_runner(runtime->model);
    const uint64_t weights = rp_model_weight_bytes(runtime->model) +
                             (runtime->speech ? rp_speech_weight_bytes(runtime->speech) : 0);
    const uint64_t in_machine = rp_default_cache_bytes(rp_machine_memory(""), weights);
    const uint64_t half = rp_runner_room_for_pages(runner) / 2,
                   least = 4 * rp_runner_page_size(runner);
    const uint64_t on_device = half > least ? half : least;
    return in_machine < on_device ? in_machine : on_device;
}

static rp_status open_parts(const char *path, const rp_options *options, loading *load,
                            rp_runtime *runtime, rp_error *err) {
    /* The model first: a foreign architecture says more than the foreign tokenizer beside it. */
    RP_TRY(open_model(path, options, load, runtime, err));
    RP_TRY(rp_tokenizer_open(path, &runtime->tokenizer, err));
    if (load->model_only) return RP_OK;
    RP_TRY(rp_chat_open(path, runtime->tokenizer, &runtime->chat, err));
    runtime->cache_bytes =
        options->cache_bytes ? options->cache_bytes : default_cache_bytes(runtime);
    const rp_engine_options engine = {
        .cache_bytes = runtime->cache_bytes,
        .context_size = options->context_size,
        .max_sequences = options->max_sequences,
        .reuse = (rp_reuse)options->reuse,
        .least_run = options->least_run,
        .draft_tokens = options->draft_tokens,
        .draft_ngram = options->draft_ngram,
        .kv_budget = options->kv_budget,
        .transcribes = runtime->speech != NULL,
        .extra_end_token = rp_chat_end_token(runtime->chat),
        .near_storage = runtime->disk,
        .far_storage = runtime->valkey,
    };
    return rp_engine_start(runtime->model, runtime->tokenizer, &engine, &runtime->engine, err);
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
    if (options->speech_model) {
        hub.use = RP_USE_SPEECH;
        const rp_status found =
            rp_hub_resolve(options->speech_model, &hub, &load.speech_folder, err);
        RP_TRY(rp_error_context(err, found, "--speech-model"));
    }
    const sigset_t signals = rp_stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, &load.caller_mask);
    const rp_status status = open_parts(path.text, options, &load, out, err);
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
    rp_engine_free(&runtime->engine);
    rp_speech_free(&runtime->speech);
    rp_chat_free(&runtime->chat);
    rp_tokenizer_free(&runtime->tokenizer);
    rp_model_free(&runtime->model);
    rp_storage_free(&runtime->disk);
    rp_storage_free(&runtime->valkey);
    *runtime = (rp_runtime){0};
}

const char *rp_runtime_processor(const rp_runtime *runtime) {
    const char *device = rp_model_device_name(runtime->model);
    return device ? device : rp_isa_name(runtime->backend.isa);
}

void rp_runtime_check_context(const rp_runtime *runtime) {
    const int32_t trained = rp_model_config(runtime->model)->context_size;
    const int32_t context = rp_engine_describe(runtime->engine)->context_size;
    if (context <= trained) return;
    rp_log(RP_LOG_WARNING,
           "a context of %d is beyond the %d tokens that the model was trained for; "
           "replies get worse past them",
           context, trained);
}

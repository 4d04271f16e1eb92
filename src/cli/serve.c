/* cli/serve.c: `reprise serve`. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/key_file.h"
#include "cli/runtime.h"
#include "server/http/server.h"
#include "service/machine.h"
#include "terminal/terminal.h"

/* The lists below own their strings. */
static rp_status add_copy(rp_texts *list, const char *text, size_t size, rp_error *err) {
    char *copy = rp_copy_text(text, size);
    if (!copy) return rp_no_memory(err);
    const rp_status status = rp_texts_push(list, copy, err);
    if (status != RP_OK) rp_free(copy);
    return status;
}

static void free_copies(rp_texts *list) {
    for (size_t i = 0; i < list->count; i++) rp_free((void *)list->items[i]);
    rp_free(list->items);
}

/* Adds each item between commas, trimmed, unless it is empty. */
static rp_status add_items(rp_texts *list, const char *text, rp_error *err) {
    while (*text) {
        text += strspn(text, " \t");
        const size_t length = strcspn(text, ",");
        size_t size = length;
        while (size && strchr(" \t\r", text[size - 1])) size--;
        if (size) RP_TRY(add_copy(list, text, size, err));
        text += length + (text[length] != '\0');
    }
    return RP_OK;
}

static rp_status add_key_file(rp_texts *keys, const char *path, rp_error *err) {
    rp_buffer text = {0};
    rp_texts found = {0};
    rp_status status = rp_key_file_read(path, &text, &found, err);
    for (size_t i = 0; status == RP_OK && i < found.count; i++) {
        status = add_copy(keys, found.items[i], strlen(found.items[i]), err);
    }
    rp_free(found.items);
    rp_buffer_free(&text);
    return rp_error_context(err, status, "--api-key-file");
}

static rp_status gather_keys(const rp_options *options, rp_texts *keys, rp_error *err) {
    for (size_t i = 0; i < options->api_keys.count; i++) {
        const char *key = options->api_keys.items[i];
        RP_TRY(add_copy(keys, key, strlen(key), err));
    }
    for (size_t i = 0; i < options->api_key_files.count; i++) {
        RP_TRY(add_key_file(keys, options->api_key_files.items[i], err));
    }
    return RP_OK;
}

/* Browsers send a scheme and a host and nothing else, so anything else would never match. */
static bool is_origin(const char *text) {
    if (strcmp(text, "*") == 0 || strcmp(text, "null") == 0) return true;
    const char *mark = strstr(text, "://");
    if (!mark || mark == text) return false;
    const char *host = mark + 3, *rest = host + strcspn(host, "/*");
    return rest > host && (!*rest || strcmp(rest, "/") == 0);
}

static rp_exit gather_origins(const rp_options *options, rp_texts *origins, rp_error *err) {
    for (size_t i = 0; i < options->cors_origins.count; i++) {
        const rp_status status = add_items(origins, options->cors_origins.items[i], err);
        if (status != RP_OK) return RP_EXIT_FAILURE;
    }
    for (size_t i = 0; i < origins->count; i++) {
        if (is_origin(origins->items[i])) continue;
        rp_error_set(err, "--cors-origins: '%s' is not * or an origin such as https://example.org",
                     origins->items[i]);
        return RP_EXIT_USAGE;
    }
    return RP_EXIT_OK;
}

/* While the model loads nothing needs to be put in order: downloads resume, and packed weights get
 * their name only when they are whole. */
static void leave_at_once(int number) {
    (void)number;
    _exit(RP_EXIT_OK);
}

static void log_model(const rp_runtime *runtime) {
    const rp_service *service = &runtime->service;
    const rp_backend_options *backend = &runtime->backend;
    rp_log(RP_LOG_INFO, "model %s: %s weights (%s), %s KV, %s, %d thread%s, context %d, cache %s",
           service->model_name, rp_weight_format_name(backend->weight_format),
           rp_format_size(rp_model_weight_bytes(service->model)).text,
           rp_kv_format_name(backend->kv_format), rp_runtime_processor(runtime), backend->n_threads,
           backend->n_threads == 1 ? "" : "s", service->info.context_size,
           rp_format_size(service->cache_bytes).text);
    if (runtime->disk) {
        rp_log(RP_LOG_INFO, "pages are kept in %s, up to %s", runtime->disk->place,
               rp_format_size(runtime->disk->limit_bytes).text);
    }
    if (runtime->valkey) rp_log(RP_LOG_INFO, "pages are shared through %s", runtime->valkey->place);
}

/* The server calls malloc_trim after a large body, but that never shrinks the end of a thread's
 * arena. Only free does, if chunks merge at once and the thresholds have not crept up. Each
 * arena still keeps what its largest body needed, so there are only a few. */
static void let_arenas_shrink(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 4);
    mallopt(M_MXFAST, 0);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
#endif
}

/* The cache takes half of what the weights leave, and requests take up to half of the rest. */
static uint64_t default_request_memory(const rp_runtime *runtime) {
    const uint64_t least = 128 << 20, weights = rp_model_weight_bytes(runtime->service.model);
    const uint64_t spare = rp_default_cache_bytes(rp_machine_memory(""), weights, 0) / 2;
    if (spare < least) return least;
    return spare < RP_AMPLE_REQUEST_MEMORY ? spare : RP_AMPLE_REQUEST_MEMORY;
}

static rp_status listen_until_signal(const rp_server_options *options, rp_error *err) {
    const sigset_t signals = rp_stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* the server's threads inherit this */
    rp_server *server;
    RP_TRY(rp_server_start(options, &server, err));
    rp_log(RP_LOG_INFO, "listening on %s", rp_server_url(server));
    int number;
    while (sigwait(&signals, &number) != 0) continue;
    rp_log(RP_LOG_INFO, "shutting down");
    rp_server_stop(&server);
    return RP_OK;
}

static rp_status serve(const rp_options *options, const rp_texts *keys, const rp_texts *origins,
                       rp_error *err) {
    if (options->request_memory && options->request_memory < 16 << 20) {
        return rp_fail(err, RP_INVALID, "--request-memory must be at least 16M");
    }
    rp_runtime runtime;
    rp_status status = rp_runtime_open(options, &runtime, err);
    if (status == RP_OK) {
        const rp_server_options server = {
            .service = &runtime.service,
            .host = options->host,
            .port = options->port,
            .api_keys = keys->items,
            .n_api_keys = keys->count,
            .cors_origins = origins->items,
            .n_cors_origins = origins->count,
            .request_memory = options->request_memory ? options->request_memory
                                                      : default_request_memory(&runtime),
        };
        rp_runtime_check_context(&runtime);
        log_model(&runtime);
        rp_log(RP_LOG_INFO, "requests share %s of memory",
               rp_format_size(server.request_memory).text);
        if (runtime.service.speech) {
            rp_log(RP_LOG_INFO, "speech model %s: %s of weights", options->speech_model,
                   rp_format_size(rp_speech_weight_bytes(runtime.service.speech)).text);
        }
        status = listen_until_signal(&server, err);
    }
    rp_runtime_close(&runtime);
    return status;
}

rp_exit rp_command_serve(const rp_options *options, rp_error *err) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, leave_at_once);
    signal(SIGTERM, leave_at_once);
    rp_raise_file_limit();
    let_arenas_shrink();

    rp_texts keys = {0}, origins = {0};
    rp_exit result = gather_origins(options, &origins, err);
    if (result == RP_EXIT_OK) result = rp_exit_for(gather_keys(options, &keys, err));
    if (result == RP_EXIT_OK) result = rp_exit_for(serve(options, &keys, &origins, err));
    free_copies(&keys);
    free_copies(&origins);
    return result;
}

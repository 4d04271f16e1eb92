#include "tools/bench/client.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_write.h"
#include "terminal/interrupt.h"

enum { MAX_PENDING_BYTES = 16 << 20, MAX_CONNECTIONS = 512, VERSION_SIZE = sizeof "/v1" - 1 };
enum { CALL_SECONDS = 60 };

typedef struct {
    CURL *handle;
    struct curl_slist *headers;
    rp_buffer pending;
    long http_status;
    CURLcode result;
    char reason[CURL_ERROR_SIZE];
} transfer;

static bool copy_part(CURLU *url, CURLUPart part, char *out, size_t size) {
    char *text = NULL;
    const bool fits = curl_url_get(url, part, &text, 0) == CURLUE_OK && strlen(text) < size;
    if (fits) memcpy(out, text, strlen(text) + 1);
    curl_free(text);
    return fits;
}

static bool ends_with(const char *text, size_t size, const char *end) {
    return size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
}

static bool read_url(CURLU *url, const char *text, rp_target *out) {
    static const char version[] = "/v1";
    char scheme[8], host[80], port[8];
    if (strpbrk(text, "?#") || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        !copy_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) ||
        (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) ||
        !copy_part(url, CURLUPART_URL, out->base, sizeof out->base - sizeof version)) {
        return false;
    }
    size_t size = strlen(out->base);
    while (ends_with(out->base, size, "/")) out->base[--size] = '\0';
    if (!ends_with(out->base, size, "/v1") && !ends_with(out->base, size, "/v3")) {
        memcpy(out->base + size, version, sizeof version);
    }
    if (!copy_part(url, CURLUPART_HOST, host, sizeof host)) snprintf(host, sizeof host, "server");
    const bool has_port = copy_part(url, CURLUPART_PORT, port, sizeof port);
    snprintf(out->name, sizeof out->name, "%s%s%s", host, has_port ? ":" : "",
             has_port ? port : "");
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    return copy_part(url, CURLUPART_URL, out->url, sizeof out->url);
}

rp_status rp_target_parse(const char *text, rp_target *out, rp_error *err) {
    *out = (rp_target){0};
    const char *equals = strchr(text, '='), *scheme_end = strstr(text, "://");
    const bool named = equals && scheme_end && equals < scheme_end;
    CURLU *url = curl_url();
    if (!url) return rp_no_memory(err);
    const bool valid = read_url(url, named ? equals + 1 : text, out);
    curl_url_cleanup(url);
    if (!valid) {
        return rp_fail(err, RP_INVALID, "'%s' is not a URL such as http://127.0.0.1:8080", text);
    }
    if (named && equals > text) {
        snprintf(out->name, sizeof out->name, "%.*s", (int)(equals - text), text);
    }
    return RP_OK;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    rp_buffer *pending = context;
    rp_buffer_append(pending, bytes, size * count);
    return pending->failed || pending->size > MAX_PENDING_BYTES ? 0 : size * count;
}

static bool add_header(transfer *item, const char *header) {
    struct curl_slist *headers = curl_slist_append(item->headers, header);
    if (headers) item->headers = headers;
    return headers != NULL;
}

/* A POST if there is a body, which must outlive the transfer. A route that starts with a slash
 * lies beside /v1, and any other within it. */
static rp_status prepare(const rp_target *target, const char *route, const char *body,
                         transfer *item, rp_error *err) {
    char url[sizeof target->base + 32];
    const bool beside = route[0] == '/';
    snprintf(url, sizeof url, "%.*s/%s", (int)strlen(target->base) - (beside ? VERSION_SIZE : 0),
             target->base, route + beside);
    CURL *handle = item->handle = curl_easy_init();
    /* "Expect:" spares large prompts a round trip. */
    bool ready =
        handle && add_header(item, "Expect:") && add_header(item, "Content-Type: application/json");
    if (ready && target->key) {
        rp_buffer header = {0};
        rp_buffer_printf(&header, "Authorization: Bearer %s", target->key);
        ready = !header.failed && add_header(item, header.data);
        rp_buffer_free(&header);
    }
    if (!ready) return rp_no_memory(err);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROXY, ""); /* a proxy would be measured too */
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "reprise/" RP_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, item->headers);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 20L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, target->timeout);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, item->reason);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &item->pending);
    if (body) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body);
    return curl_multi_add_handle(target->multi, handle) == CURLM_OK ? RP_OK : rp_no_memory(err);
}

static void release(const rp_target *target, transfer *item) {
    if (item->handle) curl_multi_remove_handle(target->multi, item->handle);
    curl_easy_cleanup(item->handle);
    curl_slist_free_all(item->headers);
    rp_buffer_free(&item->pending);
}

/* Runs the transfers to their ends. All that one pass reads gets one time, so chunks that waited
 * in a buffer are not taken for fast ones. `traces` is NULL if the bodies are to be kept. */
static rp_status perform(const rp_target *target, transfer *items, size_t count, rp_trace *traces,
                         rp_error *err) {
    const double began = rp_now();
    for (int running = 1; running;) {
        CURLMcode code = curl_multi_perform(target->multi, &running);
        const double time = rp_now() - began;
        for (size_t i = 0; i < count; i++) {
            curl_easy_getinfo(items[i].handle, CURLINFO_RESPONSE_CODE, &items[i].http_status);
            if (traces && items[i].http_status == 200) {
                rp_trace_read(&traces[i], &items[i].pending, time);
            }
        }
        if (code == CURLM_OK && running) code = curl_multi_poll(target->multi, NULL, 0, 1000, NULL);
        if (code != CURLM_OK) return rp_fail(err, RP_IO, "libcurl: %s", curl_multi_strerror(code));
        if (running && rp_interrupt_take()) return rp_fail(err, RP_CANCELLED, "interrupted");
    }
    int left;
    for (const CURLMsg *done; (done = curl_multi_info_read(target->multi, &left));) {
        for (size_t i = 0; i < count; i++) {
            if (items[i].handle == done->easy_handle) items[i].result = done->data.result;
        }
    }
    return RP_OK;
}

static const char *reason_of(const transfer *item) {
    return item->reason[0] ? item->reason : curl_easy_strerror(item->result);
}

/* NULL unless it is JSON. */
static rp_json *parse_body(const transfer *item) {
    rp_json *body = NULL;
    rp_json_parse(rp_buffer_string(&item->pending), item->pending.size, RP_JSON_FILE, &body, NULL);
    return body;
}

static rp_status choose_model(rp_target *target, const transfer *item, const char *model,
                              const char *fallback, rp_error *err) {
    if (item->result != CURLE_OK) return rp_fail(err, RP_IO, "%s", reason_of(item));
    if (item->http_status == 401) {
        return rp_fail(err, RP_IO, "%s",
                       target->key ? "it refuses the --api-key" : "it needs an --api-key");
    }
    rp_json *body = parse_body(item);
    const rp_json *first = rp_json_at(rp_json_get(body, "data"), 0);
    if (!model) model = rp_json_string(rp_json_get(first, "id"), NULL);
    snprintf(target->model, sizeof target->model, "%s", model ? model : fallback);
    rp_json_free(&body);
    return RP_OK;
}

rp_status rp_target_connect(rp_target *target, const char *model, const char *fallback,
                            rp_error *err) {
    target->multi = curl_multi_init();
    if (!target->multi) return rp_no_memory(err);
    curl_multi_setopt(target->multi, CURLMOPT_MAXCONNECTS, (long)MAX_CONNECTIONS);
    transfer item = {0};
    rp_status status = prepare(target, "models", NULL, &item, err);
    if (status == RP_OK) status = perform(target, &item, 1, NULL, err);
    if (status == RP_OK) status = choose_model(target, &item, model, fallback, err);
    release(target, &item);
    return rp_error_context(err, status, "%s", target->url);
}

rp_status rp_target_call(rp_target *target, const char *route, const char *body, rp_buffer *out,
                         rp_error *err) {
    rp_buffer_free(out);
    transfer item = {0};
    rp_status status = prepare(target, route, body, &item, err);
    if (status == RP_OK) {
        curl_easy_setopt(item.handle, CURLOPT_TIMEOUT, (long)CALL_SECONDS);
        status = perform(target, &item, 1, NULL, err);
    }
    if (status == RP_OK && item.result == CURLE_OK && item.http_status == 200) {
        *out = item.pending;
        item.pending = (rp_buffer){0};
    }
    release(target, &item);
    return status;
}

void rp_target_close(rp_target *target) {
    if (target->multi) curl_multi_cleanup(target->multi);
    target->multi = NULL;
}

static void write_request(const rp_target *target, const rp_volley *volley, size_t index,
                          rp_buffer *out) {
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_write_text(&writer, "model", target->model);
    if (volley->ids) {
        const rp_tokens *prompt = &volley->ids[index];
        rp_write_array(&writer, "prompt");
        for (size_t i = 0; i < prompt->count; i++) rp_write_int(&writer, NULL, prompt->ids[i]);
        rp_write_array_end(&writer);
    } else {
        rp_write_string(&writer, "prompt", volley->texts[index].data, volley->texts[index].size);
    }
    rp_write_int(&writer, "max_tokens", volley->max_tokens);
    if (volley->no_drafts) rp_write_int(&writer, "num_assistant_tokens", 0);
    rp_write_int(&writer, "temperature", 0);
    rp_write_bool(&writer, "ignore_eos", true);
    rp_write_bool(&writer, "stream", true);
    rp_write_object(&writer, "stream_options");
    rp_write_bool(&writer, "include_usage", true);
    rp_write_object_end(&writer);
    rp_write_object_end(&writer);
}

static void note_failure(const transfer *item, rp_trace *trace) {
    if (item->result != CURLE_OK) {
        rp_trace_fail(trace, "%s", reason_of(item));
    } else if (item->http_status != 200) {
        rp_json *body = parse_body(item);
        const char *message = rp_error_body_message(body);
        rp_trace_fail(trace, "HTTP %ld: %s", item->http_status,
                      message ? message : rp_buffer_string(&item->pending));
        rp_json_free(&body);
    }
}

rp_status rp_target_complete(rp_target *target, const rp_volley *volley, rp_trace *out,
                             rp_error *err) {
    const size_t count = volley->n_requests;
    transfer *items = rp_alloc(count, sizeof *items);
    rp_buffer *bodies = rp_alloc(count, sizeof *bodies); /* one for each prompt that is used */
    rp_status status = items && bodies ? RP_OK : rp_no_memory(err);
    for (size_t i = 0; status == RP_OK && i < count; i++) {
        const size_t index = i % volley->n_prompts;
        out[i] = rp_trace_begin(volley->ids ? (int32_t)volley->ids[index].count : -1,
                                volley->max_tokens);
        if (index == i) write_request(target, volley, index, &bodies[index]);
        status = bodies[index].failed
                     ? rp_no_memory(err)
                     : prepare(target, "completions", bodies[index].data, &items[i], err);
    }
    if (status == RP_OK) status = perform(target, items, count, out, err);
    for (size_t i = 0; items && i < count; i++) {
        if (status == RP_OK) note_failure(&items[i], &out[i]);
        release(target, &items[i]);
    }
    for (size_t i = 0; bodies && i < count; i++) rp_buffer_free(&bodies[i]);
    rp_free(bodies);
    rp_free(items);
    return status;
}

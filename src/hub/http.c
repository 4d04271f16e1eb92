/* Redirects are followed here and not by libcurl, because their headers carry a file's hash, and
 * because the token and the proxy are chosen afresh for each URL. */
#include "hub/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "hub/environment.h"
#include "hub/headers.h"
#include "terminal/terminal.h"

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 30, PROBE_SECONDS = 15, NOTICE_SECONDS = 15 };

typedef struct {
    bool https;
    char host[256], port[8];
} origin;

struct rp_hub_client {
    CURL *curl;
    origin hub;
    struct curl_slist *anonymous, *authorized; /* headers; the second is NULL without a token */
    rp_path token_source;
    bool omits_token; /* the hub has rejected it */
    bool sent_token;  /* to the URL that was asked last */
    bool answered;    /* some reply has come */
    char reason[CURL_ERROR_SIZE];
};

/* One URL of a request. */
typedef struct {
    CURL *curl;
    const rp_hub_request *request;
    rp_hub_reply *reply;
    rp_error *err;
    origin server;
    bool at_hub, noticed;
    rp_status sink_status;
    double heard, patience; /* when bytes last came, and how long to wait for more */
} exchange;

static bool copy_part(CURLU *url, CURLUPart part, char *out, size_t capacity) {
    char *text = NULL;
    const bool fits =
        curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK && strlen(text) < capacity;
    if (fits) memcpy(out, text, strlen(text) + 1);
    curl_free(text);
    return fits;
}

/* False for anything but an HTTP or HTTPS URL. */
static bool read_origin(const char *text, origin *out) {
    char scheme[8] = "";
    CURLU *url = curl_url();
    const bool valid = url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                       copy_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
                       copy_part(url, CURLUPART_HOST, out->host, sizeof out->host) &&
                       copy_part(url, CURLUPART_PORT, out->port, sizeof out->port);
    curl_url_cleanup(url);
    out->https = strcmp(scheme, "https") == 0;
    return valid && (out->https || strcmp(scheme, "http") == 0);
}

static bool same_origin(const origin *a, const origin *b) {
    return a->https == b->https && strcasecmp(a->host, b->host) == 0 &&
           strcmp(a->port, b->port) == 0;
}

static size_t on_header(const char *line, size_t size, size_t count, void *context) {
    exchange *current = context;
    current->heard = rp_now();
    const bool is_last = line[0] == '\r' || line[0] == '\n';
    if (is_last) rp_hub_headers_read(current->curl, current->at_hub, current->reply);
    return size * count;
}

static size_t on_body(const char *bytes, size_t size, size_t count, void *context) {
    exchange *current = context;
    const rp_hub_request *request = current->request;
    if (request->sink && (current->reply->status == 200 || current->reply->status == 206)) {
        current->sink_status =
            request->sink(request->context, current->reply, bytes, size * count, current->err);
    }
    current->heard = rp_now();
    return current->sink_status == RP_OK ? size * count : 0;
}

/* libcurl calls this about once a second while nothing arrives. */
static int on_tick(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    (void)a, (void)b, (void)c, (void)d;
    exchange *current = context;
    const double silence = rp_now() - current->heard;
    if (silence > NOTICE_SECONDS && !current->noticed && current->reply->status == 0) {
        rp_terminal_note("waiting for %s to answer", current->server.host);
        current->noticed = true;
    }
    return silence > current->patience;
}

static rp_status make_headers(rp_hub_client *client, rp_error *err) {
    static const char identity[] = "Accept-Encoding: identity", prefix[] = "Authorization: Bearer ";
    rp_buffer line = {0};
    rp_buffer_text(&line, prefix);
    rp_status status = rp_hub_token(&line, &client->token_source, err);
    client->anonymous = curl_slist_append(NULL, identity);
    bool failed = line.failed || !client->anonymous;
    if (!failed && line.size > strlen(prefix)) {
        client->authorized = curl_slist_append(NULL, identity);
        failed = !client->authorized || !curl_slist_append(client->authorized, line.data);
    }
    if (status == RP_OK && failed) status = rp_no_memory(err);
    rp_buffer_free(&line);
    return status;
}

static rp_status set_certificates(CURL *curl, rp_error *err) {
    rp_buffer bundles = {0};
    const char *folder = NULL;
    const rp_status status = rp_hub_certificates(&bundles, &folder, err);
    if (status == RP_OK && bundles.size) {
        struct curl_blob blob = {bundles.data, bundles.size, CURL_BLOB_COPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob);
    }
    if (folder) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folder);
    }
    rp_buffer_free(&bundles);
    return status;
}

static rp_status configure(rp_hub_client *client, rp_error *err) {
    CURL *curl = client->curl = curl_easy_init();
    if (!curl) return rp_no_memory(err);
    if (!read_origin(rp_hub_endpoint(), &client->hub)) {
        return rp_fail(err, RP_INVALID, "HF_ENDPOINT must be a URL such as https://huggingface.co");
    }
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise/" RP_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->reason);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    /* Probes find a dead connection, so a silent one that is alive can be given a long time. */
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)PROBE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)PROBE_SECONDS);
    RP_TRY(make_headers(client, err));
    return set_certificates(curl, err);
}

rp_status rp_hub_client_create(rp_hub_client **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    const rp_status status = *out ? configure(*out, err) : rp_no_memory(err);
    if (status != RP_OK) rp_hub_client_free(out);
    return status;
}

void rp_hub_client_free(rp_hub_client **client) {
    if (!*client) return;
    curl_easy_cleanup((*client)->curl);
    curl_slist_free_all((*client)->anonymous);
    curl_slist_free_all((*client)->authorized);
    rp_free(*client);
    *client = NULL;
}

const char *rp_hub_client_host(const rp_hub_client *client) {
    return client->hub.host;
}

const char *rp_hub_client_token_source(const rp_hub_client *client) {
    return client->authorized ? client->token_source.text : NULL;
}

static rp_status explain(const rp_hub_client *client, const exchange *current, CURLcode code) {
    const char *host = current->server.host;
    /* libcurl quotes a malformed proxy's URL, with any password in it. */
    const bool detailed = client->reason[0] && !strchr(client->reason, '@');
    const char *reason = detailed ? client->reason : curl_easy_strerror(code);
    rp_error *err = current->err;
    long tunnel = 0;
    curl_easy_getinfo(client->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    if (tunnel / 100 == 4) {
        return rp_fail(err, RP_IO,
                       "the proxy refuses to connect to %s (HTTP %ld); check HTTPS_PROXY, and any "
                       "user and password in it",
                       host, tunnel);
    }
    switch (code) {
    case CURLE_OUT_OF_MEMORY: return rp_no_memory(err);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return rp_fail(err, RP_IO,
                       "cannot verify the certificate of %s (%s); set SSL_CERT_FILE to a bundle "
                       "that holds its authority",
                       host, reason);
    case CURLE_ABORTED_BY_CALLBACK:
        current->reply->transient = true;
        return rp_fail(err, RP_IO, "%s sent nothing for %g seconds; try again, or raise %s", host,
                       current->patience,
                       current->request->sink ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
        /* A machine with no network hears so at once; one that had a network may get it back. */
        current->reply->transient = client->answered;
        return rp_fail(err, RP_IO,
                       "cannot reach %s (%s); check the network, HF_ENDPOINT and HTTPS_PROXY", host,
                       reason);
    default:
        current->reply->transient = true;
        return rp_fail(err, RP_IO, "the connection to %s broke (%s); try again to resume", host,
                       reason);
    }
}

static rp_status perform(rp_hub_client *client, const char *url, exchange *current) {
    if (!read_origin(url, &current->server) || (client->hub.https && !current->server.https)) {
        return rp_fail(current->err, RP_IO,
                       "%s redirects to an address that is not HTTPS; check HF_ENDPOINT",
                       client->hub.host);
    }
    const rp_hub_request *request = current->request;
    const char *proxy = rp_hub_proxy(current->server.https);
    char range[48], last[24] = "";
    if (request->end) snprintf(last, sizeof last, "%" PRId64, request->end - 1);
    snprintf(range, sizeof range, "%" PRId64 "-%s", request->offset, last);
    const bool is_ranged = request->offset || request->end;
    current->at_hub = same_origin(&current->server, &client->hub);
    current->patience = rp_hub_patience(request->sink != NULL);
    current->heard = rp_now();
    client->reason[0] = '\0';

    CURL *curl = client->curl;
    client->sent_token = current->at_hub && client->authorized && !client->omits_token;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER,
                     client->sent_token ? client->authorized : client->anonymous);
    curl_easy_setopt(curl, request->sink ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, current);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, current);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, current);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, url);
    if (code == CURLE_OK) code = curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "");
    if (code == CURLE_OK) code = curl_easy_setopt(curl, CURLOPT_RANGE, is_ranged ? range : NULL);
    if (code == CURLE_OK) code = curl_easy_perform(curl);
    client->answered |= current->reply->status != 0;
    if (current->sink_status != RP_OK) return current->sink_status;
    return code == CURLE_OK ? RP_OK : explain(client, current, code);
}

static void write_url(const rp_hub_request *request, rp_buffer *url) {
    rp_buffer_text(url, rp_hub_endpoint());
    while (url->size && url->data[url->size - 1] == '/') rp_buffer_truncate(url, url->size - 1);
    if (!request->file) {
        rp_buffer_printf(url, "/api/models/%s/revision/%s", request->repository, request->revision);
        return;
    }
    rp_buffer_printf(url, "/%s/resolve/%s/", request->repository, request->revision);
    for (const char *at = request->file; *at; at++) {
        const bool plain = (*at > 0 && isalnum(*at)) || strchr("-._~/", *at);
        rp_buffer_printf(url, plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
}

static rp_status follow(rp_hub_client *client, const rp_hub_request *request, rp_buffer *url,
                        rp_hub_reply *reply, rp_error *err) {
    for (int i = 0; i <= MAX_REDIRECTS; i++) {
        if (url->failed) return rp_no_memory(err);
        exchange current = {.curl = client->curl, .request = request, .reply = reply, .err = err};
        RP_TRY(perform(client, url->data, &current));
        const char *next = NULL;
        curl_easy_getinfo(client->curl, CURLINFO_REDIRECT_URL, &next);
        if (reply->status / 100 != 3 || !next) {
            reply->transient = reply->status == 408 || reply->status == 429 || reply->status >= 500;
            return RP_OK;
        }
        if (!request->sink && reply->commit[0] && reply->etag[0] && reply->size >= 0) {
            reply->status = 200; /* the target has nothing to add */
            return RP_OK;
        }
        rp_buffer_truncate(url, 0);
        rp_buffer_text(url, next);
    }
    return rp_fail(err, RP_IO, "%s redirects more than %d times; check HF_ENDPOINT",
                   client->hub.host, MAX_REDIRECTS);
}

static rp_status send_once(rp_hub_client *client, const rp_hub_request *request,
                           rp_hub_reply *reply, rp_error *err) {
    *reply = RP_HUB_NO_REPLY;
    rp_buffer url = {0};
    write_url(request, &url);
    const rp_status status = follow(client, request, &url, reply, err);
    rp_buffer_free(&url);
    return status;
}

/* The token stays out of later requests only if this one succeeds without it. */
static rp_status send_without_token(rp_hub_client *client, const rp_hub_request *request,
                                    rp_hub_reply *reply, rp_error *err) {
    const rp_hub_reply rejection = *reply;
    client->omits_token = true;
    const rp_status status = send_once(client, request, reply, err);
    if (reply->status / 100 == 2) {
        rp_terminal_note("%s rejects the token in %s, which may have expired; going on without it",
                         client->hub.host, client->token_source.text);
        return status;
    }
    client->omits_token = false;
    /* A mirror may hide a private file behind a plain 404, which must not count as its absence. */
    if (status == RP_OK && !reply->transient && !reply->error_code[0]) *reply = rejection;
    return status;
}

rp_status rp_hub_send(rp_hub_client *client, const rp_hub_request *request, rp_hub_reply *reply,
                      rp_error *err) {
    RP_TRY(send_once(client, request, reply, err));
    if (reply->status != 401 || !client->sent_token) return RP_OK;
    return send_without_token(client, request, reply, err);
}

/* A request's way in. The library calls once for the headers, once for each chunk of the body, and
 * once at the end.
 *
 * A reply sent while the client is still writing reaches it as a broken pipe. So a fault found on
 * the way is only noted, the rest of the body is thrown away, and the reply comes at the end. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "server/http/exchange.h"
#include "server/openvino.h"

enum {
    MAX_HEADER_BYTES = 32 << 10,
    MAX_BODY_BYTES = 128 << 20,
    MAX_DISCARDED_BYTES = 1 << 30,
    LEAST_BYTES_PER_SECOND = 16 << 10, /* of an upload, once the timeout is spent */
};

static bool header_is(const rp_exchange *exchange, const char *name, const char *value) {
    const char *found = rp_exchange_header(exchange, name);
    return found && strcasecmp(found, value) == 0;
}

static uint64_t declared_size(const rp_exchange *exchange) {
    const char *length = rp_exchange_header(exchange, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static bool has_unknown_coding(const rp_exchange *exchange) {
    return rp_exchange_header(exchange, "Transfer-Encoding") &&
           !header_is(exchange, "Transfer-Encoding", "chunked");
}

static enum MHD_Result count_framing(void *closure, enum MHD_ValueKind kind, const char *name,
                                     const char *value) {
    (void)kind, (void)value;
    *(int *)closure +=
        strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0;
    return MHD_YES;
}

static bool check_framing(rp_exchange *exchange) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    /* If a proxy goes by one of two such headers and we by the other, a request can be smuggled. */
    int n_framing = 0;
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_framing, &n_framing);
    if (n_framing > 1 || has_unknown_coding(exchange)) {
        exchange->must_close = true;
        rp_fault_set(&exchange->fault, RP_FAULT_INVALID,
                     "send either one Content-Length or Transfer-Encoding: chunked");
    } else if (info && info->header_size > MAX_HEADER_BYTES) {
        rp_fault_set(&exchange->fault, RP_FAULT_HEADER_SIZE,
                     "the headers are larger than the limit of %d KiB", MAX_HEADER_BYTES >> 10);
    }
    return exchange->fault.kind == RP_FAULT_NONE;
}

static bool check_route(rp_exchange *exchange, const char *method) {
    const rp_route *route = exchange->route;
    if (!route) {
        rp_fault_set(&exchange->fault, RP_FAULT_NO_ROUTE, "there is no route %s", exchange->title);
    } else if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, route->method) != 0) {
        rp_fault_set(&exchange->fault, RP_FAULT_METHOD, "%s takes %s only", route->path,
                     route->method);
    }
    return exchange->fault.kind == RP_FAULT_NONE;
}

static void check_size(rp_exchange *exchange, uint64_t size) {
    if (size <= MAX_BODY_BYTES) return;
    rp_fault_set(&exchange->fault, RP_FAULT_BODY_SIZE,
                 "the body is larger than the limit of %d MiB", MAX_BODY_BYTES >> 20);
}

/* Each of several such headers would add a coding. */
static enum MHD_Result read_coding(void *closure, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    rp_exchange *exchange = closure;
    if (strcasecmp(name, "Content-Encoding") != 0 || !value) return MHD_YES;
    const rp_content_coding coding = rp_coding_find(value);
    if (coding == RP_CODING_NONE) return MHD_YES;
    if (coding == RP_CODING_UNKNOWN || exchange->coding != RP_CODING_NONE) {
        rp_fault_set(&exchange->fault, RP_FAULT_CODING,
                     "the body's Content-Encoding is not supported; send it uncompressed, or "
                     "compressed once with one of " RP_ACCEPTED_CODINGS);
    }
    exchange->coding = coding;
    return MHD_YES;
}

static void check_headers(rp_exchange *exchange, const char *method) {
    const rp_access *access = &exchange->server->access;
    const char *host = rp_exchange_header(exchange, "Host");
    const char *origin = rp_exchange_header(exchange, "Origin");
    if (!check_framing(exchange)) return;
    if (!rp_access_check_site(access, host, origin, &exchange->fault)) return;
    exchange->origin = origin;
    exchange->is_preflight = strcmp(method, "OPTIONS") == 0; /* browsers send no key with it */
    if (exchange->is_preflight || !check_route(exchange, method)) return;
    if (exchange->route->flags & RP_ROUTE_PUBLIC ||
        rp_access_check_key(access, rp_exchange_header(exchange, "Authorization"),
                            rp_exchange_header(exchange, "x-api-key"), &exchange->key,
                            &exchange->fault)) {
        check_size(exchange, declared_size(exchange));
        if (!rp_route_reads_body(exchange->route)) return;
        MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, read_coding, exchange);
    }
}

static void extend_deadline(const rp_exchange *exchange) {
    rp_watch_set(exchange->watch, exchange->started + exchange->server->timeout_seconds +
                                      (double)exchange->received / LEAST_BYTES_PER_SECOND);
}

/* A body is decoded only once it has arrived in full. Otherwise a client could hold much memory for
 * long by sending a few bytes. */
static void decode_body(rp_exchange *exchange) {
    rp_buffer decoded = {0};
    rp_exchange_begin_metering(exchange);
    const rp_status status = rp_coding_decode(exchange->coding, &exchange->body, MAX_BODY_BYTES,
                                              &decoded, &exchange->fault.error);
    rp_buffer_free(&exchange->body);
    exchange->body = decoded;
    rp_exchange_end_metering(exchange, status);
    check_size(exchange, decoded.size);
}

static enum MHD_Result respond(rp_exchange *exchange) {
    exchange->responding = true;
    atomic_fetch_add(&exchange->server->n_responding, 1);
    const bool is_accepted = exchange->fault.kind == RP_FAULT_NONE && !exchange->is_preflight;
    /* A client with no key gets only short replies. If it does not read them, it counts as idle. */
    const bool may_take_long = is_accepted && !(exchange->route->flags & RP_ROUTE_PUBLIC);
    rp_watch_set(exchange->watch,
                 may_take_long ? INFINITY : rp_now() + exchange->server->timeout_seconds);
    if (is_accepted && exchange->coding != RP_CODING_NONE) decode_body(exchange);
    return rp_exchange_respond(exchange);
}

static enum MHD_Result take_headers(rp_server *server, struct MHD_Connection *connection,
                                    const char *path, const char *method, void **state) {
    rp_watch *watch =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    rp_exchange *exchange = *state = watch ? rp_alloc(1, sizeof *exchange) : NULL;
    if (!exchange) return MHD_NO;
    const rp_translated_path ours = rp_openvino_translate(path);
    *exchange = (rp_exchange){
        .server = server,
        .connection = connection,
        .watch = watch,
        .started = rp_now(),
        .route = rp_route_find(ours.path),
        .write_fault = rp_path_fault_writer(ours.path),
        .allows_comments = ours.allows_comments,
    };
    snprintf(exchange->title, sizeof exchange->title, "%.16s %.100s", method, path);
    extend_deadline(exchange);
    check_headers(exchange, method);

    /* Either the client waits for our word, or the body's end is out of reach. */
    const bool cannot_discard = header_is(exchange, "Expect", "100-continue") ||
                                has_unknown_coding(exchange) ||
                                declared_size(exchange) > MAX_DISCARDED_BYTES;
    return exchange->fault.kind != RP_FAULT_NONE && cannot_discard ? respond(exchange) : MHD_YES;
}

/* A body is charged as its bytes come, so announcing a large one holds nothing. */
static void keep_chunk(rp_exchange *exchange, const char *chunk, size_t size) {
    const uint64_t declared = declared_size(exchange);
    rp_exchange_begin_metering(exchange);
    rp_buffer_append_within(&exchange->body, chunk, size, declared ? declared : MAX_BODY_BYTES);
    rp_exchange_end_metering(exchange,
                             exchange->body.failed ? rp_no_memory(&exchange->fault.error) : RP_OK);
}

static enum MHD_Result take_chunk(rp_exchange *exchange, const char *chunk, size_t size) {
    exchange->received += size;
    if (exchange->received > MAX_DISCARDED_BYTES) return MHD_NO;
    extend_deadline(exchange);
    if (exchange->fault.kind != RP_FAULT_NONE || exchange->is_preflight) return MHD_YES;

    check_size(exchange, exchange->received);
    if (exchange->fault.kind == RP_FAULT_NONE && rp_route_reads_body(exchange->route)) {
        keep_chunk(exchange, chunk, size);
    }
    if (exchange->fault.kind != RP_FAULT_NONE) rp_exchange_release(exchange);
    return MHD_YES;
}

enum MHD_Result rp_exchange_receive(void *closure, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *chunk, size_t *chunk_size, void **state) {
    (void)version;
    rp_exchange *exchange = *state;
    if (!exchange) return take_headers(closure, connection, path, method, state);
    const size_t size = *chunk_size;
    *chunk_size = 0;
    if (exchange->responding) return MHD_YES;
    return size > 0 ? take_chunk(exchange, chunk, size) : respond(exchange);
}

void rp_exchange_complete(void *closure, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode code) {
    (void)connection;
    rp_server *server = closure;
    rp_exchange *exchange = *state;
    if (!exchange) return;
    rp_exchange_log(exchange, !exchange->responding ? "the request never arrived in full"
                              : code == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED
                                  ? "the client stopped reading"
                                  : "the client left");
    rp_watch_set(exchange->watch, rp_now() + server->timeout_seconds); /* for the next request */
    rp_exchange_release(exchange);
    if (exchange->responding) atomic_fetch_sub(&server->n_responding, 1);
    rp_free(exchange);
    *state = NULL;
}

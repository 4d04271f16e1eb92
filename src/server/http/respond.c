/* A request's way out: a plain reply, a stream or an error, and its line in the log. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/wait.h"
#include "server/http/exchange.h"
#include "server/render.h"

enum { STREAM_BLOCK_BYTES = 16 << 10, CLIENT_CLOSED = 499 /* nginx's status for it */ };

/* To a route that reads no body, a reply of up to this size is not charged to the budget. So health
 * checks, metrics and the page are served however full that is. */
enum { FREE_REPLY_BYTES = 64 << 10 };

/* The page reaches only this server, runs only its own files, and cannot turn text into markup. */
static const char page_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

void rp_exchange_log(rp_exchange *exchange, const char *note) {
    if (exchange->logged) return;
    exchange->logged = true;
    const bool failed = exchange->fault.kind != RP_FAULT_NONE;
    const bool polled = exchange->route && exchange->route->flags & RP_ROUTE_POLLED;
    if (!note && !failed && (polled || exchange->is_preflight)) return;

    const unsigned status = note ? CLIENT_CLOSED : rp_fault_http_status(&exchange->fault);
    if (!note && failed) note = exchange->fault.error.message;
    char counts[384] = "";
    if (exchange->generation) rp_generation_describe(exchange->generation, counts, sizeof counts);
    if (exchange->audio) rp_audio_call_describe(exchange->audio, counts, sizeof counts);
    const rp_fault_kind kind = exchange->fault.kind;
    const bool our_fault =
        status >= 500 && kind != RP_FAULT_STOPPING && kind != RP_FAULT_OVERLOADED;
    rp_log(our_fault ? RP_LOG_ERROR : RP_LOG_INFO, "%s %u in %.0f ms%s%s%s%s", exchange->title,
           status, 1000 * (rp_now() - exchange->started), counts[0] ? ": " : "", counts,
           note ? ": " : "", note ? note : "");
}

static bool is_waiting(void *context) {
    rp_exchange *exchange = context;
    struct pollfd room;
    bool gone = false;
    rp_poll_with_peer(&room, 0, rp_connection_socket(exchange->connection), 0, &gone);
    if (gone) exchange->state = RP_GENERATION_ABANDONED;
    return !gone && !atomic_load(&exchange->server->stopping);
}

void rp_exchange_begin_metering(rp_exchange *exchange) {
    rp_charge *charge = &exchange->charge;
    if (!charge->budget) {
        rp_charge_open(charge, &exchange->server->budget, &exchange->key, is_waiting, exchange);
    }
    rp_meter_use(&charge->meter);
}

void rp_exchange_end_metering(rp_exchange *exchange, rp_status status) {
    rp_meter_use(NULL);
    if (status == RP_NO_MEMORY && exchange->charge.refusal.kind != RP_FAULT_NONE) {
        exchange->fault = exchange->charge.refusal;
    } else if (status != RP_OK) {
        exchange->fault.kind = rp_fault_kind_of(status);
    }
}

static void free_work(rp_exchange *exchange) {
    rp_generation_free(&exchange->generation);
    rp_audio_call_free(&exchange->audio);
    rp_buffer_free(&exchange->body);
}

void rp_exchange_release(rp_exchange *exchange) {
    free_work(exchange);
    rp_buffer_free(&exchange->out);
    rp_charge_close(&exchange->charge);
}

/* The library's timeout counts the time that we take too, so it is off while we work or wait. It
 * must be back on for writing, or nothing would drop a client that stops reading. */
static void set_timeout(const rp_exchange *exchange, unsigned seconds) {
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

/* Takes the response, which may be NULL for a lack of memory. */
static enum MHD_Result send_response(rp_exchange *exchange, unsigned status,
                                     const char *content_type, struct MHD_Response *response) {
    if (!response) return MHD_NO;
    const rp_route *route = exchange->route;
    const rp_fault_kind fault = exchange->fault.kind;
    const bool preflight = exchange->is_preflight && exchange->origin;
    const char *asked = rp_exchange_header(exchange, "Access-Control-Request-Headers");
    const struct {
        const char *name, *value;
    } headers[] = {
        {"Content-Type", content_type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", route && route->file ? page_policy : NULL},
        {"X-Accel-Buffering", "no"}, /* or nginx would hold a stream back */
        {"Connection", exchange->must_close ? "close" : NULL},
        {"Retry-After", fault == RP_FAULT_BUSY || fault == RP_FAULT_OVERLOADED ? "1" : NULL},
        {"Accept-Encoding", fault == RP_FAULT_CODING ? RP_ACCEPTED_CODINGS : NULL},
        {"WWW-Authenticate", fault == RP_FAULT_KEY ? "Bearer" : NULL},
        {"Allow", route && fault == RP_FAULT_METHOD ? route->method : NULL},
        {"Vary", "Origin"},
        {"Access-Control-Allow-Origin", exchange->origin},
        {"Access-Control-Expose-Headers", exchange->origin ? "Retry-After" : NULL},
        {"Access-Control-Allow-Methods", preflight ? "GET, POST" : NULL},
        {"Access-Control-Allow-Headers", preflight ? asked : NULL},
        {"Access-Control-Max-Age", preflight ? "600" : NULL},
    };
    enum MHD_Result result = MHD_YES;
    for (size_t i = 0; i < RP_COUNT(headers) && result == MHD_YES; i++) {
        if (!headers[i].value || !headers[i].value[0]) continue;
        result = MHD_add_response_header(response, headers[i].name, headers[i].value);
    }
    if (result == MHD_YES) result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* The exchange's buffer outlives the response. */
static enum MHD_Result send_buffer(rp_exchange *exchange, unsigned status, const char *type) {
    rp_exchange_log(exchange, NULL);
    if (exchange->out.failed) return MHD_NO;
    free_work(exchange); /* the client may be slow to read, and only the bytes are needed now */
    if (exchange->charge.is_admitted) {
        rp_buffer_shrink(&exchange->out);
        rp_charge_settle(&exchange->charge, exchange->out.capacity);
    }
    return send_response(exchange, status, type,
                         MHD_create_response_from_buffer(exchange->out.size, exchange->out.data,
                                                         MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result send_fault(rp_exchange *exchange) {
    rp_exchange_log(exchange, NULL);
    rp_exchange_release(exchange);
    exchange->write_fault(&exchange->fault, &(rp_writer){.out = &exchange->out});
    return send_buffer(exchange, rp_fault_http_status(&exchange->fault), "application/json");
}

/* Callers share a transcription and its locks, so it may neither fail nor wait for memory. It runs
 * unmetered, within what was set aside for it. */
static void advance_audio(rp_exchange *exchange) {
    rp_fault *fault = &exchange->fault;
    bool is_done = false;
    const rp_status status =
        rp_audio_call_next(exchange->audio, &exchange->out, &is_done, &fault->error);
    if (exchange->state == RP_GENERATION_ABANDONED) return;
    fault->kind = rp_fault_kind_of(status);
    exchange->state = status != RP_OK ? RP_GENERATION_FAILED
                      : is_done       ? RP_GENERATION_DONE
                                      : RP_GENERATION_RUNNING;
}

static void advance(rp_exchange *exchange) {
    if (exchange->audio) {
        advance_audio(exchange);
        return;
    }
    rp_generation_state state;
    rp_exchange_begin_metering(exchange);
    const rp_status status = rp_generation_next(
        exchange->generation, rp_connection_socket(exchange->connection), exchange->allows_comments,
        &exchange->out, &state, &exchange->fault.error);
    /* The client may also have left while the reply waited for memory. */
    if (exchange->state != RP_GENERATION_ABANDONED) exchange->state = state;
    rp_exchange_end_metering(exchange, exchange->state == RP_GENERATION_FAILED ? status : RP_OK);
}

static void write_failure(rp_exchange *exchange) {
    const rp_dialect *dialect = exchange->route->dialect;
    if (dialect && dialect->write_failure) {
        dialect->write_failure(rp_generation_reply(exchange->generation), &exchange->fault,
                               &exchange->out);
    } else {
        rp_writer writer = rp_sse_begin(&exchange->out);
        exchange->write_fault(&exchange->fault, &writer);
        rp_sse_end(&writer);
    }
}

static void refill_stream(rp_exchange *exchange) {
    rp_buffer_truncate(&exchange->out, 0);
    exchange->out_sent = 0;
    set_timeout(exchange, 0);
    advance(exchange);
    set_timeout(exchange, exchange->server->timeout_seconds);
    if (exchange->state == RP_GENERATION_FAILED) {
        /* An event and a proper end: the library's own way to fail looks like a lost connection. */
        if (exchange->out.failed) rp_buffer_free(&exchange->out);
        write_failure(exchange);
    }
    if (exchange->state == RP_GENERATION_DONE || exchange->state == RP_GENERATION_FAILED) {
        rp_exchange_log(exchange, NULL);
    }
}

static ssize_t read_stream(void *closure, uint64_t position, char *block, size_t room) {
    (void)position;
    rp_exchange *exchange = closure;
    if (exchange->out_sent == exchange->out.size && exchange->state == RP_GENERATION_RUNNING) {
        refill_stream(exchange);
    }
    if (exchange->state == RP_GENERATION_ABANDONED || exchange->out.failed) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t left = exchange->out.size - exchange->out_sent, size = left < room ? left : room;
    if (left == 0) return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(block, exchange->out.data + exchange->out_sent, size);
    exchange->out_sent += size;
    return (ssize_t)size;
}

static void end_turn(void *context) {
    rp_exchange *exchange = context;
    rp_charge_end_parsing(&exchange->charge);
}

/* Leaves a handler's reply in the exchange's buffer, or a generation that is ready to submit. */
static rp_status run_route(rp_exchange *exchange, rp_error *err) {
    const rp_route *route = exchange->route;
    const rp_service *service = exchange->server->service;
    /* A client may have given up while its request waited for a turn. */
    const bool may_have_left = route->dialect && exchange->charge.has_turn;
    if (may_have_left ? !is_waiting(exchange) : atomic_load(&exchange->server->stopping)) {
        return rp_fail(err, RP_CANCELLED, "the server is shutting down");
    }
    if (route->file) {
        rp_buffer_append(&exchange->out, route->file, route->file_size);
        return exchange->out.failed ? rp_no_memory(err) : RP_OK;
    }
    rp_client client = {.is_waiting = is_waiting, .step_aside = end_turn, .context = exchange};
    RP_TRY(rp_access_key_fields(&exchange->server->access,
                                rp_exchange_header(exchange, "Authorization"),
                                rp_exchange_header(exchange, "x-api-key"), client.key_fields, err));
    rp_json *body = NULL;
    if (route->flags & RP_ROUTE_BODY) {
        RP_TRY(rp_route_parse_body(rp_buffer_string(&exchange->body), exchange->body.size, &body,
                                   err));
        /* Without a turn it is small, and may have to be parsed again. */
        if (exchange->charge.has_turn) rp_buffer_free(&exchange->body);
    }
    const rp_query query = {
        service, body, &exchange->key, client, &exchange->server->budget, exchange->server->facts};
    if (route->flags & RP_ROUTE_AUDIO) {
        return rp_audio_call_start(&query, rp_exchange_header(exchange, "Content-Type"),
                                   &exchange->body, route->flags & RP_ROUTE_TRANSLATES,
                                   &exchange->audio, err);
    }
    const rp_status status = route->dialect
                                 ? rp_generation_prepare(service, route->dialect, body, query.key,
                                                         query.client, &exchange->generation, err)
                                 : route->handler(&query, &(rp_writer){.out = &exchange->out}, err);
    rp_json_free(&body);
    return status == RP_OK && exchange->out.failed ? rp_no_memory(err) : status;
}

/* The body and its tree are gone by now, so the request is charged only for what it keeps. */
static rp_status admit(rp_exchange *exchange, rp_error *err) {
    rp_charge *charge = &exchange->charge;
    if (exchange->generation) {
        return rp_generation_submit(exchange->generation, charge, err);
    }
    const size_t more = exchange->audio ? rp_audio_call_bytes(exchange->audio) : 0;
    return rp_charge_admit(charge, more) ? RP_OK : rp_no_memory(err);
}

static rp_status parse(rp_exchange *exchange, rp_error *err) {
    rp_charge *charge = &exchange->charge;
    rp_charge_begin_parsing(charge, exchange->body.size);
    const rp_status status = run_route(exchange, err);
    if (status == RP_OK || !charge->needs_turn) return status;
    rp_buffer_free(&exchange->out);
    rp_charge_begin_parsing(charge, exchange->body.size);
    return run_route(exchange, err);
}

static void start_with_body(rp_exchange *exchange) {
    rp_error *err = &exchange->fault.error;
    rp_exchange_begin_metering(exchange);
    rp_status status = parse(exchange, err);
    rp_buffer_free(&exchange->body);
    if (status != RP_OK) rp_buffer_free(&exchange->out);
    rp_buffer_shrink(&exchange->out);
    rp_charge_end_parsing(&exchange->charge);
    if (status == RP_OK) status = admit(exchange, err);
    if (status != RP_OK) free_work(exchange);
    rp_exchange_end_metering(exchange, status);
}

static void start_without_body(rp_exchange *exchange) {
    rp_error *err = &exchange->fault.error;
    rp_status status = run_route(exchange, err);
    if (status == RP_OK && exchange->out.size > FREE_REPLY_BYTES) {
        rp_exchange_begin_metering(exchange);
        status = rp_meter_add(exchange->out.capacity) ? admit(exchange, err) : rp_no_memory(err);
    }
    rp_exchange_end_metering(exchange, status);
}

enum MHD_Result rp_exchange_respond(rp_exchange *exchange) {
    if (exchange->fault.kind != RP_FAULT_NONE) return send_fault(exchange);
    if (exchange->is_preflight) return send_buffer(exchange, MHD_HTTP_NO_CONTENT, NULL);

    set_timeout(exchange, 0);
    if (rp_route_reads_body(exchange->route)) {
        start_with_body(exchange);
    } else {
        start_without_body(exchange);
    }
    const bool is_stream =
        exchange->audio ? rp_audio_call_is_stream(exchange->audio)
                        : exchange->generation && rp_generation_is_stream(exchange->generation);
    if ((exchange->generation || exchange->audio) && !is_stream) advance(exchange);
    set_timeout(exchange, exchange->server->timeout_seconds);

    if (exchange->state == RP_GENERATION_ABANDONED) return MHD_NO;
    if (exchange->fault.kind != RP_FAULT_NONE) return send_fault(exchange);
    if (is_stream) {
        return send_response(exchange, MHD_HTTP_OK, "text/event-stream",
                             MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                               read_stream, exchange, NULL));
    }
    const char *type = exchange->audio ? rp_audio_call_content_type(exchange->audio)
                                       : exchange->route->content_type;
    return send_buffer(exchange, MHD_HTTP_OK, type ? type : "application/json");
}

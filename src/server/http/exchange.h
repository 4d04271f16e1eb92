/* server/http/exchange.h: one HTTP request and its response, between the files that drive the
 * library.
 *
 *   server.c    listens, and gives each connection a thread and a deadline
 *   receive.c   checks the headers and collects the body
 *   respond.c   runs the route, and sends a reply, a stream or an error
 *
 * An exchange is used by its connection's thread only. */
#ifndef RP_SERVER_HTTP_EXCHANGE_H
#define RP_SERVER_HTTP_EXCHANGE_H

#include <microhttpd.h>
#include <stdatomic.h>

#include "server/audio/audio_call.h"
#include "server/budget.h"
#include "server/generation.h"
#include "server/http/access.h"
#include "server/http/content_coding.h"
#include "server/http/watchdog.h"
#include "server/routes.h"

struct rp_server {
    const rp_service *service;
    rp_server_facts facts;
    rp_access access;
    rp_budget budget;
    rp_watchdog *watchdog;
    struct MHD_Daemon *daemon;
    unsigned timeout_seconds;
    atomic_bool stopping;
    atomic_int n_responding;
    char url[128];
};

typedef struct {
    rp_server *server;
    struct MHD_Connection *connection;
    rp_watch *watch;
    char title[128]; /* the method and the path, for the log */
    double started;

    const rp_route *route; /* may be NULL after a fault, and in a preflight */
    bool is_preflight, allows_comments;
    const char *origin; /* of a page that may read the response, or NULL */
    rp_digest key;
    rp_fault fault;
    rp_fault_writer *write_fault;
    bool must_close; /* where the next request would start is in doubt */
    uint64_t received;
    rp_content_coding coding;
    rp_buffer body;
    rp_charge charge; /* open if the route reads a body, or once its reply has turned out large */

    bool responding, logged;
    rp_generation *generation; /* at most one of these two */
    rp_audio_call *audio;
    rp_generation_state state;
    rp_buffer out;
    size_t out_sent;
} rp_exchange;

/* The library's callbacks. Their closure is the server. */
enum MHD_Result rp_exchange_receive(void *closure, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *chunk, size_t *chunk_size, void **state);
void rp_exchange_complete(void *closure, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode code);

/* Answers with the exchange's fault if it has one, else by its route. May wait for the engine. */
enum MHD_Result rp_exchange_respond(rp_exchange *exchange);

/* Opens the request's charge, unless it is open, and meters this thread for it. */
void rp_exchange_begin_metering(rp_exchange *exchange);

/* Stops that, and notes a failed `status`, whose message is in the fault already. A lack of memory
 * becomes the budget's refusal, if that was its cause. */
void rp_exchange_end_metering(rp_exchange *exchange, rp_status status);

/* Frees all that the request holds, and closes its charge. */
void rp_exchange_release(rp_exchange *exchange);

/* Writes the request's line in the log, once. `note` may be NULL. */
void rp_exchange_log(rp_exchange *exchange, const char *note);

/* A request header's value, or NULL. */
static inline const char *rp_exchange_header(const rp_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static inline int rp_connection_socket(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

#endif

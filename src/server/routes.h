/* server/routes.h: the table of routes, and the handlers of those that generate nothing. */
#ifndef RP_SERVER_ROUTES_H
#define RP_SERVER_ROUTES_H

#include "server/budget.h"
#include "server/dialect/dialect.h"

typedef struct {
    bool needs_key;
    int64_t started; /* Unix time */
} rp_server_facts;

typedef struct {
    const rp_service *service;
    const rp_json *body;  /* an object, or NULL on a route that reads none */
    const rp_digest *key; /* the caller's */
    rp_client client;
    rp_budget *budget; /* for its statistics */
    rp_server_facts server;
} rp_query;

/* Writes the body of a 200. */
typedef rp_status rp_handler(const rp_query *query, rp_writer *writer, rp_error *err);

typedef enum {
    RP_ROUTE_BODY = 1,   /* reads a JSON object */
    RP_ROUTE_PUBLIC = 2, /* needs no API key */
    RP_ROUTE_POLLED = 4, /* asked for so often that only failures are logged */
    RP_ROUTE_PREFIX = 8, /* anything may follow the path */
    RP_ROUTE_AUDIO = 16, /* reads a form with a recording, and has no dialect or handler */
    RP_ROUTE_TRANSLATES = 32,
} rp_route_flag;

typedef struct {
    const char *method, *path;
    unsigned flags;
    const rp_dialect *dialect; /* either this, */
    rp_handler *handler;       /* or this, */
    const unsigned char *file; /* or this, which is the whole reply */
    size_t file_size;
    const char *content_type; /* NULL: JSON */
} rp_route;

/* One for each file of page/. cmake/page.cmake writes them. */
extern const rp_route rp_page_routes[];
extern const size_t rp_n_page_routes;

static inline bool rp_route_reads_body(const rp_route *route) {
    return route->flags & (RP_ROUTE_BODY | RP_ROUTE_AUDIO);
}

/* NULL if no route has this path. */
const rp_route *rp_route_find(const char *path);

/* In the shape that the path's clients expect, even if it has no route. */
rp_fault_writer *rp_path_fault_writer(const char *path);

rp_status rp_route_parse_body(const char *text, size_t size, rp_json **out, rp_error *err);

rp_handler rp_handle_health, rp_handle_models, rp_handle_model; /* status.c */
rp_handler rp_handle_router_info;                               /* status.c */
rp_handler rp_handle_cache, rp_handle_flush;                    /* status.c */
rp_handler rp_handle_metrics;                                   /* metrics.c */
rp_handler rp_handle_tokenize, rp_handle_detokenize;            /* tokenize.c */
rp_handler rp_handle_count_messages, rp_handle_count_input;     /* tokenize.c */

#endif

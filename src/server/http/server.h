/* server/http/server.h: the HTTP server, with a thread for each connection. */
#ifndef RP_SERVER_HTTP_SERVER_H
#define RP_SERVER_HTTP_SERVER_H

#include "service/service.h"

typedef struct rp_server rp_server;

/* With this much `request_memory`, a request can reach each of the other limits. */
enum { RP_AMPLE_REQUEST_MEMORY = 1 << 30 };

/* All that it points to must outlive the server. */
typedef struct {
    const rp_service *service; /* started, and with a name */
    const char *host;          /* a name, or an IPv4 or IPv6 address */
    int port;                  /* 0: any free one */
    const char *const *api_keys;
    size_t n_api_keys;
    const char *const *cors_origins; /* each as "https://example.org", "null" or "*" */
    size_t n_cors_origins;
    uint64_t request_memory;  /* bytes that all requests share outside the KV cache; 0: ample */
    int max_connections;      /* beyond this many, the idlest are closed; 0: the default */
    unsigned timeout_seconds; /* for a client that is idle or slow; 0: the default */
} rp_server_options;

/* The program must ignore SIGPIPE. */
rp_status rp_server_start(const rp_server_options *options, rp_server **out, rp_error *err);

/* Such as "http://127.0.0.1:8080", with the port that was bound. */
const char *rp_server_url(const rp_server *server);

/* Shuts the engine down, gives open streams a moment to send their error event, and closes all. */
void rp_server_stop(rp_server **server);

#endif

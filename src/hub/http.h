/* hub/http.h: one request to the hub, followed through its redirects. The token goes only to
 * the endpoint's own scheme, host and port. One thread for each client. */
#ifndef RP_HUB_HTTP_H
#define RP_HUB_HTTP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct rp_hub_client rp_hub_client;

/* A header that is absent is "" or -1. Text is printable ASCII, and otherwise unchecked. */
typedef struct {
    long status;
    char commit[48];     /* X-Repo-Commit */
    char etag[136];      /* X-Linked-Etag, else the hub's own ETag; without quotes */
    char error_code[40]; /* X-Error-Code */
    int64_t size;        /* X-Linked-Size, else Content-Length */
    int64_t range_start; /* from Content-Range */
    int64_t retry_after; /* seconds to wait: from Retry-After, or for a 429 from RateLimit too */
    bool transient;      /* the request failed, or was refused, in a way that may not recur */
} rp_hub_reply;

/* Takes a part of the body of a 200 or 206. A failure ends the request, which returns it. */
typedef rp_status rp_hub_sink(void *context, const rp_hub_reply *reply, const char *bytes,
                              size_t size, rp_error *err);

typedef struct {
    const char *repository, *revision;
    const char *file;  /* NULL asks for the repository's description, which lists its files */
    int64_t offset;    /* the first byte wanted */
    int64_t end;       /* the byte after the last one wanted, or 0 for all the rest */
    rp_hub_sink *sink; /* NULL asks for the headers only */
    void *context;
} rp_hub_request;

rp_status rp_hub_client_create(rp_hub_client **out, rp_error *err);
void rp_hub_client_free(rp_hub_client **client);

/* The endpoint's host, for messages. */
const char *rp_hub_client_host(const rp_hub_client *client);

/* Where the token came from, for messages: "HF_TOKEN" or a file's path. NULL if there is none. */
const char *rp_hub_client_token_source(const rp_hub_client *client);

/* RP_OK if a whole reply came, whatever its status. *reply is always filled in. If the hub rejects
 * the token, the request is made once more without it, since a public model needs none. */
rp_status rp_hub_send(rp_hub_client *client, const rp_hub_request *request, rp_hub_reply *reply,
                      rp_error *err);

#endif

/* hub/headers.h: what the headers of one HTTP reply say. */
#ifndef RP_HUB_HEADERS_H
#define RP_HUB_HEADERS_H

#include "hub/http.h"

/* For a file that it redirects, the hub describes the target in the `linked` headers. */
typedef struct {
    rp_hub_reply plain, linked;
} rp_hub_headers;

#define RP_HUB_NO_REPLY ((rp_hub_reply){.size = -1, .range_start = -1, .retry_after = -1})

/* Takes one line, which need not end in a NUL. A status line starts afresh. */
void rp_hub_headers_read(rp_hub_headers *headers, const char *line, size_t size);

/* Adds one reply of a chain of redirects to what the earlier ones said. Only the hub is believed
 * about a file's identity: the ETag of a storage server is a hash of another kind. */
void rp_hub_headers_merge(const rp_hub_headers *headers, bool from_hub, rp_hub_reply *reply);

#endif

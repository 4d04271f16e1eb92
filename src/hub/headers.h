/* hub/headers.h: what the headers of one HTTP reply say. */
#ifndef RP_HUB_HEADERS_H
#define RP_HUB_HEADERS_H

#include <curl/curl.h>

#include "hub/http.h"

#define RP_HUB_NO_REPLY ((rp_hub_reply){.size = -1, .range_start = -1, .retry_after = -1})

/* Adds the reply whose headers `curl` has just received to what the earlier ones in a chain of
 * redirects said. Only the hub is believed about a file's identity: the ETag of a storage server is
 * a hash of another kind. */
void rp_hub_headers_read(CURL *curl, bool from_hub, rp_hub_reply *reply);

#endif

/* server/http/access.h: who may call. Fixed once it is open, so any thread may ask.
 *
 * A page in a browser can send requests to any address that the browser reaches, loopback included.
 * Its Origin header gives it away; or, where its name has been rebound to a loopback address so
 * that it looks like our own origin, its Host header does. */
#ifndef RP_SERVER_HTTP_ACCESS_H
#define RP_SERVER_HTTP_ACCESS_H

#include "server/client.h"
#include "server/fault.h"
#include "server/http/server.h"

typedef struct {
    rp_digest *keys;
    size_t n_keys;
    const char *const *origins;
    size_t n_origins;
    const char *host; /* as the operator wrote it */
    bool on_loopback;
} rp_access;

/* The caller closes *access, on failure too. */
rp_status rp_access_open(rp_access *access, const rp_server_options *options, bool on_loopback,
                         rp_error *err);
void rp_access_close(rp_access *access);

/* These take the values of headers, NULL for one that is absent, and set the fault on refusal. */

bool rp_access_check_site(const rp_access *access, const char *host, const char *origin,
                          rp_fault *fault);

/* A key may be followed by ";" and cache fields (server/fields.h). Gives those of each header,
 * or NULL. A known key that itself has a semicolon has none. Fails only for lack of memory. */
rp_status rp_access_key_fields(const rp_access *access, const char *authorization,
                               const char *api_key, const char *out[RP_KEY_HEADERS], rp_error *err);

/* Gives the hash of the caller's key, or zeros on a server without keys. */
bool rp_access_check_key(const rp_access *access, const char *authorization, const char *api_key,
                         rp_digest *key, rp_fault *fault);

#endif

/* hub/environment.h: the variables that huggingface_hub reads, with the same meanings.
 * An empty variable counts as unset. */
#ifndef RP_HUB_ENVIRONMENT_H
#define RP_HUB_ENVIRONMENT_H

#include <stdbool.h>

#include "base/buffer.h"
#include "base/file.h"

/* Copies a path, with the home folder for a leading ~ and without final slashes. */
rp_status rp_hub_expand_path(const char *path, rp_path *out, rp_error *err);

rp_status rp_hub_cache_folder(rp_path *out, rp_error *err);

bool rp_hub_is_offline(void);

/* The hub's URL. */
const char *rp_hub_endpoint(void);

/* The proxy for URLs of that scheme, or NULL. Hosts in no_proxy are left to libcurl. */
const char *rp_hub_proxy(bool https);

/* Seconds for which a connection may stay silent. */
double rp_hub_patience(bool download);

/* Appends the token, if there is one, and names the variable or the file that holds it. No message
 * holds any of the token. */
rp_status rp_hub_token(rp_buffer *out, rp_path *source, rp_error *err);

/* Appends every bundle that a variable names, and gives a folder of certificates or NULL. */
rp_status rp_hub_certificates(rp_buffer *bundles, const char **folder, rp_error *err);

#endif

#include "cli/storage.h"

#include <stdlib.h>
#include <string.h>

#include "cli/key_file.h"
#include "hub/environment.h"
#include "tier/folder.h"
#include "tier/valkey.h"

rp_status rp_open_cache_dir(const rp_options *options, rp_storage **out, rp_error *err) {
    *out = NULL;
    if (!options->cache_folder) return RP_OK;
    rp_path path;
    rp_status status = rp_hub_expand_path(options->cache_folder, &path, err);
    if (status == RP_OK) {
        status = rp_folder_storage_open(path.text, options->cache_folder_bytes, out, err);
    }
    return rp_error_context(err, status, "--cache-dir");
}

static rp_status open_valkey(const char *url, const char *password, rp_storage **out,
                             rp_error *err) {
    rp_valkey_address address;
    RP_TRY(rp_valkey_url_parse(url, password && *password ? password : NULL, &address, err));
#ifdef RP_HAVE_VALKEY
    return rp_valkey_storage_open(&address, out, err);
#else
    (void)out;
    return rp_fail(err, RP_UNSUPPORTED, "this build lacks hiredis; build with -DREPRISE_VALKEY=ON");
#endif
}

rp_status rp_open_cache_url(const rp_options *options, rp_storage **out, rp_error *err) {
    *out = NULL;
    if (!options->cache_url) return RP_OK;
    const char *path = options->cache_password_path;
    rp_buffer password = {0};
    rp_status status = path ? rp_password_file_read(path, &password, err) : RP_OK;
    rp_error_prefix(err, status, "--cache-password-file");
    if (status == RP_OK) {
        status = open_valkey(options->cache_url,
                             path ? password.data : getenv("REPRISE_CACHE_PASSWORD"), out, err);
        status = rp_error_context(err, status, "--cache-url");
    }
    rp_buffer_free(&password);
    return status;
}

/* The XDG specification says to ignore a relative path. */
const char *rp_find_pack_folder(rp_path *path) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    rp_status status = RP_NOT_FOUND;
    if (cache && cache[0] == '/') {
        status = rp_path_join(path, cache, "reprise", NULL);
    } else if (home && *home) {
        status = rp_path_join(path, home, ".cache/reprise", NULL);
    }
    return status == RP_OK ? path->text : NULL;
}

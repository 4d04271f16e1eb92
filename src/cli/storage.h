/* cli/storage.h: the flags and the environment into the places where things are kept. */
#ifndef RP_CLI_STORAGE_H
#define RP_CLI_STORAGE_H

#include "base/file.h"
#include "cli/options.h"
#include "tier/storage.h"

/* Each gives NULL if its flag is absent, and names the flag in an error. The caller frees *out. */
rp_status rp_open_cache_dir(const rp_options *options, rp_storage **out, rp_error *err);
rp_status rp_open_cache_url(const rp_options *options, rp_storage **out, rp_error *err);

/* Where packed weights go; NULL if there is no home. */
const char *rp_find_pack_folder(rp_path *path);

#endif

/* hub/hub.h: what the user called a model, into a folder or a GGUF file on this machine. */
#ifndef RP_HUB_HUB_H
#define RP_HUB_HUB_H

#include <stdbool.h>

#include "base/error.h"
#include "base/file.h"
#include "hub/runnable.h"

typedef struct {
    const char *cache_folder; /* NULL: the standard Hugging Face cache */
    bool refresh; /* ask the hub for the newest revision even if one is cached, as `pull` does */
    rp_model_use use; /* a model that cannot serve for this is refused before its weights come */
} rp_hub_options;

/* `model` is a folder or a GGUF file (a leading ~ is expanded), one within `cache_folder`, or a
 * hub name: owner/name, or owner/name:TAG for a GGUF. A hub model that is cached whole needs no
 * network; what is missing is downloaded, with progress on standard error. */
rp_status rp_hub_resolve(const char *model, const rp_hub_options *options, rp_path *out,
                         rp_error *err);

#endif

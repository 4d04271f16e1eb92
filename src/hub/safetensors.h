/* hub/safetensors.h: a model in transformers' format, in the cache and on the hub: which files
 * make it, and when the cache has enough of them. */
#ifndef RP_HUB_SAFETENSORS_H
#define RP_HUB_SAFETENSORS_H

#include "hub/download.h"
#include "hub/runnable.h"

/* Selects the cached commit, and succeeds if it is whole. No network. */
rp_status rp_hub_safetensors_find_cached(rp_hub_store *store, rp_error *err);

/* Asks which commit is the newest, by way of its config.json, and selects it. */
rp_status rp_hub_safetensors_find_newest(rp_hub_pull *pull, rp_hub_reply *config, rp_error *err);

/* Downloads what the cache lacks of that commit, unless its small files or its weights' headers
 * show that it cannot serve for `use`. refs/main moves last, so an update that fails or is refused
 * leaves the older commit in use. */
rp_status rp_hub_safetensors_fetch(const rp_hub_pull *pull, const rp_hub_reply *config,
                                   rp_model_use use, rp_error *err);

#endif

/* hub/gguf.h: the GGUF model that a tag names, in the cache and on the hub. Paths that come
 * back are those of its first part. */
#ifndef RP_HUB_GGUF_H
#define RP_HUB_GGUF_H

#include "hub/download.h"
#include "hub/runnable.h"

/* The whole copy that came last, or RP_NOT_FOUND. No network. */
rp_status rp_hub_gguf_find_cached(rp_hub_store *store, const char *tag, rp_path *out,
                                  rp_error *err);

/* Asks the hub for the file in its newest commit, and selects that. Nothing is downloaded.
 * *list gets the GGUF files that the commit has, or may have; the caller always frees it. */
rp_status rp_hub_gguf_find_newest(rp_hub_pull *pull, const char *tag, rp_path *out, rp_buffer *list,
                                  rp_error *err);

/* Downloads what the cache lacks of the model that rp_hub_gguf_find_newest found, and of its
 * mmproj file, unless the model's headers show that it cannot serve for `use`. */
rp_status rp_hub_gguf_fetch(const rp_hub_pull *pull, const rp_path *first, const rp_buffer *list,
                            rp_model_use use, rp_error *err);

/* For a repository that was named without a tag and lacked a file: if its weights are all in GGUF,
 * replaces the message with one that lists the tags. */
void rp_hub_gguf_suggest(const rp_hub_pull *pull, rp_error *err);

#endif

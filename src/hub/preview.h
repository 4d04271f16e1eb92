/* hub/preview.h: judges a model's weights by their files' headers, before any is downloaded.
 *
 * A header comes by Range requests and has no hash to verify. If one cannot be had, or is damaged,
 * the preview gives no verdict: the download goes ahead, and the loader judges what arrives. */
#ifndef RP_HUB_PREVIEW_H
#define RP_HUB_PREVIEW_H

#include "hub/download.h"
#include "hub/runnable.h"

/* The caller sets the first three fields, and zeros the rest. */
typedef struct {
    const rp_hub_pull *pull;
    rp_runnable check; /* for safetensors, it has been through the steps for a folder */
    bool is_gguf;
    rp_checkpoint *outline;
    bool has_given_up;
    bool has_refused_type; /* the refusal is for the type of a tensor */
} rp_hub_preview;

/* Reads the header of one file of `size` bytes, or -1. GGUF parts must come in their order. */
rp_status rp_hub_preview_add(rp_hub_preview *preview, const char *file, int64_t size,
                             rp_error *err);

/* After the last file, checks that the tensors make the model. */
rp_status rp_hub_preview_finish(rp_hub_preview *preview, rp_error *err);

void rp_hub_preview_free(rp_hub_preview *preview);

#endif

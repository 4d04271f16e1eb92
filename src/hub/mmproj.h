/* hub/mmproj.h: fetches the file that holds a GGUF model's encoders for pictures and sound. */
#ifndef RP_HUB_MMPROJ_H
#define RP_HUB_MMPROJ_H

#include "arch/config.h"
#include "hub/download.h"

/* Downloads the best of the repository's `files` that goes with `model`, a path among them. It is
 * no failure if there is none. `config` is the model's; if it is NULL, names alone decide. */
rp_status rp_hub_mmproj_fetch(const rp_hub_pull *pull, const rp_buffer *files, const char *model,
                              const rp_config *config, rp_error *err);

#endif

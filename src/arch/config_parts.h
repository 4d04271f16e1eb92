/* arch/config_parts.h: what the readers of a configuration share. `model` is the object of
 * config.json, or the `text_config` within it. */
#ifndef RP_ARCH_CONFIG_PARTS_H
#define RP_ARCH_CONFIG_PARTS_H

#include "arch/config.h"
#include "arch/settings.h"
#include "format/gguf_model.h"

/* An id outside the vocabulary is skipped: some files write -1 for none. */
rp_status rp_config_add_end_token(int64_t id, rp_config *out, rp_error *err);

/* From generation_config.json or from the keys after "general.sampling" in a GGUF. */
rp_status rp_config_read_sampling(rp_settings *settings, rp_generation_config *out);

/* From the same file, or from the keys after "tokenizer.ggml", once the vocabulary is counted. */
rp_status rp_config_read_suppressed(rp_settings *settings, rp_config *config);

/* Parses a folder's config.json. */
rp_status rp_config_load(const char *folder, rp_json **out, rp_error *err);

rp_status rp_config_read_gguf(const rp_gguf_model *model, rp_config *out, rp_error *err);
rp_status rp_config_read_gguf_tokens(const rp_gguf *file, rp_config *out, rp_error *err);

#endif

/* arch/config_parts.h: what the readers of a configuration share. `model` is the object of
 * config.json, or the `text_config` within it. */
#ifndef RP_ARCH_CONFIG_PARTS_H
#define RP_ARCH_CONFIG_PARTS_H

#include "arch/config.h"
#include "format/gguf_model.h"

enum { RP_MAX_MODEL_SIZE = 1 << 24, RP_MAX_MODEL_CONTEXT = 1 << 30 };

/* `name` is the default, or NULL if the field is required. */
rp_status rp_config_read_name(const rp_json *object, const char *key, const char *name, char *out,
                              size_t capacity, rp_error *err);

/* Derives n_kv_heads and head_size if they are 0, and checks them. The keys are for messages. */
rp_status rp_config_check_heads(rp_config *out, const char *heads_key, const char *kv_heads_key,
                                const char *size_key, rp_error *err);

/* An id outside the vocabulary is skipped: some files write -1 for none. */
rp_status rp_config_add_end_token(int64_t id, rp_config *out, rp_error *err);

double rp_yarn_magnitude(double factor, double weight);

/* Model cards say to add YaRN and leave the stated length alone. As in vLLM, the stretched length
 * is then the model's. */
void rp_config_stretch_context(rp_config *out, const rp_rope_config *yarn);

/* Both need the family and the sizes. */
rp_status rp_config_read_rope(const rp_json *model, rp_config *out, rp_error *err);
rp_status rp_config_read_windows(const rp_json *model, rp_config *out, rp_error *err);

/* Makes the spec from the other fields. */
void rp_config_make_spec(rp_config *config);

/* Parses a folder's config.json. */
rp_status rp_config_load(const char *folder, rp_json **out, rp_error *err);

/* From the whole of config.json, once the decoder's sizes are known; then, for sight, from the
 * image processor's file. */
rp_status rp_config_read_encoder(const rp_json *model, rp_sense sense, rp_config *config,
                                 rp_error *err);
rp_status rp_config_read_pictures(const char *folder, rp_encoder_config *out, rp_error *err);

rp_status rp_config_read_gguf(const rp_gguf_model *model, rp_config *out, rp_error *err);
rp_status rp_config_read_gguf_tokens(const rp_gguf *file, rp_config *out, rp_error *err);

#endif

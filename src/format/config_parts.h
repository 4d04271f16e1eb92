/* format/config_parts.h: what the readers of config.json share. `model` is its object, or the
 * `text_config` within it. */
#ifndef RP_FORMAT_CONFIG_PARTS_H
#define RP_FORMAT_CONFIG_PARTS_H

#include "format/config.h"

enum { RP_MAX_MODEL_SIZE = 1 << 24, RP_MAX_MODEL_CONTEXT = 1 << 30 };

/* `name` is the default, or NULL if the field is required. */
rp_status rp_config_read_name(const rp_json *object, const char *key, const char *name, char *out,
                              size_t capacity, rp_error *err);

/* Both need the family and the sizes. */
rp_status rp_config_read_rope(const rp_json *model, rp_config *out, rp_error *err);
rp_status rp_config_read_windows(const rp_json *model, rp_config *out, rp_error *err);

#endif

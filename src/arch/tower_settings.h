/* arch/tower_settings.h: reading the sizes of a tower, from config.json or an mmproj file. */
#ifndef RP_ARCH_TOWER_SETTINGS_H
#define RP_ARCH_TOWER_SETTINGS_H

#include "arch/encoder_config.h"
#include "arch/settings.h"

/* What config.json calls a tower's settings. An mmproj file has the same keys for all towers. */
typedef struct {
    const char *n_layers, *hidden_size, *feed_forward_size, *n_heads, *activation, *norm_epsilon;
} rp_tower_keys;

/* *out holds the defaults. Any other activation is refused. */
rp_status rp_tower_config_read(rp_settings *settings, const rp_tower_keys *keys,
                               const char *activation, rp_tower_config *out);

/* The same for Whisper's encoder, wherever it is used. */
rp_status rp_whisper_encoder_read(const rp_json *json, rp_tower_config *tower, int32_t *n_mels,
                                  rp_error *err);

#endif

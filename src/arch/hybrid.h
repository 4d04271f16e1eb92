/* arch/hybrid.h: how a hybrid family describes its recurrent layers. It first says which layers
 * those are, and then has their sizes read. Both take the mixer from the family's `recurrence`. */
#ifndef RP_ARCH_HYBRID_H
#define RP_ARCH_HYBRID_H

#include "arch/config.h"
#include "arch/settings.h"

/* The layers for which `attends` is false become recurrent, unless config.json has `layer_types`,
 * in which the family may call them `own_name`. In a GGUF, so have those without KV heads. */
rp_status rp_hybrid_choose_layers(rp_settings *settings, const bool *attends, const char *own_name,
                                  rp_config *config);

/* The keys in config.json. All families have the same in a GGUF. */
typedef struct {
    const char *n_taps, *n_heads, *n_key_heads, *value_size, *key_size;
} rp_recurrence_keys;

/* DeltaNet or Mamba-2. `usual` holds the defaults; a value_size of 0 in it is derived from `width`,
 * which is that of all heads. */
rp_status rp_hybrid_describe_scan(rp_settings *settings, const rp_recurrence_keys *keys,
                                  rp_recurrence_spec usual, int32_t width, rp_config *config);

rp_status rp_hybrid_describe_short_convolution(rp_settings *settings, rp_key taps_key,
                                               int32_t usual_taps, rp_config *config);

/* Refuses bounds on Mamba-2's step, which no release has. */
rp_status rp_hybrid_expect_free_step(rp_settings *settings, const char *key);

#endif

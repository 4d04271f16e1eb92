/* arch/encoder_config.h: the sizes of a model's image or sound encoder, and of Whisper. */
#ifndef RP_ARCH_ENCODER_CONFIG_H
#define RP_ARCH_ENCODER_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef enum { RP_MODALITY_NONE, RP_MODALITY_VISION, RP_MODALITY_AUDIO } rp_modality;

/* A stack of transformer layers with LayerNorm. n_heads divides hidden_size. */
typedef struct {
    int32_t n_layers, hidden_size, feed_forward_size, n_heads;
    int32_t n_positions;
    float norm_epsilon;
} rp_tower_config;

/* How a picture is resized and cut up. */
typedef struct {
    int32_t longest_edge; /* it is first scaled, up or down, to this */
    int32_t tile_size;    /* of the squares that the encoder takes */
    bool splits;
} rp_tiling;

/* Every sound encoder takes 30 s at a time, as two mel frames for each position. */
enum { RP_SOUND_POSITIONS = 1500 };

typedef struct {
    rp_modality modality;
    rp_tower_config tower;
    int32_t placeholder; /* the token that stands for each row of the encoder's output */

    /* Vision. */
    rp_tiling tiling;
    int32_t patch_size;
    int32_t scale_factor; /* a square of this many patches a side makes one token */
    int32_t tile_tokens;
    float pixel_scale[3], pixel_offset[3]; /* from a channel's byte to the encoder's input */

    /* Audio. */
    int32_t n_mels;
} rp_encoder_config;

typedef struct {
    rp_tower_config encoder, decoder; /* with the same hidden_size and n_heads */
    int32_t n_mels, vocabulary_size;
} rp_whisper_config;

/* From a folder's config.json. Any other architecture is refused by name. */
rp_status rp_whisper_config_read(const char *folder, rp_whisper_config *out, rp_error *err);

#endif

/* arch/encoder_config.h: the settings of a model's image or sound encoder, and of Whisper. Each
 * family in model/encoders/ fills in those that it uses. */
#ifndef RP_ARCH_ENCODER_CONFIG_H
#define RP_ARCH_ENCODER_CONFIG_H

#include "arch/conformer_config.h"
#include "base/hash.h"

typedef enum { RP_MODALITY_NONE, RP_MODALITY_VISION, RP_MODALITY_AUDIO } rp_modality;

/* A stack of transformer layers. n_heads divides hidden_size. */
typedef struct {
    int32_t n_layers, hidden_size, feed_forward_size, n_heads;
    int32_t n_positions; /* that have a learnt embedding */
    float norm_epsilon;
} rp_tower_config;

/* How a picture is resized and cut up. */
typedef struct {
    int32_t longest_edge; /* it is first scaled, up or down, to this */
    int32_t tile_size;    /* of the squares that the encoder takes */
    bool splits;
} rp_tiling;

/* When a long picture is also shown in crops, which Gemma 3 calls pan and scan. */
typedef struct {
    bool is_usual; /* or else only for RP_DETAIL_HIGH */
    int32_t least_side, most_crops;
    double least_ratio;
} rp_cropping;

/* How closely a request wants a picture looked at. */
typedef enum { RP_DETAIL_AUTO, RP_DETAIL_LOW, RP_DETAIL_HIGH, RP_DETAILS } rp_detail;

/* Filters for resizing, as Pillow numbers them. */
typedef enum { RP_LANCZOS = 1, RP_BILINEAR, RP_BICUBIC } rp_filter;

/* In which of the decoder's layers the tokens of a picture see each other. */
typedef enum { RP_IN_NO_LAYERS, RP_IN_WINDOWED_LAYERS, RP_IN_ALL_LAYERS } rp_mutual_layers;

typedef struct {
    int32_t patch_size;
    int32_t scale_factor; /* a square of this many patches a side makes one token */
    rp_filter filter;
    float pixel_scale[3], pixel_offset[3]; /* from a channel's byte to the encoder's input */
    double rope_theta;                     /* if the tower turns heads by a patch's place */
    int32_t n_frames;                      /* if the tower takes a picture as a still video */

    /* An encoder takes either squares of one size, or a whole picture in its own proportions. */
    rp_tiling tiling;
    rp_cropping cropping;
    int32_t least_pixels, most_pixels[RP_DETAILS];

    /* What the decoder does with the tokens: see rp_attention_shape. */
    rp_mutual_layers mutual_layers;
    int32_t row_pairs, column_pairs;
} rp_picture_config;

/* Whisper's encoder takes 30 s at a time, as two mel frames for each position. */
enum { RP_SOUND_POSITIONS = 1500 };

/* It is {0} where a model has no such encoder, and may be copied. */
typedef struct {
    const struct rp_encoder_family *family; /* model/encoder_family.h */
    const struct rp_piece_rules *rules;     /* media/pieces.h */
    /* The model never runs without it, so it is part of the fingerprint. Any other encoder is part
     * of the names of its pieces instead, by this digest. So the model's text has the same stored
     * pages with the encoder and without it. */
    bool is_integral;
    rp_digest digest;
    bool is_gguf;
    int32_t placeholder; /* the token that stands for each row of the encoder's output */
    const char *placeholder_text;
    int32_t most_tokens; /* of one piece */

    rp_tower_config tower;
    rp_picture_config pictures;
    int32_t n_mels;
    rp_conformer_config conformer;
} rp_encoder_config;

typedef struct {
    rp_tower_config encoder, decoder; /* with the same hidden_size and n_heads */
    int32_t n_mels, vocabulary_size;
} rp_whisper_config;

/* From a folder's config.json. Any other architecture is refused by name. */
rp_status rp_whisper_config_read(const char *folder, rp_whisper_config *out, rp_error *err);

#endif

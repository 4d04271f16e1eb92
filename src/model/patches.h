/* model/patches.h: what the families of image encoders share in their stages.
 *
 * A piece is a grid of patches, and each is a row of the tower, line by line. At the end each
 * square of scale_factor patches a side becomes one token. */
#ifndef RP_MODEL_PATCHES_H
#define RP_MODEL_PATCHES_H

#include "model/encoder_family.h"

typedef struct {
    int32_t lines, columns, count;
} rp_patch_grid;

rp_patch_grid rp_patch_grid_of(const rp_encoder *encoder);

/* Of one patch, and of one square's rows together. */
static inline int32_t rp_patch_values(const rp_encoder_config *config) {
    return 3 * config->pictures.patch_size * config->pictures.patch_size;
}

static inline int32_t rp_square_patches(const rp_encoder_config *config) {
    return config->pictures.scale_factor * config->pictures.scale_factor;
}

typedef enum {
    RP_BY_CHANNEL, /* [3][copies][side][side], as a convolution takes them */
    RP_BY_PIXEL,   /* [side][side][3] */
} rp_patch_order;

/* Puts the slice's patches into a buffer, from its row 0. If its rows have room for several copies
 * of a patch, they get them. */
void rp_read_patches(const rp_encoder *encoder, rp_range slice, rp_patch_order order,
                     int32_t buffer);

/* These take the squares of some tokens from the buffer `from`, into `to` from its row 0: their
 * rows side by side, or their mean. */
void rp_join_squares(const rp_encoder *encoder, int32_t from, rp_range tokens, int32_t to);
void rp_average_squares(const rp_encoder *encoder, int32_t from, rp_range tokens, int32_t to);

/* RoPE on two axes. Each turns half of a head, as head_size / 4 pairs. */

/* A buffer with a row of angles for each line or column that a piece may have. */
int32_t rp_add_grid_angles(rp_encoder_model *model);

/* Fills the rows that the encoder's piece needs. */
void rp_fill_grid_angles(const rp_encoder *encoder, int32_t buffer);

#endif

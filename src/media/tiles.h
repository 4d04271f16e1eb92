/* media/tiles.h: a picture into the squares that an encoder takes, as SmolVLM's processor makes
 * them: a grid of tiles, row by row, and then the whole picture as one more. */
#ifndef RP_MEDIA_TILES_H
#define RP_MEDIA_TILES_H

#include "arch/encoder_config.h"
#include "media/image.h"

/* Both are 0 for a picture that is not split. */
typedef struct {
    int32_t rows, columns;
} rp_grid;

rp_grid rp_tiles_grid(const rp_tiling *tiling, int32_t width, int32_t height);

/* *out gets rows * columns + 1 tiles of [tile_size][tile_size][3] bytes. The caller frees it. */
rp_status rp_tiles_cut(const rp_tiling *tiling, const rp_image *image, uint8_t **out,
                       rp_error *err);

#endif

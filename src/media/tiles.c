/* The sizes are worked out in the processor's own floating-point steps, since some fall just short
 * of a whole number there. */
#include "media/tiles.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "media/resize.h"

enum { MOST_EDGE = 4096 }; /* whatever the configuration says */

/* A size is an image without pixels. The shorter side becomes a multiple of `step`. */
static rp_image with_longest_edge(rp_image size, int32_t edge, int32_t step) {
    const double ratio = (double)size.width / size.height;
    const bool is_wide = size.width >= size.height;
    const int32_t side = (int32_t)(is_wide ? edge / ratio : edge * ratio);
    const int32_t rounded = rp_larger((side + step - 1) / step * step, 1);
    return (rp_image){.width = is_wide ? edge : rounded, .height = is_wide ? rounded : edge};
}

static rp_image scaled_size(const rp_tiling *tiling, int32_t width, int32_t height) {
    const rp_image size =
        with_longest_edge((rp_image){.width = width, .height = height}, tiling->longest_edge, 2);
    const bool fits = rp_larger(size.width, size.height) <= MOST_EDGE;
    return fits ? size : with_longest_edge(size, MOST_EDGE, 1);
}

static rp_image in_whole_tiles(rp_image size, int32_t tile_size) {
    const int32_t n_tiles = (rp_larger(size.width, size.height) + tile_size - 1) / tile_size;
    return with_longest_edge(size, n_tiles * tile_size, tile_size);
}

rp_grid rp_tiles_grid(const rp_tiling *tiling, int32_t width, int32_t height) {
    const int32_t side = tiling->tile_size;
    const rp_image size = in_whole_tiles(scaled_size(tiling, width, height), side);
    const rp_grid grid = {rp_larger(size.height / side, 1), rp_larger(size.width / side, 1)};
    return tiling->splits && grid.rows * grid.columns > 1 ? grid : (rp_grid){0};
}

/* Gives pixels to `to`, which has its size. The caller frees them, after a failure too. */
static rp_status make_resized(const rp_image *from, rp_image *to, rp_error *err) {
    to->rgb = rp_realloc(NULL, (size_t)to->width * (size_t)to->height, 3);
    return to->rgb ? rp_image_resize(from, to, RP_LANCZOS, err) : rp_no_memory(err);
}

static void copy_tiles(const rp_image *mosaic, rp_grid grid, size_t side, uint8_t *out) {
    const size_t row_size = (size_t)mosaic->width * 3;
    for (size_t row = 0; row < (size_t)grid.rows; row++) {
        for (size_t column = 0; column < (size_t)grid.columns; column++) {
            const uint8_t *corner = mosaic->rgb + row * side * row_size + column * side * 3;
            for (size_t y = 0; y < side; y++, out += side * 3) {
                memcpy(out, corner + y * row_size, side * 3);
            }
        }
    }
}

rp_status rp_tiles_cut(const rp_tiling *tiling, const rp_image *image, uint8_t **out,
                       rp_error *err) {
    const int32_t side = tiling->tile_size;
    const rp_grid grid = rp_tiles_grid(tiling, image->width, image->height);
    const size_t n_tiles = (size_t)grid.rows * (size_t)grid.columns;
    const size_t tile_bytes = (size_t)side * (size_t)side * 3;
    *out = NULL;
    uint8_t *tiles = rp_realloc(NULL, n_tiles + 1, tile_bytes);
    if (!tiles) return rp_no_memory(err);

    const rp_image whole = {.width = side, .height = side, .rgb = tiles + n_tiles * tile_bytes};
    rp_image scaled = scaled_size(tiling, image->width, image->height);
    rp_image mosaic = {.width = grid.columns * side, .height = grid.rows * side};
    rp_status status = make_resized(image, &scaled, err);
    if (status == RP_OK && n_tiles > 0) status = make_resized(&scaled, &mosaic, err);
    if (status == RP_OK)
        status = rp_image_resize(n_tiles > 0 ? &mosaic : &scaled, &whole, RP_LANCZOS, err);
    if (status == RP_OK) {
        copy_tiles(&mosaic, grid, (size_t)side, tiles);
        *out = tiles;
    } else {
        rp_free(tiles);
    }
    rp_image_free(&scaled);
    rp_image_free(&mosaic);
    return status;
}

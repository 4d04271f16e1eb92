/* driver_image FILE [LONGEST_EDGE TILE_SIZE SPLITS]: prints a line with a picture's width and
 * height, and then its pixels; or a line with the rows and columns, and then its tiles. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "media/tiles.h"

static rp_status print_tiles(char **arguments, const rp_image *image, rp_error *err) {
    const rp_tiling tiling = {atoi(arguments[0]), atoi(arguments[1]), atoi(arguments[2]) != 0};
    const rp_grid grid = rp_tiles_grid(&tiling, image->width, image->height);
    uint8_t *tiles;
    RP_TRY(rp_tiles_cut(&tiling, image, &tiles, err));
    printf("%d %d\n", grid.rows, grid.columns);
    fwrite(tiles, (size_t)tiling.tile_size * (size_t)tiling.tile_size * 3,
           (size_t)grid.rows * (size_t)grid.columns + 1, stdout);
    rp_free(tiles);
    return RP_OK;
}

int main(int argc, char **argv) {
    rp_map file = {0};
    rp_image image = {0};
    rp_error err;
    if (argc != 2 && argc != 5) return 2;
    rp_status status = rp_map_open(argv[1], &file, &err);
    if (status == RP_OK) {
        status = rp_image_decode((const uint8_t *)file.data, file.size, &image, &err);
    }
    if (status == RP_OK && argc == 5) {
        status = print_tiles(argv + 2, &image, &err);
    } else if (status == RP_OK) {
        printf("%d %d\n", image.width, image.height);
        fwrite(image.rgb, (size_t)image.width * 3, (size_t)image.height, stdout);
    }
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_image_free(&image);
    rp_map_close(&file);
    return status != RP_OK;
}

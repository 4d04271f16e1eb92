/* A picture that is accepted keeps the promises of image.h, and can be cut into tiles. */
#include <stdlib.h>

#include "base/alloc.h"
#include "media/tiles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__lsan_default_suppressions(void);

/* libheif 1.15 loses 40 bytes of dav1d's when an AVIF file has an empty item. What we fail to free
 * still shows, since it always includes memory of libheif's own. */
const char *__lsan_default_suppressions(void) {
    return "leak:libdav1d.so\n";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_image image;
    rp_error error;
    if (rp_image_decode(data, size, &image, &error) != RP_OK) {
        if (image.rgb || image.allowance) abort();
        return 0;
    }
    const int64_t n_pixels = (int64_t)image.width * image.height;
    if (!rp_is_image(data, size) || n_pixels < 1 || n_pixels > RP_MAX_PIXELS) abort();
    uint8_t *tiles = NULL;
    const rp_tiling tiling = {.longest_edge = 20, .tile_size = 8, .splits = size % 2};
    if (n_pixels < 10000 && rp_tiles_cut(&tiling, &image, &tiles, &error) != RP_OK) abort();
    rp_free(tiles);
    rp_image_free(&image);
    return 0;
}

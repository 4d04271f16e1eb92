#include "media/orientation.h"

#include "base/alloc.h"
#include "base/bounds.h"

enum { UNSTATED = -1, ORIENTATION_TAG = 0x112, ENTRY_SIZE = 12, TYPE_SHORT = 3, TYPE_LONG = 4 };

/* EXIF is a TIFF file without pixels: a byte order, and the place of a list of entries. */
static int64_t read_exif(rp_bytes exif) {
    static const rp_signature label = RP_SIGNATURE(0, "Exif\0\0");
    while (rp_bytes_have(exif, label)) exif = rp_bytes_after(exif, label.size);
    if (exif.size < 8) return UNSTATED;
    const bool is_big = memcmp(exif.data, "MM", 2) == 0;
    if (!is_big && memcmp(exif.data, "II", 2) != 0) return UNSTATED;
    const rp_bytes list = rp_bytes_after(exif, rp_bytes_number(exif.data + 4, 4, is_big));
    if (list.size < 2) return UNSTATED;
    const size_t count = rp_bytes_number(list.data, 2, is_big);
    for (size_t i = 0; i < count && i < (list.size - 2) / ENTRY_SIZE; i++) {
        const uint8_t *entry = list.data + 2 + i * ENTRY_SIZE;
        const uint32_t type = rp_bytes_number(entry + 2, 2, is_big);
        if (rp_bytes_number(entry, 2, is_big) != ORIENTATION_TAG) continue;
        if (type != TYPE_SHORT && type != TYPE_LONG) continue;
        return rp_bytes_number(entry + 8, type == TYPE_SHORT ? 2 : 4, is_big);
    }
    return UNSTATED;
}

/* As an attribute, or as an element. */
static int64_t read_xmp(rp_bytes xmp) {
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t i = 0; i < RP_COUNT(openings) && xmp.size > 0; i++) {
        const size_t size = strlen(openings[i]);
        const uint8_t *found = memmem(xmp.data, xmp.size - 1, openings[i], size);
        if (found) return found[size] - '0';
    }
    return UNSTATED;
}

int32_t rp_metadata_orientation(const rp_metadata *metadata) {
    int64_t stated = metadata->orientation ? metadata->orientation : read_exif(metadata->exif);
    if (stated == UNSTATED) stated = read_xmp(metadata->xmp);
    return stated >= 1 && stated <= 8 ? (int32_t)stated : 1;
}

/* What an orientation does to the stored picture: first the flips, then the swap of the axes. */
static const struct {
    bool flips_x, flips_y, swaps;
} turns[] = {
    [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
    [5] = {false, false, true}, [6] = {false, true, true}, [7] = {true, true, true},
    [8] = {true, false, true},
};

/* By bands of columns, so that a swap of the axes reads from the cache. */
static void copy_pixels(const uint8_t *first, ptrdiff_t across, ptrdiff_t down, rp_image *to) {
    enum { BAND = 64 };
    for (int32_t left = 0; left < to->width; left += BAND) {
        const int32_t right = rp_smaller(left + BAND, to->width);
        for (ptrdiff_t y = 0; y < to->height; y++) {
            uint8_t *row = to->rgb + y * to->width * 3;
            for (ptrdiff_t x = left; x < right; x++) {
                memcpy(row + 3 * x, first + y * down + x * across, 3);
            }
        }
    }
}

rp_status rp_image_turn_upright(rp_image *image, const rp_metadata *metadata, rp_error *err) {
    const int32_t orientation = rp_metadata_orientation(metadata);
    if (orientation == 1) return RP_OK;

    const uint8_t *first = image->rgb;
    ptrdiff_t x_step = 3, y_step = (ptrdiff_t)image->width * 3;
    if (turns[orientation].flips_x) {
        first += (image->width - 1) * x_step;
        x_step = -x_step;
    }
    if (turns[orientation].flips_y) {
        first += (image->height - 1) * y_step;
        y_step = -y_step;
    }
    rp_image turned = *image;
    turned.rgb = rp_realloc(NULL, (size_t)image->width * (size_t)image->height, 3);
    if (!turned.rgb) return rp_no_memory(err);
    if (turns[orientation].swaps) {
        turned.width = image->height;
        turned.height = image->width;
        copy_pixels(first, y_step, x_step, &turned);
    } else {
        copy_pixels(first, x_step, y_step, &turned);
    }
    rp_free(image->rgb);
    *image = turned;
    return RP_OK;
}

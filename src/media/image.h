/* media/image.h: a picture's file into upright RGB pixels. Any thread may call. */
#ifndef RP_MEDIA_IMAGE_H
#define RP_MEDIA_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define RP_IMAGE_FORMATS "JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF"

/* Cameras that are sold as having 50 or 64 megapixels have a little more. A JPEG file may have four
 * times as many, and is then scaled down while it is decoded. */
enum { RP_MAX_PIXELS = 65000000, RP_MAX_JPEG_PIXELS = 4 * RP_MAX_PIXELS, RP_MAX_SIDE = 1000000 };

typedef struct {
    int32_t width, height;
    uint8_t *rgb;     /* [height][width][3] */
    size_t allowance; /* what it holds of media/allowance.h */
} rp_image;

/* By its first bytes: whether it claims to have one of those formats. */
bool rp_is_image(const uint8_t *bytes, size_t size);

/* What is transparent lies over white, and an animation gives its first frame. A fault in the file
 * is RP_INVALID or RP_UNSUPPORTED. On failure *out is {0}.
 *
 * It may wait until other threads free their pictures, so a thread holds one at a time. */
rp_status rp_image_decode(const uint8_t *bytes, size_t size, rp_image *out, rp_error *err);

/* The size that rp_image_decode would give, except that the sides may be swapped. It decodes no
 * pixels and never waits, and may pass a file that rp_image_decode refuses. */
rp_status rp_image_measure(const uint8_t *bytes, size_t size, int32_t *width, int32_t *height,
                           rp_error *err);

/* Leaves it as {0}. */
void rp_image_free(rp_image *image);

#endif

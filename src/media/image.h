/* media/image.h: a JPEG, PNG or WebP file into upright RGB pixels. Any thread may call. */
#ifndef RP_MEDIA_IMAGE_H
#define RP_MEDIA_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { RP_MAX_PIXELS = 50000000 };

typedef struct {
    int32_t width, height;
    uint8_t *rgb; /* [height][width][3] */
} rp_image;

/* By its first bytes: whether it claims to be one of the three. */
bool rp_is_image(const uint8_t *bytes, size_t size);

/* A fault in the file is RP_INVALID or RP_UNSUPPORTED. On failure *out is {0}. */
rp_status rp_image_decode(const uint8_t *bytes, size_t size, rp_image *out, rp_error *err);

/* Leaves it as {0}. */
void rp_image_free(rp_image *image);

#endif

/* media/image_formats.h: what image.c and the reader of each format share. */
#ifndef RP_MEDIA_IMAGE_FORMATS_H
#define RP_MEDIA_IMAGE_FORMATS_H

#include "media/image.h"
#include "media/orientation.h"

/* The pixels, and what a library holds of a progressive or lossless file, or a turned copy. */
enum { RP_BYTES_FOR_A_PIXEL = 10 };

typedef enum {
    RP_PIXELS_RGB,
    RP_PIXELS_RGBA,
    RP_PIXELS_PREMULTIPLIED, /* RGBA whose colours are already multiplied by their opacity */
    RP_PIXELS_CMYK,          /* as Adobe stores it: 255 is no ink */
} rp_pixel_layout;

/* A picture as its file has it. */
typedef struct {
    rp_image image; /* until it is flattened, its pixels have the layout below */
    rp_pixel_layout layout;
    size_t row_size;
    rp_metadata metadata;
    size_t library_memory; /* the bytes that a library takes for decoding; set before opening */
    size_t metered;        /* that, once opening has added it to the thread's meter */
    bool only_size;        /* opening it is RP_CANCELLED, once the image has its size */
} rp_raster;

/* Checks the size that a header states, and then allocates zeroed pixels. */
rp_status rp_raster_open(rp_raster *raster, uint32_t width, uint32_t height, rp_pixel_layout layout,
                         rp_error *err);

rp_status rp_image_is_too_large(uint32_t width, uint32_t height, int32_t most, rp_error *err);
rp_status rp_image_is_unsupported(const char *format, const char *cause, rp_error *err);
rp_status rp_image_is_cut(const char *format, rp_error *err);
rp_status rp_image_is_damaged(const char *format, const char *cause, rp_error *err);

/* Each fills a raster that is empty, from a file with that format's signature. The caller frees the
 * image, after a failure too. */
rp_status rp_jpeg_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_png_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_webp_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_heif_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_gif_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_bmp_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
rp_status rp_tiff_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);

#endif

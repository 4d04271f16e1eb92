#include "media/image.h"

#include "base/alloc.h"
#include "media/allowance.h"
#include "media/foreign.h"
#include "media/image_formats.h"

typedef struct {
    rp_signature signatures[2];
    rp_status (*read)(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err);
    const char *option;
} image_format;

static const image_format formats[] = {
    {{RP_SIGNATURE(0, "\xff\xd8"), RP_SIGNATURE(2, "\xff")}, RP_READER(IMAGES, rp_jpeg_read)},
    {{RP_SIGNATURE(0, "\x89"), RP_SIGNATURE(1, "PNG")}, RP_READER(IMAGES, rp_png_read)},
    {{RP_SIGNATURE(0, "RIFF"), RP_SIGNATURE(8, "WEBP")}, RP_READER(IMAGES, rp_webp_read)},
    {{RP_SIGNATURE(4, "ftyp"), RP_SIGNATURE(8, "he")}, RP_READER(EXTRA_FORMATS, rp_heif_read)},
    {{RP_SIGNATURE(4, "ftyp"), RP_SIGNATURE(8, "avi")}, RP_READER(EXTRA_FORMATS, rp_heif_read)},
    {{RP_SIGNATURE(4, "ftyp"), RP_SIGNATURE(8, "mif")}, RP_READER(EXTRA_FORMATS, rp_heif_read)},
    {{RP_SIGNATURE(4, "ftyp"), RP_SIGNATURE(8, "msf1")}, RP_READER(EXTRA_FORMATS, rp_heif_read)},
    {{RP_SIGNATURE(0, "GIF8"), RP_SIGNATURE(5, "a")}, RP_READER(EXTRA_FORMATS, rp_gif_read)},
    /* BMP's header is short. */
    {{RP_SIGNATURE(0, "BM"), RP_SIGNATURE(15, "\0\0\0")}, RP_READER(EXTRA_FORMATS, rp_bmp_read)},
    {{RP_SIGNATURE(0, "II"), RP_SIGNATURE(2, "*\0")}, RP_READER(EXTRA_FORMATS, rp_tiff_read)},
    {{RP_SIGNATURE(0, "MM"), RP_SIGNATURE(2, "\0*")}, RP_READER(EXTRA_FORMATS, rp_tiff_read)},
    /* BigTIFF. */
    {{RP_SIGNATURE(0, "II"), RP_SIGNATURE(2, "+\0")}, RP_READER(EXTRA_FORMATS, rp_tiff_read)},
    {{RP_SIGNATURE(0, "MM"), RP_SIGNATURE(2, "\0+")}, RP_READER(EXTRA_FORMATS, rp_tiff_read)},
};

static const image_format *find_format(const uint8_t *bytes, size_t size) {
    const rp_bytes file = {bytes, size};
    for (const image_format *format = formats; format < formats + RP_COUNT(formats); format++) {
        if (rp_bytes_have(file, format->signatures[0]) &&
            rp_bytes_have(file, format->signatures[1])) {
            return format;
        }
    }
    return NULL;
}

bool rp_is_image(const uint8_t *bytes, size_t size) {
    return find_format(bytes, size) != NULL;
}

rp_status rp_image_is_too_large(uint32_t width, uint32_t height, int32_t most, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED,
                   "the picture is too large: it has %u x %u pixels, and the most is %d million in "
                   "all and %d million a side; scale it down",
                   width, height, most / 1000000, RP_MAX_SIDE / 1000000);
}

rp_status rp_image_is_unsupported(const char *format, const char *cause, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED, "this kind of %s cannot be read (%s); convert it to PNG",
                   format, cause);
}

rp_status rp_image_is_cut(const char *format, rp_error *err) {
    return rp_fail(err, RP_INVALID, "the %s file is truncated: it ends before its picture does",
                   format);
}

rp_status rp_image_is_damaged(const char *format, const char *cause, rp_error *err) {
    return rp_fail(err, RP_INVALID, "the %s file is corrupt (%s)", format, cause);
}

rp_status rp_raster_open(rp_raster *raster, uint32_t width, uint32_t height, rp_pixel_layout layout,
                         rp_error *err) {
    if ((uint64_t)width * height > RP_MAX_PIXELS || width > RP_MAX_SIDE || height > RP_MAX_SIDE) {
        return rp_image_is_too_large(width, height, RP_MAX_PIXELS, err);
    }
    if (raster->only_size) {
        raster->image = (rp_image){.width = (int32_t)width, .height = (int32_t)height};
        return RP_CANCELLED;
    }
    raster->layout = layout;
    raster->row_size = (size_t)width * (layout == RP_PIXELS_RGB ? 3 : 4);
    const size_t usual = (size_t)width * height * RP_BYTES_FOR_A_PIXEL;
    const size_t known = raster->row_size * height + raster->library_memory;
    raster->image = (rp_image){.width = (int32_t)width,
                               .height = (int32_t)height,
                               .allowance = known > usual ? known : usual};
    rp_allowance_take(raster->image.allowance);
    if (!rp_meter_add(raster->library_memory)) return rp_no_memory(err);
    raster->metered = raster->library_memory;
    raster->image.rgb = rp_alloc(height, raster->row_size);
    return raster->image.rgb ? RP_OK : rp_no_memory(err);
}

static unsigned scale_level(unsigned level, unsigned by) {
    return (level * by + 127) / 255;
}

/* A channel's level on white paper. `last` is the pixel's fourth channel. */
static unsigned flatten_level(rp_pixel_layout layout, unsigned level, unsigned last) {
    if (layout == RP_PIXELS_CMYK) return scale_level(level, last);
    if (layout == RP_PIXELS_RGBA) return 255 - scale_level(255 - level, last);
    return level < last ? level + 255 - last : 255;
}

/* From four channels to three, in place. */
static rp_status flatten(rp_raster *raster, rp_error *err) {
    rp_image *image = &raster->image;
    const size_t count = (size_t)image->width * (size_t)image->height;
    const rp_pixel_layout layout = raster->layout;
    uint8_t *pixels = image->rgb;
    for (size_t i = 0; i < count; i++) {
        const unsigned last = pixels[4 * i + 3];
        for (size_t channel = 0; channel < 3; channel++) {
            const unsigned level = pixels[4 * i + channel];
            pixels[3 * i + channel] = (uint8_t)flatten_level(layout, level, last);
        }
    }
    pixels = rp_realloc(pixels, count, 3);
    if (!pixels) return rp_no_memory(err);
    image->rgb = pixels;
    return RP_OK;
}

static rp_status read_raster(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    const image_format *format = find_format(bytes, size);
    if (!format) return rp_fail(err, RP_UNSUPPORTED, "the file is no " RP_IMAGE_FORMATS);
    return format->read ? format->read(bytes, size, out, err)
                        : rp_media_left_out(err, format->option);
}

rp_status rp_image_measure(const uint8_t *bytes, size_t size, int32_t *width, int32_t *height,
                           rp_error *err) {
    rp_raster raster = {.only_size = true};
    const rp_status status = read_raster(bytes, size, &raster, err);
    *width = raster.image.width;
    *height = raster.image.height;
    return status == RP_CANCELLED ? RP_OK : status;
}

rp_status rp_image_decode(const uint8_t *bytes, size_t size, rp_image *out, rp_error *err) {
    rp_raster raster = {0};
    rp_status status = read_raster(bytes, size, &raster, err);
    rp_meter_remove(raster.metered);
    if (status == RP_OK && raster.layout != RP_PIXELS_RGB) status = flatten(&raster, err);
    if (status == RP_OK) status = rp_image_turn_upright(&raster.image, &raster.metadata, err);
    if (status != RP_OK) rp_image_free(&raster.image);
    *out = raster.image;
    return status;
}

void rp_image_free(rp_image *image) {
    rp_free(image->rgb);
    rp_allowance_give(image->allowance);
    *image = (rp_image){0};
}

/* WebP, through libwebp. Its decoder takes one frame, so we find the first in the container. */
#include <webp/decode.h>

#include "media/image_formats.h"

enum { CHUNK_HEADER_SIZE = 8, FILE_HEADER_SIZE = 12, FRAME_HEADER_SIZE = 16 };

static rp_status check(VP8StatusCode code, rp_error *err) {
    switch (code) {
    case VP8_STATUS_OK: return RP_OK;
    case VP8_STATUS_OUT_OF_MEMORY: return rp_no_memory(err);
    case VP8_STATUS_SUSPENDED:
    case VP8_STATUS_NOT_ENOUGH_DATA: return rp_image_is_cut("WebP", err);
    default: return rp_image_is_damaged("WebP", "its picture does not decode", err);
    }
}

/* *first_frame stays empty unless the file is an animation. */
static rp_status walk_chunks(rp_bytes file, rp_metadata *metadata, rp_bytes *first_frame,
                             rp_error *err) {
    const size_t stated = (size_t)rp_bytes_number(file.data + 4, 4, false) + CHUNK_HEADER_SIZE;
    if (stated > file.size) return rp_image_is_cut("WebP", err);
    file.size = stated;
    for (rp_bytes rest = rp_bytes_after(file, FILE_HEADER_SIZE); rest.size >= CHUNK_HEADER_SIZE;) {
        const uint8_t *type = rest.data;
        const rp_bytes chunk = {type + CHUNK_HEADER_SIZE, rp_bytes_number(type + 4, 4, false)};
        if (chunk.size > rest.size - CHUNK_HEADER_SIZE) {
            return rp_image_is_damaged("WebP", "a chunk runs past its end", err);
        }
        if (memcmp(type, "EXIF", 4) == 0) metadata->exif = chunk;
        if (memcmp(type, "XMP ", 4) == 0) metadata->xmp = chunk;
        if (memcmp(type, "ANMF", 4) == 0 && !first_frame->size) *first_frame = chunk;
        rest = rp_bytes_after(rest, CHUNK_HEADER_SIZE + chunk.size + chunk.size % 2);
    }
    return RP_OK;
}

static rp_status decode_frame(rp_bytes frame, size_t left, size_t top, rp_raster *out,
                              rp_error *err) {
    const bool has_alpha = out->layout == RP_PIXELS_RGBA;
    const size_t width = (size_t)out->image.width, height = (size_t)out->image.height;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "libwebp is not the version that reprise was built for");
    }
    RP_TRY(check(WebPGetFeatures(frame.data, frame.size, &config.input), err));
    if (left + (size_t)config.input.width > width || top + (size_t)config.input.height > height) {
        return rp_image_is_damaged("WebP", "a frame lies outside the picture", err);
    }
    const size_t offset = top * out->row_size + left * (has_alpha ? 4 : 3);
    config.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){.rgba = out->image.rgb + offset,
                                            .stride = (int)out->row_size,
                                            .size = height * out->row_size - offset};
    return check(WebPDecode(frame.data, frame.size, &config), err);
}

rp_status rp_webp_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    const rp_bytes file = {bytes, size};
    rp_bytes frame = {0};
    WebPBitstreamFeatures canvas;
    RP_TRY(walk_chunks(file, &out->metadata, &frame, err));
    RP_TRY(check(WebPGetFeatures(bytes, size, &canvas), err));
    out->library_memory = (size_t)canvas.width * (size_t)canvas.height * 4; /* if it is lossless */
    RP_TRY(rp_raster_open(out, (uint32_t)canvas.width, (uint32_t)canvas.height,
                          canvas.has_alpha ? RP_PIXELS_RGBA : RP_PIXELS_RGB, err));
    if (!canvas.has_animation) return decode_frame(file, 0, 0, out, err);
    if (frame.size <= FRAME_HEADER_SIZE) {
        return rp_image_is_damaged("WebP", "its animation has no frame", err);
    }
    const size_t left = 2 * (size_t)rp_bytes_number(frame.data, 3, false),
                 top = 2 * (size_t)rp_bytes_number(frame.data + 3, 3, false);
    return decode_frame(rp_bytes_after(frame, FRAME_HEADER_SIZE), left, top, out, err);
}

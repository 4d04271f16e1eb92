/* JPEG, through libjpeg, which reports a failure by a call that must not return. */
#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

#include "media/image_formats.h"

/* Encoders write about ten. Each may take a few bytes of the file and a pass over the picture. */
enum { MOST_SCANS = 100 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf way_out;
    rp_raster *out;
    rp_status status;
    rp_error *err;
} jpeg_reader;

static _Noreturn void give_up(jpeg_reader *reader, rp_status status) {
    reader->status = status;
    longjmp(reader->way_out, 1);
}

static void on_error(j_common_ptr jpeg) {
    jpeg_reader *reader = jpeg->client_data;
    rp_error *err = reader->err;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    switch (jpeg->err->msg_code) {
    case JERR_OUT_OF_MEMORY: give_up(reader, rp_no_memory(err));
    case JWRN_JPEG_EOF: give_up(reader, rp_image_is_cut("JPEG", err));
    case JERR_BAD_PRECISION:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_IMAGE_TOO_BIG:
    case JERR_SOF_UNSUPPORTED: give_up(reader, rp_image_is_unsupported("JPEG", cause, err));
    default: give_up(reader, rp_image_is_damaged("JPEG", cause, err));
    }
}

/* After most warnings, libjpeg would make up the pixels that are missing. */
static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    jpeg_reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number <= MOST_SCANS) return;
    give_up(reader, rp_fail(reader->err, RP_UNSUPPORTED,
                            "the JPEG file has more than %d scans; save it again", MOST_SCANS));
}

/* The whole file is in the source's buffer, so the metadata need no copy. */
static boolean on_metadata(j_decompress_ptr jpeg) {
    static const rp_signature exif = RP_SIGNATURE(0, "Exif\0\0"),
                              xmp = RP_SIGNATURE(0, "http://ns.adobe.com/xap/1.0/\0");
    jpeg_reader *reader = jpeg->client_data;
    struct jpeg_source_mgr *source = jpeg->src;
    const size_t left = source->bytes_in_buffer;
    const size_t stated = left < 2 ? 2 : rp_bytes_number(source->next_input_byte, 2, true);
    if (stated > left) give_up(reader, rp_image_is_cut("JPEG", reader->err));
    const rp_bytes segment = rp_bytes_after((rp_bytes){source->next_input_byte, stated}, 2);
    rp_metadata *metadata = &reader->out->metadata;
    if (rp_bytes_have(segment, exif) && !metadata->exif.size) metadata->exif = segment;
    if (rp_bytes_have(segment, xmp)) metadata->xmp = segment;
    source->skip_input_data(jpeg, (long)segment.size + 2);
    return TRUE;
}

/* libjpeg holds all the coefficients of a file with several scans, whatever the scale. */
static size_t measure_coefficients(j_decompress_ptr jpeg) {
    size_t size = 0;
    for (int i = 0; i < jpeg->num_components && jpeg_has_multiple_scans(jpeg); i++) {
        const jpeg_component_info *channel = &jpeg->comp_info[i];
        size += sizeof(JBLOCK) * channel->width_in_blocks * channel->height_in_blocks;
    }
    return size;
}

/* A picture over the limit of other formats is decoded at half its size, or a quarter, so that it
 * takes no more memory than they may. That is still more than any encoder is given. */
static rp_status choose_scale(j_decompress_ptr jpeg, size_t coefficients, rp_error *err) {
    const uint64_t n_pixels = (uint64_t)jpeg->image_width * jpeg->image_height;
    if (n_pixels > RP_MAX_JPEG_PIXELS) {
        return rp_image_is_too_large(jpeg->image_width, jpeg->image_height, RP_MAX_JPEG_PIXELS,
                                     err);
    }
    for (jpeg->scale_denom = 1; jpeg->scale_denom <= 4; jpeg->scale_denom *= 2) {
        jpeg_calc_output_dimensions(jpeg);
        const uint64_t n_scaled = (uint64_t)jpeg->output_width * jpeg->output_height;
        const uint64_t memory = coefficients + n_scaled * (uint64_t)jpeg->output_components;
        const bool fits = memory <= (uint64_t)RP_MAX_PIXELS * RP_BYTES_FOR_A_PIXEL;
        if (n_pixels <= RP_MAX_PIXELS || (n_scaled <= RP_MAX_PIXELS && fits)) return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "the picture is too large for a progressive JPEG: it has %u x %u pixels; save "
                   "it as a baseline JPEG, or scale it down",
                   jpeg->image_width, jpeg->image_height);
}

static rp_status decode(jpeg_reader *reader, const uint8_t *bytes, size_t size) {
    j_decompress_ptr jpeg = &reader->jpeg;
    rp_raster *out = reader->out;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, bytes, size);
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, on_metadata);
    jpeg_read_header(jpeg, TRUE);
    const bool is_ink = jpeg->out_color_space == JCS_CMYK;
    if (!is_ink) jpeg->out_color_space = JCS_RGB;
    out->library_memory = measure_coefficients(jpeg);
    RP_TRY(choose_scale(jpeg, out->library_memory, reader->err));
    RP_TRY(rp_raster_open(out, jpeg->output_width, jpeg->output_height,
                          is_ink ? RP_PIXELS_CMYK : RP_PIXELS_RGB, reader->err));
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = out->image.rgb + jpeg->output_scanline * out->row_size;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return RP_OK;
}

/* Apart from the reader's owner, whose own variables a jump would leave undefined. */
static rp_status try_decoding(jpeg_reader *reader, const uint8_t *bytes, size_t size) {
    if (setjmp(reader->way_out)) return reader->status;
    return decode(reader, bytes, size);
}

rp_status rp_jpeg_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    jpeg_reader reader = {.progress.progress_monitor = on_progress, .out = out, .err = err};
    reader.jpeg.client_data = &reader;
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    const rp_status status = try_decoding(&reader, bytes, size);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}

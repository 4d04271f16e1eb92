/* GIF and BMP, through libavcodec. It makes up the pixels that a truncated file lacks, so the
 * length of each is checked here first. */
#include "base/alloc.h"
#include "media/ffmpeg.h"
#include "media/image_formats.h"

typedef struct {
    const char *name;
    enum AVCodecID codec;
    rp_bytes file;
    uint32_t width, height;
    bool has_alpha;
} picture;

static uint32_t read_number(rp_bytes file, size_t offset, size_t size) {
    return (uint32_t)rp_bytes_number_at(file, offset, size, false);
}

/* `levels` is scratch for one row. */
static void copy_channel(const AVFrame *frame, int channel, uint16_t *levels, rp_raster *out) {
    static const int PALETTE_SHIFTS[] = {16, 8, 0, 24}; /* of red, green, blue and alpha */
    const AVPixFmtDescriptor *format = rp_av.av_pix_fmt_desc_get(frame->format);
    const uint32_t *palette =
        format->flags & AV_PIX_FMT_FLAG_PAL ? (const uint32_t *)frame->data[1] : NULL;
    const int component = format->nb_components < 3 ? 0 : channel;
    const unsigned most = (1U << format->comp[component].depth) - 1;
    const size_t n_channels = out->row_size / (size_t)frame->width;
    for (int y = 0; y < frame->height; y++) {
        uint8_t *row = out->image.rgb + (size_t)y * out->row_size + channel;
        rp_av.av_read_image_line2(levels, (const uint8_t **)frame->data, frame->linesize, format, 0,
                                  y, component, frame->width, 0, sizeof *levels);
        for (size_t x = 0; x < (size_t)frame->width; x++) {
            row[x * n_channels] = (uint8_t)(palette ? palette[levels[x]] >> PALETTE_SHIFTS[channel]
                                                    : levels[x] * 255 / most);
        }
    }
}

static rp_status copy_frame(const picture *p, const AVFrame *frame, rp_raster *out, rp_error *err) {
    if (frame->width != out->image.width || frame->height != out->image.height) {
        return rp_image_is_damaged(p->name, "it states two sizes", err);
    }
    uint16_t *levels = rp_alloc((size_t)frame->width, sizeof *levels);
    if (!levels) return rp_no_memory(err);
    if (rp_av.av_pix_fmt_desc_get(frame->format)->nb_components < 4) {
        out->layout = RP_PIXELS_RGB;
        out->row_size = (size_t)frame->width * 3;
    }
    const int n_channels = out->layout == RP_PIXELS_RGB ? 3 : 4;
    for (int channel = 0; channel < n_channels; channel++)
        copy_channel(frame, channel, levels, out);
    rp_free(levels);
    return RP_OK;
}

static rp_status decode(const picture *p, rp_decoder *decoder, rp_raster *out, rp_error *err) {
    enum { BMP_SIZE_AT = 2 };
    if (p->file.size > INT32_MAX / 2) return rp_fail(err, RP_INVALID, "the file is over 1 GB");
    RP_TRY(rp_decoder_open(decoder, p->codec, NULL, err));
    if (rp_av.av_new_packet(decoder->packet, (int)p->file.size) < 0) return rp_no_memory(err);
    memcpy(decoder->packet->data, p->file.data, p->file.size);
    /* Many programs state a BMP file's size wrongly, and no viewer minds. */
    for (int i = 0; p->codec == AV_CODEC_ID_BMP && i < 4; i++) {
        decoder->packet->data[BMP_SIZE_AT + i] = (uint8_t)(p->file.size >> 8 * i);
    }
    int code = rp_av.avcodec_send_packet(decoder->codec, decoder->packet);
    if (code >= 0) code = rp_av.avcodec_receive_frame(decoder->codec, decoder->frame);
    if (code < 0 || decoder->complaint[0]) {
        return rp_image_is_damaged(p->name, rp_decoder_explain(decoder, code), err);
    }
    return copy_frame(p, decoder->frame, out, err);
}

static rp_status read_picture(const picture *p, rp_raster *out, rp_error *err) {
    if (p->width == 0 || p->height == 0)
        return rp_image_is_damaged(p->name, "it has no pixels", err);
    out->library_memory =
        p->file.size + (size_t)p->width * p->height * 4; /* a packet and a frame */
    RP_TRY(rp_raster_open(out, p->width, p->height, p->has_alpha ? RP_PIXELS_RGBA : RP_PIXELS_RGB,
                          err));
    rp_decoder decoder;
    rp_status status = rp_decoder_create(&decoder, err);
    rp_error_prefix(err, status, "cannot read the %s file", p->name);
    if (status == RP_OK) status = decode(p, &decoder, out, err);
    rp_decoder_free(&decoder);
    return status;
}

/* A palette follows a header of a GIF file if the header's flags say so. */
static size_t measure_gif_palette(uint32_t flags) {
    return flags & 0x80 ? (size_t)6 << (flags & 7) : 0;
}

/* Where the first frame ends, or 0 if the file ends before that. */
static size_t measure_first_frame(rp_bytes file) {
    enum { FLAGS_AT = 10, HEADER = 13, EXTENSION = '!', FRAME_FLAGS_AT = 9, FRAME_HEADER = 11 };
    size_t at = HEADER + measure_gif_palette(read_number(file, FLAGS_AT, 1));
    for (bool is_frame = false; !is_frame; at++) {
        if (at >= file.size) return 0;
        is_frame = file.data[at] != EXTENSION;
        at += is_frame
                  ? FRAME_HEADER + measure_gif_palette(read_number(file, at + FRAME_FLAGS_AT, 1))
                  : 2;
        /* The contents come in blocks, each after its size. An empty one ends them. */
        while (at < file.size && file.data[at] > 0) at += 1U + file.data[at];
    }
    return at <= file.size ? at : 0;
}

rp_status rp_gif_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    const rp_bytes file = {bytes, measure_first_frame((rp_bytes){bytes, size})};
    if (file.size == 0) return rp_image_is_cut("GIF", err);
    const picture p = {
        "GIF", AV_CODEC_ID_GIF, file, read_number(file, 6, 2), read_number(file, 8, 2), true};
    return read_picture(&p, out, err);
}

rp_status rp_bmp_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    enum { FILE_HEADER = 14, OLDEST_HEADER = 12, UNCOMPRESSED = 0, HAS_MASKS = 3 };
    const rp_bytes file = {bytes, size}, header = rp_bytes_after(file, FILE_HEADER);
    const size_t header_size = read_number(header, 0, 4);
    if (header_size > header.size) return rp_image_is_cut("BMP", err);
    const size_t side_size = header_size == OLDEST_HEADER ? 2 : 4;
    const uint32_t width = read_number(header, 4, side_size);
    const int64_t height = (int32_t)read_number(header, 4 + side_size, side_size);
    const uint32_t depth = read_number(header, 6 + 2 * side_size, 2);
    const uint32_t compression = side_size == 2 ? UNCOMPRESSED : read_number(header, 16, 4);
    /* A negative height says that the top row comes first. A pixel's fourth byte is its opacity
     * only if a mask says so. */
    const picture p = {"BMP", AV_CODEC_ID_BMP,         file,
                       width, (uint32_t)llabs(height), compression == HAS_MASKS};
    const uint64_t row_size = ((uint64_t)width * depth + 31) / 32 * 4;
    const bool has_plain_rows = compression == UNCOMPRESSED || compression == HAS_MASKS;
    const double needed = has_plain_rows ? (double)row_size * p.height : read_number(header, 20, 4);
    if (read_number(file, 10, 4) + needed > (double)size) return rp_image_is_cut("BMP", err);
    return read_picture(&p, out, err);
}

/* media/ffmpeg.h: FFmpeg's libraries, and one of their decoders at work. Debian's build needs over
 * a hundred other libraries, so they are loaded for the first file that needs them. */
#ifndef RP_MEDIA_FFMPEG_H
#define RP_MEDIA_FFMPEG_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>

#include "base/shared_library.h"

/* clang-format off */
#define RP_FFMPEG_FUNCTIONS(X)                                                                     \
    X(av_find_input_format) X(avformat_alloc_context) X(avformat_open_input) X(av_read_frame)      \
    X(avformat_close_input) X(avio_alloc_context) X(avio_context_free) X(avcodec_find_decoder)     \
    X(avcodec_get_name) X(avcodec_alloc_context3) X(avcodec_parameters_to_context)                 \
    X(avcodec_open2) X(avcodec_send_packet) X(avcodec_receive_frame) X(avcodec_free_context)       \
    X(av_packet_alloc) X(av_new_packet) X(av_packet_unref) X(av_packet_free) X(av_frame_alloc)     \
    X(av_frame_free) X(av_pix_fmt_desc_get) X(av_read_image_line2) X(av_malloc) X(av_free)         \
    X(av_strerror) X(av_log_set_callback) X(av_log_default_callback)
/* clang-format on */

typedef struct {
    RP_FFMPEG_FUNCTIONS(RP_IMPORT_MEMBER)
} rp_ffmpeg_api;

/* Filled in once rp_decoder_create has succeeded. */
extern rp_ffmpeg_api rp_av;

/* It belongs to one thread, which has one at a time. Until it is freed, FFmpeg prints nothing from
 * that thread. */
typedef struct {
    AVCodecContext *codec; /* NULL until it is opened */
    AVPacket *packet;
    AVFrame *frame;
    char complaint[160]; /* the first error that FFmpeg has logged since this was last empty */
} rp_decoder;

/* The caller frees it, after a failure too, and must not move it. */
rp_status rp_decoder_create(rp_decoder *out, rp_error *err);
void rp_decoder_free(rp_decoder *decoder);

/* The decoder starts no thread, and fails where it would otherwise conceal damage. `stream` is NULL
 * for a picture. */
rp_status rp_decoder_open(rp_decoder *decoder, enum AVCodecID id, const AVStream *stream,
                          rp_error *err);

/* The cause of a failure for which FFmpeg returned `code`. The decoder owns the text. */
const char *rp_decoder_explain(rp_decoder *decoder, int code);

#endif

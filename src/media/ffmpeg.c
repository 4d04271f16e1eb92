#include "media/ffmpeg.h"

#include <stdio.h>
#include <string.h>

rp_ffmpeg_api rp_av;

static _Thread_local rp_decoder *this_threads_decoder;

/* FFmpeg has one log for the whole process, so the messages of a program that embeds us and uses
 * FFmpeg itself come here too. They are passed on. */
static RP_PRINTF(3, 0) void on_log(void *source, int level, const char *format, va_list arguments) {
    rp_decoder *decoder = this_threads_decoder;
    if (!decoder) {
        rp_av.av_log_default_callback(source, level, format, arguments);
    } else if (level <= AV_LOG_ERROR && !decoder->complaint[0]) {
        vsnprintf(decoder->complaint, sizeof decoder->complaint, format, arguments);
        decoder->complaint[strcspn(decoder->complaint, "\n")] = '\0';
    }
}

static void take_over_log(void) {
    rp_av.av_log_set_callback(on_log);
}

#define IMPORT(name) {#name, &rp_av.name},
static const rp_import imports[] = {RP_FFMPEG_FUNCTIONS(IMPORT){0}};

/* Its structs change with the major version, so only that of the headers will do. */
#define MAJOR AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR)
static rp_shared_library library = {.file = RP_LIBRARY_FILE("libavformat", MAJOR),
                                    .package = "FFmpeg's libavformat" MAJOR,
                                    .imports = imports,
                                    .start = take_over_log};

rp_status rp_decoder_create(rp_decoder *out, rp_error *err) {
    *out = (rp_decoder){0};
    RP_TRY(rp_shared_library_load(&library, err));
    this_threads_decoder = out;
    out->packet = rp_av.av_packet_alloc();
    out->frame = rp_av.av_frame_alloc();
    return out->packet && out->frame ? RP_OK : rp_no_memory(err);
}

void rp_decoder_free(rp_decoder *decoder) {
    if (decoder->codec) rp_av.avcodec_free_context(&decoder->codec);
    if (decoder->packet) rp_av.av_packet_free(&decoder->packet);
    if (decoder->frame) rp_av.av_frame_free(&decoder->frame);
    this_threads_decoder = NULL;
}

rp_status rp_decoder_open(rp_decoder *decoder, enum AVCodecID id, const AVStream *stream,
                          rp_error *err) {
    const char *name = rp_av.avcodec_get_name(id);
    const AVCodec *kind = rp_av.avcodec_find_decoder(id);
    if (!kind) return rp_fail(err, RP_UNSUPPORTED, "this system's FFmpeg cannot decode %s", name);
    AVCodecContext *codec = decoder->codec = rp_av.avcodec_alloc_context3(kind);
    if (!codec || (stream && rp_av.avcodec_parameters_to_context(codec, stream->codecpar) < 0)) {
        return rp_no_memory(err);
    }
    if (stream) codec->pkt_timebase = stream->time_base;
    codec->thread_count = 1;
    codec->flags |= AV_CODEC_FLAG_BITEXACT;
    codec->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    const int code = rp_av.avcodec_open2(codec, kind, NULL);
    if (code >= 0) return RP_OK;
    return rp_fail(err, RP_INVALID, "its %s header is damaged (%s)", name,
                   rp_decoder_explain(decoder, code));
}

const char *rp_decoder_explain(rp_decoder *decoder, int code) {
    if (!decoder->complaint[0]) {
        rp_av.av_strerror(code, decoder->complaint, sizeof decoder->complaint);
    }
    return decoder->complaint;
}

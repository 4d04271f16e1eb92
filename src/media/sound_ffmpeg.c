#include "media/sound_ffmpeg.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "base/bounds.h"
#include "media/ffmpeg.h"

/* No other decoder is ever opened, and so none for a video's pictures. */
static const enum AVCodecID CODECS[] = {
    AV_CODEC_ID_AAC,       AV_CODEC_ID_OPUS,      AV_CODEC_ID_VORBIS,    AV_CODEC_ID_MP3,
    AV_CODEC_ID_ALAC,      AV_CODEC_ID_FLAC,      AV_CODEC_ID_AC3,       AV_CODEC_ID_EAC3,
    AV_CODEC_ID_AMR_NB,    AV_CODEC_ID_AMR_WB,    AV_CODEC_ID_PCM_S16LE, AV_CODEC_ID_PCM_S16BE,
    AV_CODEC_ID_PCM_S24LE, AV_CODEC_ID_PCM_S24BE, AV_CODEC_ID_PCM_S32LE, AV_CODEC_ID_PCM_S32BE,
    AV_CODEC_ID_PCM_F32LE, AV_CODEC_ID_PCM_F32BE,
};

typedef struct {
    rp_bytes file;
    size_t position;
    AVIOContext *input;
    AVFormatContext *container;
    AVStream *track;
    rp_decoder decoder;
    rp_sound_sink *sink;
    int rate, n_channels; /* that the sink was last told; 0 before the first frame */
} reading;

static int read_bytes(void *context, uint8_t *out, int count) {
    reading *r = context;
    const size_t n_read = rp_bytes_read(r->file, &r->position, out, (size_t)count);
    return n_read > 0 ? (int)n_read : AVERROR_EOF;
}

/* FFmpeg turns every other kind of seek into one from the start. */
static int64_t seek_bytes(void *context, int64_t offset, int whence) {
    reading *r = context;
    if (whence == AVSEEK_SIZE) return (int64_t)r->file.size;
    if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
    r->position = (size_t)offset;
    return offset;
}

/* A QuickTime file may name other files that hold its media. */
static int refuse_to_open(AVFormatContext *container, AVIOContext **out, const char *url, int flags,
                          AVDictionary **options) {
    (void)container, (void)out, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

static rp_status fail_with(reading *r, int code, rp_error *err) {
    return rp_fail(err, RP_INVALID, "it is truncated or damaged (%s)",
                   rp_decoder_explain(&r->decoder, code));
}

static rp_status open_container(reading *r, const char *demuxer, rp_error *err) {
    enum { BUFFER_SIZE = 1 << 15 };
    const AVInputFormat *format = rp_av.av_find_input_format(demuxer);
    if (!format) return rp_fail(err, RP_UNSUPPORTED, "this system's FFmpeg lacks %s", demuxer);
    uint8_t *buffer = rp_av.av_malloc(BUFFER_SIZE);
    if (!buffer) return rp_no_memory(err);
    r->input = rp_av.avio_alloc_context(buffer, BUFFER_SIZE, 0, r, read_bytes, NULL, seek_bytes);
    if (!r->input) {
        rp_av.av_free(buffer);
        return rp_no_memory(err);
    }
    r->container = rp_av.avformat_alloc_context();
    if (!r->container) return rp_no_memory(err);
    r->container->pb = r->input;
    r->container->io_open = refuse_to_open;
    /* These containers give whole packets, so no codec's parser needs to run. */
    r->container->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
    const int code = rp_av.avformat_open_input(&r->container, "", format, NULL);
    return code < 0 ? fail_with(r, code, err) : RP_OK;
}

/* 0 for what is not sound. A track that we can decode beats one that we cannot, and then the one
 * that a player would choose wins. */
enum { IS_SOUND = 1, IS_DEFAULT = 2, IS_DECODABLE = 4 };

static int rank_track(const AVStream *track) {
    if (track->codecpar->codec_type != AVMEDIA_TYPE_AUDIO) return 0;
    int rank = track->disposition & AV_DISPOSITION_DEFAULT ? IS_SOUND | IS_DEFAULT : IS_SOUND;
    for (size_t i = 0; i < RP_COUNT(CODECS); i++) {
        if (track->codecpar->codec_id == CODECS[i]) rank |= IS_DECODABLE;
    }
    return rank;
}

static rp_status open_track(reading *r, rp_error *err) {
    int best = 0;
    for (unsigned i = 0; i < r->container->nb_streams; i++) {
        AVStream *track = r->container->streams[i];
        track->discard = AVDISCARD_ALL;
        if (rank_track(track) <= best) continue;
        best = rank_track(track);
        r->track = track;
    }
    if (!r->track) return rp_fail(err, RP_INVALID, "it has no sound track");
    const enum AVCodecID id = r->track->codecpar->codec_id;
    if (!(best & IS_DECODABLE)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "its sound is in an encoding that cannot be read (%s); convert it to FLAC",
                       id == AV_CODEC_ID_NONE ? "unknown" : rp_av.avcodec_get_name(id));
    }
    r->track->discard = AVDISCARD_DEFAULT;
    return rp_decoder_open(&r->decoder, id, r->track, err);
}

/* How many frames of samples the file promises from its first on, or 0. A part of a longer
 * recording counts its duration from the start of the whole. A second is taken off, because a
 * recording of just the longest length has some padding too. */
static int64_t count_stated_frames(const reading *r, const AVFrame *first) {
    const double tick = av_q2d(r->track->time_base);
    const double end = r->track->duration > 0 ? (double)r->track->duration * tick
                                              : (double)r->container->duration / AV_TIME_BASE;
    const double seconds = end - (first->pts > 0 ? (double)first->pts * tick : 0) - 1;
    return seconds > 0 ? (int64_t)fmin(seconds * first->sample_rate, 0x1p40) : 0;
}

static float read_sample(const AVFrame *frame, int index, int channel) {
    const uint8_t *const *planes = (const uint8_t *const *)frame->extended_data;
    const ptrdiff_t packed = (ptrdiff_t)index * frame->ch_layout.nb_channels + channel;
    switch (frame->format) {
    case AV_SAMPLE_FMT_FLT: return ((const float *)planes[0])[packed];
    case AV_SAMPLE_FMT_FLTP: return ((const float *)planes[channel])[index];
    case AV_SAMPLE_FMT_S16: return (float)((const int16_t *)planes[0])[packed] * 0x1p-15f;
    case AV_SAMPLE_FMT_S16P: return (float)((const int16_t *)planes[channel])[index] * 0x1p-15f;
    case AV_SAMPLE_FMT_S32: return (float)((const int32_t *)planes[0])[packed] * 0x1p-31f;
    case AV_SAMPLE_FMT_S32P: return (float)((const int32_t *)planes[channel])[index] * 0x1p-31f;
    default: return NAN; /* which the sink refuses; none of our codecs has another format */
    }
}

static rp_status take_frame(reading *r, const AVFrame *frame, rp_error *err) {
    const int n_channels = frame->ch_layout.nb_channels;
    if (r->rate == 0 || frame->sample_rate != r->rate || n_channels != r->n_channels) {
        const int64_t n_stated = r->rate == 0 ? count_stated_frames(r, frame) : 0;
        RP_TRY(rp_sound_sink_begin(r->sink, frame->sample_rate, n_channels, n_stated, err));
        r->rate = frame->sample_rate;
        r->n_channels = n_channels;
    }
    for (int done = 0; done < frame->nb_samples;) {
        float block[RP_SOUND_BLOCK], *next = block;
        const int count = rp_smaller(RP_SOUND_BLOCK / n_channels, frame->nb_samples - done);
        for (const int end = done + count; done < end; done++) {
            for (int i = 0; i < n_channels; i++) *next++ = read_sample(frame, done, i);
        }
        RP_TRY(rp_sound_sink_add(r->sink, block, (size_t)count, err));
    }
    return RP_OK;
}

/* With no packet, the decoder gives what it still holds. It leaves out the encoder's priming
 * samples, and what an edit list hides. */
static rp_status decode_packet(reading *r, const AVPacket *packet, rp_error *err) {
    int code = rp_av.avcodec_send_packet(r->decoder.codec, packet);
    while (code >= 0) {
        code = rp_av.avcodec_receive_frame(r->decoder.codec, r->decoder.frame);
        if (code >= 0) RP_TRY(take_frame(r, r->decoder.frame, err));
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? RP_OK : fail_with(r, code, err);
}

/* Some Android recorders store the codec's settings once more, as if they were a packet. */
static bool holds_sound(const reading *r, const AVPacket *packet) {
    const AVCodecParameters *codec = r->track->codecpar;
    if (packet->stream_index != r->track->index || packet->size == 0) return false;
    return packet->size != codec->extradata_size ||
           memcmp(packet->data, codec->extradata, (size_t)packet->size) != 0;
}

static rp_status read_packets(reading *r, rp_error *err) {
    AVPacket *packet = r->decoder.packet;
    for (;; rp_av.av_packet_unref(packet)) {
        r->decoder.complaint[0] = '\0';
        const int code = rp_av.av_read_frame(r->container, packet);
        /* A demuxer that skips a damaged stretch tells only the log. */
        if (r->decoder.complaint[0]) return fail_with(r, code, err);
        if (code == AVERROR_EOF) return decode_packet(r, NULL, err);
        if (code < 0) return fail_with(r, code, err);
        if (!holds_sound(r, packet)) continue;
        if (packet->flags & AV_PKT_FLAG_CORRUPT) return rp_sound_truncated(err);
        RP_TRY(decode_packet(r, packet, err));
    }
}

rp_status rp_read_track(const char *demuxer, rp_bytes file, rp_sound_sink *sink, rp_error *err) {
    reading r = {.file = file, .sink = sink};
    rp_status status = rp_decoder_create(&r.decoder, err);
    if (status == RP_OK) status = open_container(&r, demuxer, err);
    if (status == RP_OK) status = open_track(&r, err);
    if (status == RP_OK) status = read_packets(&r, err);
    if (r.container) rp_av.avformat_close_input(&r.container);
    if (r.input) {
        rp_av.av_free(r.input->buffer);
        rp_av.avio_context_free(&r.input);
    }
    rp_decoder_free(&r.decoder);
    return status;
}

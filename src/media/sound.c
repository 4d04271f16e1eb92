#include "media/sound.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "media/foreign.h"
#include "media/image.h"
#include "media/mp3_frames.h"
#include "media/resample.h"
#include "media/sound_readers.h"

/* These bound the work that a small file can cause. */
enum {
    MIN_RATE = 1000,
    MAX_RATE = 768000,
    MAX_CHANNELS = 1024,
    MAX_VALUES = 1 << 29, /* of all channels: 30 minutes of six at 48 kHz fit */
    MAX_PARTS = 64,
};
/* Some programs write floats on the scale of integers. Anything up to this stays finite. */
static const float MAX_MAGNITUDE = 0x1p31f;

struct rp_sound_sink {
    int32_t rate, n_channels, n_parts;
    int64_t n_values;
    int64_t frames_left; /* at this rate, until the recording is too long */
    rp_resampler *resampler;
    rp_samples samples;
};

static rp_status check_length(const rp_sound_sink *sink, int64_t n_frames, rp_error *err) {
    if (n_frames > sink->frames_left) {
        return rp_fail(err, RP_INVALID, "it is longer than %d minutes; send it in parts",
                       RP_MAX_SOUND_SECONDS / 60);
    }
    if (sink->n_values + n_frames * sink->n_channels > MAX_VALUES) {
        return rp_fail(err, RP_INVALID,
                       "it has more than %d samples; lower its rate or its number of channels",
                       MAX_VALUES);
    }
    return RP_OK;
}

rp_status rp_sound_sink_begin(rp_sound_sink *sink, int64_t rate, int32_t n_channels,
                              int64_t n_frames, rp_error *err) {
    if (rate < MIN_RATE || rate > MAX_RATE) {
        return rp_fail(err, RP_INVALID, "its sample rate is %" PRId64 " Hz, outside %d to %d", rate,
                       MIN_RATE, MAX_RATE);
    }
    if (n_channels < 1 || n_channels > MAX_CHANNELS) {
        return rp_fail(err, RP_INVALID, "it has %d channels, outside 1 to %d", n_channels,
                       MAX_CHANNELS);
    }
    if (++sink->n_parts > MAX_PARTS) {
        return rp_fail(err, RP_INVALID, "it is joined from more than %d streams", MAX_PARTS);
    }
    sink->n_channels = n_channels;
    if (rate != sink->rate) {
        if (sink->resampler && !rp_resampler_finish(sink->resampler, &sink->samples)) {
            return rp_no_memory(err);
        }
        rp_resampler_free(&sink->resampler);
        sink->resampler = rp_resampler_create((int32_t)rate, RP_SAMPLE_RATE);
        if (!sink->resampler) return rp_no_memory(err);
        const int64_t room =
            (int64_t)RP_MAX_SOUND_SECONDS * RP_SAMPLE_RATE - (int64_t)sink->samples.count;
        sink->frames_left = room * rate / RP_SAMPLE_RATE;
        sink->rate = (int32_t)rate;
    }
    return check_length(sink, n_frames, err);
}

rp_status rp_sound_sink_add(rp_sound_sink *sink, float *values, size_t n_frames, rp_error *err) {
    RP_TRY(check_length(sink, (int64_t)n_frames, err));
    const size_t n_channels = (size_t)sink->n_channels, count = n_frames * n_channels;
    sink->frames_left -= (int64_t)n_frames;
    sink->n_values += (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(values[i]) <= MAX_MAGNITUDE)) {
            return rp_fail(err, RP_INVALID, "it has a sample that is NaN, infinite or over 2^31");
        }
    }
    for (size_t frame = 0; n_channels > 1 && frame < n_frames; frame++) {
        double sum = 0;
        for (size_t i = 0; i < n_channels; i++) sum += values[frame * n_channels + i];
        values[frame] = (float)(sum / (double)n_channels);
    }
    if (rp_resampler_feed(sink->resampler, values, n_frames, &sink->samples)) return RP_OK;
    return rp_no_memory(err);
}

typedef struct {
    const char *name;
    rp_signature signatures[2]; /* the second may be empty */
    rp_status (*read)(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
    const char *option;
} format;

/* The first match counts. */
static const format FORMATS[] = {
    {"WAV", {RP_SIGNATURE(0, "RIFF"), RP_SIGNATURE(8, "WAVE")}, RP_READER(SOUND, rp_read_wav)},
    {"WAV", {RP_SIGNATURE(0, "RIFX"), RP_SIGNATURE(8, "WAVE")}, RP_READER(SOUND, rp_read_wav)},
    {"WAV", {RP_SIGNATURE(0, "RF64"), RP_SIGNATURE(8, "WAVE")}, RP_READER(SOUND, rp_read_wav)},
    {"FLAC", {RP_SIGNATURE(0, "fLaC")}, RP_READER(SOUND, rp_read_flac)},
    {"Ogg", {RP_SIGNATURE(0, "OggS")}, RP_READER(SOUND, rp_read_ogg)},
    {"M4A", {RP_SIGNATURE(4, "ftypM4A")}, RP_READER(EXTRA_FORMATS, rp_read_mp4)},
    {"MP4", {RP_SIGNATURE(4, "ftyp")}, RP_READER(EXTRA_FORMATS, rp_read_mp4)},
    {"WebM", {RP_SIGNATURE(0, "\x1a\x45\xdf\xa3")}, RP_READER(EXTRA_FORMATS, rp_read_webm)},
    /* Of MPEG-4 or -2, with or without a CRC. */
    {"AAC", {RP_SIGNATURE(0, "\xff\xf0")}, RP_READER(EXTRA_FORMATS, rp_read_aac)},
    {"AAC", {RP_SIGNATURE(0, "\xff\xf1")}, RP_READER(EXTRA_FORMATS, rp_read_aac)},
    {"AAC", {RP_SIGNATURE(0, "\xff\xf8")}, RP_READER(EXTRA_FORMATS, rp_read_aac)},
    {"AAC", {RP_SIGNATURE(0, "\xff\xf9")}, RP_READER(EXTRA_FORMATS, rp_read_aac)},
};
static const format MP3 = {"MP3", {{0}}, RP_READER(SOUND, rp_read_mp3)};

/* Before its first frame may stand padding, the end of a frame where a broadcast was joined, or the
 * rest of a tag that states too short a length. A decoder would find a few frames in any file. */
static bool find_mp3(rp_bytes *body, bool is_tagged) {
    enum { LONGEST_FRAME = 2881 };
    if (rp_is_mp3_frame(*body)) return true;
    while (body->size > 0 && body->data[0] == 0) *body = rp_bytes_after(*body, 1);
    if (is_tagged && (body->size < 3 || rp_is_mp3_frame(*body))) return true;
    return rp_find_mp3_frames(body, is_tagged ? body->size : LONGEST_FRAME);
}

/* *body is what its reader should get. */
static const format *find_format(rp_bytes file, rp_bytes *body) {
    *body = rp_bytes_after_tags(file);
    /* Some of these are made of boxes, as MP4 is. */
    if (rp_is_image(file.data, file.size) || rp_media_name_foreign(file)) return NULL;
    for (const format *f = FORMATS; f < FORMATS + RP_COUNT(FORMATS); f++) {
        if (rp_bytes_have(*body, f->signatures[0]) && rp_bytes_have(*body, f->signatures[1])) {
            return f;
        }
    }
    return find_mp3(body, body->size < file.size) ? &MP3 : NULL;
}

bool rp_is_sound(const uint8_t *bytes, size_t size) {
    rp_bytes body;
    return find_format((rp_bytes){bytes, size}, &body) != NULL;
}

static rp_status finish(rp_sound_sink *sink, rp_sound *out, rp_error *err) {
    if (sink->n_values == 0) return rp_fail(err, RP_INVALID, "it has no samples");
    if (!rp_resampler_finish(sink->resampler, &sink->samples)) return rp_no_memory(err);
    float *fitted = rp_realloc(sink->samples.values, sink->samples.count, sizeof(float));
    if (!fitted) return rp_no_memory(err);
    *out = (rp_sound){.n_samples = (int32_t)sink->samples.count, .samples = fitted};
    sink->samples.values = NULL;
    return RP_OK;
}

rp_status rp_sound_decode(const uint8_t *bytes, size_t size, rp_sound *out, rp_error *err) {
    *out = (rp_sound){0};
    const rp_bytes file = {bytes, size};
    rp_bytes body;
    const format *found = find_format(file, &body);
    if (!found) {
        const char *name = rp_is_image(bytes, size) ? "a picture" : rp_media_name_foreign(file);
        return rp_fail(err, RP_UNSUPPORTED, "the file is %s%snot " RP_SOUND_FORMATS,
                       name ? name : "", name ? ", and " : "");
    }
    if (!found->read) return rp_media_left_out(err, found->option);
    rp_sound_sink sink = {0};
    rp_status status = found->read(body.data, body.size, &sink, err);
    if (status == RP_OK) status = finish(&sink, out, err);
    rp_resampler_free(&sink.resampler);
    rp_free(sink.samples.values);
    return rp_error_context(err, status, "cannot read the %s file", found->name);
}

void rp_sound_free(rp_sound *sound) {
    rp_free(sound->samples);
    *sound = (rp_sound){0};
}

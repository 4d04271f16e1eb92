/* media/sound_readers.h: what sound.c and the readers of each format know of one another. */
#ifndef RP_MEDIA_SOUND_READERS_H
#define RP_MEDIA_SOUND_READERS_H

#include "media/sound.h"

enum { RP_SOUND_BLOCK = 4096 }; /* values that a reader decodes at a time */

/* Checks what it is given, and makes one channel at 16 kHz of it. */
typedef struct rp_sound_sink rp_sound_sink;

/* Comes before the samples, and again for each further part of a file that has several. `n_frames`
 * is the length that the file states, or 0. */
rp_status rp_sound_sink_begin(rp_sound_sink *sink, int64_t rate, int32_t n_channels,
                              int64_t n_frames, rp_error *err);

/* Takes frames of interleaved channels, and overwrites them. */
rp_status rp_sound_sink_add(rp_sound_sink *sink, float *values, size_t n_frames, rp_error *err);

rp_status rp_read_wav(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_flac(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_ogg(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_mp3(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_mp4(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_webm(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_aac(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);

/* For one stream of an Ogg file, whose pages are intact. It may be shorter than it states: its
 * length comes from a clock, which runs on while a recorder sends nothing. */
rp_status rp_read_vorbis(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);
rp_status rp_read_opus(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err);

#define rp_sound_truncated(err) rp_fail(err, RP_INVALID, "it is truncated")
#define rp_sound_damaged(err) rp_fail(err, RP_INVALID, "it is truncated or damaged")

#endif

/* media/sound.h: a recording, or a video's sound, into one channel at 16 kHz. Any thread may call.
 */
#ifndef RP_MEDIA_SOUND_H
#define RP_MEDIA_SOUND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define RP_SOUND_FORMATS "WAV, FLAC, MP3, Ogg, AAC, M4A, MP4 or WebM"

enum { RP_SAMPLE_RATE = 16000, RP_MAX_SOUND_SECONDS = 30 * 60 };

typedef struct {
    int32_t n_samples; /* at least 1 */
    float *samples;    /* finite */
} rp_sound;

/* By its first bytes: whether it claims to have one of those formats. */
bool rp_is_sound(const uint8_t *bytes, size_t size);

/* A fault in the file is RP_INVALID or RP_UNSUPPORTED. On failure *out is {0}. */
rp_status rp_sound_decode(const uint8_t *bytes, size_t size, rp_sound *out, rp_error *err);

/* Leaves it as {0}. */
void rp_sound_free(rp_sound *sound);

#endif

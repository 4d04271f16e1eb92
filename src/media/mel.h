/* media/mel.h: samples at 16 kHz into log-mel frames, with the same bits everywhere. */
#ifndef RP_MEDIA_MEL_H
#define RP_MEDIA_MEL_H

#include <stdint.h>

#include "base/error.h"

enum {
    RP_FRAME_SAMPLES = 160,
    RP_WINDOW_FRAMES = 3000,
    RP_WINDOW_SAMPLES = RP_FRAME_SAMPLES * RP_WINDOW_FRAMES, /* 30 s */
};

/* Whisper's. Fills out[RP_WINDOW_FRAMES][n_mels] from at most RP_WINDOW_SAMPLES, which silence
 * follows. */
rp_status rp_mel_window(const float *samples, int32_t n_samples, int32_t n_mels, float *out,
                        rp_error *err);

/* Gemma 4's, which has only the frames that end before the last sample. */
static inline int32_t rp_mel_gemma_frames(int32_t n_samples) {
    return (n_samples - 1) / RP_FRAME_SAMPLES;
}

/* Fills out[rp_mel_gemma_frames(n_samples)][n_mels]. */
rp_status rp_mel_gemma(const float *samples, int32_t n_samples, int32_t n_mels, float *out,
                       rp_error *err);

#endif

#include "media/mel.h"

#include <math.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/math.h"
#include "media/sound.h"
#include "media/spectrum.h"

enum { BATCH = RP_SPECTRUM_FRAMES };
_Static_assert(RP_WINDOW_FRAMES % BATCH == 0, "a window is whole batches");

/* Whisper: the power in Slaney's bands, as powers of ten that are cut off below the loudest. */

enum { WHISPER_SPAN = 400 }; /* samples under a frame's window */

static const double LN10 = 2.302585092994045684, LEAST_POWER = 1e-10;
static const float LEAST_LEVEL = -10, DYNAMIC_RANGE = 8; /* in powers of ten */

/* Slaney's scale is linear up to 1 kHz, which is 15 mels. Then each 27 mels are a factor of 6.4. */
static double slaney_edge(int32_t index, int32_t n_mels) {
    const double step = rp_math_log(6.4) / 27, top = 15 + rp_math_log(RP_SAMPLE_RATE / 2e3) / step;
    const double mel = top * index / (n_mels + 1);
    return mel < 15 ? mel * 1000 / 15 : 1000 * rp_math_exp((mel - 15) * step);
}

/* The window is mirrored at both its ends. */
static void load_whisper_frames(rp_spectrum *s, const float *samples, int32_t n_samples,
                                int32_t first) {
    for (int32_t frame = 0; frame < BATCH; frame++) {
        double *to = rp_spectrum_frame(s, frame);
        for (int32_t i = 0; i < WHISPER_SPAN; i++, to += RP_FFT_LANES) {
            int32_t at = (first + frame) * RP_FRAME_SAMPLES - WHISPER_SPAN / 2 + i;
            if (at < 0) at = -at;
            if (at >= RP_WINDOW_SAMPLES) at = 2 * (RP_WINDOW_SAMPLES - 1) - at;
            *to = at < n_samples ? samples[at] * (0.5 - 0.5 * s->cosine[i]) : 0;
        }
    }
}

static void find_whisper_levels(const rp_spectrum *s, int32_t n_mels, float *out) {
    for (int32_t mel = 0; mel < n_mels; mel++) {
        double sums[BATCH];
        rp_spectrum_sum_band(s, mel, sums);
        for (int32_t i = 0; i < BATCH; i++) {
            out[i * n_mels + mel] =
                sums[i] > LEAST_POWER ? (float)(rp_math_log(sums[i]) / LN10) : LEAST_LEVEL;
        }
    }
}

rp_status rp_mel_window(const float *samples, int32_t n_samples, int32_t n_mels, float *out,
                        rp_error *err) {
    rp_spectrum *s = rp_spectrum_create(RP_FFT_400, n_mels);
    if (!s) return rp_no_memory(err);
    for (int32_t mel = 0; mel < n_mels; mel++) {
        const double edges[] = {slaney_edge(mel, n_mels), slaney_edge(mel + 1, n_mels),
                                slaney_edge(mel + 2, n_mels)};
        rp_spectrum_shape_band(s, mel, edges, 2, edges[2] - edges[0]);
    }

    const int32_t n_heard =
        rp_smaller(RP_WINDOW_FRAMES, (n_samples + WHISPER_SPAN / 2) / RP_FRAME_SAMPLES + 1);
    size_t filled = 0;
    for (int32_t first = 0; first < n_heard; first += BATCH) {
        load_whisper_frames(s, samples, n_samples, first);
        rp_spectrum_find_power(s);
        find_whisper_levels(s, n_mels, out + filled);
        filled += BATCH * (size_t)n_mels;
    }
    rp_free(s);

    float least = LEAST_LEVEL;
    for (size_t i = 0; i < filled; i++) {
        if (out[i] - DYNAMIC_RANGE > least) least = out[i] - DYNAMIC_RANGE;
    }
    for (size_t i = 0; i < RP_WINDOW_FRAMES * (size_t)n_mels; i++) {
        out[i] = ((i < filled && out[i] > least ? out[i] : least) + 4) / 4;
    }
    return RP_OK;
}

/* Gemma 4: the magnitude in HTK's bands, as natural logarithms. */

enum { GEMMA_SPAN = 2 * RP_FRAME_SAMPLES };

static const double GEMMA_FLOOR = 1e-3;

/* HTK's scale is the logarithm of the frequency plus 700 Hz. */
static double htk_edge(int32_t index, int32_t n_mels) {
    const double top = rp_math_log(1 + RP_SAMPLE_RATE / 2.0 / 700);
    return 700 * (rp_math_exp(top * index / (n_mels + 1)) - 1);
}

/* Zeros come before the first sample, and fill each frame up to the transform's size. */
static void load_gemma_frames(rp_spectrum *s, const double *window, const float *samples,
                              int32_t n_samples, int32_t first) {
    for (int32_t frame = 0; frame < BATCH; frame++) {
        double *to = rp_spectrum_frame(s, frame);
        int32_t at = (first + frame) * RP_FRAME_SAMPLES - GEMMA_SPAN / 2;
        for (int32_t i = 0; i < RP_FFT_512; i++, at++, to += RP_FFT_LANES)
            *to = i < GEMMA_SPAN && at >= 0 && at < n_samples ? samples[at] * window[i] : 0;
    }
}

static void find_gemma_levels(rp_spectrum *s, int32_t n_frames, int32_t n_mels, float *out) {
    for (int32_t bin = 0; bin < RP_MAX_BINS; bin++) {
        for (int i = 0; i < BATCH; i++) s->bins[bin][i] = sqrt(s->bins[bin][i]);
    }
    for (int32_t mel = 0; mel < n_mels; mel++) {
        double sums[BATCH];
        rp_spectrum_sum_band(s, mel, sums);
        for (int32_t i = 0; i < n_frames; i++)
            out[i * n_mels + mel] = (float)rp_math_log(sums[i] + GEMMA_FLOOR);
    }
}

rp_status rp_mel_gemma(const float *samples, int32_t n_samples, int32_t n_mels, float *out,
                       rp_error *err) {
    rp_spectrum *s = rp_spectrum_create(RP_FFT_512, n_mels);
    if (!s) return rp_no_memory(err);
    for (int32_t mel = 0; mel < n_mels; mel++) {
        const double edges[] = {htk_edge(mel, n_mels), htk_edge(mel + 1, n_mels),
                                htk_edge(mel + 2, n_mels)};
        rp_spectrum_shape_band(s, mel, edges, 1, 1);
    }
    double window[GEMMA_SPAN];
    for (int i = 0; i < GEMMA_SPAN; i++) {
        double sine, cosine;
        rp_math_sincos_turns((double)i / GEMMA_SPAN, &sine, &cosine);
        window[i] = 0.5 - 0.5 * cosine;
    }

    const int32_t n_frames = rp_mel_gemma_frames(n_samples);
    for (int32_t first = 0; first < n_frames; first += BATCH) {
        load_gemma_frames(s, window, samples, n_samples, first);
        rp_spectrum_find_power(s);
        find_gemma_levels(s, rp_smaller(n_frames - first, BATCH), n_mels, out + first * n_mels);
    }
    rp_free(s);
    return RP_OK;
}

#include "media/mel.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/math.h"
#include "media/sound.h"

enum {
    SPAN = 400, /* samples under a frame's window */
    BINS = SPAN / 2 + 1,
    LANES = 4,         /* transforms that go side by side */
    BATCH = 2 * LANES, /* frames: each transform has one as its real part, one as its imaginary */
};
_Static_assert(RP_WINDOW_FRAMES % BATCH == 0, "a window is whole batches");

static const double LN10 = 2.302585092994045684, LEAST_POWER = 1e-10;
static const float LEAST_LEVEL = -10, DYNAMIC_RANGE = 8; /* in powers of ten */

typedef struct {
    double re[SPAN * LANES], im[SPAN * LANES];
} signals;

/* A triangle over the bins [first, end). */
typedef struct {
    int32_t first, end;
    double weights[BINS];
} band;

typedef struct {
    double cosine[SPAN], sine[SPAN];
    signals a, b;
    double power[BINS][BATCH];
    band bands[];
} workspace;

/* Slaney's scale is linear up to 1 kHz, which is 15 mels. Then each 27 mels are a factor of 6.4. */
static double band_edge(int32_t index, int32_t n_mels) {
    const double step = rp_math_log(6.4) / 27, top = 15 + rp_math_log(RP_SAMPLE_RATE / 2e3) / step;
    const double mel = top * index / (n_mels + 1);
    return mel < 15 ? mel * 1000 / 15 : 1000 * rp_math_exp((mel - 15) * step);
}

static void shape_band(int32_t index, int32_t n_mels, band *out) {
    const double low = band_edge(index, n_mels), peak = band_edge(index + 1, n_mels);
    const double high = band_edge(index + 2, n_mels);
    for (int32_t bin = 0; bin < BINS; bin++) {
        const double hertz = (double)bin * RP_SAMPLE_RATE / SPAN;
        if (hertz <= low || hertz >= high) continue;
        const double height =
            hertz < peak ? (hertz - low) / (peak - low) : (high - hertz) / (high - peak);
        out->weights[bin] = height * 2 / (high - low);
        if (out->end == 0) out->first = bin;
        out->end = bin + 1;
    }
}

/* The window is mirrored at both its ends. */
static void load_frames(workspace *w, const float *samples, int32_t n_samples, int32_t first) {
    for (int32_t frame = 0; frame < BATCH; frame++) {
        double *to = (frame < LANES ? w->a.re : w->a.im) + frame % LANES;
        for (int32_t i = 0; i < SPAN; i++, to += LANES) {
            int32_t at = (first + frame) * RP_FRAME_SAMPLES - SPAN / 2 + i;
            if (at < 0) at = -at;
            if (at >= RP_WINDOW_SAMPLES) at = 2 * (RP_WINDOW_SAMPLES - 1) - at;
            *to = at < n_samples ? samples[at] * (0.5 - 0.5 * w->cosine[i]) : 0;
        }
    }
}

/* One pass of Stockham's FFT: interleaved transforms of `length` points become ones that are
 * `radix` times as long. */
static inline void combine(const workspace *w, const signals *restrict from, signals *restrict to,
                           size_t length, size_t radix) {
    const size_t stride = SPAN / (length * radix), run = stride * LANES;
    for (size_t bin = 0; bin < length * radix; bin++) {
        const size_t source = bin % length * radix * run;
        double *re = to->re + bin * run, *im = to->im + bin * run;
        memcpy(re, from->re + source, run * sizeof *re);
        memcpy(im, from->im + source, run * sizeof *im);
        for (size_t r = 1; r < radix; r++) {
            const size_t turn = r * bin * stride % SPAN;
            const double c = w->cosine[turn], s = w->sine[turn];
            const double *x = from->re + source + r * run, *y = from->im + source + r * run;
            for (size_t k = 0; k < run; k++) {
                re[k] += x[k] * c + y[k] * s;
                im[k] += y[k] * c - x[k] * s;
            }
        }
    }
}

static void find_power(workspace *w) {
    combine(w, &w->a, &w->b, 1, 5);
    combine(w, &w->b, &w->a, 5, 5);
    combine(w, &w->a, &w->b, 25, 4);
    combine(w, &w->b, &w->a, 100, 4);
    /* The real part's spectrum is the half that is symmetric, and the imaginary part's the rest. */
    const double *re = w->a.re, *im = w->a.im;
    for (size_t bin = 0; bin < BINS; bin++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const size_t i = bin * LANES + lane, j = (SPAN - bin) % SPAN * LANES + lane;
            const double a = re[i] + re[j], b = im[i] - im[j], c = im[i] + im[j], d = re[i] - re[j];
            w->power[bin][lane] = (a * a + b * b) / 4;
            w->power[bin][LANES + lane] = (c * c + d * d) / 4;
        }
    }
}

static void find_levels(const workspace *w, int32_t n_mels, float *out) {
    for (int32_t mel = 0; mel < n_mels; mel++) {
        const band *b = &w->bands[mel];
        double sums[BATCH] = {0};
        for (int32_t bin = b->first; bin < b->end; bin++) {
            for (int i = 0; i < BATCH; i++) sums[i] += b->weights[bin] * w->power[bin][i];
        }
        for (int32_t i = 0; i < BATCH; i++) {
            out[i * n_mels + mel] =
                sums[i] > LEAST_POWER ? (float)(rp_math_log(sums[i]) / LN10) : LEAST_LEVEL;
        }
    }
}

rp_status rp_mel_window(const float *samples, int32_t n_samples, int32_t n_mels, float *out,
                        rp_error *err) {
    workspace *w = rp_alloc(1, sizeof *w + (size_t)n_mels * sizeof(band));
    if (!w) return rp_no_memory(err);
    for (int i = 0; i < SPAN; i++) {
        rp_math_sincos_turns((double)i / SPAN, &w->sine[i], &w->cosine[i]);
    }
    for (int32_t mel = 0; mel < n_mels; mel++) shape_band(mel, n_mels, &w->bands[mel]);

    const int32_t n_heard =
        rp_smaller(RP_WINDOW_FRAMES, (n_samples + SPAN / 2) / RP_FRAME_SAMPLES + 1);
    size_t filled = 0;
    for (int32_t first = 0; first < n_heard; first += BATCH) {
        load_frames(w, samples, n_samples, first);
        find_power(w);
        find_levels(w, n_mels, out + filled);
        filled += BATCH * (size_t)n_mels;
    }
    rp_free(w);

    float least = LEAST_LEVEL;
    for (size_t i = 0; i < filled; i++) {
        if (out[i] - DYNAMIC_RANGE > least) least = out[i] - DYNAMIC_RANGE;
    }
    for (size_t i = 0; i < RP_WINDOW_FRAMES * (size_t)n_mels; i++) {
        out[i] = ((i < filled && out[i] > least ? out[i] : least) + 4) / 4;
    }
    return RP_OK;
}

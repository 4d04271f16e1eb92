#include "media/spectrum.h"

#include <string.h>

#include "base/alloc.h"
#include "base/math.h"
#include "media/sound.h"

enum { LANES = RP_FFT_LANES };

rp_spectrum *rp_spectrum_create(rp_fft_size size, int32_t n_bands) {
    rp_spectrum *s = rp_alloc(1, sizeof *s + (size_t)n_bands * sizeof(rp_band));
    if (!s) return NULL;
    s->size = size;
    for (int i = 0; i < (int)size; i++)
        rp_math_sincos_turns((double)i / size, &s->sine[i], &s->cosine[i]);
    return s;
}

void rp_spectrum_shape_band(rp_spectrum *s, int32_t band, const double edges[3], double gain,
                            double divisor) {
    const double low = edges[0], peak = edges[1], high = edges[2];
    rp_band *out = &s->bands[band];
    for (int32_t bin = 0; bin <= (int32_t)s->size / 2; bin++) {
        const double hertz = (double)bin * RP_SAMPLE_RATE / s->size;
        if (hertz <= low || hertz >= high) continue;
        const double height =
            hertz < peak ? (hertz - low) / (peak - low) : (high - hertz) / (high - peak);
        out->weights[bin] = height * gain / divisor;
        if (out->end == 0) out->first = bin;
        out->end = bin + 1;
    }
}

/* One pass of Stockham's FFT: interleaved transforms of `length` points become ones that are
 * `radix` times as long. */
static inline void combine(const rp_spectrum *s, size_t size, const rp_signals *restrict from,
                           rp_signals *restrict to, size_t length, size_t radix) {
    const size_t stride = size / (length * radix), run = stride * LANES;
    for (size_t bin = 0; bin < length * radix; bin++) {
        const size_t source = bin % length * radix * run;
        double *re = to->re + bin * run, *im = to->im + bin * run;
        memcpy(re, from->re + source, run * sizeof *re);
        memcpy(im, from->im + source, run * sizeof *im);
        for (size_t r = 1; r < radix; r++) {
            const size_t turn = r * bin * stride % size;
            const double cosine = s->cosine[turn], sine = s->sine[turn];
            const double *x = from->re + source + r * run, *y = from->im + source + r * run;
            for (size_t k = 0; k < run; k++) {
                re[k] += x[k] * cosine + y[k] * sine;
                im[k] += y[k] * cosine - x[k] * sine;
            }
        }
    }
}

void rp_spectrum_find_power(rp_spectrum *s) {
    if (s->size == RP_FFT_400) {
        combine(s, RP_FFT_400, &s->a, &s->b, 1, 5);
        combine(s, RP_FFT_400, &s->b, &s->a, 5, 5);
        combine(s, RP_FFT_400, &s->a, &s->b, 25, 4);
        combine(s, RP_FFT_400, &s->b, &s->a, 100, 4);
    } else {
        combine(s, RP_FFT_512, &s->a, &s->b, 1, 8);
        combine(s, RP_FFT_512, &s->b, &s->a, 8, 4);
        combine(s, RP_FFT_512, &s->a, &s->b, 32, 4);
        combine(s, RP_FFT_512, &s->b, &s->a, 128, 4);
    }
    /* The real part's spectrum is the half that is symmetric, and the imaginary part's the rest. */
    const double *re = s->a.re, *im = s->a.im;
    const size_t size = s->size;
    for (size_t bin = 0; bin <= size / 2; bin++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const size_t i = bin * LANES + lane, j = (bin ? size - bin : 0) * LANES + lane;
            const double a = re[i] + re[j], b = im[i] - im[j], c = im[i] + im[j], d = re[i] - re[j];
            s->bins[bin][lane] = (a * a + b * b) / 4;
            s->bins[bin][LANES + lane] = (c * c + d * d) / 4;
        }
    }
}

void rp_spectrum_sum_band(const rp_spectrum *s, int32_t band, double sums[RP_SPECTRUM_FRAMES]) {
    const rp_band *b = &s->bands[band];
    double own[RP_SPECTRUM_FRAMES] = {0};
    for (int32_t bin = b->first; bin < b->end; bin++) {
        for (int i = 0; i < RP_SPECTRUM_FRAMES; i++) own[i] += b->weights[bin] * s->bins[bin][i];
    }
    memcpy(sums, own, sizeof own);
}

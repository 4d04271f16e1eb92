/* media/spectrum.h: the spectra of a few frames of sound at a time, and their sums over triangular
 * bands. All is in doubles and has one fixed order, so the bits are the same everywhere. */
#ifndef RP_MEDIA_SPECTRUM_H
#define RP_MEDIA_SPECTRUM_H

#include <stddef.h>
#include <stdint.h>

/* The sizes that a transform may have. */
typedef enum { RP_FFT_400 = 400, RP_FFT_512 = 512 } rp_fft_size;

enum {
    RP_FFT_LANES = 4, /* transforms that go side by side */
    /* Each transform has one frame as its real part, and one as its imaginary part. */
    RP_SPECTRUM_FRAMES = 2 * RP_FFT_LANES,
    RP_MAX_BINS = RP_FFT_512 / 2 + 1,
};

typedef struct {
    double re[RP_FFT_512 * RP_FFT_LANES], im[RP_FFT_512 * RP_FFT_LANES];
} rp_signals;

/* A triangle over the bins [first, end). */
typedef struct {
    int32_t first, end;
    double weights[RP_MAX_BINS];
} rp_band;

typedef struct {
    rp_fft_size size;
    double cosine[RP_FFT_512], sine[RP_FFT_512];
    rp_signals a, b;
    double bins[RP_MAX_BINS][RP_SPECTRUM_FRAMES];
    rp_band bands[];
} rp_spectrum;

/* Its bands are empty. The caller frees it. NULL if memory runs out. */
rp_spectrum *rp_spectrum_create(rp_fft_size size, int32_t n_bands);

/* `edges` are the band's lowest frequency, its peak and its highest, in hertz. Its weight at the
 * peak is gain / divisor. */
void rp_spectrum_shape_band(rp_spectrum *spectrum, int32_t band, const double edges[3], double gain,
                            double divisor);

/* Where the caller puts a frame's `size` values, RP_FFT_LANES apart. */
static inline double *rp_spectrum_frame(rp_spectrum *spectrum, int32_t frame) {
    return (frame < RP_FFT_LANES ? spectrum->a.re : spectrum->a.im) + frame % RP_FFT_LANES;
}

/* Fills `bins` with the frames' power, and overwrites the frames. */
void rp_spectrum_find_power(rp_spectrum *spectrum);

/* Each frame's weighted sum of `bins` in one band. */
void rp_spectrum_sum_band(const rp_spectrum *spectrum, int32_t band,
                          double sums[RP_SPECTRUM_FRAMES]);

#endif

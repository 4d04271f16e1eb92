#include "kernel/fit.h"

#include "kernel/exp2.h"

/* Sums are kept in lanes, which fixes their order and lets the compiler use vectors. */
enum { N = RP_CHUNK, LANES = 8 };

typedef struct {
    float step, minimum;
    float gain; /* how much of the weights' variance it explains */
} grid;

static float fold(const float lanes[LANES]) {
    return ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) +
           ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
}

static void nearest_codes(const float *restrict x, grid g, float last_code, float *restrict codes) {
    const float inverse = g.step > RP_LEAST_PEAK ? 1 / g.step : 0;
    for (int i = 0; i < N; i++) {
        const float code = rp_max((x[i] - g.minimum) * inverse, 0);
        codes[i] = code < last_code ? code : last_code;
    }
    for (int i = 0; i < N; i++) codes[i] = (codes[i] + RP_ROUNDER) - RP_ROUNDER;
}

/* The least-squares grid for the codes that `start` gives. The mean of x is zero. */
static grid refit(const float *x, grid start, float last_code) {
    float codes[N], sums[LANES] = {0}, squares[LANES] = {0}, products[LANES] = {0};
    nearest_codes(x, start, last_code, codes);
    for (int i = 0; i < N; i += LANES) {
        for (int j = 0; j < LANES; j++) {
            sums[j] += codes[i + j];
            squares[j] += codes[i + j] * codes[i + j];
            products[j] += codes[i + j] * x[i + j];
        }
    }
    const float mean = fold(sums) / N, variance = fold(squares) - mean * mean * N;
    if (!(variance > 0)) return (grid){0, 0, 0};
    const float covariance = fold(products), step = covariance / variance;
    return (grid){step, -step * mean, step * covariance};
}

/* The error has many local minima, so the search starts from grids whose ends lie a little inside
 * or outside the extremes. */
static grid search(const float *x, float last_code) {
    static const float insets[] = {0, 0.35F, -0.25F, 0.7F}; /* in steps */
    float low = 0, high = 0;
    for (int i = 0; i < N; i++) {
        low = x[i] < low ? x[i] : low;
        high = rp_max(x[i], high);
    }
    grid best = {0, 0, 0};
    for (int below = 0; below < 4; below++) {
        for (int above = 0; above < 4; above++) {
            const float step = (high - low) / (last_code + insets[below] + insets[above]);
            const grid found = refit(x, (grid){step, low + insets[below] * step, 0}, last_code);
            if (found.gain > best.gain) best = found;
        }
    }
    return refit(x, best, last_code);
}

static grid fit_chunk(const float *weights, float last_code) {
    float x[N], sums[LANES] = {0};
    for (int i = 0; i < N; i++) sums[i % LANES] += weights[i];
    const float mean = fold(sums) / N;
    for (int i = 0; i < N; i++) x[i] = weights[i] - mean;
    const grid found = search(x, last_code);
    return (grid){found.step, found.minimum + mean, 0};
}

void rp_fit_block(rp_coding coding, int32_t length, const float *weights, float factor,
                  rp_unpacked *out) {
    const float last_code = (float)rp_last_code(&rp_codings[coding]);
    for (int at = 0; at < length; at += N) {
        const grid found = fit_chunk(weights + at, last_code);
        float codes[N];
        nearest_codes(weights + at, found, last_code, codes);
        for (int i = 0; i < N; i++) out->codes[at + i] = (int8_t)codes[i];
        for (int i = at / RP_SCALE_RUN; i < (at + N) / RP_SCALE_RUN; i++) {
            out->steps[i] = found.step * factor;
            out->minimums[i] = found.minimum * factor;
        }
    }
}

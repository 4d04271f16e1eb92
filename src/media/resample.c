#include "media/resample.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/math.h"

enum {
    REACH = 80,        /* of the filter to either side, in samples of the lower rate */
    MAX_PHASES = 1024, /* for each such sample; an instant between two phases is interpolated */
    LANES = 16,        /* partial sums, which a compiler may keep in vectors but not reorder */
};
static const double CUTOFF = 0.955, KAISER_BETA = 11, PI = 3.14159265358979323846;

struct rp_resampler {
    int32_t up, down; /* `down` samples become `up` */
    int32_t n_taps, n_phases;
    float *filter;      /* [n_phases + 1][n_taps]; NULL for equal rates */
    rp_samples pending; /* from the first tap of the next output */
    int32_t offset;     /* of that output after the tap at n_taps / 2 - 1, in 1/up of a sample */
};

static double bessel_i0(double x) {
    double sum = 1, term = 1;
    for (int k = 1; k <= 24; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* At `t` samples of the lower rate from the centre, up to a constant factor. */
static double windowed_sinc(double t) {
    if (fabs(t) >= REACH) return 0;
    double sine, cosine;
    rp_math_sincos_turns(CUTOFF * t / 2, &sine, &cosine);
    const double window = bessel_i0(KAISER_BETA * sqrt(1 - (t / REACH) * (t / REACH)));
    return window * (t == 0 ? CUTOFF : sine / (PI * t));
}

static bool design(rp_resampler *r) {
    const double scale = (double)rp_smaller(r->up, r->down) / r->down;
    r->n_taps = (int32_t)ceil(2 * REACH / scale / LANES) * LANES;
    r->n_phases = rp_smaller(r->up, (int32_t)ceil(MAX_PHASES * scale));
    r->filter = rp_alloc((size_t)(r->n_phases + 1) * (size_t)r->n_taps, sizeof(float));
    if (!r->filter) return false;
    const double gain = scale / bessel_i0(KAISER_BETA);
    const int32_t centre = r->n_taps / 2 - 1;
    float *weight = r->filter;
    for (int32_t phase = 0; phase <= r->n_phases; phase++) {
        for (int32_t tap = 0; tap < r->n_taps; tap++) {
            const double distance = tap - centre - (double)phase / r->n_phases;
            *weight++ = (float)(gain * windowed_sinc(distance * scale));
        }
    }
    return true;
}

/* NULL stands for silence. */
static bool append(rp_samples *to, const float *samples, size_t count) {
    if (count == 0) return true;
    if (!rp_grow(&to->values, &to->capacity, to->count + count, sizeof(float))) return false;
    if (samples)
        memcpy(to->values + to->count, samples, count * sizeof(float));
    else
        memset(to->values + to->count, 0, count * sizeof(float));
    to->count += count;
    return true;
}

rp_resampler *rp_resampler_create(int32_t from_rate, int32_t to_rate) {
    rp_resampler *r = rp_alloc(1, sizeof *r);
    if (!r || from_rate == to_rate) return r;
    int32_t divisor = from_rate;
    for (int32_t rest = to_rate; rest;) {
        const int32_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    r->up = to_rate / divisor;
    r->down = from_rate / divisor;
    if (!design(r) || !append(&r->pending, NULL, (size_t)(r->n_taps / 2 - 1))) {
        rp_resampler_free(&r);
    }
    return r;
}

void rp_resampler_free(rp_resampler **resampler) {
    if (!*resampler) return;
    rp_free((*resampler)->filter);
    rp_free((*resampler)->pending.values);
    rp_free(*resampler);
    *resampler = NULL;
}

static float dot(const float *a, const float *b, size_t count) {
    float sums[LANES] = {0};
    for (const float *end = a + count; a < end; a += LANES, b += LANES) {
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[lane] * b[lane];
    }
    float total = 0;
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    return total;
}

static bool drain(rp_resampler *r, rp_samples *out) {
    const size_t n_taps = (size_t)r->n_taps;
    const size_t most = r->pending.count * (size_t)r->up / (size_t)r->down + 1;
    if (!rp_grow(&out->values, &out->capacity, out->count + most, sizeof(float))) return false;
    size_t first = 0;
    while (first + n_taps <= r->pending.count) {
        const float *taps = r->pending.values + first;
        const int32_t place = r->offset * r->n_phases, between = place % r->up;
        const float *weights = r->filter + (size_t)(place / r->up) * n_taps;
        float value = dot(taps, weights, n_taps);
        if (between) {
            value += (dot(taps, weights + n_taps, n_taps) - value) * (float)between / (float)r->up;
        }
        out->values[out->count++] = value;
        first += (size_t)((r->offset + r->down) / r->up);
        r->offset = (r->offset + r->down) % r->up;
    }
    r->pending.count -= first;
    memmove(r->pending.values, r->pending.values + first, r->pending.count * sizeof(float));
    return true;
}

bool rp_resampler_feed(rp_resampler *resampler, const float *samples, size_t count,
                       rp_samples *out) {
    if (!resampler->filter) return append(out, samples, count);
    return append(&resampler->pending, samples, count) && drain(resampler, out);
}

bool rp_resampler_finish(rp_resampler *resampler, rp_samples *out) {
    return rp_resampler_feed(resampler, NULL, (size_t)(resampler->n_taps / 2), out);
}

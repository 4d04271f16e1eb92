/* media/resample.h: a stream of samples from one rate to another, with the same bits everywhere and
 * however the stream is cut.
 *
 * The filter is a windowed sinc with no delay. It is flat up to 91% of the lower rate's Nyquist
 * frequency, and takes over 100 dB off all that lies beyond that frequency. */
#ifndef RP_MEDIA_RESAMPLE_H
#define RP_MEDIA_RESAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. The owner frees `values`. */
typedef struct {
    float *values;
    size_t count, capacity;
} rp_samples;

typedef struct rp_resampler rp_resampler;

/* Equal rates leave the samples as they are. NULL if memory runs out. */
rp_resampler *rp_resampler_create(int32_t from_rate, int32_t to_rate);
void rp_resampler_free(rp_resampler **resampler);

/* Both append to *out what can be computed by then, and return false if memory runs out. In all
 * there is one sample for each instant of the new rate that falls within the input. */
bool rp_resampler_feed(rp_resampler *resampler, const float *samples, size_t count,
                       rp_samples *out);
bool rp_resampler_finish(rp_resampler *resampler, rp_samples *out);

#endif

/* kernel/ref/recur.h: the definition of a recurrent layer's kernels. */
#ifndef RP_KERNEL_REF_RECUR_H
#define RP_KERNEL_REF_RECUR_H

#include "kernel/ref/rows.h"

static void convolve(const rp_convolution *c) {
    for (int r = 0; r < c->n_rows; r++) {
        float *row = c->rows + r * c->stride;
        for (int i = 0; i < c->n_channels; i++) {
            float sum = c->bias ? c->bias[i] : 0;
            for (int t = 0; t < c->n_taps; t++)
                sum = fmaf(c->taps[t * c->tap_stride + i], row[t * c->stride + i], sum);
            row[i] = c->has_silu ? activate(false, sum) : sum;
        }
    }
}

static float softplus(float x) {
    const float small = rp_exp2(fabsf(x) * -RP_LOG2_E, &rp_exp2_fine), z = small / (2 + small);
    return fmaf(z, rp_evaluate(&rp_log_series, z * z), rp_max(x, 0));
}

static void find_decays(float *steps, int n, float bias, float rate, float *decays) {
    for (int i = 0; i < n; i++) {
        steps[i] = softplus(steps[i] + bias);
        const float halvings = rp_max(steps[i] * rate * -RP_LOG2_E, 0);
        decays[i] = halvings < RP_MOST_HALVINGS ? rp_exp2(-halvings, &rp_exp2_fine) : 0;
    }
}

static void scan_column(bool is_delta, const rp_scan *s, const rp_scan_strip *strip, int column) {
    const float *from = strip->from + column;
    float *to = strip->to + column;
    for (int r = 0; r < s->n_rows; r++, from = to) {
        const float *query = s->queries + r * s->stride, *key = s->keys + r * s->stride;
        float *place = strip->values + r * s->stride + column;
        const float value = *place, decay = strip->decays[r];
        float recalled = 0, output = 0;
        for (int i = 0; is_delta && i < s->key_size; i++)
            recalled = fmaf(from[i * RP_STRIP], key[i], recalled);
        const float change = strip->steps[r] * (is_delta ? value - decay * recalled : value);
        for (int i = 0; i < s->key_size; i++) {
            to[i * RP_STRIP] = fmaf(key[i], change, decay * from[i * RP_STRIP]);
            output = fmaf(to[i * RP_STRIP], query[i], output);
        }
        *place = is_delta ? output : fmaf(strip->skip, value, output);
    }
}

static void scan(bool is_delta, const rp_scan *s) {
    for (int i = 0; i < s->n_strips * RP_STRIP; i++)
        scan_column(is_delta, s, &s->strips[i / RP_STRIP], i % RP_STRIP);
}

static void scan_delta(const rp_scan *s) {
    scan(true, s);
}

static void scan_mamba(const rp_scan *s) {
    scan(false, s);
}

#endif

/* kernel/vector/recur.h: a recurrent layer's kernels. Lanes lie across channels or columns.
 *
 * A few strips of the state stay in the first cache level while all the rows go through them. Each
 * row is one pass, which also finds what DeltaNet's new state recalls for the next row's key. */
#ifndef RP_KERNEL_VECTOR_RECUR_H
#define RP_KERNEL_VECTOR_RECUR_H

#include "kernel/vector/product.h"
#include "kernel/vector/rows.h"

/* The registers of columns in one pass. Each has two chains of multiply-adds in DeltaNet and one in
 * Mamba-2, and it takes four chains to hide their latency. */
enum { DELTA_REGISTERS = 2, MAMBA_REGISTERS = 4, SCAN_REGISTERS = 4 };

INLINE void convolve_rows(const int n_taps, const rp_convolution *convolution) {
    const rp_convolution c = *convolution;
    for (float *row = c.rows; row < c.rows + c.n_rows * c.stride; row += c.stride) {
        for (int i = 0; i < c.n_channels; i += WIDTH) {
            vf sum = c.bias ? vf_load(c.bias + i) : vf_set(0);
            for (int t = 0; t < n_taps; t++) {
                sum = vf_fma(vf_load(c.taps + t * c.tap_stride + i),
                             vf_load(row + t * c.stride + i), sum);
            }
            if (c.has_silu) sum = activate(false, sum);
            vf_store(row + i, sum);
        }
    }
}

static void convolve(const rp_convolution *c) {
    if (c->n_taps == 4) {
        convolve_rows(4, c);
    } else {
        convolve_rows(c->n_taps, c);
    }
}

INLINE vf softplus(vf x) {
    const vf small = vf_exp2(vf_abs(x) * vf_set(-RP_LOG2_E), &rp_exp2_fine);
    const vf z = small / (vf_set(2) + small);
    return vf_fma(z, vf_evaluate(&rp_log_series, z * z), vf_max(x, vf_set(0)));
}

static void find_decays(float *steps, int n, float bias, float rate, float *decays) {
    for (int i = 0; i < n; i += WIDTH) {
        const vf step = softplus(vf_load(steps + i) + vf_set(bias));
        const vf halvings = vf_max(step * vf_set(rate) * vf_set(-RP_LOG2_E), vf_set(0));
        vf_store(steps + i, step);
        vf_store(decays + i, vf_zero_unless_greater(vf_set(RP_MOST_HALVINGS), halvings,
                                                    vf_exp2(-halvings, &rp_exp2_fine)));
    }
}

/* For each register of columns. */
typedef struct {
    const rp_scan_strip *strips;
    const float *from[SCAN_REGISTERS];
    float *to[SCAN_REGISTERS];
    vf recalled[SCAN_REGISTERS];
} scan_pass;

/* The last row prefetches the strips that follow in memory, which are most often the next ones. */
INLINE void scan_row(const bool is_delta, const int C, const bool is_last, const rp_scan *s, int r,
                     scan_pass *p) {
    const size_t at = r * s->stride, n = (size_t)s->key_size;
    const float *query = s->queries + at, *key = s->keys + at;
    const float *next_key = is_last ? key : key + s->stride;
    float *places[SCAN_REGISTERS];
    vf decays[SCAN_REGISTERS], changes[SCAN_REGISTERS], outputs[SCAN_REGISTERS];
    UNROLL (c, C) {
        const rp_scan_strip *strip = &p->strips[c / STRIP_REGISTERS];
        places[c] = strip->values + at + c % STRIP_REGISTERS * WIDTH;
        decays[c] = vf_set(strip->decays[r]);
        vf value = vf_load(places[c]);
        if (is_delta) value -= decays[c] * p->recalled[c];
        changes[c] = vf_set(strip->steps[r]) * value;
        outputs[c] = p->recalled[c] = vf_set(0);
    }
    for (size_t i = 0; i < n; i++) {
        /* Strips lie a multiple of 4 KiB apart, so a load would wait for another strip's store. */
        vf state[SCAN_REGISTERS];
        UNROLL (c, C) state[c] = vf_load(p->from[c] + i * RP_STRIP);
        const vf k = vf_set(key[i]), q = vf_set(query[i]), next = vf_set(next_key[i]);
        UNROLL (c, C) {
            state[c] = vf_fma(k, changes[c], decays[c] * state[c]);
            vf_store(p->to[c] + i * RP_STRIP, state[c]);
            outputs[c] = vf_fma(state[c], q, outputs[c]);
            if (is_delta && !is_last) p->recalled[c] = vf_fma(state[c], next, p->recalled[c]);
            if (is_last && c % STRIP_REGISTERS == 0) {
                const size_t ahead = (C * n * WIDTH + i * RP_STRIP) * sizeof(float);
                /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array */
                __builtin_prefetch((const void *)((uintptr_t)p->from[c] + ahead));
            }
        }
    }
    UNROLL (c, C) {
        const vf skip = vf_set(p->strips[c / STRIP_REGISTERS].skip);
        if (!is_delta) outputs[c] = vf_fma(skip, vf_load(places[c]), outputs[c]);
        vf_store(places[c], outputs[c]);
        p->from[c] = p->to[c];
    }
}

INLINE void scan_strips(const bool is_delta, const int C, const rp_scan *s, int first) {
    scan_pass p = {.strips = s->strips + first};
    UNROLL (c, C) {
        p.from[c] = p.strips[c / STRIP_REGISTERS].from + c % STRIP_REGISTERS * WIDTH;
        p.to[c] = p.strips[c / STRIP_REGISTERS].to + c % STRIP_REGISTERS * WIDTH;
    }
    for (int i = 0; is_delta && i < s->key_size; i++) {
        const vf k = vf_set(s->keys[i]);
        UNROLL (c, C) p.recalled[c] = vf_fma(vf_load(p.from[c] + i * RP_STRIP), k, p.recalled[c]);
    }
    for (int r = 0; r < s->n_rows - 1; r++) scan_row(is_delta, C, false, s, r, &p);
    scan_row(is_delta, C, true, s, s->n_rows - 1, &p);
}

INLINE void scan(const bool is_delta, const int C, const rp_scan *s) {
    const int together = C / STRIP_REGISTERS;
    int first = 0;
    for (; first + together <= s->n_strips; first += together) scan_strips(is_delta, C, s, first);
    for (; together > 1 && first < s->n_strips; first++)
        scan_strips(is_delta, STRIP_REGISTERS, s, first);
}

static void scan_delta(const rp_scan *s) {
    scan(true, DELTA_REGISTERS, s);
}

static void scan_mamba(const rp_scan *s) {
    scan(false, MAMBA_REGISTERS, s);
}

#endif

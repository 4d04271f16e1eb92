/* kernel/recur.h: the operands of a recurrent layer's convolution and scan. */
#ifndef RP_KERNEL_RECUR_H
#define RP_KERNEL_RECUR_H

#include <stdbool.h>
#include <stddef.h>

enum { RP_MAX_TAPS = 8, RP_MAX_SCAN_KEYS = 256 /* the largest key_size */ };

/* A causal convolution of each channel, in place. There are n_taps - 1 + n_rows rows of inputs, and
 * row r becomes the result for rows r to r + n_taps - 1. Each result is a chain of fused
 * multiply-adds, from the bias through the taps in order. */
typedef struct {
    float *rows;
    size_t stride; /* in floats, as is tap_stride */
    int n_rows;
    int n_channels;    /* a multiple of RP_STRIP */
    const float *taps; /* a row for each */
    size_t tap_stride;
    int n_taps;
    const float *bias; /* or NULL */
    bool has_silu;
} rp_convolution;

/* RP_STRIP columns of one head's matrix S. No column depends on another. */
typedef struct {
    const float *from;           /* [key_size][RP_STRIP] */
    float *to;                   /* may be `from` */
    float *values;               /* in the first row; each row's outputs replace its values */
    const float *decays, *steps; /* for each row; DeltaNet's step is its beta */
    float skip;                  /* Mamba-2's D */
} rp_scan_strip;

/* Takes some strips that have the same queries and keys through at least one row. For each row:
 *
 *   DeltaNet    change = step * (value - decay * (S . key))
 *   Mamba-2     change = step * value
 *   both        S = key * change + decay * S, and then output = S . query
 *   Mamba-2     output = skip * value + output
 *
 * Each dot product is one chain of fused multiply-adds, from zero down a column. */
typedef struct {
    const rp_scan_strip *strips;
    int n_strips;
    const float *queries, *keys; /* in the first row */
    size_t stride;               /* in floats, of those and of the values */
    int n_rows, key_size;
} rp_scan;

#endif

/* backend/recurrence.h: recurrent layers, and where their state lies in pages.
 *
 * A row of a layer's input has three parts:
 *
 *                   channels                 gates        the rest
 *   DeltaNet        queries, keys, values    z            for each head a, then for each head b
 *   Mamba-2         C, B, x                  z            for each head dt
 *   short conv.     B                        C            x
 *
 * The channels go through a causal convolution, each by itself. The short convolution's result is
 * C * convolution(B * x), and that is all. The other two apply SiLU, and then scan: each head has a
 * matrix S of key_size rows and value_size columns, which each token changes in turn. Mamba-2's C,
 * B and x are called queries, keys and values here. docs/arithmetic.md has the order of operations.
 *
 * A sequence's state is one array of floats, which is cut into pages:
 *
 *   matrices    [layer][strip][key_size][RP_STRIP]    strips count through all heads' columns
 *   history     [layer][n_taps - 1][channel]          the convolution's inputs, oldest first
 *   then the last inputs of each RP_OP_CONVOLVE (convolution.h)
 *
 * Each page holds a whole number of strips. The bytes of a page that the state leaves are zero. */
#ifndef RP_BACKEND_RECURRENCE_H
#define RP_BACKEND_RECURRENCE_H

#include "base/error.h"
#include "kernel/kernel.h"

#define RP_L2_EPSILON 1e-6F /* in the norms of DeltaNet's queries and keys */

typedef enum { RP_DELTA_NET, RP_MAMBA2, RP_SHORT_CONVOLUTION } rp_recurrence_kind;

/* What all of a program's recurrent layers have in common. The short convolution has one head as
 * wide as its output, and only the taps besides; its other sizes are 0. */
typedef struct {
    rp_recurrence_kind kind;
    int32_t n_taps;      /* from 2 to RP_MAX_TAPS */
    int32_t n_heads;     /* of values. Head h takes key head h / (n_heads / n_key_heads) */
    int32_t n_key_heads; /* Mamba-2's groups */
    int32_t value_size;  /* a multiple of RP_STRIP */
    int32_t key_size;    /* a multiple of RP_STRIP, up to RP_MAX_SCAN_KEYS */
    /* The output goes through an RMS norm in groups of this many values, a multiple of RP_STRIP.
     * DeltaNet's gate comes after the norm, and Mamba-2's before it. */
    int32_t norm_size;
    float norm_epsilon;
    rp_output_gate gate;
} rp_recurrence_shape;

/* Refuses sizes that are not as said above. rp_device_load calls it. */
rp_status rp_recurrence_check(const rp_recurrence_shape *shape, rp_error *err);

/* One layer's weights. The short convolution has only the first two. */
typedef struct {
    const float *taps;      /* [n_taps][channel]; the last tap takes the token's own input */
    const float *bias;      /* of the convolution, for each channel; or NULL */
    const float *step_bias; /* for each head: dt_bias */
    const float *rates;     /* for each head: -exp(A_log) */
    const float *skips;     /* for each head: Mamba-2's D */
    const float *gain;      /* of the norm: norm_size values in DeltaNet, all of them in Mamba-2 */
} rp_recurrent_layer;

static inline int32_t rp_recurrence_output_width(const rp_recurrence_shape *shape) {
    return shape->n_heads * shape->value_size;
}

/* Of all the queries, or of all the keys. */
static inline int32_t rp_recurrence_key_width(const rp_recurrence_shape *shape) {
    return shape->n_key_heads * shape->key_size;
}

/* This is also the column of the gates. */
static inline int32_t rp_recurrence_channels(const rp_recurrence_shape *shape) {
    return 2 * rp_recurrence_key_width(shape) + rp_recurrence_output_width(shape);
}

static inline int32_t rp_recurrence_rest_column(const rp_recurrence_shape *shape) {
    return rp_recurrence_channels(shape) + rp_recurrence_output_width(shape);
}

static inline int32_t rp_recurrence_input_width(const rp_recurrence_shape *shape) {
    const int32_t rest = shape->kind == RP_DELTA_NET ? 2 * shape->n_heads
                         : shape->kind == RP_MAMBA2  ? shape->n_heads
                                                     : shape->value_size;
    return rp_recurrence_rest_column(shape) + rest;
}

/* For one row in one layer. */
static inline uint64_t rp_recurrence_multiply_adds(const rp_recurrence_shape *shape) {
    const uint64_t n_cells = (uint64_t)shape->key_size * rp_recurrence_output_width(shape);
    return (shape->kind == RP_DELTA_NET ? 4 : 3) * n_cells +
           (uint64_t)shape->n_taps * rp_recurrence_channels(shape);
}

/* All in floats. Float `at` of a state is float at % page_floats of its page at / page_floats. */
typedef struct {
    size_t strip_floats;    /* 0 for the short convolution */
    size_t matrices_floats; /* of one layer */
    size_t history_floats;  /* of one layer */
    size_t history_begin, convolutions_begin, n_floats;
    size_t page_floats; /* a multiple of RP_STRIP */
    int32_t n_pages;
} rp_state_layout;

/* Raises *page_size, in bytes, if a page would not hold a strip. With no layers all is zero. */
rp_state_layout rp_state_lay_out(const rp_recurrence_shape *shape, int32_t n_layers,
                                 size_t convolved_floats, size_t *page_size);

/* How many floats of its page number `index` a state takes. */
static inline size_t rp_state_page_floats(const rp_state_layout *layout, int32_t index) {
    const size_t rest = layout->n_floats - (size_t)index * layout->page_floats;
    return rest < layout->page_floats ? rest : layout->page_floats;
}

#endif

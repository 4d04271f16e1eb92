/* kernel/kernel.h: arithmetic on plain arrays, behind one table for each instruction set.
 *
 * kernel/ref/ defines every result to the bit. Integer sums are exact, so vector code may reorder
 * them; each float operation has one fixed order. No kernel allocates, and any thread may call.
 * Pointers need no alignment beyond their type's, but 64 bytes is fastest. */
#ifndef RP_KERNEL_KERNEL_H
#define RP_KERNEL_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/isa.h"
#include "kernel/matrix.h"
#include "kernel/recur.h"
#include "kernel/tile.h"

/* Part of the fingerprint. Raise it with any change that alters a bit of KV or of a logit. */
enum { RP_ARITHMETIC_VERSION = 1 };

/* In one layer, and for one token. */
enum { RP_MAX_EXPERTS = 1024, RP_MAX_USED_EXPERTS = 32 };

/* Residual streams, an indexer's query heads, and the tokens between a convolution's taps. */
enum { RP_MAX_STREAMS = 16, RP_MAX_INDEX_HEADS = 64, RP_MAX_DILATION = 8 };

/* GELU is the form with tanh. The clamped gate is gpt-oss's: see exp2.h. */
typedef enum { RP_GATE_SILU, RP_GATE_GELU, RP_GATE_CLAMPED, RP_GATES } rp_gate;

typedef enum { RP_GELU_TANH, RP_GELU_ERF, RP_GELUS } rp_gelu;

/* The function of a gate that has values of its own, apart from those that it multiplies. */
typedef enum { RP_OUTPUT_SILU, RP_OUTPUT_SIGMOID, RP_OUTPUT_GATES } rp_output_gate;

typedef struct rp_kernels {
    /* In these, n is a multiple of RP_BLOCK, and `out` may be x. */

    /* RMS norm of `size` values that are followed by zeros up to n, which here need only be a
     * multiple of RP_STRIP. A NULL gain stands for ones. */
    void (*normalize)(const float *x, const float *gain, int n, int size, float epsilon,
                      float *out);
    /* The same once their mean is taken off, and then plus `offset`. */
    void (*layer_norm)(const float *x, const float *gain, const float *offset, int n, int size,
                       float epsilon, float *out);
    /* The Hadamard transform of each block, not normalized: twice gives RP_BLOCK times x. */
    void (*rotate)(const float *x, int n, float *out);
    /* The largest magnitude. */
    float (*peak)(const float *x, int n);
    /* In place. */
    void (*subtract_f16)(float *x, const uint16_t *halves, int n);
    /* Rounds x * factor, which must lie within [-127, 127], and adds `offset`, 0 or 128. */
    void (*round_bytes)(const float *x, int n, float factor, int offset, uint8_t *out);
    /* Writes a quantized row (matrix.h). `group` divides n. */
    void (*quantize)(const float *x, int n, int group, uint8_t *out);

    /* The activation of the first RP_GATE_RUN values times the next RP_GATE_RUN, for n outputs. */
    void (*gate[RP_GATES])(const float *x, int n, float *out);

    /* In place, on a multiple of RP_STRIP values. */
    void (*gelu[RP_GELUS])(float *x, int n);
    void (*relu_squared)(float *x, int n);

    /* out[i] = x[i] * function(gates[i]), for any n. If x is NULL it counts as ones. `out` may be
     * either input. */
    void (*gate_output[RP_OUTPUT_GATES])(const float *gates, const float *x, int n, float *out);

    /* Adds to n values of `out`, a multiple of RP_STRIP, the sum of each row times its weight. The
     * sum goes from zero through the rows in order, and each product is rounded. */
    void (*add_weighted)(const float *const *rows, const float *weights, int n_rows, int n,
                         float *out);

    void (*convolve)(const rp_convolution *convolution);
    /* For a multiple of RP_STRIP values: step = softplus(step + bias), decay = e^(step * rate). */
    void (*find_decays)(float *steps, int n, float bias, float rate, float *decays);
    void (*scan_delta)(const rp_scan *scan);
    void (*scan_mamba)(const rp_scan *scan);

    void (*multiply[RP_MATRIX_FORMATS])(const rp_product *product);
    int product_columns; /* products are fastest on multiples of this many columns */
    /* Writes the rp_widened matrix of some columns of a coded one. Its product has the same bits,
     * and is the faster way for more than `coded_rows` rows. */
    void (*widen)(const rp_matrix *coded, int32_t first_column, int32_t n_columns, uint8_t *out);
    int coded_rows;

    /* Takes up to RP_ATTEND_ROWS rows through some consecutive tiles of one segment. */
    void (*attend[RP_TILE_FORMATS])(const rp_attention *attention);

    /* The largest of n > 0 values, at any alignment. A NaN counts as -infinity. */
    float (*maximum)(const float *x, size_t n);
    /* out[i] = 2^((x[i] - top) * scale), or 0 where that is below 2^-60 or x[i] is NaN. Returns
     * their sum. No x[i] exceeds `top`, scale > 0, and `out` may be x. */
    float (*exponentials)(const float *x, size_t n, float top, float scale, float *out);
    /* Lists in order each i in [begin, end) with low < x[i] <= high, and returns their number. */
    size_t (*find_between)(const float *x, size_t begin, size_t end, float low, float high,
                           int32_t *out);
    /* The sum of the weights, none negative, whose x exceeds `low`. */
    float (*sum_above)(const float *x, const float *weights, size_t n, float low);

    /* For measuring the machine. The first multiplies bytes between registers, and returns how many
     * multiply-adds it made. The second reads each line of the data, in streams of equal length. */
    size_t (*peak_probe)(int rounds);
    void (*read_probe)(const uint8_t *data, size_t size, int n_streams);
} rp_kernels;

/* The instruction set must be present. */
const rp_kernels *rp_kernels_select(rp_isa isa);

#endif

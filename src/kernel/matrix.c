#include "kernel/matrix.h"

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "kernel/int4.h"
#include "kernel/kernel.h"

/* False for NaN too. */
static bool all_below(const float *x, size_t n, float limit) {
    int outside = 0;
    for (size_t i = 0; i < n; i++) outside |= !(fabsf(x[i]) < limit);
    return !outside;
}

bool rp_pack_halves(rp_matrix_format format, const float *x, size_t n, size_t stride,
                    uint16_t *out) {
    if (format == RP_MATRIX_BF16) { /* only ever from bf16, so nothing is cut off */
        for (size_t i = 0; i < n; i++) out[i * stride] = (uint16_t)(rp_float_bits(x[i]) >> 16);
        return all_below(x, n, INFINITY);
    }
    for (size_t i = 0; i < n; i++) out[i * stride] = rp_float_to_f16(x[i]);
    return all_below(x, n, 65520.0F);
}

bool rp_pack_column(const rp_kernels *kernels, const rp_matrix *matrix, float *weights, int column,
                    uint8_t *strip) {
    const int n = matrix->n_inputs, group = matrix->group;
    if (matrix->format == RP_MATRIX_INT4) {
        if (!all_below(weights, n, RP_INT4_LIMIT)) return false;
        for (int at = 0; at < n; at += group, strip += RP_INT4_SIZE) {
            const rp_int4_group fitted = rp_int4_fit(weights + at);
            rp_int4_store(&fitted, column, strip);
        }
        return true;
    }
    if (matrix->format != RP_MATRIX_INT8) {
        return rp_pack_halves(matrix->format, weights, n, RP_STRIP, (uint16_t *)strip + column);
    }
    if (!all_below(weights, n, 0x1p100F)) return false;
    kernels->rotate(weights, n, weights);
    for (int at = 0; at < n; at += group, strip += rp_strip_group_size(group)) {
        /* The step is rounded up to a bf16 before it is used, so storing it loses nothing. */
        const float least = kernels->peak(weights + at, group) / 127 + 0x1p-80F;
        const float step = rp_bits_float((rp_float_bits(least) + 0xFFFF) & 0xFFFF0000U);
        uint8_t codes[RP_MAX_GROUP];
        kernels->round_bytes(weights + at, group, 1 / step, 128, codes);
        for (int i = 0; i < group; i += 4) memcpy(strip + i * RP_STRIP + 4 * column, codes + i, 4);
        /* Rotating both sides multiplies their product by RP_BLOCK. */
        const uint16_t scale = (uint16_t)(rp_float_bits(step / RP_BLOCK) >> 16);
        memcpy(strip + group * RP_STRIP + 2 * column, &scale, sizeof scale);
    }
    return true;
}

void rp_quantize_row(const rp_kernels *kernels, const rp_matrix *matrix, const float *x,
                     float *scratch, uint8_t *out) {
    if (matrix->format == RP_MATRIX_INT4) {
        kernels->quantize_for_int4(x, matrix->n_inputs, out);
        return;
    }
    kernels->rotate(x, matrix->n_inputs, scratch);
    kernels->quantize(scratch, matrix->n_inputs, matrix->group, out);
}

/* kernel/ref/product.h: the definition of the matrix products. */
#ifndef RP_KERNEL_REF_PRODUCT_H
#define RP_KERNEL_REF_PRODUCT_H

#include <string.h>

#include "kernel/exp2.h"
#include "kernel/kernel.h"

enum { PRODUCT_COLUMNS = RP_STRIP };

/* The exact products of one quantized group with a strip's codes, which are stored plus 128. */
static inline void strip_dots(const uint8_t *strip, const uint8_t *codes, int group,
                              int32_t dots[RP_STRIP]) {
    int32_t parts[RP_STRIP * 4] = {0};
    for (int i = 0; i < group; i += 4, strip += RP_STRIP * 4) {
        int8_t quads[RP_STRIP * 4];
        for (int c = 0; c < RP_STRIP; c++) memcpy(quads + 4 * c, codes + i, 4);
        for (int k = 0; k < RP_STRIP * 4; k++) parts[k] += (int16_t)((strip[k] - 128) * quads[k]);
    }
    for (int c = 0; c < RP_STRIP; c++) {
        dots[c] = parts[4 * c] + parts[4 * c + 1] + parts[4 * c + 2] + parts[4 * c + 3];
    }
}

static inline float group_scale(const uint8_t *codes, int group) {
    float scale;
    memcpy(&scale, codes + group + sizeof(int32_t), sizeof scale);
    return scale;
}

static void strip_int8(const rp_matrix *matrix, const uint8_t *strip, const uint8_t *row,
                       float y[RP_STRIP]) {
    const int group = matrix->group;
    for (int at = 0; at < matrix->n_inputs; at += group) {
        int32_t dots[RP_STRIP];
        strip_dots(strip, row, group, dots);
        const uint16_t *scales = (const uint16_t *)(strip + group * RP_STRIP);
        for (int c = 0; c < RP_STRIP; c++) {
            y[c] =
                fmaf((float)dots[c] * rp_bf16_to_float(scales[c]), group_scale(row, group), y[c]);
        }
        strip += rp_strip_group_size(group);
        row += group + RP_ROW_TRAILER;
    }
}

static void strip_half(const rp_matrix *matrix, const uint16_t *strip, const float *row,
                       float y[RP_STRIP]) {
    const bool is_f16 = matrix->format == RP_MATRIX_F16;
    for (int i = 0; i < matrix->n_inputs; i++, strip += RP_STRIP) {
        for (int c = 0; c < RP_STRIP; c++) {
            const float weight = is_f16 ? rp_f16_to_float(strip[c]) : rp_bf16_to_float(strip[c]);
            y[c] = fmaf(weight, row[i], y[c]);
        }
    }
}

static void write_strip(const rp_product *p, int32_t row, int32_t column, const float y[RP_STRIP]) {
    float *out = p->out + row * p->out_stride + column;
    for (int c = 0; c < RP_STRIP; c++) out[c] = p->add ? out[c] + y[c] : y[c];
}

static void multiply(const rp_product *p) {
    const rp_matrix *matrix = p->matrix;
    for (int column = 0; column < p->n_columns; column += RP_STRIP) {
        const uint8_t *strip =
            matrix->data + (p->first_column + column) / RP_STRIP * rp_strip_size(matrix);
        for (int r = 0; r < p->n_rows; r++) {
            const uint8_t *row = p->rows + r * p->row_size;
            float y[RP_STRIP] = {0};
            if (matrix->format == RP_MATRIX_INT8) {
                strip_int8(matrix, strip, row, y);
            } else {
                strip_half(matrix, (const uint16_t *)strip, (const float *)row, y);
            }
            write_strip(p, r, column, y);
        }
    }
}

#define multiply_int8 multiply
#define multiply_f16 multiply
#define multiply_bf16 multiply

#endif

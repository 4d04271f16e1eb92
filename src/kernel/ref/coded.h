/* kernel/ref/coded.h: the definition of the product with a coded matrix, which is that of its
 * widened strips. */
#ifndef RP_KERNEL_REF_CODED_H
#define RP_KERNEL_REF_CODED_H

#include "kernel/ref/product.h"

/* Here a product in place widens again for every few rows. */
enum { CODED_ROWS = 4 };

/* Writes the groups of an int8 strip that one block becomes. */
static void widen_block(const rp_strips *strips, const uint8_t *block, int group, uint8_t *out) {
    for (int column = 0; column < RP_STRIP; column++) {
        int8_t codes[RP_MAX_BLOCK_LENGTH];
        const float scale = rp_widen_column(strips->coding, strips->block, block, column, codes);
        const uint16_t half = (uint16_t)(rp_float_bits(scale) >> 16);
        uint8_t *to = out;
        for (int at = 0; at < strips->block; at += group, to += rp_strip_group_size(group)) {
            for (int i = 0; i < group; i += 4) {
                uint32_t quad;
                memcpy(&quad, codes + at + i, sizeof quad);
                quad ^= 0x80808080;
                memcpy(to + i * RP_STRIP + 4 * column, &quad, sizeof quad);
            }
            memcpy(to + group * RP_STRIP + 2 * column, &half, sizeof half);
        }
    }
}

static void widen(const rp_matrix *coded, int32_t first_column, int32_t n_columns, uint8_t *out) {
    const size_t group_size = rp_strip_group_size(coded->group);
    for (int32_t c = 0; c < n_columns; c += RP_STRIP) {
        const rp_strips strip = rp_find_strip(coded, first_column + c);
        const uint8_t *block = coded->data + strip.offset;
        for (int32_t at = 0; at < coded->n_inputs; at += strip.block) {
            widen_block(&strip, block, coded->group, out);
            block += rp_coded_layout(strip.coding, strip.block).size;
            out += (size_t)(strip.block / coded->group) * group_size;
        }
    }
}

/* For one strip, and the rows from `first` on. */
static void multiply_coded_rows(const rp_product *p, int32_t column, int32_t first, int n_rows) {
    const rp_matrix *coded = p->matrix;
    const rp_strips strip = rp_find_strip(coded, p->first_column + column);
    const rp_matrix one_block = {NULL, RP_MATRIX_INT8, strip.block, RP_STRIP,
                                 .group = coded->group};
    const uint8_t *block = coded->data + strip.offset;
    float y[CODED_ROWS][RP_STRIP] = {0};
    for (int32_t at = 0; at < coded->n_inputs; at += strip.block) {
        _Alignas(uint16_t)
            uint8_t widened[RP_STRIP * (RP_MAX_BLOCK_LENGTH / RP_MIN_GROUP) * (RP_MIN_GROUP + 2)];
        widen_block(&strip, block, coded->group, widened);
        block += rp_coded_layout(strip.coding, strip.block).size;
        for (int r = 0; r < n_rows; r++) {
            const uint8_t *row = p->rows + (size_t)(first + r) * p->row_size;
            strip_int8(&one_block, widened, row + rp_quantized_size(at, coded->group), y[r]);
        }
    }
    for (int r = 0; r < n_rows; r++) write_strip(p, first + r, column, y[r]);
}

static void multiply_coded(const rp_product *p) {
    for (int32_t column = 0; column < p->n_columns; column += RP_STRIP) {
        for (int32_t r = 0; r < p->n_rows; r += CODED_ROWS)
            multiply_coded_rows(p, column, r, rp_smaller(p->n_rows - r, CODED_ROWS));
    }
}

#endif

#include "kernel/matrix.h"

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "kernel/fit.h"
#include "kernel/kernel.h"

/* How many of a part's strips come before this strip of the matrix. */
static int32_t count_before(const rp_strips *all, int32_t strip) {
    if (strip <= all->first) return 0;
    return rp_smaller(rp_divide_up(strip - all->first, all->step), all->count);
}

rp_strips rp_part_strips(const rp_matrix *matrix, int part, int32_t first_column,
                         int32_t n_columns) {
    rp_strips all = {.step = matrix->alternates ? 2 : 1};
    const bool is_coded = matrix->format == RP_MATRIX_CODED;
    if (is_coded ? matrix->parts[part].n_strips == 0 : part > 0) return all;
    if (!is_coded) {
        all.size = rp_strip_size(matrix);
        all.count = matrix->n_columns / RP_STRIP;
        all.block = matrix->group;
    }
    for (const rp_matrix_part *p = matrix->parts; is_coded && p <= &matrix->parts[part]; p++) {
        all.offset += all.size * (size_t)all.count;
        all.first += matrix->alternates ? all.count > 0 : all.count;
        all.size =
            (size_t)(matrix->n_inputs / p->block) * rp_coded_layout(p->coding, p->block).size;
        all.count = p->n_strips;
        all.coding = p->coding;
        all.block = p->block;
    }
    const int32_t skipped = count_before(&all, first_column / RP_STRIP);
    all.count = count_before(&all, (first_column + n_columns) / RP_STRIP) - skipped;
    all.offset += all.size * (size_t)skipped;
    all.first += all.step * skipped;
    return all;
}

rp_strips rp_find_strip(const rp_matrix *matrix, int32_t column) {
    rp_strips strip = {0};
    for (int part = 0; part < RP_MAX_PARTS && strip.count == 0; part++)
        strip = rp_part_strips(matrix, part, column / RP_STRIP * RP_STRIP, RP_STRIP);
    return strip;
}

size_t rp_matrix_size(const rp_matrix *matrix) {
    size_t size = 0;
    for (int part = 0; part < RP_MAX_PARTS; part++) {
        const rp_strips strips = rp_part_strips(matrix, part, 0, matrix->n_columns);
        size += strips.size * (size_t)strips.count;
    }
    return size;
}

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

/* `factor` is a power of two, by which the scales are multiplied. */
static void pack_bytes(const rp_kernels *kernels, const float *weights, int n, int group,
                       float factor, int column, uint8_t *strip) {
    for (int at = 0; at < n; at += group, strip += rp_strip_group_size(group)) {
        /* The step is rounded up to a bf16 before it is used, so storing it loses nothing. */
        const float least = kernels->peak(weights + at, group) / 127 + 0x1p-80F;
        const float step = rp_bits_float((rp_float_bits(least) + 0xFFFF) & 0xFFFF0000U);
        uint8_t codes[RP_MAX_GROUP];
        kernels->round_bytes(weights + at, group, 1 / step, 128, codes);
        for (int i = 0; i < group; i += 4) memcpy(strip + i * RP_STRIP + 4 * column, codes + i, 4);
        const uint16_t scale = (uint16_t)(rp_float_bits(step * factor) >> 16);
        memcpy(strip + group * RP_STRIP + 2 * column, &scale, sizeof scale);
    }
}

static bool pack_fitted(const rp_strips *form, const float *weights, int n, float factor,
                        int column, uint8_t *strip) {
    const size_t block_size = rp_coded_layout(form->coding, form->block).size;
    if (!all_below(weights, n, RP_FIT_LIMIT)) return false;
    for (int at = 0; at < n; at += form->block, strip += block_size) {
        rp_unpacked fitted;
        rp_fit_block(form->coding, form->block, weights + at, factor, &fitted);
        if (!rp_encode_block(form->coding, form->block, &fitted, column, strip)) return false;
    }
    return true;
}

bool rp_pack_column(const rp_kernels *kernels, const rp_matrix *matrix, float *weights, int column,
                    uint8_t *strip) {
    const int n = matrix->n_inputs, within = column % RP_STRIP;
    if (!rp_is_quantized(matrix->format))
        return rp_pack_halves(matrix->format, weights, n, RP_STRIP, (uint16_t *)strip + within);
    if (!all_below(weights, n, 0x1p100F)) return false;
    if (rp_is_rotated(matrix)) kernels->rotate(weights, n, weights);
    /* Rotating both sides multiplies their product by RP_BLOCK. */
    const float factor = rp_is_rotated(matrix) ? 1.0F / RP_BLOCK : 1;
    const rp_strips form = rp_find_strip(matrix, column);
    if (form.coding != RP_CODING_Q8) return pack_fitted(&form, weights, n, factor, within, strip);
    pack_bytes(kernels, weights, n, form.block, factor, within, strip);
    return true;
}

void rp_read_column(const rp_kernels *kernels, const rp_matrix *matrix, int32_t column,
                    float *out) {
    const rp_strips strip = rp_find_strip(matrix, column);
    const size_t block_size = rp_coded_layout(strip.coding, strip.block).size;
    const uint8_t *block = matrix->data + strip.offset;
    for (int32_t at = 0; at < matrix->n_inputs; at += strip.block, block += block_size) {
        int8_t codes[RP_MAX_BLOCK_LENGTH];
        const float scale =
            rp_widen_column(strip.coding, strip.block, block, column % RP_STRIP, codes);
        for (int i = 0; i < strip.block; i++) out[at + i] = scale * (float)codes[i];
    }
    if (rp_is_rotated(matrix)) kernels->rotate(out, matrix->n_inputs, out);
}

void rp_quantize_row(const rp_kernels *kernels, const rp_matrix *matrix, const float *x,
                     float *scratch, uint8_t *out) {
    /* In pieces of whole groups that stay in the first cache, while later ones are fetched. */
    enum { PIECE = 768, AHEAD = 2 * PIECE, LINE = 16 };
    const bool rotates = rp_is_rotated(matrix);
    for (int32_t at = 0; at < matrix->n_inputs; at += PIECE) {
        const int32_t n = rp_smaller(PIECE, matrix->n_inputs - at);
        const int32_t end = rp_smaller(at + AHEAD + PIECE, matrix->n_inputs);
        if (rotates) kernels->rotate(x + at, n, scratch);
        for (int32_t i = at + AHEAD; i < end; i += LINE) __builtin_prefetch(x + i);
        kernels->quantize(rotates ? scratch : x + at, n, matrix->group,
                          out + rp_quantized_size(at, matrix->group));
    }
}

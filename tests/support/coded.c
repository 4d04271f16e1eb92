#include "support/coded.h"

#include <string.h>

#include "base/alloc.h"
#include "kernel/encode.h"
#include "kernel/tables.h"
#include "support/check.h"

rp_matrix coded_layout(rp_matrix shape, const rp_coding *codings, int n_parts, bool alternates) {
    const int32_t n_strips = shape.n_columns / RP_STRIP;
    int32_t longest = RP_MAX_BLOCK_LENGTH / shape.group * shape.group;
    while (shape.n_inputs % longest != 0) longest -= shape.group;
    shape.format = RP_MATRIX_CODED;
    shape.alternates = alternates;
    for (int i = 0; i < n_parts; i++) {
        const int32_t block =
            codings[i] == RP_CODING_Q8 ? rp_larger(shape.group, RP_BLOCK) : longest;
        shape.parts[i] =
            (rp_matrix_part){codings[i], (int16_t)block, (n_strips + n_parts - 1 - i) / n_parts};
    }
    return shape;
}

/* Each eight weights have an even number of signs, or all or none, as the codebook can store. */
static void draw_entries(uint64_t *seed, const rp_codebook *book, int chunk, rp_unpacked *out) {
    const int length = RP_CHUNK / book->n_indices;
    int8_t *codes = out->codes + chunk * RP_CHUNK;
    for (int i = 0; i < book->n_indices; i++) {
        out->indices[chunk][i] = (uint16_t)random_below(seed, 1 << book->index_bits);
        const uint32_t entry = book->entries[out->indices[chunk][i]];
        for (int j = 0; j < length; j++)
            codes[i * length + j] = (int8_t)(entry >> (j % 4 * 8 + j / 4 * 4) & 7);
    }
    for (int eight = 0, signs = 0; eight < 4; eight++) {
        if (book->sign_bits > 1 || eight == 0) signs = random_below(seed, 256);
        if (book->sign_bits == 28) signs ^= __builtin_parity((unsigned)signs);
        for (int j = 0; j < 8; j++)
            codes[8 * eight + j] =
                (int8_t)(codes[8 * eight + j] | (signs >> (book->sign_bits < 28 ? 0 : j) & 1) << 3);
    }
}

static void draw_block(uint64_t *seed, const rp_coding_info *info, int length, float size,
                       rp_unpacked *out) {
    const float unit =
        size * random_normal(seed) / (float)(info->levels ? 4096 : 64 * rp_last_code(info));
    for (int i = 0; i < length; i++)
        out->codes[i] = (int8_t)random_below(seed, rp_last_code(info) + 1);
    for (int at = 0; at < length; at += info->run) {
        if (info->codebook.entries && at % RP_CHUNK == 0)
            draw_entries(seed, &info->codebook, at / RP_CHUNK, out);
        float step = unit * 4 * random_normal(seed),
              minimum = info->levels ? 0 : -step * (float)info->zero;
        if (info->runs == RP_RUNS_SHIFTED) minimum += unit * 16 * random_normal(seed);
        if (info->runs == RP_RUNS_ODD)
            step = unit * (float)(2 * random_below(seed, 1 << info->codebook.scale_bits) + 1);
        if (info->runs == RP_RUNS_NIBBLES) {
            step = unit * (float)random_below(seed, 16);
            minimum = -1.5F * unit * (float)random_below(seed, 16);
        }
        for (int r = at / RP_SCALE_RUN; r < (at + info->run) / RP_SCALE_RUN; r++) {
            out->steps[r] = step;
            out->minimums[r] = minimum;
        }
    }
}

static void fill_column(uint64_t *seed, const rp_matrix *matrix, int32_t column, float size,
                        uint8_t *data, float *weights) {
    const rp_strips strip = rp_find_strip(matrix, column);
    const rp_coding_info *info = &rp_codings[strip.coding];
    data += strip.offset;
    if (strip.coding == RP_CODING_Q8) {
        for (int32_t i = 0; i < matrix->n_inputs; i++) weights[i] = size * random_normal(seed) / 16;
        assert_true(rp_pack_column(&rp_kernels_ref, matrix, weights, column, data));
        return;
    }
    for (int32_t at = 0; at < matrix->n_inputs; at += strip.block) {
        rp_unpacked block = {0};
        draw_block(seed, info, strip.block, size, &block);
        assert_true(rp_encode_block(strip.coding, strip.block, &block, column % RP_STRIP, data));
        data += rp_coded_layout(strip.coding, strip.block).size;
        for (int i = 0; i < strip.block; i++) {
            const int value = info->levels ? info->levels[block.codes[i]] - 128 : block.codes[i];
            weights[at + i] =
                block.steps[i / RP_SCALE_RUN] * (float)value + block.minimums[i / RP_SCALE_RUN];
        }
    }
}

void fill_coded(uint64_t *seed, rp_matrix *matrix, int32_t n_columns, uint8_t *data,
                float *weights) {
    const size_t n = (size_t)matrix->n_inputs;
    float *column = rp_alloc(n, sizeof *column);
    for (int32_t c = 0; c < matrix->n_columns; c++) {
        fill_column(seed, matrix, c, c < n_columns ? 1 : 0, data, column);
        if (weights && c < n_columns) memcpy(weights + c * n, column, n * sizeof *column);
    }
    rp_free(column);
    matrix->data = data;
}

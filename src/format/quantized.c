#include "format/quantized.h"

#include <math.h>
#include <string.h>

#include "base/file.h"

enum { WORD_BITS = 32 };

/* A row among those of all stacked matrices. */
typedef struct {
    size_t matrix, row;
} row_place;

typedef struct {
    float scale, zero;
} affine;

static float number_at(const rp_quantized *q, const rp_tensor *part, size_t matrix, size_t index) {
    float value;
    rp_tensor_read(part, matrix * (rp_part_count(part) / q->n_stacked) + index, 1, &value);
    return value;
}

static const char *words_of(const rp_quantized *q, const rp_tensor *part, size_t matrix) {
    return (const char *)part->data + matrix * (part->size / q->n_stacked);
}

static inline uint32_t load_word(const char *words, size_t index) {
    uint32_t word;
    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

/* `addend` is added to the whole word first. */
static inline uint32_t field_at(const char *words, const rp_packing *p, size_t row, size_t column,
                                uint32_t addend) {
    size_t place = p->along_rows ? row : column;
    if (p->interleaved) place = (place & ~(size_t)7) + place % 2 * 4 + place % 8 / 2;
    const size_t bit = place * (size_t)p->bits, shift = bit % WORD_BITS;
    const size_t at =
        (p->along_rows ? column : row) * p->line_step + bit / WORD_BITS * p->word_step;
    uint32_t field = (load_word(words, at) + addend) >> shift;
    if (shift + (size_t)p->bits > WORD_BITS) {
        field |= load_word(words, at + p->word_step) << (WORD_BITS - shift);
    }
    return field & ((1U << p->bits) - 1);
}

/* GPTQModel takes the ones from a whole word at once, so a zero point of 0 has borrowed from its
 * neighbour. It does so field by field only where fields straddle words. */
static uint32_t packed_zero(const rp_quantized *q, row_place at, size_t group) {
    const rp_packing *packing = &q->zero_packing;
    const char *words = words_of(q, &q->zeros, at.matrix);
    const uint32_t mask = (1U << packing->bits) - 1;
    if (q->zeros_lack_one && WORD_BITS % packing->bits == 0) {
        return field_at(words, packing, at.row, group, UINT32_MAX / mask);
    }
    return (field_at(words, packing, at.row, group, 0) + q->zeros_lack_one) & mask;
}

static affine affine_of(const rp_quantized *q, row_place at, size_t group) {
    if (group > (q->n_columns - 1) / q->block_columns) return (affine){NAN, 0};
    const size_t index = at.row / q->block_rows * q->scale_row_step + group * q->scale_column_step;
    affine out = {number_at(q, &q->scales, at.matrix, index), (float)q->usual_zero};
    if (q->factor.name) {
        const float factor = number_at(q, &q->factor, at.matrix, 0);
        out.scale = q->factor_divides ? out.scale / factor : out.scale * factor;
    }
    if (q->zero_packing.bits > 0) {
        out.zero = (float)packed_zero(q, at, group);
    } else if (q->zeros.name) {
        out.zero += number_at(q, &q->zeros, at.matrix, index);
    }
    return out;
}

/* compressed-tensors saves -1 for a matrix whose columns it did not reorder. */
static size_t group_of(const rp_quantized *q, size_t column) {
    const int32_t stated = q->groups.name ? (int32_t)load_word(q->groups.data, column) : -1;
    return stated == -1 ? column / q->block_columns : (size_t)(uint32_t)stated;
}

/* How many of these columns, from the first on, are in its group. */
static size_t run_length(const rp_quantized *q, size_t column, size_t count) {
    if (!q->groups.name) {
        const size_t left = q->block_columns - column % q->block_columns;
        return left < count ? left : count;
    }
    const size_t group = group_of(q, column);
    size_t length = 1;
    while (length < count && group_of(q, column + length) == group) length++;
    return length;
}

static row_place row_of(const rp_quantized *q, size_t element) {
    const size_t row = element / q->n_columns;
    return (row_place){row / q->n_rows, row % q->n_rows};
}

/* `count` codes of one row as numbers. */
static void read_values(const rp_quantized *q, size_t first, size_t count, float *out) {
    static const float e2m1[] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                 -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    const rp_packing packing = q->code_packing;
    if (packing.bits == 0) {
        rp_tensor_read(&q->codes, first, count, out);
        return;
    }
    const row_place at = row_of(q, first);
    const char *words = words_of(q, &q->codes, at.matrix);
    const size_t column = first % q->n_columns;
    for (size_t i = 0; i < count; i++) {
        const uint32_t code = field_at(words, &packing, at.row, column + i, 0);
        out[i] = q->is_fp4 ? e2m1[code] : (float)code;
    }
}

static void read_in_row(const rp_quantized *q, size_t first, size_t count, float *out) {
    const row_place at = row_of(q, first);
    const size_t column = first % q->n_columns;
    read_values(q, first, count, out);
    for (size_t i = 0; i < count;) {
        const size_t end = i + run_length(q, column + i, count - i);
        const affine by = affine_of(q, at, group_of(q, column + i));
        for (; i < end; i++) out[i] = (out[i] - by.zero) * by.scale;
    }
}

void rp_quantized_read(const rp_quantized *q, size_t first, size_t count, float *out) {
    for (size_t n; count > 0; first += n, count -= n, out += n) {
        n = q->n_columns - first % q->n_columns;
        if (n > count) n = count;
        read_in_row(q, first, n, out);
    }
}

void rp_quantized_unpack(const rp_quantized *q, size_t first, size_t length, rp_unpacked *out) {
    const row_place at = row_of(q, first);
    const rp_packing packing = q->code_packing;
    const char *words = words_of(q, &q->codes, at.matrix);
    const size_t column = first % q->n_columns;
    for (size_t i = 0; i < length; i++) {
        out->codes[i] = (int8_t)field_at(words, &packing, at.row, column + i, 0);
    }
    const size_t step = q->is_fp4 ? RP_SCALE_RUN : RP_INTEGER_RUN;
    for (size_t i = 0; i < length; i += step) {
        affine by = affine_of(q, at, group_of(q, column + i));
        if (run_length(q, column + i, step) < step) by.scale = NAN;
        /* The levels of FP4 codes are sixteen times their values. */
        for (size_t run = i / RP_SCALE_RUN; run < (i + step) / RP_SCALE_RUN; run++) {
            out->steps[run] = q->is_fp4 ? by.scale / 16 : by.scale;
            out->minimums[run] = q->is_fp4 ? 0 : -by.zero * by.scale;
        }
    }
}

void rp_quantized_drop(const rp_quantized *q, size_t first, size_t count) {
    const rp_packing *packing = &q->code_packing;
    if (packing->along_rows || packing->word_step > 1) { /* a row is spread over all of it */
        rp_map_drop(q->codes.data, q->codes.size);
        return;
    }
    const size_t row_size = q->codes.size / q->n_stacked / q->n_rows;
    rp_map_drop((const char *)q->codes.data + first / q->n_columns * row_size,
                count / q->n_columns * row_size);
}

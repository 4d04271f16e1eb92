/* format/quantized.h: a matrix, or a stack of them, that a safetensors checkpoint stores as codes
 * in one tensor and scales in others. All makers' layouts come down to
 *
 *     weight = (value of the code - zero point) * scale * factor
 *
 * where a block of rows and columns shares a scale and a zero point. Any thread may read. */
#ifndef RP_FORMAT_QUANTIZED_H
#define RP_FORMAT_QUANTIZED_H

#include "format/tensor.h"

/* A table of numbers of a few bits. Each line of it is a stream of 32-bit words, which are filled
 * from their lowest bit. */
typedef struct {
    int32_t bits;     /* 0 if the tensor is a plain table instead, with a number in each element */
    bool along_rows;  /* a line is one of the table's columns, and not one of its rows */
    bool interleaved; /* AWQ: a word has four even places, and then four odd ones */
    size_t line_step, word_step; /* in words */
} rp_packing;

typedef struct rp_quantized {
    size_t n_stacked, n_rows, n_columns;
    size_t block_rows, block_columns;
    /* The parts. Each has an equal share for each stacked matrix, or else one element. One that is
     * absent has no name. */
    rp_tensor codes, scales, zeros;
    rp_tensor factor;
    rp_tensor groups; /* for each column, the column of the scales that it takes */
    rp_packing code_packing, zero_packing;
    size_t scale_row_step, scale_column_step; /* in elements; plain zero points have the same */
    int32_t usual_zero;                       /* without packed zero points */
    bool is_fp4;                              /* a packed code is an E2M1 number, not an integer */
    bool zeros_lack_one;
    bool factor_divides;
} rp_quantized;

/* The elements of a part. */
static inline size_t rp_part_count(const rp_tensor *part) {
    return part->size / rp_dtypes[part->dtype].size;
}

/* As rp_tensor_read. A column whose group does not exist gives NaN. */
void rp_quantized_read(const rp_quantized *q, size_t first, size_t count, float *out);

enum { RP_INTEGER_RUN = 32 };

/* The `length` codes from element `first` on, which lie in one row and have up to 4 bits. Each
 * RP_INTEGER_RUN of them must share a scale, or each RP_SCALE_RUN in FP4; else their step is NaN.
 */
void rp_quantized_unpack(const rp_quantized *q, size_t first, size_t length, rp_unpacked *out);

/* Lets the system drop the codes of these elements from memory, or more of them. */
void rp_quantized_drop(const rp_quantized *q, size_t first, size_t count);

#endif

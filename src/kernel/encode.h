/* kernel/encode.h: quantized weights with float steps, as files have them, into a coding's blocks.
 *
 * The codes are kept. Each run's step and minimum are rounded to the coding's whole numbers. */
#ifndef RP_KERNEL_ENCODE_H
#define RP_KERNEL_ENCODE_H

#include "kernel/coding.h"

enum { RP_SCALE_RUN = 16 };

/* Weight i is steps[i / RP_SCALE_RUN] * codes[i] + minimums[i / RP_SCALE_RUN]. If the coding has a
 * table of levels, a code stands for its level less 128.
 *
 * Steps and minimums are the same throughout each run of the coding. Where it stores no b, a weight
 * whose level is `zero` must be 0. */
typedef struct {
    int8_t codes[RP_MAX_BLOCK_LENGTH];
    float steps[RP_MAX_BLOCK_LENGTH / RP_SCALE_RUN], minimums[RP_MAX_BLOCK_LENGTH / RP_SCALE_RUN];
    uint16_t indices[RP_MAX_BLOCK_LENGTH / RP_CHUNK][8]; /* of each chunk, into a codebook */
} rp_unpacked;

/* Copies one chunk. */
void rp_unpacked_copy(const rp_unpacked *from, int from_chunk, rp_unpacked *to, int to_chunk);

/* Writes one column of a strip's block from the first `length` weights. The coding is not
 * RP_CODING_Q8, which is made from floats. Returns false if a weight is not finite or is huge. */
bool rp_encode_block(rp_coding coding, int32_t length, const rp_unpacked *weights, int column,
                     uint8_t *block);

#endif

/* format/tensor.h: a checked view of one tensor in a mapped file. */
#ifndef RP_FORMAT_TENSOR_H
#define RP_FORMAT_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "format/blocks.h"

typedef enum {
    RP_DTYPE_F32,
    RP_DTYPE_F16,
    RP_DTYPE_BF16,
    RP_DTYPE_Q8_0,
    RP_DTYPE_Q4_0,
    RP_DTYPE_Q4_1,
    RP_DTYPE_Q5_0,
    RP_DTYPE_Q5_1,
    RP_DTYPE_Q2_K,
    RP_DTYPE_Q3_K,
    RP_DTYPE_Q4_K,
    RP_DTYPE_Q5_K,
    RP_DTYPE_Q6_K,
    RP_DTYPE_IQ4_NL,
    RP_DTYPE_IQ4_XS,
    RP_DTYPE_IQ3_XXS,
    RP_DTYPE_IQ3_S,
    RP_DTYPE_MXFP4,
    RP_DTYPE_IQ2_XXS,
    RP_DTYPE_IQ2_XS,
    RP_DTYPE_IQ2_S,
    RP_DTYPE_IQ1_S,
    RP_DTYPE_IQ1_M,
    RP_DTYPE_NVFP4,
    RP_DTYPE_I64, /* for constants, and never for weights */
    /* The rest are only parts of quantized weights (quantized.h). Floats come last. */
    RP_DTYPE_I32,
    RP_DTYPE_I8,
    RP_DTYPE_U8,
    RP_DTYPE_F8_E4M3,
    RP_DTYPE_F8_E5M2,
    RP_DTYPE_F8_E8M0,
    RP_DTYPE_COUNT,
} rp_dtype;

typedef struct {
    const char *name;
    size_t length, size;       /* of a block, in elements and in bytes */
    rp_block_unpacker *unpack; /* NULL for plain numbers, whose blocks are single elements */
    rp_coding coding; /* that can keep its codes; RP_CODING_Q8 if they are bytes, or it has none */
} rp_dtype_info;

extern const rp_dtype_info rp_dtypes[RP_DTYPE_COUNT];

/* An encoder that also takes video has a convolution of five dimensions. */
enum { RP_TENSOR_MAX_DIMS = 5 };

typedef struct {
    const char *name;
    rp_dtype dtype;
    int n_dims;
    int64_t shape[RP_TENSOR_MAX_DIMS]; /* row-major; a row is made of whole blocks */
    const void *data;                  /* little-endian, at any alignment */
    size_t size;                       /* in bytes; agrees with the shape and lies in the file */
    /* If this is set, the weights are stored in several parts, and the tensor has no data or size
     * of its own. Its type is then one with the same codes, or F32. */
    const struct rp_quantized *quantized;
} rp_tensor;

/* Converts elements [first, first + count) of weights to float. */
void rp_tensor_read(const rp_tensor *tensor, size_t first, size_t count, float *out);

/* Unpacks the block of a quantized tensor that holds this element. */
void rp_tensor_unpack(const rp_tensor *tensor, size_t element, rp_unpacked *out);

/* Sorts the tensors of one file by their places, and refuses two that share a byte. */
rp_status rp_tensors_check_overlap(rp_tensor *tensors, size_t count, rp_error *err);

#endif

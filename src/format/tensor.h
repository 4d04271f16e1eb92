/* format/tensor.h: a checked view of one tensor in a mapped file. */
#ifndef RP_FORMAT_TENSOR_H
#define RP_FORMAT_TENSOR_H

#include <stddef.h>
#include <stdint.h>

typedef enum { RP_DTYPE_F32, RP_DTYPE_F16, RP_DTYPE_BF16 } rp_dtype;

enum { RP_TENSOR_MAX_DIMS = 4 };

typedef struct {
    const char *name;
    rp_dtype dtype;
    int n_dims;
    int64_t shape[RP_TENSOR_MAX_DIMS]; /* row-major */
    const void *data;                  /* little-endian, at any alignment */
    size_t size;                       /* in bytes; agrees with the shape and lies in the file */
} rp_tensor;

/* Bytes in one element. */
size_t rp_dtype_size(rp_dtype dtype);

/* Converts elements [first, first + count) to float, exactly. */
void rp_tensor_read(const rp_tensor *tensor, size_t first, size_t count, float *out);

#endif

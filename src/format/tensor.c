#include "format/tensor.h"

#include <string.h>

#include "base/half.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensors are read in place, which needs a little-endian CPU"
#endif

size_t rp_dtype_size(rp_dtype dtype) {
    return dtype == RP_DTYPE_F32 ? 4 : 2;
}

static inline uint16_t load_half(const char *bytes, size_t index) {
    uint16_t half;
    memcpy(&half, bytes + 2 * index, sizeof half);
    return half;
}

/* The loops have no branches, so that the compiler vectorizes them. */
void rp_tensor_read(const rp_tensor *tensor, size_t first, size_t count, float *out) {
    const char *bytes = (const char *)tensor->data + first * rp_dtype_size(tensor->dtype);
    switch (tensor->dtype) {
    case RP_DTYPE_F32:
        if (count) memcpy(out, bytes, count * sizeof *out);
        break;
    case RP_DTYPE_F16:
        for (size_t i = 0; i < count; i++) out[i] = rp_f16_to_float(load_half(bytes, i));
        break;
    case RP_DTYPE_BF16:
        for (size_t i = 0; i < count; i++) out[i] = rp_bf16_to_float(load_half(bytes, i));
        break;
    }
}

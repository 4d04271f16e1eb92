#include "format/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "format/quantized.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensors are read in place, which needs a little-endian CPU"
#endif

const rp_dtype_info rp_dtypes[RP_DTYPE_COUNT] = {
    [RP_DTYPE_F32] = {"F32", 1, 4, .unpack = NULL},
    [RP_DTYPE_F16] = {"F16", 1, 2, .unpack = NULL},
    [RP_DTYPE_BF16] = {"BF16", 1, 2, .unpack = NULL},
    [RP_DTYPE_Q8_0] = {"Q8_0", 32, 34, .unpack = rp_unpack_q8_0},
    [RP_DTYPE_Q4_0] = {"Q4_0", 32, 18, rp_unpack_q4_0, RP_CODING_Q4},
    [RP_DTYPE_Q4_1] = {"Q4_1", 32, 20, rp_unpack_q4_1, RP_CODING_Q4},
    [RP_DTYPE_Q5_0] = {"Q5_0", 32, 22, rp_unpack_q5_0, RP_CODING_Q5},
    [RP_DTYPE_Q5_1] = {"Q5_1", 32, 24, rp_unpack_q5_1, RP_CODING_Q5},
    [RP_DTYPE_Q2_K] = {"Q2_K", 256, 84, rp_unpack_q2_k, RP_CODING_Q2},
    [RP_DTYPE_Q3_K] = {"Q3_K", 256, 110, rp_unpack_q3_k, RP_CODING_Q3},
    [RP_DTYPE_Q4_K] = {"Q4_K", 256, 144, rp_unpack_q4_k, RP_CODING_Q4},
    [RP_DTYPE_Q5_K] = {"Q5_K", 256, 176, rp_unpack_q5_k, RP_CODING_Q5},
    [RP_DTYPE_Q6_K] = {"Q6_K", 256, 210, rp_unpack_q6_k, RP_CODING_Q6},
    [RP_DTYPE_IQ4_NL] = {"IQ4_NL", 32, 18, rp_unpack_iq4_nl, RP_CODING_IQ4},
    [RP_DTYPE_IQ4_XS] = {"IQ4_XS", 256, 136, rp_unpack_iq4_xs, RP_CODING_IQ4},
    [RP_DTYPE_IQ3_XXS] = {"IQ3_XXS", 256, 98, rp_unpack_iq3_xxs, RP_CODING_IQ3_XXS},
    [RP_DTYPE_IQ3_S] = {"IQ3_S", 256, 110, rp_unpack_iq3_s, RP_CODING_IQ3_S},
    [RP_DTYPE_MXFP4] = {"MXFP4", 32, 17, rp_unpack_mxfp4, RP_CODING_MXFP4},
    [RP_DTYPE_IQ2_XXS] = {"IQ2_XXS", 256, 66, rp_unpack_iq2_xxs, RP_CODING_IQ2_XXS},
    [RP_DTYPE_IQ2_XS] = {"IQ2_XS", 256, 74, rp_unpack_iq2_xs, RP_CODING_IQ2_XS},
    [RP_DTYPE_IQ2_S] = {"IQ2_S", 256, 82, rp_unpack_iq2_s, RP_CODING_IQ2_S},
    [RP_DTYPE_IQ1_S] = {"IQ1_S", 256, 50, rp_unpack_iq1_s, RP_CODING_IQ1_S},
    [RP_DTYPE_IQ1_M] = {"IQ1_M", 256, 56, rp_unpack_iq1_m, RP_CODING_IQ1_M},
    [RP_DTYPE_NVFP4] = {"NVFP4", 64, 36, rp_unpack_nvfp4, RP_CODING_NVFP4},
    [RP_DTYPE_I64] = {"I64", 1, 8, .unpack = NULL},
    [RP_DTYPE_I32] = {"I32", 1, 4, .unpack = NULL},
    [RP_DTYPE_I8] = {"I8", 1, 1, .unpack = NULL},
    [RP_DTYPE_U8] = {"U8", 1, 1, .unpack = NULL},
    [RP_DTYPE_F8_E4M3] = {"F8_E4M3", 1, 1, .unpack = NULL},
    [RP_DTYPE_F8_E5M2] = {"F8_E5M2", 1, 1, .unpack = NULL},
    [RP_DTYPE_F8_E8M0] = {"F8_E8M0", 1, 1, .unpack = NULL},
};

static inline uint16_t load_half(const char *bytes, size_t index) {
    uint16_t half;
    memcpy(&half, bytes + 2 * index, sizeof half);
    return half;
}

static void scale_block(const rp_dtype_info *type, rp_unpacked *restrict block,
                        float *restrict out) {
    const size_t length = type->length;
    const uint8_t *levels = rp_codings[type->coding].levels;
    for (size_t i = 0; levels && i < length; i++)
        block->codes[i] = (int8_t)(levels[block->codes[i]] - 128);
    for (size_t run = 0; run < length / RP_SCALE_RUN; run++, out += RP_SCALE_RUN) {
        const int8_t *codes = block->codes + run * RP_SCALE_RUN;
        const float step = block->steps[run], minimum = block->minimums[run];
        for (int i = 0; i < RP_SCALE_RUN; i++) out[i] = step * (float)codes[i] + minimum;
    }
}

static void read_blocks(const rp_tensor *tensor, size_t first, size_t count, float *out) {
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    const uint8_t *bytes = (const uint8_t *)tensor->data + first / type->length * type->size;
    for (size_t skip = first % type->length; count > 0; skip = 0, bytes += type->size) {
        const size_t n = type->length - skip < count ? type->length - skip : count;
        rp_unpacked block;
        float whole[RP_MAX_BLOCK_LENGTH];
        type->unpack(bytes, &block);
        scale_block(type, &block, n == type->length ? out : whole);
        if (n < type->length) memcpy(out, whole + skip, n * sizeof *out);
        out += n;
        count -= n;
    }
}

/* E4M3 has no infinity, and one NaN of each sign. Shifted into an f16, its exponent is 8 too low.
 */
static inline float e4m3_to_float(uint8_t byte) {
    const float value = rp_f16_to_float((uint16_t)((byte & 0x80) << 8 | (byte & 0x7F) << 7)) * 256;
    return (byte & 0x7F) == 0x7F ? NAN : value;
}

/* One element of the types that are not read in bulk. */
static float read_number(const rp_tensor *tensor, size_t index) {
    const uint8_t *bytes = (const uint8_t *)tensor->data + index * rp_dtypes[tensor->dtype].size;
    int64_t wide = 0;
    memcpy(&wide, bytes, rp_dtypes[tensor->dtype].size);
    if (tensor->dtype != RP_DTYPE_F8_E8M0) {
        return (float)(tensor->dtype == RP_DTYPE_I32 ? (int32_t)(uint32_t)wide : wide);
    }
    return wide == UINT8_MAX ? NAN : ldexpf(1, (int)wide - 127);
}

/* The loops have no branches, so that the compiler vectorizes them. */
void rp_tensor_read(const rp_tensor *tensor, size_t first, size_t count, float *out) {
    if (tensor->quantized) {
        rp_quantized_read(tensor->quantized, first, count, out);
        return;
    }
    const char *bytes = tensor->data;
    const uint8_t *codes = tensor->data;
    switch (tensor->dtype) {
    case RP_DTYPE_F32:
        if (count) memcpy(out, bytes + first * sizeof *out, count * sizeof *out);
        break;
    case RP_DTYPE_F16:
        for (size_t i = 0; i < count; i++) out[i] = rp_f16_to_float(load_half(bytes, first + i));
        break;
    case RP_DTYPE_BF16:
        for (size_t i = 0; i < count; i++) out[i] = rp_bf16_to_float(load_half(bytes, first + i));
        break;
    case RP_DTYPE_F8_E4M3:
        for (size_t i = 0; i < count; i++) out[i] = e4m3_to_float(codes[first + i]);
        break;
    case RP_DTYPE_F8_E5M2:
        for (size_t i = 0; i < count; i++)
            out[i] = rp_f16_to_float((uint16_t)(codes[first + i] << 8));
        break;
    case RP_DTYPE_I8:
        for (size_t i = 0; i < count; i++) out[i] = (int8_t)codes[first + i];
        break;
    case RP_DTYPE_I64:
    case RP_DTYPE_I32:
    case RP_DTYPE_U8:
    case RP_DTYPE_F8_E8M0:
        for (size_t i = 0; i < count; i++) out[i] = read_number(tensor, first + i);
        break;
    default: read_blocks(tensor, first, count, out);
    }
}

void rp_tensor_unpack(const rp_tensor *tensor, size_t element, rp_unpacked *out) {
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    if (tensor->quantized) {
        rp_quantized_unpack(tensor->quantized, element - element % type->length, type->length, out);
        return;
    }
    type->unpack((const uint8_t *)tensor->data + element / type->length * type->size, out);
}

static int compare_places(const void *left, const void *right) {
    const rp_tensor *a = left, *b = right;
    if (a->data != b->data) return (const char *)a->data < (const char *)b->data ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

rp_status rp_tensors_check_overlap(rp_tensor *tensors, size_t count, rp_error *err) {
    qsort(tensors, count, sizeof *tensors, compare_places);
    for (size_t i = 1; i < count; i++) {
        const rp_tensor *a = &tensors[i - 1], *b = &tensors[i];
        if ((const char *)a->data + a->size <= (const char *)b->data) continue;
        return rp_fail(err, RP_INVALID,
                       "tensors '%.100s' and '%.100s' overlap; download the file again", a->name,
                       b->name);
    }
    return RP_OK;
}

/* What a GGUF header says of its tensors, into checked views. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "format/gguf.h"

/* By the file's numbers. Those that rp_dtypes lacks are here to be refused by name. */
static const char *const type_names[] = {
    [0] = "F32",       [1] = "F16",       [2] = "Q4_0",   [3] = "Q4_1",     [6] = "Q5_0",
    [7] = "Q5_1",      [8] = "Q8_0",      [9] = "Q8_1",   [10] = "Q2_K",    [11] = "Q3_K",
    [12] = "Q4_K",     [13] = "Q5_K",     [14] = "Q6_K",  [15] = "Q8_K",    [16] = "IQ2_XXS",
    [17] = "IQ2_XS",   [18] = "IQ3_XXS",  [19] = "IQ1_S", [20] = "IQ4_NL",  [21] = "IQ3_S",
    [22] = "IQ2_S",    [23] = "IQ4_XS",   [24] = "I8",    [25] = "I16",     [26] = "I32",
    [27] = "I64",      [28] = "F64",      [29] = "IQ1_M", [30] = "BF16",    [31] = "Q4_0_4_4",
    [32] = "Q4_0_4_8", [33] = "Q4_0_8_8", [34] = "TQ1_0", [35] = "TQ2_0",   [39] = "MXFP4",
    [40] = "NVFP4",    [41] = "Q1_0",     [42] = "Q2_0",  [43] = "F8_E4M3",
};

/* The later types are codes whose scales only a safetensors checkpoint states. */
enum { N_TYPES = RP_DTYPE_I64 + 1 };

static rp_status read_type(uint32_t number, rp_tensor *tensor, rp_error *err) {
    const char *name = number < RP_COUNT(type_names) ? type_names[number] : NULL;
    for (int i = 0; name && i < N_TYPES; i++) {
        if (strcmp(name, rp_dtypes[i].name) != 0) continue;
        tensor->dtype = (rp_dtype)i;
        return RP_OK;
    }
    rp_buffer known = {0};
    for (int i = 0; i < N_TYPES; i++) {
        rp_buffer_printf(&known, "%s%s", i ? ", " : "", rp_dtypes[i].name);
    }
    rp_error_set(err, "tensor '%.60s' has %s%s (number %" PRIu32 "); reprise runs: %s",
                 tensor->name, name ? "the unsupported type " : "an unknown type", name ? name : "",
                 number, rp_buffer_string(&known));
    rp_buffer_free(&known);
    return RP_UNSUPPORTED;
}

static rp_status read_shape(const rp_gguf_tensor *stated, rp_tensor *tensor, rp_error *err) {
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    tensor->n_dims = stated->n_dims;
    memcpy(tensor->shape, stated->shape, sizeof tensor->shape);
    int64_t count = 1, size;
    bool fits =
        stated->n_dims > 0 && stated->shape[stated->n_dims - 1] % (int64_t)type->length == 0;
    for (int i = 0; fits && i < stated->n_dims; i++) {
        fits = stated->shape[i] > 0 && !__builtin_mul_overflow(count, stated->shape[i], &count);
    }
    if (!fits || __builtin_mul_overflow(count / (int64_t)type->length, type->size, &size)) {
        return rp_fail(err, RP_INVALID,
                       "tensor '%.100s' has a shape that no %s tensor can have; download the file "
                       "again",
                       tensor->name, type->name);
    }
    tensor->size = (size_t)size;
    return RP_OK;
}

static rp_status read_place(const rp_gguf *file, uint64_t offset, rp_tensor *tensor,
                            rp_error *err) {
    uint64_t end;
    if (offset % file->alignment != 0 ||
        __builtin_add_overflow(offset, file->data_offset + tensor->size, &end)) {
        return rp_fail(err, RP_INVALID,
                       "tensor '%.100s' has the impossible offset %" PRIu64
                       "; download the file again",
                       tensor->name, offset);
    }
    if (end > file->size) {
        return rp_fail(err, RP_INVALID,
                       "ends at byte %zu, but tensor '%.100s' needs %" PRIu64 "; download it again",
                       file->size, tensor->name, end);
    }
    tensor->data = file->bytes + (end - tensor->size);
    return RP_OK;
}

static rp_status read_tensors(const rp_gguf *file, rp_tensor *tensors, rp_error *err) {
    char *names = (char *)(tensors + file->n_tensors);
    for (size_t i = 0; i < file->n_tensors; i++) {
        const rp_gguf_tensor *stated = &file->tensors[i];
        tensors[i].name = memcpy(names, stated->name.data, stated->name.size);
        names += stated->name.size + 1;
        RP_TRY(read_type(stated->type, &tensors[i], err));
        RP_TRY(read_shape(stated, &tensors[i], err));
        RP_TRY(read_place(file, stated->offset, &tensors[i], err));
    }
    return rp_tensors_check_overlap(tensors, file->n_tensors, err);
}

rp_status rp_gguf_read_tensors(const rp_gguf *file, rp_tensor **out, rp_error *err) {
    size_t size = file->n_tensors * sizeof **out;
    for (size_t i = 0; i < file->n_tensors; i++) size += file->tensors[i].name.size + 1;
    *out = rp_alloc(size, 1);
    const rp_status status = *out ? read_tensors(file, *out, err) : rp_no_memory(err);
    if (status != RP_OK) {
        rp_free(*out);
        *out = NULL;
    }
    return status;
}

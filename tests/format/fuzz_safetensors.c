/* Every view that is given out agrees with its shape and can be read to its end. */
#include <string.h>

#include "base/alloc.h"
#include "format/promises.h"
#include "format/quantized_join.h"
#include "format/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const rp_tensor *find(void *context, const char *name) {
    const rp_safetensors *file = context;
    for (size_t i = 0; i < file->count; i++) {
        if (strcmp(file->tensors[i].name, name) == 0) return &file->tensors[i];
    }
    return NULL;
}

static void check_quantized(rp_safetensors *file, const rp_tensor *codes, int32_t layout) {
    const rp_quantization settings = {layout, 0, 2, {{4, 0, 32}, {8, 3, 3}}};
    rp_joined *joined;
    rp_error error;
    if (rp_quantized_join(&(rp_part_source){&settings, find, file}, codes, &joined, &error) !=
            RP_OK ||
        !joined) {
        return;
    }
    const rp_quantized *q = &joined->quantized;
    const size_t count = q->n_stacked * q->n_rows * q->n_columns;
    float *values = rp_alloc(count, sizeof *values);
    rp_tensor_read(&joined->tensor, 0, count, values);
    rp_unpacked block;
    if (joined->tensor.dtype != RP_DTYPE_F32) rp_tensor_unpack(&joined->tensor, count - 1, &block);
    rp_free(values);
    rp_free(joined);
}

static void check_file(const char *bytes, size_t size) {
    rp_safetensors file;
    rp_error error;
    if (rp_safetensors_parse(bytes, size, &file, &error) != RP_OK) return;
    for (const rp_tensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++) {
        check_tensor(tensor, bytes + file.data_offset, bytes + size);
        check_quantized(&file, tensor, RP_QWEIGHT_AWQ);
        check_quantized(&file, tensor, RP_QWEIGHT_GPTQ);
    }
    rp_safetensors_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_file((const char *)data, size);
    /* Again as a bare header, since a mutation seldom keeps the size in front of it right. */
    const uint64_t prefix = size;
    const size_t total = sizeof prefix + size + 64;
    char *bytes = rp_alloc(total, 1);
    memcpy(bytes, &prefix, sizeof prefix);
    memcpy(bytes + sizeof prefix, data, size);
    check_file(bytes, total);
    rp_free(bytes);
    return 0;
}

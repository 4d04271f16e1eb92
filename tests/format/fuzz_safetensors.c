/* Every view that is given out agrees with its shape and can be read to its end. */
#include <string.h>

#include "base/alloc.h"
#include "format/promises.h"
#include "format/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_file(const char *bytes, size_t size) {
    rp_safetensors file;
    rp_error error;
    if (rp_safetensors_parse(bytes, size, &file, &error) != RP_OK) return;
    for (const rp_tensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++) {
        check_tensor(tensor, bytes + file.data_offset, bytes + size);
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

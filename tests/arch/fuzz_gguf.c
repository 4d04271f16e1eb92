/* Every value, tensor and configuration that comes out of a GGUF file is sound. */
#include <stdlib.h>

#include "arch/promises.h"
#include "base/alloc.h"
#include "format/gguf.h"
#include "format/promises.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_items(rp_gguf_array items, const char *end) {
    if (items.type == RP_GGUF_STRING) {
        for (rp_gguf_string text; rp_gguf_next_string(&items, &text);) {
            if (text.data > end || text.size > (size_t)(end - text.data)) abort();
        }
    } else if (items.type != RP_GGUF_ARRAY && items.count > 0) {
        volatile double last = rp_gguf_number_at(&items, items.count - 1);
        (void)last;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *bytes = (const char *)data;
    rp_gguf file;
    rp_config config;
    rp_tensor *tensors;
    rp_error error;
    if (rp_gguf_parse(bytes, size, &file, &error) != RP_OK) return 0;
    for (size_t i = 0; i < file.n_entries; i++) {
        check_items(file.entries[i].items, bytes + file.header_size);
    }
    if (rp_config_parse_gguf(&file, &config, &error) == RP_OK) check_config(&config);
    if (rp_gguf_read_tensors(&file, &tensors, &error) == RP_OK) {
        for (size_t i = 0; i < file.n_tensors; i++) {
            check_tensor(&tensors[i], bytes + file.data_offset, bytes + size);
        }
    }
    rp_free(tensors);
    rp_gguf_close(&file);
    return 0;
}

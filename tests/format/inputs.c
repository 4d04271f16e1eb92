#include "format/inputs.h"

#include <string.h>

#include "support/check.h"

static void append_json(rp_buffer *out, const char *text) {
    for (; *text; text++) rp_buffer_byte(out, *text == '\'' ? '"' : *text);
}

rp_buffer make_safetensors(const char *header, size_t data_size) {
    rp_buffer file = {0};
    const uint64_t size = strlen(header);
    rp_buffer_append(&file, &size, sizeof size);
    append_json(&file, header);
    for (size_t i = 0; i < data_size; i++) rp_buffer_byte(&file, (char)i);
    return file;
}

void write_safetensors(const rp_path *folder, const char *name, const char *header,
                       size_t data_size) {
    rp_buffer file = make_safetensors(header, data_size);
    scratch_write(folder, name, file.data, file.size);
    rp_buffer_free(&file);
}

void write_json(const rp_path *folder, const char *name, const char *text) {
    rp_buffer file = {0};
    append_json(&file, text);
    scratch_write(folder, name, rp_buffer_string(&file), file.size);
    rp_buffer_free(&file);
}

/* format/inputs.h: model files for tests. JSON is written with ' for ", to spare the escapes. */
#ifndef RP_TESTS_FORMAT_INPUTS_H
#define RP_TESTS_FORMAT_INPUTS_H

#include "base/buffer.h"
#include "base/file.h"

/* A safetensors file whose data bytes count 0, 1, 2 and so on. The caller frees it. */
rp_buffer make_safetensors(const char *header, size_t data_size);

void write_safetensors(const rp_path *folder, const char *name, const char *header,
                       size_t data_size);
void write_json(const rp_path *folder, const char *name, const char *text);

#endif

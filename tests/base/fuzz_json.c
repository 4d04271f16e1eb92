/* Whatever parses holds only valid UTF-8, and is written as JSON that reads back the same. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/json_write.h"
#include "base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_value(rp_writer *writer, const char *key, const rp_json *json) {
    size_t size;
    const char *text = rp_json_string(json, &size);
    int64_t small;
    uint64_t large;
    if (key && rp_utf8_valid_prefix(key, strlen(key)) != strlen(key)) abort();
    switch (rp_json_type_of(json)) {
    case RP_JSON_NULL: rp_write_null(writer, key); break;
    case RP_JSON_BOOL: rp_write_bool(writer, key, rp_json_is_true(json)); break;
    case RP_JSON_FLOAT: rp_write_double(writer, key, rp_json_double(json)); break;
    case RP_JSON_INT:
        if (rp_json_int(json, &small)) {
            rp_write_int(writer, key, small);
        } else {
            if (!rp_json_uint(json, &large)) abort();
            rp_write_uint(writer, key, large);
        }
        break;
    case RP_JSON_STRING:
        if (rp_utf8_valid_prefix(text, size) != size) abort();
        rp_write_string(writer, key, text, size);
        break;
    case RP_JSON_ARRAY:
        rp_write_array(writer, key);
        for (size_t i = 0; i < rp_json_count(json); i++) {
            write_value(writer, NULL, rp_json_at(json, i));
        }
        rp_write_array_end(writer);
        break;
    case RP_JSON_OBJECT:
        rp_write_object(writer, key);
        for (rp_json_member member = {0}; rp_json_next(json, &member);) {
            write_value(writer, member.key, member.value);
        }
        rp_write_object_end(writer);
        break;
    }
}

/* Leaves `out` empty if the text is refused. */
static void rewrite(const char *text, size_t size, rp_json_mode mode, rp_buffer *out) {
    rp_json *json;
    rp_error error;
    if (rp_json_parse(text, size, mode, &json, &error) != RP_OK) return;
    write_value(&(rp_writer){.out = out}, NULL, json);
    rp_json_free(&json);
}

static bool same(const rp_buffer *a, const rp_buffer *b) {
    return strcmp(rp_buffer_string(a), rp_buffer_string(b)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_buffer file = {0}, request = {0}, again = {0};
    rewrite((const char *)data, size, RP_JSON_FILE, &file);
    rewrite((const char *)data, size, RP_JSON_REQUEST, &request);
    rewrite(file.data, file.size, RP_JSON_REQUEST, &again);
    if (!same(&file, &again) || (request.size && !same(&file, &request))) abort();
    rp_buffer_free(&file);
    rp_buffer_free(&request);
    rp_buffer_free(&again);
    return 0;
}

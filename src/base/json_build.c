#include "base/json_build.h"

#include <json.h>
#include <limits.h>
#include <string.h>

#include "base/json_memory.h"

rp_json_builder rp_build_begin(void) {
    rp_json *root = json_object_new_object();
    return (rp_json_builder){root, !root};
}

/* Takes the value, which is NULL for a lack of memory. `bytes` is what its contents take. */
static rp_json *add(rp_json_builder *builder, rp_json *parent, const char *key, rp_json *value,
                    size_t bytes) {
    if (parent && value && rp_json_meter(builder->root, RP_JSON_VALUE_BYTES + bytes)) {
        const int failure =
            key ? json_object_object_add_ex(parent, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT)
                : json_object_array_add(parent, value);
        if (!failure) return value;
    }
    json_object_put(value);
    builder->failed = true;
    return NULL;
}

rp_json *rp_build_object(rp_json_builder *builder, rp_json *parent, const char *key) {
    return add(builder, parent, key, json_object_new_object(), RP_JSON_OBJECT_BYTES);
}

rp_json *rp_build_array(rp_json_builder *builder, rp_json *parent, const char *key) {
    return add(builder, parent, key, json_object_new_array(), RP_JSON_ARRAY_BYTES);
}

void rp_build_bool(rp_json_builder *builder, rp_json *parent, const char *key, bool value) {
    add(builder, parent, key, json_object_new_boolean(value), 0);
}

void rp_build_text(rp_json_builder *builder, rp_json *parent, const char *key, const char *text) {
    rp_build_string(builder, parent, key, text, strlen(text));
}

void rp_build_string(rp_json_builder *builder, rp_json *parent, const char *key, const char *text,
                     size_t size) {
    add(builder, parent, key, size < INT_MAX ? json_object_new_string_len(text, (int)size) : NULL,
        size);
}

void rp_build_shared(rp_json_builder *builder, rp_json *parent, const char *key,
                     const rp_json *value) {
    if (value) add(builder, parent, key, json_object_get((rp_json *)value), 0);
}

#include "base/json_build.h"

#include <json.h>
#include <limits.h>
#include <string.h>

rp_json_builder rp_build_begin(void) {
    rp_json *root = json_object_new_object();
    return (rp_json_builder){root, !root};
}

/* Takes the value, which is NULL for a lack of memory. */
static rp_json *add(rp_json_builder *builder, rp_json *parent, const char *key, rp_json *value) {
    if (parent && value) {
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
    return add(builder, parent, key, json_object_new_object());
}

rp_json *rp_build_array(rp_json_builder *builder, rp_json *parent, const char *key) {
    return add(builder, parent, key, json_object_new_array());
}

void rp_build_bool(rp_json_builder *builder, rp_json *parent, const char *key, bool value) {
    add(builder, parent, key, json_object_new_boolean(value));
}

void rp_build_text(rp_json_builder *builder, rp_json *parent, const char *key, const char *text) {
    rp_build_string(builder, parent, key, text, strlen(text));
}

void rp_build_string(rp_json_builder *builder, rp_json *parent, const char *key, const char *text,
                     size_t size) {
    add(builder, parent, key, size < INT_MAX ? json_object_new_string_len(text, (int)size) : NULL);
}

void rp_build_shared(rp_json_builder *builder, rp_json *parent, const char *key,
                     const rp_json *value) {
    if (value) add(builder, parent, key, json_object_get((rp_json *)value));
}

/* base/json_build.h: a JSON tree made of new values and of parts of other trees.
 *
 * Each call takes a parent, and the member's key or NULL for an array's next item. A key must
 * outlive the tree. A lack of memory sets `failed`, and a parent that is NULL takes nothing, so a
 * caller checks once, at the end. */
#ifndef RP_BASE_JSON_BUILD_H
#define RP_BASE_JSON_BUILD_H

#include "base/json.h"

typedef struct {
    rp_json *root; /* an object, which the caller frees */
    bool failed;
} rp_json_builder;

rp_json_builder rp_build_begin(void);

/* The new value belongs to its parent. NULL on failure. */
rp_json *rp_build_object(rp_json_builder *builder, rp_json *parent, const char *key);
rp_json *rp_build_array(rp_json_builder *builder, rp_json *parent, const char *key);

void rp_build_bool(rp_json_builder *builder, rp_json *parent, const char *key, bool value);
void rp_build_text(rp_json_builder *builder, rp_json *parent, const char *key, const char *text);
void rp_build_string(rp_json_builder *builder, rp_json *parent, const char *key, const char *text,
                     size_t size);

/* Shares a value without copying it, so no other thread may use its tree. Null adds nothing. */
void rp_build_shared(rp_json_builder *builder, rp_json *parent, const char *key,
                     const rp_json *value);

#endif

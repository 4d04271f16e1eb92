/* base/json_memory.h: json-c allocates by itself, where no meter (base/alloc.h) can see it. So the
 * files that make trees count them by estimate. */
#ifndef RP_BASE_JSON_MEMORY_H
#define RP_BASE_JSON_MEMORY_H

#include "base/json.h"

/* Roughly what json-c takes. A string, a key or a fraction adds RP_JSON_TEXT_BYTES and its length,
 * and an object's member, an array or an object adds to its value. */
enum {
    RP_JSON_VALUE_BYTES = 80,
    RP_JSON_TEXT_BYTES = 24,
    RP_JSON_MEMBER_BYTES = 96,
    RP_JSON_ARRAY_BYTES = 320,
    RP_JSON_OBJECT_BYTES = 768,
};

/* Counts `bytes` on the thread's meter until `root`, an array or an object, is freed. False if the
 * meter refuses or memory runs out. */
bool rp_json_meter(rp_json *root, size_t bytes);

#endif

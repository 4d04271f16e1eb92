/* tokenizer/part.h: the stages of tokenizer.json all have one shape: null, an object with a
 * "type", or a "Sequence" of those. Each stage lists the types that it knows. */
#ifndef RP_TOKENIZER_PART_H
#define RP_TOKENIZER_PART_H

#include "base/json.h"

typedef struct {
    const char *name;                                                   /* NULL ends a list */
    rp_status (*load)(void *stage, const rp_json *part, rp_error *err); /* may be NULL */
} rp_part_type;

/* Loads each part of `definition` into `stage`, in order, and refuses other types by name.
 * `stage_name` is for messages, and `list_key` is where a Sequence keeps its parts. */
rp_status rp_part_load(const rp_json *definition, const char *stage_name, const char *list_key,
                       const rp_part_type *types, void *stage, rp_error *err);

#endif

#include "tokenizer/part.h"

#include <string.h>

rp_status rp_part_load(const rp_json *definition, const char *stage_name, const char *list_key,
                       const rp_part_type *types, void *stage, rp_error *err) {
    if (!definition) return RP_OK;
    const char *name = rp_json_string(rp_json_get(definition, "type"), NULL);
    if (!name) return rp_fail(err, RP_INVALID, "a %s must have a 'type'", stage_name);

    if (strcmp(name, "Sequence") == 0) {
        const rp_json *list = rp_json_get(definition, list_key);
        if (rp_json_type_of(list) != RP_JSON_ARRAY) {
            return rp_fail(err, RP_INVALID, "a Sequence must have an array of '%s'", list_key);
        }
        for (size_t i = 0; i < rp_json_count(list); i++) {
            RP_TRY(rp_part_load(rp_json_at(list, i), stage_name, list_key, types, stage, err));
        }
        return RP_OK;
    }
    for (const rp_part_type *type = types; type->name; type++) {
        if (strcmp(name, type->name) != 0) continue;
        const rp_status status = type->load ? type->load(stage, definition, err) : RP_OK;
        return rp_error_context(err, status, "the %s '%s'", stage_name, name);
    }
    return rp_fail(err, RP_UNSUPPORTED, "the %s '%s' is not supported", stage_name, name);
}

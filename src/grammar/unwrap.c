#include "grammar/unwrap.h"

#include <string.h>

#include "grammar/terms.h"

/* A wrapper has a "type" too, but with a value that no schema has. */
static bool constrains(const rp_json *object) {
    for (rp_json_member member = {0}; rp_json_next(object, &member);) {
        const bool is_wrapper_type =
            strcmp(member.key, "type") == 0 && (rp_json_equals(member.value, "json_schema") ||
                                                rp_json_equals(member.value, "json_object") ||
                                                rp_json_equals(member.value, "function"));
        if (rp_schema_is_keyword(member.key) && !is_wrapper_type) return true;
    }
    return false;
}

static bool is_annotation(const char *word) {
    static const char *const words[] = {"title",    "description", "default",    "examples",
                                        "readOnly", "writeOnly",   "deprecated", "definitions"};
    for (size_t i = 0; i < RP_COUNT(words); i++) {
        if (strcmp(word, words[i]) == 0) return true;
    }
    return word[0] == '$' || strncmp(word, "x-", 2) == 0;
}

static const rp_json *wrapped_in(const rp_json *object) {
    static const char *const keys[] = {"response_format", "json_schema", "schema",
                                       "function",        "parameters",  "input_schema"};
    for (size_t i = 0; i < RP_COUNT(keys); i++) {
        const rp_json *inner = rp_json_get(object, keys[i]);
        if (rp_json_type_of(inner) == RP_JSON_OBJECT) return constrains(object) ? NULL : inner;
    }
    return NULL;
}

rp_status rp_schema_unwrap(const rp_json **schema, bool *strict, rp_error *err) {
    for (const rp_json *inner; (inner = wrapped_in(*schema)); *schema = inner) {
        if (strict) *strict |= rp_json_is_true(rp_json_get(*schema, "strict"));
    }
    /* Both words are annotations in JSON Schema, and both are common in examples. */
    if (rp_json_count(*schema) == 2 && rp_json_get(*schema, "title") &&
        rp_json_get(*schema, "description")) {
        return rp_fail(
            err, RP_INVALID,
            "this is an example rather than a JSON Schema: a title and a description "
            "enforce nothing; add a \"type\" and \"properties\", or write {} for any JSON");
    }
    return rp_schema_check_intent(*schema, err);
}

rp_status rp_schema_check_intent(const rp_json *schema, rp_error *err) {
    static const char hint[] = "a schema looks like {\"type\": \"object\", \"properties\": "
                               "{\"name\": {\"type\": \"string\"}}}";
    const rp_json_type type = rp_json_type_of(schema);
    if (type != RP_JSON_OBJECT && type != RP_JSON_BOOL) {
        return rp_fail(err, RP_INVALID, "a schema must be an object, not %s; %s",
                       rp_json_type_name(type), hint);
    }
    if (constrains(schema)) return RP_OK;
    for (rp_json_member member = {0}; rp_json_next(schema, &member);) {
        if (is_annotation(member.key) || rp_schema_is_keyword(member.key)) continue;
        return rp_fail(err, RP_INVALID,
                       "this is an example rather than a JSON Schema: \"%.60s\" is no keyword, and "
                       "nothing would be enforced; %s",
                       member.key, hint);
    }
    return RP_OK;
}

/* Typed access to json-c's trees, whose own getters coerce silently. */
#include "base/json.h"

#include <json.h>
#include <math.h>
#include <string.h>

void rp_json_free(rp_json **json) {
    json_object_put(*json);
    *json = NULL;
}

rp_json_type rp_json_type_of(const rp_json *json) {
    static const rp_json_type types[] = {
        [json_type_null] = RP_JSON_NULL,     [json_type_boolean] = RP_JSON_BOOL,
        [json_type_double] = RP_JSON_FLOAT,  [json_type_int] = RP_JSON_INT,
        [json_type_object] = RP_JSON_OBJECT, [json_type_array] = RP_JSON_ARRAY,
        [json_type_string] = RP_JSON_STRING,
    };
    return types[json_object_get_type(json)];
}

const char *rp_json_type_name(rp_json_type type) {
    static const char *const names[] = {"null",     "true or false", "an integer", "a number",
                                        "a string", "an array",      "an object"};
    return names[type];
}

bool rp_json_has(const rp_json *object, const char *key) {
    return rp_json_type_of(object) == RP_JSON_OBJECT &&
           json_object_object_get_ex(object, key, NULL);
}

const rp_json *rp_json_get(const rp_json *object, const char *key) {
    rp_json *value = NULL;
    if (rp_json_type_of(object) == RP_JSON_OBJECT) json_object_object_get_ex(object, key, &value);
    return value;
}

const rp_json *rp_json_at(const rp_json *array, size_t index) {
    return rp_json_type_of(array) == RP_JSON_ARRAY ? json_object_array_get_idx(array, index) : NULL;
}

size_t rp_json_count(const rp_json *array_or_object) {
    const rp_json_type type = rp_json_type_of(array_or_object);
    if (type == RP_JSON_ARRAY) return json_object_array_length(array_or_object);
    return type == RP_JSON_OBJECT ? (size_t)json_object_object_length(array_or_object) : 0;
}

const char *rp_json_string(const rp_json *json, size_t *size) {
    const bool is_string = rp_json_type_of(json) == RP_JSON_STRING;
    if (size) *size = is_string ? (size_t)json_object_get_string_len(json) : 0;
    return is_string ? json_object_get_string((rp_json *)json) : NULL;
}

rp_slice rp_json_slice(const rp_json *json) {
    rp_slice text = {0};
    text.data = rp_json_string(json, &text.size);
    return text;
}

bool rp_json_is_true(const rp_json *json) {
    return rp_json_type_of(json) == RP_JSON_BOOL && json_object_get_boolean(json);
}

bool rp_json_equals(const rp_json *json, const char *text) {
    size_t size;
    const char *string = rp_json_string(json, &size);
    return string && size == strlen(text) && memcmp(string, text, size) == 0;
}

bool rp_json_int(const rp_json *json, int64_t *out) {
    if (rp_json_type_of(json) == RP_JSON_INT) {
        if (json_object_get_uint64(json) > INT64_MAX) return false;
        *out = json_object_get_int64(json);
        return true;
    }
    double number;
    if (!rp_json_number(json, &number) || fabs(number) > 0x1p53 || number != trunc(number)) {
        return false;
    }
    *out = (int64_t)number;
    return true;
}

bool rp_json_uint(const rp_json *json, uint64_t *out) {
    int64_t small;
    if (rp_json_int(json, &small)) {
        if (small >= 0) *out = (uint64_t)small;
        return small >= 0;
    }
    if (rp_json_type_of(json) != RP_JSON_INT) return false;
    *out = json_object_get_uint64(json);
    return true;
}

static bool is_number(const rp_json *json) {
    return rp_json_type_of(json) == RP_JSON_INT || rp_json_type_of(json) == RP_JSON_FLOAT;
}

double rp_json_double(const rp_json *json) {
    return is_number(json) ? json_object_get_double(json) : 0;
}

const char *rp_json_spelling(const rp_json *json) {
    const bool is_float = rp_json_type_of(json) == RP_JSON_FLOAT;
    return is_float ? json_object_get_userdata((rp_json *)json) : NULL;
}

bool rp_json_number(const rp_json *json, double *out) {
    if (!is_number(json) || !isfinite(rp_json_double(json))) return false;
    *out = rp_json_double(json);
    return true;
}

bool rp_json_next(const rp_json *object, rp_json_member *member) {
    if (rp_json_type_of(object) != RP_JSON_OBJECT) return false;
    const struct lh_entry *last = member->cursor;
    const struct lh_entry *entry = last ? last->next : json_object_get_object(object)->head;
    if (entry) *member = (rp_json_member){entry->k, entry->v, entry};
    return entry != NULL;
}

rp_status rp_json_expect(const rp_json *json, rp_json_type type, const char *path, rp_error *err) {
    if (rp_json_type_of(json) == type) return RP_OK;
    return rp_fail_field(err, RP_INVALID, path, "must be %s, not %s", rp_json_type_name(type),
                         rp_json_type_name(rp_json_type_of(json)));
}

rp_status rp_json_field(const rp_json *object, const char *key, rp_json_type type,
                        const rp_json **out, rp_error *err) {
    const rp_json *value = rp_json_get(object, key);
    if (!value) return RP_OK;
    RP_TRY(rp_json_expect(value, type, key, err));
    *out = value;
    return RP_OK;
}

rp_status rp_json_field_bool(const rp_json *object, const char *key, bool *out, rp_error *err) {
    const rp_json *value = NULL;
    RP_TRY(rp_json_field(object, key, RP_JSON_BOOL, &value, err));
    if (value) *out = rp_json_is_true(value);
    return RP_OK;
}

rp_status rp_json_field_int(const rp_json *object, const char *key, int32_t least, int32_t most,
                            int32_t *out, rp_error *err) {
    const rp_json *value = rp_json_get(object, key);
    if (!value) return RP_OK;
    int64_t number;
    if (!rp_json_int(value, &number) || number < least || number > most) {
        return rp_fail_field(err, RP_INVALID, key, "must be an integer from %d to %d", least, most);
    }
    *out = (int32_t)number;
    return RP_OK;
}

rp_status rp_json_field_number(const rp_json *object, const char *key, double least, double most,
                               double *out, rp_error *err) {
    const rp_json *value = rp_json_get(object, key);
    if (!value) return RP_OK;
    double number;
    if (!rp_json_number(value, &number) || number < least || number > most) {
        return rp_fail_field(err, RP_INVALID, key, "must be a number from %g to %g", least, most);
    }
    *out = number;
    return RP_OK;
}

rp_status rp_json_field_string(const rp_json *object, const char *key, const char **out,
                               size_t *size, rp_error *err) {
    const rp_json *value = NULL;
    RP_TRY(rp_json_field(object, key, RP_JSON_STRING, &value, err));
    if (value) *out = rp_json_string(value, size);
    return RP_OK;
}

rp_status rp_within(rp_error *err, rp_status status, const char *path) {
    if (status == RP_OK || !err || !err->field_at) return status;
    const char *inner = err->field.text;
    rp_error_rename(err, rp_field_path("%s%s%s", path, inner[0] ? "." : "", inner).text);
    return status;
}

rp_status rp_within_item(rp_error *err, rp_status status, const char *list, size_t index) {
    if (status == RP_OK) return RP_OK;
    return rp_within(err, status, rp_field_path("%s[%zu]", list, index).text);
}

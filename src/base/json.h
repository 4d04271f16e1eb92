/* base/json.h: reading JSON, through json-c.
 *
 * A NULL `rp_json *` is JSON's null, and also what an absent member gives; every function takes
 * it. Members and items belong to their root. Strings are valid UTF-8, end in a NUL and may hold
 * NULs. Several threads may read one tree. */
#ifndef RP_BASE_JSON_H
#define RP_BASE_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/slice.h"

typedef struct json_object rp_json;

typedef enum {
    RP_JSON_NULL,
    RP_JSON_BOOL,
    RP_JSON_INT,
    RP_JSON_FLOAT,
    RP_JSON_STRING,
    RP_JSON_ARRAY,
    RP_JSON_OBJECT,
} rp_json_type;

typedef enum {
    RP_JSON_REQUEST, /* the standard's grammar, with a bound on the number of values */
    RP_JSON_FILE,    /* also what Python writes, NaN and Infinity, and with no bound */
} rp_json_mode;

enum { RP_JSON_MAX_DEPTH = 128 };

/* Skips a byte-order mark, turns a lone escaped surrogate into U+FFFD, and reads an integer past
 * 64 bits as a float. */
rp_status rp_json_parse(const char *text, size_t size, rp_json_mode mode, rp_json **out,
                        rp_error *err);

/* Parses a file that holds an object, read as by rp_text_load. A missing file is RP_NOT_FOUND.
 * Messages have the path. */
rp_status rp_json_load(const char *folder, const char *name, rp_json **out, rp_error *err);

/* Reads a \uXXXX at the text's start, or a surrogate pair of them, as rp_json_parse does. Returns
 * how many bytes that took: 0 if there is none. */
size_t rp_json_unicode_escape(const char *text, size_t size, int32_t *code);

void rp_json_free(rp_json **json);

rp_json_type rp_json_type_of(const rp_json *json);

/* For messages: "a string", "null" and so on. */
const char *rp_json_type_name(rp_json_type type);

/* True also for a member that is null. */
bool rp_json_has(const rp_json *object, const char *key);

/* These give NULL, 0 or false for a value of another type. */
const rp_json *rp_json_get(const rp_json *object, const char *key);
const rp_json *rp_json_at(const rp_json *array, size_t index);
size_t rp_json_count(const rp_json *array_or_object);
const char *rp_json_string(const rp_json *json, size_t *size /* may be NULL */);
rp_slice rp_json_slice(const rp_json *json); /* the same string */
bool rp_json_is_true(const rp_json *json);
bool rp_json_equals(const rp_json *json, const char *text);

/* These return false, and leave *out alone, if the value is not of that kind or does not fit.
 * An integer may be written as a whole float, such as 8.0. A number is finite. */
bool rp_json_int(const rp_json *json, int64_t *out);
bool rp_json_uint(const rp_json *json, uint64_t *out);
bool rp_json_number(const rp_json *json, double *out);

/* Any number, NaN and infinities included. */
double rp_json_double(const rp_json *json);

/* A float's text as it was parsed; NULL for any other value. */
const char *rp_json_spelling(const rp_json *json);

/* Members in the order of the text:
 *     for (rp_json_member member = {0}; rp_json_next(object, &member);) ... */
typedef struct {
    const char *key;
    const rp_json *value;
    const void *cursor;
} rp_json_member;

bool rp_json_next(const rp_json *object, rp_json_member *member);

/* RP_INVALID, with `path` as the error's field, unless the value is of that type. */
rp_status rp_json_expect(const rp_json *json, rp_json_type type, const char *path, rp_error *err);

/* Checked members. One that is absent or null leaves *out alone; one of the wrong type or out of
 * range is RP_INVALID, with the key as the error's field. */
rp_status rp_json_field(const rp_json *object, const char *key, rp_json_type type,
                        const rp_json **out, rp_error *err);
rp_status rp_json_field_bool(const rp_json *object, const char *key, bool *out, rp_error *err);
rp_status rp_json_field_int(const rp_json *object, const char *key, int32_t least, int32_t most,
                            int32_t *out, rp_error *err);
rp_status rp_json_field_number(const rp_json *object, const char *key, double least, double most,
                               double *out, rp_error *err);
rp_status rp_json_field_string(const rp_json *object, const char *key, const char **out,
                               size_t *size /* may be NULL */, rp_error *err);

/* A reader gives an error's path from the object at hand, and each level adds its own part on the
 * way out. Both yield `status`, and put "<path>" or "<list>[<index>]" before that path. */
rp_status rp_within(rp_error *err, rp_status status, const char *path);
rp_status rp_within_item(rp_error *err, rp_status status, const char *list, size_t index);

#endif

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

rp_json_path rp_field_path(const char *format, ...) {
    rp_json_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

void rp_error_set(rp_error *err, const char *format, ...) {
    if (!err) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->field_at = 0;
}

void rp_error_prefix(rp_error *err, rp_status status, const char *format, ...) {
    if (!err || status == RP_OK) return;
    /* A long context is cut, so that the cause keeps at least half of the room. */
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    const rp_error cause = *err;
    rp_error_set(err, "%s: %s", context, cause.message);
}

void rp_error_set_field(rp_error *err, const char *field, const char *format, ...) {
    if (!err) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    rp_error_blame(err, RP_INVALID, "", field, " ");
}

void rp_error_blame(rp_error *err, rp_status status, const char *before, const char *field,
                    const char *after) {
    if (!err || status == RP_OK) return;
    const rp_error cause = *err;
    err->field = rp_field_path("%s", field);
    rp_error_set(err, "%s'%s'%s%s", before, err->field.text, after, cause.message);
    err->field_at = strlen(before) + 1;
}

void rp_error_rename(rp_error *err, const char *field) {
    const rp_error old = *err;
    err->field = rp_field_path("%s", field);
    rp_error_set(err, "%.*s%s%s", (int)old.field_at, old.message, err->field.text,
                 old.message + old.field_at + strlen(old.field.text));
    err->field_at = old.field_at;
}

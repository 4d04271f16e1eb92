#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rp_error_set(rp_error *err, const char *format, ...) {
    if (!err) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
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

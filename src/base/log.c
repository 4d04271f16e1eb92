#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static rp_log_sink *current_sink;

void rp_log_set_sink(rp_log_sink *sink) {
    current_sink = sink;
}

void rp_log(rp_log_level level, const char *format, ...) {
    if (!current_sink) return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7F) *at = ' '; /* parts come from clients */
    }
    current_sink(level, line);
}

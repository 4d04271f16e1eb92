#include "base/json_write.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

static bool needs_escape(char byte) {
    return (unsigned char)byte < ' ' || byte == '"' || byte == '\\';
}

void rp_write_string_byte(rp_buffer *out, char byte) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = byte ? strchr(special, byte) : NULL;
    if (found) {
        rp_buffer_printf(out, "\\%c", letters[found - special]);
    } else if (needs_escape(byte)) {
        rp_buffer_printf(out, "\\u%04x", (unsigned)byte);
    } else {
        rp_buffer_byte(out, byte);
    }
}

static void quote(rp_buffer *out, const char *text, size_t size) {
    rp_buffer_byte(out, '"');
    size_t begin = 0;
    for (size_t at = 0; at < size; at++) {
        if (!needs_escape(text[at])) continue;
        rp_utf8_repair(out, text + begin, at - begin);
        begin = at + 1;
        rp_write_string_byte(out, text[at]);
    }
    if (begin < size) rp_utf8_repair(out, text + begin, size - begin);
    rp_buffer_byte(out, '"');
}

static void begin_value(rp_writer *writer, const char *key) {
    if (writer->needs_comma) rp_buffer_byte(writer->out, ',');
    writer->needs_comma = true;
    if (!key) return;
    quote(writer->out, key, strlen(key));
    rp_buffer_byte(writer->out, ':');
}

void rp_write_raw(rp_writer *writer, const char *key, const char *json, size_t size) {
    begin_value(writer, key);
    rp_buffer_append(writer->out, json, size);
}

void rp_write_object(rp_writer *writer, const char *key) {
    rp_write_raw(writer, key, "{", 1);
    writer->needs_comma = false;
}

void rp_write_object_end(rp_writer *writer) {
    rp_buffer_byte(writer->out, '}');
    writer->needs_comma = true;
}

void rp_write_array(rp_writer *writer, const char *key) {
    rp_write_raw(writer, key, "[", 1);
    writer->needs_comma = false;
}

void rp_write_array_end(rp_writer *writer) {
    rp_buffer_byte(writer->out, ']');
    writer->needs_comma = true;
}

void rp_write_null(rp_writer *writer, const char *key) {
    rp_write_raw(writer, key, "null", 4);
}

void rp_write_bool(rp_writer *writer, const char *key, bool value) {
    rp_write_raw(writer, key, value ? "true" : "false", value ? 4 : 5);
}

void rp_write_int(rp_writer *writer, const char *key, int64_t value) {
    begin_value(writer, key);
    rp_buffer_printf(writer->out, "%" PRId64, value);
}

void rp_write_uint(rp_writer *writer, const char *key, uint64_t value) {
    begin_value(writer, key);
    rp_buffer_printf(writer->out, "%" PRIu64, value);
}

static void write_number(rp_writer *writer, const char *key, double value, bool single) {
    if (!isfinite(value)) {
        rp_write_null(writer, key);
        return;
    }
    char text[40];
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        /* Clients read a double and then narrow it, so that is the round trip to check. */
        const double back = strtod(text, NULL);
        if ((single ? (double)(float)back : back) == value) break;
    }
    rp_write_raw(writer, key, text, strlen(text));
    if (!strpbrk(text, ".e")) rp_buffer_text(writer->out, ".0");
}

void rp_write_float(rp_writer *writer, const char *key, float value) {
    write_number(writer, key, value, true);
}

void rp_write_double(rp_writer *writer, const char *key, double value) {
    write_number(writer, key, value, false);
}

void rp_write_string(rp_writer *writer, const char *key, const char *text, size_t size) {
    begin_value(writer, key);
    quote(writer->out, text, size);
}

void rp_write_text(rp_writer *writer, const char *key, const char *text) {
    if (text) {
        rp_write_string(writer, key, text, strlen(text));
    } else {
        rp_write_null(writer, key);
    }
}

static void write_scalar(rp_writer *writer, const char *key, const rp_json *json) {
    size_t size;
    const char *text = rp_json_string(json, &size);
    const rp_json_type type = rp_json_type_of(json);
    int64_t small;
    uint64_t large;
    if (text) {
        rp_write_string(writer, key, text, size);
    } else if (type == RP_JSON_BOOL) {
        rp_write_bool(writer, key, rp_json_is_true(json));
    } else if (rp_json_spelling(json) && isfinite(rp_json_double(json))) {
        rp_write_raw(writer, key, rp_json_spelling(json), strlen(rp_json_spelling(json)));
    } else if (type == RP_JSON_FLOAT) {
        rp_write_double(writer, key, rp_json_double(json));
    } else if (rp_json_int(json, &small)) {
        rp_write_int(writer, key, small);
    } else if (rp_json_uint(json, &large)) {
        rp_write_uint(writer, key, large);
    } else {
        rp_write_null(writer, key);
    }
}

void rp_write_json(rp_writer *writer, const char *key, const rp_json *json) {
    const rp_json_type type = rp_json_type_of(json);
    if (type == RP_JSON_OBJECT) {
        rp_write_object(writer, key);
        for (rp_json_member member = {0}; rp_json_next(json, &member);) {
            rp_write_json(writer, member.key, member.value);
        }
        rp_write_object_end(writer);
    } else if (type == RP_JSON_ARRAY) {
        rp_write_array(writer, key);
        for (size_t i = 0; i < rp_json_count(json); i++) {
            rp_write_json(writer, NULL, rp_json_at(json, i));
        }
        rp_write_array_end(writer);
    } else {
        write_scalar(writer, key, json);
    }
}

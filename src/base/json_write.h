/* base/json_write.h: compact JSON on one line, always valid UTF-8.
 *
 * Each call takes the member's key, or NULL for an array's item or the root. Commas come by
 * themselves. Failure shows in the buffer's `failed`. */
#ifndef RP_BASE_JSON_WRITE_H
#define RP_BASE_JSON_WRITE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"

/* Starts as {.out = &buffer}. */
typedef struct {
    rp_buffer *out;
    bool needs_comma;
} rp_writer;

void rp_write_object(rp_writer *writer, const char *key);
void rp_write_object_end(rp_writer *writer);
void rp_write_array(rp_writer *writer, const char *key);
void rp_write_array_end(rp_writer *writer);

void rp_write_null(rp_writer *writer, const char *key);
void rp_write_bool(rp_writer *writer, const char *key, bool value);
void rp_write_int(rp_writer *writer, const char *key, int64_t value);
void rp_write_uint(rp_writer *writer, const char *key, uint64_t value);

/* With the fewest digits that give the value back. What is not finite becomes null. */
void rp_write_float(rp_writer *writer, const char *key, float value);
void rp_write_double(rp_writer *writer, const char *key, double value);

/* Bad UTF-8 becomes U+FFFD. A NULL `text` for rp_write_text becomes null. */
void rp_write_string(rp_writer *writer, const char *key, const char *text, size_t size);
void rp_write_text(rp_writer *writer, const char *key, const char *text);

/* One byte of a string whose quotes the caller writes, and whose UTF-8 it knows to be valid. */
void rp_write_string_byte(rp_buffer *out, char byte);

/* A whole tree, with its members in their order and its floats as they were spelled. */
void rp_write_json(rp_writer *writer, const char *key, const rp_json *json);

/* A value that is JSON already. */
void rp_write_raw(rp_writer *writer, const char *key, const char *json, size_t size);

#endif

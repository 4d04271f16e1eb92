/* base/buffer.h: growing arrays of bytes and of token ids.
 *
 * Both start as {0}. A failed allocation sets `failed` and later appends do nothing, so a caller
 * checks once, at the end. */
#ifndef RP_BASE_BUFFER_H
#define RP_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *data; /* NULL until the first append; then followed by a NUL */
    size_t size, capacity;
    bool failed;
} rp_buffer;

void rp_buffer_append(rp_buffer *buffer, const void *bytes, size_t size);
void rp_buffer_text(rp_buffer *buffer, const char *text);
void rp_buffer_byte(rp_buffer *buffer, char byte);
void rp_buffer_printf(rp_buffer *buffer, const char *format, ...) RP_PRINTF(2, 3);

/* Adds `size` bytes for the caller to fill in. Returns them, or NULL on failure. */
char *rp_buffer_extend(rp_buffer *buffer, size_t size);

/* Appends to a buffer that is expected to end up with at most `expected` bytes, so that doubling
 * its room does not overshoot that. */
void rp_buffer_append_within(rp_buffer *buffer, const void *bytes, size_t size, size_t expected);

/* Gives back the room that it does not use. */
void rp_buffer_shrink(rp_buffer *buffer);

/* Keeps at most the first `size` bytes. */
void rp_buffer_truncate(rp_buffer *buffer, size_t size);

/* The contents as a C string, never NULL. */
const char *rp_buffer_string(const rp_buffer *buffer);

/* Leaves the buffer as {0}. */
void rp_buffer_free(rp_buffer *buffer);

typedef struct {
    int32_t *ids;
    size_t count, capacity;
    bool failed;
} rp_tokens;

void rp_tokens_append(rp_tokens *tokens, const int32_t *ids, size_t count);
void rp_tokens_push(rp_tokens *tokens, int32_t id);
void rp_tokens_free(rp_tokens *tokens);

#endif

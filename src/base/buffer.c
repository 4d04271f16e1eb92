#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

char *rp_buffer_extend(rp_buffer *buffer, size_t size) {
    if (buffer->failed || size >= SIZE_MAX - buffer->size ||
        !rp_grow(&buffer->data, &buffer->capacity, buffer->size + size + 1, 1)) {
        buffer->failed = true;
        return NULL;
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return added;
}

void rp_buffer_append(rp_buffer *buffer, const void *bytes, size_t size) {
    char *added = rp_buffer_extend(buffer, size);
    if (added && size) memcpy(added, bytes, size);
}

static bool set_capacity(rp_buffer *buffer, size_t capacity) {
    char *data = rp_realloc(buffer->data, capacity, 1);
    if (!data) return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void rp_buffer_append_within(rp_buffer *buffer, const void *bytes, size_t size, size_t expected) {
    const size_t needed = buffer->size + size;
    if (needed >= buffer->capacity && needed <= expected && buffer->capacity > expected / 2 &&
        !set_capacity(buffer, expected + 1)) {
        buffer->failed = true;
    }
    rp_buffer_append(buffer, bytes, size);
}

void rp_buffer_shrink(rp_buffer *buffer) {
    if (buffer->capacity > buffer->size + 1) set_capacity(buffer, buffer->size + 1);
}

void rp_buffer_text(rp_buffer *buffer, const char *text) {
    rp_buffer_append(buffer, text, strlen(text));
}

void rp_buffer_byte(rp_buffer *buffer, char byte) {
    rp_buffer_append(buffer, &byte, 1);
}

void rp_buffer_printf(rp_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0) buffer->failed = true;
    char *added = rp_buffer_extend(buffer, (size_t)size);
    if (!added) return;
    va_start(arguments, format);
    vsnprintf(added, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

void rp_buffer_truncate(rp_buffer *buffer, size_t size) {
    if (size >= buffer->size) return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

const char *rp_buffer_string(const rp_buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

void rp_buffer_free(rp_buffer *buffer) {
    rp_free(buffer->data);
    *buffer = (rp_buffer){0};
}

void rp_tokens_append(rp_tokens *tokens, const int32_t *ids, size_t count) {
    if (tokens->failed || count == 0) return;
    if (!rp_grow(&tokens->ids, &tokens->capacity, tokens->count + count, sizeof *ids)) {
        tokens->failed = true;
        return;
    }
    memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
}

void rp_tokens_push(rp_tokens *tokens, int32_t id) {
    rp_tokens_append(tokens, &id, 1);
}

void rp_tokens_free(rp_tokens *tokens) {
    rp_free(tokens->ids);
    *tokens = (rp_tokens){0};
}

/* media/bytes.h: signatures and numbers within a file. */
#ifndef RP_MEDIA_BYTES_H
#define RP_MEDIA_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} rp_bytes;

/* Some bytes that a file has at a fixed place. */
typedef struct {
    size_t offset, size;
    const char *text;
} rp_signature;

#define RP_SIGNATURE(offset, literal)                                                              \
    { offset, sizeof(literal) - 1, literal }

static inline bool rp_bytes_have(rp_bytes bytes, rp_signature signature) {
    if (signature.size == 0) return true;
    return bytes.size >= signature.offset + signature.size &&
           memcmp(bytes.data + signature.offset, signature.text, signature.size) == 0;
}

/* What follows the first `count`, if anything. */
static inline rp_bytes rp_bytes_after(rp_bytes bytes, size_t count) {
    if (count > bytes.size) count = bytes.size;
    return (rp_bytes){bytes.data + count, bytes.size - count};
}

/* What follows the ID3 tags at the start, which taggers put before any format. */
static inline rp_bytes rp_bytes_after_tags(rp_bytes file) {
    enum { HEADER = 10, HAS_FOOTER = 0x10 };
    while (file.size >= HEADER && memcmp(file.data, "ID3", 3) == 0 && file.data[3] <= 4) {
        size_t length = 0;
        for (size_t i = 6; i < HEADER; i++) length = length << 7 | (file.data[i] & 0x7F);
        file = rp_bytes_after(file, length + (file.data[5] & HAS_FOOTER ? 2 * HEADER : HEADER));
    }
    return file;
}

/* An unsigned number of at most 8 bytes, or 0 if the bytes end before it does. */
static inline uint64_t rp_bytes_number_at(rp_bytes bytes, size_t offset, size_t size,
                                          bool is_big_endian) {
    const rp_bytes rest = rp_bytes_after(bytes, offset);
    uint64_t number = 0;
    for (size_t i = 0; i < size && size <= rest.size; i++) {
        number = number << 8 | rest.data[is_big_endian ? i : size - 1 - i];
    }
    return number;
}

/* An unsigned number of at most 4 bytes, which the caller knows to be there. */
static inline uint32_t rp_bytes_number(const uint8_t *at, int size, bool is_big_endian) {
    return (uint32_t)rp_bytes_number_at((rp_bytes){at, (size_t)size}, 0, (size_t)size,
                                        is_big_endian);
}

/* Like read(): copies up to `count` bytes from *position, which may lie past the end, and moves it
 * on. Returns how many there were. */
static inline size_t rp_bytes_read(rp_bytes bytes, size_t *position, void *out, size_t count) {
    const rp_bytes rest = rp_bytes_after(bytes, *position);
    if (count > rest.size) count = rest.size;
    if (count > 0) memcpy(out, rest.data, count);
    *position += count;
    return count;
}

#endif

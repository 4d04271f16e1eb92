/* base/utf8.h: strict UTF-8, with no overlong forms and no surrogates. */
#ifndef RP_BASE_UTF8_H
#define RP_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    RP_UTF8_INVALID = -1,
    RP_UTF8_INCOMPLETE = -2, /* the text ends inside a character that is valid so far */
    RP_REPLACEMENT_CHARACTER = 0xFFFD,
};

/* Reads one character from `size` > 0 bytes and returns how many it took, at least one.
 * `*code` is the code point or one of the two errors above. A bad sequence takes its longest
 * valid start, so replacing each gives the same text as Python's errors="replace". */
size_t rp_utf8_decode(const char *text, size_t size, int32_t *code);

/* Writes 1 to 4 bytes and returns how many. */
size_t rp_utf8_encode(int32_t code, char out[4]);

/* How many bytes at the start are ASCII. */
size_t rp_utf8_ascii_prefix(const char *text, size_t size);

/* The length of the longest valid prefix; `size` if all of it is valid. */
size_t rp_utf8_valid_prefix(const char *text, size_t size);

/* Appends the text with U+FFFD in place of each bad sequence. */
void rp_utf8_repair(rp_buffer *out, const char *text, size_t size);

/* 3 if the text starts with a byte-order mark, else 0. */
size_t rp_utf8_bom_size(const char *text, size_t size);

#endif

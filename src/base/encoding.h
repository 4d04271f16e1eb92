/* base/encoding.h: the bytes of a file that a person saved, turned into text. Any thread may call.
 *
 * The text is valid UTF-8 with no byte-order mark and no NUL, and each CRLF or lone CR has become
 * LF. Nothing is guessed or replaced: bytes that the encoding does not allow are an error. */
#ifndef RP_BASE_ENCODING_H
#define RP_BASE_ENCODING_H

#include <stdbool.h>

#include "base/buffer.h"

/* Appends the text. A byte-order mark says what the encoding is. Without one it is `encoding`, as
 * iconv names it, or UTF-8 if that is NULL.
 *
 * Bad bytes are RP_INVALID, with a message that gives their line but shows none of them, since the
 * file may hold secrets. An unknown encoding is RP_UNSUPPORTED. A failure appends nothing. */
rp_status rp_text_decode(const char *bytes, size_t size, const char *encoding, rp_buffer *out,
                         rp_error *err);

/* The same for a whole file, with no encoding named. It is opened as by rp_map_open, so a missing
 * file is RP_NOT_FOUND. Messages include the path. */
rp_status rp_text_load(const char *path, rp_buffer *out, rp_error *err);

/* The encoding that a byte-order mark at the start names, or NULL if there is no mark. */
const char *rp_marked_encoding(const char *bytes, size_t size);

/* The line, counted from 1, that the byte at `offset` is in. */
size_t rp_line_number(const char *text, size_t offset);

#endif

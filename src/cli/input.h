/* cli/input.h: what the user gives in files, pipes and arguments. Text becomes clean UTF-8. */
#ifndef RP_CLI_INPUT_H
#define RP_CLI_INPUT_H

#include "base/buffer.h"
#include "base/file.h"

enum { RP_MAX_INPUT_BYTES = 128 << 20 };

/* Appends the text without a byte-order mark, with LF for CRLF, and with U+FFFD for bad UTF-8,
 * about which it warns. UTF-16 and binary data are refused. `name` is for messages. */
rp_status rp_input_clean(const char *text, size_t size, const char *name, rp_buffer *out,
                         rp_error *err);

/* Appends a whole file or pipe as it is. "-" is standard input, and a leading ~/ is the home. */
rp_status rp_input_read_bytes(const char *path, rp_buffer *out, rp_error *err);

/* Both of the above in one. */
rp_status rp_input_read(const char *path, rp_buffer *out, rp_error *err);

/* What a message calls the path. */
const char *rp_input_name(const char *path);

/* A path that no shell has seen. Unless a file has this very name, it loses its quotes and
 * backslashes, which a terminal adds to a file that is dropped on it. */
rp_status rp_input_unquote(const char *typed, rp_path *out, rp_error *err);

/* Appends a file to the start of a message: its text and an empty line, or nothing if it is blank.
 * The same file gives the same start whatever follows, so it stays cached. On failure `message`
 * keeps its text. */
rp_status rp_input_add_document(const char *path, rp_buffer *message, rp_error *err);

/* Drops white space from the end. */
void rp_input_trim(rp_buffer *text);

#endif

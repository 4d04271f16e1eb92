/* cli/input.h: the user's text, from files, pipes and arguments, as clean UTF-8. */
#ifndef RP_CLI_INPUT_H
#define RP_CLI_INPUT_H

#include "base/buffer.h"
#include "base/error.h"

enum { RP_MAX_INPUT_BYTES = 128 << 20 };

/* Appends the text without a byte-order mark, with LF for CRLF, and with U+FFFD for bad UTF-8,
 * about which it warns. UTF-16 and binary data are refused. `name` is for messages. */
rp_status rp_input_clean(const char *text, size_t size, const char *name, rp_buffer *out,
                         rp_error *err);

/* The same for a whole file or pipe. "-" is standard input, and a leading ~/ is the home. */
rp_status rp_input_read(const char *path, rp_buffer *out, rp_error *err);

/* Appends a file to the start of a message: its text and an empty line, or nothing if it is blank.
 * The same file gives the same start whatever follows, so it stays cached. On failure `message`
 * keeps its text. */
rp_status rp_input_add_document(const char *path, rp_buffer *message, rp_error *err);

/* Drops white space from the end. */
void rp_input_trim(rp_buffer *text);

#endif

/* cli/input.h: what the user gives in files, pipes and arguments. */
#ifndef RP_CLI_INPUT_H
#define RP_CLI_INPUT_H

#include "base/buffer.h"
#include "base/file.h"

enum { RP_MAX_INPUT_BYTES = 128 << 20 };

/* Appends an argument or a line of a chat, which must be UTF-8, with LF for its line ends. `name`
 * is for messages. */
rp_status rp_input_take_typed(const char *text, size_t size, const char *name, rp_buffer *out,
                              rp_error *err);

/* Appends a whole file or pipe as it is. "-" is standard input, and a leading ~/ is the home. */
rp_status rp_input_read_bytes(const char *path, rp_buffer *out, rp_error *err);

/* Appends the text of a file of settings, such as a schema or keys, as rp_text_decode gives it. */
rp_status rp_input_read(const char *path, rp_buffer *out, rp_error *err);

/* What a message calls the path. */
const char *rp_input_name(const char *path);

/* A path that no shell has seen. Unless a file has this very name, it loses its quotes and
 * backslashes, which a terminal adds to a file that is dropped on it. */
rp_status rp_input_unquote(const char *typed, rp_path *out, rp_error *err);

/* Drops white space from the end. */
void rp_input_trim(rp_buffer *text);

#endif

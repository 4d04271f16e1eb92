/* cli/key_file.h: files of secrets. No message shows any of their text. */
#ifndef RP_CLI_KEY_FILE_H
#define RP_CLI_KEY_FILE_H

#include "base/buffer.h"
#include "cli/options.h"

/* Reads a file of API keys, one on each line, into `text`, and pushes a pointer into that for each
 * key. A # at a line's start or after white space begins a comment. A line that is no plausible key
 * is an error, since a heading such as [team] would be a key that anyone could guess. So is a file
 * with no key. `text` starts empty; the caller frees it, on failure too. */
rp_status rp_key_file_read(const char *path, rp_buffer *text, rp_texts *keys, rp_error *err);

/* Leaves the file's first line in `out`, without the white space around it. `out` starts empty; the
 * caller frees it, on failure too. */
rp_status rp_password_file_read(const char *path, rp_buffer *out, rp_error *err);

#endif

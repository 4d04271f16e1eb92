/* terminal/terminal.h: writing for a person to read. Any thread may call. */
#ifndef RP_TERMINAL_TERMINAL_H
#define RP_TERMINAL_TERMINAL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/log.h"

/* Whether the stream is a terminal that understands escape sequences. */
bool rp_terminal_is_capable(FILE *stream);

/* The width of standard error's terminal; 80 if it is not known. */
int rp_terminal_columns(void);

/* Writes text from a model, a file or a server so that it cannot command a terminal. Newlines and
 * tabs pass, carriage returns are dropped, and other control characters become visible signs. */
void rp_terminal_write(FILE *stream, const char *text, size_t size);

/* One line on standard error, dim on a terminal. */
void rp_terminal_note(const char *format, ...) RP_PRINTF(1, 2);

/* Sends log lines of this level and above to standard error. Call before other threads start. */
void rp_terminal_show_log(rp_log_level least);

typedef struct {
    char text[16];
} rp_size_text;

/* Such as "512 MiB" or "1.5 GiB". */
rp_size_text rp_format_size(uint64_t bytes);

#endif

/* cli/line_reader.h: lines from standard input, with editing and history on a terminal.
 * Call rp_interrupt_catch first. Main thread only. */
#ifndef RP_CLI_LINE_READER_H
#define RP_CLI_LINE_READER_H

#include "base/buffer.h"
#include "base/error.h"

typedef struct rp_line_reader rp_line_reader;

typedef enum { RP_LINE_READ, RP_LINE_INTERRUPTED, RP_LINE_END } rp_line_result;

rp_status rp_line_reader_open(rp_line_reader **out, rp_error *err);
void rp_line_reader_free(rp_line_reader **reader);

/* Replaces `line` with the next one, without its ending and not yet checked as text. The prompt
 * is shown only on a terminal. */
rp_status rp_line_reader_next(rp_line_reader *reader, const char *prompt, rp_buffer *line,
                              rp_line_result *result, rp_error *err);

#endif

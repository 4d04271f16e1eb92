/* support/lines.h: a driver that gets a JSON request on each line of its input. */
#ifndef RP_TESTS_LINES_H
#define RP_TESTS_LINES_H

#include "base/json_write.h"

/* Writes members into the reply's object. */
typedef rp_status line_handler(const void *context, const rp_json *request, rp_writer *writer,
                               rp_error *err);

/* Prints one object for each line, which after a failure has "status" and "error". */
void answer_lines(line_handler *handler, const void *context);

#endif

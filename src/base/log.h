/* base/log.h: lines for the operator. Nothing is printed until the program sets a sink. */
#ifndef RP_BASE_LOG_H
#define RP_BASE_LOG_H

#include "base/error.h"

typedef enum { RP_LOG_INFO, RP_LOG_WARNING, RP_LOG_ERROR } rp_log_level;

/* Called from any thread, with one line that has no newline and no control character. */
typedef void rp_log_sink(rp_log_level level, const char *line);

/* Call before other threads start. */
void rp_log_set_sink(rp_log_sink *sink);

void rp_log(rp_log_level level, const char *format, ...) RP_PRINTF(2, 3);

#endif

/* terminal/interrupt.h: Ctrl-C as a request to stop what is being done. Main thread only. */
#ifndef RP_TERMINAL_INTERRUPT_H
#define RP_TERMINAL_INTERRUPT_H

#include <stdbool.h>

#include "base/error.h"

/* From now on SIGINT is only noted. A blocking read that it meets fails with EINTR. */
rp_status rp_interrupt_catch(rp_error *err);

/* Whether one has come since the last call. */
bool rp_interrupt_take(void);

/* Sleeps until `fd` is readable or an interrupt waits to be taken, or for at most `milliseconds`
 * unless that is negative. Returns whether `fd` is readable. */
bool rp_interrupt_wait(int fd, int milliseconds);

#endif

/* server/watchdog.h: a deadline for each connection. The HTTP library's timeout starts again with
 * every byte, so by itself it would let a client hold a thread for ever. Any thread may call. */
#ifndef RP_SERVER_WATCHDOG_H
#define RP_SERVER_WATCHDOG_H

#include "base/error.h"

typedef struct rp_watchdog rp_watchdog;
typedef struct rp_watch rp_watch;

rp_status rp_watchdog_start(rp_watchdog **out, rp_error *err);

/* Every watch must have been removed. */
void rp_watchdog_stop(rp_watchdog **watchdog);

/* Shuts the socket down once rp_now() passes the deadline, which may be INFINITY. The socket must
 * stay open until the watch is removed. NULL if there is no memory. */
rp_watch *rp_watch_add(rp_watchdog *watchdog, int socket, double deadline);
void rp_watch_set(rp_watch *watch, double deadline);
void rp_watch_remove(rp_watch *watch);

#endif

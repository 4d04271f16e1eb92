/* server/http/watchdog.h: closes connections that are overdue, or that are in the way of new ones.
 *
 * The HTTP library's timeout starts again with every byte, so by itself it would let a client hold
 * a thread for ever. And at its limit on connections it turns new ones away, so idle ones could
 * shut out everyone else. Any thread may call. */
#ifndef RP_SERVER_HTTP_WATCHDOG_H
#define RP_SERVER_HTTP_WATCHDOG_H

#include "base/error.h"

typedef struct rp_watchdog rp_watchdog;
typedef struct rp_watch rp_watch;

rp_status rp_watchdog_start(int max_connections, rp_watchdog **out, rp_error *err);

/* Every watch must have been removed. */
void rp_watchdog_stop(rp_watchdog **watchdog);

/* Shuts the socket down once rp_now() passes the deadline. The socket must stay open until the
 * watch is removed. With too many connections, the one whose watch was set longest ago is shut down
 * at once. NULL if there is no memory. */
rp_watch *rp_watch_add(rp_watchdog *watchdog, int socket, double deadline);

/* Call it whenever the connection makes progress. With a deadline of INFINITY it is never shut
 * down, for either reason. */
void rp_watch_set(rp_watch *watch, double deadline);
void rp_watch_remove(rp_watch *watch);

#endif

/* base/wait.h: the ways to wait that differ between systems.
 *
 * Each has a path for Linux and one in plain POSIX, which RP_PLAIN_POSIX also chooses on Linux. */
#ifndef RP_BASE_WAIT_H
#define RP_BASE_WAIT_H

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* For a condition that rp_cond_wait_until will wait on. */
void rp_cond_init_timed(pthread_cond_t *condition);

/* `deadline` is finite, and on the clock of rp_now. Like any such wait, it may end early. */
void rp_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

/* As poll on polled[0, count), but it also ends when the socket's peer hangs up, and then sets
 * *gone. It reads nothing, and uses polled[count] for the socket. In plain POSIX, a hang-up that
 * follows unread bytes may show only once the connection is reset. */
int rp_poll_with_peer(struct pollfd *polled, size_t count, int socket, int milliseconds,
                      bool *gone);

#endif

/* base/wait.h: the ways to wait that differ between systems.
 *
 * Each has a path for Linux and one in plain POSIX, which RP_PLAIN_POSIX also chooses on Linux. */
#ifndef RP_BASE_WAIT_H
#define RP_BASE_WAIT_H

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#if defined(__linux__) && !defined(RP_PLAIN_POSIX)
#include <semaphore.h>
typedef sem_t rp_semaphore;
#else /* macOS has no unnamed semaphores */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    int count;
} rp_semaphore;
#endif

/* Each post lets one wait end. On Linux a post takes no lock, so it waits for no other thread. */
void rp_semaphore_init(rp_semaphore *semaphore);
void rp_semaphore_destroy(rp_semaphore *semaphore);
void rp_semaphore_post(rp_semaphore *semaphore);
void rp_semaphore_wait(rp_semaphore *semaphore);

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

#include "base/wait.h"

#include <errno.h>
#include <math.h>
#include <sys/socket.h>

#include "base/clock.h"

static struct timespec to_timespec(double seconds) {
    return (struct timespec){(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
}

#if defined(__linux__) && !defined(RP_PLAIN_POSIX)

void rp_semaphore_init(rp_semaphore *semaphore) {
    sem_init(semaphore, 0, 0);
}

void rp_semaphore_destroy(rp_semaphore *semaphore) {
    sem_destroy(semaphore);
}

void rp_semaphore_post(rp_semaphore *semaphore) {
    sem_post(semaphore);
}

void rp_semaphore_wait(rp_semaphore *semaphore) {
    while (sem_wait(semaphore) != 0 && errno == EINTR) continue;
}

void rp_cond_init_timed(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void rp_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    const struct timespec until = to_timespec(deadline);
    pthread_cond_timedwait(condition, lock, &until);
}

int rp_poll_with_peer(struct pollfd *polled, size_t count, int socket, int milliseconds,
                      bool *gone) {
    polled[count] = (struct pollfd){.fd = socket, .events = POLLRDHUP};
    const int result = poll(polled, count + 1, milliseconds);
    *gone = polled[count].revents != 0;
    return result;
}

#else

void rp_semaphore_init(rp_semaphore *semaphore) {
    pthread_mutex_init(&semaphore->lock, NULL);
    pthread_cond_init(&semaphore->posted, NULL);
    semaphore->count = 0;
}

void rp_semaphore_destroy(rp_semaphore *semaphore) {
    pthread_cond_destroy(&semaphore->posted);
    pthread_mutex_destroy(&semaphore->lock);
}

void rp_semaphore_post(rp_semaphore *semaphore) {
    pthread_mutex_lock(&semaphore->lock);
    semaphore->count++;
    pthread_cond_signal(&semaphore->posted);
    pthread_mutex_unlock(&semaphore->lock);
}

void rp_semaphore_wait(rp_semaphore *semaphore) {
    pthread_mutex_lock(&semaphore->lock);
    while (semaphore->count == 0) pthread_cond_wait(&semaphore->posted, &semaphore->lock);
    semaphore->count--;
    pthread_mutex_unlock(&semaphore->lock);
}

void rp_cond_init_timed(pthread_cond_t *condition) {
    pthread_cond_init(condition, NULL);
}

void rp_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    const struct timespec until =
        to_timespec((double)wall.tv_sec + 1e-9 * (double)wall.tv_nsec + (deadline - rp_now()));
    pthread_cond_timedwait(condition, lock, &until);
}

typedef enum { SILENT, HAS_SENT, GONE } peer_state;

static peer_state peek(int socket) {
    char byte;
    const ssize_t size = recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    if (size >= 0) return size > 0 ? HAS_SENT : GONE;
    return errno == EAGAIN || errno == EINTR ? SILENT : GONE;
}

int rp_poll_with_peer(struct pollfd *polled, size_t count, int socket, int milliseconds,
                      bool *gone) {
    /* Unread bytes would end every wait at once. */
    const peer_state before = peek(socket);
    polled[count] = (struct pollfd){.fd = socket, .events = before == HAS_SENT ? 0 : POLLIN};
    const int result = poll(polled, (nfds_t)count + 1, before == GONE ? 0 : milliseconds);
    const int events = polled[count].revents;
    *gone = before == GONE || (events & ~POLLIN) || (events && peek(socket) == GONE);
    return result;
}

#endif

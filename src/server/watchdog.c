#include "server/watchdog.h"

#include <math.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/wait.h"

struct rp_watch {
    rp_watchdog *watchdog;
    rp_watch *previous, *next;
    int socket;
    double deadline;
};

struct rp_watchdog {
    pthread_t thread;
    pthread_mutex_t lock; /* over all that follows, and the watches */
    pthread_cond_t changed;
    rp_watch ring;  /* the head of the list, itself no watch */
    double wake_at; /* no deadline is earlier */
    bool stopping;
};

/* Returns the next deadline. */
static double close_overdue(rp_watchdog *watchdog) {
    const double now = rp_now();
    double next = now + 3600;
    for (rp_watch *watch = watchdog->ring.next; watch != &watchdog->ring; watch = watch->next) {
        if (watch->deadline <= now) {
            shutdown(watch->socket, SHUT_RDWR);
            watch->deadline = INFINITY;
        }
        next = fmin(next, watch->deadline);
    }
    return next;
}

static void *patrol(void *argument) {
    rp_watchdog *watchdog = argument;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->stopping) {
        watchdog->wake_at = close_overdue(watchdog);
        rp_cond_wait_until(&watchdog->changed, &watchdog->lock, watchdog->wake_at);
    }
    pthread_mutex_unlock(&watchdog->lock);
    return NULL;
}

static void destroy(rp_watchdog **watchdog) {
    pthread_cond_destroy(&(*watchdog)->changed);
    pthread_mutex_destroy(&(*watchdog)->lock);
    rp_free(*watchdog);
    *watchdog = NULL;
}

rp_status rp_watchdog_start(rp_watchdog **out, rp_error *err) {
    rp_watchdog *watchdog = *out = rp_alloc(1, sizeof *watchdog);
    if (!watchdog) return rp_no_memory(err);
    watchdog->ring.previous = watchdog->ring.next = &watchdog->ring;
    rp_cond_init_timed(&watchdog->changed);
    pthread_mutex_init(&watchdog->lock, NULL);
    if (pthread_create(&watchdog->thread, NULL, patrol, watchdog) == 0) return RP_OK;
    destroy(out);
    return rp_fail(err, RP_NO_MEMORY, "cannot start a thread");
}

void rp_watchdog_stop(rp_watchdog **watchdog) {
    if (!*watchdog) return;
    pthread_mutex_lock(&(*watchdog)->lock);
    (*watchdog)->stopping = true;
    pthread_cond_signal(&(*watchdog)->changed);
    pthread_mutex_unlock(&(*watchdog)->lock);
    pthread_join((*watchdog)->thread, NULL);
    destroy(watchdog);
}

rp_watch *rp_watch_add(rp_watchdog *watchdog, int socket, double deadline) {
    rp_watch *watch = rp_alloc(1, sizeof *watch);
    if (!watch) return NULL;
    pthread_mutex_lock(&watchdog->lock);
    *watch = (rp_watch){watchdog, &watchdog->ring, watchdog->ring.next, socket, INFINITY};
    watch->previous->next = watch->next->previous = watch;
    pthread_mutex_unlock(&watchdog->lock);
    rp_watch_set(watch, deadline);
    return watch;
}

void rp_watch_set(rp_watch *watch, double deadline) {
    rp_watchdog *watchdog = watch->watchdog;
    pthread_mutex_lock(&watchdog->lock);
    watch->deadline = deadline;
    if (deadline < watchdog->wake_at) pthread_cond_signal(&watchdog->changed);
    pthread_mutex_unlock(&watchdog->lock);
}

void rp_watch_remove(rp_watch *watch) {
    pthread_mutex_lock(&watch->watchdog->lock);
    watch->previous->next = watch->next;
    watch->next->previous = watch->previous;
    pthread_mutex_unlock(&watch->watchdog->lock);
    rp_free(watch);
}

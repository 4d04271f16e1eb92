#include "server/http/watchdog.h"

#include <math.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/wait.h"

enum { SECONDS_BETWEEN_WARNINGS = 10 };

struct rp_watch {
    rp_watchdog *watchdog;
    rp_watch *previous, *next;
    int socket;
    double deadline;
    bool is_shut;
};

struct rp_watchdog {
    pthread_t thread;
    pthread_mutex_t lock; /* over all that follows, and the watches */
    pthread_cond_t changed;
    rp_watch ring;  /* the head of the list, itself no watch; the one set longest ago is last */
    double wake_at; /* no deadline is earlier */
    bool stopping;
    int n_open, max_open; /* those that have not been shut down */
    int n_evicted;        /* since the last warning */
    double warn_at;       /* the next warning comes no sooner */
};

static void shut(rp_watch *watch) {
    shutdown(watch->socket, SHUT_RDWR);
    watch->watchdog->n_open--;
    watch->is_shut = true;
    watch->deadline = INFINITY;
}

static void link_first(rp_watch *watch) {
    watch->previous = &watch->watchdog->ring;
    watch->next = watch->previous->next;
    watch->previous->next = watch->next->previous = watch;
}

static void unlink_watch(rp_watch *watch) {
    watch->previous->next = watch->next;
    watch->next->previous = watch->previous;
}

/* Where requests fill most of the connections, the few that are idle have only just been opened.
 * They are spared, or each newcomer would close the one before it. */
static void evict_idlest(rp_watchdog *watchdog) {
    const int n_spared = watchdog->max_open / 4;
    rp_watch *idlest = NULL;
    int n_idle = 0;
    for (rp_watch *watch = watchdog->ring.previous; watch != &watchdog->ring && n_idle <= n_spared;
         watch = watch->previous) {
        if (!isinf(watch->deadline) && n_idle++ == 0) idlest = watch;
    }
    if (!idlest || n_idle <= n_spared) return;
    shut(idlest);
    if (watchdog->n_evicted++ == 0) pthread_cond_signal(&watchdog->changed);
}

/* Returns when it should be called again. The log may be slow, so it is written without the lock.
 */
static double warn_of_evictions(rp_watchdog *watchdog) {
    const int count = watchdog->n_evicted;
    if (count == 0) return INFINITY;
    if (rp_now() < watchdog->warn_at) return watchdog->warn_at;
    watchdog->n_evicted = 0;
    watchdog->warn_at = rp_now() + SECONDS_BETWEEN_WARNINGS;
    pthread_mutex_unlock(&watchdog->lock);
    rp_log(RP_LOG_WARNING,
           "the limit of %d connections was reached, so the idlest gave way to new ones (%d "
           "closed); some client opens connections and does not close them",
           watchdog->max_open, count);
    pthread_mutex_lock(&watchdog->lock);
    return watchdog->warn_at;
}

/* Returns the next deadline. */
static double close_overdue(rp_watchdog *watchdog) {
    const double now = rp_now();
    double next = now + 3600;
    for (rp_watch *watch = watchdog->ring.next; watch != &watchdog->ring; watch = watch->next) {
        if (watch->deadline <= now) shut(watch);
        next = fmin(next, watch->deadline);
    }
    return next;
}

static void *patrol(void *argument) {
    rp_watchdog *watchdog = argument;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->stopping) {
        const double warn_at = warn_of_evictions(watchdog);
        watchdog->wake_at = fmin(close_overdue(watchdog), warn_at);
        if (watchdog->stopping) break; /* told while the warning was written */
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

rp_status rp_watchdog_start(int max_connections, rp_watchdog **out, rp_error *err) {
    rp_watchdog *watchdog = *out = rp_alloc(1, sizeof *watchdog);
    if (!watchdog) return rp_no_memory(err);
    watchdog->ring.previous = watchdog->ring.next = &watchdog->ring;
    watchdog->max_open = max_connections;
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
    if (watchdog->n_open++ >= watchdog->max_open) evict_idlest(watchdog);
    *watch = (rp_watch){.watchdog = watchdog, .socket = socket, .deadline = INFINITY};
    link_first(watch);
    pthread_mutex_unlock(&watchdog->lock);
    rp_watch_set(watch, deadline);
    return watch;
}

void rp_watch_set(rp_watch *watch, double deadline) {
    rp_watchdog *watchdog = watch->watchdog;
    pthread_mutex_lock(&watchdog->lock);
    unlink_watch(watch);
    link_first(watch);
    if (!watch->is_shut) watch->deadline = deadline;
    if (deadline < watchdog->wake_at) pthread_cond_signal(&watchdog->changed);
    pthread_mutex_unlock(&watchdog->lock);
}

void rp_watch_remove(rp_watch *watch) {
    pthread_mutex_lock(&watch->watchdog->lock);
    unlink_watch(watch);
    watch->watchdog->n_open -= !watch->is_shut;
    pthread_mutex_unlock(&watch->watchdog->lock);
    rp_free(watch);
}

/* engine/monitor.h: the engine's one lock, and the way in which other threads wake its thread.
 *
 * The lock guards every field that is marked as shared. The engine thread holds it only briefly: to
 * collect new jobs and cancellations, and to publish a step's events with its statistics. */
#ifndef RP_ENGINE_MONITOR_H
#define RP_ENGINE_MONITOR_H

#include <pthread.h>
#include <stdbool.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t news_came, news_taken;
    bool has_news;
} rp_monitor;

/* The caller holds the lock. */
static inline void rp_monitor_wake(rp_monitor *monitor) {
    monitor->has_news = true;
    pthread_cond_signal(&monitor->news_came);
}

#endif

#include "media/allowance.h"

#include <pthread.h>
#include <stdint.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static size_t taken;
static uint64_t next_ticket, now_serving;

void rp_allowance_take(size_t size) {
    if (size <= RP_SMALL_AMOUNT) return;
    pthread_mutex_lock(&lock);
    const uint64_t ticket = next_ticket++;
    while (ticket != now_serving || (taken > 0 && taken + size > RP_ALLOWANCE)) {
        pthread_cond_wait(&changed, &lock);
    }
    taken += size;
    now_serving++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void rp_allowance_give(size_t size) {
    if (size <= RP_SMALL_AMOUNT) return;
    pthread_mutex_lock(&lock);
    taken -= size;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

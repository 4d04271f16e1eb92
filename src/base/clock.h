/* base/clock.h: a clock for intervals. */
#ifndef RP_BASE_CLOCK_H
#define RP_BASE_CLOCK_H

#include <time.h>

/* Seconds since some fixed moment. It never goes back. */
static inline double rp_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif

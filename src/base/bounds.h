/* base/bounds.h: the smaller and the larger of two counts, and a quotient that is rounded up. */
#ifndef RP_BASE_BOUNDS_H
#define RP_BASE_BOUNDS_H

#include <stdint.h>

static inline int32_t rp_smaller(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static inline int32_t rp_larger(int32_t a, int32_t b) {
    return a > b ? a : b;
}

static inline int32_t rp_divide_up(int64_t n, int64_t divisor) {
    return (int32_t)((n + divisor - 1) / divisor);
}

#endif

/* backend/cpu/prefetch.h: fetches activations a little before they are used. Between two operations
 * they lie in the last cache level, or in another core's own cache. */
#ifndef RP_BACKEND_CPU_PREFETCH_H
#define RP_BACKEND_CPU_PREFETCH_H

#include <stddef.h>

enum { RP_PREFETCH_LINE = 64 };

static inline void rp_prefetch(const void *data, size_t size) {
    for (size_t at = 0; at < size; at += RP_PREFETCH_LINE)
        __builtin_prefetch((const char *)data + at);
}

static inline void rp_prefetch_to_write(const void *data, size_t size) {
    for (size_t at = 0; at < size; at += RP_PREFETCH_LINE) {
#if defined(__x86_64__) /* the builtin needs -mprfchw; a CPU without the instruction ignores it */
        __asm__ volatile("prefetchw (%0)" : : "r"((const char *)data + at));
#else
        __builtin_prefetch((const char *)data + at, 1);
#endif
    }
}

#endif

/* base/alloc.h: all of our heap memory comes through here, so that sizes are checked against
 * overflow, a thread's memory can be metered, and tests can make any allocation fail. Any thread
 * may call. */
#ifndef RP_BASE_ALLOC_H
#define RP_BASE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed memory for `count` items, or NULL. A count of 0 still gives a pointer. */
void *rp_alloc(size_t count, size_t size);

/* Like realloc: new bytes are not zeroed, and on failure `memory` stays valid. */
void *rp_realloc(void *memory, size_t count, size_t size);

/* Makes room for `needed` items in the array that `*(void **)array` points to, by doubling.
 * On failure nothing changes. */
bool rp_grow(void *array, size_t *capacity, size_t needed, size_t size);

/* A copy of `size` bytes with a NUL after them, or NULL. */
char *rp_copy_text(const char *text, size_t size);

void rp_free(void *memory);

/* Zeroed, page-aligned address space that takes memory only where it is written. */
void *rp_reserve(size_t size);
void rp_unreserve(void *memory, size_t size);

/* A meter counts the heap memory that one thread allocates, less what it frees, so that its owner
 * can hold that thread to a budget. It belongs to that thread. */
typedef struct rp_meter {
    size_t used;
    size_t low, high; /* while `used` stays between these, the owner is not asked */
    /* Called before `used` leaves that range, and sets a new one. If it returns false, the
     * allocation fails. It may not refuse a fall, and must not allocate. */
    bool (*ask)(struct rp_meter *meter, size_t new_used);
} rp_meter;

/* Meters this thread from now on, or stops with NULL. Returns the meter that it had before. Stop
 * around code that frees what another thread allocated, or that allocates for a shared cache. */
rp_meter *rp_meter_use(rp_meter *meter);

/* These count memory that does not come from rp_alloc, such as a library's. With no meter they do
 * nothing. Treat false as a failed allocation. */
bool rp_meter_add(size_t bytes);
void rp_meter_remove(size_t bytes);

/* For tests: after `successes` more allocations, one fails. A negative number turns this off. */
void rp_alloc_fail_after(int64_t successes);

#endif

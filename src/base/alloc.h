/* base/alloc.h: all of our heap memory comes through here, so that sizes are checked against
 * overflow and tests can make any allocation fail. Any thread may call. */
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

/* For tests: after `successes` more allocations, one fails. A negative number turns this off. */
void rp_alloc_fail_after(int64_t successes);

#endif

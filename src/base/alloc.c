#include "base/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static atomic_int_fast64_t successes_left = -1;

void rp_alloc_fail_after(int64_t successes) {
    atomic_store(&successes_left, successes);
}

static bool must_fail(void) {
    return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&successes_left, 1) == 0;
}

void *rp_alloc(size_t count, size_t size) {
    size_t total;
    if (must_fail() || __builtin_mul_overflow(count, size, &total)) return NULL;
    return calloc(1, total ? total : 1);
}

void *rp_realloc(void *memory, size_t count, size_t size) {
    size_t total;
    if (must_fail() || __builtin_mul_overflow(count, size, &total)) return NULL;
    return realloc(memory, total ? total : 1);
}

bool rp_grow(void *array, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return true;
    size_t wanted = *capacity > needed / 2 && *capacity < SIZE_MAX / 2 ? 2 * *capacity : needed;
    if (wanted < 8) wanted = 8;
    void *memory;
    memcpy(&memory, array, sizeof memory);
    memory = rp_realloc(memory, wanted, size);
    if (!memory) return false;
    memcpy(array, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}

char *rp_copy_text(const char *text, size_t size) {
    char *copy = size < SIZE_MAX ? rp_alloc(size + 1, 1) : NULL;
    if (copy && size) memcpy(copy, text, size);
    return copy;
}

void rp_free(void *memory) {
    free(memory);
}

void *rp_reserve(size_t size) {
    if (must_fail()) return NULL;
    void *memory = mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    madvise(memory, size, MADV_HUGEPAGE); /* advice only: fewer TLB misses on KV and activations */
#endif
    return memory;
}

void rp_unreserve(void *memory, size_t size) {
    if (memory) munmap(memory, size ? size : 1);
}

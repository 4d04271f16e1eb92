#include "base/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

static _Thread_local rp_meter *meter;
static atomic_int_fast64_t successes_left = -1;

void rp_alloc_fail_after(int64_t successes) {
    atomic_store(&successes_left, successes);
}

static bool must_fail(void) {
    return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&successes_left, 1) == 0;
}

rp_meter *rp_meter_use(rp_meter *new_meter) {
    rp_meter *old_meter = meter;
    meter = new_meter;
    return old_meter;
}

bool rp_meter_add(size_t bytes) {
    if (!meter) return true;
    const size_t used = bytes < SIZE_MAX - meter->used ? meter->used + bytes : SIZE_MAX;
    if (used > meter->high && !meter->ask(meter, used)) return false;
    meter->used = used;
    return true;
}

void rp_meter_remove(size_t bytes) {
    if (!meter) return;
    const size_t used = bytes < meter->used ? meter->used - bytes : 0;
    if (used < meter->low) meter->ask(meter, used);
    meter->used = used;
}

/* The allocator rounds sizes up, and only that size is known when a block is freed. */
static size_t block_size(void *memory) {
#ifdef __APPLE__
    return malloc_size(memory);
#else
    return malloc_usable_size(memory);
#endif
}

static void *allocate(void *old, size_t count, size_t size, bool zeroed) {
    size_t total;
    if (must_fail() || __builtin_mul_overflow(count, size, &total)) return NULL;
    const size_t before = meter && old ? block_size(old) : 0;
    const size_t counted = total > before ? total : before;
    if (total > before && !rp_meter_add(total - before)) return NULL;
    void *memory = zeroed ? calloc(1, total ? total : 1) : realloc(old, total ? total : 1);
    if (!meter) return memory;
    const size_t after = memory ? block_size(memory) : before;
    if (after >= counted) {
        meter->used += after - counted;
    } else {
        rp_meter_remove(counted - after);
    }
    return memory;
}

void *rp_alloc(size_t count, size_t size) {
    return allocate(NULL, count, size, true);
}

void *rp_realloc(void *memory, size_t count, size_t size) {
    return allocate(memory, count, size, false);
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
    const size_t size = meter && memory ? block_size(memory) : 0;
    free(memory);
    rp_meter_remove(size);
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

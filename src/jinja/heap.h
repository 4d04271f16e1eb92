/* jinja/heap.h: the memory, the budget and the first error of one rendering.
 *
 * Objects are reference-counted, but only containers and the pool count. A new object belongs to
 * the pool, which the interpreter drains after each statement. So a filter frees nothing, and a
 * loop's garbage never piles up. Cycles last until the heap is freed.
 *
 * Errors stick: after the first, every call does nothing and yields an undefined or empty value.
 * Callers check `status` only to leave loops. One thread at a time. */
#ifndef RP_JINJA_HEAP_H
#define RP_JINJA_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Of statements, expressions, macro calls and nested values together. It keeps the stack under
 * 256 kB. */
enum { RP_HEAP_MAX_DEPTH = 400, RP_BYTES_PER_STEP = 32 };

/* Where a byte came from: 0 for the template, and otherwise a number that the caller chose. */
typedef uint32_t rp_mark;

/* The bytes from the previous run's end to this one's have this mark. */
typedef struct {
    size_t end;
    rp_mark mark;
} rp_mark_run;

/* Either a container or a text. */
typedef struct rp_object {
    struct rp_object *previous, *next;
    size_t references;
    struct rp_value *items;
    size_t count, capacity;
    char *bytes;
    size_t size, room;
    rp_mark_run *runs;
    size_t n_runs, run_capacity;
} rp_object;

/* Starts as {0}, which has no limits. */
typedef struct {
    rp_status status;
    rp_error error;
    rp_object *objects, **pool;
    size_t pool_count, pool_capacity;
    size_t memory, max_memory;
    size_t borrowed; /* bytes of JSON strings that values point into */
    uint64_t steps, max_steps;
    int depth;
} rp_heap;

void rp_heap_free(rp_heap *heap);

void rp_heap_fail(rp_heap *heap, rp_status status, const char *format, ...) RP_PRINTF(3, 4);

/* An empty object in the pool, or NULL after any failure. */
rp_object *rp_heap_object(rp_heap *heap);

/* rp_grow, within the heap's limit. */
bool rp_heap_grow(rp_heap *heap, void *array, size_t *capacity, size_t needed, size_t size);

/* These take NULL. `keep` gives the pool a reference; `release` drops a container's. */
void rp_heap_keep(rp_heap *heap, rp_object *object);
void rp_heap_release(rp_heap *heap, rp_object *object);

/* Drops what the pool has gained since its pool_count was `count`. */
void rp_heap_drain(rp_heap *heap, size_t count);

/* Counts work. These return false after any failure. */
static inline bool rp_heap_charge(rp_heap *heap, uint64_t steps) {
    heap->steps += steps;
    if (heap->max_steps && heap->steps > heap->max_steps) {
        rp_heap_fail(heap, RP_INVALID, "rendering takes too many steps");
    }
    return heap->status == RP_OK;
}

static inline bool rp_heap_charge_bytes(rp_heap *heap, size_t size) {
    return rp_heap_charge(heap, 1 + size / RP_BYTES_PER_STEP);
}

/* Brackets a recursive call. Leave only if entering succeeded. */
static inline bool rp_heap_enter(rp_heap *heap) {
    if (heap->depth >= RP_HEAP_MAX_DEPTH) {
        rp_heap_fail(heap, RP_INVALID, "calls or values are nested too deeply");
    }
    if (!rp_heap_charge(heap, 1)) return false;
    heap->depth++;
    return true;
}

static inline void rp_heap_leave(rp_heap *heap) {
    heap->depth--;
}

#endif

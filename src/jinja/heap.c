#include "jinja/heap.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "jinja/value.h"

void rp_heap_fail(rp_heap *heap, rp_status status, const char *format, ...) {
    if (heap->status != RP_OK) return;
    heap->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(heap->error.message, sizeof heap->error.message, format, arguments);
    va_end(arguments);
}

static bool has_room(rp_heap *heap, size_t count, size_t size) {
    const size_t limit = heap->max_memory ? heap->max_memory : SIZE_MAX / 4;
    if (heap->memory > limit || count > (limit - heap->memory) / size) {
        rp_heap_fail(heap, RP_INVALID, "rendering needs too much memory");
    }
    return heap->status == RP_OK;
}

bool rp_heap_grow(rp_heap *heap, void *array, size_t *capacity, size_t needed, size_t size) {
    const size_t before = *capacity;
    if (needed <= before) return heap->status == RP_OK;
    if (!has_room(heap, needed - before > before ? needed - before : before, size)) return false;
    if (!rp_grow(array, capacity, needed, size)) {
        rp_heap_fail(heap, RP_NO_MEMORY, "out of memory");
        return false;
    }
    heap->memory += (*capacity - before) * size;
    return true;
}

void rp_heap_keep(rp_heap *heap, rp_object *object) {
    if (!object || !rp_heap_grow(heap, &heap->pool, &heap->pool_capacity, heap->pool_count + 1,
                                 sizeof *heap->pool)) {
        return;
    }
    object->references++;
    heap->pool[heap->pool_count++] = object;
}

rp_object *rp_heap_object(rp_heap *heap) {
    if (!has_room(heap, 1, sizeof(rp_object)) || !rp_heap_charge(heap, 4)) return NULL;
    rp_object *object = rp_realloc(NULL, 1, sizeof *object);
    if (!object) {
        rp_heap_fail(heap, RP_NO_MEMORY, "out of memory");
        return NULL;
    }
    *object = (rp_object){.next = heap->objects};
    if (heap->objects) heap->objects->previous = object;
    heap->objects = object;
    heap->memory += sizeof *object;
    rp_heap_keep(heap, object);
    return heap->status == RP_OK ? object : NULL;
}

static void destroy(rp_heap *heap, rp_object *object) {
    heap->memory -= sizeof *object + object->capacity * sizeof *object->items + object->room +
                    object->run_capacity * sizeof *object->runs;
    rp_free(object->items);
    rp_free(object->bytes);
    rp_free(object->runs);
    rp_free(object);
}

/* Drops a reference; with the last, the object moves from the heap's list to `dead`. */
static void drop(rp_heap *heap, rp_object *object, rp_object **dead) {
    if (!object || --object->references > 0) return;
    *(object->previous ? &object->previous->next : &heap->objects) = object->next;
    if (object->next) object->next->previous = object->previous;
    object->next = *dead;
    *dead = object;
}

void rp_heap_release(rp_heap *heap, rp_object *object) {
    /* After a failure the pool may lack references, so nothing is freed before the end. */
    if (heap->status != RP_OK) return;
    /* A list of the dead, not recursion: a loop can nest values to any depth. */
    rp_object *dead = NULL;
    drop(heap, object, &dead);
    while (dead) {
        rp_object *first = dead;
        dead = first->next;
        for (size_t i = 0; i < first->count; i++) drop(heap, first->items[i].object, &dead);
        destroy(heap, first);
    }
}

void rp_heap_drain(rp_heap *heap, size_t count) {
    while (heap->pool_count > count) rp_heap_release(heap, heap->pool[--heap->pool_count]);
}

void rp_heap_free(rp_heap *heap) {
    for (rp_object *object = heap->objects, *next; object; object = next) {
        next = object->next;
        destroy(heap, object);
    }
    rp_free(heap->pool);
    *heap = (rp_heap){0};
}

#include "backend/opencl/queue.h"

#include <string.h>

#include "backend/opencl/sizes.h"
#include "base/alloc.h"

rp_status rp_cl_open_queue(rp_cl_device *device, rp_cl_queue *queue, rp_error *err) {
    cl_int code;
    queue->device = device;
    pthread_mutex_init(&queue->events.lock, NULL);
    queue->handle = rp_cl.CreateCommandQueue(device->context, device->id, 0, &code);
    rp_cl_check(queue, code);
    return rp_cl_status(queue, "a queue", "close other programs", err);
}

void rp_cl_close_queue(rp_cl_queue *queue) {
    if (queue->handle) {
        rp_cl_finish(queue);
        rp_cl.ReleaseCommandQueue(queue->handle);
    }
    rp_free(queue->events.items);
    pthread_mutex_destroy(&queue->events.lock);
}

bool rp_cl_check(rp_cl_queue *queue, cl_int code) {
    cl_int none = CL_SUCCESS;
    if (code != CL_SUCCESS) atomic_compare_exchange_strong(&queue->fault, &none, code);
    return atomic_load(&queue->fault) == CL_SUCCESS;
}

static bool works(rp_cl_queue *queue) {
    return rp_cl_check(queue, CL_SUCCESS);
}

static bool lacks_memory(cl_int code) {
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
           code == CL_INVALID_BUFFER_SIZE || code == CL_OUT_OF_RESOURCES;
}

const char *rp_cl_fault(const rp_cl_queue *queue) {
    const cl_int code = atomic_load(&queue->fault);
    if (code == CL_SUCCESS) return NULL;
    return lacks_memory(code)
               ? "the OpenCL device has run out of resources; start again and " RP_CL_SAVE_MEMORY
                 ", " RP_CL_USE_THE_CPU
               : "the OpenCL device has failed; start again, " RP_CL_USE_THE_CPU;
}

rp_status rp_cl_status(rp_cl_queue *queue, const char *what, const char *remedy, rp_error *err) {
    const cl_int code = atomic_load(&queue->fault);
    if (code == CL_SUCCESS) return RP_OK;
    if (lacks_memory(code)) {
        return rp_fail(err, RP_NO_MEMORY,
                       "%s has %.0f MiB, which leaves no room for %s; %s, " RP_CL_USE_THE_CPU,
                       queue->device->info.name, (double)queue->device->info.memory / (1 << 20),
                       what, remedy);
    }
    return rp_fail(err, RP_IO,
                   "%s failed with OpenCL's error %d on %s; update its driver, " RP_CL_USE_THE_CPU,
                   queue->device->info.name, code, what);
}

void rp_cl_release(rp_cl_device *device, rp_cl_buffer *buffers, size_t count) {
    for (size_t i = 0; buffers && i < count; i++) {
        if (buffers[i].memory) rp_cl.ReleaseMemObject(buffers[i].memory);
        atomic_fetch_add(&device->free_memory, buffers[i].size);
        buffers[i] = (rp_cl_buffer){0};
    }
}

static bool claim_memory(rp_cl_device *device, size_t size) {
    uint64_t left = atomic_load(&device->free_memory);
    while (size <= left && size <= device->info.largest_buffer) {
        if (atomic_compare_exchange_weak(&device->free_memory, &left, left - size)) return true;
    }
    return false;
}

bool rp_cl_reserve(rp_cl_queue *queue, rp_cl_buffer *buffer, size_t size) {
    if (!works(queue) || size <= buffer->size) return works(queue);
    rp_cl_release(queue->device, buffer, 1);
    cl_int code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (claim_memory(queue->device, size)) {
        buffer->memory =
            rp_cl.CreateBuffer(queue->device->context, CL_MEM_READ_WRITE, size, NULL, &code);
        buffer->size = size;
    }
    if (!buffer->memory) rp_cl_release(queue->device, buffer, 1);
    return rp_cl_check(queue, code);
}

void rp_cl_reserve_zeros(rp_cl_queue *queue, rp_cl_buffer *buffer, size_t size) {
    if (size > buffer->size && rp_cl_reserve(queue, buffer, size)) rp_cl_clear(queue, buffer, size);
}

/* `code` is what queueing a command gave. If that worked, the command's event is kept. */
static void track(rp_cl_queue *queue, cl_int code, const cl_event *event) {
    rp_cl_events *events = &queue->events;
    rp_cl_check(queue, code);
    if (code != CL_SUCCESS) return;
    pthread_mutex_lock(&events->lock);
    if (rp_grow(&events->items, &events->capacity, events->count + 1, sizeof(cl_event))) {
        events->items[events->count++] = *event;
    } else {
        rp_cl_check(queue, CL_OUT_OF_HOST_MEMORY);
        rp_cl.ReleaseEvent(*event);
    }
    pthread_mutex_unlock(&events->lock);
}

void rp_cl_clear(rp_cl_queue *queue, const rp_cl_buffer *buffer, size_t size) {
    const cl_uint zero = 0;
    if (!works(queue) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueFillBuffer(queue->handle, buffer->memory, &zero, sizeof zero,
                                                0, size, 0, NULL, &event);
    track(queue, code, &event);
}

void rp_cl_write(rp_cl_queue *queue, const rp_cl_buffer *to, size_t at, const void *bytes,
                 size_t size) {
    if (!works(queue) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueWriteBuffer(queue->handle, to->memory, CL_FALSE, at, size,
                                                 bytes, 0, NULL, &event);
    track(queue, code, &event);
}

void rp_cl_read(rp_cl_queue *queue, const rp_cl_buffer *from, size_t at, void *bytes, size_t size) {
    if (!works(queue) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueReadBuffer(queue->handle, from->memory, CL_FALSE, at, size,
                                                bytes, 0, NULL, &event);
    track(queue, code, &event);
}

void rp_cl_copy(rp_cl_queue *queue, const rp_cl_buffer *to, size_t to_at, const rp_cl_buffer *from,
                size_t from_at, size_t size) {
    if (!works(queue) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueCopyBuffer(queue->handle, from->memory, to->memory, from_at,
                                                to_at, size, 0, NULL, &event);
    track(queue, code, &event);
}

void rp_cl_flush(rp_cl_queue *queue) {
    rp_cl_check(queue, rp_cl.Flush(queue->handle));
}

/* CL_SUCCESS, or the error with which the command has ended. */
static cl_int outcome(cl_event event) {
    cl_int status = CL_COMPLETE;
    const cl_int code =
        rp_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    if (code != CL_SUCCESS) return code;
    return status > CL_COMPLETE ? rp_cl.WaitForEvents(1, &event) : status;
}

/* It waits after a fault too: what was queued before may still use the host's memory. Another
 * thread may read some of the events first, but then it has set the fault before it unlocks. */
bool rp_cl_finish(rp_cl_queue *queue) {
    rp_cl_events *events = &queue->events;
    pthread_mutex_lock(&events->lock);
    const uint64_t end = events->n_read + events->count;
    pthread_mutex_unlock(&events->lock);
    rp_cl_check(queue, rp_cl.Finish(queue->handle));

    pthread_mutex_lock(&events->lock);
    const size_t count = end > events->n_read ? (size_t)(end - events->n_read) : 0;
    for (size_t i = 0; i < count; i++) {
        if (works(queue)) rp_cl_check(queue, outcome(events->items[i]));
        rp_cl.ReleaseEvent(events->items[i]);
    }
    events->n_read += count;
    events->count -= count;
    if (count > 0) memmove(events->items, events->items + count, events->count * sizeof(cl_event));
    pthread_mutex_unlock(&events->lock);
    return works(queue);
}

void rp_cl_launch(rp_cl_queue *queue, const rp_cl_kernels *kernels, rp_cl_kernel which,
                  int32_t across, int32_t down, const rp_cl_argument *arguments) {
    cl_kernel kernel = kernels->of[which];
    const size_t local[] = {which == RP_CL_MULTIPLY_FEW ? RP_CL_FEW_ITEMS : RP_CL_ITEMS, 1};
    const size_t global[] = {local[0] * (size_t)across, (size_t)down};
    if (across == 0 || down == 0) return;
    cl_uint index = 0;
    for (const rp_cl_argument *a = arguments; a->size > 0; a++) {
        for (size_t i = 0; i < a->count && works(queue); i++) {
            const void *value = (const char *)a->value + i * sizeof(rp_cl_buffer);
            rp_cl_check(queue, rp_cl.SetKernelArg(kernel, index++, a->size, value));
        }
    }
    if (!works(queue)) return;
    cl_event event;
    const cl_int code =
        rp_cl.EnqueueNDRangeKernel(queue->handle, kernel, 2, NULL, global, local, 0, NULL, &event);
    track(queue, code, &event);
}

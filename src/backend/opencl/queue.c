/* Buffers and commands, with every failure kept as the device's fault. */
#include <string.h>

#include "backend/opencl/state.h"
#include "base/alloc.h"

bool rp_cl_check(rp_opencl *device, cl_int code) {
    cl_int none = CL_SUCCESS;
    if (code != CL_SUCCESS) atomic_compare_exchange_strong(&device->fault, &none, code);
    return atomic_load(&device->fault) == CL_SUCCESS;
}

static bool works(rp_opencl *device) {
    return rp_cl_check(device, CL_SUCCESS);
}

static bool lacks_memory(cl_int code) {
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
           code == CL_INVALID_BUFFER_SIZE || code == CL_OUT_OF_RESOURCES;
}

const char *rp_opencl_fault(const rp_opencl *device) {
    const cl_int code = atomic_load(&device->fault);
    if (code == CL_SUCCESS) return NULL;
    return lacks_memory(code)
               ? "the OpenCL device has run out of resources; start again and " RP_CL_SAVE_MEMORY
                 ", " RP_CL_USE_THE_CPU
               : "the OpenCL device has failed; start again, " RP_CL_USE_THE_CPU;
}

rp_status rp_cl_status(rp_opencl *device, const char *what, const char *remedy, rp_error *err) {
    const cl_int code = atomic_load(&device->fault);
    if (code == CL_SUCCESS) return RP_OK;
    if (lacks_memory(code)) {
        return rp_fail(err, RP_NO_MEMORY,
                       "%s has %.0f MiB, which leaves no room for %s; %s, " RP_CL_USE_THE_CPU,
                       device->info.name, (double)device->info.memory / (1 << 20), what, remedy);
    }
    return rp_fail(err, RP_IO,
                   "%s failed with OpenCL's error %d on %s; update its driver, " RP_CL_USE_THE_CPU,
                   device->info.name, code, what);
}

void rp_cl_release(rp_opencl *device, rp_cl_buffer *buffer) {
    if (buffer->memory) rp_cl.ReleaseMemObject(buffer->memory);
    device->description.free_memory += buffer->size;
    *buffer = (rp_cl_buffer){0};
}

/* Drivers hand out more than they have, and fail only when it is used, so the sum is kept here. */
bool rp_cl_reserve(rp_opencl *device, rp_cl_buffer *buffer, size_t size) {
    if (!works(device) || size <= buffer->size) return works(device);
    rp_cl_release(device, buffer);
    cl_int code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (size <= device->description.free_memory && size <= device->info.largest_buffer) {
        buffer->memory = rp_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &code);
    }
    buffer->size = buffer->memory ? size : 0;
    device->description.free_memory -= buffer->size;
    return rp_cl_check(device, code);
}

/* `code` is what queueing a command gave. If that worked, the command's event is kept. */
static void track(rp_opencl *device, cl_int code, const cl_event *event) {
    rp_cl_events *events = &device->events;
    rp_cl_check(device, code);
    if (code != CL_SUCCESS) return;
    pthread_mutex_lock(&events->lock);
    if (rp_grow(&events->items, &events->capacity, events->count + 1, sizeof(cl_event))) {
        events->items[events->count++] = *event;
    } else {
        rp_cl_check(device, CL_OUT_OF_HOST_MEMORY);
        rp_cl.ReleaseEvent(*event);
    }
    pthread_mutex_unlock(&events->lock);
}

void rp_cl_clear(rp_opencl *device, const rp_cl_buffer *buffer, size_t size) {
    const cl_uint zero = 0;
    if (!works(device) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueFillBuffer(device->queue, buffer->memory, &zero, sizeof zero,
                                                0, size, 0, NULL, &event);
    track(device, code, &event);
}

void rp_cl_write(rp_opencl *device, const rp_cl_buffer *to, size_t at, const void *bytes,
                 size_t size) {
    if (!works(device) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueWriteBuffer(device->queue, to->memory, CL_FALSE, at, size,
                                                 bytes, 0, NULL, &event);
    track(device, code, &event);
}

void rp_cl_read(rp_opencl *device, const rp_cl_buffer *from, size_t at, void *bytes, size_t size) {
    if (!works(device) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueReadBuffer(device->queue, from->memory, CL_FALSE, at, size,
                                                bytes, 0, NULL, &event);
    track(device, code, &event);
}

void rp_cl_copy(rp_opencl *device, const rp_cl_buffer *to, size_t to_at, const rp_cl_buffer *from,
                size_t from_at, size_t size) {
    if (!works(device) || size == 0) return;
    cl_event event;
    const cl_int code = rp_cl.EnqueueCopyBuffer(device->queue, from->memory, to->memory, from_at,
                                                to_at, size, 0, NULL, &event);
    track(device, code, &event);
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
bool rp_cl_finish(rp_opencl *device) {
    rp_cl_events *events = &device->events;
    pthread_mutex_lock(&events->lock);
    const uint64_t end = events->n_read + events->count;
    pthread_mutex_unlock(&events->lock);
    rp_cl_check(device, rp_cl.Finish(device->queue));

    pthread_mutex_lock(&events->lock);
    const size_t count = end > events->n_read ? (size_t)(end - events->n_read) : 0;
    for (size_t i = 0; i < count; i++) {
        if (works(device)) rp_cl_check(device, outcome(events->items[i]));
        rp_cl.ReleaseEvent(events->items[i]);
    }
    events->n_read += count;
    events->count -= count;
    if (count > 0) memmove(events->items, events->items + count, events->count * sizeof(cl_event));
    pthread_mutex_unlock(&events->lock);
    return works(device);
}

void rp_cl_launch(rp_opencl *device, rp_cl_kernel which, int32_t across, int32_t down,
                  const rp_cl_argument *arguments) {
    cl_kernel kernel = device->kernels[which];
    const size_t local[] = {which == RP_CL_MULTIPLY_FEW ? RP_CL_FEW_ITEMS : RP_CL_ITEMS, 1};
    const size_t global[] = {local[0] * (size_t)across, (size_t)down};
    for (cl_uint i = 0; arguments[i].size > 0 && works(device); i++)
        rp_cl_check(device, rp_cl.SetKernelArg(kernel, i, arguments[i].size, arguments[i].value));
    if (!works(device) || across == 0 || down == 0) return;
    cl_event event;
    const cl_int code =
        rp_cl.EnqueueNDRangeKernel(device->queue, kernel, 2, NULL, global, local, 0, NULL, &event);
    track(device, code, &event);
}

/* backend/opencl/queue.h: a device's buffers, and the commands that work on them.
 *
 * Each runner has one queue, which keeps its commands in order. The first call or command that
 * fails is kept as the queue's fault, and from then on nothing is queued. Some drivers report a
 * failed command only in its event's status, so each command has an event, which is read when the
 * queue is finished. */
#ifndef RP_BACKEND_OPENCL_QUEUE_H
#define RP_BACKEND_OPENCL_QUEUE_H

#include <pthread.h>
#include <stdatomic.h>

#include "backend/opencl/api.h"

typedef struct {
    rp_device_info info;
    cl_device_id id;
    cl_context context;
    const char *program_folder;
    /* Drivers hand out more memory than they have, and fail only when it is used, so what is left
     * is counted here. */
    _Atomic uint64_t free_memory;
} rp_cl_device;

/* The events whose status has not been read yet, oldest first. The tiers' threads queue commands
 * too, so it has a lock. */
typedef struct {
    pthread_mutex_t lock;
    cl_event *items;
    size_t count, capacity;
    uint64_t n_read; /* since the start */
} rp_cl_events;

typedef struct {
    rp_cl_device *device;
    cl_command_queue handle;
    _Atomic cl_int fault;
    rp_cl_events events;
} rp_cl_queue;

/* The caller closes it, on failure too. */
rp_status rp_cl_open_queue(rp_cl_device *device, rp_cl_queue *queue, rp_error *err);
void rp_cl_close_queue(rp_cl_queue *queue);

/* False if this or an earlier call has failed. */
bool rp_cl_check(rp_cl_queue *queue, cl_int code);

/* NULL, or the fault as a static message. */
const char *rp_cl_fault(const rp_cl_queue *queue);

#define RP_CL_SAVE_MEMORY "use --weight-format int4 or a smaller --cache-size"

/* While it loads: RP_OK, or the fault as an error that says what did not fit, and what helps. */
rp_status rp_cl_status(rp_cl_queue *queue, const char *what, const char *remedy, rp_error *err);

/* Starts as {0}. */
typedef struct {
    cl_mem memory;
    size_t size;
} rp_cl_buffer;

/* Makes the buffer at least this large. It loses its contents if it grows. */
bool rp_cl_reserve(rp_cl_queue *queue, rp_cl_buffer *buffer, size_t size);

/* The same, and if it grows it is cleared. */
void rp_cl_reserve_zeros(rp_cl_queue *queue, rp_cl_buffer *buffer, size_t size);

/* `buffers` may be NULL. */
void rp_cl_release(rp_cl_device *device, rp_cl_buffer *buffers, size_t count);

/* These queue their work. `bytes` must hold still until the next rp_cl_finish. */
void rp_cl_clear(rp_cl_queue *queue, const rp_cl_buffer *buffer, size_t size);
void rp_cl_write(rp_cl_queue *queue, const rp_cl_buffer *to, size_t at, const void *bytes,
                 size_t size);
void rp_cl_read(rp_cl_queue *queue, const rp_cl_buffer *from, size_t at, void *bytes, size_t size);
void rp_cl_copy(rp_cl_queue *queue, const rp_cl_buffer *to, size_t to_at, const rp_cl_buffer *from,
                size_t from_at, size_t size);

/* Lets the device start on what has been queued, while the host queues more. */
void rp_cl_flush(rp_cl_queue *queue);

/* Waits for all that has been queued, by any thread. False if any command has ever failed. */
bool rp_cl_finish(rp_cl_queue *queue);

typedef enum {
    RP_CL_PROBE,
    RP_CL_QUANTIZE,
    RP_CL_MULTIPLY_MANY,
    RP_CL_MULTIPLY_FEW,
    RP_CL_MULTIPLY_HALVES,
    RP_CL_GATE,
    RP_CL_ADD_NORMALIZED,
    RP_CL_ACT_ON_VALUES,
    RP_CL_ROUTE,
    RP_CL_SORT_CHOICES,
    RP_CL_SPREAD_ROWS,
    RP_CL_ADD_RESULTS,
    RP_CL_STORE_ANCHORS,
    RP_CL_STORE_SLOTS,
    RP_CL_ATTEND,
    RP_CL_GATHER,
    RP_CL_OBSERVE,
    RP_CL_CLEAR_PADDING,
    RP_CL_LOG_ROWS,
    RP_CL_CONVOLVE,
    RP_CL_NORMALIZE_KEYS,
    RP_CL_SCAN,
    RP_CL_NORMALIZE_RESULTS,
    RP_CL_SPREAD_STREAMS,
    RP_CL_NORMALIZE_STREAMS,
    RP_CL_WEIGH_STREAMS,
    RP_CL_MIX_STREAMS,
    RP_CL_ADD_TO_STREAMS,
    RP_CL_GATE_STREAMS,
    RP_CL_STORE_INDEX,
    RP_CL_PREPARE_INDEX_QUERIES,
    RP_CL_SCORE_BLOCKS,
    RP_CL_CHOOSE_BLOCKS,
    RP_CL_KERNELS,
} rp_cl_kernel;

/* A kernel object holds its arguments, so each queue needs its own. Starts as {0}. */
typedef struct {
    cl_kernel of[RP_CL_KERNELS];
} rp_cl_kernels;

typedef struct {
    size_t size;
    const void *value;
    size_t count; /* if above 1, it stands for that many arguments, from an array of buffers */
} rp_cl_argument;

#define RP_CL_VALUE(variable) ((rp_cl_argument){sizeof(variable), &(variable), 1})
#define RP_CL_BUFFER(buffer) ((rp_cl_argument){sizeof(cl_mem), &(buffer).memory, 1})
#define RP_CL_BUFFERS(array) ((rp_cl_argument){sizeof(cl_mem), &(array)->memory, RP_COUNT(array)})
#define RP_CL_INT(value) RP_CL_VALUE((cl_int){(cl_int)(value)})
#define RP_CL_LONG(value) RP_CL_VALUE((cl_long){(cl_long)(value)})

/* Queues `across` by `down` work groups. The arguments end with one of size 0. */
void rp_cl_launch(rp_cl_queue *queue, const rp_cl_kernels *kernels, rp_cl_kernel which,
                  int32_t across, int32_t down, const rp_cl_argument *arguments);

#define RP_CL_LAUNCH(queue, kernels, which, across, down, ...)                                     \
    rp_cl_launch(queue, kernels, which, across, down, (const rp_cl_argument[]){__VA_ARGS__, {0}})

#endif

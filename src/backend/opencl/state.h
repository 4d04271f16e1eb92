/* backend/opencl/state.h: what the files of the OpenCL backend share.
 *
 * All work goes through one queue, in order. The first call or command that fails is kept as the
 * device's fault, and from then on nothing is queued. Some drivers report a failed command only in
 * its event's status, so each command has an event, which is read when the queue is finished. */
#ifndef RP_BACKEND_OPENCL_STATE_H
#define RP_BACKEND_OPENCL_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "backend/cpu/cpu.h"
#include "backend/opencl/api.h"
#include "backend/opencl/opencl.h"
#include "backend/opencl/plan.h"
#include "backend/opencl/sizes.h"
#include "base/buffer.h"

typedef enum {
    RP_CL_PROBE,
    RP_CL_QUANTIZE,
    RP_CL_MULTIPLY_MANY,
    RP_CL_MULTIPLY_FEW,
    RP_CL_GATE,
    RP_CL_ADD_NORMALIZED,
    RP_CL_STORE_ANCHORS,
    RP_CL_STORE_SLOTS,
    RP_CL_ATTEND,
    RP_CL_GATHER,
    RP_CL_OBSERVE,
    RP_CL_KERNELS,
} rp_cl_kernel;

/* Starts as {0}. */
typedef struct {
    cl_mem memory;
    size_t size;
} rp_cl_buffer;

/* What `uploaded` points to. A matrix is cut between strips, into parts that each fit a buffer. */
typedef struct rp_uploaded {
    struct rp_uploaded *next;
    rp_cl_buffer gain, bias, output_gain, query_gain, key_gain;
    int32_t part_columns, n_parts;
    rp_cl_buffer parts[];
} rp_uploaded;

/* The events whose status has not been read yet, oldest first. The tiers' threads queue commands
 * too, so it has a lock. */
typedef struct {
    pthread_mutex_t lock;
    cl_event *items;
    size_t count, capacity;
    uint64_t n_read; /* since the start */
} rp_cl_events;

struct rp_opencl {
    rp_runner *host;
    rp_backend_device description;
    rp_device_info info;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_kernel kernels[RP_CL_KERNELS];
    _Atomic cl_int fault;
    rp_cl_events events;

    rp_uploaded *uploads;
    rp_cl_buffer *pages; /* for each layer: [page][KV head] tiles */

    /* Rows have the host's strides. */
    rp_cl_buffer activations[RP_ACTIVATIONS];
    rp_cl_buffer kept;   /* the residual's rows that go on, which then take its place */
    rp_cl_buffer branch; /* a product's output, before a gate or a norm */
    int32_t branch_stride;
    rp_cl_buffer codes, scales; /* a product's input */
    rp_cl_buffer angles[RP_ATTENTION_KINDS], shifts[RP_ATTENTION_KINDS];

    /* These grow with the sequences. The host's copies hold still until the step ends. */
    rp_cl_buffer places, spans, tasks;
    rp_cl_buffer states; /* and before them, a layer's masses */
    rp_buffer host_places, host_spans;
    rp_cl_tasks host_tasks;
    rp_mass *host_masses; /* [layer][KV head][mass] */
    size_t masses_capacity;

    rp_cl_plan plans[RP_ATTENTION_KINDS][RP_CL_PLANS];
    rp_cl_tokens tokens; /* whose rows the step still has */
    int32_t n_rows;
    int32_t n_observed_layers; /* whose masses are not in the shares yet */
};

/* queue.c */

/* False if this or an earlier call has failed. */
bool rp_cl_check(rp_opencl *device, cl_int code);

/* Makes the buffer at least this large. It loses its contents if it grows. */
bool rp_cl_reserve(rp_opencl *device, rp_cl_buffer *buffer, size_t size);
void rp_cl_release(rp_opencl *device, rp_cl_buffer *buffer);

/* These queue their work. `bytes` must hold still until the next rp_cl_finish. */
void rp_cl_clear(rp_opencl *device, const rp_cl_buffer *buffer, size_t size);
void rp_cl_write(rp_opencl *device, const rp_cl_buffer *to, size_t at, const void *bytes,
                 size_t size);
void rp_cl_read(rp_opencl *device, const rp_cl_buffer *from, size_t at, void *bytes, size_t size);
void rp_cl_copy(rp_opencl *device, const rp_cl_buffer *to, size_t to_at, const rp_cl_buffer *from,
                size_t from_at, size_t size);

/* Waits for all that has been queued, by any thread. False if any command has ever failed. */
bool rp_cl_finish(rp_opencl *device);

typedef struct {
    size_t size;
    const void *value;
} rp_cl_argument;

#define RP_CL_BUFFER(buffer) ((rp_cl_argument){sizeof(cl_mem), &(buffer).memory})
#define RP_CL_INT(value) ((rp_cl_argument){sizeof(cl_int), &(cl_int){(cl_int)(value)}})
#define RP_CL_VALUE(variable) ((rp_cl_argument){sizeof(variable), &(variable)})

/* Queues `across` by `down` work groups. The arguments end with one of size 0. */
void rp_cl_launch(rp_opencl *device, rp_cl_kernel which, int32_t across, int32_t down,
                  const rp_cl_argument *arguments);

#define RP_CL_LAUNCH(device, kernel, across, down, ...)                                            \
    rp_cl_launch(device, kernel, across, down, (const rp_cl_argument[]){__VA_ARGS__, {0}})

#define RP_CL_SAVE_MEMORY "use --weight-format int4 or a smaller --cache-size"

/* While it loads: RP_OK, or the fault as an error that says what did not fit, and what helps. */
rp_status rp_cl_status(rp_opencl *device, const char *what, const char *remedy, rp_error *err);

/* program.c: builds the kernels for the host's shape, or takes them from the cache, and finds out
 * whether they give the CPU's bits. */
rp_status rp_cl_build(rp_opencl *device, rp_error *err);
void rp_cl_release_program(rp_opencl *device);

/* options.c: the compiler's options, and the definitions that go before the kernels' source. */
void rp_cl_write_options(const rp_opencl *device, rp_buffer *options, rp_buffer *source);

/* The files of kernels/, in order. */
extern const unsigned char rp_cl_source[];
extern const size_t rp_cl_source_size;

/* attend.c */
void rp_cl_plan_attention(rp_opencl *device);

/* What the buffers that grow with the sequences may yet take. */
uint64_t rp_cl_attention_room(const rp_opencl *device);

/* Waits for the device, and adds the masses that have come to the items' shares. */
void rp_cl_add_shares(rp_opencl *device);

#endif

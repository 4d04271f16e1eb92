/* A layer for the OpenCL loader (OPENCL_LAYERS), which makes a real device look like another, or
 * fail. Variables in the environment say how:
 *
 *   FAKE_GPU            it is a GPU
 *   FAKE_MEMORY         its memory, in bytes
 *   FAKE_LARGEST        its largest buffer; it refuses any larger one
 *   FAKE_LOCAL_MEMORY   what a work group may use
 *   FAKE_USABLE         a larger buffer than this is handed out, and fails the next command
 *   FAKE_STALE_BINARY   a program from a binary builds, but has no kernels
 *   FAKE_RECIPROCAL     its compiler multiplies where it should divide by 127
 *   FAKE_INEXACT        it claims no correct rounding
 *   FAKE_FLUSHING       it claims that, but flushes denormals to zero
 *   FAKE_BAD_BUILD      its compiler finds an error
 *   FAKE_BREAK_WHEN     a path: once that exists, this many more kernels run: FAKE_COMMANDS_LEFT
 *   FAKE_LOSE           kernel, read, write or copy: instead, it counts commands of this kind, and
 *                       skips just one. That shows only in the status of the command's event
 *   FAKE_TRACE          a path, which gets a letter for each source, binary, kernel and wait */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static const cl_icd_dispatch *real;
static bool is_overdrawn, is_from_binary;

static cl_ulong number(const char *name) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static void trace(char letter) {
    const char *path = getenv("FAKE_TRACE");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    fputc(letter, file);
    fclose(file);
}

static _Atomic(cl_event) lost_event;

/* How many commands have come since the path appeared, beyond those that still run. */
static cl_ulong count_overdue(void) {
    static _Atomic cl_ulong n_seen;
    const char *path = getenv("FAKE_BREAK_WHEN");
    if (!path || access(path, F_OK) != 0) return 0;
    const cl_ulong count = ++n_seen, left = number("FAKE_COMMANDS_LEFT");
    return count > left ? count - left : 0;
}

/* A marker stands in for the command that is lost. Its event is never freed, so no later event can
 * have the same address. */
static bool loses(const char *kind, cl_command_queue queue, cl_event *event) {
    const char *lost = getenv("FAKE_LOSE");
    if (!lost || strcmp(lost, kind) != 0 || count_overdue() != 1) return false;
    if (event && real->clEnqueueMarkerWithWaitList(queue, 0, NULL, event) == CL_SUCCESS) {
        real->clRetainEvent(*event);
        lost_event = *event;
    }
    return true;
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t size, void *value,
                             size_t *needed) {
    const cl_int code = real->clGetEventInfo(event, what, size, value, needed);
    if (event == lost_event && what == CL_EVENT_COMMAND_EXECUTION_STATUS && value)
        *(cl_int *)value = CL_OUT_OF_RESOURCES;
    return code;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t at,
                          size_t size, void *bytes, cl_uint count, const cl_event *after,
                          cl_event *event) {
    if (loses("read", queue, event)) return CL_SUCCESS;
    return real->clEnqueueReadBuffer(queue, buffer, waits, at, size, bytes, count, after, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t at,
                           size_t size, const void *bytes, cl_uint count, const cl_event *after,
                           cl_event *event) {
    if (loses("write", queue, event)) return CL_SUCCESS;
    return real->clEnqueueWriteBuffer(queue, buffer, waits, at, size, bytes, count, after, event);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_at,
                          size_t to_at, size_t size, cl_uint count, const cl_event *after,
                          cl_event *event) {
    if (loses("copy", queue, event)) return CL_SUCCESS;
    return real->clEnqueueCopyBuffer(queue, from, to, from_at, to_at, size, count, after, event);
}

static cl_int get_info(cl_device_id id, cl_device_info what, size_t size, void *value,
                       size_t *needed) {
    const cl_int code = real->clGetDeviceInfo(id, what, size, value, needed);
    cl_ulong fake = 0;
    if (what == CL_DEVICE_TYPE && number("FAKE_GPU")) fake = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_GLOBAL_MEM_SIZE) fake = number("FAKE_MEMORY");
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE) fake = number("FAKE_LARGEST");
    if (what == CL_DEVICE_LOCAL_MEM_SIZE) fake = number("FAKE_LOCAL_MEMORY");
    if (what == CL_DEVICE_SINGLE_FP_CONFIG && number("FAKE_INEXACT")) fake = CL_FP_INF_NAN;
    if (fake && value) memcpy(value, &fake, sizeof fake);
    return code;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *code) {
    const cl_ulong largest = number("FAKE_LARGEST"), usable = number("FAKE_USABLE");
    is_overdrawn |= usable && size > usable;
    return real->clCreateBuffer(context, flags, largest && size > largest ? 0 : size, host, code);
}

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                   size_t offset, size_t size, cl_uint count, const cl_event *after,
                   cl_event *event) {
    if (is_overdrawn) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return real->clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size, count,
                                     after, event);
}

static cl_program from_source(cl_context context, cl_uint count, const char **texts,
                              const size_t *sizes, cl_int *code) {
    const char *bad = "#error this compiler is broken\n";
    trace('s');
    is_from_binary = false;
    if (number("FAKE_BAD_BUILD"))
        return real->clCreateProgramWithSource(context, 1, &bad, NULL, code);
    if (!number("FAKE_RECIPROCAL"))
        return real->clCreateProgramWithSource(context, count, texts, sizes, code);
    char *text = strdup(texts[0]);
    for (char *at = text; (at = strstr(at, " / 127")) != NULL;)
        memmove(at, " * INV", sizeof " * INV" - 1);
    const char *changed[] = {"#define INV (1.0F / 127)\n", text};
    cl_program program = real->clCreateProgramWithSource(context, 2, changed, NULL, code);
    free(text);
    return program;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                    void (*done)(cl_program, void *), void *context) {
    char all[512];
    snprintf(all, sizeof all, "%s%s", options,
             number("FAKE_FLUSHING") ? " -cl-denorms-are-zero" : "");
    return real->clBuildProgram(program, count, ids, all, done, context);
}

static cl_program from_binary(cl_context context, cl_uint count, const cl_device_id *ids,
                              const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                              cl_int *code) {
    trace('b');
    is_from_binary = true;
    return real->clCreateProgramWithBinary(context, count, ids, sizes, binaries, statuses, code);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *code) {
    const bool is_stale = is_from_binary && number("FAKE_STALE_BINARY");
    return real->clCreateKernel(program, is_stale ? "missing" : name, code);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *after, cl_event *event) {
    if (is_overdrawn) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (loses("kernel", queue, event)) return CL_SUCCESS;
    if (!getenv("FAKE_LOSE") && count_overdue() > 0) return CL_OUT_OF_RESOURCES;
    trace('k');
    return real->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, after,
                                        event);
}

static cl_int finish(cl_command_queue queue) {
    trace('w');
    return real->clFinish(queue);
}

EXPORTED cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (param_value && param_value_size >= sizeof version)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret) *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                            cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret) {
    static const cl_icd_dispatch ours = {.clGetDeviceInfo = get_info,
                                         .clCreateBuffer = create_buffer,
                                         .clEnqueueFillBuffer = fill,
                                         .clEnqueueReadBuffer = read_buffer,
                                         .clEnqueueWriteBuffer = write_buffer,
                                         .clEnqueueCopyBuffer = copy_buffer,
                                         .clGetEventInfo = get_event_info,
                                         .clCreateKernel = create_kernel,
                                         .clCreateProgramWithSource = from_source,
                                         .clCreateProgramWithBinary = from_binary,
                                         .clEnqueueNDRangeKernel = launch,
                                         .clBuildProgram = build,
                                         .clFinish = finish};
    const cl_uint n_ours = sizeof ours / sizeof ours.clFinish;
    real = target_dispatch;
    *layer_dispatch_ret = &ours;
    *num_entries_ret = num_entries < n_ours ? num_entries : n_ours;
    return CL_SUCCESS;
}

/* A layer for the OpenCL loader (OPENCL_LAYERS), which makes a real device look like another, or
 * fail. Variables in the environment say how:
 *
 *   FAKE_GPU            it is a GPU
 *   FAKE_MEMORY         its memory, in bytes
 *   FAKE_LARGEST        its largest buffer; it refuses any larger one
 *   FAKE_INEXACT        it claims no correct rounding
 *   FAKE_FLUSHING       it claims that, but flushes denormals to zero
 *   FAKE_BAD_BUILD      its compiler finds an error
 *   FAKE_BREAK_WHEN     a path: once that exists, this many more kernels run: FAKE_KERNELS_LEFT
 *   FAKE_TRACE          a path, which gets a letter for each source, binary, kernel and wait */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static const cl_icd_dispatch *real;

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

static cl_int get_info(cl_device_id id, cl_device_info what, size_t size, void *value,
                       size_t *needed) {
    const cl_int code = real->clGetDeviceInfo(id, what, size, value, needed);
    cl_ulong fake = 0;
    if (what == CL_DEVICE_TYPE && number("FAKE_GPU")) fake = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_GLOBAL_MEM_SIZE) fake = number("FAKE_MEMORY");
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE) fake = number("FAKE_LARGEST");
    if (what == CL_DEVICE_SINGLE_FP_CONFIG && number("FAKE_INEXACT")) fake = CL_FP_INF_NAN;
    if (fake && value) memcpy(value, &fake, sizeof fake);
    return code;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *code) {
    const cl_ulong largest = number("FAKE_LARGEST");
    return real->clCreateBuffer(context, flags, largest && size > largest ? 0 : size, host, code);
}

static cl_program from_source(cl_context context, cl_uint count, const char **texts,
                              const size_t *sizes, cl_int *code) {
    const char *bad = "#error this compiler is broken\n";
    trace('s');
    if (number("FAKE_BAD_BUILD"))
        return real->clCreateProgramWithSource(context, 1, &bad, NULL, code);
    return real->clCreateProgramWithSource(context, count, texts, sizes, code);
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
    return real->clCreateProgramWithBinary(context, count, ids, sizes, binaries, statuses, code);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *after, cl_event *event) {
    static cl_ulong n_run;
    const char *path = getenv("FAKE_BREAK_WHEN");
    if (path && access(path, F_OK) == 0 && n_run++ >= number("FAKE_KERNELS_LEFT"))
        return CL_OUT_OF_RESOURCES;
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

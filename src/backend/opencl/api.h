/* backend/opencl/api.h: the OpenCL library, loaded when it is first needed, and its devices. */
#ifndef RP_BACKEND_OPENCL_API_H
#define RP_BACKEND_OPENCL_API_H

#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#include "backend/device.h"

/* clang-format off */
#define RP_CL_FUNCTIONS(X)                                                                         \
    X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext)         \
    X(ReleaseContext) X(CreateCommandQueue) X(ReleaseCommandQueue) X(CreateBuffer)                 \
    X(ReleaseMemObject) X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram)      \
    X(GetProgramInfo) X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel) X(ReleaseKernel)    \
    X(SetKernelArg) X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueWriteBuffer)             \
    X(EnqueueCopyBuffer) X(EnqueueFillBuffer) X(Flush) X(Finish) X(GetEventInfo)                   \
    X(WaitForEvents) X(ReleaseEvent)
/* clang-format on */

#define RP_CL_MEMBER(name) __typeof__(cl##name) *name; /* NOLINT(bugprone-macro-parentheses) */

typedef struct {
    RP_CL_FUNCTIONS(RP_CL_MEMBER)
} rp_cl_api;

/* Filled in once rp_cl_choose or rp_devices_list has succeeded. */
extern rp_cl_api rp_cl;

#define RP_CL_USE_THE_CPU "or use the CPU, with --device cpu"

/* Never another device than the one that was asked for. */
rp_status rp_cl_choose(rp_device_id wanted, cl_device_id *id, rp_device_info *info, rp_error *err);

/* One of a device's texts, cut to fit. */
void rp_cl_read_text(cl_device_id id, cl_device_info what, char *out, size_t size);

bool rp_cl_has_extension(cl_device_id id, const char *name);

#endif

/* backend/device.h: where a model can run. Any thread may call. */
#ifndef RP_BACKEND_DEVICE_H
#define RP_BACKEND_DEVICE_H

#include <stdbool.h>

#include "backend/options.h"
#include "base/error.h"

/* "cpu", "gpu", "gpu.N" or "opencl:N", in any case; also "gpu:N" and "opencl". */
rp_status rp_device_parse(const char *text, rp_device_id *out, rp_error *err);

typedef struct {
    char name[128], platform[128], driver[64];
    uint64_t memory, largest_buffer;
    const char *defect; /* why it cannot run a model, or NULL */
    bool is_gpu;
    bool claims_exact; /* it says that it rounds as IEEE 754 does */
} rp_device_info;

/* Compiled kernels lie beside the packed weights, in files named "DIGITS-FORMAT.ENDING". */
#define RP_PROGRAM_FORMAT "opencl"
#define RP_PROGRAM_ENDING "program"

enum { RP_MAX_DEVICES = 64 };

/* Lists the OpenCL devices, each at the index that it has in "opencl:N". Where there are none, it
 * is RP_NOT_FOUND with the reason. */
rp_status rp_devices_list(rp_device_info out[RP_MAX_DEVICES], int32_t *count, rp_error *err);

#endif

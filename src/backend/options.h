/* backend/options.h: what the user chooses about how a model runs. */
#ifndef RP_BACKEND_OPTIONS_H
#define RP_BACKEND_OPTIONS_H

#include <stdint.h>

#include "kernel/isa.h"

/* RP_WEIGHTS_AUTO keeps the codes of a matrix that comes in under 8 bits, and is int8 for any
 * other. A loaded model has it only if neither int8 nor int4 gives the same weights. */
typedef enum { RP_WEIGHTS_INT8, RP_WEIGHTS_F16, RP_WEIGHTS_INT4, RP_WEIGHTS_AUTO } rp_weight_format;
typedef enum { RP_KV_U8, RP_KV_F16 } rp_kv_format;

static inline const char *rp_weight_format_name(rp_weight_format format) {
    static const char *const names[] = {[RP_WEIGHTS_INT8] = "int8",
                                        [RP_WEIGHTS_F16] = "f16",
                                        [RP_WEIGHTS_INT4] = "int4",
                                        [RP_WEIGHTS_AUTO] = "mixed"};
    return names[format];
}

static inline const char *rp_kv_format_name(rp_kv_format format) {
    return format == RP_KV_U8 ? "u8" : "f16";
}

enum { RP_MAX_THREADS = 1024, RP_MAX_BATCH_TOKENS = 8192 };

typedef enum { RP_DEVICE_CPU, RP_DEVICE_GPU, RP_DEVICE_OPENCL } rp_device_kind;

typedef struct {
    rp_device_kind kind;
    int32_t index; /* among the GPUs, or among all OpenCL devices */
} rp_device_id;

/* The formats decide the bits, and so does a device that rounds otherwise than IEEE 754. The rest
 * decides only the speed. */
typedef struct {
    rp_weight_format weight_format;
    rp_kv_format kv_format;
    rp_isa isa; /* one that is not present is refused */
    int n_threads;
    int32_t max_batch_tokens; /* in one step; 0: the default */
    rp_device_id device;
    const char *program_folder; /* keeps a device's compiled kernels; or NULL. Only for the start */
} rp_backend_options;

#endif

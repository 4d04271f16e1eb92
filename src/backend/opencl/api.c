#include "backend/opencl/api.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "backend/opencl/sizes.h"
#include "base/shared_library.h"

#ifdef __APPLE__
#define LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define LIBRARY "libOpenCL.so.1"
#endif

enum { MAX_PLATFORMS = 16, LONGEST_TEXT = 16384 };

rp_cl_api rp_cl;

#define IMPORT(name) {"cl" #name, &rp_cl.name},
static const rp_import imports[] = {RP_CL_FUNCTIONS(IMPORT){0}};
static rp_shared_library library = {
    .file = LIBRARY, .package = "ocl-icd-libopencl1", .imports = imports};

/* One thread at a time: a driver that is still starting up in another may report no device. */
static rp_status find_devices(cl_device_id ids[RP_MAX_DEVICES], int32_t *count, rp_error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    *count = 0;
    if (rp_shared_library_load(&library, NULL) != RP_OK) {
        return rp_fail(err, RP_NOT_FOUND,
                       "the OpenCL library, " LIBRARY ", cannot be loaded; install it "
                       "(ocl-icd-libopencl1) and your GPU's driver, such as intel-opencl-icd");
    }
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint n_platforms = 0;
    pthread_mutex_lock(&lock);
    if (rp_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &n_platforms) != CL_SUCCESS) n_platforms = 0;
    for (cl_uint p = 0; p < n_platforms && p < MAX_PLATFORMS && *count < RP_MAX_DEVICES; p++) {
        const cl_uint room = (cl_uint)(RP_MAX_DEVICES - *count);
        cl_uint found = 0;
        if (rp_cl.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, room, ids + *count, &found) !=
            CL_SUCCESS)
            continue;
        *count += (int32_t)(found < room ? found : room);
    }
    pthread_mutex_unlock(&lock);
    if (*count > 0) return RP_OK;
    return rp_fail(err, RP_NOT_FOUND,
                   "OpenCL finds no device; install your GPU's driver, such as intel-opencl-icd, "
                   "and check that you may open /dev/dri");
}

void rp_cl_read_text(cl_device_id id, cl_device_info what, char *out, size_t size) {
    char text[LONGEST_TEXT] = "";
    rp_cl.GetDeviceInfo(id, what, sizeof text - 1, text, NULL);
    snprintf(out, size, "%.*s", (int)size - 1, text);
}

bool rp_cl_has_extension(cl_device_id id, const char *name) {
    char list[LONGEST_TEXT], word[64];
    rp_cl_read_text(id, CL_DEVICE_EXTENSIONS, list + 1, sizeof list - 2);
    list[0] = ' ';
    memcpy(list + strlen(list), " ", 2);
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word) != NULL;
}

#define READ(id, what, variable) rp_cl.GetDeviceInfo(id, what, sizeof(variable), &(variable), NULL)

static const char *find_defect(cl_device_id id) {
    char version[32];
    cl_bool is_available = CL_FALSE, compiles = CL_FALSE, is_little = CL_FALSE;
    cl_ulong local_memory = 0;
    size_t group_size = 0;
    rp_cl_read_text(id, CL_DEVICE_VERSION, version, sizeof version);
    READ(id, CL_DEVICE_AVAILABLE, is_available);
    READ(id, CL_DEVICE_COMPILER_AVAILABLE, compiles);
    READ(id, CL_DEVICE_ENDIAN_LITTLE, is_little);
    READ(id, CL_DEVICE_LOCAL_MEM_SIZE, local_memory);
    READ(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
    if (!is_available) return "it is not available";
    if (strcmp(version, "OpenCL 1.2") < 0) return "it lacks OpenCL 1.2";
    if (!compiles) return "its driver has no compiler";
    if (!is_little) return "it is big-endian";
    if (local_memory < RP_CL_LOCAL_MEMORY) return "it has too little local memory";
    return group_size < RP_CL_FEW_ITEMS ? "its work groups are too small" : NULL;
}

static rp_device_info describe(cl_device_id id) {
    const cl_device_fp_config exact =
        CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    rp_device_info info = {.defect = find_defect(id)};
    cl_platform_id platform = NULL;
    cl_device_type type = 0;
    cl_device_fp_config floats = 0;
    rp_cl_read_text(id, CL_DEVICE_NAME, info.name, sizeof info.name);
    rp_cl_read_text(id, CL_DRIVER_VERSION, info.driver, sizeof info.driver);
    rp_cl.GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    rp_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof info.platform - 1, info.platform,
                          NULL);
    READ(id, CL_DEVICE_TYPE, type);
    READ(id, CL_DEVICE_GLOBAL_MEM_SIZE, info.memory);
    READ(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, info.largest_buffer);
    READ(id, CL_DEVICE_SINGLE_FP_CONFIG, floats);
    info.is_gpu =
        (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU); /* a simulator is both */
    info.claims_exact = (floats & exact) == exact;
    return info;
}

rp_status rp_devices_list(rp_device_info out[RP_MAX_DEVICES], int32_t *count, rp_error *err) {
    cl_device_id ids[RP_MAX_DEVICES];
    RP_TRY(find_devices(ids, count, err));
    for (int32_t i = 0; i < *count; i++) out[i] = describe(ids[i]);
    return RP_OK;
}

rp_status rp_cl_choose(rp_device_id wanted, cl_device_id *id, rp_device_info *info, rp_error *err) {
    cl_device_id ids[RP_MAX_DEVICES];
    int32_t count, n_passed = 0;
    rp_error reason;
    if (find_devices(ids, &count, &reason) != RP_OK) {
        return rp_fail(err, RP_NOT_FOUND, "%s; " RP_CL_USE_THE_CPU, reason.message);
    }
    for (int32_t i = 0; i < count; i++) {
        *info = describe(*id = ids[i]);
        if (wanted.kind == RP_DEVICE_GPU && !info->is_gpu) continue;
        if (n_passed++ < wanted.index) continue;
        if (!info->defect) return RP_OK;
        return rp_fail(err, RP_UNSUPPORTED,
                       "%s cannot run a model: %s; choose another device, " RP_CL_USE_THE_CPU,
                       info->name, info->defect);
    }
    return rp_fail(err, RP_NOT_FOUND,
                   "there is no %s%d: OpenCL finds %d %s%s; choose one from `reprise "
                   "devices`, " RP_CL_USE_THE_CPU,
                   wanted.kind == RP_DEVICE_GPU ? "gpu." : "opencl:", wanted.index, n_passed,
                   wanted.kind == RP_DEVICE_GPU ? "GPU" : "device", n_passed == 1 ? "" : "s");
}

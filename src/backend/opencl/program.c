/* Compiles the kernels, and tries whether the device rounds as the CPU does. */
#include <math.h>
#include <string.h>

#include "backend/opencl/saved.h"
#include "backend/opencl/state.h"
#include "base/alloc.h"
#include "base/half.h"
#include "base/log.h"

static const char *const kernel_names[RP_CL_KERNELS] = {
    [RP_CL_PROBE] = "probe",
    [RP_CL_QUANTIZE] = "quantize",
    [RP_CL_MULTIPLY_MANY] = "multiply_many",
    [RP_CL_MULTIPLY_FEW] = "multiply_few",
    [RP_CL_GATE] = "gate",
    [RP_CL_ADD_NORMALIZED] = "add_normalized",
    [RP_CL_STORE_ANCHORS] = "store_anchors",
    [RP_CL_STORE_SLOTS] = "store_slots",
    [RP_CL_ATTEND] = "attend",
    [RP_CL_GATHER] = "gather",
    [RP_CL_OBSERVE] = "observe",
};

static rp_status find_key(const rp_opencl *d, const rp_buffer *options, const rp_buffer *source,
                          rp_digest *key, rp_error *err) {
    const char *const texts[] = {d->info.platform, d->info.name, d->info.driver, options->data,
                                 source->data};
    rp_hash hash;
    rp_hash_begin(&hash);
    for (size_t i = 0; i < RP_COUNT(texts); i++) rp_hash_field(&hash, texts[i], strlen(texts[i]));
    return rp_hash_end(&hash, key, err);
}

static cl_int make_kernels(rp_opencl *d, const char *options) {
    cl_int code = rp_cl.BuildProgram(d->program, 1, &d->id, options, NULL, NULL);
    for (int i = 0; i < RP_CL_KERNELS && code == CL_SUCCESS; i++)
        d->kernels[i] = rp_cl.CreateKernel(d->program, kernel_names[i], &code);
    return code;
}

void rp_cl_release_program(rp_opencl *d) {
    for (int i = 0; i < RP_CL_KERNELS && d->kernels[i]; i++) rp_cl.ReleaseKernel(d->kernels[i]);
    if (d->program) rp_cl.ReleaseProgram(d->program);
    memset(d->kernels, 0, sizeof d->kernels);
    d->program = NULL;
}

/* A driver may refuse a binary at any of its three stages. */
static bool recall(rp_opencl *d, const rp_digest *key, const char *options) {
    rp_buffer binary = {0};
    if (rp_cl_recall_program(d->host->options.program_folder, key, &binary)) {
        const unsigned char *bytes = (const unsigned char *)binary.data;
        d->program =
            rp_cl.CreateProgramWithBinary(d->context, 1, &d->id, &binary.size, &bytes, NULL, NULL);
    }
    rp_buffer_free(&binary);
    if (d->program && make_kernels(d, options) != CL_SUCCESS) rp_cl_release_program(d);
    return d->program != NULL;
}

static void save(const rp_opencl *d, const rp_digest *key) {
    size_t size = 0;
    if (!d->host->options.program_folder) return;
    rp_cl.GetProgramInfo(d->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *bytes = size ? rp_alloc(size, 1) : NULL;
    if (bytes && rp_cl.GetProgramInfo(d->program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes,
                                      NULL) == CL_SUCCESS) {
        rp_cl_save_program(d->host->options.program_folder, key, bytes, size);
    }
    rp_free(bytes);
}

static rp_status failed_build(const rp_opencl *d, cl_int code, rp_error *err) {
    size_t size = 0;
    if (d->program)
        rp_cl.GetProgramBuildInfo(d->program, d->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *text = rp_alloc(size + 1, 1);
    if (text && size)
        rp_cl.GetProgramBuildInfo(d->program, d->id, CL_PROGRAM_BUILD_LOG, size, text, NULL);
    if (text && *text) rp_log(RP_LOG_WARNING, "the OpenCL compiler says: %s", text);
    rp_free(text);
    return rp_fail(err, RP_UNSUPPORTED,
                   "the kernels cannot be built for %s (OpenCL's error %d); update its "
                   "driver, " RP_CL_USE_THE_CPU,
                   d->info.name, code);
}

static rp_status make_program(rp_opencl *d, const rp_digest *key, const char *options,
                              const char *source, rp_error *err) {
    if (recall(d, key, options)) return RP_OK;
    cl_int code = CL_SUCCESS;
    d->program = rp_cl.CreateProgramWithSource(d->context, 1, &source, NULL, &code);
    if (d->program) code = make_kernels(d, options);
    if (code != CL_SUCCESS) return failed_build(d, code, err);
    save(d, key);
    return RP_OK;
}

/* A driver's word is not enough, since replicas would share pages that differ. This tries division,
 * the root, a product that must not be fused, one that must, and a result that is denormal; then
 * the forms for which compilers have short cuts, and an f16 that is denormal. */
static bool rounds_exactly(rp_opencl *d) {
    enum { N = 16 * RP_CL_ITEMS };
    uint32_t got[N][8], wanted[N][8], seed = 1;
    for (int i = 0; i < N; i++) {
        const float a = rp_bits_float(0x3F000000 + ((seed = seed * 1664525 + 1013904223) >> 8));
        const float b = rp_bits_float(0x3F000000 + ((seed = seed * 1664525 + 1013904223) >> 8));
        const float inputs[8] = {a, b, a * b, 0x1p-110F, b * 0x1p-17F, a * b + 1};
        const float outputs[8] = {a / b,
                                  sqrtf(a),
                                  0,
                                  fmaf(a, b, -inputs[2]) * inputs[3],
                                  rp_f16_to_float(rp_float_to_f16(inputs[4])),
                                  1 / sqrtf(inputs[5]),
                                  b / 127,
                                  1 / a};
        memcpy(got[i], inputs, sizeof inputs);
        memcpy(wanted[i], outputs, sizeof outputs);
    }
    rp_cl_buffer values = {0};
    rp_cl_reserve(d, &values, sizeof got);
    rp_cl_write(d, &values, 0, got, sizeof got);
    RP_CL_LAUNCH(d, RP_CL_PROBE, N / RP_CL_ITEMS, 1, RP_CL_BUFFER(values));
    rp_cl_read(d, &values, 0, got, sizeof got);
    rp_cl_finish(d);
    rp_cl_release(d, &values);
    return memcmp(got, wanted, sizeof got) == 0;
}

rp_status rp_cl_build(rp_opencl *d, rp_error *err) {
    rp_buffer options = {0}, source = {0};
    rp_digest *key = &d->description.program;
    rp_cl_write_options(d, &options, &source);
    rp_status status = options.failed || source.failed ? rp_no_memory(err)
                                                       : find_key(d, &options, &source, key, err);
    if (status == RP_OK) status = make_program(d, key, options.data, source.data, err);
    rp_buffer_free(&options);
    rp_buffer_free(&source);
    RP_TRY(status);
    d->description.is_exact = rounds_exactly(d) && d->info.claims_exact;
    return rp_cl_status(d, "a first kernel", "close other programs", err);
}

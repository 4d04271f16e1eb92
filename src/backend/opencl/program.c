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
    [RP_CL_MULTIPLY_HALVES] = "multiply_halves",
    [RP_CL_GATE] = "gate",
    [RP_CL_ADD_NORMALIZED] = "add_normalized",
    [RP_CL_ACT_ON_VALUES] = "act_on_values",
    [RP_CL_ROUTE] = "route",
    [RP_CL_SORT_CHOICES] = "sort_choices",
    [RP_CL_SPREAD_ROWS] = "spread_rows",
    [RP_CL_ADD_RESULTS] = "add_results",
    [RP_CL_STORE_ANCHORS] = "store_anchors",
    [RP_CL_STORE_SLOTS] = "store_slots",
    [RP_CL_ATTEND] = "attend",
    [RP_CL_GATHER] = "gather",
    [RP_CL_OBSERVE] = "observe",
    [RP_CL_CLEAR_PADDING] = "clear_padding",
    [RP_CL_LOG_ROWS] = "log_rows",
    [RP_CL_CONVOLVE] = "convolve",
    [RP_CL_NORMALIZE_KEYS] = "normalize_keys",
    [RP_CL_SCAN] = "scan",
    [RP_CL_NORMALIZE_RESULTS] = "normalize_results",
    [RP_CL_SPREAD_STREAMS] = "spread_streams",
    [RP_CL_NORMALIZE_STREAMS] = "normalize_streams",
    [RP_CL_WEIGH_STREAMS] = "weigh_streams",
    [RP_CL_MIX_STREAMS] = "mix_streams",
    [RP_CL_ADD_TO_STREAMS] = "add_to_streams",
    [RP_CL_GATE_STREAMS] = "gate_streams",
    [RP_CL_STORE_INDEX] = "store_index",
    [RP_CL_PREPARE_INDEX_QUERIES] = "prepare_index_queries",
    [RP_CL_SCORE_BLOCKS] = "score_blocks",
    [RP_CL_CHOOSE_BLOCKS] = "choose_blocks",
};

static const rp_range set_kernels[] = {
    [RP_CL_MAIN_SET] = {RP_CL_PROBE, RP_CL_STORE_ANCHORS},
    [RP_CL_CODED_SET] = {RP_CL_MULTIPLY_MANY, RP_CL_MULTIPLY_HALVES},
    [RP_CL_ATTENTION_SET] = {RP_CL_STORE_ANCHORS, RP_CL_CLEAR_PADDING},
    [RP_CL_SPARSE_SET] = {RP_CL_STORE_ANCHORS, RP_CL_CLEAR_PADDING},
    [RP_CL_RECURRENT_SET] = {RP_CL_CLEAR_PADDING, RP_CL_SPREAD_STREAMS},
    [RP_CL_RARE_SET] = {RP_CL_SPREAD_STREAMS, RP_CL_KERNELS},
};

static rp_status find_key(const rp_cl_device *d, const rp_buffer *options, const rp_buffer *source,
                          rp_digest *key, rp_error *err) {
    const char *const texts[] = {d->info.platform, d->info.name, d->info.driver, options->data,
                                 source->data};
    rp_hash hash;
    rp_hash_begin(&hash);
    for (size_t i = 0; i < RP_COUNT(texts); i++) rp_hash_field(&hash, texts[i], strlen(texts[i]));
    return rp_hash_end(&hash, key, err);
}

cl_int rp_cl_create_kernels(cl_program program, int variant, rp_cl_kernels *out) {
    cl_int code = CL_SUCCESS;
    const rp_range kernels = set_kernels[variant / RP_CL_SIZES];
    for (int32_t i = kernels.begin; i < kernels.end && code == CL_SUCCESS; i++)
        out->of[i] = rp_cl.CreateKernel(program, kernel_names[i], &code);
    return code;
}

void rp_cl_release_kernels(rp_cl_kernels *kernels) {
    for (int i = 0; i < RP_CL_KERNELS; i++) {
        if (kernels->of[i]) rp_cl.ReleaseKernel(kernels->of[i]);
    }
}

/* A driver may refuse a program when it is built, or only when its kernels are made. */
static cl_int build(const rp_cl_device *d, cl_program program, int variant, const char *options) {
    rp_cl_kernels kernels = {0};
    cl_int code = rp_cl.BuildProgram(program, 1, &d->id, options, NULL, NULL);
    if (code == CL_SUCCESS) code = rp_cl_create_kernels(program, variant, &kernels);
    rp_cl_release_kernels(&kernels);
    return code;
}

/* NULL if no program was saved, or if the driver refuses it. */
static cl_program recall(const rp_cl_device *d, int variant, const rp_digest *key,
                         const char *options) {
    rp_buffer binary = {0};
    cl_program program = NULL;
    if (rp_cl_recall_program(d->program_folder, key, &binary)) {
        const unsigned char *bytes = (const unsigned char *)binary.data;
        program =
            rp_cl.CreateProgramWithBinary(d->context, 1, &d->id, &binary.size, &bytes, NULL, NULL);
    }
    rp_buffer_free(&binary);
    if (!program || build(d, program, variant, options) == CL_SUCCESS) return program;
    rp_cl.ReleaseProgram(program);
    return NULL;
}

static void save(const rp_cl_device *d, cl_program program, const rp_digest *key) {
    size_t size = 0;
    if (!d->program_folder) return;
    rp_cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *bytes = size ? rp_alloc(size, 1) : NULL;
    if (bytes && rp_cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL) ==
                     CL_SUCCESS) {
        rp_cl_save_program(d->program_folder, key, bytes, size);
    }
    rp_free(bytes);
}

static rp_status failed_build(const rp_cl_device *d, cl_program program, cl_int code,
                              rp_error *err) {
    size_t size = 0;
    if (program) rp_cl.GetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *text = rp_alloc(size + 1, 1);
    if (text && size)
        rp_cl.GetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, size, text, NULL);
    if (text && *text) rp_log(RP_LOG_WARNING, "the OpenCL compiler says: %s", text);
    rp_free(text);
    return rp_fail(err, RP_UNSUPPORTED,
                   "the kernels cannot be built for %s (OpenCL's error %d); update its "
                   "driver, " RP_CL_USE_THE_CPU,
                   d->info.name, code);
}

static rp_status make_program(const rp_cl_device *d, int variant, const rp_digest *key,
                              const char *options, const char *source, cl_program *out,
                              rp_error *err) {
    *out = recall(d, variant, key, options);
    if (*out) return RP_OK;
    cl_int code = CL_SUCCESS;
    *out = rp_cl.CreateProgramWithSource(d->context, 1, &source, NULL, &code);
    if (*out) code = build(d, *out, variant, options);
    if (code != CL_SUCCESS) return failed_build(d, *out, code, err);
    save(d, *out, key);
    return RP_OK;
}

static rp_status make_variant(const rp_cl_device *d, int variant, rp_digest *key, cl_program *out,
                              rp_error *err) {
    rp_buffer options = {0}, source = {0};
    rp_cl_write_options(d, variant, &options, &source);
    rp_status status = options.failed || source.failed ? rp_no_memory(err)
                                                       : find_key(d, &options, &source, key, err);
    if (status == RP_OK)
        status = make_program(d, variant, key, options.data, source.data, out, err);
    rp_buffer_free(&options);
    rp_buffer_free(&source);
    return status;
}

/* A driver's word is not enough, since replicas would share pages that differ. This tries division,
 * the root, a product that must not be fused, one that must, and a result that is denormal; then
 * the forms for which compilers have short cuts, and an f16 that is denormal. */
static bool rounds_exactly(rp_cl_queue *queue, cl_program program, int variant) {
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
    rp_cl_kernels kernels = {0};
    rp_cl_check(queue, rp_cl_create_kernels(program, variant, &kernels));
    rp_cl_reserve(queue, &values, sizeof got);
    rp_cl_write(queue, &values, 0, got, sizeof got);
    RP_CL_LAUNCH(queue, &kernels, RP_CL_PROBE, N / RP_CL_ITEMS, 1, RP_CL_BUFFER(values));
    rp_cl_read(queue, &values, 0, got, sizeof got);
    rp_cl_finish(queue);
    rp_cl_release(queue->device, &values, 1);
    rp_cl_release_kernels(&kernels);
    return memcmp(got, wanted, sizeof got) == 0;
}

static rp_status check_local_memory(const rp_cl_device *d, const rp_program *program,
                                    rp_error *err) {
    cl_ulong size = 0;
    rp_cl.GetDeviceInfo(d->id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof size, &size, NULL);
    for (int32_t s = 0; s < program->n_shapes && size / 2 < RP_CL_LOCAL_MEMORY; s++) {
        if (program->shapes[s].head_size <= RP_CL_SMALL_HEAD) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "%s has too little local memory for heads of %d values; choose another "
                       "device, " RP_CL_USE_THE_CPU,
                       d->info.name, program->shapes[s].head_size);
    }
    return RP_OK;
}

static bool has_coded_weights(const rp_op *op) {
    if (op->kind != RP_OP_EXPERTS)
        return op->kind == RP_OP_LINEAR && op->linear.matrix.format == RP_MATRIX_CODED;
    const rp_experts *experts = &op->experts;
    for (int32_t e = 0; e < rp_with_shared(&experts->routing, experts->n_experts); e++) {
        if (experts->gate_ups[e].matrix.format == RP_MATRIX_CODED ||
            experts->downs[e].matrix.format == RP_MATRIX_CODED) {
            return true;
        }
    }
    return false;
}

rp_status rp_cl_build(rp_cl_queue *queue, rp_loaded *loaded, rp_error *err) {
    rp_cl_loaded *own = loaded->state;
    const rp_program *program = loaded->program;
    const int first = RP_CL_MAIN_VARIANT;
    RP_TRY(check_local_memory(queue->device, program, err));
    RP_TRY(make_variant(queue->device, first, &own->key, &own->variants[first], err));
    bool is_needed[RP_CL_VARIANTS] = {0};
    for (int32_t s = 0; s < program->n_shapes; s++)
        is_needed[rp_cl_variant(&program->shapes[s])] = true;
    if (program->n_state_layers > 0) is_needed[rp_cl_recurrent_variant(program)] = true;
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        is_needed[RP_CL_RARE_VARIANT] |= op->kind == RP_OP_STREAMS || op->kind == RP_OP_STORE_INDEX;
        is_needed[RP_CL_CODED_VARIANT] |= has_coded_weights(op);
    }
    for (int v = 0; v < RP_CL_VARIANTS; v++) {
        rp_digest key;
        if (is_needed[v]) RP_TRY(make_variant(queue->device, v, &key, &own->variants[v], err));
    }
    if (!rounds_exactly(queue, own->variants[first], first) || !queue->device->info.claims_exact)
        loaded->own_rounding = &own->key;
    return rp_cl_status(queue, "a first kernel", "close other programs", err);
}

/* What the kernels are told as they are compiled: a head's size, and the constants of kernel/. */
#include <string.h>

#include "backend/opencl/state.h"
#include "base/half.h"
#include "kernel/exp2.h"

_Static_assert((int)RP_CL_ITEMS == (int)RP_TILE && RP_CL_ROWS * RP_CL_ROWS == RP_BLOCK,
               "an item stands for a slot, or for an eighth of a block");

static void define_integers(int variant, rp_buffer *out) {
    const int size = (variant % RP_CL_SIZES + 1) * RP_BLOCK;
    const struct {
        const char *name;
        int64_t value;
    } integers[] = {
        {"ITEMS", RP_CL_ITEMS},
        {"ROWS", RP_CL_ROWS},
        {"TILE_ROWS", RP_CL_TILE_ROWS},
        {"FEW_ITEMS", RP_CL_FEW_ITEMS},
        {"FEW_ROWS", RP_CL_FEW_ROWS},
        {"BANKS", RP_CL_BANKS},
        {"STRIP", RP_STRIP},
        {"MAX_GROUP", RP_MAX_GROUP},
        {"CHUNK", RP_CHUNK},
        {"RUNS_NONE", RP_RUNS_NONE},
        {"RUNS_SCALED", RP_RUNS_SCALED},
        {"RUNS_SHIFTED", RP_RUNS_SHIFTED},
        {"RUNS_NIBBLES", RP_RUNS_NIBBLES},
        {"SHIFT_UNIT", RP_SHIFT_UNIT},
        {"NIBBLE_SHIFT_UNIT", RP_NIBBLE_SHIFT_UNIT},
        {"GATE_RUN", RP_GATE_RUN},
        {"MAX_EXPERTS", RP_MAX_EXPERTS},
        {"TILE", RP_TILE},
        {"SEGMENT", RP_SEGMENT},
        {"LANES", RP_LANES},
        {"WEIGHT_BITS", RP_WEIGHT_BITS},
        {"SHIFT_DIGIT_BITS", RP_SHIFT_DIGIT_BITS},
        {"MAX_HEAD", RP_MAX_HEAD},
        {"WINDOW", RP_MAX_TAPS * RP_MAX_DILATION},
        {"DELTA_NET", RP_DELTA_NET},
        {"GATE_GELU", RP_GATE_GELU},
        {"GATE_CLAMPED", RP_GATE_CLAMPED},
        {"ROWWISE_GATE", RP_ROWWISE_GATE},
        {"ROWWISE_SCALE", RP_ROWWISE_SCALE},
        {"MAIN_SET", RP_CL_MAIN_SET},
        {"CODED_SET", RP_CL_CODED_SET},
        {"ATTENTION_SET", RP_CL_ATTENTION_SET},
        {"SPARSE_SET", RP_CL_SPARSE_SET},
        {"RECURRENT_SET", RP_CL_RECURRENT_SET},
        {"KERNEL_SET", variant / RP_CL_SIZES},
        {"SIZE", size},
        {"STATE_SIZE", (int64_t)rp_state_size(size)},
        {"TILE_SIZE", (int64_t)rp_tile_size(RP_TILE_U8, size)},
        {"TILE_SCALES", (int64_t)rp_tile_scales(size)},
        {"TILE_ANCHOR", (int64_t)rp_tile_anchor(size)},
        {"TILE_VALUES", (int64_t)rp_tile_values(size)},
    };
    for (size_t i = 0; i < RP_COUNT(integers); i++)
        rp_buffer_printf(out, "#define %s %lld\n", integers[i].name, (long long)integers[i].value);
}

/* By its bits, so that neither a locale nor a compiler's parser can change it. */
static void write_float(rp_buffer *out, float value) {
    rp_buffer_printf(out, "as_float(0x%08XU)", (unsigned)rp_float_bits(value));
}

static void define_floats(rp_buffer *out) {
    const struct {
        const char *name;
        float value;
    } floats[] = {
        {"LOG2_E", RP_LOG2_E},
        {"EXP2_FLOOR", RP_EXP2_FLOOR},
        {"NO_LEVEL", RP_NO_LEVEL},
        {"ROUNDER", RP_ROUNDER},
        {"LEAST_PEAK", RP_LEAST_PEAK},
        {"LOG_MARGIN", RP_LOG_MARGIN},
        {"GELU_LINEAR", RP_GELU_LINEAR},
        {"GELU_CUBIC", RP_GELU_CUBIC},
        {"CLAMPED_LIMIT", RP_CLAMPED_LIMIT},
        {"CLAMPED_POWER", RP_CLAMPED_POWER},
        {"NO_SINK", RP_NO_SINK},
        {"L2_EPSILON", RP_L2_EPSILON},
        {"MOST_HALVINGS", RP_MOST_HALVINGS},
        {"LEAST_STREAM_SCORE", RP_LEAST_STREAM_SCORE},
    };
    for (size_t i = 0; i < RP_COUNT(floats); i++) {
        rp_buffer_printf(out, "#define %s ", floats[i].name);
        write_float(out, floats[i].value);
        rp_buffer_printf(out, "\n");
    }
}

static void define_polynomial(const char *name, const rp_polynomial *polynomial, rp_buffer *out) {
    rp_buffer_printf(out, "#define %s(x) ", name);
    for (int i = 0; i < polynomial->degree; i++) rp_buffer_printf(out, "fma(");
    write_float(out, polynomial->terms[polynomial->degree]);
    for (int i = polynomial->degree - 1; i >= 0; i--) {
        rp_buffer_printf(out, ", x, ");
        write_float(out, polynomial->terms[i]);
        rp_buffer_printf(out, ")");
    }
    rp_buffer_printf(out, "\n");
}

/* Only OpenCL C 3.0 has the integer dot product. The device is asked, since some compilers define
 * the names of extensions that it lacks. */
void rp_cl_write_options(const rp_cl_device *device, int variant, rp_buffer *options,
                         rp_buffer *source) {
    char version[32];
    rp_cl_read_text(device->id, CL_DEVICE_VERSION, version, sizeof version);
    const bool is_new = strcmp(version, "OpenCL 3") >= 0;
    const bool has_subgroups = rp_cl_has_extension(device->id, "cl_intel_subgroups") ||
                               (is_new && rp_cl_has_extension(device->id, "cl_khr_subgroups"));
    rp_buffer_printf(source, "#define HAS_SUBGROUPS %d\n#define HAS_DOT_PRODUCT %d\n",
                     has_subgroups,
                     is_new && rp_cl_has_extension(device->id, "cl_khr_integer_dot_product"));
    rp_buffer_printf(options, "-w -cl-std=CL%s%s", is_new ? "3.0" : "1.2",
                     device->info.claims_exact ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    define_integers(variant, source);
    define_floats(source);
    define_polynomial("EXP2_FINE", &rp_exp2_fine, source);
    define_polynomial("EXP2_WEIGHT", &rp_exp2_weight, source);
    define_polynomial("LOG_SERIES", &rp_log_series, source);
    rp_buffer_append(source, (const char *)rp_cl_source, rp_cl_source_size);
}

#include "arch/family.h"

#include <string.h>

#include "base/buffer.h"

static const rp_family families[] = {
    {"llama", .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, false},
     .biases = RP_BIASES_ANY},
    {"mistral", .defaults = {32, 4096, 14336, 32000, 32, 8, 0, 131072, 2, 1e4, false},
     .windows = RP_WINDOWS_EVERYWHERE},
    {"ministral", .defaults = {32, 4096, 14336, 32000, 32, 8, 0, 131072, 2, 1e4, false},
     .windows = RP_WINDOWS_EVERYWHERE},
    {"qwen2", .defaults = {32, 4096, 22016, 151936, 32, 32, 0, 32768, -1, 1e4, false},
     .biases = RP_BIASES_ON_HEADS, .windows = RP_WINDOWS_LATE},
    {"qwen3", .defaults = {32, 4096, 22016, 151936, 32, 32, 128, 32768, -1, 1e4, false},
     .biases = RP_BIASES_ATTENTION, .windows = RP_WINDOWS_LATE, .norms_heads = true},
    {"gemma3_text", .defaults = {26, 2304, 9216, 262208, 8, 4, 256, 131072, 1, 1e6, true},
     .biases = RP_BIASES_ATTENTION, .windows = RP_WINDOWS_PATTERN, .has_gelu = true,
     .norms_heads = true, .norms_outputs = true, .scales_embeddings = true, .gain_offset = 1,
     .query_scalar = 256},
};

static const rp_wrapper wrappers[] = {
    {"mistral3", "mistral", RP_SENSE_NONE},     {"gemma3", "gemma3_text", RP_SENSE_NONE},
    {"idefics3", "llama", RP_SENSE_SIGHT},      {"smolvlm", "llama", RP_SENSE_SIGHT},
    {"qwen2_audio", "qwen2", RP_SENSE_HEARING},
};

const rp_wrapper *rp_wrapper_find(const char *type) {
    for (const rp_wrapper *wrapper = wrappers; wrapper < wrappers + RP_COUNT(wrappers); wrapper++) {
        if (strcmp(wrapper->model_type, type) == 0) return wrapper;
    }
    return NULL;
}

rp_status rp_family_find(const char *type, const rp_family **out, rp_error *err) {
    const rp_wrapper *wrapper = rp_wrapper_find(type);
    if (wrapper) type = wrapper->decoder_type;
    for (*out = families; *out < families + RP_COUNT(families); (*out)++) {
        if (strcmp((*out)->model_type, type) == 0) return RP_OK;
    }
    *out = NULL;
    rp_buffer known = {0};
    for (size_t i = 0; i < RP_COUNT(families); i++) {
        rp_buffer_printf(&known, "%s%s", i ? ", " : "", families[i].model_type);
    }
    for (size_t i = 0; i < RP_COUNT(wrappers); i++)
        rp_buffer_printf(&known, ", %s", wrappers[i].model_type);
    rp_error_set(err, "the architecture '%s' is not supported; reprise runs: %s", type,
                 rp_buffer_string(&known));
    rp_buffer_free(&known);
    return RP_UNSUPPORTED;
}

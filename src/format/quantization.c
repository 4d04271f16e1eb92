#include "format/quantization.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"

static rp_status refuse(const char *what, const char *name, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED,
                   "'quantization_config' has the %s '%.40s', which is not supported; use the "
                   "model's BF16, FP8, AWQ, GPTQ, NVFP4 or GGUF release",
                   what, name);
}

/* `names` ends with NULL. Makers differ in their use of capitals. */
static bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(name, *names) != 0) names++;
    return *names != NULL;
}

/* Refuses a string under `key` that is none of the names. */
static rp_status expect(const rp_json *settings, const char *key, const char *const *names,
                        rp_error *err) {
    const char *name = rp_json_string(rp_json_get(settings, key), NULL);
    return !name || is_among(name, names) ? RP_OK : refuse(key, name, err);
}

#define EXPECT(settings, key, ...)                                                                 \
    expect(settings, key, (const char *const[]){__VA_ARGS__, NULL}, err)

/* 0 for anything but a size, such as the -1 that means a whole row. */
static int32_t size_of(const rp_json *json) {
    int64_t size = 0;
    return rp_json_int(json, &size) && size > 0 && size <= INT32_MAX ? (int32_t)size : 0;
}

static void add_grouping(rp_quantization *out, const rp_json *bits, const rp_json *group,
                         const rp_json *block) {
    const rp_grouping added = {size_of(bits), size_of(rp_json_at(block, 0)),
                               size_of(rp_json_count(block) == 2 ? rp_json_at(block, 1) : group)};
    for (int32_t i = 0; i < out->n_groupings; i++) {
        if (memcmp(&out->groupings[i], &added, sizeof added) == 0) return;
    }
    if (out->n_groupings < RP_MAX_GROUPINGS) out->groupings[out->n_groupings++] = added;
}

static rp_status read_blocks(const rp_json *settings, rp_quantization *out, rp_error *err) {
    (void)err;
    add_grouping(out, NULL, NULL, rp_json_get(settings, "weight_block_size"));
    return RP_OK;
}

/* The settings of all layers, and those that GPTQModel and AutoRound give single ones. */
static void read_groups(const rp_json *settings, rp_quantization *out) {
    add_grouping(out, NULL, rp_json_get(settings, "group_size"), NULL);
    out->act_order |= rp_json_is_true(rp_json_get(settings, "desc_act")) &&
                      !rp_json_is_true(rp_json_get(settings, "static_groups"));
    static const char *const overrides[] = {"dynamic", "extra_config"};
    for (size_t i = 0; i < RP_COUNT(overrides); i++) {
        const rp_json *layers = rp_json_get(settings, overrides[i]);
        for (rp_json_member layer = {0}; rp_json_next(layers, &layer);)
            read_groups(layer.value, out);
    }
}

static rp_status read_awq(const rp_json *settings, rp_quantization *out, rp_error *err) {
    RP_TRY(EXPECT(settings, "version", "gemm"));
    RP_TRY(EXPECT(settings, "format", "gemm"));
    RP_TRY(EXPECT(settings, "backend", "autoawq", "auto"));
    out->qweight = RP_QWEIGHT_AWQ;
    read_groups(settings, out);
    return RP_OK;
}

static rp_status read_gptq(const rp_json *settings, rp_quantization *out, rp_error *err) {
    const char *key = rp_json_get(settings, "checkpoint_format") ? "checkpoint_format" : "format";
    RP_TRY(EXPECT(settings, key, "gptq", "gptq_v2"));
    if (rp_json_is_true(rp_json_get(settings, "is_marlin_format"))) {
        return refuse("format", "marlin", err);
    }
    const char *format = rp_json_string(rp_json_get(settings, key), NULL);
    const bool is_v2 = format && strcasecmp(format, "gptq_v2") == 0;
    out->qweight = is_v2 ? RP_QWEIGHT_GPTQ_V2 : RP_QWEIGHT_GPTQ;
    read_groups(settings, out);
    return RP_OK;
}

/* AutoRound saves in the layouts of the other two. Early versions call that their backend. */
static rp_status read_auto_round(const rp_json *settings, rp_quantization *out, rp_error *err) {
    const char *key = rp_json_get(settings, "packing_format") ? "packing_format" : "backend";
    RP_TRY(EXPECT(settings, key, "auto_round:auto_gptq", "auto_round:gptq", "auto_round:auto_awq",
                  "auto_round:awq", "auto_round:gptqmodel", "auto_round"));
    const char *format = rp_json_string(rp_json_get(settings, key), NULL);
    if (!format) return refuse("packing_format", "none", err);
    const bool is_v2 = strstr(format, "gptqmodel") || !strchr(format, ':');
    out->qweight = strstr(format, "awq") ? RP_QWEIGHT_AWQ
                   : is_v2               ? RP_QWEIGHT_GPTQ_V2
                                         : RP_QWEIGHT_GPTQ;
    read_groups(settings, out);
    return RP_OK;
}

static rp_status check_compression(const rp_json *settings, rp_error *err) {
    return EXPECT(settings, "format", "dense", "int-quantized", "float-quantized",
                  "naive-quantized", "pack-quantized", "nvfp4-pack-quantized",
                  "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision");
}

static rp_status read_config_groups(const rp_json *settings, rp_quantization *out, rp_error *err) {
    const rp_json *groups = rp_json_get(settings, "config_groups");
    for (rp_json_member group = {0}; rp_json_next(groups, &group);) {
        const rp_json *weights = rp_json_get(group.value, "weights");
        RP_TRY(check_compression(group.value, err));
        add_grouping(out, rp_json_get(weights, "num_bits"), rp_json_get(weights, "group_size"),
                     rp_json_get(weights, "block_structure"));
    }
    return RP_OK;
}

static rp_status read_compressed(const rp_json *settings, rp_quantization *out, rp_error *err) {
    RP_TRY(check_compression(settings, err));
    RP_TRY(EXPECT(rp_json_get(settings, "sparsity_config"), "format", "dense"));
    /* A transform rotates the activations while the model runs. */
    const rp_json *transforms =
        rp_json_get(rp_json_get(settings, "transform_config"), "config_groups");
    if (rp_json_count(transforms) > 0) return refuse("setting", "transform_config", err);
    return read_config_groups(settings, out, err);
}

static rp_status read_modelopt(const rp_json *settings, rp_quantization *out, rp_error *err) {
    RP_TRY(EXPECT(settings, "quant_algo", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "MXFP8", "NVFP4",
                  "W4A16_NVFP4", "MIXED_PRECISION"));
    return read_config_groups(settings, out, err);
}

static const struct {
    const char *name;
    rp_status (*read)(const rp_json *settings, rp_quantization *out, rp_error *err);
} methods[] = {
    {"fp8", read_blocks},        {"fbgemm_fp8", read_blocks},
    {"mxfp4", read_blocks},      {"awq", read_awq},
    {"gptq", read_gptq},         {"auto-round", read_auto_round},
    {"modelopt", read_modelopt}, {"compressed-tensors", read_compressed},
};

rp_status rp_quantization_parse(const rp_json *config, rp_quantization *out, rp_error *err) {
    *out = (rp_quantization){0};
    const rp_json *settings = rp_json_get(config, "quantization_config");
    if (!settings)
        settings = rp_json_get(rp_json_get(config, "text_config"), "quantization_config");
    if (!settings) settings = rp_json_get(config, "compression_config"); /* before late 2024 */
    if (!settings) return RP_OK;
    const char *method = rp_json_string(rp_json_get(settings, "quant_method"), NULL);
    if (!method && rp_json_get(settings, "quant_algo")) method = "modelopt";
    for (size_t i = 0; method && i < RP_COUNT(methods); i++) {
        if (strcasecmp(method, methods[i].name) == 0) return methods[i].read(settings, out, err);
    }
    return refuse("quant_method", method ? method : "none", err);
}

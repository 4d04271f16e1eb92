/* The settings of RoPE, which mean what they do in transformers. */
#include <string.h>

#include "arch/config_parts.h"
#include "base/math.h"

static const struct {
    const char *name;
    rp_rope_type type;
} rope_types[] = {{"default", RP_ROPE_DEFAULT},
                  {"linear", RP_ROPE_LINEAR},
                  {"llama3", RP_ROPE_LLAMA3},
                  {"yarn", RP_ROPE_YARN}};

static rp_status read_rope_type(const rp_json *settings, rp_rope_type *out, rp_error *err) {
    for (rp_json_member member = {0}; rp_json_next(settings, &member);) {
        if (rp_json_type_of(member.value) != RP_JSON_OBJECT) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "RoPE settings for each kind of layer ('%.40s') are not supported for this "
                       "architecture",
                       member.key);
    }
    char name[32];
    const char *key = rp_json_get(settings, "rope_type") ? "rope_type" : "type";
    RP_TRY(rp_config_read_name(settings, key, "default", name, sizeof name, err));
    for (size_t i = 0; i < RP_COUNT(rope_types); i++) {
        if (strcmp(name, rope_types[i].name) != 0) continue;
        *out = rope_types[i].type;
        return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "the RoPE type '%s' is not supported; 'default', 'linear', 'llama3' and 'yarn' "
                   "are",
                   name);
}

static rp_status read_factor(const rp_json *settings, const char *key, double *out, rp_error *err) {
    if (!rp_json_get(settings, key)) return rp_fail(err, RP_INVALID, "'%s' is missing", key);
    return rp_json_field_number(settings, key, 1e-6, 1e9, out, err);
}

static rp_status read_llama3(const rp_json *settings, rp_rope_config *rope, rp_error *err) {
    RP_TRY(read_factor(settings, "factor", &rope->factor, err));
    RP_TRY(read_factor(settings, "low_freq_factor", &rope->slow_turns, err));
    RP_TRY(read_factor(settings, "high_freq_factor", &rope->fast_turns, err));
    if (rope->fast_turns > rope->slow_turns) return RP_OK;
    return rp_fail(err, RP_INVALID, "'high_freq_factor' must be above 'low_freq_factor'");
}

double rp_yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * rp_math_log(factor) + 1;
}

static rp_status read_attention_factor(const rp_json *settings, rp_rope_config *rope,
                                       rp_error *err) {
    double above = 0, below = 0;
    RP_TRY(rp_json_field_number(settings, "mscale", 0, 100, &above, err));
    RP_TRY(rp_json_field_number(settings, "mscale_all_dim", 0, 100, &below, err));
    rope->attention_factor = above > 0 && below > 0 ? rp_yarn_magnitude(rope->factor, above) /
                                                          rp_yarn_magnitude(rope->factor, below)
                                                    : rp_yarn_magnitude(rope->factor, 1);
    return rp_json_field_number(settings, "attention_factor", 1e-3, 1e3, &rope->attention_factor,
                                err);
}

void rp_config_stretch_context(rp_config *out, const rp_rope_config *yarn) {
    const double stretched = yarn->factor * yarn->original_context;
    if (stretched <= out->context_size) return;
    out->context_size =
        stretched < RP_MAX_MODEL_CONTEXT ? (int32_t)stretched : RP_MAX_MODEL_CONTEXT;
}

static rp_status read_yarn(const rp_json *settings, rp_rope_config *rope, rp_config *out,
                           rp_error *err) {
    if (rope->theta == 1) return rp_fail(err, RP_INVALID, "YaRN needs a 'rope_theta' above 1");
    rope->factor = (double)out->context_size / rope->original_context; /* what a null means */
    if (!rp_json_has(settings, "factor") || rp_json_get(settings, "factor")) {
        RP_TRY(read_factor(settings, "factor", &rope->factor, err));
    }
    RP_TRY(rp_json_field_number(settings, "beta_slow", 0, 1e9, &rope->slow_turns, err));
    RP_TRY(rp_json_field_number(settings, "beta_fast", 0, 1e9, &rope->fast_turns, err));
    if (rope->slow_turns == 0) rope->slow_turns = 1;
    if (rope->fast_turns == 0) rope->fast_turns = 32;
    if (rope->fast_turns < rope->slow_turns) {
        return rp_fail(err, RP_INVALID, "'beta_fast' must not be below 'beta_slow'");
    }
    rope->whole_pairs = !rp_json_has(settings, "truncate"); /* a null is false */
    RP_TRY(rp_json_field_bool(settings, "truncate", &rope->whole_pairs, err));
    RP_TRY(read_attention_factor(settings, rope, err));
    rp_config_stretch_context(out, rope);
    return RP_OK;
}

static rp_status read_rope_scaling(const rp_json *model, const rp_json *settings,
                                   rp_rope_config *rope, rp_config *out, rp_error *err) {
    static const char original[] = "original_max_position_embeddings";
    RP_TRY(read_rope_type(settings, &rope->type, err));
    if (rope->type == RP_ROPE_DEFAULT) return RP_OK;
    if (rope->type == RP_ROPE_LINEAR) return read_factor(settings, "factor", &rope->factor, err);
    rope->original_context = out->context_size;
    RP_TRY(rp_json_field_int(settings, original, 1, RP_MAX_MODEL_CONTEXT, &rope->original_context,
                             err));
    RP_TRY(
        rp_json_field_int(model, original, 1, RP_MAX_MODEL_CONTEXT, &rope->original_context, err));
    return rope->type == RP_ROPE_YARN ? read_yarn(settings, rope, out, err)
                                      : read_llama3(settings, rope, err);
}

/* Where one kind of layer has its settings. transformers 4 writes `theta_key` and rope_scaling;
 * transformers 5 puts both in rope_parameters, and lets a rope_scaling win. */
typedef struct {
    const char *theta_key;
    double usual_theta;
    const rp_json *parameters, *scaling;
} rope_source;

static rp_status read_rope(const rp_json *model, rope_source from, rp_rope_config *rope,
                           rp_config *out, rp_error *err) {
    const rp_json *const places[] = {model, from.parameters, from.scaling};
    double part = 1;
    rope->theta = from.usual_theta;
    for (size_t i = 0; i < RP_COUNT(places); i++) {
        const char *key = i == 0 ? from.theta_key : "rope_theta";
        RP_TRY(rp_json_field_number(places[i], key, 1, 1e30, &rope->theta, err));
        RP_TRY(rp_json_field_number(places[i], "partial_rotary_factor", 0, 1, &part, err));
    }
    if (part != 1) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a 'partial_rotary_factor' of %g is not supported; only 1 is", part);
    }
    const bool scaled = rp_json_count(from.scaling) > 0;
    const rp_status status =
        read_rope_scaling(model, scaled ? from.scaling : from.parameters, rope, out, err);
    return rp_error_context(err, status, "%s", scaled ? "rope_scaling" : "rope_parameters");
}

rp_status rp_config_read_rope(const rp_json *model, rp_config *out, rp_error *err) {
    const rp_json *parameters = NULL;
    rope_source full = {"rope_theta", out->family->defaults.rope_theta, NULL, NULL};
    RP_TRY(rp_json_field(model, "rope_parameters", RP_JSON_OBJECT, &parameters, err));
    RP_TRY(rp_json_field(model, "rope_scaling", RP_JSON_OBJECT, &full.scaling, err));
    if (out->family->windows != RP_WINDOWS_PATTERN) {
        full.parameters = parameters;
        RP_TRY(read_rope(model, full, &out->rope, out, err));
        out->window_rope = out->rope;
        return RP_OK;
    }
    rope_source windowed = {"rope_local_base_freq", 10000, NULL, NULL};
    RP_TRY(rp_json_field(parameters, "full_attention", RP_JSON_OBJECT, &full.parameters, err));
    RP_TRY(
        rp_json_field(parameters, "sliding_attention", RP_JSON_OBJECT, &windowed.parameters, err));
    if (rp_json_count(parameters) > 0 && !full.parameters && !windowed.parameters) {
        return rp_fail(err, RP_INVALID,
                       "'rope_parameters' must have 'full_attention' or 'sliding_attention'");
    }
    RP_TRY(read_rope(model, full, &out->rope, out, err));
    return read_rope(model, windowed, &out->window_rope, out, err);
}

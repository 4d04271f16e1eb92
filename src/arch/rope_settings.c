/* Reads the settings of RoPE from config.json or from a GGUF. */
#include <math.h>
#include <string.h>

#include "arch/family.h"
#include "arch/rope.h"
#include "base/math.h"

enum { PHI_CONTEXT = 4096 };

static const rp_key rotary_key = {NULL, "rope.dimension_count"};

static const struct {
    const char *name;
    rp_rope_type type;
} rope_types[] = {{"default", RP_ROPE_DEFAULT},
                  {"linear", RP_ROPE_LINEAR},
                  {"llama3", RP_ROPE_LLAMA3},
                  {"yarn", RP_ROPE_YARN},
                  {"proportional", RP_ROPE_PROPORTIONAL}};

static const char *type_key(const rp_json *settings) {
    return rp_json_get(settings, "rope_type") ? "rope_type" : "type";
}

static rp_status read_rope_type(const rp_json *settings, bool has_long_rope, rp_rope_type *out,
                                rp_error *err) {
    for (rp_json_member member = {0}; rp_json_next(settings, &member);) {
        if (rp_json_type_of(member.value) != RP_JSON_OBJECT) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "RoPE settings for each kind of layer ('%.40s') are not supported for this "
                       "architecture",
                       member.key);
    }
    char name[32];
    RP_TRY(rp_read_name(settings, type_key(settings), "default", name, sizeof name, err));
    /* The first releases of Phi-3 had two other names for LongRoPE. */
    if (has_long_rope &&
        (!strcmp(name, "longrope") || !strcmp(name, "su") || !strcmp(name, "yarn"))) {
        *out = RP_ROPE_LONG;
        return RP_OK;
    }
    for (size_t i = 0; i < RP_COUNT(rope_types); i++) {
        if (strcmp(name, rope_types[i].name) != 0) continue;
        *out = rope_types[i].type;
        return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "the RoPE type '%s' is not supported; 'default', 'linear', 'llama3', 'yarn' "
                   "and 'proportional' are",
                   name);
}

static rp_status read_factor(const rp_json *settings, const char *key, double *out, rp_error *err) {
    if (!rp_json_get(settings, key)) return rp_fail(err, RP_INVALID, "'%s' is missing", key);
    return rp_json_field_number(settings, key, 1e-6, 1e9, out, err);
}

static rp_status read_llama3(const rp_json *settings, rp_rope *rope, rp_error *err) {
    RP_TRY(read_factor(settings, "factor", &rope->factor, err));
    RP_TRY(read_factor(settings, "low_freq_factor", &rope->slow_turns, err));
    RP_TRY(read_factor(settings, "high_freq_factor", &rope->fast_turns, err));
    if (rope->fast_turns > rope->slow_turns) return RP_OK;
    return rp_fail(err, RP_INVALID, "'high_freq_factor' must be above 'low_freq_factor'");
}

static rp_status read_attention_factor(const rp_json *settings, rp_rope *rope, rp_error *err) {
    double above = 0, below = 0;
    RP_TRY(rp_json_field_number(settings, "mscale", 0, 100, &above, err));
    RP_TRY(rp_json_field_number(settings, "mscale_all_dim", 0, 100, &below, err));
    rope->attention_factor = above > 0 && below > 0 ? rp_yarn_magnitude(rope->factor, above) /
                                                          rp_yarn_magnitude(rope->factor, below)
                                                    : rp_yarn_magnitude(rope->factor, 1);
    return rp_json_field_number(settings, "attention_factor", 1e-3, 1e3, &rope->attention_factor,
                                err);
}

/* Model cards say to add YaRN and leave the stated length alone. As in vLLM, the stretched length
 * is then the model's. */
static void stretch_context(rp_config *out, const rp_rope *yarn) {
    const double stretched = yarn->factor * yarn->original_context;
    if (stretched <= out->context_size) return;
    out->context_size =
        stretched < RP_MAX_MODEL_CONTEXT ? (int32_t)stretched : RP_MAX_MODEL_CONTEXT;
}

static rp_status read_yarn(const rp_json *settings, rp_rope *rope, rp_config *out, rp_error *err) {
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
    stretch_context(out, rope);
    return RP_OK;
}

/* transformers changes from the short factors to the long ones when a sequence outgrows the
 * original context, which would change the tokens before. Here the model's length chooses, once. */
static rp_status read_long_rope(const rp_json *settings, rp_rope *rope, const rp_config *config,
                                rp_error *err) {
    const char *key =
        config->context_size > rope->original_context ? "long_factor" : "short_factor";
    const rp_json *list = rp_json_get(settings, key);
    const size_t n_pairs = (size_t)config->rotary_size / 2;
    for (size_t i = 0; i < n_pairs; i++) {
        double divisor = 0;
        if (rp_json_count(list) == n_pairs) rp_json_number(rp_json_at(list, i), &divisor);
        if (divisor < 1e-6 || divisor > 1e9) {
            return rp_fail(err, RP_INVALID, "'%s' must list %zu positive numbers", key, n_pairs);
        }
        rope->divisors[i] = (float)divisor;
    }
    rope->factor = (double)config->context_size / rope->original_context;
    RP_TRY(rp_json_field_number(settings, "factor", 1e-6, 1e9, &rope->factor, err));
    rope->attention_factor = 1;
    if (rope->factor > 1 && rope->original_context > 1) {
        rope->attention_factor =
            sqrt(1 + rp_math_log(rope->factor) / rp_math_log(rope->original_context));
    }
    return rp_json_field_number(settings, "attention_factor", 1e-3, 1e3, &rope->attention_factor,
                                err);
}

static rp_status read_rope_scaling(const rp_json *model, const rp_json *settings, rp_rope *rope,
                                   rp_config *out, rp_error *err) {
    static const char original[] = "original_max_position_embeddings";
    RP_TRY(read_rope_type(settings, out->family->has_long_rope, &rope->type, err));
    if (rope->type == RP_ROPE_DEFAULT) return RP_OK;
    if (rope->type == RP_ROPE_LINEAR) return read_factor(settings, "factor", &rope->factor, err);
    if (rope->type == RP_ROPE_PROPORTIONAL) {
        rope->factor = 1;
        return rp_json_field_number(settings, "factor", 1e-6, 1e9, &rope->factor, err);
    }
    rope->original_context = rope->type == RP_ROPE_LONG ? PHI_CONTEXT : out->context_size;
    RP_TRY(rp_json_field_int(settings, original, 1, RP_MAX_MODEL_CONTEXT, &rope->original_context,
                             err));
    RP_TRY(
        rp_json_field_int(model, original, 1, RP_MAX_MODEL_CONTEXT, &rope->original_context, err));
    if (rope->type == RP_ROPE_LONG) return read_long_rope(settings, rope, out, err);
    return rope->type == RP_ROPE_YARN ? read_yarn(settings, rope, out, err)
                                      : read_llama3(settings, rope, err);
}

/* Where one kind of layer has its settings. transformers 4 writes `theta_key` and rope_scaling;
 * transformers 5 puts both in rope_parameters, and lets a rope_scaling win. */
typedef struct {
    const char *theta_key;
    const rp_json *parameters, *scaling;
} rope_source;

static rp_status read_rope(const rp_json *model, rope_source from, rp_rope *rope, rp_config *out,
                           rp_error *err) {
    const rp_json *const places[] = {model, from.parameters, from.scaling};
    const double usual_part = out->family->rotary_part;
    double part = usual_part != 0 ? usual_part : 1;
    for (size_t i = 0; i < RP_COUNT(places); i++) {
        const char *key = i == 0 ? from.theta_key : "rope_theta";
        RP_TRY(rp_json_field_number(places[i], key, 1, 1e30, &rope->theta, err));
        RP_TRY(rp_json_field_number(places[i], "partial_rotary_factor", 0, 1, &part, err));
    }
    const bool scaled = rp_json_count(from.scaling) > 0;
    const rp_json *settings = scaled ? from.scaling : from.parameters;
    if (rp_json_equals(rp_json_get(settings, type_key(settings)), "proportional")) {
        rope->turned_part = part;
        part = 1;
    }
    out->rotary_size = (int32_t)(out->spec.attention[0].head_size * part);
    if (part != 1 && (usual_part == 0 || out->rotary_size == 0 || out->rotary_size % 2)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a 'partial_rotary_factor' of %g is not supported in this model", part);
    }
    const rp_status status = read_rope_scaling(model, settings, rope, out, err);
    return rp_error_context(err, status, "%s", scaled ? "rope_scaling" : "rope_parameters");
}

static rp_status read_gguf_yarn(rp_settings *s, rp_config *config, rp_rope *rope) {
    rope->type = RP_ROPE_YARN;
    rope->original_context = config->context_size;
    rope->whole_pairs = true;
    rope->slow_turns = 1;
    rope->fast_turns = 32;
    rope->attention_factor = rp_yarn_magnitude(rope->factor, 1);
    if (rope->theta == 1) {
        return rp_fail(s->err, RP_INVALID, "YaRN needs a '%s.rope.freq_base' above 1", s->prefix);
    }
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("rope.scaling.original_context_length"), 1,
                          RP_MAX_MODEL_CONTEXT, &rope->original_context));
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.scaling.yarn_beta_slow"), 1e-6, 32,
                             &rope->slow_turns));
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.scaling.yarn_beta_fast"), rope->slow_turns, 1e9,
                             &rope->fast_turns));
    /* The converter puts both `attention_factor` and vLLM's multiplier `attn_factor` here. A value
     * below 1 is the second, which transformers and llama.cpp disregard. */
    double stated = 0;
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.scaling.yarn_attn_factor"), 1e-3, 1e3, &stated));
    if (stated >= 1) rope->attention_factor = stated;
    stretch_context(config, rope);
    return rp_setting_bool(s, RP_GGUF_KEY("rope.scaling.yarn_truncate"), &rope->whole_pairs);
}

/* The factors are tensors, which config_gguf.c applies. */
static rp_status read_gguf_long_rope(rp_settings *s, rp_config *config, rp_rope *rope) {
    const rp_key gain = RP_GGUF_KEY("rope.scaling.attn_factor");
    RP_TRY(rp_setting_expect(s, RP_GGUF_KEY("rope.scale_linear"), 1));
    RP_TRY(rp_setting_expect(s, RP_GGUF_KEY("rope.scaling.factor"), 1));
    rope->original_context = config->context_size;
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("rope.scaling.original_context_length"), 1,
                          RP_MAX_MODEL_CONTEXT, &rope->original_context));
    config->divisors_tensor = config->context_size > rope->original_context
                                  ? RP_LONG_FACTORS_TENSOR
                                  : RP_SHORT_FACTORS_TENSOR;
    if (rp_setting_exists(s, gain)) rope->type = RP_ROPE_LONG;
    return rp_setting_number(s, gain, 1e-3, 1e3, &rope->attention_factor);
}

static rp_status read_gguf_rotary_size(rp_settings *s, rp_config *config) {
    config->rotary_size = config->spec.attention[0].head_size;
    if (config->family->rotary_part == 0) {
        return rp_setting_expect(s, rotary_key, config->rotary_size);
    }
    RP_TRY(rp_setting_int(s, rotary_key, 2, config->rotary_size, &config->rotary_size));
    if (config->rotary_size % 2) return rp_fail(s->err, RP_INVALID, "'%s' must be even", s->key);
    return RP_OK;
}

static rp_status read_gguf_rope(rp_settings *s, rp_config *config, rp_rope *rope) {
    RP_TRY(read_gguf_rotary_size(s, config));
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.freq_base"), 1, 1e30, &rope->theta));
    if (config->family->has_long_rope) return read_gguf_long_rope(s, config, rope);
    double factor = rope->factor;
    rope->factor = 0;
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.scale_linear"), 0, 1e9, &factor));
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.scaling.factor"), 0, 1e9, &factor));
    rp_gguf_string type = {"linear", 6};
    const char *key = rp_setting_name(s, RP_GGUF_KEY("rope.scaling.type"));
    RP_TRY(rp_gguf_field_string(s->gguf, key, &type, s->err));
    const bool is_linear = rp_gguf_equals(type, "linear"), is_none = rp_gguf_equals(type, "none");
    if (!is_linear && !is_none && !rp_gguf_equals(type, "yarn")) {
        return rp_fail(s->err, RP_UNSUPPORTED,
                       "'%s' is '%.*s'; only 'none', 'linear' and 'yarn' are supported", key,
                       rp_gguf_shown(type), type.data);
    }
    if (is_none || factor < 1e-6 || factor == 1) return RP_OK;
    rope->type = RP_ROPE_LINEAR;
    rope->factor = factor;
    return is_linear ? RP_OK : read_gguf_yarn(s, config, rope);
}

static rp_status find_source(const rp_settings *s, rope_source *out) {
    *out = (rope_source){.theta_key = "rope_theta"};
    RP_TRY(rp_json_field(s->json, "rope_parameters", RP_JSON_OBJECT, &out->parameters, s->err));
    return rp_json_field(s->json, "rope_scaling", RP_JSON_OBJECT, &out->scaling, s->err);
}

rp_status rp_rope_read(rp_settings *s, rp_config *config, rp_rope *rope) {
    if (s->gguf) return read_gguf_rope(s, config, rope);
    rope_source source;
    RP_TRY(find_source(s, &source));
    return read_rope(s->json, source, rope, config, s->err);
}

rp_status rp_rope_read_both(rp_settings *s, rp_config *config, rp_rope *full, rp_rope *windowed) {
    rope_source global, local = {.theta_key = "rope_local_base_freq"};
    RP_TRY(find_source(s, &global));
    const rp_json *both = global.parameters;
    global.parameters = NULL;
    RP_TRY(rp_json_field(both, "full_attention", RP_JSON_OBJECT, &global.parameters, s->err));
    RP_TRY(rp_json_field(both, "sliding_attention", RP_JSON_OBJECT, &local.parameters, s->err));
    if (rp_json_count(both) > 0 && !global.parameters && !local.parameters) {
        return rp_fail(s->err, RP_INVALID,
                       "'rope_parameters' must have 'full_attention' or 'sliding_attention'");
    }
    RP_TRY(read_rope(s->json, global, full, config, s->err));
    return read_rope(s->json, local, windowed, config, s->err);
}

/* A field that is absent has the value that transformers' LlamaConfig gives it. */
#include "format/config.h"

#include <string.h>

#include "base/math.h"
#include "format/folder.h"

#define MODEL_FILE "config.json"
#define GENERATION_FILE "generation_config.json"

enum { MAX_SIZE = 1 << 24, MAX_CONTEXT = 1 << 30, DEFAULT_END_TOKEN = 2 };

static const struct {
    const char *name;
    rp_rope_type type;
} rope_types[] = {{"default", RP_ROPE_DEFAULT},
                  {"linear", RP_ROPE_LINEAR},
                  {"llama3", RP_ROPE_LLAMA3},
                  {"yarn", RP_ROPE_YARN}};

static rp_status missing(const char *key, rp_error *err) {
    return rp_fail(err, RP_INVALID, "'%s' is missing", key);
}

/* True also for a null. */
static bool mentions(const rp_json *object, const char *key) {
    for (rp_json_member member = {0}; rp_json_next(object, &member);) {
        if (strcmp(member.key, key) == 0) return true;
    }
    return false;
}

/* `name` is the default, or NULL if the field is required. */
static rp_status read_name(const rp_json *object, const char *key, const char *name, char *out,
                           size_t capacity, rp_error *err) {
    size_t size = name ? strlen(name) : 0;
    RP_TRY(rp_json_field_string(object, key, &name, &size, err));
    if (!name) return missing(key, err);
    if (size == 0 || size >= capacity || strlen(name) != size) {
        return rp_fail(err, RP_INVALID, "'%s' must be a name of 1 to %zu bytes", key, capacity - 1);
    }
    memcpy(out, name, size + 1);
    return RP_OK;
}

static rp_status read_float(const rp_json *object, const char *key, double least, double most,
                            float *out, rp_error *err) {
    double number = *out;
    RP_TRY(rp_json_field_number(object, key, least, most, &number, err));
    *out = (float)number;
    return RP_OK;
}

static rp_status refuse_quantized(const rp_json *model, rp_error *err) {
    const rp_json *settings = rp_json_get(model, "quantization_config");
    if (!settings) return RP_OK;
    const char *method = rp_json_string(rp_json_get(settings, "quant_method"), NULL);
    return rp_fail(err, RP_UNSUPPORTED,
                   "'quantization_config' says that the weights are quantized (%.40s); use the "
                   "model's BF16, F16 or F32 release, which reprise quantizes itself",
                   method ? method : "by an unnamed method");
}

static rp_status read_sizes(const rp_json *model, rp_config *out, rp_error *err) {
    const struct {
        const char *key;
        int32_t *value, fallback, most;
    } fields[] = {
        {"num_hidden_layers", &out->n_layers, 32, MAX_SIZE},
        {"hidden_size", &out->hidden_size, 4096, MAX_SIZE},
        {"intermediate_size", &out->feed_forward_size, 11008, MAX_SIZE},
        {"vocab_size", &out->vocabulary_size, 32000, MAX_SIZE},
        {"num_attention_heads", &out->n_heads, 32, MAX_SIZE},
        {"num_key_value_heads", &out->n_kv_heads, 0, MAX_SIZE},
        {"head_dim", &out->head_size, 0, MAX_SIZE},
        {"max_position_embeddings", &out->context_size, 2048, MAX_CONTEXT},
    };
    for (size_t i = 0; i < RP_COUNT(fields); i++) {
        *fields[i].value = fields[i].fallback;
        RP_TRY(rp_json_field_int(model, fields[i].key, 1, fields[i].most, fields[i].value, err));
    }
    if (out->n_kv_heads == 0) out->n_kv_heads = out->n_heads;
    if (out->head_size == 0) out->head_size = out->hidden_size / out->n_heads;
    if (out->n_heads % out->n_kv_heads != 0) {
        return rp_fail(err, RP_INVALID,
                       "'num_attention_heads' (%d) must be a multiple of "
                       "'num_key_value_heads' (%d)",
                       out->n_heads, out->n_kv_heads);
    }
    if (out->head_size == 0 || out->head_size % 2 != 0 ||
        (int64_t)out->head_size * out->n_heads > MAX_SIZE) {
        return rp_fail(err, RP_INVALID,
                       "%d heads of size %d: 'head_dim' must be positive and even, and all heads "
                       "together at most %d wide",
                       out->n_heads, out->head_size, MAX_SIZE);
    }
    return RP_OK;
}

static rp_status read_rope_type(const rp_json *settings, rp_rope_type *out, rp_error *err) {
    for (rp_json_member member = {0}; rp_json_next(settings, &member);) {
        if (rp_json_type_of(member.value) != RP_JSON_OBJECT) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "RoPE settings for each kind of layer ('%.40s') are not supported",
                       member.key);
    }
    char name[32];
    const char *key = rp_json_get(settings, "rope_type") ? "rope_type" : "type";
    RP_TRY(read_name(settings, key, "default", name, sizeof name, err));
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
    if (!rp_json_get(settings, key)) return missing(key, err);
    return rp_json_field_number(settings, key, 1e-6, 1e9, out, err);
}

static rp_status read_llama3(const rp_json *settings, rp_rope_config *rope, rp_error *err) {
    RP_TRY(read_factor(settings, "factor", &rope->factor, err));
    RP_TRY(read_factor(settings, "low_freq_factor", &rope->slow_turns, err));
    RP_TRY(read_factor(settings, "high_freq_factor", &rope->fast_turns, err));
    if (rope->fast_turns > rope->slow_turns) return RP_OK;
    return rp_fail(err, RP_INVALID, "'high_freq_factor' must be above 'low_freq_factor'");
}

static double yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * rp_math_log(factor) + 1;
}

static rp_status read_attention_factor(const rp_json *settings, rp_rope_config *rope,
                                       rp_error *err) {
    double above = 0, below = 0;
    RP_TRY(rp_json_field_number(settings, "mscale", 0, 100, &above, err));
    RP_TRY(rp_json_field_number(settings, "mscale_all_dim", 0, 100, &below, err));
    rope->attention_factor = above > 0 && below > 0 ? yarn_magnitude(rope->factor, above) /
                                                          yarn_magnitude(rope->factor, below)
                                                    : yarn_magnitude(rope->factor, 1);
    return rp_json_field_number(settings, "attention_factor", 1e-3, 1e3, &rope->attention_factor,
                                err);
}

static rp_status read_yarn(const rp_json *settings, rp_config *out, rp_error *err) {
    rp_rope_config *rope = &out->rope;
    if (rope->theta == 1) return rp_fail(err, RP_INVALID, "YaRN needs a 'rope_theta' above 1");
    rope->factor = (double)out->context_size / rope->original_context; /* what a null means */
    if (!mentions(settings, "factor") || rp_json_get(settings, "factor")) {
        RP_TRY(read_factor(settings, "factor", &rope->factor, err));
    }
    RP_TRY(rp_json_field_number(settings, "beta_slow", 0, 1e9, &rope->slow_turns, err));
    RP_TRY(rp_json_field_number(settings, "beta_fast", 0, 1e9, &rope->fast_turns, err));
    if (rope->slow_turns == 0) rope->slow_turns = 1;
    if (rope->fast_turns == 0) rope->fast_turns = 32;
    if (rope->fast_turns < rope->slow_turns) {
        return rp_fail(err, RP_INVALID, "'beta_fast' must not be below 'beta_slow'");
    }
    rope->whole_pairs = !mentions(settings, "truncate"); /* a null is false */
    RP_TRY(rp_json_field_bool(settings, "truncate", &rope->whole_pairs, err));
    RP_TRY(read_attention_factor(settings, rope, err));

    /* Model cards say to add YaRN and leave max_position_embeddings alone. vLLM then takes the
     * stretched length for the model's. */
    const double stretched = rope->factor * rope->original_context;
    if (stretched > out->context_size) {
        out->context_size = stretched < MAX_CONTEXT ? (int32_t)stretched : MAX_CONTEXT;
    }
    return RP_OK;
}

static rp_status read_rope_scaling(const rp_json *model, const rp_json *settings, rp_config *out,
                                   rp_error *err) {
    static const char original[] = "original_max_position_embeddings";
    rp_rope_config *rope = &out->rope;
    RP_TRY(read_rope_type(settings, &rope->type, err));
    if (rope->type == RP_ROPE_DEFAULT) return RP_OK;
    if (rope->type == RP_ROPE_LINEAR) return read_factor(settings, "factor", &rope->factor, err);
    rope->original_context = out->context_size;
    RP_TRY(rp_json_field_int(settings, original, 1, MAX_CONTEXT, &rope->original_context, err));
    RP_TRY(rp_json_field_int(model, original, 1, MAX_CONTEXT, &rope->original_context, err));
    return rope->type == RP_ROPE_YARN ? read_yarn(settings, out, err)
                                      : read_llama3(settings, rope, err);
}

/* transformers 4 writes rope_theta and rope_scaling; transformers 5 puts both in rope_parameters,
 * and lets a rope_scaling win. */
static rp_status read_rope(const rp_json *model, rp_config *out, rp_error *err) {
    const rp_json *parameters = NULL, *scaling = NULL;
    RP_TRY(rp_json_field(model, "rope_parameters", RP_JSON_OBJECT, &parameters, err));
    RP_TRY(rp_json_field(model, "rope_scaling", RP_JSON_OBJECT, &scaling, err));
    const rp_json *const places[] = {model, parameters, scaling};
    double part = 1;
    out->rope.theta = 10000;
    for (size_t i = 0; i < RP_COUNT(places); i++) {
        RP_TRY(rp_json_field_number(places[i], "rope_theta", 1, 1e30, &out->rope.theta, err));
        RP_TRY(rp_json_field_number(places[i], "partial_rotary_factor", 0, 1, &part, err));
    }
    if (part != 1) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a 'partial_rotary_factor' of %g is not supported; only 1 is", part);
    }
    const bool scaled = rp_json_count(scaling) > 0;
    const rp_status status = read_rope_scaling(model, scaled ? scaling : parameters, out, err);
    return rp_error_context(err, status, "%s", scaled ? "rope_scaling" : "rope_parameters");
}

/* An id outside the vocabulary is skipped: some files write -1 for none. */
static rp_status add_end_token(int64_t id, rp_config *out, rp_error *err) {
    if (id < 0 || id >= out->vocabulary_size) return RP_OK;
    for (int32_t i = 0; i < out->n_end_tokens; i++) {
        if (out->end_tokens[i] == id) return RP_OK;
    }
    if (out->n_end_tokens == RP_MAX_END_TOKENS) {
        return rp_fail(err, RP_UNSUPPORTED, "'eos_token_id' lists more than %d tokens",
                       RP_MAX_END_TOKENS);
    }
    out->end_tokens[out->n_end_tokens++] = (int32_t)id;
    return RP_OK;
}

static rp_status read_end_tokens(const rp_json *object, rp_config *out, rp_error *err) {
    const rp_json *ids = rp_json_get(object, "eos_token_id");
    const bool is_list = rp_json_type_of(ids) == RP_JSON_ARRAY;
    const size_t count = is_list ? rp_json_count(ids) : ids != NULL;
    for (size_t i = 0; i < count; i++) {
        int64_t id;
        if (!rp_json_int(is_list ? rp_json_at(ids, i) : ids, &id)) {
            return rp_fail(err, RP_INVALID, "'eos_token_id' must be an integer or a list of them");
        }
        RP_TRY(add_end_token(id, out, err));
    }
    return RP_OK;
}

static rp_status read_model(const rp_json *model, rp_config *out, rp_error *err) {
    *out = (rp_config){.norm_epsilon = 1e-6F};
    RP_TRY(read_name(model, "model_type", NULL, out->model_type, sizeof out->model_type, err));
    RP_TRY(refuse_quantized(model, err));
    RP_TRY(read_name(model, "hidden_act", "silu", out->activation, sizeof out->activation, err));
    RP_TRY(read_sizes(model, out, err));
    RP_TRY(read_float(model, "rms_norm_eps", 1e-30, 1, &out->norm_epsilon, err));
    RP_TRY(rp_json_field_bool(model, "tie_word_embeddings", &out->tied_embeddings, err));
    RP_TRY(rp_json_field_bool(model, "attention_bias", &out->attention_bias, err));
    RP_TRY(rp_json_field_bool(model, "mlp_bias", &out->feed_forward_bias, err));
    RP_TRY(read_rope(model, out, err));
    return read_end_tokens(model, out, err);
}

static rp_status read_generation(const rp_json *generation, rp_config *config, rp_error *err) {
    rp_generation_config *out = &config->generation;
    *out = (rp_generation_config){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    bool sample = true;
    RP_TRY(rp_json_field_bool(generation, "do_sample", &sample, err));
    RP_TRY(read_float(generation, "temperature", 0, 100, &out->temperature, err));
    RP_TRY(read_float(generation, "top_p", 0, 1, &out->top_p, err));
    RP_TRY(read_float(generation, "min_p", 0, 1, &out->min_p, err));
    RP_TRY(read_float(generation, "repetition_penalty", 0.01, 100, &out->repetition_penalty, err));
    RP_TRY(rp_json_field_int(generation, "top_k", -1, INT32_MAX, &out->top_k, err));
    if (out->top_k < 0) out->top_k = 0;
    if (!sample) out->temperature = 0;
    return read_end_tokens(generation, config, err);
}

rp_status rp_config_parse(const rp_json *model, const rp_json *generation, rp_config *out,
                          rp_error *err) {
    rp_status status = read_model(model, out, err);
    if (status != RP_OK) return rp_error_context(err, status, MODEL_FILE);
    status = read_generation(generation, out, err);
    if (status != RP_OK) return rp_error_context(err, status, GENERATION_FILE);
    /* A null says that the model has no end token. */
    if (mentions(model, "eos_token_id") || mentions(generation, "eos_token_id")) return RP_OK;
    return add_end_token(DEFAULT_END_TOKEN, out, err);
}

static rp_status load_model(const char *folder, rp_json **out, rp_error *err) {
    const rp_status status = rp_json_load(folder, MODEL_FILE, out, err);
    return status == RP_NOT_FOUND ? rp_folder_lacks(folder, MODEL_FILE, err) : status;
}

rp_status rp_config_read_type(const char *folder, char model_type[64], rp_error *err) {
    rp_json *model;
    RP_TRY(load_model(folder, &model, err));
    const rp_status status = read_name(model, "model_type", NULL, model_type, 64, err);
    rp_json_free(&model);
    return rp_error_context(err, status, "%s: " MODEL_FILE, folder);
}

rp_status rp_config_read(const char *folder, rp_config *out, rp_error *err) {
    rp_json *model, *generation;
    RP_TRY(load_model(folder, &model, err));
    rp_status status = rp_json_load(folder, GENERATION_FILE, &generation, err);
    if (status == RP_OK || status == RP_NOT_FOUND) {
        status = rp_config_parse(model, generation, out, err);
        rp_error_prefix(err, status, "%s", folder);
    }
    rp_json_free(&generation);
    rp_json_free(&model);
    return status;
}

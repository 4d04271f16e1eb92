/* A field that is absent has the value that transformers gives it in the model's family. */
#include "arch/config.h"

#include <string.h>

#include "arch/config_parts.h"
#include "format/folder.h"

#define MODEL_FILE "config.json"
#define GENERATION_FILE "generation_config.json"

rp_status rp_config_read_name(const rp_json *object, const char *key, const char *name, char *out,
                              size_t capacity, rp_error *err) {
    size_t size = name ? strlen(name) : 0;
    RP_TRY(rp_json_field_string(object, key, &name, &size, err));
    if (!name) return rp_fail(err, RP_INVALID, "'%s' is missing", key);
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

rp_status rp_config_check_heads(rp_config *out, const char *heads_key, const char *kv_heads_key,
                                const char *size_key, rp_error *err) {
    if (out->n_kv_heads == 0) out->n_kv_heads = out->n_heads;
    if (out->head_size == 0) out->head_size = out->hidden_size / out->n_heads;
    if (out->n_heads % out->n_kv_heads != 0) {
        return rp_fail(err, RP_INVALID, "'%s' (%d) must be a multiple of '%s' (%d)", heads_key,
                       out->n_heads, kv_heads_key, out->n_kv_heads);
    }
    if (out->head_size == 0 || out->head_size % 2 != 0 ||
        (int64_t)out->head_size * out->n_heads > RP_MAX_MODEL_SIZE) {
        return rp_fail(err, RP_INVALID,
                       "%d heads of size %d: '%s' must be positive and even, and all heads "
                       "together at most %d wide",
                       out->n_heads, out->head_size, size_key, RP_MAX_MODEL_SIZE);
    }
    return RP_OK;
}

static rp_status read_sizes(const rp_json *model, rp_config *out, rp_error *err) {
    const rp_family_defaults *usual = &out->family->defaults;
    const struct {
        const char *key;
        int32_t *value, fallback, most;
    } fields[] = {
        {"num_hidden_layers", &out->n_layers, usual->n_layers, RP_MAX_LAYERS},
        {"hidden_size", &out->hidden_size, usual->hidden_size, RP_MAX_MODEL_SIZE},
        {"intermediate_size", &out->feed_forward_size, usual->feed_forward_size, RP_MAX_MODEL_SIZE},
        {"vocab_size", &out->vocabulary_size, usual->vocabulary_size, RP_MAX_MODEL_SIZE},
        {"num_attention_heads", &out->n_heads, usual->n_heads, RP_MAX_MODEL_SIZE},
        {"num_key_value_heads", &out->n_kv_heads,
         rp_json_has(model, "num_key_value_heads") ? 0 : usual->n_kv_heads, RP_MAX_MODEL_SIZE},
        {"head_dim", &out->head_size, usual->head_size, RP_MAX_MODEL_SIZE},
        {"max_position_embeddings", &out->context_size, usual->context_size, RP_MAX_MODEL_CONTEXT},
    };
    for (size_t i = 0; i < RP_COUNT(fields); i++) {
        *fields[i].value = fields[i].fallback;
        RP_TRY(rp_json_field_int(model, fields[i].key, 1, fields[i].most, fields[i].value, err));
    }
    return rp_config_check_heads(out, "num_attention_heads", "num_key_value_heads", "head_dim",
                                 err);
}

rp_status rp_config_add_end_token(int64_t id, rp_config *out, rp_error *err) {
    if (id < 0 || id >= out->vocabulary_size) return RP_OK;
    for (int32_t i = 0; i < out->n_end_tokens; i++) {
        if (out->end_tokens[i] == id) return RP_OK;
    }
    if (out->n_end_tokens == RP_MAX_END_TOKENS) {
        return rp_fail(err, RP_UNSUPPORTED, "'%s' lists more than %d %s",
                       out->is_gguf ? "tokenizer.ggml.tokens" : "eos_token_id", RP_MAX_END_TOKENS,
                       out->is_gguf ? "end tokens" : "tokens");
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
        RP_TRY(rp_config_add_end_token(id, out, err));
    }
    return RP_OK;
}

static rp_status read_biases(const rp_json *model, rp_config *out, rp_error *err) {
    const rp_bias_rule rule = out->family->biases;
    if (rule == RP_BIASES_ATTENTION || rule == RP_BIASES_ANY) {
        RP_TRY(rp_json_field_bool(model, "attention_bias", &out->output_bias, err));
    }
    out->heads_bias = out->output_bias || rule == RP_BIASES_ON_HEADS;
    if (rule != RP_BIASES_ANY) return RP_OK;
    return rp_json_field_bool(model, "mlp_bias", &out->feed_forward_bias, err);
}

static rp_status check_activation(const rp_json *model, const rp_family *family, rp_error *err) {
    const char *wanted = family->has_gelu ? "gelu_pytorch_tanh" : "silu";
    char name[32];
    RP_TRY(rp_config_read_name(model, family->has_gelu ? "hidden_activation" : "hidden_act", wanted,
                               name, sizeof name, err));
    if (strcmp(name, wanted) == 0) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "the activation '%s' is not supported; %s models must use '%s'", name,
                   family->model_type, wanted);
}

static rp_status read_scores(const rp_json *model, rp_config *out, rp_error *err) {
    static const char *const refused[] = {"attn_logit_softcapping", "final_logit_softcapping",
                                          "use_bidirectional_attention"};
    out->query_scalar = out->head_size;
    if (out->family->query_scalar == 0) return RP_OK;
    for (size_t i = 0; i < RP_COUNT(refused); i++) {
        const rp_json *value = rp_json_get(model, refused[i]);
        if (!value || (rp_json_type_of(value) == RP_JSON_BOOL && !rp_json_is_true(value))) continue;
        return rp_fail(err, RP_UNSUPPORTED, "'%s' is not supported", refused[i]);
    }
    out->query_scalar = out->family->query_scalar;
    return rp_json_field_int(model, "query_pre_attn_scalar", 1, RP_MAX_MODEL_SIZE,
                             &out->query_scalar, err);
}

/* Up to the length that it was trained for, such a model attends like any other. */
static rp_status read_dual_chunks(const rp_json *model, rp_config *out, rp_error *err) {
    static const char key[] = "dual_chunk_attention_config";
    const rp_json *settings = NULL;
    RP_TRY(rp_json_field(model, key, RP_JSON_OBJECT, &settings, err));
    int32_t trained = out->context_size;
    rp_status status =
        rp_json_field_int(settings, "chunk_size", 1, RP_MAX_MODEL_CONTEXT, &trained, err);
    if (status == RP_OK) {
        status = rp_json_field_int(settings, "original_max_position_embeddings", 1,
                                   RP_MAX_MODEL_CONTEXT, &trained, err);
    }
    if (trained < out->context_size) {
        out->dual_chunk_context = out->context_size;
        out->context_size = trained;
    }
    return rp_error_context(err, status, "%s", key);
}

static rp_status read_decoder(const rp_json *model, rp_config *out, rp_error *err) {
    out->tied_embeddings = out->family->defaults.tied_embeddings;
    out->gain_offset = out->family->gain_offset;
    RP_TRY(check_activation(model, out->family, err));
    RP_TRY(read_sizes(model, out, err));
    RP_TRY(read_float(model, "rms_norm_eps", 1e-30, 1, &out->norm_epsilon, err));
    RP_TRY(rp_json_field_bool(model, "tie_word_embeddings", &out->tied_embeddings, err));
    RP_TRY(read_biases(model, out, err));
    RP_TRY(read_scores(model, out, err));
    RP_TRY(rp_config_read_rope(model, out, err));
    RP_TRY(rp_config_read_windows(model, out, err));
    RP_TRY(read_dual_chunks(model, out, err));
    rp_config_make_spec(out);
    return read_end_tokens(model, out, err);
}

/* One wrapper may hold decoders of several architectures. */
static rp_status read_wrapped(const rp_json *text, const char *wrapper, rp_config *out,
                              rp_error *err) {
    const char *wanted = out->family->model_type;
    char type[64];
    RP_TRY(rp_config_read_name(text, "model_type", wanted, type, sizeof type, err));
    if (strcmp(type, wanted) == 0) return read_decoder(text, out, err);
    return rp_fail(err, RP_UNSUPPORTED, "the architecture '%s' is not supported; %s must hold '%s'",
                   type, wrapper, wanted);
}

/* The family comes first: a foreign architecture says more than the fields that it lacks. */
static rp_status read_model(const rp_json *model, rp_config *out, rp_error *err) {
    char type[64];
    *out = (rp_config){.norm_epsilon = 1e-6F};
    RP_TRY(rp_config_read_name(model, "model_type", NULL, type, sizeof type, err));
    if (strcmp(type, "whisper") == 0) {
        return rp_fail(
            err, RP_UNSUPPORTED,
            "Whisper only transcribes; give it as the speech model, beside a chat model");
    }
    RP_TRY(rp_family_find(type, &out->family, err));
    RP_TRY(refuse_quantized(model, err));
    const rp_wrapper *wrapper = rp_wrapper_find(type);
    out->is_wrapped = wrapper != NULL;
    if (!wrapper) return read_decoder(model, out, err);
    const rp_json *text = NULL;
    RP_TRY(rp_json_field(model, "text_config", RP_JSON_OBJECT, &text, err));
    const rp_status status = read_wrapped(text, type, out, err);
    RP_TRY(rp_error_context(err, status, "text_config"));
    if (wrapper->sense) RP_TRY(rp_config_read_encoder(model, wrapper->sense, out, err));
    RP_TRY(rp_json_field_bool(model, "tie_word_embeddings", &out->tied_embeddings, err));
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
    if (rp_json_has(model, "eos_token_id") || rp_json_has(generation, "eos_token_id")) return RP_OK;
    if (out->n_end_tokens > 0) return RP_OK;
    return rp_config_add_end_token(out->family->defaults.end_token, out, err);
}

rp_status rp_config_load(const char *folder, rp_json **out, rp_error *err) {
    const rp_status status = rp_json_load(folder, MODEL_FILE, out, err);
    return status == RP_NOT_FOUND ? rp_folder_lacks(folder, MODEL_FILE, err) : status;
}

rp_status rp_config_read_folder(const char *folder, rp_config *out, rp_error *err) {
    rp_json *model, *generation;
    RP_TRY(rp_config_load(folder, &model, err));
    rp_status status = rp_json_load(folder, GENERATION_FILE, &generation, err);
    if (status == RP_OK || status == RP_NOT_FOUND) {
        status = rp_config_parse(model, generation, out, err);
        rp_error_prefix(err, status, "%s", folder);
    }
    rp_json_free(&generation);
    rp_json_free(&model);
    if (status != RP_OK || out->encoder.sense != RP_SENSE_SIGHT) return status;
    return rp_config_read_pictures(folder, &out->encoder, err);
}

rp_status rp_config_read(const char *model, rp_config *out, rp_error *err) {
    rp_gguf_model gguf;
    RP_TRY(rp_gguf_model_open(model, &gguf, err));
    const rp_status status = gguf.n_parts ? rp_config_read_gguf(&gguf, out, err)
                                          : rp_config_read_folder(model, out, err);
    rp_gguf_close(&gguf.first);
    return status;
}

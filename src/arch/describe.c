/* What all families read in the same way. A field that config.json lacks has the value that
 * transformers gives it, and what a GGUF leaves unsaid is as llama.cpp takes it. */
#include <string.h>

#include "arch/family.h"

enum { MAX_HEADS = 4096 };

static const rp_key heads_key = {"num_attention_heads", "attention.head_count"},
                    kv_heads_key = {"num_key_value_heads", "attention.head_count_kv"},
                    head_size_key = {"head_dim", "attention.key_length"},
                    epsilon_key = {"rms_norm_eps", "attention.layer_norm_rms_epsilon"};

static const char *short_name(const rp_settings *s, rp_key key) {
    return s->gguf ? key.gguf : key.json;
}

static rp_status check_heads(const rp_settings *s, const rp_spec *spec) {
    if (spec->n_heads % spec->n_kv_heads != 0) {
        return rp_fail(s->err, RP_INVALID, "'%s' (%d) must be a multiple of '%s' (%d)",
                       short_name(s, heads_key), spec->n_heads, short_name(s, kv_heads_key),
                       spec->n_kv_heads);
    }
    if (spec->head_size == 0 || spec->head_size % 2 != 0) {
        return rp_fail(s->err, RP_INVALID, "%d heads of size %d: '%s' must be positive and even",
                       spec->n_heads, spec->head_size, short_name(s, head_size_key));
    }
    if (spec->head_size <= RP_MAX_HEAD && spec->n_heads <= MAX_HEADS) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "%d heads of size %d: the most is %d of size %d",
                   spec->n_heads, spec->head_size, MAX_HEADS, RP_MAX_HEAD);
}

static rp_status read_heads(rp_settings *s, const rp_family_defaults *usual, rp_spec *spec) {
    static const char *const like_keys[] = {"attention.value_length", "attention.key_length_swa",
                                            "attention.value_length_swa",
                                            "rope.dimension_count_swa"};
    const bool derives_kv = s->gguf || !usual->n_kv_heads || rp_setting_exists(s, kv_heads_key);
    const bool derives_size = s->gguf || !usual->head_size;
    spec->n_kv_heads = derives_kv ? spec->n_heads : usual->n_kv_heads;
    spec->head_size = derives_size ? spec->hidden_size / spec->n_heads : usual->head_size;
    RP_TRY(rp_setting_int(s, kv_heads_key, 1, RP_MAX_MODEL_SIZE, &spec->n_kv_heads));
    RP_TRY(rp_setting_int(s, head_size_key, 1, RP_MAX_MODEL_SIZE, &spec->head_size));
    RP_TRY(check_heads(s, spec));
    for (size_t i = 0; i < RP_COUNT(like_keys); i++) {
        RP_TRY(rp_setting_expect(s, RP_GGUF_KEY(like_keys[i]), spec->head_size));
    }
    return RP_OK;
}

static rp_status read_sizes(rp_settings *s, rp_config *config) {
    const rp_family_defaults *usual = &config->family->defaults;
    rp_spec *spec = &config->spec;
    int32_t ffn_size;
    const struct {
        rp_key key;
        int32_t *value, fallback, most;
    } fields[] = {
        {{"num_hidden_layers", "block_count"}, &spec->n_layers, usual->n_layers, RP_MAX_LAYERS},
        {{"hidden_size", "embedding_length"},
         &spec->hidden_size,
         usual->hidden_size,
         RP_MAX_MODEL_SIZE},
        {{"intermediate_size", "feed_forward_length"},
         &ffn_size,
         usual->ffn_size,
         RP_MAX_MODEL_SIZE},
        {{"vocab_size", NULL}, &spec->vocabulary_size, usual->vocabulary_size, RP_MAX_MODEL_SIZE},
        {heads_key, &spec->n_heads, usual->n_heads, RP_MAX_MODEL_SIZE},
        {{"max_position_embeddings", "context_length"},
         &config->context_size,
         usual->context_size,
         RP_MAX_MODEL_CONTEXT},
    };
    for (size_t i = 0; i < RP_COUNT(fields); i++) {
        *fields[i].value = fields[i].fallback;
        RP_TRY(rp_setting_require(s, RP_GGUF_KEY(fields[i].key.gguf)));
        RP_TRY(rp_setting_int(s, fields[i].key, 1, fields[i].most, fields[i].value));
    }
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn.size = ffn_size;
    spec->norm_epsilon = s->gguf ? 0 : usual->norm_epsilon;
    RP_TRY(rp_setting_float(s, epsilon_key, 1e-30, 1, &spec->norm_epsilon));
    return read_heads(s, usual, spec);
}

static rp_status check_activation(const rp_settings *s, const rp_config *config) {
    const bool has_gelu = config->spec.gate == RP_GATE_GELU;
    const char *wanted = has_gelu ? "gelu_pytorch_tanh" : "silu";
    char name[32];
    RP_TRY(rp_read_name(s->json, has_gelu ? "hidden_activation" : "hidden_act", wanted, name,
                        sizeof name, s->err));
    if (strcmp(name, wanted) == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED,
                   "the activation '%s' is not supported; %s models must use '%s'", name,
                   config->family->model_type, wanted);
}

rp_status rp_family_describe(rp_settings *s, rp_config *config) {
    config->spec = (rp_spec){.embedding_scale = 1, .gate = RP_GATE_SILU};
    config->logit_scale = 1;
    RP_TRY(read_sizes(s, config));
    RP_TRY(config->family->describe(s, config));
    /* A GGUF must state it, unless its family knows what a missing one stands for. */
    if (config->spec.norm_epsilon == 0) RP_TRY(rp_setting_require(s, epsilon_key));
    return s->gguf ? rp_settings_refuse_unclaimed(s) : check_activation(s, config);
}

rp_status rp_describe_attention_bias(rp_settings *s, rp_spec *spec) {
    RP_TRY(rp_setting_bool(s, RP_JSON_KEY("attention_bias"), &spec->heads_bias));
    spec->output_bias = spec->heads_bias;
    return RP_OK;
}

rp_status rp_read_experts(rp_settings *s, rp_ffn_spec *ffn) {
    const rp_key all = {"num_local_experts", "expert_count"};
    const rp_key used = {"num_experts_per_tok", "expert_used_count"};
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(all.gguf)));
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(used.gguf)));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("num_experts"), 1, RP_MAX_EXPERTS, &ffn->n_experts));
    RP_TRY(rp_setting_int(s, all, 1, RP_MAX_EXPERTS, &ffn->n_experts));
    RP_TRY(rp_setting_int(s, used, 1, RP_MAX_USED_EXPERTS, &ffn->n_used));
    if (ffn->n_used <= ffn->n_experts) return RP_OK;
    return rp_fail(s->err, RP_INVALID, "'%s' is %d, but there are only %d experts",
                   rp_setting_name(s, used), ffn->n_used, ffn->n_experts);
}

/* What all families read in the same way. A field that config.json lacks has the value that
 * transformers gives it, and what a GGUF leaves unsaid is as llama.cpp takes it. */
#include <string.h>

#include "arch/family.h"

static const rp_key heads_key = {"num_attention_heads", "attention.head_count"},
                    kv_heads_key = {"num_key_value_heads", "attention.head_count_kv"},
                    head_size_key = {"head_dim", "attention.key_length"},
                    epsilon_key = {"rms_norm_eps", "attention.layer_norm_rms_epsilon"};

static const char *short_name(const rp_settings *s, rp_key key) {
    return s->gguf ? key.gguf : key.json;
}

rp_status rp_check_heads(const rp_settings *s, const rp_attention_spec *a) {
    if (a->n_heads % a->n_kv_heads != 0) {
        return rp_fail(s->err, RP_INVALID, "'%s' (%d) must be a multiple of '%s' (%d)",
                       short_name(s, heads_key), a->n_heads, short_name(s, kv_heads_key),
                       a->n_kv_heads);
    }
    if (a->head_size == 0 || a->head_size % 2 != 0) {
        return rp_fail(s->err, RP_INVALID, "%d heads of size %d: '%s' must be positive and even",
                       a->n_heads, a->head_size, short_name(s, head_size_key));
    }
    if (a->head_size <= RP_MAX_HEAD && a->n_heads <= RP_MAX_HEADS) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "%d heads of size %d: the most is %d of size %d",
                   a->n_heads, a->head_size, RP_MAX_HEADS, RP_MAX_HEAD);
}

/* A GGUF may list them for each layer, with 0 where a hybrid model has no attention. */
static rp_status read_kv_heads(rp_settings *s, rp_config *config) {
    rp_spec *spec = &config->spec;
    const rp_mixer other = config->family->recurrence;
    int32_t counts[RP_MAX_LAYERS], stated = 0;
    const int32_t n_blocks = spec->n_layers + config->n_mtp_blocks;
    for (int32_t i = 0; i < n_blocks; i++) counts[i] = spec->attention[0].n_kv_heads;
    const int32_t least = s->gguf && rp_mixer_is_recurrent(other) ? 0 : 1;
    RP_TRY(rp_setting_for_layers(s, kv_heads_key, n_blocks, least, RP_MAX_MODEL_SIZE, counts));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        if (counts[i] == 0) {
            spec->layers[i].mixer = other;
        } else if (stated == 0 || stated == counts[i]) {
            spec->attention[0].n_kv_heads = stated = counts[i];
        } else {
            return rp_fail(s->err, RP_UNSUPPORTED,
                           "'%s' has both %d and %d; all layers with attention must have the same",
                           rp_setting_name(s, kv_heads_key), stated, counts[i]);
        }
    }
    return RP_OK;
}

static rp_status read_heads(rp_settings *s, rp_config *config) {
    static const char *const like_keys[] = {"attention.value_length", "attention.key_length_swa",
                                            "attention.value_length_swa",
                                            "rope.dimension_count_swa"};
    const rp_family_defaults *usual = &config->family->defaults;
    rp_attention_spec *a = &config->spec.attention[0];
    const bool derives_kv = s->gguf || !usual->n_kv_heads || rp_setting_exists(s, kv_heads_key);
    const bool derives_size = s->gguf || !usual->head_size;
    a->n_kv_heads = derives_kv ? a->n_heads : usual->n_kv_heads;
    a->head_size = derives_size ? config->spec.hidden_size / a->n_heads : usual->head_size;
    RP_TRY(read_kv_heads(s, config));
    RP_TRY(rp_setting_int(s, head_size_key, 1, RP_MAX_MODEL_SIZE, &a->head_size));
    RP_TRY(rp_check_heads(s, a));
    for (size_t i = 0; i < RP_COUNT(like_keys); i++) {
        RP_TRY(rp_setting_expect(s, RP_GGUF_KEY(like_keys[i]), a->head_size));
    }
    return RP_OK;
}

/* A GGUF may list them for each layer, with 0 where a layer has only a mixer. */
static rp_status read_ffn_sizes(rp_settings *s, rp_config *config) {
    const rp_key key = {"intermediate_size", "feed_forward_length"};
    const int32_t usual = config->family->defaults.ffn_size;
    if (usual == 0) return RP_OK;
    rp_spec *spec = &config->spec;
    int32_t sizes[RP_MAX_LAYERS];
    const int32_t n_blocks = spec->n_layers + config->n_mtp_blocks;
    for (int32_t i = 0; i < n_blocks; i++) sizes[i] = usual;
    const int32_t least = s->gguf && config->family->has_single_blocks ? 0 : 1;
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(key.gguf)));
    RP_TRY(rp_setting_for_layers(s, key, n_blocks, least, RP_MAX_MODEL_SIZE, sizes));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn.size = sizes[i];
    return RP_OK;
}

static rp_status read_sizes(rp_settings *s, rp_config *config) {
    const rp_family_defaults *usual = &config->family->defaults;
    rp_spec *spec = &config->spec;
    const struct {
        rp_key key;
        int32_t *value, fallback, most;
    } fields[] = {
        {{"num_hidden_layers", "block_count"}, &spec->n_layers, usual->n_layers, RP_MAX_LAYERS},
        {{"hidden_size", "embedding_length"},
         &spec->hidden_size,
         usual->hidden_size,
         RP_MAX_MODEL_SIZE},
        {{"vocab_size", NULL}, &spec->vocabulary_size, usual->vocabulary_size, RP_MAX_MODEL_SIZE},
        {heads_key, &spec->attention[0].n_heads, usual->n_heads, RP_MAX_MODEL_SIZE},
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
    if (config->family->has_mtp) {
        RP_TRY(rp_setting_int(s, RP_GGUF_KEY("nextn_predict_layers"), 0, spec->n_layers - 1,
                              &config->n_mtp_blocks));
        spec->n_layers -= config->n_mtp_blocks;
    }
    RP_TRY(read_ffn_sizes(s, config));
    const rp_key *own_key = &config->family->epsilon_key;
    spec->norm_epsilon = s->gguf ? 0 : usual->norm_epsilon;
    if (s->gguf || !own_key->json) {
        RP_TRY(rp_setting_float(s, epsilon_key, 1e-30, 1, &spec->norm_epsilon));
    }
    if (!s->gguf || spec->norm_epsilon == 0) {
        RP_TRY(rp_setting_float(s, *own_key, 1e-30, 1, &spec->norm_epsilon));
    }
    return config->family->has_two_head_shapes ? RP_OK : read_heads(s, config);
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

rp_status rp_read_stated(rp_settings *s, rp_key key, int32_t least, int32_t most, int32_t *out) {
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(key.gguf)));
    return rp_setting_int(s, key, least, most, out);
}

rp_status rp_read_size(rp_settings *s, rp_key key, int32_t *size) {
    return rp_read_stated(s, key, 1, RP_MAX_MODEL_SIZE, size);
}

rp_status rp_read_sigmoid_router(rp_settings *s, float epsilon, rp_router_spec *router) {
    enum { GGUF_SIGMOID = 2 };
    *router =
        (rp_router_spec){.is_sigmoid = true, .has_bias = true, .scale = 1, .epsilon = epsilon};
    RP_TRY(rp_setting_expect(s, RP_GGUF_KEY("expert_gating_func"), GGUF_SIGMOID));
    RP_TRY(rp_setting_expect(s, RP_KEY("norm_topk_prob", "expert_weights_norm"), true));
    RP_TRY(rp_setting_expect(s, RP_KEY("n_group", "expert_group_count"), 1));
    return rp_setting_float(s, RP_KEY("routed_scaling_factor", "expert_weights_scale"), 1e-3, 1e3,
                            &router->scale);
}

rp_status rp_read_experts(rp_settings *s, rp_ffn_spec *ffn) {
    const rp_key all = {"num_local_experts", "expert_count"};
    const rp_key used = {"num_experts_per_tok", "expert_used_count"};
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(all.gguf)));
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(used.gguf)));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("num_experts"), 1, RP_MAX_EXPERTS, &ffn->n_experts));
    RP_TRY(rp_setting_int(s, all, 1, RP_MAX_EXPERTS, &ffn->n_experts));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("top_k_experts"), 1, RP_MAX_USED_EXPERTS, &ffn->n_used));
    RP_TRY(rp_setting_int(s, used, 1, RP_MAX_USED_EXPERTS, &ffn->n_used));
    if (ffn->n_used <= ffn->n_experts) return RP_OK;
    return rp_fail(s->err, RP_INVALID, "'%s' is %d, but there are only %d experts",
                   rp_setting_name(s, used), ffn->n_used, ffn->n_experts);
}

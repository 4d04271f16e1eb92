/* Gemma 4. Layers with a sliding window and full ones differ in their heads and their RoPE. In E2B
 * and E4B each layer takes in an embedding of its own, and the last layers read earlier ones' KV.
 * From 12B up the full layers make their values from their keys. 26B has experts. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/attention.h"
#include "arch/family.h"

enum { FULL, WINDOWED };

/* For each layer. */
typedef struct {
    int32_t sizes[RP_MAX_LAYERS], kv_heads[RP_MAX_LAYERS];
} layer_heads;

static const rp_key kv_heads_key = {"num_key_value_heads", "attention.head_count_kv"};

static rp_status read_one_layer(rp_settings *s, const rp_json *object, int32_t layer,
                                layer_heads *out) {
    for (rp_json_member field = {0}; rp_json_next(object, &field);) {
        const bool is_size = strcmp(field.key, "head_dim") == 0;
        if (!is_size && strcmp(field.key, kv_heads_key.json) != 0) {
            return rp_fail(s->err, RP_UNSUPPORTED,
                           "'%.40s' cannot differ between layers; only 'head_dim' and '%s' can",
                           field.key, kv_heads_key.json);
        }
        RP_TRY(rp_json_field_int(object, field.key, 1, RP_MAX_MODEL_SIZE,
                                 is_size ? &out->sizes[layer] : &out->kv_heads[layer], s->err));
    }
    return RP_OK;
}

/* transformers saves the full layers' heads under the numbers of those layers. */
static rp_status read_listed_layers(rp_settings *s, const rp_json *list, int32_t n_layers,
                                    layer_heads *out) {
    for (rp_json_member member = {0}; rp_json_next(list, &member);) {
        char *end;
        const long layer = strtol(member.key, &end, 10);
        if (end == member.key || *end || layer < 0 || layer >= n_layers ||
            rp_json_type_of(member.value) != RP_JSON_OBJECT) {
            return rp_fail(s->err, RP_INVALID,
                           "'%.40s' must be the number of a layer, from 0 to %d, with an object",
                           member.key, n_layers - 1);
        }
        RP_TRY(read_one_layer(s, member.value, (int32_t)layer, out));
    }
    return RP_OK;
}

static rp_status read_json_heads(rp_settings *s, const rp_config *config, bool values_from_keys,
                                 layer_heads *out) {
    const rp_family_defaults *usual = &config->family->defaults;
    int32_t size = usual->head_size, kv_heads = usual->n_kv_heads;
    RP_TRY(rp_read_size(s, RP_JSON_KEY("head_dim"), &size));
    RP_TRY(rp_read_size(s, kv_heads_key, &kv_heads));
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(s->json, "per_layer_config", RP_JSON_OBJECT, &list, s->err));
    int32_t full_size = list ? size : 512, full_kv_heads = kv_heads;
    if (!list) RP_TRY(rp_read_size(s, RP_JSON_KEY("global_head_dim"), &full_size));
    if (!list && values_from_keys)
        RP_TRY(rp_read_size(s, RP_JSON_KEY("num_global_key_value_heads"), &full_kv_heads));
    for (int32_t i = 0; i < config->spec.n_layers; i++) {
        const bool is_full = config->spec.layers[i].attention == FULL;
        out->sizes[i] = is_full ? full_size : size;
        out->kv_heads[i] = is_full ? full_kv_heads : kv_heads;
    }
    const rp_status status = read_listed_layers(s, list, config->spec.n_layers, out);
    return rp_error_context(s->err, status, "per_layer_config");
}

static rp_status read_gguf_heads(rp_settings *s, const rp_spec *spec, layer_heads *out) {
    static const char *const keys[][3] = {
        [FULL] = {"attention.key_length", "attention.value_length", "rope.dimension_count"},
        [WINDOWED] = {"attention.key_length_swa", "attention.value_length_swa",
                      "rope.dimension_count_swa"}};
    int32_t sizes[RP_COUNT(keys)] = {0};
    for (size_t kind = 0; kind < RP_COUNT(keys); kind++) {
        RP_TRY(rp_read_size(s, RP_GGUF_KEY(keys[kind][0]), &sizes[kind]));
        RP_TRY(rp_setting_expect(s, RP_GGUF_KEY(keys[kind][1]), sizes[kind]));
        RP_TRY(rp_setting_expect(s, RP_GGUF_KEY(keys[kind][2]), sizes[kind]));
    }
    for (int32_t i = 0; i < spec->n_layers; i++) out->sizes[i] = sizes[spec->layers[i].attention];
    RP_TRY(rp_setting_require(s, kv_heads_key));
    return rp_setting_for_layers(s, kv_heads_key, spec->n_layers, 1, RP_MAX_MODEL_SIZE,
                                 out->kv_heads);
}

/* If no layer is of this kind, it takes the heads of the last. */
static rp_status take_heads(rp_settings *s, const rp_spec *spec, const layer_heads *heads,
                            int32_t kind, rp_attention_spec *out) {
    out->head_size = heads->sizes[spec->n_layers - 1];
    out->n_kv_heads = heads->kv_heads[spec->n_layers - 1];
    for (int32_t i = 0, first = -1; i < spec->n_layers; i++) {
        if (spec->layers[i].attention != kind) continue;
        if (first < 0) first = i;
        out->head_size = heads->sizes[first];
        out->n_kv_heads = heads->kv_heads[first];
        if (heads->sizes[i] == out->head_size && heads->kv_heads[i] == out->n_kv_heads) continue;
        return rp_fail(s->err, RP_UNSUPPORTED,
                       "layers %d and %d have the same kind of attention, but different heads",
                       first, i);
    }
    return rp_check_heads(s, out);
}

static rp_status read_rope(rp_settings *s, rp_config *config, rp_attention_plan *plan) {
    /* A GGUF stops the pairs that do not turn by a tensor of divisors. */
    if (s->gguf) return rp_rope_read(s, config, &plan->rope);
    RP_TRY(rp_rope_read_both(s, config, &plan->rope, &plan->window_rope));
    if (rp_json_get(s->json, "rope_parameters")) return RP_OK;
    plan->rope = (rp_rope){RP_ROPE_PROPORTIONAL, config->family->defaults.rope_theta, .factor = 1,
                           .turned_part = 0.25};
    return RP_OK;
}

static rp_status describe_attention(rp_settings *s, rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_plan plan = {.rope.theta = config->family->defaults.rope_theta,
                              .window_rope.theta = 1e4,
                              .score_divisor = 1,
                              .full_period = 6};
    RP_TRY(rp_attention_read_window(s, config->family == &rp_gemma4 ? 512 : 1024, &plan));
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY("attention.sliding_window_pattern")));
    RP_TRY(rp_attention_choose_layers(s, &plan, spec));
    /* transformers makes it so, whatever the settings say. */
    if (!s->gguf) spec->layers[spec->n_layers - 1].attention = FULL;

    bool values_from_keys = false;
    layer_heads heads;
    RP_TRY(rp_setting_bool(s, RP_JSON_KEY("attention_k_eq_v"), &values_from_keys));
    RP_TRY(s->gguf ? read_gguf_heads(s, spec, &heads)
                   : read_json_heads(s, config, values_from_keys, &heads));
    RP_TRY(take_heads(s, spec, &heads, FULL, &spec->attention[FULL]));
    rp_attention_spec windowed = spec->attention[FULL];
    RP_TRY(take_heads(s, spec, &heads, WINDOWED, &windowed));
    plan.window_kv_heads = windowed.n_kv_heads;
    plan.window_head_size = windowed.head_size;

    RP_TRY(read_rope(s, config, &plan));
    RP_TRY(rp_attention_describe_chosen(s, &plan, config));
    spec->attention[FULL].values_from_keys = values_from_keys;
    return rp_describe_attention_bias(s, spec);
}

static rp_status describe_sharing(rp_settings *s, rp_spec *spec) {
    const rp_key key = {"num_kv_shared_layers", "attention.shared_kv_layers"};
    bool doubles = false, is_stored[RP_MAX_ATTENTION_KINDS] = {0};
    RP_TRY(rp_setting_int(s, key, 0, spec->n_layers - 1, &spec->n_sharing_layers));
    RP_TRY(rp_setting_bool(s, RP_JSON_KEY("use_double_wide_mlp"), &doubles));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        rp_layer_spec *layer = &spec->layers[i];
        if (!rp_shares_kv(spec, i)) {
            is_stored[layer->attention] = true;
        } else if (!is_stored[layer->attention]) {
            return rp_fail(s->err, RP_INVALID,
                           "'%s' is %d, which leaves layer %d no earlier KV of its kind to share",
                           rp_setting_name(s, key), spec->n_sharing_layers, i);
        } else if (doubles) {
            layer->ffn.size = rp_smaller(2 * layer->ffn.size, RP_MAX_MODEL_SIZE);
        }
    }
    return RP_OK;
}

static rp_status describe_layer_embeddings(rp_settings *s, rp_spec *spec) {
    const rp_key key = {"hidden_size_per_layer_input", "embedding_length_per_layer_input"};
    rp_layer_embedding_spec *own = &spec->layer_embeddings;
    own->size = rp_setting_exists(s, key) || s->gguf ? 0 : 256;
    RP_TRY(rp_setting_int(s, key, 0, RP_MAX_MODEL_SIZE / spec->n_layers, &own->size));
    if (own->size % RP_STRIP != 0) {
        return rp_fail(s->err, RP_UNSUPPORTED, "'%s' is %d; it must be a multiple of %d",
                       rp_setting_name(s, key), own->size, RP_STRIP);
    }
    if (own->size == 0) return RP_OK;
    return rp_setting_int(s, RP_JSON_KEY("pad_token_id"), 0, spec->vocabulary_size - 1,
                          &own->media_token);
}

static rp_status describe_experts(rp_settings *s, rp_spec *spec) {
    const rp_key size = {"moe_intermediate_size", "expert_feed_forward_length"};
    rp_ffn_spec experts = {0};
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("expert_count"), 0, RP_MAX_EXPERTS, &experts.n_experts));
    bool has_experts = experts.n_experts > 0;
    RP_TRY(rp_setting_bool(s, RP_JSON_KEY("enable_moe_block"), &has_experts));
    if (!has_experts) return RP_OK;
    RP_TRY(rp_setting_require(s, RP_JSON_KEY("num_experts")));
    RP_TRY(rp_setting_require(s, RP_JSON_KEY("top_k_experts")));
    RP_TRY(rp_setting_require(s, size));
    RP_TRY(rp_read_size(s, size, &experts.size));
    RP_TRY(rp_read_experts(s, &experts));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        experts.dense_size = spec->layers[i].ffn.size;
        spec->layers[i].ffn = experts;
    }
    return RP_OK;
}

static rp_status describe_unified(rp_settings *s, rp_config *config) {
    rp_spec *spec = &config->spec;
    spec->gate = RP_GATE_GELU;
    spec->norms_heads = spec->norms_values = spec->norms_outputs = spec->scales_layers = true;
    spec->embedding_scale = sqrtf((float)spec->hidden_size);
    /* Ollama's files hold the encoders too. */
    config->is_wrapped |= rp_setting_exists(s, RP_GGUF_KEY("vision.block_count"));
    if (rp_json_equals(rp_json_get(s->json, "use_bidirectional_attention"), "all")) {
        return rp_fail(s->err, RP_UNSUPPORTED,
                       "'use_bidirectional_attention' is 'all'; such a model cannot generate text");
    }
    RP_TRY(rp_setting_float(s, RP_KEY("final_logit_softcapping", "final_logit_softcapping"), 1e-3,
                            1e6, &spec->logit_cap));
    RP_TRY(describe_attention(s, config));
    return describe_sharing(s, spec);
}

static rp_status describe(rp_settings *s, rp_config *config) {
    RP_TRY(describe_unified(s, config));
    RP_TRY(describe_layer_embeddings(s, &config->spec));
    return describe_experts(s, &config->spec);
}

static bool has_tensor(const rp_checkpoint *checkpoint, int32_t layer, const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "blk.%d.%s.weight", layer, name);
    return rp_checkpoint_find(checkpoint, whole) != NULL;
}

static void read_gguf_tensors(const rp_checkpoint *checkpoint, rp_spec *spec) {
    int32_t full = 0;
    while (full < spec->n_layers - 1 && spec->layers[full].attention != FULL) full++;
    spec->attention[FULL].values_from_keys =
        has_tensor(checkpoint, full, "attn_k") && !has_tensor(checkpoint, full, "attn_v");
    spec->scales_layers = has_tensor(checkpoint, 0, "layer_output_scale");
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FFN_NORM, "pre_feedforward_layernorm", NULL},
    {RP_ROLE_ROUTER, "router.proj", NULL},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "experts.gate_up_proj$", NULL},
    {RP_ROLE_EXPERT_DOWN, "experts.down_proj$", NULL},
    /* Quantized releases have tensors for each expert, in one of two places. */
    {RP_ROLE_EXPERT_GATE, "experts.#.gate_proj", NULL},
    {RP_ROLE_EXPERT_UP, "experts.#.up_proj", NULL},
    {RP_ROLE_EXPERT_DOWN, "experts.#.down_proj", NULL},
    {RP_ROLE_EXPERT_GATE, "moe.experts.#.gate_proj", NULL},
    {RP_ROLE_EXPERT_UP, "moe.experts.#.up_proj", NULL},
    {RP_ROLE_EXPERT_DOWN, "moe.experts.#.down_proj", NULL},
    {0},
};

const rp_family rp_gemma4 = {
    .model_type = "gemma4_text",
    .gguf_name = "gemma4",
    .defaults = {30, 2304, 9216, 262144, 8, 4, 256, 131072, 1, 1e6, 1e-6F, true},
    .describe = describe,
    .read_gguf_tensors = read_gguf_tensors,
    .tensors = tensors,
    .has_two_head_shapes = true,
};

const rp_family rp_gemma4_unified = {
    .model_type = "gemma4_unified_text",
    .defaults = {30, 2304, 9216, 262144, 8, 4, 256, 262144, 1, 1e6, 1e-6F, true},
    .describe = describe_unified,
    .tensors = tensors,
    .has_two_head_shapes = true,
};

/* Nemotron-H, and Nemotron 2 and 3 after it. Each layer is one block: Mamba-2, attention without
 * RoPE, a feed-forward network with a squared ReLU and no gate, or experts of that kind. */
#include <string.h>

#include "arch/attention.h"
#include "arch/family.h"
#include "arch/hybrid.h"

typedef enum { MAMBA, ATTENTION, DENSE, EXPERTS, BLOCKS } block;

static rp_status count_layers(rp_settings *settings, const char *key, size_t count, rp_spec *spec) {
    if (count == 0 || count > RP_MAX_LAYERS) {
        return rp_fail(settings->err, RP_INVALID, "'%s' must list from 1 to %d layers", key,
                       RP_MAX_LAYERS);
    }
    spec->n_layers = (int32_t)count;
    return RP_OK;
}

/* config.json lists the blocks by name or by letter, and that decides how many layers there are. */
static rp_status read_json_blocks(rp_settings *settings, rp_spec *spec, int32_t *blocks) {
    static const char letters[] = "M*-E", letters_key[] = "hybrid_override_pattern";
    static const char *const names[] = {
        "mamba", "attention", "mlp", "moe", "linear_attention", "full_attention", NULL};
    static const char *const keys[] = {"layers_block_type", "layer_types"};
    for (size_t i = 0; i < RP_COUNT(keys); i++) {
        const rp_json *list = rp_json_get(settings->json, keys[i]);
        if (!list) continue;
        RP_TRY(count_layers(settings, keys[i], rp_json_count(list), spec));
        return rp_setting_choices(settings, keys[i], names, spec->n_layers, blocks);
    }
    const rp_slice pattern = rp_json_slice(rp_json_get(settings->json, letters_key));
    RP_TRY(count_layers(settings, letters_key, pattern.size, spec));
    for (size_t i = 0; i < pattern.size; i++) {
        const char *letter = memchr(letters, pattern.data[i], BLOCKS);
        if (!letter) {
            return rp_fail(
                settings->err, RP_UNSUPPORTED,
                "'%s' has an unknown block in layer %zu; only M, *, - and E are supported",
                letters_key, i);
        }
        blocks[i] = (int32_t)(letter - letters);
    }
    return RP_OK;
}

/* In a GGUF, a layer without KV heads is a feed-forward if it has a size for one. */
static rp_status read_gguf_blocks(rp_settings *settings, const rp_spec *spec, int32_t *blocks) {
    int32_t n_experts = 0;
    RP_TRY(rp_setting_int(settings, RP_GGUF_KEY("expert_count"), 0, RP_MAX_EXPERTS, &n_experts));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        blocks[i] = spec->layers[i].mixer == RP_MIXER_ATTENTION ? ATTENTION : MAMBA;
        if (spec->layers[i].ffn.size > 0) blocks[i] = n_experts > 0 ? EXPERTS : DENSE;
    }
    return RP_OK;
}

static rp_status read_experts(rp_settings *settings, rp_ffn_spec *ffn) {
    const rp_key size = {"moe_intermediate_size", "expert_feed_forward_length"};
    const rp_key shared = {"moe_shared_expert_intermediate_size",
                           "expert_shared_feed_forward_length"};
    *ffn = (rp_ffn_spec){.kind = RP_FFN_RELU_SQUARED,
                         .size = 7688,
                         .n_experts = 8,
                         .n_used = 2,
                         .shared_size = 7688};
    RP_TRY(rp_setting_expect(settings, RP_KEY("moe_latent_size", "moe_latent_size"), 0));
    RP_TRY(rp_read_size(settings, size, &ffn->size));
    RP_TRY(rp_read_size(settings, shared, &ffn->shared_size));
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("n_routed_experts"), 1, RP_MAX_EXPERTS,
                          &ffn->n_experts));
    RP_TRY(rp_read_experts(settings, ffn));
    return rp_read_sigmoid_router(settings, 1e-20F, &ffn->router);
}

static rp_status describe_layers(rp_settings *settings, rp_spec *spec) {
    const int32_t json_size = spec->layers[0].ffn.size;
    int32_t blocks[RP_MAX_LAYERS] = {0};
    RP_TRY(settings->gguf ? read_gguf_blocks(settings, spec, blocks)
                          : read_json_blocks(settings, spec, blocks));
    bool has_mixer = false;
    for (int32_t i = 0; i < spec->n_layers; i++) {
        rp_layer_spec *layer = &spec->layers[i];
        const int32_t size = settings->gguf ? layer->ffn.size : json_size;
        *layer = (rp_layer_spec){.mixer = RP_MIXER_NONE, .ffn.kind = RP_FFN_NONE};
        switch (blocks[i] % BLOCKS) { /* the first two have two names each */
        case MAMBA: layer->mixer = RP_MIXER_MAMBA2; break;
        case ATTENTION: layer->mixer = RP_MIXER_ATTENTION; break;
        case DENSE: layer->ffn = (rp_ffn_spec){.kind = RP_FFN_RELU_SQUARED, .size = size}; break;
        default: RP_TRY(read_experts(settings, &layer->ffn));
        }
        has_mixer |= layer->mixer != RP_MIXER_NONE;
    }
    if (has_mixer) return RP_OK;
    return rp_fail(settings->err, RP_INVALID, "no layer has attention or Mamba-2");
}

/* Three settings have an older name too, which wins. */
static const char *older_or(const rp_settings *settings, const char *older, const char *key) {
    return rp_json_has(settings->json, older) ? older : key;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    static const char *const refused[] = {"use_bias", "mlp_bias", "sliding_window"};
    for (size_t i = 0; i < RP_COUNT(refused); i++) {
        RP_TRY(rp_setting_expect(settings, RP_JSON_KEY(refused[i]), 0));
    }
    RP_TRY(rp_setting_expect_name(settings, "mlp_hidden_act", "relu2"));
    RP_TRY(rp_setting_expect_name(settings, "mamba_hidden_act", "silu"));
    RP_TRY(rp_hybrid_expect_free_step(settings, "time_step_limit"));
    RP_TRY(rp_hybrid_expect_free_step(settings, "mamba_dt_limit"));
    RP_TRY(describe_layers(settings, &config->spec));
    const rp_attention_plan plan = rp_attention_without_rope(config);
    rp_attention_describe(&plan, config);

    const rp_recurrence_keys keys = {
        older_or(settings, "mamba_d_conv", "conv_kernel"), "mamba_num_heads",
        older_or(settings, "mamba_n_groups", "n_groups"), "mamba_head_dim", "ssm_state_size"};
    rp_recurrence_spec usual = {.n_taps = 4,
                                .n_heads = 128,
                                .n_key_heads = 8,
                                .value_size = 64,
                                .key_size = 128,
                                .has_bias = true};
    const char *bias = older_or(settings, "mamba_conv_bias", "use_conv_bias");
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY(bias), &usual.has_bias));
    return rp_hybrid_describe_scan(settings, &keys, usual, 0, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_EMBEDDINGS, "embeddings", NULL},
    {RP_ROLE_FINAL_NORM, "norm_f", NULL},
    {RP_ROLE_MIXER_NORM, "norm", NULL},
    {RP_ROLE_QUERY, "mixer.q_proj", NULL},
    {RP_ROLE_KEY, "mixer.k_proj", NULL},
    {RP_ROLE_VALUE, "mixer.v_proj", NULL},
    {RP_ROLE_OUTPUT, "mixer.o_proj", NULL},
    {RP_ROLE_RECURRENT_INPUT, "mixer.in_proj", NULL},
    {RP_ROLE_CONVOLUTION, "mixer.conv1d", NULL},
    {RP_ROLE_STEP_BIAS, "mixer.dt_bias$", NULL},
    {RP_ROLE_DECAY_RATE, "mixer.A_log$", NULL},
    {RP_ROLE_SKIP, "mixer.D$", NULL},
    {RP_ROLE_RECURRENT_NORM, "mixer.norm", NULL},
    {RP_ROLE_RECURRENT_OUTPUT, "mixer.out_proj", NULL},
    {RP_ROLE_FFN_NORM, "norm", "attn_norm"},
    {RP_ROLE_UP, "mixer.up_proj", NULL},
    {RP_ROLE_DOWN, "mixer.down_proj", NULL},
    {RP_ROLE_ROUTER, "mixer.gate", NULL},
    {RP_ROLE_EXPERT_UP, "mixer.experts.#.up_proj", NULL},
    {RP_ROLE_EXPERT_UP, "mixer.experts.up_proj$", NULL},
    {RP_ROLE_EXPERT_DOWN, "mixer.experts.#.down_proj", NULL},
    {RP_ROLE_EXPERT_DOWN, "mixer.experts.down_proj$", NULL},
    {RP_ROLE_SHARED_UP, "mixer.shared_experts.up_proj", NULL},
    {RP_ROLE_SHARED_DOWN, "mixer.shared_experts.down_proj", NULL},
    {0},
};

#define NEMOTRON(name)                                                                             \
    {                                                                                              \
        .model_type = "nemotron_h", .gguf_name = (name),                                           \
        .defaults = {4, 4096, 21504, 131072, 32, 8, 128, 4096, 2, 0, 1e-5F, false},                \
        .describe = describe, .tensors = tensors,                                                  \
        .epsilon_key = {"layer_norm_epsilon", "attention.layer_norm_epsilon"},                     \
        .recurrence = RP_MIXER_MAMBA2, .has_single_blocks = true, .has_mtp = true,                 \
        .gguf_pairs_rows = true,                                                                   \
    }

const rp_family rp_nemotron_h = NEMOTRON("nemotron_h");
const rp_family rp_nemotron_h_moe = NEMOTRON("nemotron_h_moe");

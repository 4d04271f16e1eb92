/* Qwen3.5, 3.6 and 3.8, dense or with experts, and Qwen3-Next before them: three layers of Gated
 * DeltaNet precede each layer of attention, which has a gate and turns a quarter of each head. */
#include "arch/attention.h"
#include "arch/family.h"
#include "arch/hybrid.h"

static rp_status choose_layers(rp_settings *settings, rp_config *config) {
    const int32_t n_layers = config->spec.n_layers;
    int32_t interval = 4;
    bool recurs[RP_MAX_LAYERS], attends[RP_MAX_LAYERS];
    RP_TRY(rp_setting_int(settings, RP_KEY("full_attention_interval", "full_attention_interval"), 1,
                          INT32_MAX, &interval));
    for (int32_t i = 0; i < n_layers; i++) recurs[i] = (i + 1) % interval != 0;
    RP_TRY(rp_setting_flags(settings, RP_GGUF_KEY("attention.recurrent_layers"),
                            n_layers + config->n_mtp_blocks, recurs));
    for (int32_t i = 0; i < n_layers; i++) attends[i] = !recurs[i];
    return rp_hybrid_choose_layers(settings, attends, NULL, config);
}

static rp_status describe_delta_net(rp_settings *settings, rp_config *config) {
    static const rp_recurrence_keys keys = {"linear_conv_kernel_dim", "linear_num_value_heads",
                                            "linear_num_key_heads", "linear_value_head_dim",
                                            "linear_key_head_dim"};
    const rp_recurrence_spec usual = {
        .n_taps = 4, .n_heads = 32, .n_key_heads = 16, .value_size = 128, .key_size = 128};
    /* Qwen4, which has the streams, reads this key itself. */
    if (config->spec.streams.count == 0 &&
        !rp_json_equals(rp_json_get(settings->json, "output_gate_type"), "silu")) {
        RP_TRY(rp_setting_expect_name(settings, "output_gate_type", "swish")); /* the same */
    }
    RP_TRY(choose_layers(settings, config));
    return rp_hybrid_describe_scan(settings, &keys, usual, 0, config);
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    config->spec.norms_heads = true;
    if (!settings->gguf) config->gain_offset = 1; /* a GGUF's norms have it added already */
    /* Ollama's own conversions have the image encoder in the same file. */
    config->is_wrapped |= rp_setting_exists(settings, RP_GGUF_KEY("vision.block_count"));
    RP_TRY(rp_describe_attention_bias(settings, &config->spec));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("attn_output_gate"), true));
    /* RoPE has sections for a picture's time, height and width. In text all have one position. */
    rp_setting_name(settings, RP_GGUF_KEY("rope.dimension_sections"));
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    plan.has_gate = true;
    rp_attention_describe(&plan, config);
    return describe_delta_net(settings, config);
}

static rp_status describe_with(rp_settings *settings, int32_t n_experts, int32_t n_used,
                               rp_config *config) {
    rp_ffn_spec experts = {.size = 512,
                           .n_experts = n_experts,
                           .n_used = n_used,
                           .shared_size = 512,
                           .gates_shared = true};
    const rp_key shared = {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"};
    RP_TRY(rp_read_size(settings, shared, &experts.shared_size));
    RP_TRY(rp_setting_expect(settings, RP_GGUF_KEY("expert_weights_scale"), 1));
    RP_TRY(rp_setting_expect(settings, RP_GGUF_KEY("norm_top_k_prob"), true));
    RP_TRY(rp_describe_qwen_experts(settings, experts, &config->spec));
    return describe(settings, config);
}

static rp_status describe_moe(rp_settings *settings, rp_config *config) {
    return describe_with(settings, 256, 8, config);
}

static rp_status describe_next(rp_settings *settings, rp_config *config) {
    return describe_with(settings, 512, 10, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FFN_NORM, NULL, "post_attention_norm"},
    {RP_ROLE_STEP_BIAS, NULL, "ssm_dt.bias$"},
    {RP_ROLE_STEP_BIAS, NULL, "ssm_dt$"}, /* Ollama's */
    {0},
};

#define COMMON                                                                                     \
    .tensors = tensors, .rotary_part = 0.25, .recurrence = RP_MIXER_DELTA_NET, .has_mtp = true

const rp_family rp_qwen3_5 = {
    .model_type = "qwen3_5_text",
    .gguf_name = "qwen35",
    .defaults = {32, 4096, 12288, 248320, 16, 4, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe,
    COMMON,
};

const rp_family rp_qwen3_5_moe = {
    .model_type = "qwen3_5_moe_text",
    .gguf_name = "qwen35moe",
    .defaults = {40, 2048, 0, 248320, 16, 2, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_moe,
    COMMON,
};

const rp_family rp_qwen3_next = {
    .model_type = "qwen3_next",
    .gguf_name = "qwen3next",
    .defaults = {48, 2048, 5632, 151936, 16, 2, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_next,
    COMMON,
};

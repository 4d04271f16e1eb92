/* Granite 4: Granite 3 with Mamba-2 in most layers, and then usually no RoPE. Its feed-forward is a
 * shared expert, with routed ones beside it or alone. */
#include <string.h>

#include "arch/family.h"
#include "arch/hybrid.h"

static rp_status describe_mamba(rp_settings *settings, rp_config *config) {
    static const rp_recurrence_keys keys = {"mamba_d_conv", "mamba_n_heads", "mamba_n_groups",
                                            "mamba_d_head", "mamba_d_state"};
    rp_recurrence_spec usual = {
        .n_taps = 4, .n_heads = 128, .n_key_heads = 1, .key_size = 256, .has_bias = true};
    const int32_t hidden = config->spec.hidden_size;
    int32_t expansion = 2;
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("mamba_expand"), 1, RP_MAX_MODEL_SIZE / hidden,
                          &expansion));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("mamba_conv_bias"), &usual.has_bias));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("mamba_proj_bias"), false));
    RP_TRY(rp_hybrid_expect_free_step(settings, "time_step_limit"));
    bool attends[RP_MAX_LAYERS];
    memset(attends, settings->gguf != NULL, sizeof attends);
    RP_TRY(rp_hybrid_choose_layers(settings, attends, "mamba", config));
    return rp_hybrid_describe_scan(settings, &keys, usual, expansion * hidden, config);
}

static rp_status describe_feed_forward(rp_settings *settings, rp_spec *spec) {
    int32_t n_experts = settings->gguf ? 0 : 8, shared_size = settings->gguf ? 0 : 1024;
    RP_TRY(rp_setting_int(settings, RP_KEY("num_local_experts", "expert_count"), 0, RP_MAX_EXPERTS,
                          &n_experts));
    RP_TRY(rp_setting_int(settings,
                          RP_KEY("shared_intermediate_size", "expert_shared_feed_forward_length"),
                          n_experts > 0 ? 0 : 1, RP_MAX_MODEL_SIZE, &shared_size));
    if (n_experts > 0) return rp_describe_granite_experts(settings, shared_size, spec);
    for (int32_t i = 0; shared_size && i < spec->n_layers; i++) {
        spec->layers[i].ffn.size = shared_size;
    }
    return RP_OK;
}

/* Mamba-2 comes first: its own norm takes the epsilon before the multipliers have changed it. */
static rp_status describe(rp_settings *settings, rp_config *config) {
    static const char key[] = "position_embedding_type";
    const bool has_rope =
        settings->gguf || rp_json_equals(rp_json_get(settings->json, key), "rope");
    if (!has_rope) RP_TRY(rp_setting_expect_name(settings, key, "nope"));
    RP_TRY(describe_mamba(settings, config));
    RP_TRY(describe_feed_forward(settings, &config->spec));
    return rp_describe_granite(settings, has_rope, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_CONVOLUTION, "mamba.conv1d", NULL},
    {RP_ROLE_STEP_BIAS, "mamba.dt_bias$", NULL},
    {RP_ROLE_DECAY_RATE, "mamba.A_log$", NULL},
    {RP_ROLE_RECURRENT_NORM, "mamba.norm", NULL},
    {RP_ROLE_RECURRENT_OUTPUT, "mamba.out_proj", NULL},
    {RP_ROLE_FUSED_GATE_UP, "shared_mlp.input_linear", NULL},
    {RP_ROLE_DOWN, "shared_mlp.output_linear", NULL},
    {RP_ROLE_ROUTER, "block_sparse_moe.router.layer", NULL},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "block_sparse_moe.input_linear", NULL},
    {RP_ROLE_EXPERT_DOWN, "block_sparse_moe.output_linear", NULL},
    {RP_ROLE_FUSED_SHARED_GATE_UP, "shared_mlp.input_linear", NULL},
    {RP_ROLE_SHARED_DOWN, "shared_mlp.output_linear", NULL},
    {0},
};

const rp_family rp_granite_hybrid = {
    .model_type = "granitemoehybrid",
    .gguf_name = "granitehybrid",
    .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, 1e-6F, false},
    .describe = describe,
    .tensors = tensors,
    .recurrence = RP_MIXER_MAMBA2,
    .gguf_pairs_rows = true,
};

/* Granite 3 with experts in every layer. Its safetensors stack them, with gate and up fused. */
#include "arch/family.h"

rp_status rp_describe_granite_experts(rp_settings *settings, int32_t shared_size, rp_spec *spec) {
    rp_ffn_spec experts = {
        .size = spec->layers[0].ffn.size, .n_experts = 8, .n_used = 2, .shared_size = shared_size};
    RP_TRY(rp_read_experts(settings, &experts));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn = experts;
    return RP_OK;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    /* Granite 4 without Mamba-2 is converted as this family, with its shared expert. */
    int32_t shared_size = 0;
    RP_TRY(rp_setting_int(settings, RP_GGUF_KEY("expert_shared_feed_forward_length"), 0,
                          RP_MAX_MODEL_SIZE, &shared_size));
    RP_TRY(rp_describe_granite_experts(settings, shared_size, &config->spec));
    return rp_describe_granite(settings, true, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_ROUTER, "block_sparse_moe.router.layer", NULL},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "block_sparse_moe.input_linear", NULL},
    {RP_ROLE_EXPERT_DOWN, "block_sparse_moe.output_linear", NULL},
    {0},
};

const rp_family rp_granite_moe = {
    .model_type = "granitemoe",
    .gguf_name = "granitemoe",
    .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, 1e-6F, false},
    .describe = describe,
    .tensors = tensors,
    .gguf_pairs_rows = true,
};

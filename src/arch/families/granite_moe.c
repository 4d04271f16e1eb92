/* Granite 3 with experts in every layer. Its safetensors stack them, with gate and up fused. */
#include "arch/family.h"

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_ffn_spec experts = {.size = spec->layers[0].ffn.size, .n_experts = 8, .n_used = 2};
    RP_TRY(rp_read_experts(settings, &experts));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn = experts;
    return rp_granite.describe(settings, config);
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

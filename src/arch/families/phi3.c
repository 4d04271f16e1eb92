/* Phi-3, Phi-3.5 and Phi-4: Llama with fused projections. Some have a sliding window, some have
 * LongRoPE, and Phi-4-mini turns only three quarters of each head. */
#include "arch/attention.h"
#include "arch/family.h"

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    RP_TRY(rp_attention_read_window(settings, 0, &plan));
    if (plan.window >= config->context_size) plan.window = 0;
    return rp_attention_describe_windows(settings, &plan, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FUSED_QKV, "self_attn.qkv_proj", "attn_qkv"},
    {RP_ROLE_FUSED_GATE_UP, "mlp.gate_up_proj", "ffn_up"},
    {0},
};

const rp_family rp_phi3 = {
    .model_type = "phi3",
    .gguf_name = "phi3",
    .defaults = {32, 3072, 8192, 32064, 32, 0, 0, 4096, 32000, 1e4, 1e-5F, false},
    .describe = describe,
    .tensors = tensors,
    .rotary_part = 1,
    .has_long_rope = true,
};

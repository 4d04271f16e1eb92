#include "arch/tensor_names.h"

#include <stddef.h>

const rp_tensor_rule rp_usual_tensors[] = {
    {RP_ROLE_ATTENTION_NORM, "input_layernorm", "attn_norm"},
    {RP_ROLE_FUSED_QKV, NULL, "attn_qkv"},
    {RP_ROLE_QUERY, "self_attn.q_proj", "attn_q"},
    {RP_ROLE_KEY, "self_attn.k_proj", "attn_k"},
    {RP_ROLE_VALUE, "self_attn.v_proj", "attn_v"},
    {RP_ROLE_QUERY_NORM, "self_attn.q_norm", "attn_q_norm"},
    {RP_ROLE_KEY_NORM, "self_attn.k_norm", "attn_k_norm"},
    {RP_ROLE_OUTPUT, "self_attn.o_proj", "attn_output"},
    {RP_ROLE_OUTPUT_NORM, "post_attention_layernorm", "post_attention_norm"},
    {RP_ROLE_FFN_NORM, "post_attention_layernorm", "ffn_norm"},
    {RP_ROLE_GATE, "mlp.gate_proj", "ffn_gate"},
    {RP_ROLE_UP, "mlp.up_proj", "ffn_up"},
    {RP_ROLE_DOWN, "mlp.down_proj", "ffn_down"},
    {RP_ROLE_DOWN_NORM, "post_feedforward_layernorm", "post_ffw_norm"},
    {RP_ROLE_ROUTER, "mlp.gate", "ffn_gate_inp"},
    {RP_ROLE_EXPERT_GATE, "mlp.experts.#.gate_proj", "ffn_gate_exps"},
    {RP_ROLE_EXPERT_UP, "mlp.experts.#.up_proj", "ffn_up_exps"},
    {RP_ROLE_EXPERT_DOWN, "mlp.experts.#.down_proj", "ffn_down_exps"},
    {0},
};

const char *rp_tensor_name_in(const rp_tensor_rule *rules, rp_role role, bool is_gguf) {
    for (; rules && rules->role != RP_ROLE_NONE; rules++) {
        if (rules->role == role) return is_gguf ? rules->gguf : rules->safetensors;
    }
    return NULL;
}

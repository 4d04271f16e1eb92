#include "arch/tensor_names.h"

#include <stddef.h>

const rp_tensor_rule rp_usual_tensors[] = {
    {RP_ROLE_EMBEDDINGS, "embed_tokens", "token_embd"},
    {RP_ROLE_FINAL_NORM, "norm", "output_norm"},
    {RP_ROLE_MIXER_NORM, "input_layernorm", "attn_norm"},
    {RP_ROLE_FUSED_QKV, NULL, "attn_qkv"},
    {RP_ROLE_QUERY, "self_attn.q_proj", "attn_q"},
    {RP_ROLE_KEY, "self_attn.k_proj", "attn_k"},
    {RP_ROLE_VALUE, "self_attn.v_proj", "attn_v"},
    {RP_ROLE_QUERY_NORM, "self_attn.q_norm", "attn_q_norm"},
    {RP_ROLE_KEY_NORM, "self_attn.k_norm", "attn_k_norm"},
    {RP_ROLE_SINKS, "self_attn.sinks$", "attn_sinks"},
    {RP_ROLE_OUTPUT, "self_attn.o_proj", "attn_output"},
    {RP_ROLE_OUTPUT_NORM, "post_attention_layernorm", "post_attention_norm"},
    {RP_ROLE_RECURRENT_INPUT, "mamba.in_proj", "ssm_in"},
    {RP_ROLE_FUSED_DELTA_QKV_GATE, NULL, "attn_qkv_gate"},
    {RP_ROLE_DELTA_QKV, "linear_attn.in_proj_qkv", "attn_qkv"},
    {RP_ROLE_DELTA_GATE, "linear_attn.in_proj_z", "attn_gate"},
    {RP_ROLE_FUSED_BETA_ALPHA, NULL, "ssm_beta_alpha"},
    {RP_ROLE_BETA, "linear_attn.in_proj_b", "ssm_beta"},
    {RP_ROLE_ALPHA, "linear_attn.in_proj_a", "ssm_alpha"},
    {RP_ROLE_INTERLEAVED_DELTA_QKV_GATE, "linear_attn.in_proj_qkvz", "ssm_in"},
    {RP_ROLE_INTERLEAVED_BETA_ALPHA, "linear_attn.in_proj_ba", "ssm_ba"},
    {RP_ROLE_CONVOLUTION, "linear_attn.conv1d", "ssm_conv1d"},
    {RP_ROLE_STEP_BIAS, "linear_attn.dt_bias$", "ssm_dt.bias$"},
    {RP_ROLE_DECAY_RATE, "linear_attn.A_log$", "ssm_a$"},
    {RP_ROLE_SKIP, "mamba.D$", "ssm_d$"},
    {RP_ROLE_RECURRENT_NORM, "linear_attn.norm", "ssm_norm"},
    {RP_ROLE_RECURRENT_OUTPUT, "linear_attn.out_proj", "ssm_out"},
    {RP_ROLE_FFN_NORM, "post_attention_layernorm", "ffn_norm"},
    {RP_ROLE_GATE, "mlp.gate_proj", "ffn_gate"},
    {RP_ROLE_UP, "mlp.up_proj", "ffn_up"},
    {RP_ROLE_DOWN, "mlp.down_proj", "ffn_down"},
    {RP_ROLE_DOWN_NORM, "post_feedforward_layernorm", "post_ffw_norm"},
    {RP_ROLE_ROUTER, "mlp.gate", "ffn_gate_inp"},
    {RP_ROLE_ROUTER_BIAS, "mixer.gate.e_score_correction_bias$", "exp_probs_b.bias$"},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "mlp.experts.gate_up_proj$", "ffn_gate_up_exps"},
    {RP_ROLE_EXPERT_GATE, "mlp.experts.#.gate_proj", "ffn_gate_exps"},
    {RP_ROLE_EXPERT_UP, "mlp.experts.#.up_proj", "ffn_up_exps"},
    {RP_ROLE_EXPERT_DOWN, "mlp.experts.#.down_proj", "ffn_down_exps"},
    {RP_ROLE_EXPERT_DOWN, "mlp.experts.down_proj$", NULL},
    {RP_ROLE_SHARED_ROUTER, "mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {RP_ROLE_SHARED_GATE, "mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {RP_ROLE_SHARED_UP, "mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {RP_ROLE_SHARED_DOWN, "mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {RP_ROLE_DENSE_DOWN_NORM, "post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {RP_ROLE_ROUTER_NORM, "router.scale$", "ffn_gate_inp.scale$"},
    {RP_ROLE_EXPERT_SCALES, "router.per_expert_scale$", "ffn_down_exps.scale$"},
    {RP_ROLE_EXPERT_SCALES, NULL, "ffn_gate_inp.per_expert_scale$"}, /* Ollama's */
    {RP_ROLE_EXPERTS_NORM, "pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {RP_ROLE_EXPERTS_DOWN_NORM, "post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {RP_ROLE_LAYER_SCALE, "layer_scalar$", "layer_output_scale"},
    {RP_ROLE_LAYER_TABLE, "embed_tokens_per_layer", "per_layer_token_embd"},
    {RP_ROLE_LAYER_PROJECTION, "per_layer_model_projection", "per_layer_model_proj"},
    {RP_ROLE_LAYER_PROJECTION_NORM, "per_layer_projection_norm", "per_layer_proj_norm"},
    {RP_ROLE_LAYER_INPUT_GATE, "per_layer_input_gate", "inp_gate"},
    {RP_ROLE_LAYER_INPUT_UP, "per_layer_projection", "proj"},
    {RP_ROLE_LAYER_INPUT_NORM, "post_per_layer_input_norm", "post_norm"},
    {0},
};

const char *rp_tensor_name_in(const rp_tensor_rule *rules, rp_tensor_role role, bool is_gguf,
                              int index) {
    for (; rules && rules->role != RP_ROLE_NONE; rules++) {
        const char *name = is_gguf ? rules->gguf : rules->safetensors;
        if (rules->role == role && name && index-- == 0) return name;
    }
    return NULL;
}

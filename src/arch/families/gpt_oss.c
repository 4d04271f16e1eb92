/* gpt-oss: every other layer has a short window, each head has a sink, and all projections have
 * biases. Its experts have a gate of their own, and are published in MXFP4. */
#include "arch/attention.h"
#include "arch/family.h"
#include "kernel/exp2.h"

enum { USUAL_FACTOR = 32, ORIGINAL_CONTEXT = 4096 };

static rp_status read_yarn(rp_settings *s, rp_config *config, rp_attention_plan *plan) {
    RP_TRY(rp_attention_read(s, config, plan));
    if (s->gguf) {
        /* The files from before this key existed are of models in which it is false. */
        if (!rp_setting_exists(s, RP_GGUF_KEY("rope.scaling.yarn_truncate")))
            plan->rope.whole_pairs = false;
    } else if (!rp_json_get(s->json, "rope_parameters") && !rp_json_get(s->json, "rope_scaling")) {
        plan->rope = (rp_rope){.type = RP_ROPE_YARN,
                               .theta = plan->rope.theta,
                               .factor = USUAL_FACTOR,
                               .slow_turns = 1,
                               .fast_turns = 32,
                               .original_context = ORIGINAL_CONTEXT,
                               .attention_factor = rp_yarn_magnitude(USUAL_FACTOR, 1)};
        if (plan->rope.theta == 1)
            return rp_fail(s->err, RP_INVALID, "YaRN needs a 'rope_theta' above 1");
    }
    plan->window_rope = plan->rope;
    return RP_OK;
}

static rp_status describe(rp_settings *s, rp_config *config) {
    rp_spec *spec = &config->spec;
    spec->gate = RP_GATE_CLAMPED;
    spec->has_sinks = spec->heads_bias = spec->experts_bias = true;
    RP_TRY(rp_describe_attention_bias(s, spec));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("swiglu_limit"), RP_CLAMPED_LIMIT));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("swiglu_alpha"), RP_CLAMPED_SLOPE));

    rp_ffn_spec experts = {.size = spec->layers[0].ffn.size, .n_experts = 128, .n_used = 4};
    RP_TRY(rp_read_size(s, RP_GGUF_KEY("expert_feed_forward_length"), &experts.size));
    RP_TRY(rp_read_experts(s, &experts));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn = experts;

    rp_attention_plan plan;
    RP_TRY(read_yarn(s, config, &plan));
    plan.full_period = 2;
    RP_TRY(rp_attention_read_window(s, 128, &plan));
    return rp_attention_describe_windows(s, &plan, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FFN_NORM, NULL, "post_attention_norm"},
    {RP_ROLE_ROUTER, "mlp.router", NULL},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "mlp.experts.gate_up_proj$", NULL},
    {RP_ROLE_FUSED_EXPERT_GATE_UP, "mlp.experts.gate_up_proj", NULL},
    {RP_ROLE_EXPERT_DOWN, "mlp.experts.down_proj$", NULL},
    {RP_ROLE_EXPERT_DOWN, "mlp.experts.down_proj", NULL},
    {0},
};

const rp_family rp_gpt_oss = {
    .model_type = "gpt_oss",
    .gguf_name = "gpt-oss",
    .defaults = {36, 2880, 2880, 201088, 64, 8, 64, 131072, -1, 150000, 1e-5F, false},
    .describe = describe,
    .tensors = tensors,
    .interleaves_experts = true,
};

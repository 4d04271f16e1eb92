/* Ministral 3: Mistral with YaRN, and with queries that grow, step by step, past the length that it
 * was first trained for. */
#include "arch/attention.h"
#include "arch/family.h"

/* A GGUF gives YaRN's `mscale_all_dim` under this name. As in llama.cpp, `mscale` is 1. */
static rp_status read_gguf_magnitude(rp_settings *settings, rp_rope *rope) {
    double weight = 0;
    RP_TRY(rp_setting_number(settings, RP_GGUF_KEY("rope.scaling.yarn_log_multiplier"), 0, 100,
                             &weight));
    if (rope->type != RP_ROPE_YARN || weight == 0) return RP_OK;
    rope->attention_factor =
        rp_yarn_magnitude(rope->factor, 1) / rp_yarn_magnitude(rope->factor, weight);
    return RP_OK;
}

/* config.json has both among the settings of RoPE. A period at its top level wins, as for YaRN. */
static rp_status read_growth(rp_settings *settings, float *growth, int32_t *period) {
    const rp_key growth_key = RP_KEY("llama_4_scaling_beta", "attention.temperature_scale");
    const rp_key period_key =
        RP_KEY("original_max_position_embeddings", "rope.scaling.original_context_length");
    const rp_json *scaling = rp_json_get(settings->json, "rope_scaling");
    rp_settings inner = {.json = scaling ? scaling : rp_json_get(settings->json, "rope_parameters"),
                         .err = settings->err};
    rp_settings *rope = settings->gguf ? settings : &inner;
    RP_TRY(rp_setting_require(rope, RP_JSON_KEY(growth_key.json)));
    RP_TRY(rp_setting_float(rope, growth_key, 0, 100, growth));
    if (*growth == 0) return RP_OK;
    RP_TRY(rp_setting_require(rope, period_key));
    RP_TRY(rp_setting_int(rope, period_key, 1, RP_MAX_MODEL_CONTEXT, period));
    return rp_setting_int(settings, period_key, 1, RP_MAX_MODEL_CONTEXT, period);
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    RP_TRY(read_gguf_magnitude(settings, &plan.rope));
    RP_TRY(read_growth(settings, &plan.query_growth, &plan.query_period));
    plan.window_rope = plan.rope;
    RP_TRY(rp_attention_read_window(settings, 0, &plan));
    return rp_attention_describe_windows(settings, &plan, config);
}

const rp_family rp_ministral3 = {
    .model_type = "ministral3",
    .gguf_name = "mistral3",
    .defaults = {34, 4096, 14336, 131072, 32, 8, 128, 262144, 2, 1e4, 1e-5F, false},
    .describe = describe,
    .gguf_pairs_rows = true,
};

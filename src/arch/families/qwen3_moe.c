/* Qwen3 with experts, as in Qwen3-30B-A3B and Qwen3-Coder. config.json may keep some layers dense.
 */
#include "arch/family.h"

rp_status rp_describe_qwen_experts(rp_settings *settings, rp_ffn_spec experts, rp_spec *spec) {
    RP_TRY(rp_read_size(settings, RP_KEY("moe_intermediate_size", "expert_feed_forward_length"),
                        &experts.size));
    RP_TRY(rp_read_experts(settings, &experts));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("norm_topk_prob"), true));
    bool is_dense[RP_MAX_LAYERS] = {0};
    int32_t step = 1;
    RP_TRY(rp_setting_layer_numbers(settings, "mlp_only_layers", spec->n_layers, is_dense));
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("decoder_sparse_step"), 1, INT32_MAX, &step));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        rp_ffn_spec *ffn = &spec->layers[i].ffn;
        /* Without a size for dense layers, as in Qwen3.5, there are none. */
        if (ffn->size == 0 || ((i + 1) % step == 0 && !is_dense[i])) *ffn = experts;
    }
    return RP_OK;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    const rp_ffn_spec usual = {.size = 768, .n_experts = 128, .n_used = 8};
    RP_TRY(rp_describe_qwen_experts(settings, usual, &config->spec));
    /* transformers takes its absence as false, which no release has. */
    RP_TRY(rp_setting_require(settings, RP_JSON_KEY("norm_topk_prob")));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("use_sliding_window"), false));
    return rp_qwen3.describe(settings, config);
}

const rp_family rp_qwen3_moe = {
    .model_type = "qwen3_moe",
    .gguf_name = "qwen3moe",
    .defaults = {24, 2048, 6144, 151936, 32, 4, 0, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe,
};

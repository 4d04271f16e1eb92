/* Qwen3 with experts, as in Qwen3-30B-A3B and Qwen3-Coder. config.json may keep some layers dense.
 */
#include "arch/family.h"

static bool is_listed(const rp_json *list, int64_t layer) {
    for (size_t i = 0; i < rp_json_count(list); i++) {
        int64_t entry;
        if (rp_json_int(rp_json_at(list, i), &entry) && entry == layer) return true;
    }
    return false;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    const rp_key size = RP_KEY("moe_intermediate_size", "expert_feed_forward_length");
    rp_ffn_spec experts = {.size = 768, .n_experts = 128, .n_used = 8};
    RP_TRY(rp_setting_require(settings, RP_GGUF_KEY(size.gguf)));
    RP_TRY(rp_setting_int(settings, size, 1, RP_MAX_MODEL_SIZE, &experts.size));
    RP_TRY(rp_read_experts(settings, &experts));
    /* transformers takes its absence as false, which no release has. */
    RP_TRY(rp_setting_require(settings, RP_JSON_KEY("norm_topk_prob")));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("norm_topk_prob"), true));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("use_sliding_window"), false));

    const rp_json *dense = NULL;
    int32_t step = 1;
    RP_TRY(rp_json_field(settings->json, "mlp_only_layers", RP_JSON_ARRAY, &dense, settings->err));
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("decoder_sparse_step"), 1, INT32_MAX, &step));
    for (int32_t i = 0; i < config->spec.n_layers; i++) {
        if ((i + 1) % step == 0 && !is_listed(dense, i)) config->spec.layers[i].ffn = experts;
    }
    return rp_qwen3.describe(settings, config);
}

const rp_family rp_qwen3_moe = {
    .model_type = "qwen3_moe",
    .gguf_name = "qwen3moe",
    .defaults = {24, 2048, 6144, 151936, 32, 4, 0, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe,
};

/* Qwen2 and Qwen2.5 have biases on queries, keys and values. Qwen3 norms queries and keys instead.
 */
#include "arch/attention.h"
#include "arch/family.h"

/* Up to the length that it was trained for, a model with dual chunk attention attends like any
 * other. A GGUF has no key for it, but Qwen2.5-1M is known by its length. */
static rp_status limit_context(rp_settings *settings, const rp_rope *rope, rp_config *config) {
    static const char key[] = "dual_chunk_attention_config";
    static const char *const limits[] = {"chunk_size", "original_max_position_embeddings"};
    int32_t trained = config->context_size;
    if (settings->gguf && !config->spec.norms_heads && trained == 1010000 &&
        rope->type == RP_ROPE_DEFAULT) {
        trained = 262144;
    }
    const rp_json *chunks = NULL;
    rp_error *err = settings->err;
    RP_TRY(rp_json_field(settings->json, key, RP_JSON_OBJECT, &chunks, err));
    for (size_t i = 0; i < RP_COUNT(limits); i++) {
        const rp_status status =
            rp_json_field_int(chunks, limits[i], 1, RP_MAX_MODEL_CONTEXT, &trained, err);
        RP_TRY(rp_error_context(err, status, "%s", key));
    }
    if (trained >= config->context_size) return RP_OK;
    config->dual_chunk_context = config->context_size;
    config->context_size = trained;
    return RP_OK;
}

/* If there is a window, the late layers have it. */
static rp_status read_window(rp_settings *settings, rp_attention_plan *plan) {
    bool slides = false;
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("use_sliding_window"), &slides));
    if (!slides) return RP_OK;
    plan->first_windowed = 28;
    RP_TRY(rp_attention_read_window(settings, 4096, plan));
    return rp_setting_int(settings, RP_JSON_KEY("max_window_layers"), 0, INT32_MAX,
                          &plan->first_windowed);
}

/* A GGUF does not say which layers those are, so its window must hold the whole context. */
static rp_status check_gguf_window(rp_settings *settings, const rp_config *config) {
    const rp_key key = RP_GGUF_KEY("attention.sliding_window");
    int32_t window = 0;
    RP_TRY(rp_setting_int(settings, key, 0, RP_MAX_MODEL_CONTEXT, &window));
    return window >= config->context_size ? RP_OK : rp_setting_expect(settings, key, 0);
}

static rp_status describe_attention(rp_settings *settings, rp_config *config) {
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    RP_TRY(limit_context(settings, &plan.rope, config));
    RP_TRY(read_window(settings, &plan));
    RP_TRY(check_gguf_window(settings, config));
    return rp_attention_describe_windows(settings, &plan, config);
}

static rp_status describe_qwen2(rp_settings *settings, rp_config *config) {
    config->spec.heads_bias = true;
    return describe_attention(settings, config);
}

static rp_status describe_qwen3(rp_settings *settings, rp_config *config) {
    config->spec.norms_heads = true;
    RP_TRY(rp_describe_attention_bias(settings, &config->spec));
    return describe_attention(settings, config);
}

const rp_family rp_qwen2 = {
    .model_type = "qwen2",
    .gguf_name = "qwen2",
    .defaults = {32, 4096, 22016, 151936, 32, 32, 0, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_qwen2,
    .is_unbalanced = true,
};

const rp_family rp_qwen3 = {
    .model_type = "qwen3",
    .gguf_name = "qwen3",
    .defaults = {32, 4096, 22016, 151936, 32, 32, 128, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_qwen3,
    .is_unbalanced = true,
};

/* Granite 3: Llama with multipliers on its embeddings, its scores, what each block adds to the
 * residual, and its logits. */
#include "arch/attention.h"
#include "arch/family.h"

rp_status rp_describe_granite(rp_settings *settings, bool has_rope, rp_config *config) {
    rp_spec *spec = &config->spec;
    RP_TRY(rp_describe_attention_bias(settings, spec));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("mlp_bias"), &spec->ffn_bias));
    /* llama.cpp uses this key, whatever its name says, for whether there is RoPE. */
    RP_TRY(rp_setting_bool(settings, RP_GGUF_KEY("rope.scaling.finetuned"), &has_rope));
    rp_attention_plan plan = rp_attention_without_rope(config);
    if (has_rope) RP_TRY(rp_attention_read(settings, config, &plan));

    float embeddings = 1, residual = 1, logits = 1;
    float scores = settings->gguf ? 1 / plan.score_divisor : 1;
    const struct {
        rp_key key;
        float *value;
    } multipliers[] = {
        {{"embedding_multiplier", "embedding_scale"}, &embeddings},
        {{"attention_multiplier", "attention.scale"}, &scores},
        {{"residual_multiplier", "residual_scale"}, &residual},
        {{"logits_scaling", "logit_scale"}, &logits},
    };
    for (size_t i = 0; i < RP_COUNT(multipliers); i++) {
        RP_TRY(rp_setting_float(settings, multipliers[i].key, 1e-3, 1e3, multipliers[i].value));
    }
    /* Only norms read the residual, and they undo any scale. So it is kept divided by its
     * multiplier, with an epsilon to match, and blocks add to it as in Llama. */
    spec->embedding_scale = embeddings / residual;
    spec->norm_epsilon /= residual * residual;
    config->logit_scale = 1 / logits;
    plan.score_divisor = 1 / scores;
    rp_attention_describe(&plan, config);
    return RP_OK;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    /* Granite 4 without Mamba-2 and experts is converted as this family, and gives its size so. */
    for (int32_t i = 0; i < config->spec.n_layers; i++) {
        RP_TRY(rp_setting_int(settings, RP_GGUF_KEY("expert_shared_feed_forward_length"), 1,
                              RP_MAX_MODEL_SIZE, &config->spec.layers[i].ffn.size));
    }
    return rp_describe_granite(settings, true, config);
}

const rp_family rp_granite = {
    .model_type = "granite",
    .gguf_name = "granite",
    .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, 1e-6F, false},
    .describe = describe,
    .gguf_pairs_rows = true,
};

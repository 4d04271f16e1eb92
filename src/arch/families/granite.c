/* Granite 3: Llama with multipliers on its embeddings, its scores, what each block adds to the
 * residual, and its logits. */
#include "arch/attention.h"
#include "arch/family.h"

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_plan plan;
    RP_TRY(rp_describe_attention_bias(settings, spec));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("mlp_bias"), &spec->ffn_bias));
    /* In a GGUF, false stands for a model without RoPE. */
    RP_TRY(rp_setting_expect(settings, RP_GGUF_KEY("rope.scaling.finetuned"), true));
    RP_TRY(rp_attention_read(settings, config, &plan));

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

const rp_family rp_granite = {
    .model_type = "granite",
    .gguf_name = "granite",
    .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, 1e-6F, false},
    .describe = describe,
    .gguf_pairs_rows = true,
};

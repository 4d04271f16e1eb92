/* Gemma 3: five layers with a sliding window and a RoPE of their own precede each full one, and
 * norms stand on both sides of every block. Ollama's own conversions are read as Ollama does. */
#include <math.h>

#include "arch/attention.h"
#include "arch/family.h"

static rp_status read_json(rp_settings *settings, rp_config *config, rp_attention_plan *plan) {
    static const char *const refused[] = {"attn_logit_softcapping", "final_logit_softcapping",
                                          "use_bidirectional_attention"};
    for (size_t i = 0; i < RP_COUNT(refused); i++) {
        RP_TRY(rp_setting_expect(settings, RP_JSON_KEY(refused[i]), 0));
    }
    config->gain_offset = 1; /* a GGUF's norms have it added already */
    RP_TRY(rp_describe_attention_bias(settings, &config->spec));
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("sliding_window_pattern"), 1, INT32_MAX,
                          &plan->full_period));
    return rp_rope_read_both(settings, config, &plan->rope, &plan->window_rope);
}

static rp_status read_gguf(rp_settings *settings, rp_config *config, rp_attention_plan *plan) {
    const rp_key ollama_theta = RP_GGUF_KEY("rope.global.freq_base");
    if (config->spec.norm_epsilon == 0) config->spec.norm_epsilon = 1e-6F;
    /* Ollama leaves out the factor that every Gemma 3 with an image encoder has. */
    config->is_wrapped = rp_setting_exists(settings, RP_GGUF_KEY("vision.block_count"));
    if (config->is_wrapped) plan->rope.factor = 8;
    /* The converter that wrote this key also made up a cap. Naming the cap lets it pass. */
    if (rp_setting_exists(settings, ollama_theta)) {
        rp_setting_name(settings, RP_GGUF_KEY("final_logit_softcapping"));
    }
    RP_TRY(rp_setting_number(settings, ollama_theta, 1, 1e30, &plan->rope.theta));
    RP_TRY(rp_setting_number(settings, RP_GGUF_KEY("rope.local.freq_base"), 1, 1e30,
                             &plan->window_rope.theta));
    return rp_rope_read(settings, config, &plan->rope);
}

/* A GGUF has no key for it. It is the head's size, in all but the 62 layers of the 27B. */
static int32_t usual_query_scalar(const rp_settings *settings, const rp_spec *spec) {
    if (!settings->gguf) return 256;
    const rp_attention_spec *heads = &spec->attention[0];
    const bool is_27b = spec->n_layers == 62 && spec->hidden_size >= heads->n_heads;
    return is_27b ? spec->hidden_size / heads->n_heads : heads->head_size;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    spec->gate = RP_GATE_GELU;
    spec->norms_heads = spec->norms_outputs = true;
    spec->embedding_scale = sqrtf((float)spec->hidden_size);
    int32_t scalar = usual_query_scalar(settings, spec);
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("query_pre_attn_scalar"), 1, RP_MAX_MODEL_SIZE,
                          &scalar));
    rp_attention_plan plan = {.rope.theta = config->family->defaults.rope_theta,
                              .window_rope.theta = 1e4,
                              .score_divisor = sqrtf((float)scalar),
                              .full_period = 6};
    RP_TRY((settings->gguf ? read_gguf : read_json)(settings, config, &plan));
    RP_TRY(rp_attention_read_window(settings, settings->gguf ? 0 : 4096, &plan));
    return rp_attention_describe_windows(settings, &plan, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FFN_NORM, "pre_feedforward_layernorm", NULL},
    {0},
};

const rp_family rp_gemma3 = {
    .model_type = "gemma3_text",
    .gguf_name = "gemma3",
    .defaults = {26, 2304, 9216, 262208, 8, 4, 256, 131072, 1, 1e6, 1e-6F, true},
    .describe = describe,
    .tensors = tensors,
    .is_unbalanced = true,
};

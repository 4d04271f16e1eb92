/* Llama, and the many models that share its layers. In GGUF, those include Mistral. */
#include "arch/attention.h"
#include "arch/family.h"

/* llama.cpp's converter leaves out Mistral's window. Mistral 7B v0.1 and its descendants, such as
 * Zephyr, were trained with one, and are known by their sizes and their RoPE. The later Mistrals
 * and Llama 3 have the same sizes, but no window and a larger base. */
static bool is_first_mistral(const rp_spec *spec, const rp_rope *rope) {
    return spec->n_layers == 32 && spec->hidden_size == 4096 && spec->layers[0].ffn.size == 14336 &&
           spec->attention[0].n_heads == 32 && spec->attention[0].n_kv_heads == 8 &&
           rope->theta == 10000 && rope->type == RP_ROPE_DEFAULT;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_plan plan;
    RP_TRY(rp_describe_attention_bias(settings, spec));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("mlp_bias"), &spec->ffn_bias));
    RP_TRY(rp_attention_read(settings, config, &plan));
    if (!settings->gguf) {
        rp_attention_describe(&plan, config);
        return RP_OK;
    }
    RP_TRY(
        rp_attention_read_window(settings, is_first_mistral(spec, &plan.rope) ? 4096 : 0, &plan));
    if (plan.window >= config->context_size) plan.window = 0;
    return rp_attention_describe_windows(settings, &plan, config);
}

const rp_family rp_llama = {
    .model_type = "llama",
    .gguf_name = "llama",
    .defaults = {32, 4096, 11008, 32000, 32, 0, 0, 2048, 2, 1e4, 1e-6F, false},
    .describe = describe,
    .gguf_pairs_rows = true,
    .is_unbalanced = true,
};

/* SmolLM3: Llama, but every fourth layer has no RoPE. */
#include "arch/attention.h"
#include "arch/family.h"

/* Despite its name, `no_rope_layers` has a 1 for each layer that has RoPE. */
static rp_status choose_layers(rp_settings *settings, rp_spec *spec) {
    int32_t interval = 4;
    bool has_rope[RP_MAX_LAYERS] = {0};
    RP_TRY(
        rp_setting_int(settings, RP_JSON_KEY("no_rope_layer_interval"), 1, INT32_MAX, &interval));
    for (int32_t i = 0; i < spec->n_layers; i++) has_rope[i] = (i + 1) % interval != 0;
    RP_TRY(rp_setting_flags(settings, RP_KEY("no_rope_layers", "attention.rope_pattern"),
                            spec->n_layers, has_rope));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].attention = !has_rope[i];
    return RP_OK;
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_plan plan;
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("use_sliding_window"), false));
    RP_TRY(rp_describe_attention_bias(settings, spec));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("mlp_bias"), &spec->ffn_bias));
    RP_TRY(rp_attention_read(settings, config, &plan));
    /* The plan has no window, so this refuses layers that `layer_types` lists as sliding. */
    RP_TRY(rp_attention_describe_windows(settings, &plan, config));
    /* The second kind turns nothing, and so lacks YaRN's factor too. */
    plan = rp_attention_without_rope(config);
    rp_attention_describe(&plan, config);
    return choose_layers(settings, spec);
}

const rp_family rp_smollm3 = {
    .model_type = "smollm3",
    .gguf_name = "smollm3",
    .defaults = {36, 2048, 11008, 128256, 16, 4, 0, 32768, 128001, 2e6, 1e-6F, true},
    .describe = describe,
    .gguf_pairs_rows = true,
};

/* LFM2 and LFM2.5: most layers have a short gated convolution in the place of attention. With
 * experts, the first layers stay dense. */
#include <string.h>

#include "arch/attention.h"
#include "arch/family.h"
#include "arch/hybrid.h"

static rp_status describe_mixers(rp_settings *settings, rp_config *config) {
    config->spec.norms_heads = true;
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    rp_attention_describe(&plan, config);

    bool attends[RP_MAX_LAYERS];
    memset(attends, true, sizeof attends);
    RP_TRY(rp_setting_layer_numbers(settings, "full_attn_idxs", config->spec.n_layers, attends));
    RP_TRY(rp_hybrid_choose_layers(settings, attends, "conv", config));
    RP_TRY(rp_setting_expect(settings, RP_JSON_KEY("conv_bias"), false));
    return rp_hybrid_describe_short_convolution(
        settings, RP_KEY("conv_L_cache", "shortconv.l_cache"), 3, config);
}

/* config.json may give a size of which two thirds are meant, scaled and rounded up. */
static rp_status adjust_size(rp_settings *settings, int32_t *size) {
    const rp_key factor_key = RP_JSON_KEY("block_ffn_dim_multiplier");
    bool adjusts = true;
    double factor = 1;
    int32_t unit = 256;
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("block_ff_dim"), 1, RP_MAX_MODEL_SIZE, size));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("block_auto_adjust_ff_dim"), &adjusts));
    if (!adjusts) return RP_OK;
    RP_TRY(rp_setting_number(settings, factor_key, 0, 16, &factor));
    RP_TRY(rp_setting_int(settings, RP_JSON_KEY("block_multiple_of"), 1, RP_MAX_MODEL_SIZE, &unit));
    const int32_t two_thirds = 2 * *size / 3;
    *size = rp_round_up((int32_t)(factor * two_thirds), unit);
    if (*size > 0 && *size <= RP_MAX_MODEL_SIZE) return RP_OK;
    return rp_fail(settings->err, RP_INVALID, "'%s' gives the feed-forward networks a size of %d",
                   factor_key.json, *size);
}

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_spec *spec = &config->spec;
    for (int32_t i = 0; !settings->gguf && i < spec->n_layers; i++) {
        RP_TRY(adjust_size(settings, &spec->layers[i].ffn.size));
    }
    return describe_mixers(settings, config);
}

static rp_status describe_moe(rp_settings *settings, rp_config *config) {
    rp_ffn_spec experts = {.size = 1792, .n_experts = 32, .n_used = 4};
    int32_t n_dense = settings->gguf ? 0 : 2;
    RP_TRY(rp_read_size(settings, RP_KEY("moe_intermediate_size", "expert_feed_forward_length"),
                        &experts.size));
    RP_TRY(rp_read_experts(settings, &experts));
    RP_TRY(rp_read_sigmoid_router(settings, 1e-6F, &experts.router));
    RP_TRY(rp_setting_bool(settings, RP_JSON_KEY("use_expert_bias"), &experts.router.has_bias));
    RP_TRY(rp_setting_int(settings, RP_KEY("num_dense_layers", "leading_dense_block_count"), 0,
                          INT32_MAX, &n_dense));
    for (int32_t i = n_dense; i < config->spec.n_layers; i++) config->spec.layers[i].ffn = experts;
    return describe_mixers(settings, config);
}

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_FINAL_NORM, "embedding_norm", "token_embd_norm"},
    {RP_ROLE_FINAL_NORM, NULL, "output_norm"}, /* Ollama's */
    {RP_ROLE_MIXER_NORM, "operator_norm", NULL},
    {RP_ROLE_QUERY_NORM, "self_attn.q_layernorm", NULL},
    {RP_ROLE_KEY_NORM, "self_attn.k_layernorm", NULL},
    {RP_ROLE_OUTPUT, "self_attn.out_proj", NULL},
    {RP_ROLE_RECURRENT_INPUT, "conv.in_proj", "shortconv.in_proj"},
    {RP_ROLE_CONVOLUTION, "conv.conv", "shortconv.conv"},
    {RP_ROLE_RECURRENT_OUTPUT, "conv.out_proj", "shortconv.out_proj"},
    {RP_ROLE_FFN_NORM, "ffn_norm", NULL},
    {RP_ROLE_GATE, "feed_forward.w1", NULL},
    {RP_ROLE_UP, "feed_forward.w3", NULL},
    {RP_ROLE_DOWN, "feed_forward.w2", NULL},
    {RP_ROLE_ROUTER, "feed_forward.gate", NULL},
    {RP_ROLE_ROUTER_BIAS, "feed_forward.expert_bias$", NULL},
    {RP_ROLE_EXPERT_GATE, "feed_forward.experts.#.w1", NULL},
    {RP_ROLE_EXPERT_UP, "feed_forward.experts.#.w3", NULL},
    {RP_ROLE_EXPERT_DOWN, "feed_forward.experts.#.w2", NULL},
    {0},
};

#define COMMON                                                                                     \
    .tensors = tensors, .epsilon_key = {"norm_eps", NULL}, .recurrence = RP_MIXER_SHORT_CONVOLUTION

/* Ollama's files of LFM2 state the size from before config.json's rule has adjusted it. */
static void take_ffn_size(const rp_checkpoint *checkpoint, rp_spec *spec) {
    const rp_tensor *gate = rp_checkpoint_find(checkpoint, "blk.0.ffn_gate.weight");
    if (!gate || gate->shape[0] > RP_MAX_MODEL_SIZE) return;
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].ffn.size = (int32_t)gate->shape[0];
}

const rp_family rp_lfm2 = {
    .model_type = "lfm2",
    .gguf_name = "lfm2",
    .read_gguf_tensors = take_ffn_size,
    .defaults = {32, 2560, 12288, 65536, 32, 8, 0, 128000, 2, 1e6, 1e-5F, true},
    .describe = describe,
    COMMON,
};

const rp_family rp_lfm2_moe = {
    .model_type = "lfm2_moe",
    .gguf_name = "lfm2moe",
    .defaults = {32, 2048, 7168, 65536, 32, 8, 0, 128000, 2, 1e6, 1e-5F, true},
    .describe = describe_moe,
    COMMON,
};

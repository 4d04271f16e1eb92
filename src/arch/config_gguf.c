/* A GGUF model's metadata and the names of its tensors, as a configuration. */
#include <math.h>
#include <stdio.h>

#include "arch/config_parts.h"
#include "arch/family.h"
#include "format/checkpoint.h"

#define STOPPING_DIVISOR 1e30F /* stands for a pair that RoPE does not turn */

static rp_status find_family(const rp_gguf *file, const rp_family **out, rp_error *err) {
    rp_gguf_string kind = {"model", 5}, name = {0};
    RP_TRY(rp_gguf_field_string(file, "general.type", &kind, err));
    RP_TRY(rp_gguf_field_string(file, "general.architecture", &name, err));
    if (!rp_gguf_equals(kind, "model")) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'general.type' is '%.*s'; name the file of a whole language model",
                       rp_gguf_shown(kind), kind.data);
    }
    if (!name.data) return rp_fail(err, RP_INVALID, "'general.architecture' is missing");
    return rp_family_find_gguf(name, out, err);
}

rp_status rp_config_parse_gguf(const rp_gguf *file, rp_config *out, rp_error *err) {
    *out = (rp_config){.is_gguf = true, .divisors_tensor = RP_ROPE_DIVISORS_TENSOR};
    RP_TRY(find_family(file, &out->family, err));
    rp_settings settings = {.gguf = file, .prefix = out->family->gguf_name, .err = err};
    RP_TRY(rp_family_describe(&settings, out));
    settings.prefix = "prism";
    RP_TRY(rp_setting_expect(&settings, RP_GGUF_KEY("hadamard.version"), 0));
    settings.prefix = "general.sampling";
    RP_TRY(rp_config_read_sampling(&settings, &out->generation));
    RP_TRY(rp_config_read_gguf_tokens(file, out, err));
    settings.prefix = "tokenizer.ggml";
    return rp_config_read_suppressed(&settings, out);
}

/* Llama 3's scaling, LongRoPE and proportional RoPE come as a divisor for each frequency. */
static rp_status read_divisors(const rp_checkpoint *checkpoint, rp_config *out, rp_error *err) {
    const rp_tensor *tensor = rp_checkpoint_find(checkpoint, out->divisors_tensor);
    const bool is_long = out->family->has_long_rope && out->spec.attention[0].rope_gain != 0;
    const bool is_for_full = out->family->has_two_head_shapes;
    if (!tensor && !is_long && !is_for_full) return RP_OK;
    if (!tensor) return rp_fail(err, RP_INVALID, "the tensor %s is missing", out->divisors_tensor);
    const int32_t n = out->rotary_size / 2;
    for (int32_t i = 0; i < n; i++) {
        float divisor = 0;
        if (tensor->n_dims == 1 && tensor->shape[0] == n)
            rp_tensor_read(tensor, (size_t)i, 1, &divisor);
        if (!isfinite(divisor) || divisor < 1e-6F) {
            return rp_fail(err, RP_INVALID, "the tensor %s must hold %d positive numbers",
                           out->divisors_tensor, n);
        }
        for (int32_t kind = 0; kind < (is_for_full ? 1 : out->spec.n_attention_kinds); kind++) {
            double *turns = &out->spec.attention[kind].rope_turns[i];
            *turns = divisor < STOPPING_DIVISOR ? *turns / divisor : 0;
        }
    }
    return RP_OK;
}

/* Whether the first layer with this mixer has the bias. */
static bool has_bias(const rp_checkpoint *checkpoint, const rp_spec *spec, rp_mixer mixer,
                     const char *name) {
    int32_t layer = 0;
    while (layer < spec->n_layers - 1 && spec->layers[layer].mixer != mixer) layer++;
    char whole[64];
    snprintf(whole, sizeof whole, "blk.%d.%s.bias", layer, name);
    return rp_checkpoint_find(checkpoint, whole) != NULL;
}

void rp_config_add_gguf_tensors(const rp_checkpoint *checkpoint, rp_config *out) {
    rp_spec *spec = &out->spec;
    if (out->family->read_gguf_tensors) out->family->read_gguf_tensors(checkpoint, spec);
    out->tied_embeddings = !rp_checkpoint_find(checkpoint, "output.weight");
    spec->heads_bias = has_bias(checkpoint, spec, RP_MIXER_ATTENTION, "attn_q") ||
                       has_bias(checkpoint, spec, RP_MIXER_ATTENTION, "attn_qkv");
    spec->output_bias = has_bias(checkpoint, spec, RP_MIXER_ATTENTION, "attn_output");
    spec->ffn_bias = rp_checkpoint_find(checkpoint, "blk.0.ffn_up.bias") != NULL;
    spec->recurrence.has_bias = out->family->recurrence == RP_MIXER_MAMBA2 &&
                                has_bias(checkpoint, spec, RP_MIXER_MAMBA2, "ssm_conv1d");
}

/* The metadata comes first: a foreign architecture says more than the types of its tensors. */
rp_status rp_config_read_gguf(const rp_gguf_model *model, rp_config *out, rp_error *err) {
    rp_status status = rp_config_parse_gguf(&model->first, out, err);
    RP_TRY(rp_error_context(err, status, "%s", model->path.text));
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(model->path.text, &checkpoint, err));
    rp_config_add_gguf_tensors(checkpoint, out);
    status = read_divisors(checkpoint, out, err);
    rp_checkpoint_close(&checkpoint);
    return rp_error_context(err, status, "%s", model->path.text);
}

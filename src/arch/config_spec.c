#include <math.h>

#include "arch/config_parts.h"
#include "base/math.h"

/* Llama 3 slows the long waves by `factor`, keeps the short ones, and blends those between. */
static double llama3_turns(const rp_rope_config *rope, double turns) {
    const double in_context = turns * rope->original_context;
    if (in_context <= rope->slow_turns) return turns / rope->factor;
    if (in_context >= rope->fast_turns) return turns;
    const double kept = (in_context - rope->slow_turns) / (rope->fast_turns - rope->slow_turns);
    return (1 - kept) * turns / rope->factor + kept * turns;
}

/* The pair, not a whole number, whose wave makes this many turns within the original context. */
static double pair_with_turns(const rp_rope_config *rope, double turns, int32_t head_size) {
    const double wavelength = rp_math_log(rope->original_context / (2 * M_PI)) - rp_math_log(turns);
    return head_size * wavelength / (2 * rp_math_log(rope->theta));
}

/* YaRN does the same, but its blend is linear in the pair's number. The bounds are transformers'.
 */
static double yarn_turns(const rp_rope_config *rope, double turns, int32_t pair,
                         int32_t head_size) {
    double first = pair_with_turns(rope, rope->fast_turns, head_size);
    double last = pair_with_turns(rope, rope->slow_turns, head_size);
    first = fmax(rope->whole_pairs ? floor(first) : first, 0);
    last = fmin(rope->whole_pairs ? ceil(last) : last, head_size - 1);
    const double slowed = fmin(fmax((pair - first) / (last == first ? 0.001 : last - first), 0), 1);
    return slowed * turns / rope->factor + (1 - slowed) * turns;
}

/* transformers puts YaRN's factor into the sines and cosines. Here rotations keep their length, so
 * that a shift can add any number of them, and the scores take the factor once for each side. */
static float score_scale(const rp_rope_config *rope, int32_t query_scalar) {
    const double factor = rope->type == RP_ROPE_YARN ? rope->attention_factor : 1;
    return (float)(factor * factor) / sqrtf((float)query_scalar);
}

static double rope_turns(const rp_rope_config *rope, int32_t pair, int32_t head_size) {
    const double turns =
        rp_math_exp(-2.0 * pair / head_size * rp_math_log(rope->theta)) / (2 * M_PI);
    switch (rope->type) {
    case RP_ROPE_LINEAR: return turns / rope->factor;
    case RP_ROPE_LLAMA3: return llama3_turns(rope, turns);
    case RP_ROPE_YARN: return yarn_turns(rope, turns, pair, head_size);
    case RP_ROPE_DEFAULT: break;
    }
    return turns;
}

static void fill_attention(const rp_config *config, const rp_rope_config *rope, int32_t window,
                           rp_attention_spec *out) {
    out->window = window;
    out->score_scale = score_scale(rope, config->query_scalar);
    /* The backend refuses a larger head. */
    for (int32_t i = 0; i < config->head_size / 2 && i < RP_MAX_HEAD / 2; i++) {
        out->rope_turns[i] = rope_turns(rope, i, config->head_size);
        if (config->rope_divisors[i] != 0) out->rope_turns[i] /= config->rope_divisors[i];
    }
}

void rp_config_make_spec(rp_config *config) {
    rp_spec *spec = &config->spec;
    *spec = (rp_spec){
        .n_layers = config->n_layers,
        .hidden_size = config->hidden_size,
        .vocabulary_size = config->vocabulary_size,
        .n_heads = config->n_heads,
        .n_kv_heads = config->n_kv_heads,
        .head_size = config->head_size,
        .norm_epsilon = config->norm_epsilon,
        .embedding_scale =
            config->family->scales_embeddings ? sqrtf((float)config->hidden_size) : 1,
        .gate = config->family->has_gelu ? RP_GATE_GELU : RP_GATE_SILU,
        .norms_heads = config->family->norms_heads,
        .norms_outputs = config->family->norms_outputs,
        .heads_bias = config->heads_bias,
        .output_bias = config->output_bias,
        .ffn_bias = config->feed_forward_bias,
        .n_attention_kinds = config->window > 0 ? 2 : 1,
    };
    for (int32_t i = 0; i < config->n_layers; i++) {
        spec->layers[i].attention = config->window > 0 && config->is_windowed[i];
        spec->layers[i].ffn.size = config->feed_forward_size;
    }
    fill_attention(config, &config->rope, 0, &spec->attention[0]);
    if (config->window == 0) return;
    fill_attention(config, &config->window_rope, config->window, &spec->attention[1]);
}

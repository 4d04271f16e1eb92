#include "arch/attention.h"

#include <math.h>

#include "arch/family.h"

static const rp_key window_key = {"sliding_window", "attention.sliding_window"};

static float usual_divisor(const rp_config *config) {
    return sqrtf((float)config->spec.attention[0].head_size);
}

rp_attention_plan rp_attention_without_rope(rp_config *config) {
    config->rotary_size = config->spec.attention[0].head_size;
    return (rp_attention_plan){.rope.type = RP_ROPE_NONE, .score_divisor = usual_divisor(config)};
}

rp_status rp_attention_read(rp_settings *s, rp_config *config, rp_attention_plan *out) {
    *out = (rp_attention_plan){.rope.theta = config->family->defaults.rope_theta,
                               .score_divisor = usual_divisor(config)};
    RP_TRY(rp_rope_read(s, config, &out->rope));
    out->window_rope = out->rope;
    return RP_OK;
}

/* config.json says "none" with a null, and a GGUF with 0. */
rp_status rp_attention_read_window(rp_settings *s, int32_t usual, rp_attention_plan *plan) {
    plan->window = rp_setting_exists(s, window_key) ? 0 : usual;
    return rp_setting_int(s, window_key, s->gguf ? 0 : 1, RP_MAX_MODEL_CONTEXT, &plan->window);
}

/* transformers puts YaRN's factor into the sines and cosines. Here rotations keep their length, so
 * that a shift can add any number of them, and the scores take the factor once for each side. That
 * cannot be done if RoPE turns only part of a head, which may be an indexer's. */
static rp_attention_spec make_kind(const rp_config *config, const rp_attention_plan *plan,
                                   const rp_rope *rope, const rp_attention_spec *heads) {
    const int32_t rotary_size = rp_rotary_size(config, heads);
    const bool is_yarn = rope->type == RP_ROPE_YARN;
    const bool is_partial = rotary_size < heads->head_size || config->family->has_indexer;
    const bool has_gain = rope->type == RP_ROPE_LONG || (is_yarn && is_partial);
    const double factor = is_yarn && !has_gain ? rope->attention_factor : 1;
    rp_attention_spec kind = {.n_heads = heads->n_heads,
                              .n_kv_heads = heads->n_kv_heads,
                              .head_size = heads->head_size,
                              .score_scale = (float)(factor * factor) / plan->score_divisor,
                              .rope_gain = has_gain ? (float)rope->attention_factor : 0,
                              .query_growth = plan->query_growth,
                              .query_period = plan->query_period,
                              .has_gate = plan->has_gate};
    for (int32_t i = 0; i < rotary_size / 2; i++) {
        kind.rope_turns[i] = rp_rope_turns(rope, i, rotary_size);
    }
    return kind;
}

void rp_attention_describe(const rp_attention_plan *plan, rp_config *config) {
    const rp_attention_spec kind = make_kind(config, plan, &plan->rope, config->spec.attention);
    config->spec.attention[config->spec.n_attention_kinds++] = kind;
}

static rp_status read_layer_types(rp_settings *s, rp_spec *spec) {
    static const char *const types[] = {"full_attention", "sliding_attention", NULL};
    int32_t kinds[RP_MAX_LAYERS];
    for (int32_t i = 0; i < spec->n_layers; i++) kinds[i] = spec->layers[i].attention;
    RP_TRY(rp_setting_choices(s, "layer_types", types, spec->n_layers, kinds));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].attention = kinds[i];
    return RP_OK;
}

static void follow_rule(int32_t first, int32_t period, rp_spec *spec) {
    for (int32_t i = 0; i < spec->n_layers; i++) {
        spec->layers[i].attention = i >= first && (period == 0 || (i + 1) % period != 0);
    }
}

/* A GGUF gives a period, or a flag for each layer. */
static rp_status read_gguf_pattern(rp_settings *s, int32_t period, rp_spec *spec) {
    const rp_key key = RP_GGUF_KEY("attention.sliding_window_pattern");
    const rp_gguf_entry *entry = rp_gguf_find(s->gguf, rp_setting_name(s, key));
    if (!entry || !entry->is_array) {
        RP_TRY(rp_setting_int(s, key, 0, INT32_MAX, &period));
        follow_rule(0, period, spec);
        return RP_OK;
    }
    bool slides[RP_MAX_LAYERS] = {0};
    RP_TRY(rp_setting_flags(s, key, spec->n_layers, slides));
    for (int32_t i = 0; i < spec->n_layers; i++) spec->layers[i].attention = slides[i];
    return RP_OK;
}

rp_status rp_attention_choose_layers(rp_settings *s, const rp_attention_plan *plan, rp_spec *spec) {
    if (s->gguf) return plan->window ? read_gguf_pattern(s, plan->full_period, spec) : RP_OK;
    if (plan->window || plan->full_period) {
        follow_rule(plan->first_windowed, plan->full_period, spec);
    }
    return read_layer_types(s, spec);
}

rp_status rp_attention_describe_chosen(rp_settings *s, const rp_attention_plan *plan,
                                       rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_describe(plan, config);
    int32_t first = 0;
    while (first < spec->n_layers && spec->layers[first].attention == 0) first++;
    if (first == spec->n_layers) return RP_OK;
    if (plan->window == 0) {
        return rp_fail(s->err, RP_INVALID, "layer %d slides, but no 'sliding_window' is in use",
                       first);
    }
    rp_rope rope = plan->window_rope;
    RP_TRY(rp_setting_number(s, RP_GGUF_KEY("rope.freq_base_swa"), 1, 1e30, &rope.theta));
    spec->n_attention_kinds = 2;
    rp_attention_spec heads = spec->attention[0];
    if (plan->window_head_size > 0) {
        heads.n_kv_heads = plan->window_kv_heads;
        heads.head_size = plan->window_head_size;
    }
    spec->attention[1] = make_kind(config, plan, &rope, &heads);
    spec->attention[1].window = plan->window;
    return RP_OK;
}

rp_status rp_attention_describe_windows(rp_settings *s, const rp_attention_plan *plan,
                                        rp_config *config) {
    RP_TRY(rp_attention_choose_layers(s, plan, &config->spec));
    return rp_attention_describe_chosen(s, plan, config);
}

#include "arch/attention.h"

#include <math.h>

#include "arch/family.h"

static const rp_key window_key = {"sliding_window", "attention.sliding_window"};

rp_status rp_attention_read(rp_settings *s, rp_config *config, rp_attention_plan *out) {
    *out = (rp_attention_plan){.rope.theta = config->family->defaults.rope_theta,
                               .score_divisor = sqrtf((float)config->spec.head_size)};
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
 * that a shift can add any number of them, and the scores take the factor once for each side. */
static rp_attention_spec make_kind(const rp_config *config, const rp_attention_plan *plan,
                                   const rp_rope *rope) {
    const double factor = rope->type == RP_ROPE_YARN ? rope->attention_factor : 1;
    rp_attention_spec kind = {.score_scale = (float)(factor * factor) / plan->score_divisor,
                              .query_growth = plan->query_growth,
                              .query_period = plan->query_period};
    if (rope->type == RP_ROPE_LONG) kind.rope_gain = (float)rope->attention_factor;
    for (int32_t i = 0; i < config->rotary_size / 2; i++) {
        kind.rope_turns[i] = rp_rope_turns(rope, i, config->rotary_size);
    }
    return kind;
}

void rp_attention_describe(const rp_attention_plan *plan, rp_config *config) {
    config->spec.n_attention_kinds = 1;
    config->spec.attention[0] = make_kind(config, plan, &plan->rope);
}

static rp_status read_layer_types(const rp_settings *s, rp_spec *spec) {
    const rp_json *types = NULL;
    RP_TRY(rp_json_field(s->json, "layer_types", RP_JSON_ARRAY, &types, s->err));
    if (!types) return RP_OK;
    if (rp_json_count(types) != (size_t)spec->n_layers) {
        return rp_fail(s->err, RP_INVALID, "'layer_types' has %zu entries for %d layers",
                       rp_json_count(types), spec->n_layers);
    }
    for (int32_t i = 0; i < spec->n_layers; i++) {
        const rp_json *type = rp_json_at(types, (size_t)i);
        spec->layers[i].attention = rp_json_equals(type, "sliding_attention");
        if (spec->layers[i].attention || rp_json_equals(type, "full_attention")) continue;
        const char *name = rp_json_string(type, NULL);
        return rp_fail(s->err, RP_UNSUPPORTED,
                       "'layer_types' has '%.40s'; only 'full_attention' and 'sliding_attention' "
                       "are supported",
                       name ? name : rp_json_type_name(rp_json_type_of(type)));
    }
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

static rp_status choose_layers(rp_settings *s, const rp_attention_plan *plan, rp_spec *spec) {
    if (s->gguf) return plan->window ? read_gguf_pattern(s, plan->full_period, spec) : RP_OK;
    if (plan->window || plan->full_period) {
        follow_rule(plan->first_windowed, plan->full_period, spec);
    }
    return read_layer_types(s, spec);
}

rp_status rp_attention_describe_windows(rp_settings *s, const rp_attention_plan *plan,
                                        rp_config *config) {
    rp_spec *spec = &config->spec;
    rp_attention_describe(plan, config);
    RP_TRY(choose_layers(s, plan, spec));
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
    spec->attention[1] = make_kind(config, plan, &rope);
    spec->attention[1].window = plan->window;
    return RP_OK;
}

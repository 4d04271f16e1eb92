/* Which layers attend through a sliding window, and how wide it is. */
#include "arch/config_parts.h"

enum { DEFAULT_WINDOW = 4096, DEFAULT_FULL_LAYERS = 28, DEFAULT_PATTERN = 6 };

static rp_status read_layer_types(const rp_json *types, rp_config *out, rp_error *err) {
    if (rp_json_count(types) != (size_t)out->n_layers) {
        return rp_fail(err, RP_INVALID, "'layer_types' has %zu entries for %d layers",
                       rp_json_count(types), out->n_layers);
    }
    for (int32_t i = 0; i < out->n_layers; i++) {
        const rp_json *type = rp_json_at(types, (size_t)i);
        out->is_windowed[i] = rp_json_equals(type, "sliding_attention");
        if (out->is_windowed[i] || rp_json_equals(type, "full_attention")) continue;
        const char *name = rp_json_string(type, NULL);
        return rp_fail(err, RP_UNSUPPORTED,
                       "'layer_types' has '%.40s'; only 'full_attention' and 'sliding_attention' "
                       "are supported",
                       name ? name : rp_json_type_name(rp_json_type_of(type)));
    }
    return RP_OK;
}

static rp_status follow_rule(const rp_json *model, rp_config *out, rp_error *err) {
    int32_t first = 0, pattern = INT32_MAX;
    if (out->family->windows == RP_WINDOWS_LATE) {
        first = DEFAULT_FULL_LAYERS;
        RP_TRY(rp_json_field_int(model, "max_window_layers", 0, INT32_MAX, &first, err));
    } else if (out->family->windows == RP_WINDOWS_PATTERN) {
        pattern = DEFAULT_PATTERN;
        RP_TRY(rp_json_field_int(model, "sliding_window_pattern", 1, INT32_MAX, &pattern, err));
    }
    for (int32_t i = 0; i < out->n_layers; i++) {
        out->is_windowed[i] = i >= first && (i + 1) % pattern != 0;
    }
    return RP_OK;
}

rp_status rp_config_read_windows(const rp_json *model, rp_config *out, rp_error *err) {
    const rp_window_rule rule = out->family->windows;
    if (rule == RP_WINDOWS_NEVER) return RP_OK;
    bool wanted = rule != RP_WINDOWS_LATE;
    if (!wanted) RP_TRY(rp_json_field_bool(model, "use_sliding_window", &wanted, err));
    int32_t window = wanted && !rp_json_has(model, "sliding_window") ? DEFAULT_WINDOW : 0;
    if (wanted) {
        RP_TRY(rp_json_field_int(model, "sliding_window", 1, RP_MAX_MODEL_CONTEXT, &window, err));
    }
    const rp_json *types = NULL;
    RP_TRY(rp_json_field(model, "layer_types", RP_JSON_ARRAY, &types, err));
    if (!types && window == 0 && rule != RP_WINDOWS_PATTERN) return RP_OK;
    if (out->n_layers > RP_MAX_TYPED_LAYERS) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a model with sliding windows can have at most %d layers, not %d",
                       RP_MAX_TYPED_LAYERS, out->n_layers);
    }
    RP_TRY(types ? read_layer_types(types, out, err) : follow_rule(model, out, err));
    for (int32_t i = 0; i < out->n_layers; i++) {
        if (!out->is_windowed[i]) continue;
        if (window == 0) {
            return rp_fail(err, RP_INVALID, "layer %d slides, but no 'sliding_window' is in use",
                           i);
        }
        out->window = window;
    }
    return RP_OK;
}

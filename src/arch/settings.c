#include "arch/settings.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

/* Each has the value at which it changes nothing. */
static const struct {
    const char *key;
    double neutral;
} weighty_keys[] = {
    {"expert_count", 0},
    {"nextn_predict_layers", 0},
    {"pooling_type", 0},
    {"attn_logit_softcapping", 0},
    {"final_logit_softcapping", 0},
    {"logit_scale", 1},
    {"embedding_scale", 1},
    {"residual_scale", 1},
    {"attention.causal", 1},
    {"attention.scale", 0},
    {"attention.sliding_window", 0},
    {"attention.temperature_scale", 0},
    {"attention.max_alibi_bias", 0},
    {"attention.clamp_kqv", 0},
    {"attention.rope_pattern", 1},
    {"rope.dimension_sections", 0},
    {"rope.scaling.alpha", 0},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_ext_factor", 1},
    {"rope.scaling.yarn_log_multiplier", 0},
};

_Static_assert(RP_COUNT(weighty_keys) <= 32, "each has a bit in `claimed`");

const char *rp_setting_name(rp_settings *s, rp_key key) {
    if (!s->gguf) return key.json;
    if (!key.gguf) return NULL;
    for (size_t i = 0; i < RP_COUNT(weighty_keys); i++) {
        if (strcmp(key.gguf, weighty_keys[i].key) == 0) s->claimed |= 1U << i;
    }
    snprintf(s->key, sizeof s->key, "%s.%s", s->prefix, key.gguf);
    return s->key;
}

bool rp_setting_exists(rp_settings *s, rp_key key) {
    const char *name = rp_setting_name(s, key);
    return name && (s->gguf ? rp_gguf_find(s->gguf, name) != NULL : rp_json_has(s->json, name));
}

rp_status rp_setting_require(rp_settings *s, rp_key key) {
    const char *name = rp_setting_name(s, key);
    if (!name || (s->gguf ? rp_setting_exists(s, key) : rp_json_get(s->json, name) != NULL)) {
        return RP_OK;
    }
    return rp_fail(s->err, RP_INVALID, "'%s' is missing", name);
}

rp_status rp_setting_bool(rp_settings *s, rp_key key, bool *out) {
    const char *name = rp_setting_name(s, key);
    if (!name) return RP_OK;
    return s->gguf ? rp_gguf_field_bool(s->gguf, name, out, s->err)
                   : rp_json_field_bool(s->json, name, out, s->err);
}

rp_status rp_setting_int(rp_settings *s, rp_key key, int32_t least, int32_t most, int32_t *out) {
    const char *name = rp_setting_name(s, key);
    if (!name) return RP_OK;
    return s->gguf ? rp_gguf_field_int(s->gguf, name, least, most, out, s->err)
                   : rp_json_field_int(s->json, name, least, most, out, s->err);
}

rp_status rp_setting_number(rp_settings *s, rp_key key, double least, double most, double *out) {
    const char *name = rp_setting_name(s, key);
    if (!name) return RP_OK;
    return s->gguf ? rp_gguf_field_number(s->gguf, name, least, most, out, s->err)
                   : rp_json_field_number(s->json, name, least, most, out, s->err);
}

rp_status rp_setting_float(rp_settings *s, rp_key key, double least, double most, float *out) {
    double number = *out;
    RP_TRY(rp_setting_number(s, key, least, most, &number));
    *out = (float)number;
    return RP_OK;
}

static rp_status check_length(rp_settings *s, const char *name, size_t count, int32_t n_layers) {
    if (count == (size_t)n_layers) return RP_OK;
    return rp_fail(s->err, RP_INVALID, "'%s' has %zu entries for %d layers", name, count, n_layers);
}

rp_status rp_setting_for_layers(rp_settings *s, rp_key key, int32_t n_layers, int32_t least,
                                int32_t most, int32_t *out) {
    const char *name = rp_setting_name(s, key);
    const rp_gguf_entry *entry = s->gguf && name ? rp_gguf_find(s->gguf, name) : NULL;
    if (!entry || !entry->is_array) {
        for (int32_t i = 0; i < n_layers; i++) RP_TRY(rp_setting_int(s, key, least, most, &out[i]));
        return RP_OK;
    }
    rp_gguf_array items = {0};
    RP_TRY(rp_gguf_field_ints(s->gguf, name, &items, s->err));
    RP_TRY(check_length(s, name, items.count, n_layers));
    for (size_t i = 0; i < items.count; i++) {
        const int64_t value = rp_gguf_int_at(&items, i);
        if (value < least || value > most) {
            return rp_fail(s->err, RP_INVALID, "'%s' must list integers from %d to %d", name, least,
                           most);
        }
        out[i] = (int32_t)value;
    }
    return RP_OK;
}

static rp_status refuse_choice(rp_settings *s, const char *key, const rp_json *found,
                               const char *const *names) {
    const char *text = rp_json_string(found, NULL);
    rp_buffer known = {0};
    for (size_t i = 0; names[i]; i++) {
        rp_buffer_printf(&known, "%s'%s'", i == 0 ? "" : names[i + 1] ? ", " : " and ", names[i]);
    }
    rp_error_set(s->err, "'%s' has '%.40s'; only %s are supported", key,
                 text ? text : rp_json_type_name(rp_json_type_of(found)), rp_buffer_string(&known));
    rp_buffer_free(&known);
    return RP_UNSUPPORTED;
}

rp_status rp_setting_choices(rp_settings *s, const char *key, const char *const *names,
                             int32_t n_layers, int32_t *out) {
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(s->json, key, RP_JSON_ARRAY, &list, s->err));
    if (!list) return RP_OK;
    RP_TRY(check_length(s, key, rp_json_count(list), n_layers));
    for (int32_t i = 0; i < n_layers; i++) {
        const rp_json *item = rp_json_at(list, (size_t)i);
        out[i] = 0;
        while (names[out[i]] && !rp_json_equals(item, names[out[i]])) out[i]++;
        if (!names[out[i]]) return refuse_choice(s, key, item, names);
    }
    return RP_OK;
}

rp_status rp_setting_layer_numbers(rp_settings *s, const char *key, int32_t n_layers, bool *out) {
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(s->json, key, RP_JSON_ARRAY, &list, s->err));
    if (list) memset(out, 0, (size_t)n_layers * sizeof *out);
    for (size_t i = 0; i < rp_json_count(list); i++) {
        int64_t layer;
        if (rp_json_int(rp_json_at(list, i), &layer) && layer >= 0 && layer < n_layers) {
            out[layer] = true;
        }
    }
    return RP_OK;
}

rp_status rp_setting_flags(rp_settings *s, rp_key key, int32_t n_layers, bool *out) {
    const char *name = rp_setting_name(s, key);
    const rp_json *list = NULL;
    rp_gguf_array items = {0};
    if (!name) return RP_OK;
    RP_TRY(s->gguf ? rp_gguf_field_ints(s->gguf, name, &items, s->err)
                   : rp_json_field(s->json, name, RP_JSON_ARRAY, &list, s->err));
    if (!list && !items.data) return RP_OK;
    const size_t count = list ? rp_json_count(list) : items.count;
    RP_TRY(check_length(s, name, count, n_layers));
    for (size_t i = 0; i < count; i++) {
        const rp_json *item = rp_json_at(list, i);
        int64_t flag = list ? rp_json_is_true(item) : rp_gguf_int_at(&items, i);
        if (list && rp_json_type_of(item) != RP_JSON_BOOL && !rp_json_int(item, &flag)) {
            return rp_fail(s->err, RP_INVALID, "'%s' must list zeros and ones", name);
        }
        out[i] = flag != 0;
    }
    return RP_OK;
}

static bool gguf_agrees(const rp_gguf_entry *entry, double wanted) {
    if (!entry) return true;
    bool same = entry->items.type != RP_GGUF_STRING && entry->items.type != RP_GGUF_ARRAY;
    for (size_t i = 0; same && i < entry->items.count; i++) {
        same = rp_gguf_number_at(&entry->items, i) == wanted;
    }
    return same;
}

static bool json_agrees(const rp_json *value, double wanted) {
    double number = rp_json_is_true(value);
    if (!value) return true;
    return (rp_json_type_of(value) == RP_JSON_BOOL || rp_json_number(value, &number)) &&
           number == wanted;
}

rp_status rp_setting_expect(rp_settings *s, rp_key key, double wanted) {
    const char *name = rp_setting_name(s, key);
    if (!name || (s->gguf ? gguf_agrees(rp_gguf_find(s->gguf, name), wanted)
                          : json_agrees(rp_json_get(s->json, name), wanted))) {
        return RP_OK;
    }
    return rp_fail(s->err, RP_UNSUPPORTED, "'%s' is not supported, unless it is %g", name, wanted);
}

rp_status rp_setting_expect_name(rp_settings *s, const char *key, const char *wanted) {
    char name[32];
    RP_TRY(rp_read_name(s->json, key, wanted, name, sizeof name, s->err));
    if (strcmp(name, wanted) == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "'%s' is '%s'; only '%s' is supported", key, name,
                   wanted);
}

rp_status rp_settings_refuse_unclaimed(rp_settings *s) {
    for (size_t i = 0; i < RP_COUNT(weighty_keys); i++) {
        if (s->claimed >> i & 1) continue;
        RP_TRY(rp_setting_expect(s, RP_GGUF_KEY(weighty_keys[i].key), weighty_keys[i].neutral));
    }
    return RP_OK;
}

rp_status rp_read_name(const rp_json *object, const char *key, const char *name, char *out,
                       size_t capacity, rp_error *err) {
    size_t size = name ? strlen(name) : 0;
    RP_TRY(rp_json_field_string(object, key, &name, &size, err));
    if (!name) return rp_fail(err, RP_INVALID, "'%s' is missing", key);
    if (size == 0 || size >= capacity || strlen(name) != size) {
        return rp_fail(err, RP_INVALID, "'%s' must be a name of 1 to %zu bytes", key, capacity - 1);
    }
    memcpy(out, name, size + 1);
    return RP_OK;
}

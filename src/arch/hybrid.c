#include "arch/hybrid.h"

#include <float.h>

#include "arch/family.h"

rp_status rp_hybrid_choose_layers(rp_settings *s, const bool *attends, const char *own_name,
                                  rp_config *config) {
    enum { ATTENDS, ALSO_ATTENDS, RECURS };
    rp_spec *spec = &config->spec;
    const char *const also = config->family->has_indexer ? "indexed_attention" : "attention";
    const char *const names[] = {"full_attention", also, "linear_attention", own_name, NULL};
    int32_t types[RP_MAX_LAYERS];
    for (int32_t i = 0; i < spec->n_layers; i++) types[i] = attends[i] ? ATTENDS : RECURS;
    RP_TRY(rp_setting_choices(s, "layer_types", names, spec->n_layers, types));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        if (types[i] > ALSO_ATTENDS) spec->layers[i].mixer = config->family->recurrence;
    }
    return RP_OK;
}

/* The kernels work on whole strips. */
static rp_status check_strips(rp_settings *s, rp_key key, int32_t size) {
    if (size > 0 && size % RP_STRIP == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED,
                   "'%s' gives the recurrent layers a size of %d; only multiples of %d are "
                   "supported",
                   rp_setting_name(s, key), size, RP_STRIP);
}

/* A GGUF gives the width of all heads. */
static rp_status read_value_size(rp_settings *s, const char *json_key, int32_t width,
                                 rp_recurrence_spec *r) {
    const rp_key key = {json_key, "ssm.inner_size"};
    if (s->gguf) RP_TRY(rp_read_size(s, key, &width));
    if (s->gguf || r->value_size == 0) {
        if (width % r->n_heads != 0) {
            return rp_fail(s->err, RP_INVALID,
                           "the recurrent layers' %d values cannot be shared among %d heads", width,
                           r->n_heads);
        }
        r->value_size = width / r->n_heads;
    } else {
        RP_TRY(rp_setting_int(s, key, 1, RP_MAX_MODEL_SIZE / RP_MAX_HEADS, &r->value_size));
    }
    return check_strips(s, key, r->value_size);
}

rp_status rp_hybrid_describe_scan(rp_settings *s, const rp_recurrence_keys *keys,
                                  rp_recurrence_spec usual, int32_t width, rp_config *config) {
    if (!rp_spec_is_recurrent(&config->spec)) return RP_OK;
    const rp_key heads = {keys->n_heads, "ssm.time_step_rank"};
    const rp_key key_heads = {keys->n_key_heads, "ssm.group_count"};
    const rp_key key_size = {keys->key_size, "ssm.state_size"};
    rp_recurrence_spec *r = &config->spec.recurrence;
    *r = usual;
    r->norm_epsilon = config->spec.norm_epsilon;
    RP_TRY(rp_read_stated(s, RP_KEY(keys->n_taps, "ssm.conv_kernel"), 2, RP_MAX_TAPS, &r->n_taps));
    RP_TRY(rp_read_stated(s, heads, 1, RP_MAX_HEADS, &r->n_heads));
    RP_TRY(rp_read_stated(s, key_heads, 1, RP_MAX_HEADS, &r->n_key_heads));
    RP_TRY(rp_read_stated(s, key_size, 1, RP_MAX_SCAN_KEYS, &r->key_size));
    RP_TRY(check_strips(s, key_size, r->key_size));
    RP_TRY(rp_setting_expect(s, RP_GGUF_KEY("ssm.norm_epsilon"), r->norm_epsilon));
    if (r->n_heads % r->n_key_heads != 0) {
        return rp_fail(s->err, RP_INVALID, "'%s' (%d) must divide the recurrent layers' %d heads",
                       rp_setting_name(s, key_heads), r->n_key_heads, r->n_heads);
    }
    return read_value_size(s, keys->value_size, width, r);
}

rp_status rp_hybrid_describe_short_convolution(rp_settings *s, rp_key taps_key, int32_t usual_taps,
                                               rp_config *config) {
    rp_spec *spec = &config->spec;
    if (!rp_spec_is_recurrent(spec)) return RP_OK;
    spec->recurrence =
        (rp_recurrence_spec){.n_taps = usual_taps, .n_heads = 1, .value_size = spec->hidden_size};
    RP_TRY(rp_read_stated(s, taps_key, 2, RP_MAX_TAPS, &spec->recurrence.n_taps));
    return check_strips(s, RP_KEY("hidden_size", "embedding_length"), spec->hidden_size);
}

rp_status rp_hybrid_expect_free_step(rp_settings *s, const char *key) {
    const rp_json *bounds = NULL;
    RP_TRY(rp_json_field(s->json, key, RP_JSON_ARRAY, &bounds, s->err));
    if (!bounds) return RP_OK;
    /* transformers 4 writes Infinity, transformers 5 an object that stands for it, and some
     * publishers a number that no float exceeds. */
    const rp_json *upper = rp_json_at(bounds, 1);
    const bool is_unbounded = rp_json_double(upper) >= FLT_MAX ||
                              rp_json_equals(rp_json_get(upper, "__float__"), "Infinity");
    if (is_unbounded && rp_json_double(rp_json_at(bounds, 0)) == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "'%s' is not supported, unless it is [0, Infinity]",
                   key);
}

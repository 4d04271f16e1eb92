#include "model/recurrent_weights.h"

/* Where a mixer's rows are stored. */
typedef struct {
    rp_linear_recipe input, decays;        /* the second has no parts in a short convolution */
    rp_role_rows channels[RP_MAX_SOURCES]; /* of the convolution */
} mixer_rows;

/* The order of something that has `size` places for each value head. A GGUF of DeltaNet has first
 * one value head of each key head, then another, and so on; but not one of Qwen3-Next, which is
 * known by its interleaved tensor, whatever the file calls its architecture. */
static rp_order value_order(const rp_role_binder *b, int32_t size) {
    const rp_recurrence_spec *r = &b->config->spec.recurrence;
    if (!b->config->is_gguf || b->config->family->recurrence != RP_MIXER_DELTA_NET ||
        rp_role_exists(b, RP_ROLE_INTERLEAVED_BETA_ALPHA)) {
        return (rp_order){0};
    }
    return (rp_order){.run = size,
                      .n_inner = r->n_heads / r->n_key_heads,
                      .inner_step = r->n_key_heads * size,
                      .outer_step = size};
}

/* Splits a tensor that has all parts of one key head, and then all of the next. A part has
 * sizes[i] rows for each key head; a zero follows the last. */
static void split_by_key_head(rp_tensor_role role, int32_t n_key_heads, const int32_t *sizes,
                              rp_role_rows *parts) {
    int32_t stride = 0;
    for (int i = 0; sizes[i]; i++) stride += sizes[i];
    for (int32_t i = 0, first = 0; sizes[i]; first += sizes[i++]) {
        parts[i] = (rp_role_rows){role, n_key_heads * stride, first, n_key_heads * sizes[i],
                                  rp_interleaved(sizes[i], stride)};
    }
}

static void find_delta_net(const rp_role_binder *b, mixer_rows *out) {
    const rp_recurrence_spec *r = &b->config->spec.recurrence;
    const int32_t keys = r->n_key_heads * r->key_size, values = r->n_heads * r->value_size;
    const int32_t n_channels = 2 * keys + values, group = r->n_heads / r->n_key_heads;
    const rp_order by_value = value_order(b, r->value_size);
    const rp_order by_head = value_order(b, 1);
    out->channels[0] = (rp_role_rows){RP_ROLE_CONVOLUTION, n_channels, 0, 2 * keys, {0}};
    out->channels[1] = (rp_role_rows){RP_ROLE_CONVOLUTION, n_channels, 2 * keys, values, by_value};

    rp_role_rows *parts = out->input.parts;
    if (rp_role_exists(b, RP_ROLE_INTERLEAVED_DELTA_QKV_GATE)) {
        const int32_t own_values = group * r->value_size;
        split_by_key_head(RP_ROLE_INTERLEAVED_DELTA_QKV_GATE, r->n_key_heads,
                          (int32_t[]){r->key_size, r->key_size, own_values, own_values, 0}, parts);
    } else {
        out->input.fused = RP_ROLE_FUSED_DELTA_QKV_GATE;
        parts[0] = (rp_role_rows){RP_ROLE_DELTA_QKV, n_channels, 0, 2 * keys, {0}};
        parts[1] = (rp_role_rows){RP_ROLE_DELTA_QKV, n_channels, 2 * keys, values, by_value};
        parts[2] = (rp_role_rows){RP_ROLE_DELTA_GATE, values, 0, values, by_value};
    }

    rp_role_rows beta_alpha[] = {{RP_ROLE_BETA, r->n_heads, 0, r->n_heads, by_head},
                                 {RP_ROLE_ALPHA, r->n_heads, 0, r->n_heads, by_head}};
    if (rp_role_exists(b, RP_ROLE_INTERLEAVED_BETA_ALPHA)) {
        split_by_key_head(RP_ROLE_INTERLEAVED_BETA_ALPHA, r->n_key_heads,
                          (int32_t[]){group, group, 0}, beta_alpha);
    } else {
        out->decays.fused = RP_ROLE_FUSED_BETA_ALPHA;
    }
    out->decays.parts[0] = beta_alpha[1];
    out->decays.parts[1] = beta_alpha[0];
}

/* Stored are z, the channels x, B and C, and then dt. */
static void find_mamba(const rp_recurrence_spec *r, mixer_rows *out) {
    const int32_t keys = r->n_key_heads * r->key_size, values = r->n_heads * r->value_size;
    const int32_t n_channels = values + 2 * keys, total = values + n_channels + r->n_heads;
    const int32_t firsts[] = {values + keys, values, 0}, counts[] = {keys, keys, values};
    const rp_tensor_role input = RP_ROLE_RECURRENT_INPUT;
    for (size_t i = 0; i < RP_COUNT(firsts); i++) {
        out->channels[i] =
            (rp_role_rows){RP_ROLE_CONVOLUTION, n_channels, firsts[i], counts[i], {0}};
        out->input.parts[i] = (rp_role_rows){input, total, values + firsts[i], counts[i], {0}};
    }
    out->input.parts[3] = (rp_role_rows){input, total, 0, values, {0}};
    out->decays.parts[0] = (rp_role_rows){input, total, total - r->n_heads, r->n_heads, {0}};
}

static rp_status bind_convolution(rp_role_binder *b, const rp_role_rows *channels,
                                  rp_recurrent_layer *out) {
    const rp_recurrence_spec *r = &b->config->spec.recurrence;
    rp_section taps = {.floats = &out->taps, .is_transposed = true}, bias = {.floats = &out->bias};
    for (; channels->role != RP_ROLE_NONE; channels++) {
        RP_TRY(rp_take_weight_rows(b, channels, RP_SIZES(1, r->n_taps), &taps));
        if (r->has_bias) RP_TRY(rp_take_bias_rows(b, channels, &bias));
    }
    rp_bind_taken_floats(b->to, taps);
    if (r->has_bias) rp_bind_taken_floats(b->to, bias);
    return RP_OK;
}

static rp_status bind_for_heads(rp_role_binder *b, rp_tensor_role role, rp_float_form form,
                                const float **out) {
    rp_role_rows rows = rp_all_rows(role, b->config->spec.recurrence.n_heads);
    rows.order = value_order(b, 1);
    rp_section section = {.floats = out, .form = form};
    RP_TRY(rp_take_weight_rows(b, &rows, RP_SIZES(0), &section));
    rp_bind_taken_floats(b->to, section);
    return RP_OK;
}

/* The family's offset is not added to this norm's gain. */
static rp_status bind_scan(rp_role_binder *b, bool is_mamba, rp_recurrent_layer *out) {
    const rp_recurrence_spec *r = &b->config->spec.recurrence;
    const bool is_gguf = b->config->is_gguf;
    RP_TRY(bind_for_heads(b, RP_ROLE_STEP_BIAS, RP_AS_STORED, &out->step_bias));
    RP_TRY(bind_for_heads(b, RP_ROLE_DECAY_RATE, is_gguf ? RP_DECAY_RATE : RP_LOG_DECAY_RATE,
                          &out->rates));
    rp_sizes gain = RP_SIZES(r->value_size);
    if (is_mamba) {
        RP_TRY(bind_for_heads(b, RP_ROLE_SKIP, RP_AS_STORED, &out->skips));
        const int32_t values = r->n_heads * r->value_size;
        gain = is_gguf ? RP_SIZES(r->n_key_heads, values / r->n_key_heads) : RP_SIZES(values);
    }
    return rp_bind_floats(b->to, rp_role_name(b, RP_ROLE_RECURRENT_NORM).text, gain, 0, &out->gain);
}

rp_status rp_recurrent_bind(rp_role_binder *b, rp_layer_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const rp_recurrence_spec *r = &spec->recurrence;
    const rp_mixer mixer = spec->layers[b->layer].mixer;
    const int32_t hidden = spec->hidden_size;
    mixer_rows rows = {.input.n_inputs = hidden,
                       .decays = {.n_inputs = hidden, .keeps_16_bits = true}};
    if (mixer == RP_MIXER_DELTA_NET) {
        find_delta_net(b, &rows);
    } else if (mixer == RP_MIXER_MAMBA2) {
        find_mamba(r, &rows);
    } else {
        rows.input.parts[0] = rp_all_rows(RP_ROLE_RECURRENT_INPUT, 3 * hidden);
        rows.channels[0] = rp_all_rows(RP_ROLE_CONVOLUTION, hidden);
    }
    RP_TRY(rp_bind_linear(b, &rows.input, &out->input));
    RP_TRY(bind_convolution(b, rows.channels, &out->recurrent));
    if (mixer != RP_MIXER_SHORT_CONVOLUTION) {
        out->decays = (rp_linear){.output = RP_HEADS,
                                  .mode = RP_LINEAR_STORE,
                                  .first_column = out->input.matrix.n_columns};
        RP_TRY(rp_bind_linear(b, &rows.decays, &out->decays));
        RP_TRY(bind_scan(b, mixer == RP_MIXER_MAMBA2, &out->recurrent));
    }
    const rp_linear_recipe output = {.parts = {rp_all_rows(RP_ROLE_RECURRENT_OUTPUT, hidden)},
                                     .n_inputs = r->n_heads * r->value_size,
                                     .inputs = value_order(b, r->value_size)};
    return rp_bind_linear(b, &output, &out->output);
}

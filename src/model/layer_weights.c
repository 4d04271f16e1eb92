#include "model/layer_weights.h"

#include <math.h>

#include "base/alloc.h"
#include "model/formats.h"
#include "model/recurrent_weights.h"

static const rp_layer_spec *layer_of(const rp_role_binder *b) {
    return &b->config->spec.layers[b->layer];
}

static const rp_attention_spec *attention_of(const rp_role_binder *b) {
    return &b->config->spec.attention[layer_of(b)->attention];
}

static rp_head_order head_order(const rp_role_binder *b) {
    const rp_config *config = b->config;
    return (rp_head_order){attention_of(b)->head_size, rp_rotary_size(config, attention_of(b)),
                           config->is_gguf && config->family->gguf_pairs_rows};
}

static rp_status bind_indexer(rp_role_binder *b, rp_layer_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const int32_t size = spec->indexer.head_size;
    const rp_linear_recipe recipe = {
        .parts = {rp_all_rows(RP_ROLE_INDEX_QUERY, spec->indexer.n_heads * size),
                  rp_all_rows(RP_ROLE_INDEX_KEY, size)},
        .fused = RP_ROLE_FUSED_INDEX_QK,
        .n_inputs = spec->hidden_size};
    const rp_head_order plain = {0};
    out->index = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    RP_TRY(rp_bind_linear(b, &recipe, &out->index));
    RP_TRY(rp_bind_gain(b, RP_ROLE_INDEX_QUERY_NORM, size, plain, &out->index_gains.query_gain));
    return rp_bind_gain(b, RP_ROLE_INDEX_KEY_NORM, size, plain, &out->index_gains.key_gain);
}

/* A layer that reads another's KV has only queries. The first releases still held the rest. */
static void keep_only_queries(const rp_role_binder *b, rp_linear_recipe *input) {
    rp_role_rows queries = input->parts[0];
    if (rp_role_exists(b, input->fused)) {
        queries.role = input->fused;
        queries.total += input->parts[1].total + input->parts[2].total;
    }
    *input = (rp_linear_recipe){.parts = {queries},
                                .n_inputs = input->n_inputs,
                                .has_bias = input->has_bias,
                                .heads = input->heads};
    rp_role_leave_aside(b, RP_ROLE_KEY);
    rp_role_leave_aside(b, RP_ROLE_VALUE);
    rp_role_leave_aside(b, RP_ROLE_KEY_NORM);
}

static rp_status bind_vector(rp_role_binder *b, rp_tensor_role role, int32_t count,
                             const float **out) {
    return rp_bind_floats(b->to, rp_role_name(b, role).text, RP_SIZES(count), 0, out);
}

/* A row of heads has the queries, the keys, the values, and then any gates. */
static rp_status bind_attention(rp_role_binder *b, rp_layer_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const rp_attention_spec *a = attention_of(b);
    const int32_t queries = a->n_heads * a->head_size, keys = a->n_kv_heads * a->head_size;
    rp_linear_recipe input = {.parts = {rp_all_rows(RP_ROLE_QUERY, queries),
                                        rp_all_rows(RP_ROLE_KEY, keys),
                                        rp_all_rows(RP_ROLE_VALUE, keys)},
                              .fused = RP_ROLE_FUSED_QKV,
                              .n_inputs = spec->hidden_size,
                              .has_bias = spec->heads_bias,
                              .heads = head_order(b)};
    if (a->has_gate) {
        const rp_order every_other = rp_interleaved(a->head_size, 2 * a->head_size);
        input.parts[0] = (rp_role_rows){RP_ROLE_QUERY, 2 * queries, 0, queries, every_other};
        input.parts[3] = input.parts[0];
        input.parts[3].first = a->head_size;
    }
    if (a->values_from_keys) input.parts[2] = (rp_role_rows){0};
    if (rp_shares_kv(spec, b->layer)) keep_only_queries(b, &input);
    const rp_linear_recipe output = {.parts = {rp_all_rows(RP_ROLE_OUTPUT, spec->hidden_size)},
                                     .n_inputs = queries,
                                     .has_bias = spec->output_bias};
    RP_TRY(rp_bind_linear(b, &input, &out->input));
    if (spec->indexer.n_heads > 0) RP_TRY(bind_indexer(b, out));
    if (spec->has_sinks) RP_TRY(bind_vector(b, RP_ROLE_SINKS, a->n_heads, &out->attention.sinks));
    if (spec->norms_outputs) RP_TRY(rp_bind_norm(b, RP_ROLE_OUTPUT_NORM, &out->output.output_gain));
    return rp_bind_linear(b, &output, &out->output);
}

static rp_status bind_mixer(rp_role_binder *b, rp_layer_weights *out) {
    const rp_mixer mixer = layer_of(b)->mixer;
    if (mixer == RP_MIXER_NONE) return RP_OK;
    out->input = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    out->output = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_ADD};
    RP_TRY(rp_residual_bind(b, RP_ROLE_MIXER_NORM, &out->input.gain, &out->before_mixer));
    return mixer == RP_MIXER_ATTENTION ? bind_attention(b, out) : rp_recurrent_bind(b, out);
}

typedef struct {
    rp_tensor_role fused, gate, up, down;
} ffn_roles;

static const ffn_roles dense_roles = {RP_ROLE_FUSED_GATE_UP, RP_ROLE_GATE, RP_ROLE_UP,
                                      RP_ROLE_DOWN};
static const ffn_roles expert_roles = {RP_ROLE_FUSED_EXPERT_GATE_UP, RP_ROLE_EXPERT_GATE,
                                       RP_ROLE_EXPERT_UP, RP_ROLE_EXPERT_DOWN};
static const ffn_roles shared_roles = {RP_ROLE_FUSED_SHARED_GATE_UP, RP_ROLE_SHARED_GATE,
                                       RP_ROLE_SHARED_UP, RP_ROLE_SHARED_DOWN};

/* A layer's feed-forward network, or one of its experts. */
static rp_status bind_network(rp_role_binder *b, const ffn_roles *roles, int32_t inner,
                              rp_linear *gate_up, rp_linear *down) {
    const rp_spec *spec = &b->config->spec;
    const bool has_bias = roles == &dense_roles ? spec->ffn_bias : spec->experts_bias;
    rp_linear_recipe in = {.parts = {rp_all_rows(roles->up, inner)},
                           .n_inputs = spec->hidden_size,
                           .has_bias = has_bias};
    const rp_linear_recipe out = {.parts = {rp_all_rows(roles->down, spec->hidden_size)},
                                  .n_inputs = inner,
                                  .has_bias = has_bias};
    gate_up->output = RP_INNER;
    gate_up->mode = RP_LINEAR_RELU_SQUARED;
    *down = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_ADD};
    if (layer_of(b)->ffn.kind == RP_FFN_GATED) {
        gate_up->mode = RP_LINEAR_GATE;
        in.fused = roles->fused;
        in.parts[1] = in.parts[0];
        in.parts[0].role = roles->gate;
    }
    RP_TRY(rp_bind_linear(b, &in, gate_up));
    if (spec->norms_outputs && roles == &dense_roles) {
        const bool is_beside = layer_of(b)->ffn.dense_size > 0;
        RP_TRY(rp_bind_norm(b, is_beside ? RP_ROLE_DENSE_DOWN_NORM : RP_ROLE_DOWN_NORM,
                            &down->output_gain));
    }
    return rp_bind_linear(b, &out, down);
}

/* The logit of a shared expert's weight is the router's last column. */
static rp_status bind_router(rp_role_binder *b, const rp_ffn_spec *ffn, rp_layer_weights *out) {
    rp_linear_recipe recipe = {.parts = {rp_all_rows(RP_ROLE_ROUTER, ffn->n_experts)},
                               .n_inputs = b->config->spec.hidden_size,
                               .has_bias = b->config->spec.experts_bias,
                               .keeps_16_bits = true};
    if (ffn->gates_shared) recipe.parts[1] = rp_all_rows(RP_ROLE_SHARED_ROUTER, 1);
    out->router = (rp_linear){.output = RP_INNER, .mode = RP_LINEAR_STORE};
    if (ffn->dense_size > 0) {
        RP_TRY(rp_bind_norm(b, RP_ROLE_ROUTER_NORM, &out->router.gain));
        rp_binder_scale_last(b->to, 1 / sqrtf((float)recipe.n_inputs));
    } else {
        RP_TRY(rp_residual_bind(b, RP_ROLE_FFN_NORM, &out->router.gain, &out->before_ffn));
    }
    RP_TRY(rp_bind_linear(b, &recipe, &out->router));
    if (!ffn->router.has_bias) return RP_OK;
    return bind_vector(b, RP_ROLE_ROUTER_BIAS, ffn->n_experts, &out->router_bias);
}

static rp_status bind_experts(rp_role_binder *b, const rp_ffn_spec *ffn, rp_layer_weights *out) {
    const int32_t count = ffn->n_experts;
    RP_TRY(bind_router(b, ffn, out));
    out->gate_ups = rp_alloc(2 * ((size_t)count + 1), sizeof *out->gate_ups);
    if (!out->gate_ups) return rp_no_memory(b->to->err);
    out->downs = out->gate_ups + count + 1;
    if (ffn->dense_size > 0) RP_TRY(rp_bind_norm(b, RP_ROLE_EXPERTS_NORM, &out->gate_ups->gain));
    for (b->expert = 0; b->expert < count; b->expert++) {
        rp_linear *gate_up = &out->gate_ups[b->expert], *down = &out->downs[b->expert];
        RP_TRY(bind_network(b, &expert_roles, ffn->size, gate_up, down));
        if (rp_same_layout(&gate_up->matrix, &out->gate_ups->matrix) &&
            rp_same_layout(&down->matrix, &out->downs->matrix)) {
            continue;
        }
        return rp_fail(b->to->err, RP_UNSUPPORTED,
                       "the experts of layer %d are stored in different types; use a checkpoint in "
                       "which they have one",
                       b->layer);
    }
    b->expert = -1;
    if (ffn->shared_size == 0) return RP_OK;
    return bind_network(b, &shared_roles, ffn->shared_size, &out->gate_ups[count],
                        &out->downs[count]);
}

static rp_status bind_dense(rp_role_binder *b, int32_t size, rp_layer_weights *out) {
    RP_TRY(rp_residual_bind(b, RP_ROLE_FFN_NORM, &out->gate_up.gain, &out->before_ffn));
    return bind_network(b, &dense_roles, size, &out->gate_up, &out->down);
}

static rp_status bind_feed_forward(rp_role_binder *b, rp_layer_weights *out) {
    const rp_ffn_spec *ffn = &layer_of(b)->ffn;
    if (ffn->kind == RP_FFN_NONE) return RP_OK;
    if (ffn->n_experts == 0) return bind_dense(b, ffn->size, out);
    RP_TRY(bind_experts(b, ffn, out));
    if (ffn->dense_size == 0) return RP_OK;
    RP_TRY(bind_vector(b, RP_ROLE_EXPERT_SCALES, ffn->n_experts, &out->expert_scales));
    RP_TRY(rp_bind_norm(b, RP_ROLE_EXPERTS_DOWN_NORM, &out->experts_output_gain));
    RP_TRY(rp_bind_norm(b, RP_ROLE_DOWN_NORM, &out->sum_gain));
    return bind_dense(b, ffn->dense_size, out);
}

rp_status rp_layer_bind(rp_role_binder *b, rp_layer_weights *out) {
    RP_TRY(bind_mixer(b, out));
    RP_TRY(bind_feed_forward(b, out));
    const rp_spec *spec = &b->config->spec;
    if (spec->scales_layers) RP_TRY(bind_vector(b, RP_ROLE_LAYER_SCALE, 1, &out->scale));
    if (layer_of(b)->mixer != RP_MIXER_ATTENTION || !spec->norms_heads) return RP_OK;
    const rp_head_order heads = head_order(b);
    RP_TRY(rp_bind_gain(b, RP_ROLE_QUERY_NORM, heads.size, heads, &out->attention.query_gain));
    if (rp_shares_kv(spec, b->layer)) return RP_OK;
    return rp_bind_gain(b, RP_ROLE_KEY_NORM, heads.size, heads, &out->attention.key_gain);
}

#include "model/decoder.h"

_Static_assert((int)RP_MAX_ATTENTION_KINDS <= (int)RP_MAX_SHAPES, "each kind becomes a shape");

typedef struct {
    const rp_spec *spec;
    rp_program *program;
    int32_t last_mixer; /* the last layer that stores anything for later tokens */
    rp_residual residual;
    rp_layer_embedding_program layer_embeddings;
    /* Buffers. Those between a mixer's two products are for each kind of attention, and for the
     * recurrent layers. The feed-forwards' come last. */
    int32_t heads[RP_MAX_ATTENTION_KINDS], attended[RP_MAX_ATTENTION_KINDS];
    int32_t index_heads, index_sums, choices;
    int32_t routed, sum; /* for experts beside a dense network; zeros between the layers */
    int32_t recurrent_in, recurrent_out, first_inner;
} builder;

/* Layers share a buffer only if they have the same size, so that its padding stays zero. */
static int32_t share_buffer(rp_program *p, int32_t other, int32_t width) {
    const bool fits = other > 0 && other < p->n_buffers && p->buffers[other].width == width;
    return fits ? other : rp_program_add_buffer(p, width, 0);
}

static void add_attention_shape(builder *b, int32_t kind) {
    const rp_attention_spec *a = &b->spec->attention[kind];
    const int32_t queries = a->n_heads * a->head_size, keys = a->n_kv_heads * a->head_size;
    const rp_indexer_spec *x = &b->spec->indexer;
    const int32_t values = a->values_from_keys ? queries : queries + keys;
    bool has_rope = false;
    for (int32_t i = 0; i < a->head_size / 2; i++) has_rope |= a->rope_turns[i] != 0;
    const rp_attention_shape shape = {
        .n_heads = a->n_heads,
        .n_kv_heads = a->n_kv_heads,
        .head_size = a->head_size,
        .key_column = queries,
        .value_column = values,
        .norms_values = b->spec->norms_values,
        .gate_column = values + keys,
        .gate_size = a->has_gate ? a->head_size : 0,
        .window = a->window,
        .score_scale = a->score_scale,
        .query_growth = a->query_growth,
        .query_period = a->query_period,
        .rope_turns = has_rope ? a->rope_turns : NULL,
        .rope_gain = a->rope_gain,
        .indexer = {x->n_heads, x->head_size, x->n_turned, x->block_size, x->n_chosen},
    };
    rp_program_add_shape(b->program, &shape);
    const int32_t width = shape.gate_column + a->n_heads * shape.gate_size;
    b->heads[kind] = share_buffer(b->program, b->heads[0], width);
    b->attended[kind] = share_buffer(b->program, b->attended[0], queries);
}

static void add_indexer_buffers(builder *b) {
    const rp_indexer_spec *x = &b->spec->indexer;
    b->index_heads = rp_program_add_buffer(b->program, (x->n_heads + 1) * x->head_size, 0);
    b->index_sums = rp_program_add_buffer(b->program, x->head_size, 0);
    b->choices = rp_program_add_buffer(b->program, x->n_chosen, 0);
}

static void add_recurrence_shape(builder *b, rp_mixer mixer) {
    const rp_recurrence_spec *r = &b->spec->recurrence;
    rp_recurrence_shape *shape = &b->program->recurrence;
    *shape = (rp_recurrence_shape){.kind = RP_SHORT_CONVOLUTION,
                                   .n_taps = r->n_taps,
                                   .n_heads = r->n_heads,
                                   .n_key_heads = r->n_key_heads,
                                   .value_size = r->value_size,
                                   .key_size = r->key_size,
                                   .norm_epsilon = r->norm_epsilon,
                                   .gate = r->gate};
    if (mixer == RP_MIXER_DELTA_NET) {
        shape->kind = RP_DELTA_NET;
        shape->norm_size = r->value_size;
    } else if (mixer == RP_MIXER_MAMBA2) {
        shape->kind = RP_MAMBA2;
        shape->norm_size = r->n_heads / r->n_key_heads * r->value_size;
    }
    b->recurrent_in = rp_program_add_buffer(b->program, rp_recurrence_input_width(shape), 0);
    b->recurrent_out = rp_program_add_buffer(b->program, rp_recurrence_output_width(shape), 0);
}

/* Once the last mixer has stored what later tokens need, only the rows that need logits matter. */
static void keep_outputs(const builder *b, int32_t layer, int32_t also) {
    if (layer != b->last_mixer) return;
    rp_program_add(b->program,
                   (rp_op){.kind = RP_OP_KEEP_OUTPUTS, .in = also, .out = b->residual.streams});
}

/* A block may begin before the chunk does, so its keys are summed by a convolution, which keeps the
 * last few in the recurrent state. */
static void add_index_keys(const builder *b, const rp_linear *projection, rp_attention_op index) {
    const rp_indexer_spec *x = &b->spec->indexer;
    const rp_convolution_op sum = {.column = x->n_heads * x->head_size,
                                   .n_channels = x->head_size,
                                   .n_taps = x->block_size,
                                   .dilation = 1};
    rp_program_add_linear(b->program, b->residual.input, b->index_heads, projection);
    rp_program_add(b->program,
                   (rp_op){RP_OP_CONVOLVE, b->index_heads, b->index_sums, .convolution = sum});
    rp_program_add(b->program, (rp_op){RP_OP_STORE_INDEX, b->index_sums, .attention = index});
}

static void add_attention(const builder *b, int32_t layer, const rp_layer_weights *weights) {
    rp_program *p = b->program;
    const int32_t kind = b->spec->layers[layer].attention;
    const int32_t heads = b->heads[kind], attended = b->attended[kind];
    const rp_attention_op attention = {kind, p->n_kv_layers, weights->attention, b->choices};
    const rp_attention_op index = {kind, p->n_kv_layers, .gains = weights->index_gains};
    const bool is_sparse = b->spec->indexer.n_heads > 0;
    rp_program_add_linear(p, b->residual.input, heads, &weights->input);
    rp_program_add(p, (rp_op){RP_OP_STORE, heads, .attention = attention});
    if (is_sparse) {
        add_index_keys(b, &weights->index, index);
    } else {
        rp_program_add(p, (rp_op){RP_OP_OBSERVE, heads, .attention = attention});
    }
    const bool has_embeddings = b->spec->layer_embeddings.size > 0;
    keep_outputs(b, layer, has_embeddings ? b->layer_embeddings.inputs : b->residual.streams);
    if (is_sparse)
        rp_program_add(p, (rp_op){RP_OP_CHOOSE, b->index_heads, b->choices, .attention = index});
    rp_program_add(p, (rp_op){RP_OP_ATTEND, heads, attended, .attention = attention});
    rp_program_add_linear(p, attended, b->residual.output, &weights->output);
}

/* It reads the KV of the last layer of its kind that stores any, and has only the kept rows. */
static void add_sharing_attention(const builder *b, int32_t layer,
                                  const rp_layer_weights *weights) {
    rp_program *p = b->program;
    const int32_t kind = b->spec->layers[layer].attention;
    const int32_t heads = b->heads[kind], attended = b->attended[kind];
    rp_attention_op attention = {.shape = kind, .gains = weights->attention};
    for (const rp_op *op = p->ops; op < p->ops + p->n_ops; op++) {
        if (op->kind == RP_OP_STORE && op->attention.shape == kind)
            attention.kv_layer = op->attention.kv_layer;
    }
    rp_program_add_linear(p, b->residual.input, heads, &weights->input);
    rp_program_add(p, (rp_op){RP_OP_RETURN_OUTPUTS, .in = heads, .out = heads});
    rp_program_add(p, (rp_op){RP_OP_ATTEND, heads, attended, .attention = attention});
    rp_program_add_linear(p, attended, b->residual.output, &weights->output);
}

static void add_recurrent(const builder *b, int32_t layer, const rp_layer_weights *weights) {
    rp_program *p = b->program;
    rp_program_add_linear(p, b->residual.input, b->recurrent_in, &weights->input);
    if (p->recurrence.kind != RP_SHORT_CONVOLUTION) {
        rp_linear decays = weights->decays;
        decays.gain = weights->input.gain;
        rp_program_add_linear(p, b->residual.input, b->recurrent_in, &decays);
    }
    rp_program_add(p, (rp_op){RP_OP_RECUR, b->recurrent_in, b->recurrent_out,
                              .recurrent = {p->n_state_layers, weights->recurrent}});
    keep_outputs(b, layer, b->recurrent_out);
    rp_program_add_linear(p, b->recurrent_out, b->residual.output, &weights->output);
}

static void add_experts(const builder *b, const rp_ffn_spec *ffn, const rp_layer_weights *weights,
                        int32_t out) {
    rp_routing routing = {.is_sigmoid = ffn->router.is_sigmoid,
                          .normalizes = ffn->router.is_sigmoid,
                          .epsilon = ffn->router.epsilon,
                          .scale = ffn->router.scale,
                          .bias = weights->router_bias,
                          .expert_scales = weights->expert_scales};
    if (ffn->shared_size > 0) {
        routing.shared = ffn->gates_shared ? RP_GATED_SHARED_EXPERT : RP_SHARED_EXPERT;
    }
    const rp_experts experts = {weights->router, weights->gate_ups, weights->downs,
                                ffn->n_experts,  ffn->n_used,       routing};
    rp_program_add(b->program, (rp_op){RP_OP_EXPERTS, b->residual.input, out, .experts = experts});
}

static void add_dense(const builder *b, int32_t size, const rp_layer_weights *weights,
                      int32_t out) {
    rp_program *p = b->program;
    int32_t inner = b->first_inner;
    while (inner < p->n_buffers && p->buffers[inner].width != size) inner++;
    inner = share_buffer(p, inner, size);
    rp_program_add_linear(p, b->residual.input, inner, &weights->gate_up);
    rp_program_add_linear(p, inner, out, &weights->down);
}

static void add_normalized(const builder *b, int32_t in, const float *gain, int32_t out) {
    const rp_rowwise_op norm = {.action = RP_ROWWISE_ADD_NORM,
                                .size = b->spec->hidden_size,
                                .epsilon = b->spec->norm_epsilon,
                                .gain = gain};
    rp_program_add(b->program, (rp_op){RP_OP_ROWWISE, in, out, .rowwise = norm});
}

static void add_feed_forward(const builder *b, const rp_ffn_spec *ffn,
                             const rp_layer_weights *weights) {
    if (ffn->n_experts == 0) {
        add_dense(b, ffn->size, weights, b->residual.output);
    } else if (ffn->dense_size == 0) {
        add_experts(b, ffn, weights, b->residual.output);
    } else {
        add_dense(b, ffn->dense_size, weights, b->sum);
        add_experts(b, ffn, weights, b->routed);
        add_normalized(b, b->routed, weights->experts_output_gain, b->sum);
        add_normalized(b, b->sum, weights->sum_gain, b->residual.output);
    }
}

static void add_in_place(rp_program *p, int32_t buffer, rp_rowwise_action action, float factor) {
    rp_program_add(p,
                   (rp_op){RP_OP_ROWWISE, buffer, buffer, .rowwise = {action, .factor = factor}});
}

static void add_layer(const builder *b, int32_t layer, const rp_layer_weights *weights) {
    const rp_layer_spec *spec = &b->spec->layers[layer];
    if (spec->mixer != RP_MIXER_NONE) {
        rp_residual_open_block(&b->residual, &weights->before_mixer);
        if (rp_shares_kv(b->spec, layer)) {
            add_sharing_attention(b, layer, weights);
        } else {
            (spec->mixer == RP_MIXER_ATTENTION ? add_attention : add_recurrent)(b, layer, weights);
        }
        rp_residual_close_block(&b->residual);
    }
    if (spec->ffn.kind != RP_FFN_NONE) {
        rp_residual_open_block(&b->residual, &weights->before_ffn);
        add_feed_forward(b, &spec->ffn, weights);
        rp_residual_close_block(&b->residual);
    }
    if (b->spec->layer_embeddings.size > 0)
        rp_layer_embeddings_add(&b->layer_embeddings, layer, &b->residual);
    if (weights->scale)
        add_in_place(b->program, b->residual.output, RP_ROWWISE_SCALE, *weights->scale);
}

void rp_decoder_build(const rp_spec *spec, const rp_weights *weights, int32_t logit_rows,
                      rp_decoder *out) {
    rp_program *p = &out->program;
    *p = (rp_program){.norm_epsilon = spec->norm_epsilon, .gate = spec->gate};
    builder b = {.spec = spec, .program = p};
    b.residual = rp_residual_begin(spec, p);
    out->ngrams = rp_ngrams_begin(spec, p);
    if (spec->indexer.n_heads > 0) add_indexer_buffers(&b);
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) add_attention_shape(&b, i);
    for (int32_t layer = 0; layer < spec->n_layers; layer++) {
        const rp_mixer mixer = spec->layers[layer].mixer;
        if (mixer != RP_MIXER_NONE && !rp_shares_kv(spec, layer)) b.last_mixer = layer;
        if (rp_mixer_is_recurrent(mixer) && !b.recurrent_in) add_recurrence_shape(&b, mixer);
    }
    if (spec->layers[0].ffn.dense_size > 0) {
        b.routed = rp_program_add_buffer(p, spec->hidden_size, 0);
        b.sum = rp_program_add_buffer(p, spec->hidden_size, 0);
    }

    rp_program_add(p, (rp_op){RP_OP_EMBED, .out = b.residual.output,
                              .embed = {weights->embeddings, spec->embedding_scale}});
    if (spec->layer_embeddings.size > 0)
        b.layer_embeddings = rp_layer_embeddings_begin(&weights->layer_embeddings, &b.residual);
    out->layer_embeddings = b.layer_embeddings;
    b.first_inner = p->n_buffers;
    rp_residual_spread(&b.residual);
    for (int32_t layer = 0; layer < spec->n_layers; layer++) {
        if (spec->ngrams.longest > 0 && layer == spec->ngrams.layer)
            rp_ngrams_add(&out->ngrams, &weights->ngrams, &b.residual);
        add_layer(&b, layer, &weights->layers[layer]);
    }
    rp_residual_end(&b.residual, &weights->before_head);
    out->layers = rp_program_end_stage(p);

    out->logits = rp_program_add_buffer(p, spec->vocabulary_size, logit_rows);
    rp_program_add_linear(p, b.residual.input, out->logits, &weights->head);
    if (spec->logit_cap != 0) add_in_place(p, out->logits, RP_ROWWISE_CAP, spec->logit_cap);
    out->head = rp_program_end_stage(p);
}

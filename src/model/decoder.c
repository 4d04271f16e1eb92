#include "model/decoder.h"

_Static_assert((int)RP_MAX_ATTENTION_KINDS <= (int)RP_MAX_SHAPES, "each kind becomes a shape");

typedef struct {
    const rp_spec *spec;
    rp_program *program;
    int32_t residual, heads, attended; /* buffers */
} builder;

static void add_shape(const builder *b, const rp_attention_spec *attention) {
    const rp_spec *spec = b->spec;
    bool has_rope = false;
    for (int32_t i = 0; i < spec->head_size / 2; i++) has_rope |= attention->rope_turns[i] != 0;
    const rp_attention_shape shape = {
        .n_heads = spec->n_heads,
        .n_kv_heads = spec->n_kv_heads,
        .head_size = spec->head_size,
        .key_column = spec->n_heads * spec->head_size,
        .value_column = (spec->n_heads + spec->n_kv_heads) * spec->head_size,
        .window = attention->window,
        .score_scale = attention->score_scale,
        .query_growth = attention->query_growth,
        .query_period = attention->query_period,
        .rope_turns = has_rope ? attention->rope_turns : NULL,
        .rope_gain = attention->rope_gain,
    };
    rp_program_add_shape(b->program, &shape);
}

static void add_attention(const builder *b, int32_t layer, const rp_layer_weights *weights) {
    rp_program *p = b->program;
    const rp_attention_op attention = {b->spec->layers[layer].attention, layer, weights->attention};
    rp_program_add_linear(p, b->residual, b->heads, &weights->qkv);
    rp_program_add(p, (rp_op){RP_OP_STORE, b->heads, .attention = attention});
    rp_program_add(p, (rp_op){RP_OP_OBSERVE, b->heads, .attention = attention});
    /* Past the last keys and values, only the rows that need logits matter. */
    if (layer == b->spec->n_layers - 1)
        rp_program_add(p, (rp_op){.kind = RP_OP_KEEP_OUTPUTS, .out = b->residual});
    rp_program_add(p, (rp_op){RP_OP_ATTEND, b->heads, b->attended, .attention = attention});
    rp_program_add_linear(p, b->attended, b->residual, &weights->output);
}

/* Layers share a buffer only if they have the same size, so that its padding stays zero. */
static int32_t inner_buffer(const builder *b, int32_t size) {
    for (int32_t i = b->attended + 1; i < b->program->n_buffers; i++) {
        if (b->program->buffers[i].width == size) return i;
    }
    return rp_program_add_buffer(b->program, size, 0);
}

static void add_feed_forward(const builder *b, const rp_ffn_spec *ffn,
                             const rp_layer_weights *weights) {
    if (ffn->n_experts > 0) {
        const rp_experts experts = {weights->router, weights->gate_ups, weights->downs,
                                    ffn->n_experts, .n_used = ffn->n_used};
        rp_program_add(b->program,
                       (rp_op){RP_OP_EXPERTS, b->residual, b->residual, .experts = experts});
        return;
    }
    const int32_t inner = inner_buffer(b, ffn->size);
    rp_program_add_linear(b->program, b->residual, inner, &weights->gate_up);
    rp_program_add_linear(b->program, inner, b->residual, &weights->down);
}

void rp_decoder_build(const rp_spec *spec, const rp_weights *weights, int32_t logit_rows,
                      rp_decoder *out) {
    rp_program *p = &out->program;
    *p = (rp_program){.norm_epsilon = spec->norm_epsilon, .gate = spec->gate};
    builder b = {.spec = spec, .program = p};
    b.residual = rp_program_add_buffer(p, spec->hidden_size, 0);
    b.heads = rp_program_add_buffer(p, (spec->n_heads + 2 * spec->n_kv_heads) * spec->head_size, 0);
    b.attended = rp_program_add_buffer(p, spec->n_heads * spec->head_size, 0);
    for (int32_t i = 0; i < spec->n_attention_kinds; i++) add_shape(&b, &spec->attention[i]);

    rp_program_add(p, (rp_op){RP_OP_EMBED, .out = b.residual,
                              .embed = {weights->embeddings, spec->embedding_scale}});
    for (int32_t layer = 0; layer < spec->n_layers; layer++) {
        add_attention(&b, layer, &weights->layers[layer]);
        add_feed_forward(&b, &spec->layers[layer].ffn, &weights->layers[layer]);
    }
    out->layers = rp_program_end_stage(p);

    out->logits = rp_program_add_buffer(p, spec->vocabulary_size, logit_rows);
    rp_program_add_linear(p, b.residual, out->logits, &weights->head);
    out->head = rp_program_end_stage(p);
}

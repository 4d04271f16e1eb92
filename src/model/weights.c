#include "model/weights.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "model/encoder.h"

typedef enum { RP_QKV, RP_OUTPUT, RP_GATE_UP, RP_DOWN, RP_LAYER_LINEARS } rp_layer_linear;
typedef enum { HIDDEN, QUERIES, KEYS, INNER } width;

/* What Hugging Face and GGUF call a part of a layer. */
typedef struct {
    const char *usual, *gguf;
} part_name;

typedef struct {
    rp_activation input, output;
    rp_linear_mode mode;
    width n_inputs;
    struct {
        part_name name;
        width n_columns;
    } sources[RP_MAX_SOURCES];
} linear_recipe;

static const linear_recipe layer_recipes[RP_LAYER_LINEARS] = {
    [RP_QKV] = {RP_RESIDUAL,
                RP_HEADS,
                RP_LINEAR_STORE,
                HIDDEN,
                {{{"self_attn.q_proj", "attn_q"}, QUERIES},
                 {{"self_attn.k_proj", "attn_k"}, KEYS},
                 {{"self_attn.v_proj", "attn_v"}, KEYS}}},
    [RP_OUTPUT] = {RP_ATTENDED,
                   RP_RESIDUAL,
                   RP_LINEAR_ADD,
                   QUERIES,
                   {{{"self_attn.o_proj", "attn_output"}, HIDDEN}}},
    [RP_GATE_UP] = {RP_RESIDUAL,
                    RP_INNER,
                    RP_LINEAR_GATE,
                    HIDDEN,
                    {{{"mlp.gate_proj", "ffn_gate"}, INNER}, {{"mlp.up_proj", "ffn_up"}, INNER}}},
    [RP_DOWN] =
        {RP_INNER, RP_RESIDUAL, RP_LINEAR_ADD, INNER, {{{"mlp.down_proj", "ffn_down"}, HIDDEN}}},
};

/* The norm of each linear layer: on its input, or on its output if that joins the residual. The
 * second row is for a family that norms outputs. */
static const part_name norm_names[2][RP_LAYER_LINEARS] = {
    {[RP_QKV] = {"input_layernorm", "attn_norm"},
     [RP_GATE_UP] = {"post_attention_layernorm", "ffn_norm"}},
    {{"input_layernorm", "attn_norm"},
     {"post_attention_layernorm", "post_attention_norm"},
     {"pre_feedforward_layernorm", "ffn_norm"},
     {"post_feedforward_layernorm", "post_ffw_norm"}},
};

static const part_name query_norm = {"self_attn.q_norm", "attn_q_norm"};
static const part_name key_norm = {"self_attn.k_norm", "attn_k_norm"};

/* What the names of the layers' tensors start with, and the names of the others. */
typedef struct {
    const char *layers, *embeddings, *norm, *head;
} naming;

#define NAMING(body, head)                                                                         \
    { body "layers", body "embed_tokens.weight", body "norm.weight", head }

static const naming namings[] = {NAMING("model.", "lm_head.weight"),
                                 NAMING("language_model.model.", "language_model.lm_head.weight"),
                                 NAMING("model.language_model.", "lm_head.weight"),
                                 NAMING("model.text_model.", "lm_head.weight")};
static const naming gguf_naming = {"blk", RP_GGUF_EMBEDDINGS_TENSOR, "output_norm.weight",
                                   "output.weight"};

typedef struct {
    char text[128];
} tensor_name;

typedef struct {
    const rp_config *config;
    rp_binder *to;
    int32_t widths[INNER + 1];
    const naming *names;
} binder;

static rp_status bind_gain(binder *b, const char *name, int32_t size, const float **gain) {
    return rp_bind_floats(b->to, name, RP_SIZES(size), b->config->gain_offset, gain);
}

static tensor_name in_layer(const binder *b, int32_t layer, part_name part, const char *kind) {
    tensor_name out;
    snprintf(out.text, sizeof out.text, "%s.%d.%s.%s", b->names->layers, layer,
             b->config->is_gguf ? part.gguf : part.usual, kind);
    return out;
}

static bool has_bias(const rp_config *config, rp_layer_linear which) {
    if (which == RP_QKV) return config->heads_bias;
    return which == RP_OUTPUT ? config->output_bias : config->feed_forward_bias;
}

static rp_status bind_linear(binder *b, int32_t layer, rp_layer_linear which, rp_linear *linear) {
    const linear_recipe *recipe = &layer_recipes[which];
    const part_name norm = norm_names[b->config->family->norms_outputs][which];
    *linear = (rp_linear){.input = recipe->input, .output = recipe->output, .mode = recipe->mode};
    const int32_t paired = which == RP_QKV && b->config->pairs_rows ? b->config->head_size : 0;
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = linear, .paired_head = paired};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear, .paired_head = paired};
    if (norm.usual) {
        RP_TRY(bind_gain(b, in_layer(b, layer, norm, "weight").text, b->widths[HIDDEN],
                         recipe->mode == RP_LINEAR_ADD ? &linear->output_gain : &linear->gain));
    }
    for (int i = 0; i == 0 || (i < RP_MAX_SOURCES && recipe->sources[i].name.usual); i++) {
        const part_name part = recipe->sources[i].name;
        const int32_t rows = b->widths[recipe->sources[i].n_columns];
        RP_TRY(rp_binder_take(b->to, in_layer(b, layer, part, "weight").text,
                              RP_SIZES(rows, b->widths[recipe->n_inputs]), &matrix));
        if (has_bias(b->config, which)) {
            RP_TRY(rp_binder_take(b->to, in_layer(b, layer, part, "bias").text, RP_SIZES(rows),
                                  &bias));
        }
    }
    rp_bind_matrix(b->to, bias, matrix, false);
    return RP_OK;
}

static rp_status bind_attention(binder *b, int32_t layer, rp_attention_layer *out) {
    const rp_config *config = b->config;
    const bool is_windowed = config->window > 0 && config->is_windowed[layer];
    *out = (rp_attention_layer){.index = layer, .kind = is_windowed ? RP_WINDOWED : RP_FULL};
    if (!config->family->norms_heads) return RP_OK;
    RP_TRY(bind_gain(b, in_layer(b, layer, query_norm, "weight").text, config->head_size,
                     &out->query_gain));
    return bind_gain(b, in_layer(b, layer, key_norm, "weight").text, config->head_size,
                     &out->key_gain);
}

/* Tied weights may be stored under either name, or both. Each use prefers its own. */
static const char *stored_name(const binder *b, const char *own, const char *other) {
    const bool borrow = b->config->tied_embeddings && !rp_checkpoint_find(b->to->checkpoint, own) &&
                        rp_checkpoint_find(b->to->checkpoint, other);
    return borrow ? other : own;
}

static const naming *find_naming(const binder *b) {
    if (b->config->is_gguf) return &gguf_naming;
    for (size_t i = 1; b->config->is_wrapped && i < RP_COUNT(namings); i++) {
        if (rp_checkpoint_find(b->to->checkpoint, namings[i].norm)) return &namings[i];
    }
    return namings;
}

static rp_status bind_all(binder *b, rp_weights *weights) {
    const rp_config *config = b->config;
    const int32_t hidden = config->hidden_size, vocabulary = config->vocabulary_size;
    const naming *names = b->names = find_naming(b);
    RP_TRY(rp_bind_table(b->to, stored_name(b, names->embeddings, names->head), vocabulary, hidden,
                         &weights->embeddings));

    for (int32_t layer = 0; layer < config->n_layers; layer++) {
        rp_layer_weights *out = &weights->layers[layer];
        RP_TRY(bind_linear(b, layer, RP_QKV, &out->qkv));
        RP_TRY(bind_linear(b, layer, RP_OUTPUT, &out->output));
        RP_TRY(bind_linear(b, layer, RP_GATE_UP, &out->gate_up));
        RP_TRY(bind_linear(b, layer, RP_DOWN, &out->down));
        RP_TRY(bind_attention(b, layer, &out->attention));
    }

    rp_linear *linear = &weights->head;
    *linear = (rp_linear){.input = RP_RESIDUAL, .output = RP_LOGITS, .mode = RP_LINEAR_STORE};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    RP_TRY(bind_gain(b, names->norm, hidden, &linear->gain));
    RP_TRY(rp_binder_take(b->to, stored_name(b, names->head, names->embeddings),
                          RP_SIZES(vocabulary, hidden), &matrix));
    rp_bind_matrix(b->to, (rp_section){0}, matrix, false);
    return RP_OK;
}

/* What some checkpoints store of RoPE's frequencies is in the configuration already. */
static bool is_spare(const void *context, const char *name) {
    const rp_config *config = context;
    if (strstr(name, ".rotary_emb.inv_freq")) return true;
    if (config->is_gguf && strcmp(name, RP_ROPE_DIVISORS_TENSOR) == 0) return true;
    if (!config->is_wrapped) return false;
    if (config->is_gguf) return strncmp(name, "v.", 2) == 0 || strncmp(name, "mm.", 3) == 0;
    return rp_is_encoder_tensor(name);
}

static rp_weight_format format_in_use(const binder *b, const rp_weights *weights) {
    const rp_weight_format wanted = b->to->wanted;
    if (wanted != RP_WEIGHTS_AUTO) return wanted;
    const int32_t count = b->config->n_layers * RP_LAYER_LINEARS;
    int32_t n_int4 = 0;
    for (size_t i = 0; i < b->to->binding->n_sections; i++) {
        const rp_section *section = &b->to->binding->sections[i];
        if (section->kind != RP_SECTION_MATRIX || section->linear == &weights->head) continue;
        n_int4 += section->linear->matrix.format == RP_MATRIX_INT4;
    }
    return n_int4 == 0 ? RP_WEIGHTS_INT8 : n_int4 == count ? RP_WEIGHTS_INT4 : RP_WEIGHTS_AUTO;
}

rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err) {
    *weights = (rp_weights){.layers = rp_alloc((size_t)config->n_layers, sizeof *weights->layers)};
    rp_binder to;
    binder b = {config,
                &to,
                {[HIDDEN] = config->hidden_size,
                 [QUERIES] = config->n_heads * config->head_size,
                 [KEYS] = config->n_kv_heads * config->head_size,
                 [INNER] = config->feed_forward_size},
                namings};
    RP_TRY(rp_binder_begin(&to, checkpoint, wanted, binding, err));
    if (config->is_gguf) to.described_by = "the metadata";
    if (!weights->layers) return rp_no_memory(err);
    RP_TRY(bind_all(&b, weights));
    RP_TRY(rp_binder_check_rest(&to, config->family->model_type, is_spare, config));
    binding->format = format_in_use(&b, weights);
    return RP_OK;
}

void rp_weights_free(rp_weights *weights) {
    rp_free(weights->layers);
    *weights = (rp_weights){0};
}

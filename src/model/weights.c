#include "model/weights.h"

#include <stdio.h>
#include <string.h>

#include "arch/family.h"
#include "base/alloc.h"
#include "model/encoder.h"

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
    const naming *names;
    int32_t layer, expert; /* the one being bound; the expert is -1 outside experts */
} binder;

/* Which tensors make a linear layer. */
typedef struct {
    rp_role fused; /* one tensor that may stand for all the parts, or RP_ROLE_NONE */
    struct {
        rp_role role;
        int32_t n_rows;
    } parts[RP_MAX_SOURCES];
    int32_t n_inputs;
    bool has_bias;
    rp_head_order heads;
} linear_recipe;

static const char *own_name(const binder *b, rp_role role) {
    return rp_tensor_name_in(b->config->family->tensors, role, b->config->is_gguf);
}

/* NULL if this format has no tensor for the role. */
static const char *role_name(const binder *b, rp_role role) {
    const char *own = own_name(b, role);
    return own ? own : rp_tensor_name_in(rp_usual_tensors, role, b->config->is_gguf);
}

static tensor_name in_layer(const binder *b, rp_role role, const char *kind) {
    const char *name = role_name(b, role), *mark = strchr(name, '#');
    tensor_name out;
    if (mark) {
        snprintf(out.text, sizeof out.text, "%s.%d.%.*s%d%s.%s", b->names->layers, b->layer,
                 (int)(mark - name), name, b->expert, mark + 1, kind);
    } else {
        snprintf(out.text, sizeof out.text, "%s.%d.%s.%s", b->names->layers, b->layer, name, kind);
    }
    return out;
}

static rp_status bind_gain(binder *b, rp_role role, int32_t size, const float **gain) {
    return rp_bind_floats(b->to, in_layer(b, role, "weight").text, RP_SIZES(size),
                          b->config->gain_offset, gain);
}

/* Some families always fuse, and llama.cpp's converter does so on request. */
static bool is_fused(const binder *b, rp_role role) {
    if (!role_name(b, role)) return false;
    return own_name(b, role) ||
           rp_checkpoint_find(b->to->checkpoint, in_layer(b, role, "weight").text);
}

/* Takes `count` rows from `first` on, of a matrix that has `total`, or of its bias. */
static rp_status take(binder *b, rp_role role, int32_t n_inputs, int32_t total, int32_t first,
                      int32_t count, rp_section *section) {
    const bool is_bias = section->kind == RP_SECTION_BIAS;
    rp_sizes sizes = RP_SIZES(total, is_bias ? 0 : n_inputs);
    size_t first_row = (size_t)first;
    if (b->expert >= 0 && !strchr(role_name(b, role), '#')) {
        sizes = RP_SIZES(b->config->spec.layers[b->layer].ffn.n_experts, total, n_inputs);
        first_row += (size_t)b->expert * (size_t)total;
    }
    return rp_binder_take_rows(b->to, in_layer(b, role, is_bias ? "bias" : "weight").text, sizes,
                               first_row, (size_t)count, section);
}

static rp_status bind_linear(binder *b, const linear_recipe *recipe, rp_linear *linear) {
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = linear, .heads = recipe->heads};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear, .heads = recipe->heads};
    const bool fused = is_fused(b, recipe->fused);
    int32_t all_rows = 0, first = 0;
    for (int i = 0; i < RP_MAX_SOURCES; i++) all_rows += recipe->parts[i].n_rows;
    for (int i = 0; i < RP_MAX_SOURCES && recipe->parts[i].role != RP_ROLE_NONE; i++) {
        const rp_role role = fused ? recipe->fused : recipe->parts[i].role;
        const int32_t count = recipe->parts[i].n_rows, total = fused ? all_rows : count;
        RP_TRY(take(b, role, recipe->n_inputs, total, first, count, &matrix));
        if (recipe->has_bias) RP_TRY(take(b, role, recipe->n_inputs, total, first, count, &bias));
        if (fused) first += count;
    }
    rp_bind_matrix(b->to, bias, matrix, recipe->parts[0].role == RP_ROLE_ROUTER);
    return RP_OK;
}

static rp_status bind_attention(binder *b, rp_layer_weights *out) {
    const rp_config *config = b->config;
    const rp_spec *spec = &config->spec;
    const int32_t hidden = spec->hidden_size, queries = spec->n_heads * spec->head_size,
                  keys = spec->n_kv_heads * spec->head_size;
    const linear_recipe qkv = {
        RP_ROLE_FUSED_QKV,
        {{RP_ROLE_QUERY, queries}, {RP_ROLE_KEY, keys}, {RP_ROLE_VALUE, keys}},
        hidden,
        spec->heads_bias,
        {spec->head_size, config->rotary_size, config->is_gguf && config->family->gguf_pairs_rows}};
    const linear_recipe output = {
        .parts = {{RP_ROLE_OUTPUT, hidden}}, .n_inputs = queries, .has_bias = spec->output_bias};
    out->qkv = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    out->output = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_ADD};
    RP_TRY(bind_gain(b, RP_ROLE_ATTENTION_NORM, hidden, &out->qkv.gain));
    RP_TRY(bind_linear(b, &qkv, &out->qkv));
    if (spec->norms_outputs) {
        RP_TRY(bind_gain(b, RP_ROLE_OUTPUT_NORM, hidden, &out->output.output_gain));
    }
    return bind_linear(b, &output, &out->output);
}

/* A layer's feed-forward network, or one of its experts. */
static rp_status bind_ffn(binder *b, rp_linear *gate_up, rp_linear *down) {
    const rp_spec *spec = &b->config->spec;
    const int32_t hidden = spec->hidden_size, inner = spec->layers[b->layer].ffn.size;
    const bool is_expert = b->expert >= 0, has_bias = spec->ffn_bias && !is_expert;
    const linear_recipe in = {.fused =
                                  is_expert ? RP_ROLE_FUSED_EXPERT_GATE_UP : RP_ROLE_FUSED_GATE_UP,
                              .parts = {{is_expert ? RP_ROLE_EXPERT_GATE : RP_ROLE_GATE, inner},
                                        {is_expert ? RP_ROLE_EXPERT_UP : RP_ROLE_UP, inner}},
                              .n_inputs = hidden,
                              .has_bias = has_bias};
    const linear_recipe out = {.parts = {{is_expert ? RP_ROLE_EXPERT_DOWN : RP_ROLE_DOWN, hidden}},
                               .n_inputs = inner,
                               .has_bias = has_bias};
    *gate_up = (rp_linear){.output = RP_INNER, .mode = RP_LINEAR_GATE};
    *down = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_ADD};
    if (!is_expert) RP_TRY(bind_gain(b, RP_ROLE_FFN_NORM, hidden, &gate_up->gain));
    RP_TRY(bind_linear(b, &in, gate_up));
    if (spec->norms_outputs) RP_TRY(bind_gain(b, RP_ROLE_DOWN_NORM, hidden, &down->output_gain));
    return bind_linear(b, &out, down);
}

static rp_status bind_experts(binder *b, rp_layer_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const int32_t count = spec->layers[b->layer].ffn.n_experts;
    const linear_recipe router = {.parts = {{RP_ROLE_ROUTER, count}},
                                  .n_inputs = spec->hidden_size};
    out->router = (rp_linear){.output = RP_INNER, .mode = RP_LINEAR_STORE};
    RP_TRY(bind_gain(b, RP_ROLE_FFN_NORM, spec->hidden_size, &out->router.gain));
    RP_TRY(bind_linear(b, &router, &out->router));
    out->gate_ups = rp_alloc(2 * (size_t)count, sizeof *out->gate_ups);
    if (!out->gate_ups) return rp_no_memory(b->to->err);
    out->downs = out->gate_ups + count;
    for (b->expert = 0; b->expert < count; b->expert++) {
        rp_linear *gate_up = &out->gate_ups[b->expert], *down = &out->downs[b->expert];
        RP_TRY(bind_ffn(b, gate_up, down));
        if (gate_up->matrix.format == out->gate_ups->matrix.format &&
            down->matrix.format == out->downs->matrix.format) {
            continue;
        }
        return rp_fail(b->to->err, RP_UNSUPPORTED,
                       "the experts of layer %d are stored in different types; use a checkpoint in "
                       "which they have one",
                       b->layer);
    }
    return RP_OK;
}

static rp_status bind_layer(binder *b, rp_layer_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const rp_layer_spec *layer = &spec->layers[b->layer];
    b->expert = -1;
    RP_TRY(bind_attention(b, out));
    RP_TRY(layer->ffn.n_experts ? bind_experts(b, out) : bind_ffn(b, &out->gate_up, &out->down));
    if (!spec->norms_heads) return RP_OK;
    RP_TRY(bind_gain(b, RP_ROLE_QUERY_NORM, spec->head_size, &out->attention.query_gain));
    return bind_gain(b, RP_ROLE_KEY_NORM, spec->head_size, &out->attention.key_gain);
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
    const int32_t hidden = config->spec.hidden_size, vocabulary = config->spec.vocabulary_size;
    const naming *names = b->names = find_naming(b);
    RP_TRY(rp_bind_table(b->to, stored_name(b, names->embeddings, names->head), vocabulary, hidden,
                         &weights->embeddings));

    for (b->layer = 0; b->layer < config->spec.n_layers; b->layer++) {
        RP_TRY(bind_layer(b, &weights->layers[b->layer]));
    }

    rp_linear *linear = &weights->head;
    *linear = (rp_linear){.output = RP_LOGITS, .mode = RP_LINEAR_STORE};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    RP_TRY(
        rp_bind_floats(b->to, names->norm, RP_SIZES(hidden), config->gain_offset, &linear->gain));
    if (config->logit_scale != 1) rp_binder_scale_last(b->to, config->logit_scale);
    RP_TRY(rp_binder_take(b->to, stored_name(b, names->head, names->embeddings),
                          RP_SIZES(vocabulary, hidden), &matrix));
    rp_bind_matrix(b->to, (rp_section){0}, matrix, false);
    return RP_OK;
}

/* What some checkpoints store of RoPE's frequencies is in the configuration already. */
static bool is_spare(const void *context, const char *name) {
    const rp_config *config = context;
    if (strstr(name, ".rotary_emb.inv_freq")) return true;
    if (config->is_gguf && strcmp(name, config->divisors_tensor) == 0) return true;
    if (config->family->has_long_rope && strcmp(name, RP_SHORT_FACTORS_TENSOR) == 0) return true;
    if (config->family->has_long_rope && strcmp(name, RP_LONG_FACTORS_TENSOR) == 0) return true;
    if (!config->is_wrapped) return false;
    if (config->is_gguf) return strncmp(name, "v.", 2) == 0 || strncmp(name, "mm.", 3) == 0;
    return rp_is_encoder_tensor(name);
}

static rp_weight_format format_in_use(const binder *b, const rp_weights *weights) {
    const rp_weight_format wanted = b->to->wanted;
    if (wanted != RP_WEIGHTS_AUTO) return wanted;
    int32_t count = 0, n_int4 = 0;
    for (size_t i = 0; i < b->to->binding->n_sections; i++) {
        const rp_section *section = &b->to->binding->sections[i];
        if (section->kind != RP_SECTION_MATRIX || section->linear == &weights->head) continue;
        const rp_matrix_format format = section->linear->matrix.format;
        n_int4 += format == RP_MATRIX_INT4;
        count += format == RP_MATRIX_INT4 || format == RP_MATRIX_INT8; /* not a router's */
    }
    return n_int4 == 0 ? RP_WEIGHTS_INT8 : n_int4 == count ? RP_WEIGHTS_INT4 : RP_WEIGHTS_AUTO;
}

rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err) {
    *weights =
        (rp_weights){.layers = rp_alloc((size_t)config->spec.n_layers, sizeof *weights->layers)};
    rp_binder to;
    binder b = {.config = config, .to = &to};
    RP_TRY(rp_binder_begin(&to, checkpoint, wanted, binding, err));
    if (config->is_gguf) to.described_by = "the metadata";
    if (!weights->layers) return rp_no_memory(err);
    weights->n_layers = config->spec.n_layers;
    RP_TRY(bind_all(&b, weights));
    RP_TRY(rp_binder_check_rest(&to, config->family->model_type, is_spare, config));
    binding->format = format_in_use(&b, weights);
    return RP_OK;
}

void rp_weights_free(rp_weights *weights) {
    for (int32_t i = 0; i < weights->n_layers; i++) rp_free(weights->layers[i].gate_ups);
    rp_free(weights->layers);
    *weights = (rp_weights){0};
}

#include "model/binding.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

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
                                 NAMING("model.language_model.", "lm_head.weight")};
static const naming gguf_naming = {"blk", RP_GGUF_EMBEDDINGS_TENSOR, "output_norm.weight",
                                   "output.weight"};

typedef struct {
    char text[128];
} tensor_name;

typedef struct {
    const rp_config *config;
    const rp_checkpoint *checkpoint;
    const rp_backend *backend;
    rp_binding *binding;
    int32_t widths[INNER + 1];
    bool *used; /* for each tensor of the checkpoint */
    rp_error *err;
    const naming *names;
} binder;

static const char *described_by(const binder *b) {
    return b->config->is_gguf ? "the metadata" : "config.json";
}

static void describe_shape(const int64_t *shape, int n_dims, char *out, size_t size) {
    size_t at = 0;
    out[0] = '\0';
    for (int i = 0; i < n_dims && at < size; i++) {
        at += (size_t)snprintf(out + at, size - at, "%s%lld", i ? ", " : "", (long long)shape[i]);
    }
}

/* Adds a tensor to the section. `columns` is 0 for a vector. */
static rp_status take(binder *b, const char *name, int32_t rows, int32_t columns,
                      rp_section *section) {
    const rp_tensor *tensor = rp_checkpoint_find(b->checkpoint, name);
    if (!tensor) return rp_fail(b->err, RP_INVALID, "the tensor %s is missing", name);
    const int64_t wanted[] = {rows, columns};
    const int n_dims = columns ? 2 : 1;
    if (tensor->n_dims != n_dims || memcmp(tensor->shape, wanted, n_dims * sizeof *wanted) != 0) {
        char found[96], expected[96];
        describe_shape(tensor->shape, tensor->n_dims, found, sizeof found);
        describe_shape(wanted, n_dims, expected, sizeof expected);
        return rp_fail(b->err, RP_INVALID,
                       "the tensor %s has the shape [%s], but %s calls for [%s]", name, found,
                       described_by(b), expected);
    }
    b->used[rp_checkpoint_index(b->checkpoint, tensor)] = true;
    section->sources[section->n_sources++] = tensor;
    return RP_OK;
}

static void append(rp_binding *binding, rp_section section, uint64_t size) {
    section.offset = binding->size;
    section.size = (size + RP_SECTION_ALIGN - 1) / RP_SECTION_ALIGN * RP_SECTION_ALIGN;
    binding->size += section.size;
    binding->sections[binding->n_sections++] = section;
}

static rp_source_kind source_kind(const rp_section *section) {
    bool all_bf16 = true, all_nibbles = true;
    for (int i = 0; i < section->n_sources; i++) {
        all_bf16 &= section->sources[i]->dtype == RP_DTYPE_BF16;
        all_nibbles &= rp_dtypes[section->sources[i]->dtype].has_nibbles;
    }
    return all_bf16 ? RP_FROM_BF16 : all_nibbles ? RP_FROM_NIBBLES : RP_FROM_OTHER;
}

static tensor_name in_layer(const binder *b, int32_t layer, part_name part, const char *kind) {
    tensor_name out;
    snprintf(out.text, sizeof out.text, "%s.%d.%s.%s", b->names->layers, layer,
             b->config->is_gguf ? part.gguf : part.usual, kind);
    return out;
}

static rp_status bind_gain(binder *b, const char *name, int32_t size, const float **gain) {
    rp_section section = {.kind = RP_SECTION_GAIN, .gain = gain, .addend = b->config->gain_offset};
    RP_TRY(take(b, name, size, 0, &section));
    append(b->binding, section, (uint64_t)rp_round_up(size, RP_BLOCK) * sizeof(float));
    return RP_OK;
}

static void append_linear(binder *b, rp_section bias, rp_section matrix) {
    int32_t n_columns = 0;
    for (int i = 0; i < matrix.n_sources; i++) {
        const int32_t rows = (int32_t)matrix.sources[i]->shape[0];
        n_columns += matrix.linear->mode == RP_LINEAR_GATE ? rp_round_up(rows, RP_GATE_RUN) : rows;
    }
    const int32_t n_inputs = (int32_t)matrix.sources[0]->shape[1];
    const rp_matrix layout = rp_backend_layout(b->backend, n_inputs, n_columns,
                                               matrix.linear->output, source_kind(&matrix));
    matrix.linear->matrix = layout;
    if (bias.n_sources) append(b->binding, bias, (uint64_t)layout.n_columns * sizeof(float));
    append(b->binding, matrix, rp_strip_size(&layout) * (uint64_t)(layout.n_columns / RP_STRIP));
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
        RP_TRY(take(b, in_layer(b, layer, part, "weight").text, rows, b->widths[recipe->n_inputs],
                    &matrix));
        if (has_bias(b->config, which)) {
            RP_TRY(take(b, in_layer(b, layer, part, "bias").text, rows, 0, &bias));
        }
    }
    append_linear(b, bias, matrix);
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
    const bool borrow = b->config->tied_embeddings && !rp_checkpoint_find(b->checkpoint, own) &&
                        rp_checkpoint_find(b->checkpoint, other);
    return borrow ? other : own;
}

static const naming *find_naming(const binder *b) {
    if (b->config->is_gguf) return &gguf_naming;
    for (size_t i = 1; b->config->is_wrapped && i < RP_COUNT(namings); i++) {
        if (rp_checkpoint_find(b->checkpoint, namings[i].norm)) return &namings[i];
    }
    return namings;
}

static rp_status bind_all(binder *b, rp_weights *weights) {
    const rp_config *config = b->config;
    const int32_t hidden = config->hidden_size, vocabulary = config->vocabulary_size;
    const naming *names = b->names = find_naming(b);
    rp_section table = {.kind = RP_SECTION_EMBEDDINGS};
    RP_TRY(take(b, stored_name(b, names->embeddings, names->head), vocabulary, hidden, &table));
    b->binding->embedding_format =
        source_kind(&table) == RP_FROM_BF16 ? RP_MATRIX_BF16 : RP_MATRIX_F16;
    append(b->binding, table, (uint64_t)vocabulary * (uint64_t)hidden * sizeof(uint16_t));

    rp_linear *linear = weights->linears;
    for (int32_t layer = 0; layer < config->n_layers; layer++) {
        for (int which = 0; which < RP_LAYER_LINEARS; which++) {
            RP_TRY(bind_linear(b, layer, (rp_layer_linear)which, linear++));
        }
        RP_TRY(bind_attention(b, layer, &weights->attention[layer]));
    }

    *linear = (rp_linear){.input = RP_RESIDUAL, .output = RP_LOGITS, .mode = RP_LINEAR_STORE};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    RP_TRY(bind_gain(b, names->norm, hidden, &linear->gain));
    RP_TRY(take(b, stored_name(b, names->head, names->embeddings), vocabulary, hidden, &matrix));
    append_linear(b, (rp_section){0}, matrix);
    return RP_OK;
}

/* What some checkpoints store of RoPE's frequencies is in the configuration already. */
static bool is_spare(const binder *b, const char *name) {
    if (strstr(name, ".rotary_emb.inv_freq")) return true;
    if (b->config->is_gguf && strcmp(name, RP_ROPE_DIVISORS_TENSOR) == 0) return true;
    if (!b->config->is_wrapped) return false;
    if (b->config->is_gguf) return strncmp(name, "v.", 2) == 0 || strncmp(name, "mm.", 3) == 0;
    return strstr(name, "vision_tower.") || strstr(name, "multi_modal_projector.");
}

static rp_status check_all_used(const binder *b) {
    for (size_t i = 0; i < rp_checkpoint_count(b->checkpoint); i++) {
        const char *name = rp_checkpoint_at(b->checkpoint, i)->name;
        if (b->used[i] || is_spare(b, name)) continue;
        return rp_fail(b->err, RP_UNSUPPORTED,
                       "the tensor %.200s has no place in the %s model that %s describes", name,
                       b->config->family->model_type, described_by(b));
    }
    return RP_OK;
}

static rp_weight_format format_in_use(const binder *b, const rp_weights *weights) {
    const rp_weight_format wanted = rp_backend_get_options(b->backend)->weight_format;
    if (wanted != RP_WEIGHTS_AUTO) return wanted;
    const int32_t count = b->config->n_layers * RP_LAYER_LINEARS;
    int32_t n_int4 = 0;
    for (int32_t i = 0; i < count; i++)
        n_int4 += weights->linears[i].matrix.format == RP_MATRIX_INT4;
    return n_int4 == 0 ? RP_WEIGHTS_INT8 : n_int4 == count ? RP_WEIGHTS_INT4 : RP_WEIGHTS_AUTO;
}

rp_status rp_binding_create(const rp_config *config, const rp_checkpoint *checkpoint,
                            const rp_backend *backend, rp_binding *binding, rp_weights *weights,
                            rp_error *err) {
    /* Each section and each linear layer has a tensor of its own, but for a tied head. So the
     * checkpoint bounds these arrays, whatever the configuration claims. */
    const size_t most = rp_checkpoint_count(checkpoint) + 1;
    *binding = (rp_binding){.sections = rp_alloc(most, sizeof *binding->sections)};
    *weights = (rp_weights){.linears = rp_alloc(most, sizeof *weights->linears),
                            .attention = rp_alloc(most, sizeof *weights->attention)};
    binder b = {config,
                checkpoint,
                backend,
                binding,
                {[HIDDEN] = config->hidden_size,
                 [QUERIES] = config->n_heads * config->head_size,
                 [KEYS] = config->n_kv_heads * config->head_size,
                 [INNER] = config->feed_forward_size},
                rp_alloc(most, sizeof *b.used),
                err,
                namings};
    rp_status status = binding->sections && weights->linears && weights->attention && b.used
                           ? bind_all(&b, weights)
                           : rp_no_memory(err);
    if (status == RP_OK) status = check_all_used(&b);
    if (status == RP_OK) binding->format = format_in_use(&b, weights);
    rp_free(b.used);
    return status;
}

void rp_binding_free(rp_binding *binding) {
    rp_free(binding->sections);
    *binding = (rp_binding){0};
}

void rp_weights_free(rp_weights *weights) {
    rp_free(weights->linears);
    rp_free(weights->attention);
    *weights = (rp_weights){0};
}

void rp_binding_attach(const rp_binding *binding, const uint8_t *packed, rp_weights *weights) {
    for (size_t i = 0; i < binding->n_sections; i++) {
        const rp_section *section = &binding->sections[i];
        const void *data = packed + section->offset;
        switch (section->kind) {
        case RP_SECTION_EMBEDDINGS:
            weights->embeddings = (rp_embeddings){data, binding->embedding_format};
            break;
        case RP_SECTION_GAIN: *section->gain = data; break;
        case RP_SECTION_BIAS: section->linear->bias = data; break;
        case RP_SECTION_MATRIX: section->linear->matrix.data = data; break;
        }
    }
}

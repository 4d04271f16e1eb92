/* A GGUF model's metadata as a configuration. What it leaves unsaid is as llama.cpp takes it, or
 * in Ollama's own conversions of Gemma 3, as Ollama does. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arch/config_parts.h"
#include "format/checkpoint.h"

static const struct {
    const char *name, *model_type;
} architectures[] = {
    {"llama", "llama"}, {"qwen2", "qwen2"}, {"qwen3", "qwen3"}, {"gemma3", "gemma3_text"}};

#define ARCHITECTURES "llama (which includes Mistral), qwen2, qwen3, gemma3"

/* Keys that would change the computation, with the value at which they do not. */
static const struct {
    const char *key;
    double neutral;
} refused_keys[] = {
    {"expert_count", 0},
    {"nextn_predict_layers", 0},
    {"pooling_type", 0},
    {"attn_logit_softcapping", 0},
    {"logit_scale", 1},
    {"embedding_scale", 1},
    {"residual_scale", 1},
    {"attention.causal", 1},
    {"attention.scale", 0},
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

enum { GEMMA_PATTERN = 6, GEMMA_27B_LAYERS = 62, GEMMA_ROPE_FACTOR = 8 };

typedef struct {
    const rp_gguf *file;
    const char *architecture;
    rp_config *out;
    rp_error *err;
    char key[96];
} reader;

/* The key with the architecture before it. It lasts until the next call. */
static const char *own(reader *r, const char *key) {
    snprintf(r->key, sizeof r->key, "%s.%s", r->architecture, key);
    return r->key;
}

static bool has(reader *r, const char *key) {
    return rp_gguf_find(r->file, own(r, key)) != NULL;
}

static rp_status require(reader *r, const char *key) {
    if (has(r, key)) return RP_OK;
    return rp_fail(r->err, RP_INVALID, "'%s' is missing", r->key);
}

static rp_status read_int(reader *r, const char *key, int32_t least, int32_t most, int32_t *out) {
    return rp_gguf_field_int(r->file, own(r, key), least, most, out, r->err);
}

static rp_status read_number(reader *r, const char *key, double least, double most, double *out) {
    return rp_gguf_field_number(r->file, own(r, key), least, most, out, r->err);
}

static bool is(const reader *r, const char *architecture) {
    return strcmp(r->architecture, architecture) == 0;
}

static rp_status read_architecture(reader *r) {
    rp_gguf_string kind = {"model", 5}, name = {0};
    RP_TRY(rp_gguf_field_string(r->file, "general.type", &kind, r->err));
    RP_TRY(rp_gguf_field_string(r->file, "general.architecture", &name, r->err));
    if (!rp_gguf_equals(kind, "model")) {
        return rp_fail(r->err, RP_UNSUPPORTED,
                       "'general.type' is '%.*s'; name the file of a whole language model",
                       rp_gguf_shown(kind), kind.data);
    }
    if (!name.data) return rp_fail(r->err, RP_INVALID, "'general.architecture' is missing");
    for (size_t i = 0; i < RP_COUNT(architectures); i++) {
        if (!rp_gguf_equals(name, architectures[i].name)) continue;
        r->architecture = architectures[i].name;
        return rp_family_find(architectures[i].model_type, &r->out->family, r->err);
    }
    return rp_fail(r->err, RP_UNSUPPORTED,
                   "the architecture '%.*s' is not supported; reprise runs: " ARCHITECTURES,
                   rp_gguf_shown(name), name.data);
}

/* The key, if it is there, must have this value, for every layer if it is a list. */
static rp_status expect(const reader *r, const char *key, double wanted) {
    const rp_gguf_entry *entry = rp_gguf_find(r->file, key);
    if (!entry) return RP_OK;
    bool same = entry->items.type != RP_GGUF_STRING && entry->items.type != RP_GGUF_ARRAY;
    for (size_t i = 0; same && i < entry->items.count; i++) {
        same = rp_gguf_number_at(&entry->items, i) == wanted;
    }
    if (same) return RP_OK;
    return rp_fail(r->err, RP_UNSUPPORTED, "'%s' is not supported, unless it is %g", key, wanted);
}

static rp_status refuse_keys(reader *r) {
    for (size_t i = 0; i < RP_COUNT(refused_keys); i++) {
        RP_TRY(expect(r, own(r, refused_keys[i].key), refused_keys[i].neutral));
    }
    /* The converter that wrote this key also made up a cap, which Ollama itself disregards. */
    if (!has(r, "rope.global.freq_base")) RP_TRY(expect(r, own(r, "final_logit_softcapping"), 0));
    return expect(r, "prism.hadamard.version", 0);
}

static rp_status read_heads(reader *r) {
    static const char *const like_keys[] = {"attention.value_length", "attention.key_length_swa",
                                            "attention.value_length_swa", "rope.dimension_count",
                                            "rope.dimension_count_swa"};
    rp_config *out = r->out;
    RP_TRY(read_int(r, "attention.head_count_kv", 1, RP_MAX_MODEL_SIZE, &out->n_kv_heads));
    RP_TRY(read_int(r, "attention.key_length", 1, RP_MAX_MODEL_SIZE, &out->head_size));
    RP_TRY(rp_config_check_heads(out, "attention.head_count", "attention.head_count_kv",
                                 "attention.key_length", r->err));
    for (size_t i = 0; i < RP_COUNT(like_keys); i++) {
        RP_TRY(expect(r, own(r, like_keys[i]), out->head_size));
    }
    /* No key has Gemma's scalar, which is the head's size in all but the largest. */
    const bool is_27b = out->family->query_scalar && out->n_layers == GEMMA_27B_LAYERS;
    out->query_scalar = is_27b && out->hidden_size >= out->n_heads ? out->hidden_size / out->n_heads
                                                                   : out->head_size;
    return RP_OK;
}

static rp_status read_sizes(reader *r) {
    rp_config *out = r->out;
    const struct {
        const char *key;
        int32_t *value, most;
    } fields[] = {
        {"block_count", &out->n_layers, RP_MAX_LAYERS},
        {"embedding_length", &out->hidden_size, RP_MAX_MODEL_SIZE},
        {"feed_forward_length", &out->feed_forward_size, RP_MAX_MODEL_SIZE},
        {"attention.head_count", &out->n_heads, RP_MAX_MODEL_SIZE},
        {"context_length", &out->context_size, RP_MAX_MODEL_CONTEXT},
    };
    for (size_t i = 0; i < RP_COUNT(fields); i++) {
        RP_TRY(require(r, fields[i].key));
        RP_TRY(read_int(r, fields[i].key, 1, fields[i].most, fields[i].value));
    }
    double epsilon = 1e-6;
    if (!is(r, "gemma3")) RP_TRY(require(r, "attention.layer_norm_rms_epsilon"));
    RP_TRY(read_number(r, "attention.layer_norm_rms_epsilon", 1e-30, 1, &epsilon));
    out->norm_epsilon = (float)epsilon;
    return read_heads(r);
}

static rp_status read_yarn(reader *r, rp_rope_config *rope) {
    rope->type = RP_ROPE_YARN;
    rope->original_context = r->out->context_size;
    rope->whole_pairs = true;
    rope->slow_turns = 1;
    rope->fast_turns = 32;
    rope->attention_factor = rp_yarn_magnitude(rope->factor, 1);
    if (rope->theta == 1) {
        return rp_fail(r->err, RP_INVALID, "YaRN needs a '%s' above 1", own(r, "rope.freq_base"));
    }
    RP_TRY(read_int(r, "rope.scaling.original_context_length", 1, RP_MAX_MODEL_CONTEXT,
                    &rope->original_context));
    RP_TRY(read_number(r, "rope.scaling.yarn_beta_slow", 1e-6, 32, &rope->slow_turns));
    RP_TRY(read_number(r, "rope.scaling.yarn_beta_fast", rope->slow_turns, 1e9, &rope->fast_turns));
    /* The converter puts both `attention_factor` and vLLM's multiplier `attn_factor` here. A value
     * below 1 is the second, which transformers and llama.cpp disregard. */
    double stated = 0;
    RP_TRY(read_number(r, "rope.scaling.yarn_attn_factor", 1e-3, 1e3, &stated));
    if (stated >= 1) rope->attention_factor = stated;
    rp_config_stretch_context(r->out, rope);
    return rp_gguf_field_bool(r->file, own(r, "rope.scaling.yarn_truncate"), &rope->whole_pairs,
                              r->err);
}

static rp_status read_rope(reader *r) {
    rp_rope_config *rope = &r->out->rope;
    rp_gguf_string type = {"linear", 6};
    /* Ollama leaves out the factor that every Gemma 3 with an image encoder has. */
    double factor = r->out->is_wrapped ? GEMMA_ROPE_FACTOR : 0;
    rope->theta = r->out->family->defaults.rope_theta;
    RP_TRY(read_number(r, "rope.global.freq_base", 1, 1e30, &rope->theta));
    RP_TRY(read_number(r, "rope.freq_base", 1, 1e30, &rope->theta));
    RP_TRY(read_number(r, "rope.scale_linear", 0, 1e9, &factor));
    RP_TRY(read_number(r, "rope.scaling.factor", 0, 1e9, &factor));
    RP_TRY(rp_gguf_field_string(r->file, own(r, "rope.scaling.type"), &type, r->err));
    const bool is_linear = rp_gguf_equals(type, "linear"), is_none = rp_gguf_equals(type, "none");
    if (!is_linear && !is_none && !rp_gguf_equals(type, "yarn")) {
        return rp_fail(r->err, RP_UNSUPPORTED,
                       "'%s' is '%.*s'; only 'none', 'linear' and 'yarn' are supported", r->key,
                       rp_gguf_shown(type), type.data);
    }
    if (is_none || factor < 1e-6 || factor == 1) return RP_OK;
    rope->type = RP_ROPE_LINEAR;
    rope->factor = factor;
    return is_linear ? RP_OK : read_yarn(r, rope);
}

/* No key says that a length needs dual chunk attention, but Qwen2.5-1M is known by its length. */
static void limit_context(const reader *r) {
    enum { STATED = 1010000, TRAINED = 262144 };
    rp_config *out = r->out;
    if (!is(r, "qwen2") || out->context_size != STATED || out->rope.type != RP_ROPE_DEFAULT) return;
    out->dual_chunk_context = STATED;
    out->context_size = TRAINED;
}

/* A period, whose last layer sees everything, or a flag for each layer. */
static rp_status read_pattern(reader *r, int32_t period) {
    static const char key[] = "attention.sliding_window_pattern";
    const rp_gguf_entry *entry = rp_gguf_find(r->file, own(r, key));
    rp_gguf_array flags = {0};
    if (entry && entry->is_array) {
        RP_TRY(rp_gguf_field_ints(r->file, r->key, &flags, r->err));
        if (flags.count != (size_t)r->out->n_layers) {
            return rp_fail(r->err, RP_INVALID, "'%s' has %zu entries for %d layers", r->key,
                           flags.count, r->out->n_layers);
        }
    } else {
        RP_TRY(read_int(r, key, 0, INT32_MAX, &period));
    }
    for (int32_t i = 0; i < r->out->n_layers; i++) {
        r->out->is_windowed[i] = flags.count ? rp_gguf_int_at(&flags, (size_t)i) != 0
                                             : period == 0 || (i + 1) % period != 0;
    }
    return RP_OK;
}

/* llama.cpp's converter leaves out Mistral's window. Mistral 7B v0.1 and its descendants, such as
 * Zephyr, were trained with one, and are known by their sizes and their RoPE. The later Mistrals
 * and Llama 3 have the same sizes, but no window and a larger base. */
static int32_t unstated_window(const reader *r) {
    enum { MISTRAL_WINDOW = 4096 };
    const rp_config *c = r->out;
    const bool is_first_mistral = is(r, "llama") && c->n_layers == 32 && c->hidden_size == 4096 &&
                                  c->feed_forward_size == 14336 && c->n_heads == 32 &&
                                  c->n_kv_heads == 8 && c->rope.theta == 10000 &&
                                  c->rope.type == RP_ROPE_DEFAULT;
    return is_first_mistral ? MISTRAL_WINDOW : 0;
}

static rp_status read_windows(reader *r) {
    rp_config *out = r->out;
    const bool has_pattern = out->family->windows == RP_WINDOWS_PATTERN;
    int32_t window = unstated_window(r);
    RP_TRY(read_int(r, "attention.sliding_window", 0, RP_MAX_MODEL_CONTEXT, &window));
    if (window == 0 || (!has_pattern && window >= out->context_size)) return RP_OK;
    if (out->family->windows == RP_WINDOWS_LATE || out->n_layers > RP_MAX_TYPED_LAYERS) {
        return rp_fail(r->err, RP_UNSUPPORTED, "'%s' is not supported in this model", r->key);
    }
    RP_TRY(read_pattern(r, has_pattern ? GEMMA_PATTERN : 0));
    for (int32_t i = 0; i < out->n_layers; i++) {
        if (out->is_windowed[i]) out->window = window;
    }
    out->window_rope = has_pattern ? (rp_rope_config){.theta = 10000} : out->rope;
    RP_TRY(read_number(r, "rope.local.freq_base", 1, 1e30, &out->window_rope.theta));
    return read_number(r, "rope.freq_base_swa", 1, 1e30, &out->window_rope.theta);
}

static rp_status read_float(const reader *r, const char *key, double least, double most,
                            float *out) {
    double number = *out;
    RP_TRY(rp_gguf_field_number(r->file, key, least, most, &number, r->err));
    *out = (float)number;
    return RP_OK;
}

static rp_status read_sampling(const reader *r) {
    rp_generation_config *out = &r->out->generation;
    *out = (rp_generation_config){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    RP_TRY(read_float(r, "general.sampling.temp", 0, 100, &out->temperature));
    RP_TRY(read_float(r, "general.sampling.top_p", 0, 1, &out->top_p));
    RP_TRY(read_float(r, "general.sampling.min_p", 0, 1, &out->min_p));
    RP_TRY(read_float(r, "general.sampling.penalty_repeat", 0.01, 100, &out->repetition_penalty));
    RP_TRY(
        rp_gguf_field_int(r->file, "general.sampling.top_k", -1, INT32_MAX, &out->top_k, r->err));
    if (out->top_k < 0) out->top_k = 0;
    return RP_OK;
}

rp_status rp_config_parse_gguf(const rp_gguf *file, rp_config *out, rp_error *err) {
    /* A gain_offset of 0 suits Gemma too, whose norms are stored with the 1 added. */
    *out = (rp_config){.is_gguf = true};
    reader r = {.file = file, .out = out, .err = err};
    RP_TRY(read_architecture(&r));
    out->is_wrapped = is(&r, "gemma3") && has(&r, "vision.block_count");
    RP_TRY(refuse_keys(&r));
    RP_TRY(read_sizes(&r));
    RP_TRY(read_rope(&r));
    limit_context(&r);
    RP_TRY(read_windows(&r));
    RP_TRY(read_sampling(&r));
    out->pairs_rows = is(&r, "llama");
    RP_TRY(rp_config_read_gguf_tokens(file, out, err));
    rp_config_make_spec(out);
    return RP_OK;
}

/* Llama 3's scaling comes as a divisor for each frequency. */
static rp_status read_divisors(const rp_checkpoint *checkpoint, rp_config *out, rp_error *err) {
    const rp_tensor *tensor = rp_checkpoint_find(checkpoint, RP_ROPE_DIVISORS_TENSOR);
    if (!tensor) return RP_OK;
    const int32_t n = out->head_size / 2;
    bool is_sound = tensor->n_dims == 1 && tensor->shape[0] == n && n <= RP_MAX_ROPE_PAIRS;
    if (is_sound) rp_tensor_read(tensor, 0, (size_t)n, out->rope_divisors);
    for (int32_t i = 0; is_sound && i < n; i++) {
        is_sound = isfinite(out->rope_divisors[i]) && out->rope_divisors[i] >= 1e-6F;
    }
    if (is_sound) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "the tensor " RP_ROPE_DIVISORS_TENSOR " must hold %d positive numbers", n);
}

rp_status rp_config_add_gguf_tensors(const rp_checkpoint *checkpoint, rp_config *out,
                                     rp_error *err) {
    if (rp_checkpoint_find(checkpoint, "blk.0.attn_qkv.weight")) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "the fused tensor blk.0.attn_qkv.weight is not supported; convert the model "
                       "without --fuse-qkv");
    }
    out->tied_embeddings = !rp_checkpoint_find(checkpoint, "output.weight");
    out->heads_bias = rp_checkpoint_find(checkpoint, "blk.0.attn_q.bias") != NULL;
    out->output_bias = rp_checkpoint_find(checkpoint, "blk.0.attn_output.bias") != NULL;
    out->feed_forward_bias = rp_checkpoint_find(checkpoint, "blk.0.ffn_up.bias") != NULL;
    rp_config_make_spec(out);
    return RP_OK;
}

/* The metadata comes first: a foreign architecture says more than the types of its tensors. */
rp_status rp_config_read_gguf(const rp_gguf_model *model, rp_config *out, rp_error *err) {
    rp_status status = rp_config_parse_gguf(&model->first, out, err);
    RP_TRY(rp_error_context(err, status, "%s", model->path.text));
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(model->path.text, &checkpoint, err));
    status = rp_config_add_gguf_tensors(checkpoint, out, err);
    if (status == RP_OK) status = read_divisors(checkpoint, out, err);
    rp_config_make_spec(out);
    rp_checkpoint_close(&checkpoint);
    return rp_error_context(err, status, "%s", model->path.text);
}

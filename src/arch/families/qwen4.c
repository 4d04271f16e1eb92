/* Qwen4, dense or with experts, and Qwen3.8-Flash-Next before it. They have Qwen3.5's blocks, with
 * several residual streams, an indexer that makes attention sparse, and in one layer an embedding
 * of the last few tokens. */
#include <string.h>

#include "arch/family.h"

enum { USUAL_IMAGE_TOKEN = 248056 };

static rp_status refuse_size(rp_settings *s, rp_key key, int32_t size, const char *wanted) {
    return rp_fail(s->err, RP_UNSUPPORTED, "'%s' is %d; in this model it must be %s",
                   rp_setting_name(s, key), size, wanted);
}

static rp_status describe_streams(rp_settings *s, rp_spec *spec) {
    spec->streams = (rp_stream_spec){.count = 4, .rank = 320};
    RP_TRY(rp_read_stated(s, RP_KEY("hc_count", "hyper_connection.count"), 2, RP_MAX_STREAMS,
                          &spec->streams.count));
    RP_TRY(rp_read_size(s, RP_KEY("hc_lowrank", "hyper_connection.low_rank"), &spec->streams.rank));
    if (spec->hidden_size % RP_BLOCK == 0 && spec->hidden_size <= 1 << 19) return RP_OK;
    return refuse_size(s, RP_KEY("hidden_size", "embedding_length"), spec->hidden_size,
                       "a multiple of 64, up to 2^19");
}

/* A GGUF gives it for each layer, with 0 for those without an indexer. */
static rp_status read_block_size(rp_settings *s, rp_config *config) {
    const rp_key key = {"indexer_compress_ratio", "attention.compress_ratios"};
    rp_spec *spec = &config->spec;
    const int32_t n_blocks = spec->n_layers + config->n_mtp_blocks;
    int32_t sizes[RP_MAX_LAYERS], *size = &spec->indexer.block_size, n_seen = 0;
    for (int32_t i = 0; i < n_blocks; i++) sizes[i] = *size;
    RP_TRY(rp_setting_require(s, RP_GGUF_KEY(key.gguf)));
    RP_TRY(rp_setting_for_layers(s, key, n_blocks, 0, RP_MAX_MODEL_SIZE, sizes));
    for (int32_t i = 0; i < spec->n_layers; i++) {
        if (spec->layers[i].mixer != RP_MIXER_ATTENTION) continue;
        if (s->gguf && sizes[i] == 0) {
            return rp_fail(s->err, RP_INVALID,
                           "'%s' gives layer %d no sparse attention, which it was trained with; "
                           "convert it again, with the transformers that the converter requires",
                           rp_setting_name(s, key), i);
        }
        if (n_seen++ == 0) *size = sizes[i];
        if (sizes[i] == *size && (*size == 2 || *size == 4 || *size == 8)) continue;
        return refuse_size(s, key, sizes[i], "2, 4 or 8, and the same in all layers that attend");
    }
    return RP_OK;
}

static rp_status describe_indexer(rp_settings *s, int32_t usual_heads, rp_config *config) {
    const rp_key heads = {"indexer_n_heads", "attention.indexer.head_count"};
    const rp_key size = {"indexer_head_dim", "attention.indexer.key_length"};
    const rp_key budget = {"indexer_budget", "attention.indexer.top_k"};
    rp_indexer_spec *indexer = &config->spec.indexer;
    int32_t n_tokens = 2048;
    *indexer = (rp_indexer_spec){usual_heads, 256, config->rotary_size / 2, .block_size = 4};
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("indexer_kv_heads"), 1));
    RP_TRY(rp_read_stated(s, heads, 1, RP_MAX_INDEX_HEADS, &indexer->n_heads));
    RP_TRY(rp_read_stated(s, size, 1, RP_MAX_HEAD, &indexer->head_size));
    RP_TRY(rp_read_stated(s, budget, 1, RP_MAX_INDEX_BUDGET, &n_tokens));
    RP_TRY(read_block_size(s, config));
    if (indexer->head_size % RP_STRIP != 0 || indexer->head_size < config->rotary_size) {
        return refuse_size(s, size, indexer->head_size,
                           "a multiple of 16, and no less than the values that RoPE turns");
    }
    indexer->n_chosen = n_tokens / indexer->block_size;
    if (n_tokens % indexer->block_size == 0) return RP_OK;
    return refuse_size(s, budget, n_tokens, "a whole number of the indexer's blocks");
}

/* config.json counts the layers from 1. Leaves *layer at -1 if the list is absent or empty. */
static rp_status read_ngram_layer(rp_settings *s, int32_t n_layers, int32_t *layer) {
    const char *name = rp_setting_name(s, RP_KEY("ple_layer_ids", "ple.layers"));
    const rp_json *list = NULL;
    rp_gguf_array items = {0};
    RP_TRY(s->gguf ? rp_gguf_field_ints(s->gguf, name, &items, s->err)
                   : rp_json_field(s->json, name, RP_JSON_ARRAY, &list, s->err));
    const size_t count = s->gguf ? items.count : rp_json_count(list);
    if (count == 0) return RP_OK;
    if (count > 1) {
        return rp_fail(s->err, RP_UNSUPPORTED, "'%s' lists %zu layers; only one is supported", name,
                       count);
    }
    const int32_t first = s->gguf ? 0 : 1;
    int64_t number = s->gguf ? rp_gguf_int_at(&items, 0) : -1;
    if ((s->gguf || rp_json_int(rp_json_at(list, 0), &number)) && number >= first &&
        number < first + n_layers) {
        *layer = (int32_t)number - first;
        return RP_OK;
    }
    return rp_fail(s->err, RP_INVALID, "'%s' must list a layer from %d to %d", name, first,
                   first + n_layers - 1);
}

static rp_status read_constants(rp_settings *s, const char *key, int32_t count, uint64_t *out) {
    rp_gguf_array items = {0};
    const char *name = rp_setting_name(s, RP_GGUF_KEY(key));
    RP_TRY(rp_gguf_field_ints(s->gguf, name, &items, s->err));
    if (items.count != (size_t)count) {
        return rp_fail(s->err, RP_INVALID, "'%s' must list %d integers", name, count);
    }
    for (int32_t i = 0; i < count; i++) out[i] = (uint64_t)rp_gguf_int_at(&items, (size_t)i);
    return RP_OK;
}

static rp_status read_gguf_hashing(rp_settings *s, rp_ngram_spec *n) {
    const int32_t most = RP_MAX_MODEL_SIZE - 1, n_heads = rp_ngram_heads(n);
    RP_TRY(rp_read_stated(s, RP_GGUF_KEY("embedding_length_per_layer_input"), 1,
                          RP_MAX_MODEL_SIZE / n_heads, &n->head_size));
    RP_TRY(rp_read_stated(s, RP_GGUF_KEY("ple.eos_token_id"), 0, most, &n->end_token));
    n->image_token = n->end_token;
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("ple.image_token_id"), 0, most, &n->image_token));
    RP_TRY(read_constants(s, "ple.layer_multipliers", n->longest, n->multipliers));
    RP_TRY(read_constants(s, "ple.head_offsets", n_heads, n->first_rows));
    return read_constants(s, "ple.head_vocab_sizes", n_heads, n->n_rows);
}

/* The hash's constants are tensors here. Of several end tokens, the first ends an n-gram. */
static rp_status read_json_hashing(rp_settings *s, int32_t width, rp_ngram_spec *n) {
    const rp_key width_key = RP_JSON_KEY("ple_embed_dim");
    RP_TRY(rp_read_size(s, width_key, &width));
    if (width % rp_ngram_heads(n) != 0) {
        return refuse_size(s, width_key, width, "a multiple of the number of n-gram heads");
    }
    n->head_size = width / rp_ngram_heads(n);
    n->image_token = USUAL_IMAGE_TOKEN;
    const rp_json *ends = rp_json_get(s->json, "eos_token_id");
    int64_t end = -1;
    if (rp_json_int(rp_json_type_of(ends) == RP_JSON_ARRAY ? rp_json_at(ends, 0) : ends, &end) &&
        end >= 0 && end < RP_MAX_MODEL_SIZE) {
        n->end_token = (int32_t)end;
        return RP_OK;
    }
    return rp_fail(s->err, RP_INVALID, "'eos_token_id' must give the token that ends an n-gram");
}

static rp_status describe_ngrams(rp_settings *s, rp_spec *spec) {
    rp_ngram_spec n = {.layer = -1, .longest = 3, .heads_per_length = 8, .n_taps = 4};
    RP_TRY(read_ngram_layer(s, spec->n_layers, &n.layer));
    if (n.layer < 0) return RP_OK;
    RP_TRY(rp_read_stated(s, RP_KEY("ngram_size", "ple.ngram_size"), 2, RP_MAX_NGRAM, &n.longest));
    RP_TRY(rp_read_stated(s, RP_KEY("heads_per_ngram", "ple.heads_per_ngram"), 1,
                          RP_MAX_NGRAM_HEADS / (n.longest - 1), &n.heads_per_length));
    RP_TRY(rp_read_stated(s, RP_KEY("ple_conv_kernel_size", "ple.conv_kernel"), 2, RP_MAX_TAPS,
                          &n.n_taps));
    RP_TRY(s->gguf ? read_gguf_hashing(s, &n) : read_json_hashing(s, spec->hidden_size, &n));
    spec->ngrams = n;
    return RP_OK;
}

/* A GGUF does not state it. Its converter is for Qwen3.8-Flash-Next, which has the sigmoid. */
static rp_status read_output_gate(rp_settings *s, rp_output_gate *gate) {
    char name[32];
    RP_TRY(rp_read_name(s->json, "output_gate_type", s->gguf ? "sigmoid" : "silu", name,
                        sizeof name, s->err));
    *gate = strcmp(name, "sigmoid") == 0 ? RP_OUTPUT_SIGMOID : RP_OUTPUT_SILU;
    if (*gate == RP_OUTPUT_SIGMOID || strcmp(name, "silu") == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED,
                   "'output_gate_type' is '%s'; only 'silu' and 'sigmoid' are supported", name);
}

static rp_status describe_over(const rp_family *base, int32_t usual_index_heads, rp_settings *s,
                               rp_config *config) {
    rp_spec *spec = &config->spec;
    RP_TRY(describe_streams(s, spec));
    RP_TRY(base->describe(s, config));
    if (!rp_spec_is_recurrent(spec)) {
        return rp_fail(s->err, RP_UNSUPPORTED, "a Qwen4 model needs a layer of 'linear_attention'");
    }
    RP_TRY(read_output_gate(s, &spec->recurrence.gate));
    RP_TRY(describe_indexer(s, usual_index_heads, config));
    return describe_ngrams(s, spec);
}

static rp_status describe_dense(rp_settings *settings, rp_config *config) {
    return describe_over(&rp_qwen3_5, 16, settings, config);
}

static rp_status describe_moe(rp_settings *settings, rp_config *config) {
    return describe_over(&rp_qwen3_next, 4, settings, config);
}

#define MIXER "attn_hyper_connection."
#define FFN "mlp_hyper_connection."
#define FINAL "hyper_connection_mixer."

static const rp_tensor_rule tensors[] = {
    {RP_ROLE_MIXER_NORM, MIXER "hc_norm", "hc_attn_norm"},
    {RP_ROLE_FUSED_MIXER_STREAMS_DOWN, NULL, "hc_attn_down_inject"},
    {RP_ROLE_MIXER_STREAMS_DOWN, MIXER "input_mix_weight_down", "hc_attn_down"},
    {RP_ROLE_MIXER_STREAMS_WEIGHTS, MIXER "block_inject_weight", "hc_attn_inject"},
    {RP_ROLE_MIXER_STREAMS_UP, MIXER "input_mix_weight_up", "hc_attn_up"},
    {RP_ROLE_FFN_NORM, FFN "hc_norm", "hc_ffn_norm"},
    {RP_ROLE_FUSED_FFN_STREAMS_DOWN, NULL, "hc_ffn_down_inject"},
    {RP_ROLE_FFN_STREAMS_DOWN, FFN "input_mix_weight_down", "hc_ffn_down"},
    {RP_ROLE_FFN_STREAMS_WEIGHTS, FFN "block_inject_weight", "hc_ffn_inject"},
    {RP_ROLE_FFN_STREAMS_UP, FFN "input_mix_weight_up", "hc_ffn_up"},
    {RP_ROLE_FINAL_NORM, FINAL "hc_norm", "output_hc_norm"},
    {RP_ROLE_FINAL_STREAMS_DOWN, FINAL "input_mix_weight_down", "output_hc_down"},
    {RP_ROLE_FINAL_STREAMS_UP, FINAL "input_mix_weight_up", "output_hc_up"},

    {RP_ROLE_FUSED_INDEX_QK, "self_attn.indexer.index_qk_proj", NULL},
    {RP_ROLE_INDEX_QUERY, "self_attn.indexer.q_proj", "indexer.q_proj"},
    {RP_ROLE_INDEX_KEY, "self_attn.indexer.k_proj", "indexer.k_proj"},
    {RP_ROLE_INDEX_QUERY_NORM, "self_attn.indexer.q_layernorm", "indexer.q_norm"},
    {RP_ROLE_INDEX_KEY_NORM, "self_attn.indexer.k_layernorm", "indexer.k_norm"},

    {RP_ROLE_NGRAM_TABLE, "ple.ple_embedding.ngram_embedding", "per_layer_token_embd"},
    {RP_ROLE_NGRAM_SHARD, "ple.ple_embedding.ngram_embedding.shard_#", NULL},
    {RP_ROLE_NGRAM_MULTIPLIERS, "ple.ple_embedding.layer_multipliers$", NULL},
    {RP_ROLE_NGRAM_FIRST_ROWS, "ple.ple_embedding.ngram_heads_offsets$", NULL},
    {RP_ROLE_NGRAM_ROW_COUNTS, "ple.ple_embedding.ngram_heads_vocab_sizes$", NULL},
    {RP_ROLE_NGRAM_KEY, "ple.key_proj", "ple_key"},
    {RP_ROLE_NGRAM_VALUE, "ple.value_proj", "ple_value"},
    {RP_ROLE_NGRAM_KEY_NORM, "ple.norm_key", "ple_norm_key"},
    {RP_ROLE_NGRAM_QUERY_NORM, "ple.norm_query", "ple_norm_query"},
    {RP_ROLE_NGRAM_OUTPUT_NORM, "ple.norm_conv", "ple_norm_conv"},
    {RP_ROLE_NGRAM_CONVOLUTION, "ple.conv1d", "ple_conv1d"},
    {0},
};

#define COMMON                                                                                     \
    .tensors = tensors, .rotary_part = 1, .recurrence = RP_MIXER_DELTA_NET, .has_indexer = true,   \
    .has_mtp = true

const rp_family rp_qwen4 = {
    .model_type = "qwen4_text",
    .defaults = {40, 2048, 12288, 248320, 16, 2, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_dense,
    COMMON,
};

const rp_family rp_qwen4_moe = {
    .model_type = "qwen4_moe_text",
    .defaults = {40, 2048, 0, 248320, 16, 2, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_moe,
    COMMON,
};

const rp_family rp_qwen4_exp = {
    .model_type = "qwen4_exp_text",
    .gguf_name = "qwen4exp",
    .defaults = {40, 2048, 0, 248320, 16, 2, 256, 32768, -1, 1e4, 1e-6F, false},
    .describe = describe_moe,
    COMMON,
};

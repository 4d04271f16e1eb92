/* arch/config.h: config.json and generation_config.json, or a GGUF's metadata, as checked
 * values. */
#ifndef RP_ARCH_CONFIG_H
#define RP_ARCH_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "arch/family.h"
#include "arch/spec.h"
#include "base/error.h"
#include "base/json.h"
#include "format/checkpoint.h"
#include "format/gguf.h"

typedef enum { RP_ROPE_DEFAULT, RP_ROPE_LINEAR, RP_ROPE_LLAMA3, RP_ROPE_YARN } rp_rope_type;

/* Fields that the type does not use are 0, so equal settings are equal field by field. */
typedef struct {
    rp_rope_type type;
    double theta, factor;
    /* Waves that make fewer turns than the first within the original context are slowed by
     * `factor`, and those that make more than the second are kept. */
    double slow_turns, fast_turns;
    int32_t original_context;
    bool whole_pairs;        /* YaRN's `truncate`: the blend begins and ends on a pair */
    double attention_factor; /* YaRN's, on queries and on keys */
} rp_rope_config;

/* What generation_config.json asks for, else OpenAI's defaults. */
typedef struct {
    float temperature, top_p, min_p, repetition_penalty;
    int32_t top_k;
} rp_generation_config;

enum { RP_MAX_END_TOKENS = 32, RP_MAX_TYPED_LAYERS = 256 };

#define RP_GGUF_EMBEDDINGS_TENSOR "token_embd.weight"
#define RP_ROPE_DIVISORS_TENSOR "rope_freqs.weight"

/* Sizes are positive and at most 2^24, n_heads is a multiple of n_kv_heads, head_size is even. */
typedef struct {
    const rp_family *family;
    rp_spec spec;
    bool is_wrapped;           /* the checkpoint also has an encoder */
    rp_encoder_config encoder; /* with no sense, if there is none or it is left aside */
    bool is_gguf;
    bool pairs_rows; /* queries and keys have the two rows of each RoPE pair side by side */
    int32_t n_layers, hidden_size, feed_forward_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size;
    int32_t context_size;       /* at most 2^30 */
    int32_t dual_chunk_context; /* what it claims with dual chunk attention, which we lack; or 0 */
    int32_t query_scalar;       /* scores are divided by its root */
    float norm_epsilon;
    float gain_offset; /* is added to each stored weight of a norm */
    bool tied_embeddings, heads_bias, output_bias, feed_forward_bias;
    int32_t window; /* how many tokens a windowed layer sees, the query's own included; or 0 */
    bool is_windowed[RP_MAX_TYPED_LAYERS]; /* for each layer, if there is a window */
    rp_rope_config rope, window_rope;
    float rope_divisors[RP_MAX_ROPE_PAIRS]; /* for each pair's frequency, or all 0 */
    int32_t end_tokens[RP_MAX_END_TOKENS];  /* from both files, each once, within the vocabulary */
    int32_t n_end_tokens;
    rp_generation_config generation;
} rp_config;

/* `model` is a folder or a GGUF file. Refuses by name what the decoder cannot run. */
rp_status rp_config_read(const char *model, rp_config *out, rp_error *err);

/* The same from a folder's JSON files, whatever GGUF files it holds. */
rp_status rp_config_read_folder(const char *folder, rp_config *out, rp_error *err);

/* The same from the two files' objects, which leaves out how pictures are resized and scaled.
 * `generation` may be NULL. */
rp_status rp_config_parse(const rp_json *model, const rp_json *generation, rp_config *out,
                          rp_error *err);

/* From a GGUF's metadata alone, which leaves out what its tensors show: biases, a tied head and
 * the divisors. */
rp_status rp_config_parse_gguf(const rp_gguf *file, rp_config *out, rp_error *err);

/* Adds the biases and the tied head, which a GGUF shows only by the names of its tensors. */
rp_status rp_config_add_gguf_tensors(const rp_checkpoint *checkpoint, rp_config *out,
                                     rp_error *err);

#endif

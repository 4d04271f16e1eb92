/* format/config.h: config.json and generation_config.json as checked values.
 * Which architectures can run is for model/ to say. */
#ifndef RP_FORMAT_CONFIG_H
#define RP_FORMAT_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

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

enum { RP_MAX_END_TOKENS = 32 };

/* Sizes are positive and at most 2^24, n_heads is a multiple of n_kv_heads, head_size is even. */
typedef struct {
    char model_type[64]; /* such as "llama" */
    char activation[32]; /* such as "silu" */
    int32_t n_layers, hidden_size, feed_forward_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size;
    int32_t context_size; /* at most 2^30 */
    float norm_epsilon;
    bool tied_embeddings, attention_bias, feed_forward_bias;
    rp_rope_config rope;
    int32_t end_tokens[RP_MAX_END_TOKENS]; /* from both files, each once, within the vocabulary */
    int32_t n_end_tokens;
    rp_generation_config generation;
} rp_config;

/* Reads only the model's type, so that a foreign architecture can be refused by name before its
 * other fields are missed. */
rp_status rp_config_read_type(const char *folder, char model_type[64], rp_error *err);

rp_status rp_config_read(const char *folder, rp_config *out, rp_error *err);

/* The same from the two files' objects. `generation` may be NULL. */
rp_status rp_config_parse(const rp_json *model, const rp_json *generation, rp_config *out,
                          rp_error *err);

#endif

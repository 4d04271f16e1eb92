/* arch/config.h: config.json and generation_config.json, or a GGUF's metadata, as checked
 * values. */
#ifndef RP_ARCH_CONFIG_H
#define RP_ARCH_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "arch/spec.h"
#include "base/error.h"
#include "base/json.h"
#include "format/checkpoint.h"
#include "format/gguf.h"

typedef struct rp_family rp_family;

/* What generation_config.json asks for, else OpenAI's defaults. */
typedef struct {
    float temperature, top_p, min_p, repetition_penalty;
    int32_t top_k;
} rp_generation_config;

enum { RP_MAX_END_TOKENS = 32, RP_MAX_SUPPRESSED_TOKENS = 1024 };

#define RP_GGUF_EMBEDDINGS_TENSOR "token_embd.weight"
#define RP_ROPE_DIVISORS_TENSOR "rope_freqs.weight"
#define RP_LONG_FACTORS_TENSOR "rope_factors_long.weight"
#define RP_SHORT_FACTORS_TENSOR "rope_factors_short.weight"

typedef struct {
    const rp_family *family;
    rp_spec spec;
    int32_t context_size;       /* at most 2^30 */
    int32_t dual_chunk_context; /* what it claims with dual chunk attention, which we lack; or 0 */
    bool is_wrapped;            /* the checkpoint also has an encoder */
    int32_t end_tokens[RP_MAX_END_TOKENS]; /* from both files, each once, within the vocabulary */
    int32_t n_end_tokens;
    int32_t suppressed[RP_MAX_SUPPRESSED_TOKENS]; /* are never sampled; within the vocabulary */
    int32_t n_suppressed;
    rp_generation_config generation;

    /* How the tensors become the spec's weights. */
    bool is_gguf, tied_embeddings;
    int32_t n_mtp_blocks; /* in a GGUF, the blocks after the spec's layers, which are left aside */
    int32_t rotary_size;  /* RoPE turns this many of a head's first rows, in two halves */
    float gain_offset;    /* is added to each stored weight of a norm */
    float logit_scale;    /* goes into the gain of the last norm */
    const char
        *divisors_tensor; /* in a GGUF, it may hold a divisor for each of RoPE's frequencies */
} rp_config;

/* `model` is a folder or a GGUF file. Refuses by name what the decoder cannot run. */
rp_status rp_config_read(const char *model, rp_config *out, rp_error *err);

/* The same from a folder's JSON files, whatever GGUF files it holds. */
rp_status rp_config_read_folder(const char *folder, rp_config *out, rp_error *err);

/* The same from the two files' objects. `generation` may be NULL. */
rp_status rp_config_parse(const rp_json *model, const rp_json *generation, rp_config *out,
                          rp_error *err);

/* From a GGUF's metadata alone, which leaves out what its tensors show: biases, a tied head and
 * the divisors. */
rp_status rp_config_parse_gguf(const rp_gguf *file, rp_config *out, rp_error *err);

/* Adds the biases and the tied head, which a GGUF shows only by the names of its tensors. */
void rp_config_add_gguf_tensors(const rp_checkpoint *checkpoint, rp_config *out);

#endif

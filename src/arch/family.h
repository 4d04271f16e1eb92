/* arch/family.h: the architectures that the one decoder runs, and how each differs. */
#ifndef RP_ARCH_FAMILY_H
#define RP_ARCH_FAMILY_H

#include <stdbool.h>
#include <stdint.h>

#include "arch/encoder_config.h"
#include "base/error.h"

/* Which layers have a sliding window, where config.json has no `layer_types`. */
typedef enum {
    RP_WINDOWS_NEVER,
    RP_WINDOWS_EVERYWHERE,
    RP_WINDOWS_LATE,    /* from `max_window_layers` on, if `use_sliding_window` */
    RP_WINDOWS_PATTERN, /* all but every `sliding_window_pattern`th, with a RoPE of their own */
} rp_window_rule;

typedef enum {
    RP_BIASES_NEVER,
    RP_BIASES_ON_HEADS,  /* always, on queries, keys and values alone */
    RP_BIASES_ATTENTION, /* if `attention_bias` */
    RP_BIASES_ANY,       /* and in the feed-forward layers if `mlp_bias` */
} rp_bias_rule;

/* What transformers takes for a field that config.json lacks. */
typedef struct {
    int32_t n_layers, hidden_size, feed_forward_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size; /* the last two may be 0: derived */
    int32_t context_size;
    int32_t end_token; /* or -1 */
    double rope_theta;
    bool tied_embeddings;
} rp_family_defaults;

typedef struct {
    const char *model_type;
    rp_family_defaults defaults;
    rp_bias_rule biases;
    rp_window_rule windows;
    bool has_gelu;          /* else SiLU */
    bool norms_heads;       /* each query and key goes through an RMS norm before RoPE */
    bool norms_outputs;     /* and so does what a layer adds to the residual */
    bool scales_embeddings; /* by the root of their size */
    float gain_offset;      /* a norm's gain is its stored weight plus this */
    int32_t query_scalar;   /* if not 0, scores are scaled by `query_pre_attn_scalar`, or this */
} rp_family;

/* A model with other senses, which has a family's decoder in `text_config`. */
typedef struct {
    const char *model_type, *decoder_type;
    rp_sense sense; /* RP_SENSE_NONE: its encoder is left aside */
} rp_wrapper;

/* NULL if the type is no wrapper's. */
const rp_wrapper *rp_wrapper_find(const char *type);

/* Finds a family by its type or a wrapper's, or refuses with the list of those there are. */
rp_status rp_family_find(const char *type, const rp_family **out, rp_error *err);

#endif

/* arch/family.h: the architectures that reprise runs. Each has one file in families/, which serves
 * safetensors and GGUF, and is listed below and in family.c. */
#ifndef RP_ARCH_FAMILY_H
#define RP_ARCH_FAMILY_H

#include "arch/config.h"
#include "arch/settings.h"
#include "arch/tensor_names.h"

/* What transformers takes for a field that config.json lacks. */
typedef struct {
    int32_t n_layers, hidden_size, ffn_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size; /* the last two may be 0: derived */
    int32_t context_size;
    int32_t end_token; /* or -1 */
    double rope_theta;
    float norm_epsilon;
    bool tied_embeddings;
} rp_family_defaults;

struct rp_family {
    const char *model_type; /* in config.json */
    const char *gguf_name;  /* in general.architecture; NULL if it is converted as another family */
    rp_family_defaults defaults;
    /* The sizes are read already, and the spec has Llama's layers, but for their attention. This
     * describes that (see attention.h), and whatever else differs. */
    rp_status (*describe)(rp_settings *settings, rp_config *config);
    const rp_tensor_rule *tensors; /* those that differ from the usual, or NULL */
    bool gguf_pairs_rows; /* llama.cpp's converter puts the two rows of a RoPE pair side by side */
    bool has_long_rope;   /* RoPE may turn only part of a head, and any scaling is LongRoPE */
};

extern const rp_family rp_llama, rp_mistral, rp_ministral, rp_ministral3, rp_qwen2, rp_qwen3,
    rp_qwen3_moe, rp_gemma3, rp_smollm3, rp_granite, rp_granite_moe, rp_phi3;

/* Both refuse with the list of those that there are. The first also takes a wrapper's type, and
 * gives its usual decoder. */
rp_status rp_family_find(const char *model_type, const rp_family **out, rp_error *err);
rp_status rp_family_find_gguf(rp_gguf_string name, const rp_family **out, rp_error *err);

/* A model with other modalities, which has a family's decoder in `text_config`. */
typedef struct {
    const char *model_type;
    const rp_family *decoders[2]; /* the usual one, and another or NULL */
    rp_modality modality;         /* RP_MODALITY_NONE: its encoder is left aside */
} rp_wrapper;

/* NULL if the type is no wrapper's. */
const rp_wrapper *rp_wrapper_find(const char *model_type);

/* Fills in the spec and the length, given the family. A GGUF's vocabulary is counted afterwards. */
rp_status rp_family_describe(rp_settings *settings, rp_config *config);

/* For `describe`: biases on all of attention's projections, if `attention_bias` asks for them. A
 * GGUF shows its biases by its tensors instead. */
rp_status rp_describe_attention_bias(rp_settings *settings, rp_spec *spec);

/* For `describe`: how many experts there are, and how many a token uses. *ffn holds the defaults.
 */
rp_status rp_read_experts(rp_settings *settings, rp_ffn_spec *ffn);

#endif

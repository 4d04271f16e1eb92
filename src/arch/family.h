/* arch/family.h: the architectures that reprise runs. Each has one file in families/, which serves
 * safetensors and GGUF, and is listed below and in family.c. */
#ifndef RP_ARCH_FAMILY_H
#define RP_ARCH_FAMILY_H

#include "arch/config.h"
#include "arch/encoder_config.h"
#include "arch/settings.h"
#include "arch/tensor_names.h"

enum { RP_MAX_HEADS = 4096 };

/* What transformers takes for a field that config.json lacks. */
typedef struct {
    int32_t n_layers, hidden_size;
    int32_t ffn_size; /* 0 if all layers have experts, and the settings have no such field */
    int32_t vocabulary_size;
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
    /* The sizes are read already, with the heads in attention[0], and the spec has Llama's layers,
     * but for their attention. This describes that (see attention.h), and whatever else differs. */
    rp_status (*describe)(rp_settings *settings, rp_config *config);
    /* NULL, or adds what a GGUF shows only by its tensors, apart from biases and a tied head. */
    void (*read_gguf_tensors)(const rp_checkpoint *checkpoint, rp_spec *spec);
    const rp_tensor_rule *tensors; /* those that differ from the usual, or NULL */
    rp_key epsilon_key;            /* of the norms, where it is not Llama's */
    double rotary_part;  /* if not 0, RoPE may turn only part of a head, and this is the default */
    rp_mixer recurrence; /* of a hybrid family: see hybrid.h */
    bool has_single_blocks; /* a layer has either a mixer or a feed-forward */
    bool has_indexer;       /* its attention is sparse, and `layer_types` may say so */
    bool has_long_rope;     /* any scaling of RoPE is LongRoPE */
    bool has_mtp;           /* checkpoints may have layers for multi-token prediction, left aside */
    /* Full and windowed layers differ in their heads, so `describe` reads those. A GGUF must have
     * divisors for RoPE, which are the full layers' alone. */
    bool has_two_head_shapes;
    /* In safetensors the experts' gate and up rows alternate, and their biases end in "_bias". A
     * stack whose name lacks ".weight" holds each matrix transposed. */
    bool interleaves_experts;
    /* Packing leaves out model/balance.h. Users have stored pages of this family, which hit only
     * while its bits stay the same. A new family has no reason to set this. */
    bool is_unbalanced;
    bool gguf_pairs_rows; /* llama.cpp's converter puts the two rows of a RoPE pair side by side */
};

extern const rp_family rp_llama, rp_mistral, rp_ministral, rp_ministral3, rp_qwen2, rp_qwen3,
    rp_qwen3_moe, rp_qwen3_next, rp_qwen3_5, rp_qwen3_5_moe, rp_qwen4_exp, rp_qwen4, rp_qwen4_moe,
    rp_gemma3, rp_smollm3, rp_granite, rp_granite_moe, rp_granite_hybrid, rp_phi3, rp_nemotron_h,
    rp_nemotron_h_moe, rp_lfm2, rp_lfm2_moe, rp_gemma4, rp_gemma4_unified, rp_gpt_oss;

/* How many of the first values in such a head RoPE takes as pairs. */
static inline int32_t rp_rotary_size(const rp_config *config, const rp_attention_spec *heads) {
    return config->family->rotary_part != 0 ? config->rotary_size : heads->head_size;
}

/* Both refuse with the list of those that there are. The first also takes a wrapper's type, and
 * gives its usual decoder. */
rp_status rp_family_find(const char *model_type, const rp_family **out, rp_error *err);
rp_status rp_family_find_gguf(rp_gguf_string name, const rp_family **out, rp_error *err);

/* A model with other modalities, which has a family's decoder in `text_config`. */
typedef struct {
    const char *model_type;
    const rp_family *decoders[2]; /* the usual one, and another or NULL */
    rp_modality modality; /* of an encoder that it never runs without; else RP_MODALITY_NONE */
} rp_wrapper;

/* NULL if the type is no wrapper's. */
const rp_wrapper *rp_wrapper_find(const char *model_type);

/* Fills in the spec and the length, given the family. A GGUF's vocabulary is counted afterwards. */
rp_status rp_family_describe(rp_settings *settings, rp_config *config);

/* For `describe`: refuses heads that cannot be run. */
rp_status rp_check_heads(const rp_settings *settings, const rp_attention_spec *attention);

/* For `describe`: biases on all of attention's projections, if `attention_bias` asks for them. A
 * GGUF shows its biases by its tensors instead. */
rp_status rp_describe_attention_bias(rp_settings *settings, rp_spec *spec);

/* For `describe`: how many experts there are, and how many a token uses. *ffn holds the defaults.
 */
rp_status rp_read_experts(rp_settings *settings, rp_ffn_spec *ffn);

/* For `describe`: a router that scores by sigmoids and a bias, and does not group its experts. */
rp_status rp_read_sigmoid_router(rp_settings *settings, float epsilon, rp_router_spec *router);

/* For `describe`: a size that a GGUF must state. *size holds the default for config.json. */
rp_status rp_read_size(rp_settings *settings, rp_key key, int32_t *size);

/* The same with other bounds. */
rp_status rp_read_stated(rp_settings *settings, rp_key key, int32_t least, int32_t most,
                         int32_t *out);

/* What later families take over from earlier ones. */

/* Qwen's experts, in the layers that have them. `experts` holds the defaults. */
rp_status rp_describe_qwen_experts(rp_settings *settings, rp_ffn_spec experts, rp_spec *spec);

/* Granite's attention and multipliers. `has_rope` is what config.json says. */
rp_status rp_describe_granite(rp_settings *settings, bool has_rope, rp_config *config);

/* Granite's experts in every layer. */
rp_status rp_describe_granite_experts(rp_settings *settings, int32_t shared_size, rp_spec *spec);

#endif

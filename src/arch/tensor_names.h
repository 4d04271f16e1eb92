/* arch/tensor_names.h: what safetensors and GGUF files call the tensors of a layer. */
#ifndef RP_ARCH_TENSOR_NAMES_H
#define RP_ARCH_TENSOR_NAMES_H

#include <stdbool.h>

/* A fused role is one tensor with the rows of the roles that follow it, one after another. */
typedef enum {
    RP_ROLE_NONE,
    RP_ROLE_ATTENTION_NORM,
    RP_ROLE_FUSED_QKV,
    RP_ROLE_QUERY,
    RP_ROLE_KEY,
    RP_ROLE_VALUE,
    RP_ROLE_QUERY_NORM,
    RP_ROLE_KEY_NORM,
    RP_ROLE_OUTPUT,
    RP_ROLE_OUTPUT_NORM,
    RP_ROLE_FFN_NORM,
    RP_ROLE_FUSED_GATE_UP,
    RP_ROLE_GATE,
    RP_ROLE_UP,
    RP_ROLE_DOWN,
    RP_ROLE_DOWN_NORM,
    RP_ROLE_ROUTER,
    RP_ROLE_FUSED_EXPERT_GATE_UP,
    RP_ROLE_EXPERT_GATE,
    RP_ROLE_EXPERT_UP,
    RP_ROLE_EXPERT_DOWN,
    RP_ROLES,
} rp_role;

/* Names stand between the layer's number and ".weight" or ".bias". A NULL leaves the usual one.
 * In an expert's name, # is its number; without one, the tensor stacks all experts. A list of rules
 * ends with {0}. */
typedef struct {
    rp_role role;
    const char *safetensors, *gguf;
} rp_tensor_rule;

/* The name in `rules`, which may be NULL; or NULL if they give none. */
const char *rp_tensor_name_in(const rp_tensor_rule *rules, rp_role role, bool is_gguf);

/* The names of Llama, and of the first family that had each later role. */
extern const rp_tensor_rule rp_usual_tensors[];

#endif

/* model/roles.h: binds a decoder's tensors by their roles, whatever the checkpoint calls them. For
 * the files that make rp_weights. */
#ifndef RP_MODEL_ROLES_H
#define RP_MODEL_ROLES_H

#include "arch/family.h"
#include "model/binding.h"

typedef struct {
    const rp_config *config;
    rp_binder *to;
    const char *body, *head; /* what the decoder's names start with, and the output head's name */
    int32_t layer;           /* the one being bound, or -1 outside the layers */
    int32_t expert;          /* or -1 outside the routed experts */
} rp_role_binder;

typedef struct {
    char text[128];
} rp_tensor_name;

/* Finds out how the checkpoint's names start. */
rp_role_binder rp_role_binder_begin(const rp_config *config, rp_binder *to);

/* Of the role's names, the one that the checkpoint has, or else the first. */
rp_tensor_name rp_role_name(const rp_role_binder *binder, rp_tensor_role role);
bool rp_role_exists(const rp_role_binder *binder, rp_tensor_role role);

/* Accepts the role's tensors, if the checkpoint has them, although nothing reads them. */
void rp_role_leave_aside(const rp_role_binder *binder, rp_tensor_role role);

/* Some rows of a role's tensor. */
typedef struct {
    rp_tensor_role role;
    int32_t total; /* rows that the tensor has */
    int32_t first, count;
    rp_order order;
} rp_role_rows;

static inline rp_role_rows rp_all_rows(rp_tensor_role role, int32_t count) {
    return (rp_role_rows){.role = role, .total = count, .count = count};
}

/* Which tensors make a linear layer. */
typedef struct {
    rp_role_rows parts[RP_MAX_SOURCES]; /* zeros follow the last */
    rp_tensor_role
        fused; /* one tensor that may stand for all of the parts' roles, or RP_ROLE_NONE */
    int32_t n_inputs;
    bool has_bias, keeps_16_bits;
    rp_head_order heads; /* these two are as in a section */
    rp_order inputs;
} rp_linear_recipe;

/* Lays out the matrix and the bias, given the layer's output and its mode. */
rp_status rp_bind_linear(rp_role_binder *binder, const rp_linear_recipe *recipe, rp_linear *linear);

/* The gain of a norm, to which the family's offset is added. `heads` may be {0}. */
rp_status rp_bind_gain(rp_role_binder *binder, rp_tensor_role role, int32_t size,
                       rp_head_order heads, const float **gain);

/* The same for a norm on the residual. */
rp_status rp_bind_norm(rp_role_binder *binder, rp_tensor_role role, const float **gain);

/* Adds rows to a section's sources. `row` has the sizes of one row; with none it is one value. */
rp_status rp_take_weight_rows(rp_role_binder *binder, const rp_role_rows *rows, rp_sizes row,
                              rp_section *section);
rp_status rp_take_bias_rows(rp_role_binder *binder, const rp_role_rows *rows, rp_section *section);

#endif

/* arch/attention.h: how a family describes its attention. It reads a plan, changes what is
 * particular to it, and has the plan written into the spec. */
#ifndef RP_ARCH_ATTENTION_H
#define RP_ARCH_ATTENTION_H

#include "arch/rope.h"

typedef struct {
    rp_rope rope, window_rope;
    float score_divisor;
    float query_growth; /* these three are as in the spec */
    int32_t query_period;
    bool has_gate;
    int32_t window; /* or 0 */
    /* Of the layers with the window; or zeros, if they have the heads of the others. */
    int32_t window_kv_heads, window_head_size;
    /* Unless the settings list each layer's type, the layers from the first on have the window,
     * except every `full_period`th, if that is not 0. */
    int32_t first_windowed, full_period;
} rp_attention_plan;

/* Llama's: one RoPE, no window, and scores divided by the root of a head's size. */
rp_status rp_attention_read(rp_settings *settings, rp_config *config, rp_attention_plan *out);

/* The same with no RoPE at all. */
rp_attention_plan rp_attention_without_rope(rp_config *config);

/* `usual` is the window of a model whose settings do not mention one. */
rp_status rp_attention_read_window(rp_settings *settings, int32_t usual, rp_attention_plan *plan);

/* Both add a kind of attention to the spec, which sees all tokens. The second also adds a kind for
 * the layers that have the window, if any do. */
void rp_attention_describe(const rp_attention_plan *plan, rp_config *config);
rp_status rp_attention_describe_windows(rp_settings *settings, const rp_attention_plan *plan,
                                        rp_config *config);

/* The second of those in two steps: which layers have the window, and then the kinds. */
rp_status rp_attention_choose_layers(rp_settings *settings, const rp_attention_plan *plan,
                                     rp_spec *spec);
rp_status rp_attention_describe_chosen(rp_settings *settings, const rp_attention_plan *plan,
                                       rp_config *config);

#endif

/* Mistral: Llama with a sliding window. Ministral 8B lists the layers that have it. */
#include "arch/attention.h"
#include "arch/family.h"

static rp_status describe(rp_settings *settings, rp_config *config) {
    rp_attention_plan plan;
    RP_TRY(rp_attention_read(settings, config, &plan));
    RP_TRY(rp_attention_read_window(settings, 4096, &plan));
    return rp_attention_describe_windows(settings, &plan, config);
}

#define DEFAULTS                                                                                   \
    { 32, 4096, 14336, 32000, 32, 8, 0, 131072, 2, 1e4, 1e-6F, false }

const rp_family rp_mistral = {
    .model_type = "mistral", .defaults = DEFAULTS, .describe = describe, .is_unbalanced = true};
const rp_family rp_ministral = {
    .model_type = "ministral", .defaults = DEFAULTS, .describe = describe, .is_unbalanced = true};

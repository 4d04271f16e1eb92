#include "arch/family.h"

#include <string.h>

#include "base/buffer.h"

static const rp_family *const families[] = {
    &rp_llama,          &rp_mistral,     &rp_ministral,      &rp_ministral3, &rp_qwen2,
    &rp_qwen3,          &rp_qwen3_moe,   &rp_qwen3_next,     &rp_qwen3_5,    &rp_qwen3_5_moe,
    &rp_qwen4_exp,      &rp_qwen4,       &rp_qwen4_moe,      &rp_gemma3,     &rp_smollm3,
    &rp_granite,        &rp_granite_moe, &rp_granite_hybrid, &rp_phi3,       &rp_nemotron_h,
    &rp_nemotron_h_moe, &rp_lfm2,        &rp_lfm2_moe,       &rp_gemma4,     &rp_gemma4_unified,
    &rp_gpt_oss,
};

static const rp_wrapper wrappers[] = {
    {"mistral3", {&rp_mistral, &rp_ministral3}, RP_MODALITY_NONE},
    {"gemma3", {&rp_gemma3}, RP_MODALITY_NONE},
    {"gemma4", {&rp_gemma4}, RP_MODALITY_NONE},
    {"gemma4_unified", {&rp_gemma4_unified}, RP_MODALITY_NONE},
    {"qwen3_5", {&rp_qwen3_5}, RP_MODALITY_NONE},
    {"qwen3_5_moe", {&rp_qwen3_5_moe}, RP_MODALITY_NONE},
    {"qwen4_exp", {&rp_qwen4_exp}, RP_MODALITY_NONE},
    {"qwen4", {&rp_qwen4}, RP_MODALITY_NONE},
    {"qwen4_moe", {&rp_qwen4_moe}, RP_MODALITY_NONE},
    {"idefics3", {&rp_llama}, RP_MODALITY_VISION},
    {"smolvlm", {&rp_llama}, RP_MODALITY_VISION},
    {"qwen2_audio", {&rp_qwen2}, RP_MODALITY_AUDIO},
};

const rp_wrapper *rp_wrapper_find(const char *model_type) {
    for (size_t i = 0; i < RP_COUNT(wrappers); i++) {
        if (strcmp(wrappers[i].model_type, model_type) == 0) return &wrappers[i];
    }
    return NULL;
}

static const char *name_of(const rp_family *family, bool in_gguf) {
    return in_gguf ? family->gguf_name : family->model_type;
}

static rp_status find(rp_gguf_string name, bool in_gguf, const rp_family **out, rp_error *err) {
    for (size_t i = 0; i < RP_COUNT(families); i++) {
        *out = families[i];
        if (name_of(*out, in_gguf) && rp_gguf_equals(name, name_of(*out, in_gguf))) return RP_OK;
    }
    *out = NULL;
    rp_buffer known = {0};
    for (size_t i = 0; i < RP_COUNT(families); i++) {
        const char *own = name_of(families[i], in_gguf);
        /* Two families may differ only in their names in GGUF. A wrapper's name stands for its
         * "_text" form too, which keeps the list within a message. */
        const char *last = i > 0 ? name_of(families[i - 1], in_gguf) : NULL;
        if (!own || strstr(own, "_text") || (last && strcmp(own, last) == 0)) continue;
        rp_buffer_printf(&known, "%s%s", i ? ", " : "", own);
    }
    for (size_t i = 0; !in_gguf && i < RP_COUNT(wrappers); i++) {
        rp_buffer_printf(&known, ", %s", wrappers[i].model_type);
    }
    rp_error_set(err, "the architecture '%.*s' is not supported; reprise runs: %s",
                 rp_gguf_shown(name), name.data, rp_buffer_string(&known));
    rp_buffer_free(&known);
    return RP_UNSUPPORTED;
}

rp_status rp_family_find(const char *model_type, const rp_family **out, rp_error *err) {
    const rp_wrapper *wrapper = rp_wrapper_find(model_type);
    if (wrapper) model_type = wrapper->decoders[0]->model_type;
    return find((rp_gguf_string){model_type, strlen(model_type)}, false, out, err);
}

rp_status rp_family_find_gguf(rp_gguf_string name, const rp_family **out, rp_error *err) {
    return find(name, true, out, err);
}

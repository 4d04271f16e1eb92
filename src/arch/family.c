#include "arch/family.h"

#include <string.h>

#include "base/buffer.h"

static const rp_family *const families[] = {
    &rp_llama,     &rp_mistral, &rp_ministral, &rp_ministral3, &rp_qwen2,       &rp_qwen3,
    &rp_gemma3,  &rp_smollm3,   &rp_granite,    &rp_phi3,
};

static const rp_wrapper wrappers[] = {
    {"mistral3", {&rp_mistral, &rp_ministral3}, RP_SENSE_NONE},
    {"gemma3", {&rp_gemma3}, RP_SENSE_NONE},
    {"idefics3", {&rp_llama}, RP_SENSE_SIGHT},
    {"smolvlm", {&rp_llama}, RP_SENSE_SIGHT},
    {"qwen2_audio", {&rp_qwen2}, RP_SENSE_HEARING},
};

const rp_wrapper *rp_wrapper_find(const char *model_type) {
    for (size_t i = 0; i < RP_COUNT(wrappers); i++) {
        if (strcmp(wrappers[i].model_type, model_type) == 0) return &wrappers[i];
    }
    return NULL;
}

static rp_status find(rp_gguf_string name, bool in_gguf, const rp_family **out, rp_error *err) {
    rp_buffer known = {0};
    *out = NULL;
    for (size_t i = 0; i < RP_COUNT(families); i++) {
        const char *own = in_gguf ? families[i]->gguf_name : families[i]->model_type;
        if (!own) continue;
        if (rp_gguf_equals(name, own)) *out = families[i];
        rp_buffer_printf(&known, "%s%s", i ? ", " : "", own);
    }
    for (size_t i = 0; !in_gguf && i < RP_COUNT(wrappers); i++) {
        if (rp_gguf_equals(name, wrappers[i].model_type)) *out = wrappers[i].decoders[0];
        rp_buffer_printf(&known, ", %s", wrappers[i].model_type);
    }
    if (!*out) {
        rp_error_set(err, "the architecture '%.*s' is not supported; reprise runs: %s",
                     rp_gguf_shown(name), name.data, rp_buffer_string(&known));
    }
    rp_buffer_free(&known);
    return *out ? RP_OK : RP_UNSUPPORTED;
}

rp_status rp_family_find(const char *model_type, const rp_family **out, rp_error *err) {
    return find((rp_gguf_string){model_type, strlen(model_type)}, false, out, err);
}

rp_status rp_family_find_gguf(rp_gguf_string name, const rp_family **out, rp_error *err) {
    return find(name, true, out, err);
}

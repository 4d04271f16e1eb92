/* The fields that say how a request uses the cache and the context. For salts, see salt.h. */
#include "server/fields.h"

static rp_status read_least_run(const rp_field_input *input, rp_error *err) {
    rp_request *request = &input->settings->request;
    int32_t count = 0;
    RP_TRY(rp_json_field_int(input->object, input->name, 0, INT32_MAX, &count, err));
    /* llama.cpp's clients send it unasked, so it is no reason to refuse them. */
    if (!input->call->service->allow_shift) return RP_OK;
    if (count > 0) {
        request->least_run = count;
        request->reuse = RP_REUSE_SHIFT;
    } else {
        input->settings->never_shift = true;
        if (request->reuse == RP_REUSE_SHIFT) request->reuse = RP_REUSE_EXACT;
    }
    return RP_OK;
}

static rp_status read_cache_prompt(const rp_field_input *input, rp_error *err) {
    rp_reuse *reuse = &input->settings->request.reuse;
    bool cache = true;
    RP_TRY(rp_json_field_bool(input->object, input->name, &cache, err));
    if (!cache) {
        *reuse = RP_REUSE_OFF;
    } else if (*reuse == RP_REUSE_OFF) {
        *reuse = RP_REUSE_EXACT;
    }
    return RP_OK;
}

static rp_status read_reuse(const rp_field_input *input, rp_error *err) {
    rp_reuse *reuse = &input->settings->request.reuse;
    if (rp_json_equals(input->value, "off")) {
        *reuse = RP_REUSE_OFF;
    } else if (rp_json_equals(input->value, "exact")) {
        *reuse = RP_REUSE_EXACT;
    } else if (!rp_json_equals(input->value, "shift")) {
        return rp_fail_field(err, RP_INVALID, input->name,
                             "must be \"exact\", \"shift\" or \"off\"");
    } else if (input->call->service->allow_shift) {
        *reuse = input->settings->never_shift ? RP_REUSE_EXACT : RP_REUSE_SHIFT;
    } else if (input->call->service->info.is_recurrent) {
        return rp_refuse_shift(err);
    } else {
        return rp_fail_field(err, RP_UNSUPPORTED, input->name,
                             "may be \"shift\" only if the server was started with --allow-shift");
    }
    return RP_OK;
}

static rp_status read_prune(const rp_field_input *input, const char *on, const char *off,
                            rp_error *err) {
    input->settings->prune = rp_json_equals(input->value, on);
    if (input->settings->prune || rp_json_equals(input->value, off)) return RP_OK;
    return rp_fail_field(err, RP_INVALID, input->name, "must be \"%s\" or \"%s\"", on, off);
}

static rp_status read_truncation(const rp_field_input *input, rp_error *err) {
    return read_prune(input, "auto", "disabled", err);
}

static rp_status read_overflow(const rp_field_input *input, rp_error *err) {
    return read_prune(input, "prune", "error", err);
}

const rp_field rp_cache_fields[] = {
    RP_CUSTOM("n_cache_reuse", read_least_run),
    RP_CUSTOM("cache_prompt", read_cache_prompt),
    RP_CUSTOM("reuse", read_reuse),
    RP_INT("num_assistant_tokens", request.draft_tokens, 0, INT32_MAX),
    RP_INT("max_ngram_size", request.draft_ngram, 0, INT32_MAX),
    RP_INT("kv_budget", request.kv_budget, 0, INT32_MAX),
    RP_CUSTOM("truncation", read_truncation),
    RP_CUSTOM("overflow", read_overflow),
    {0},
};

#include "server/call.h"

#include "base/alloc.h"

/* 53 bits, so that a JavaScript client can send it back. */
static uint64_t draw_seed(void) {
    return rp_random() >> 11;
}

rp_call rp_call_begin(const rp_service *service) {
    rp_call call = {
        .service = service,
        .settings = {.request = service->defaults,
                     .add_special = true,
                     .add_generation_prompt = true,
                     .prune = service->prune},
    };
    call.settings.request.sampling.seed = draw_seed();
    return call;
}

void rp_call_free(rp_call *call) {
    for (size_t i = 0; i < call->n_items; i++) rp_prompt_free(&call->items[i].prompt);
    for (size_t i = 0; i < call->n_grammars; i++) rp_grammar_free(&call->grammars[i]);
    for (size_t i = 0; i < call->n_owned; i++) rp_free(call->owned[i]);
    rp_free(call->owned);
    *call = (rp_call){0};
}

void *rp_call_alloc(rp_call *call, size_t count, size_t size) {
    if (!rp_grow(&call->owned, &call->owned_capacity, call->n_owned + 1, sizeof *call->owned)) {
        return NULL;
    }
    void *memory = rp_alloc(count, size);
    if (memory) call->owned[call->n_owned++] = memory;
    return memory;
}

void rp_call_draw_seeds(rp_call *call) {
    for (size_t i = 0; i < call->n_items; i++) {
        rp_settings *settings = &call->items[i].settings;
        if (!settings->seed_given) settings->request.sampling.seed = draw_seed();
    }
}

rp_status rp_call_make_items(rp_call *call, size_t count, rp_error *err) {
    call->items = rp_call_alloc(call, count, sizeof *call->items);
    if (!call->items) return rp_no_memory(err);
    call->n_items = count;
    for (size_t i = 0; i < count; i++) call->items[i].settings = call->settings;
    return RP_OK;
}

rp_status rp_read_token_id(const rp_service *service, const rp_json *value, const char *key,
                           int32_t *out, rp_error *err) {
    int64_t id;
    if (!rp_json_int(value, &id) || id < 0 || id >= service->info.vocabulary_size) {
        return rp_fail_field(err, RP_INVALID, key, "must hold token ids, integers from 0 to %d",
                             service->info.vocabulary_size - 1);
    }
    *out = (int32_t)id;
    return RP_OK;
}

/* What the tokenizer keeps is shared as the cache is. */
const rp_text_owner *rp_call_owner(const rp_call *call, rp_text_owner *room) {
    const rp_request *request = &call->settings.request;
    if (!call->key || request->reuse == RP_REUSE_OFF) return NULL;
    *room = (rp_text_owner){*call->key, request->tenant.salt};
    return room;
}

/* Appends a string or a token id to the prompt. */
static rp_status read_element(const rp_call *call, const rp_json *element, const char *key,
                              bool text_allowed, rp_prompt *prompt, rp_error *err) {
    const rp_tokenizer *tokenizer = call->service->tokenizer;
    size_t size;
    const char *text = rp_json_string(element, &size);
    if (text && text_allowed) {
        const bool add_special = call->settings.add_special && prompt->tokens.count == 0;
        rp_text_owner owner;
        const int32_t context_size = call->service->info.context_size;
        size_t at_least = prompt->tokens.count > (size_t)context_size ? prompt->tokens.count : 0;
        if (!at_least) {
            RP_TRY(rp_tokenizer_encode_within(tokenizer, rp_call_owner(call, &owner), text, size,
                                              NULL, add_special, (size_t)context_size,
                                              &prompt->tokens, &at_least, err));
        }
        if (at_least) return rp_refuse_long_prompt(context_size, at_least, true, err);
    } else {
        int32_t id;
        RP_TRY(rp_read_token_id(call->service, element, key, &id, err));
        rp_tokens_push(&prompt->tokens, id);
        if (call->settings.echo) text = rp_tokenizer_bytes(tokenizer, id, &size);
    }
    if (call->settings.echo) rp_buffer_append(&prompt->text, text, size);
    return prompt->tokens.failed || prompt->text.failed ? rp_no_memory(err) : RP_OK;
}

static rp_status read_prompt(const rp_call *call, const rp_json *value, const char *key,
                             unsigned forms, rp_prompt *prompt, rp_error *err) {
    static const char *const wanted[] = {
        [RP_PROMPT_TEXT] = "a string",
        [RP_PROMPT_IDS] = "an array of token ids",
        [RP_PROMPT_TEXT | RP_PROMPT_IDS] = "a string or an array of token ids",
    };
    const rp_json_type type = rp_json_type_of(value);
    if (type == RP_JSON_STRING && forms & RP_PROMPT_TEXT) {
        RP_TRY(read_element(call, value, key, true, prompt, err));
    } else if (type == RP_JSON_ARRAY && forms & RP_PROMPT_IDS) {
        for (size_t i = 0; i < rp_json_count(value); i++) {
            const bool text_allowed = forms & RP_PROMPT_MIXED;
            RP_TRY(read_element(call, rp_json_at(value, i), key, text_allowed, prompt, err));
        }
    } else {
        return rp_fail_field(err, RP_INVALID, key, "must be %s, or a list of such prompts, not %s",
                             wanted[forms & ~RP_PROMPT_MIXED], rp_json_type_name(type));
    }
    if (prompt->tokens.count == 0) return rp_fail_field(err, RP_INVALID, key, "must not be empty");
    const int32_t context_size = call->service->info.context_size;
    if (prompt->tokens.count <= (size_t)context_size) return RP_OK;
    return rp_refuse_long_prompt(context_size, prompt->tokens.count, false, err);
}

/* An array with a number in it is one prompt. */
static bool is_list_of_prompts(const rp_json *value) {
    if (rp_json_type_of(value) != RP_JSON_ARRAY) return false;
    for (size_t i = 0; i < rp_json_count(value); i++) {
        const rp_json_type type = rp_json_type_of(rp_json_at(value, i));
        if (type == RP_JSON_INT || type == RP_JSON_FLOAT) return false;
    }
    return true;
}

rp_status rp_call_read_prompts(rp_call *call, const rp_json *body, const char *key, unsigned forms,
                               rp_error *err) {
    const rp_json *value = rp_json_get(body, key);
    if (!value) return rp_fail_field(err, RP_INVALID, key, "is required");
    call->is_batch = is_list_of_prompts(value);
    const size_t count = call->is_batch ? rp_json_count(value) : 1;
    if (count == 0) return rp_fail_field(err, RP_INVALID, key, "must not be empty");
    if (count > RP_MAX_WAITING) { /* not a 429: it would never get in */
        return rp_fail_field(err, RP_INVALID, key, "holds %zu prompts; the limit is %d", count,
                             RP_MAX_WAITING);
    }
    RP_TRY(rp_call_make_items(call, count, err));
    for (size_t i = 0; i < count; i++) {
        const rp_json *prompt = call->is_batch ? rp_json_at(value, i) : value;
        RP_TRY(read_prompt(call, prompt, key, forms, &call->items[i].prompt, err));
    }
    return RP_OK;
}

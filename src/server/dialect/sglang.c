/* SGLang's /generate. Its stream's events are cumulative: each holds the whole reply so far. */
#include "server/dialect/dialect.h"
#include "server/fields.h"
#include "server/output_format.h"
#include "server/render.h"
#include "server/salt.h"

static const rp_field fields[] = {
    RP_FLAG("stream", stream),
    RP_FLAG("return_text_in_logprobs", logprob_text),
    RP_INT("logprob_start_len", request.prompt_logprobs_from, -1, INT32_MAX),
    RP_INT("top_logprobs_num", request.n_logprobs, 0, RP_MAX_TOP_LOGPROBS),
    {0},
};

/* Fields that belong in "sampling_params". They count at the top of the request too. */
static const rp_field parameter_fields[] = {
    RP_LIMIT("max_tokens", 0),
    RP_LIMIT("max_new_tokens", 0),
    RP_CUSTOM("response_format", rp_field_output_format),
    RP_INSTEAD("logprobs", "set 'return_logprob' at the top of the request"),
    RP_INSTEAD("require_reasoning", "use /v1/chat/completions"),
    RP_INSTEAD("max_thinking_tokens", "use /v1/chat/completions, with 'thinking_budget_tokens'"),
    {0},
};

/* Fields that shape the whole reply, so that one prompt's parameters cannot have them. */
static const rp_field misplaced_fields[] = {
    RP_INSTEAD("stream", "put it at the top of the request"),
    RP_INSTEAD("return_logprob", "put it at the top of the request"),
    RP_INSTEAD("top_logprobs_num", "put it at the top of the request"),
    RP_INSTEAD("return_text_in_logprobs", "put it at the top of the request"),
    {.name = "logprob_start_len",
     .read = rp_field_only_null,
     .word = "put it at the top of the request"},
    {0},
};

/* From the top of the request, or from "sampling_params". */
static rp_status read_settings(const rp_json *object, rp_call *call, rp_settings *settings,
                               rp_error *err) {
    RP_TRY(rp_fields_read(rp_sampling_fields, object, call, settings, err));
    RP_TRY(rp_fields_read(rp_cache_fields, object, call, settings, err));
    RP_TRY(rp_fields_read(rp_refused_fields, object, call, settings, err));
    return rp_fields_read(parameter_fields, object, call, settings, err);
}

static rp_status read_parameters(const rp_json *parameters, rp_call *call, rp_settings *settings,
                                 rp_error *err) {
    if (parameters && rp_json_type_of(parameters) != RP_JSON_OBJECT) {
        return rp_fail_field(err, RP_INVALID, "sampling_params",
                             "must be an object, or a list of one for each prompt");
    }
    RP_TRY(rp_fields_read(misplaced_fields, parameters, call, settings, err));
    return read_settings(parameters, call, settings, err);
}

static rp_status read_prompts(const rp_json *body, bool one_tenant, rp_call *call, rp_error *err) {
    const bool has_text = rp_json_get(body, "text"), has_ids = rp_json_get(body, "input_ids");
    if (has_text == has_ids) {
        return rp_fail_field(err, RP_INVALID, "text", "or 'input_ids' is required, and not both");
    }
    return rp_call_read_salted_prompts(call, body, has_text ? "text" : "input_ids",
                                       has_text ? RP_PROMPT_TEXT : RP_PROMPT_IDS, one_tenant, err);
}

static rp_status parse(const rp_json *body, rp_call *call, rp_error *err) {
    rp_settings *settings = &call->settings;
    bool logprobs = false;
    settings->show_ids = true;
    settings->request.n_logprobs = 0;
    RP_TRY(rp_key_fields_read(call, err));
    RP_TRY(read_settings(body, call, settings, err));
    RP_TRY(rp_fields_read(fields, body, call, settings, err));
    RP_TRY(rp_json_field_bool(body, "return_logprob", &logprobs, err));
    if (!logprobs) settings->request.n_logprobs = settings->request.prompt_logprobs_from = -1;

    const rp_json *parameters = rp_json_get(body, "sampling_params");
    const bool one_each = rp_json_type_of(parameters) == RP_JSON_ARRAY;
    if (!one_each) RP_TRY(read_parameters(parameters, call, settings, err));
    RP_TRY(read_prompts(body, !one_each && !rp_has_salt(parameters), call, err));
    if (one_each && rp_json_count(parameters) != call->n_items) {
        return rp_fail_field(err, RP_INVALID, "sampling_params", "has %zu entries for %zu prompts",
                             rp_json_count(parameters), call->n_items);
    }
    for (size_t i = 0; i < call->n_items; i++) {
        rp_item *item = &call->items[i];
        const rp_json *own = one_each ? rp_json_at(parameters, i) : parameters;
        if (one_each) RP_TRY(read_parameters(own, call, &item->settings, err));
        RP_TRY(rp_salts_read(own, &item->settings, err));
        int32_t *from = &item->settings.request.prompt_logprobs_from;
        if (*from >= (int64_t)item->prompt.tokens.count) *from = -1;
    }
    rp_call_draw_seeds(call);
    return RP_OK;
}

static void write_triple(const rp_call *call, int32_t token, float logprob, rp_writer *writer) {
    rp_write_array(writer, NULL);
    rp_write_float(writer, NULL, logprob);
    rp_write_int(writer, NULL, token);
    if (call->settings.logprob_text) {
        rp_render_token(writer, NULL, call->service->tokenizer, token);
    } else {
        rp_write_null(writer, NULL);
    }
    rp_write_array_end(writer);
}

static void write_logprobs(const rp_call *call, const char *key, const char *top_key,
                           const rp_token_list *list, rp_writer *writer) {
    rp_write_array(writer, key);
    for (size_t i = 0; i < list->count; i++) {
        write_triple(call, list->items[i].token, list->items[i].logprob, writer);
    }
    rp_write_array_end(writer);
    if (call->settings.request.n_logprobs == 0) return;

    rp_write_array(writer, top_key);
    for (size_t i = 0; i < list->count; i++) {
        const rp_scored_token *scored = &list->items[i];
        if (scored->n_top == 0) { /* the prompt's first token */
            rp_write_null(writer, NULL);
            continue;
        }
        rp_write_array(writer, NULL);
        for (int32_t k = 0; k < scored->n_top; k++) {
            const rp_token_value *top = &list->top[scored->first_top + (size_t)k];
            write_triple(call, top->token, top->value, writer);
        }
        rp_write_array_end(writer);
    }
    rp_write_array_end(writer);
}

static void write_finish(const rp_choice *choice, rp_writer *writer) {
    const rp_finish finish = choice->summary.finish;
    rp_write_object(writer, "finish_reason");
    rp_write_text(writer, "type", finish == RP_FINISH_LENGTH ? "length" : "stop");
    if (finish == RP_FINISH_LENGTH) {
        rp_write_uint(writer, "length", choice->tokens.count);
    } else if (finish == RP_FINISH_END_TOKEN) {
        rp_write_int(writer, "matched", choice->tokens.items[choice->tokens.count - 1].token);
    } else {
        const rp_stop *stop = &choice->result->item->settings.request.stops[choice->summary.stop];
        rp_write_string(writer, "matched", stop->text, stop->size);
    }
    rp_write_object_end(writer);
}

static void write_choice(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    const rp_call *call = reply->call;
    const rp_result *result = choice->result;
    const rp_totals totals = rp_choice_total(choice);

    rp_write_object(writer, NULL);
    rp_write_uint(writer, "index", choice->index);
    rp_write_string(writer, "text", rp_buffer_string(&choice->text), choice->text.size);
    rp_render_ids(writer, "output_ids", &choice->tokens, 0);
    rp_write_object(writer, "meta_info");
    rp_write_text(writer, "id", reply->id);
    rp_write_int(writer, "prompt_tokens", totals.prompt_tokens);
    rp_write_int(writer, "completion_tokens", totals.generated_tokens);
    rp_write_int(writer, "cached_tokens", totals.cached_tokens);
    if (call->settings.request.n_logprobs >= 0) {
        write_logprobs(call, "input_token_logprobs", "input_top_logprobs", &result->prompt_tokens,
                       writer);
        write_logprobs(call, "output_token_logprobs", "output_top_logprobs", &choice->tokens,
                       writer);
    }
    if (choice->finished) {
        write_finish(choice, writer);
    } else {
        rp_write_null(writer, "finish_reason");
    }
    rp_write_object_end(writer);
    if (choice->finished) rp_render_report(writer, &totals, &result->item->settings);
    rp_write_object_end(writer);
}

static void write_reply(const rp_reply *reply, rp_writer *writer) {
    const bool is_list = reply->call->is_batch || reply->n_choices > 1;
    if (is_list) rp_write_array(writer, NULL);
    for (size_t i = 0; i < reply->n_choices; i++) write_choice(reply, &reply->choices[i], writer);
    if (is_list) rp_write_array_end(writer);
}

static void write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    rp_writer writer = rp_sse_begin(out);
    write_choice(reply, choice, &writer);
    rp_sse_end(&writer);
}

static void write_end(const rp_reply *reply, rp_buffer *out) {
    (void)reply;
    rp_buffer_text(out, "data: [DONE]\n\n");
}

const rp_dialect rp_sglang = {parse, write_reply, write_chunk, write_end, rp_fault_write, NULL};

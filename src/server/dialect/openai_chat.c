/* OpenAI's /v1/chat/completions. */
#include "server/dialect/openai.h"
#include "server/render.h"

static rp_status read_logprobs(const rp_field_input *input, rp_error *err) {
    bool wanted = false;
    RP_TRY(rp_json_field_bool(input->object, input->name, &wanted, err));
    input->settings->request.n_logprobs = wanted ? 0 : -1;
    return RP_OK;
}

static rp_status read_top_logprobs(const rp_field_input *input, rp_error *err) {
    int32_t count = 0, *n_logprobs = &input->settings->request.n_logprobs;
    RP_TRY(rp_json_field_int(input->object, input->name, 0, RP_MAX_TOP_LOGPROBS, &count, err));
    if (count > 0 && *n_logprobs < 0) {
        return rp_fail_field(err, RP_INVALID, "top_logprobs", "needs 'logprobs' to be true");
    }
    if (count > 0) *n_logprobs = count;
    return RP_OK;
}

static rp_status check_functions(const rp_field_input *input, rp_error *err) {
    const rp_json *value = input->value;
    if (rp_json_equals(value, "none") || rp_json_equals(value, "auto") ||
        (rp_json_type_of(value) == RP_JSON_ARRAY && rp_json_count(value) == 0)) {
        return RP_OK;
    }
    return rp_fail_field(err, RP_UNSUPPORTED, input->name, "is not supported; use '%s'",
                         input->field->word);
}

static rp_status check_modalities(const rp_field_input *input, rp_error *err) {
    if (rp_json_count(input->value) == 1 && rp_json_equals(rp_json_at(input->value, 0), "text")) {
        return RP_OK;
    }
    return rp_fail_field(err, RP_UNSUPPORTED, "modalities", "is supported only as [\"text\"]");
}

static const rp_field fields[] = {
    RP_CUSTOM("logprobs", read_logprobs),
    RP_CUSTOM("top_logprobs", read_top_logprobs),
    RP_FLAG("add_generation_prompt", add_generation_prompt),
    {.name = "functions", .read = check_functions, .word = "tools"},
    {.name = "function_call", .read = check_functions, .word = "tool_choice"},
    RP_CUSTOM("thinking", rp_field_thinking),
    RP_CUSTOM("modalities", check_modalities),
    RP_ONLY_NULL("audio"),
    RP_ONLY_NULL("web_search_options"),
    RP_ONLY_EMPTY("continue_final_message"),
    RP_ONLY_EMPTY("chat_template"),
    RP_ONLY_EMPTY("documents"),
    RP_ONLY_EMPTY("echo"),
    {0},
};

/* Joins what the parts of one kind have not sent. Writes nothing, and returns false, if that is
 * empty. */
static bool write_texts(rp_writer *writer, const char *key, const rp_choice *choice,
                        rp_part_kind kind) {
    rp_buffer joined = {0};
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        size_t size;
        const char *text = rp_part_text(&choice->parts.items[i], &size);
        if (choice->parts.items[i].kind == kind) rp_buffer_append(&joined, text, size);
    }
    const bool has_text = joined.size > 0;
    if (has_text) rp_write_string(writer, key, joined.data, joined.size);
    writer->out->failed |= joined.failed;
    rp_buffer_free(&joined);
    return has_text;
}

static void write_call(rp_writer *writer, const rp_part *call, bool is_stream) {
    size_t size;
    const char *arguments = rp_part_text(call, &size);
    rp_write_object(writer, NULL);
    if (is_stream) rp_write_uint(writer, "index", call->call_index);
    if (!call->start_sent) {
        rp_write_text(writer, "id", call->id);
        rp_write_text(writer, "type", "function");
    }
    rp_write_object(writer, "function");
    if (!call->start_sent) rp_write_text(writer, "name", call->name);
    rp_write_string(writer, "arguments", arguments, size);
    rp_write_object_end(writer);
    rp_write_object_end(writer);
}

static void write_calls(rp_writer *writer, const rp_choice *choice, bool is_stream) {
    size_t n_written = 0;
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        const rp_part *part = &choice->parts.items[i];
        if (part->kind != RP_PART_CALL) continue;
        if (part->start_sent && part->text_sent == part->text.size) continue;
        if (n_written++ == 0) rp_write_array(writer, "tool_calls");
        write_call(writer, part, is_stream);
    }
    if (n_written > 0) rp_write_array_end(writer);
}

static void write_message(rp_writer *writer, const rp_choice *choice, bool is_stream) {
    rp_write_object(writer, is_stream ? "delta" : "message");
    if (!choice->opened) rp_write_text(writer, "role", "assistant");
    const bool has_content = write_texts(writer, "content", choice, RP_PART_TEXT);
    const bool lists_only_tokens = !choice->finished && !rp_choice_has_text(choice);
    if (!has_content && (!choice->opened || lists_only_tokens)) {
        rp_write_text(writer, "content", choice->parts.n_calls > 0 ? NULL : "");
    }
    if (!choice->result->item->settings.hides_reasoning) {
        write_texts(writer, "reasoning_content", choice, RP_PART_REASONING);
    }
    write_calls(writer, choice, is_stream);
    if (!is_stream) rp_write_null(writer, "refusal");
    rp_write_object_end(writer);
}

static void write_content(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    const rp_settings *settings = &reply->call->settings;
    write_message(writer, choice, settings->stream);
    if (settings->request.n_logprobs < 0 ||
        (choice->opened && choice->tokens_sent == choice->tokens.count)) {
        rp_write_null(writer, "logprobs");
        return;
    }
    rp_write_object(writer, "logprobs");
    rp_render_logprobs(writer, "content", reply->call->service->tokenizer, &choice->tokens,
                       choice->tokens_sent);
    rp_write_null(writer, "refusal");
    rp_write_object_end(writer);
}

static rp_status parse(const rp_json *body, rp_call *call, rp_error *err) {
    static const rp_openai_shape shape = {fields, "chatcmpl", "chat.completion",
                                          "chat.completion.chunk", write_content};
    RP_TRY(rp_openai_begin(&shape, body, call, err));
    RP_TRY(rp_fields_read_chat(body, call, err));
    return rp_call_read_chat(call, body, NULL, err);
}

const rp_dialect rp_openai_chat = {
    .parse = parse,
    .write_reply = rp_openai_write_reply,
    .write_chunk = rp_openai_write_chunk,
    .write_end = rp_openai_write_end,
    .write_fault = rp_fault_write,
};

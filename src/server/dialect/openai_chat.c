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
        return rp_fail(err, RP_INVALID, "'top_logprobs' needs 'logprobs' to be true");
    }
    if (count > 0) *n_logprobs = count;
    return RP_OK;
}

static rp_status check_tool_choice(const rp_field_input *input, rp_error *err) {
    if (rp_json_equals(input->value, "none") || rp_json_equals(input->value, "auto")) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "'%s' is supported only as \"none\" or \"auto\"",
                   input->name);
}

/* The row's word names the field that can forbid calls. */
static rp_status check_tools(const rp_field_input *input, rp_error *err) {
    const rp_json *tools = NULL;
    RP_TRY(rp_json_field(input->object, input->name, RP_JSON_ARRAY, &tools, err));
    const char *choice = input->field->word;
    if (rp_json_count(tools) == 0 || rp_json_equals(rp_json_get(input->object, choice), "none")) {
        return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "'%s' are not supported; leave them out, or set '%s' to \"none\"", input->name,
                   choice);
}

static rp_status check_modalities(const rp_field_input *input, rp_error *err) {
    if (rp_json_count(input->value) == 1 && rp_json_equals(rp_json_at(input->value, 0), "text")) {
        return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED, "'modalities' is supported only as [\"text\"]");
}

static const rp_field fields[] = {
    RP_CUSTOM("logprobs", read_logprobs),
    RP_CUSTOM("top_logprobs", read_top_logprobs),
    RP_FLAG("add_generation_prompt", add_generation_prompt),
    {.name = "tools", .read = check_tools, .word = "tool_choice"},
    {.name = "functions", .read = check_tools, .word = "function_call"},
    RP_CUSTOM("tool_choice", check_tool_choice),
    RP_CUSTOM("function_call", check_tool_choice),
    RP_CUSTOM("modalities", check_modalities),
    RP_ONLY_NULL("audio"),
    RP_ONLY_NULL("web_search_options"),
    RP_ONLY_EMPTY("continue_final_message"),
    RP_ONLY_EMPTY("chat_template"),
    RP_ONLY_EMPTY("documents"),
    RP_ONLY_EMPTY("echo"),
    {0},
};

static rp_status parse(const rp_json *body, rp_call *call, rp_error *err) {
    RP_TRY(rp_openai_read_fields(fields, body, call, err));
    /* Tools get this far only when none may be called, so the model is not told of them. */
    return rp_call_read_messages(call, body, NULL, err);
}

static void write_content(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    const rp_settings *settings = &reply->call->settings;
    size_t size;
    const char *text = rp_choice_text(choice, &size);
    rp_write_object(writer, settings->stream ? "delta" : "message");
    if (!choice->opened) rp_write_text(writer, "role", "assistant");
    if (!choice->opened || !choice->finished) rp_write_string(writer, "content", text, size);
    if (!settings->stream) rp_write_null(writer, "refusal");
    rp_write_object_end(writer);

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

static const rp_openai_shape shape = {"chatcmpl", "chat.completion", "chat.completion.chunk",
                                      write_content};

static void write_reply(const rp_reply *reply, rp_writer *writer) {
    rp_openai_write_reply(&shape, reply, writer);
}

static void write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    rp_openai_write_chunk(&shape, reply, choice, out);
}

static void write_end(const rp_reply *reply, rp_buffer *out) {
    rp_openai_write_end(&shape, reply, out);
}

const rp_dialect rp_openai_chat = {parse, write_reply, write_chunk, write_end, rp_fault_write};

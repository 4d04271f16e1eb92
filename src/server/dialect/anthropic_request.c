/* A request to /v1/messages, as a chat. */
#include "server/dialect/anthropic.h"
#include "server/dialect/translation.h"
#include "server/fields.h"

/* A tool search has found this tool. The model is shown all of them anyway. */
static rp_status read_tool_reference(rp_translation *t, const rp_json *block, rp_error *err) {
    return rp_translate_string(t, block, "tool_name", rp_add_text, err);
}

/* The file is under the key that the source's type implies. */
static rp_status read_source(rp_translation *t, const rp_json *source, rp_error *err) {
    const rp_json *type = rp_json_get(source, "type"), *file = NULL;
    RP_TRY(rp_require(source, rp_json_equals(type, "url") ? "url" : "data", RP_JSON_STRING, &file,
                      err));
    rp_add_media(t, RP_MEDIA_IMAGE, file, RP_DETAIL_AUTO);
    return RP_OK;
}

static rp_status read_image(rp_translation *t, const rp_json *block, rp_error *err) {
    static const rp_kind sources[] = {{"base64", read_source}, {"url", read_source}, {0}};
    const rp_json *source = NULL;
    RP_TRY(rp_require(block, "source", RP_JSON_OBJECT, &source, err));
    return rp_within(err, rp_translate_kind(t, source, sources, err), "source");
}

static rp_status read_tool_result(rp_translation *t, const rp_json *block, rp_error *err) {
    static const rp_kind blocks[] = {{"text", rp_translate_text},
                                     {"image", read_image},
                                     {"tool_reference", read_tool_reference},
                                     {0}};
    const rp_json *id = NULL;
    bool is_error = false;
    RP_TRY(rp_require(block, "tool_use_id", RP_JSON_STRING, &id, err));
    RP_TRY(rp_json_field_bool(block, "is_error", &is_error, err));
    rp_open_result(t, id);
    if (is_error) rp_add_words(t, "Error:");
    return rp_translate_content(t, block, "content", blocks, err);
}

static rp_status read_user_block(rp_translation *t, const rp_json *block, rp_error *err) {
    if (t->role != RP_ROLE_USER) rp_open_message(t, RP_ROLE_USER);
    const bool is_image = rp_json_equals(rp_json_get(block, "type"), "image");
    return (is_image ? read_image : rp_translate_text)(t, block, err);
}

static rp_status read_tool_use(rp_translation *t, const rp_json *block, rp_error *err) {
    const rp_json *id = NULL, *name = NULL, *input = NULL;
    RP_TRY(rp_require(block, "id", RP_JSON_STRING, &id, err));
    RP_TRY(rp_require(block, "name", RP_JSON_STRING, &name, err));
    RP_TRY(rp_json_field(block, "input", RP_JSON_OBJECT, &input, err));
    rp_buffer text = {0}; /* as text, its numbers keep their spelling */
    if (input) rp_write_json(&(rp_writer){.out = &text}, NULL, input);
    rp_json *function = rp_add_call(t, id, rp_json_string(name, NULL));
    rp_build_string(&t->chat, function, "arguments", rp_buffer_string(&text), text.size);
    t->chat.failed |= text.failed;
    rp_buffer_free(&text);
    return RP_OK;
}

static rp_status read_thinking_block(rp_translation *t, const rp_json *block, rp_error *err) {
    return rp_translate_string(t, block, "thinking", rp_add_reasoning, err);
}

static const rp_kind system_blocks[] = {{"text", rp_translate_text}, {"image", read_image}, {0}};
static const rp_kind user_blocks[] = {
    {"text", read_user_block}, {"image", read_user_block}, {"tool_result", read_tool_result}, {0}};
static const rp_kind assistant_blocks[] = {
    {"text", rp_translate_text},
    {"image", read_image},
    {"tool_use", read_tool_use},
    {"thinking", read_thinking_block},
    {"redacted_thinking", NULL}, /* only Anthropic can decrypt it */
    {0},
};

static rp_status read_message(rp_translation *t, const rp_json *message, rp_error *err) {
    const rp_role role = rp_read_role(message);
    if (role == RP_ROLE_UNKNOWN || role == RP_ROLE_TOOL) {
        return rp_fail_field(err, RP_INVALID, "role",
                             "must be \"user\", \"assistant\" or \"system\"");
    }
    /* Each of a user's results is a message of its own, so their blocks open what they need. */
    const bool by_blocks = role == RP_ROLE_USER && rp_json_at(rp_json_get(message, "content"), 0);
    rp_open_message(t, by_blocks ? RP_ROLE_UNKNOWN : role);
    const rp_kind *blocks = role == RP_ROLE_USER        ? user_blocks
                            : role == RP_ROLE_ASSISTANT ? assistant_blocks
                                                        : system_blocks;
    return rp_translate_content(t, message, "content", blocks, err);
}

static rp_status read_messages(rp_translation *t, const rp_json *body, rp_error *err) {
    static const rp_kind kinds[] = {{"", read_message}, {"message", read_message}, {0}};
    const rp_json *messages = NULL, *system = rp_json_get(body, "system");
    RP_TRY(rp_require(body, "messages", RP_JSON_ARRAY, &messages, err));
    if (rp_json_count(messages) == 0) {
        return rp_fail_field(err, RP_INVALID, "messages", "must hold a message");
    }
    const bool is_empty_list = rp_json_type_of(system) == RP_JSON_ARRAY && !rp_json_count(system);
    if (system && !is_empty_list && !rp_json_equals(system, "")) {
        rp_open_message(t, RP_ROLE_SYSTEM);
        RP_TRY(rp_translate_content(t, body, "system", system_blocks, err));
    }
    RP_TRY(rp_translate_list(t, body, "messages", kinds, &t->origin, err));
    t->call->settings.prefill = t->role == RP_ROLE_ASSISTANT && !t->calls;
    return RP_OK;
}

static rp_status read_tool(rp_translation *t, const rp_json *tool, rp_error *err) {
    const rp_json *name = NULL;
    RP_TRY(rp_require(tool, "name", RP_JSON_STRING, &name, err));
    rp_json *function = rp_add_tool(t, rp_json_string(name, NULL));
    rp_build_shared(&t->chat, function, "description", rp_json_get(tool, "description"));
    rp_build_shared(&t->chat, function, "parameters", rp_json_get(tool, "input_schema"));
    rp_build_shared(&t->chat, function, "strict", rp_json_get(tool, "strict"));
    return RP_OK;
}

static rp_status read_choice(rp_translation *t, const rp_json *choice, rp_error *err) {
    const rp_json *type = rp_json_get(choice, "type"), *name = NULL;
    bool one_call = false;
    RP_TRY(rp_json_field_bool(choice, "disable_parallel_tool_use", &one_call, err));
    rp_build_bool(&t->chat, t->chat.root, "parallel_tool_calls", !one_call);
    if (rp_json_equals(type, "tool")) {
        RP_TRY(rp_require(choice, "name", RP_JSON_STRING, &name, err));
        rp_name_tool(t, t->chat.root, "tool_choice", rp_json_string(name, NULL));
    } else if (rp_json_equals(type, "any")) {
        rp_build_text(&t->chat, t->chat.root, "tool_choice", "required");
    } else {
        rp_build_shared(&t->chat, t->chat.root, "tool_choice", type);
    }
    return RP_OK;
}

static rp_status read_tools(rp_translation *t, const rp_json *body, rp_error *err) {
    /* No tool is deferred here, so there is nothing to search for. */
    static const rp_kind tools[] = {
        {"", read_tool}, {"custom", read_tool}, {"tool_search_tool_", NULL}, {0}};
    static const rp_kind choices[] = {{"auto", read_choice},
                                      {"any", read_choice},
                                      {"tool", read_choice},
                                      {"none", read_choice},
                                      {0}};
    RP_TRY(rp_translate_list(t, body, "tools", tools, &t->origin, err));
    const rp_json *choice = rp_json_get(body, "tool_choice");
    if (!choice) return RP_OK;
    return rp_within(err, rp_translate_kind(t, choice, choices, err), "tool_choice");
}

/* Anthropic adds types, and all but one have meant that the model thinks. */
static rp_status read_thinking(const rp_field_input *input, rp_error *err) {
    static const rp_field members[] = {RP_CUSTOM("budget_tokens", rp_field_reasoning_budget), {0}};
    const rp_json *thinking = NULL, *type = NULL;
    RP_TRY(rp_json_field(input->object, input->name, RP_JSON_OBJECT, &thinking, err));
    RP_TRY(rp_within(err, rp_require(thinking, "type", RP_JSON_STRING, &type, err), input->name));
    rp_switch_reasoning(input->settings, !rp_json_equals(type, "disabled"));
    return rp_within(err, rp_fields_read(members, thinking, input->call, input->settings, err),
                     input->name);
}

static rp_status read_format(rp_translation *t, const rp_json *body, rp_error *err) {
    const rp_json *config = NULL, *format = NULL, *older = NULL;
    RP_TRY(rp_json_field(body, "output_format", RP_JSON_OBJECT, &older, err));
    RP_TRY(rp_json_field(body, "output_config", RP_JSON_OBJECT, &config, err));
    RP_TRY(rp_within(err, rp_json_field(config, "format", RP_JSON_OBJECT, &format, err),
                     "output_config"));
    if (older) rp_set_format(t, "output_format", older, true);
    if (format) rp_set_format(t, "output_config.format", format, true);
    if (!(format || older) || !t->call->settings.prefill) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, t->format_field,
                         "cannot go with a last message from the assistant");
}

static rp_status translate(rp_translation *t, const rp_json *body, rp_error *err) {
    RP_TRY(read_messages(t, body, err));
    RP_TRY(read_tools(t, body, err));
    return read_format(t, body, err);
}

static rp_status refuse_thread(const rp_field_input *input, rp_error *err) {
    return rp_fail_field(err, RP_UNSUPPORTED, input->name,
                         "is not supported, as this server keeps no conversations; send the whole "
                         "history without it");
}

static const rp_field fields[] = {
    RP_CUSTOM("thread", refuse_thread),   RP_LIMIT("max_tokens", 0),    RP_FLAG("stream", stream),
    RP_CUSTOM("thinking", read_thinking), RP_ONLY_NUMBER("n", 1),       RP_ONLY_NUMBER("n_cmpl", 1),
    RP_ONLY_EMPTY("container"),           RP_ONLY_EMPTY("mcp_servers"), {0},
};

rp_status rp_anthropic_read(const rp_json *body, rp_call *call, rp_error *err) {
    static const rp_source source = {translate, "messages", "input_schema"};
    RP_TRY(rp_fields_read_shared(body, call, err));
    RP_TRY(rp_fields_read(fields, body, call, &call->settings, err));
    RP_TRY(rp_fields_read_chat(body, call, err));
    rp_read_degree(&call->settings, rp_json_get(rp_json_get(body, "output_config"), "effort"));
    if (call->settings.effort == RP_EFFORT_USUAL) call->settings.effort = RP_EFFORT_NONE;
    return rp_translate(&source, body, call, NULL, err);
}

rp_status rp_anthropic_parse(const rp_json *body, rp_call *call, rp_error *err) {
    const rp_status status = rp_anthropic_read(body, call, err);
    if (status != RP_OK && status != RP_TOO_LONG) return status;
    const size_t count = call->items[0].prompt.tokens.count;
    const int32_t context_size = call->service->info.context_size;
    if (count <= (size_t)context_size) return RP_OK;
    /* Claude Code compacts its history on these words, by the difference of the numbers. */
    return rp_fail(err, RP_TOO_LONG, "prompt is too long: %zu tokens > %d maximum", count,
                   context_size);
}

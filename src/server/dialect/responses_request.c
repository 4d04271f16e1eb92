/* A request to /v1/responses, as a chat. */
#include <stdio.h>
#include <string.h>

#include "server/dialect/responses.h"
#include "server/dialect/translation.h"
#include "server/fields.h"

typedef struct {
    rp_responses_state *state;
    const char *space; /* the namespace whose tools are being read, or NULL */
    rp_json *allowed;  /* the list of a choice among several tools, or NULL */
} reader;

/* Three strings joined, in the call's memory; or NULL. */
static const char *keep(rp_call *call, const char *a, const char *b, const char *c) {
    const size_t size = strlen(a) + strlen(b) + strlen(c) + 1;
    char *text = rp_call_alloc(call, size, 1);
    if (text) snprintf(text, size, "%s%s%s", a, b, c);
    return text;
}

/* The name that the model knows, for the object's "name" in `space`, or else in its "namespace". */
static rp_status read_name(rp_translation *t, const rp_json *object, const char *space,
                           const char **out, rp_error *err) {
    enum { MAX_NAMESPACE_SIZE = 256 }; /* each of its tools repeats it */
    const rp_json *name = NULL;
    RP_TRY(rp_require(object, "name", RP_JSON_STRING, &name, err));
    if (!space) RP_TRY(rp_json_field_string(object, "namespace", &space, NULL, err));
    *out = rp_json_string(name, NULL);
    if (!space || !space[0]) return RP_OK;
    const size_t size = strlen(space);
    if (size > MAX_NAMESPACE_SIZE) {
        return rp_fail_field(err, RP_INVALID, "",
                             "is in a namespace whose name is over %d bytes long",
                             MAX_NAMESPACE_SIZE);
    }
    *out = keep(t->call, space, space[size - 1] == '_' ? "" : "__", *out);
    return *out ? RP_OK : rp_no_memory(err);
}

static rp_status read_refusal(rp_translation *t, const rp_json *part, rp_error *err) {
    return rp_translate_string(t, part, "refusal", rp_add_text, err);
}

static rp_status read_image(rp_translation *t, const rp_json *part, rp_error *err) {
    const rp_json *url = NULL;
    if (rp_json_get(part, "file_id") && !rp_json_get(part, "image_url")) {
        return rp_fail_field(err, RP_UNSUPPORTED, "file_id",
                             "is not supported, as this server stores no files; send a data: "
                             "URL as 'image_url'");
    }
    RP_TRY(rp_require(part, "image_url", RP_JSON_STRING, &url, err));
    rp_detail detail;
    RP_TRY(rp_read_detail(part, &detail, err));
    rp_add_media(t, RP_MEDIA_IMAGE, url, detail);
    return RP_OK;
}

static rp_status read_audio(rp_translation *t, const rp_json *part, rp_error *err) {
    const rp_json *audio = NULL, *file = NULL;
    RP_TRY(rp_json_field(part, "audio_url", RP_JSON_STRING, &file, err));
    if (!file) {
        RP_TRY(rp_require(part, "input_audio", RP_JSON_OBJECT, &audio, err));
        RP_TRY(
            rp_within(err, rp_require(audio, "data", RP_JSON_STRING, &file, err), "input_audio"));
    }
    rp_add_media(t, RP_MEDIA_SOUND, file, RP_DETAIL_AUTO);
    return RP_OK;
}

static const rp_kind parts[] = {
    {"input_text", rp_translate_text},
    {"output_text", rp_translate_text},
    {"text", rp_translate_text},
    {"refusal", read_refusal},
    {"input_image", read_image},
    {"input_audio", read_audio},
    {0},
};

/* The items of one reply, its reasoning, text and calls, make one message. */
static rp_status read_message(rp_translation *t, const rp_json *item, rp_error *err) {
    const rp_role role = rp_read_role(item);
    if (role == RP_ROLE_UNKNOWN || role == RP_ROLE_TOOL) {
        return rp_fail_field(err, RP_INVALID, "role",
                             "must be \"user\", \"assistant\", \"system\" or \"developer\"");
    }
    const bool joins =
        role == RP_ROLE_ASSISTANT && t->role == role && (!t->has_content || t->calls);
    if (!joins) rp_open_message(t, role);
    return rp_translate_content(t, item, "content", parts, err);
}

static rp_status read_thought(rp_translation *t, const rp_json *part, rp_error *err) {
    return rp_translate_string(t, part, "text", rp_add_reasoning, err);
}

static rp_status read_reasoning(rp_translation *t, const rp_json *item, rp_error *err) {
    static const rp_kind thoughts[] = {{"reasoning_text", read_thought},
                                       {"summary_text", read_thought},
                                       {"text", read_thought},
                                       {0}};
    const char *key = rp_json_count(rp_json_get(item, "content")) > 0 ? "content" : "summary";
    if (rp_json_count(rp_json_get(item, key)) == 0) return RP_OK; /* at most encrypted */
    if (t->role != RP_ROLE_ASSISTANT || t->has_content || t->calls) {
        rp_open_message(t, RP_ROLE_ASSISTANT);
    }
    return rp_translate_list(t, item, key, thoughts, NULL, err);
}

static rp_status read_call(rp_translation *t, const rp_json *item, rp_error *err) {
    const bool is_custom = rp_json_equals(rp_json_get(item, "type"), "custom_tool_call");
    const rp_json *id = NULL, *text = NULL;
    const char *name = NULL;
    RP_TRY(rp_require(item, "call_id", RP_JSON_STRING, &id, err));
    RP_TRY(read_name(t, item, NULL, &name, err));
    RP_TRY(rp_json_field(item, is_custom ? "input" : "arguments", RP_JSON_STRING, &text, err));
    if (t->role != RP_ROLE_ASSISTANT) rp_open_message(t, RP_ROLE_ASSISTANT);
    rp_json *function = rp_add_call(t, id, name);
    if (is_custom) {
        rp_build_shared(&t->chat, rp_build_object(&t->chat, function, "arguments"), "input", text);
    } else {
        rp_build_shared(&t->chat, function, "arguments", text);
    }
    return RP_OK;
}

static rp_status read_output(rp_translation *t, const rp_json *item, rp_error *err) {
    const rp_json *id = NULL;
    RP_TRY(rp_require(item, "call_id", RP_JSON_STRING, &id, err));
    rp_open_result(t, id);
    return rp_translate_content(t, item, "output", parts, err);
}

/* A message or a reference may lack its type. */
static rp_status read_untyped(rp_translation *t, const rp_json *item, rp_error *err) {
    if (rp_json_get(item, "role") || !rp_json_get(item, "id")) return read_message(t, item, err);
    return rp_fail_field(
        err, RP_UNSUPPORTED, "",
        "is an item_reference, but this server stores no items; send the item itself");
}

static rp_status read_input(rp_translation *t, const rp_json *body, rp_error *err) {
    static const rp_kind items[] = {
        {"", read_untyped},
        {"message", read_message},
        {"reasoning", read_reasoning},
        {"function_call", read_call},
        {"function_call_output", read_output},
        {"custom_tool_call", read_call},
        {"custom_tool_call_output", read_output},
        {0},
    };
    const rp_json *instructions = NULL, *input = rp_json_get(body, "input");
    RP_TRY(rp_json_field(body, "instructions", RP_JSON_STRING, &instructions, err));
    if (instructions && !rp_json_equals(instructions, "")) {
        rp_open_message(t, RP_ROLE_SYSTEM);
        rp_add_text(t, instructions);
    }
    if (!input && !instructions) return rp_fail_field(err, RP_INVALID, "input", "is required");
    if (!input || rp_json_type_of(input) == RP_JSON_ARRAY) {
        return rp_translate_list(t, body, "input", items, &t->origin, err);
    }
    t->origin = 0;
    rp_open_message(t, RP_ROLE_USER);
    return rp_translate_content(t, body, "input", parts, err);
}

static rp_status add_tool(rp_translation *t, const rp_json *tool, bool is_custom,
                          rp_json **function, rp_error *err) {
    const reader *r = t->state;
    const char *shown = NULL;
    RP_TRY(read_name(t, tool, r->space ? r->space : "", &shown, err));
    *function = rp_add_tool(t, shown);
    rp_build_shared(&t->chat, *function, "description", rp_json_get(tool, "description"));
    if (!r->space && !is_custom) return RP_OK;

    rp_tool_alias *alias = rp_call_alloc(t->call, 1, sizeof *alias);
    if (!alias) return rp_no_memory(err);
    *alias = (rp_tool_alias){
        .next = r->state->aliases,
        .shown = keep(t->call, shown, "", ""),
        .space = r->space,
        .name = keep(t->call, rp_json_string(rp_json_get(tool, "name"), NULL), "", ""),
        .is_custom = is_custom,
    };
    r->state->aliases = alias;
    return alias->shown && alias->name ? RP_OK : rp_no_memory(err);
}

static rp_status read_function(rp_translation *t, const rp_json *tool, rp_error *err) {
    rp_json *function = NULL;
    RP_TRY(add_tool(t, tool, false, &function, err));
    rp_build_shared(&t->chat, function, "parameters", rp_json_get(tool, "parameters"));
    rp_build_shared(&t->chat, function, "strict", rp_json_get(tool, "strict"));
    return RP_OK;
}

/* A regular expression becomes the input's pattern. Any other grammar is listed as not enforced. */
static rp_status apply_grammar(rp_translation *t, const rp_json *syntax, const char *definition,
                               rp_json *input, rp_error *err) {
    if (rp_json_equals(syntax, "regex")) {
        const char *pattern = keep(t->call, "^(?:", definition, ")$");
        if (!pattern) return rp_no_memory(err);
        rp_build_text(&t->chat, input, "pattern", pattern);
        return RP_OK;
    }
    const reader *r = t->state;
    rp_tool_note *added = rp_call_alloc(t->call, 1, sizeof *added);
    if (!added) return rp_no_memory(err);
    *added = (rp_tool_note){t->call->tool_notes,
                            {r->state->aliases->shown, "format", "#",
                             "a grammar is supported only with the syntax \"regex\""}};
    t->call->tool_notes = added;
    return RP_OK;
}

/* A function of one string. Its grammar, if it has one, describes that string to the model. */
static rp_status read_custom(rp_translation *t, const rp_json *tool, rp_error *err) {
    rp_json_builder *chat = &t->chat;
    rp_json *function = NULL;
    const rp_json *format = rp_json_get(tool, "format"), *grammar = NULL;
    RP_TRY(add_tool(t, tool, true, &function, err));
    RP_TRY(rp_within(err, rp_json_field(format, "definition", RP_JSON_STRING, &grammar, err),
                     "format"));
    rp_json *schema = rp_build_object(chat, function, "parameters");
    rp_build_text(chat, schema, "type", "object");
    rp_json *input = rp_build_object(chat, rp_build_object(chat, schema, "properties"), "input");
    rp_build_text(chat, input, "type", "string");
    rp_build_shared(chat, input, "description", grammar);
    rp_build_text(chat, rp_build_array(chat, schema, "required"), NULL, "input");
    if (!grammar) return RP_OK;
    return apply_grammar(t, rp_json_get(format, "syntax"), rp_json_string(grammar, NULL), input,
                         err);
}

static rp_status read_namespace(rp_translation *t, const rp_json *tool, rp_error *err) {
    static const rp_kind members[] = {{"function", read_function}, {"custom", read_custom}, {0}};
    reader *r = t->state;
    const rp_json *name = NULL;
    RP_TRY(rp_require(tool, "name", RP_JSON_STRING, &name, err));
    r->space = keep(t->call, rp_json_string(name, NULL), "", "");
    if (!r->space) return rp_no_memory(err);
    RP_TRY(rp_translate_list(t, tool, "tools", members, &t->inner_origin, err));
    r->space = NULL;
    return RP_OK;
}

static rp_status read_named_choice(rp_translation *t, const rp_json *choice, rp_error *err) {
    const char *name = NULL;
    RP_TRY(read_name(t, choice, NULL, &name, err));
    const reader *r = t->state;
    rp_name_tool(t, r->allowed ? r->allowed : t->chat.root, r->allowed ? NULL : "tool_choice",
                 name);
    return RP_OK;
}

static rp_status read_allowed(rp_translation *t, const rp_json *choice, rp_error *err) {
    static const rp_kind names[] = {
        {"function", read_named_choice}, {"custom", read_named_choice}, {0}};
    reader *r = t->state;
    rp_json *outer = rp_build_object(&t->chat, t->chat.root, "tool_choice");
    rp_build_text(&t->chat, outer, "type", "allowed_tools");
    rp_json *inner = rp_build_object(&t->chat, outer, "allowed_tools");
    rp_build_shared(&t->chat, inner, "mode", rp_json_get(choice, "mode"));
    r->allowed = rp_build_array(&t->chat, inner, "tools");
    return rp_translate_list(t, choice, "tools", names, NULL, err);
}

static rp_status read_tools(rp_translation *t, const rp_json *body, rp_error *err) {
    /* Codex offers the first few unasked, beside its functions, and the model is not shown them. On
     * their own they are what the request is about, so they are refused like other hosted tools. */
    enum { N_HOSTED = 4 };
    static const rp_kind tools[] = {
        {"web_search", NULL},
        {"web_search_", NULL},
        {"image_generation", NULL},
        {"tool_search", NULL},
        [N_HOSTED] = {"function", read_function},
        {"custom", read_custom},
        {"namespace", read_namespace},
        {0},
    };
    static const rp_kind choices[] = {{"function", read_named_choice},
                                      {"custom", read_named_choice},
                                      {"allowed_tools", read_allowed},
                                      {0}};
    RP_TRY(rp_translate_list(t, body, "tools", tools, &t->origin, err));
    if (rp_json_count(t->tools) == 0 && !t->chat.failed) {
        RP_TRY(rp_translate_list(t, body, "tools", tools + N_HOSTED, &t->origin, err));
    }
    rp_json *root = t->chat.root;
    rp_build_shared(&t->chat, root, "parallel_tool_calls",
                    rp_json_get(body, "parallel_tool_calls"));
    const rp_json *choice = rp_json_get(body, "tool_choice");
    if (rp_json_type_of(choice) == RP_JSON_OBJECT) {
        return rp_within(err, rp_translate_kind(t, choice, choices, err), "tool_choice");
    }
    rp_build_shared(&t->chat, root, "tool_choice", choice);
    return RP_OK;
}

static rp_status translate(rp_translation *t, const rp_json *body, rp_error *err) {
    const rp_json *text = NULL, *format = NULL;
    RP_TRY(read_input(t, body, err));
    RP_TRY(read_tools(t, body, err));
    RP_TRY(rp_json_field(body, "text", RP_JSON_OBJECT, &text, err));
    RP_TRY(rp_within(err, rp_json_field(text, "format", RP_JSON_OBJECT, &format, err), "text"));
    if (format) rp_set_format(t, "text.format", format, false);
    return RP_OK;
}

static rp_status keep_echo(const rp_json *body, rp_call *call, rp_responses_state *state,
                           rp_error *err) {
    static const struct {
        const char *key, *otherwise;
    } members[] = {
        {"instructions", "null"},    {"max_output_tokens", "null"},
        {"metadata", "{}"},          {"parallel_tool_calls", "true"},
        {"reasoning", "null"},       {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""}, {"tools", "[]"},
    };
    rp_buffer echo = {0};
    rp_writer writer = {.out = &echo};
    for (size_t i = 0; i < RP_COUNT(members); i++) {
        const char *key = members[i].key, *otherwise = members[i].otherwise;
        const rp_json *value = rp_json_get(body, key);
        if (value) {
            rp_write_json(&writer, key, value);
        } else {
            rp_write_raw(&writer, key, otherwise, strlen(otherwise));
        }
    }
    state->echo = echo.failed ? NULL : keep(call, echo.data, "", "");
    rp_buffer_free(&echo);
    return state->echo ? RP_OK : rp_no_memory(err);
}

static rp_status refuse_state(const rp_field_input *input, rp_error *err) {
    if (rp_field_only_empty(input, err) == RP_OK) return RP_OK;
    return rp_fail_field(
        err, RP_UNSUPPORTED, input->name,
        "is not supported, as this server stores nothing; send the whole history in "
        "'input'");
}

static rp_status check_include(const rp_field_input *input, rp_error *err) {
    for (size_t i = 0; i < rp_json_count(input->value); i++) {
        if (!rp_json_equals(rp_json_at(input->value, i), "message.output_text.logprobs")) continue;
        return rp_fail_field(err, RP_UNSUPPORTED, rp_field_path("include[%zu]", i).text,
                             "asks for logprobs, which only /v1/chat/completions gives");
    }
    return RP_OK;
}

/* Read before the shared fields, which refuse one of these with less advice. */
static const rp_field state_fields[] = {
    RP_CUSTOM("previous_response_id", refuse_state),
    RP_CUSTOM("conversation", refuse_state),
    RP_CUSTOM("prompt", refuse_state),
    RP_CUSTOM("previous_input_messages", refuse_state),
    {0},
};

static const rp_field fields[] = {
    RP_ONLY_EMPTY("background"),
    RP_LIMIT("max_tokens", 0),
    RP_LIMIT("max_output_tokens", 0),
    RP_FLAG("stream", stream),
    RP_CUSTOM("include", check_include),
    RP_ONLY_EMPTY("top_logprobs"),
    RP_ONLY_NUMBER("n", 1),
    RP_ONLY_NUMBER("n_cmpl", 1),
    RP_CUSTOM("thinking", rp_field_thinking),
    {0},
};

rp_status rp_responses_parse(const rp_json *body, rp_call *call, rp_error *err) {
    static const rp_source source = {translate, "input", "parameters"};
    RP_TRY(rp_fields_read(state_fields, body, call, &call->settings, err));
    RP_TRY(rp_fields_read_shared(body, call, err));
    RP_TRY(rp_fields_read(fields, body, call, &call->settings, err));
    RP_TRY(rp_fields_read_chat(body, call, err));
    reader r = {.state = rp_call_alloc(call, 1, sizeof *r.state)};
    if (!r.state) return rp_no_memory(err);
    call->dialect_state = r.state;
    RP_TRY(rp_translate(&source, body, call, &r, err));
    return keep_echo(body, call, r.state, err);
}

#include "chat/message_json.h"

/* The part's member `key` is the file, or an object that has it under `inner`. */
typedef struct {
    const char *type, *key, *inner;
    const char *key_path, *inner_path;
    rp_media_kind kind;
} file_form;

#define FILE_FORM(type, key, inner, kind)                                                          \
    { type, key, inner, "." key, "." key "." inner, kind }

static const file_form file_forms[] = {
    FILE_FORM("image_url", "image_url", "url", RP_MEDIA_IMAGE),
    FILE_FORM("input_image", "image_url", "url", RP_MEDIA_IMAGE),
    FILE_FORM("input_audio", "input_audio", "data", RP_MEDIA_SOUND),
    FILE_FORM("audio_url", "audio_url", "url", RP_MEDIA_SOUND),
};

rp_role rp_read_role(const rp_json *message) {
    const rp_json *json = rp_json_get(message, "role");
    if (rp_json_equals(json, "developer")) return RP_ROLE_SYSTEM;
    if (rp_json_equals(json, "function")) return RP_ROLE_TOOL;
    rp_role role = 0;
    while (role < RP_ROLE_UNKNOWN && !rp_json_equals(json, rp_role_names[role])) role++;
    return role;
}

rp_status rp_read_keep(const rp_json *part, bool is_users_text, bool *is_document, rp_error *err) {
    *is_document = false;
    RP_TRY(rp_json_field_bool(part, "keep", is_document, err));
    if (!*is_document || is_users_text) return RP_OK;
    return rp_fail_field(err, RP_INVALID, "keep", "is only for the text parts of user messages");
}

rp_status rp_read_detail(const rp_json *object, rp_detail *out, rp_error *err) {
    const rp_json *detail = rp_json_get(object, "detail");
    const bool is_high = rp_json_equals(detail, "high") || rp_json_equals(detail, "original");
    *out = is_high                         ? RP_DETAIL_HIGH
           : rp_json_equals(detail, "low") ? RP_DETAIL_LOW
                                           : RP_DETAIL_AUTO;
    if (!detail || *out != RP_DETAIL_AUTO || rp_json_equals(detail, "auto")) return RP_OK;
    return rp_fail_field(err, RP_INVALID, "detail", "must be low, auto, high or original");
}

static rp_status read_file(const rp_json *part, const file_form *form, rp_message_list *out,
                           rp_error *err) {
    const rp_json *holder = rp_json_get(part, form->key);
    const bool is_wrapped = rp_json_type_of(holder) == RP_JSON_OBJECT;
    const rp_json *data = is_wrapped ? rp_json_get(holder, form->inner) : holder;
    rp_message_file file = {.stated_kind = form->kind,
                            .data = rp_json_slice(data),
                            .is_encoded = true,
                            .data_path = is_wrapped ? form->inner_path : form->key_path};
    if (!data) return rp_fail_field(err, RP_INVALID, file.data_path + 1, "is required");
    RP_TRY(rp_json_expect(data, RP_JSON_STRING, file.data_path + 1, err));
    if (rp_json_get(holder, "detail")) {
        RP_TRY(rp_within(err, rp_read_detail(holder, &file.detail, err), form->key));
    } else {
        RP_TRY(rp_read_detail(part, &file.detail, err));
    }
    bool is_document;
    RP_TRY(rp_read_keep(part, false, &is_document, err));
    rp_messages_add_file(out, file);
    return RP_OK;
}

static rp_status read_part(const rp_json *part, rp_role role, rp_message_list *out, rp_error *err) {
    if (rp_json_type_of(part) == RP_JSON_STRING) {
        rp_messages_add_text(out, rp_json_slice(part), false);
        return RP_OK;
    }
    RP_TRY(rp_json_expect(part, RP_JSON_OBJECT, "", err));
    const rp_json *type = rp_json_get(part, "type");
    for (const file_form *form = file_forms; form < file_forms + RP_COUNT(file_forms); form++) {
        if (rp_json_equals(type, form->type)) return read_file(part, form, out, err);
    }
    bool is_document;
    RP_TRY(rp_read_keep(part, role == RP_ROLE_USER, &is_document, err));
    RP_TRY(rp_json_expect(type, RP_JSON_STRING, "type", err));
    const bool is_refusal = rp_json_equals(type, "refusal");
    if (!is_refusal && !rp_json_equals(type, "text") && !rp_json_equals(type, "input_text") &&
        !rp_json_equals(type, "output_text")) {
        return rp_fail_field(err, RP_UNSUPPORTED, "",
                             "has the type '%.40s', which is not supported here; use one of: text, "
                             "image_url, input_audio",
                             rp_json_string(type, NULL));
    }
    const char *key = is_refusal ? "refusal" : "text";
    RP_TRY(rp_json_expect(rp_json_get(part, key), RP_JSON_STRING, key, err));
    rp_messages_add_text(out, rp_json_slice(rp_json_get(part, key)), is_document);
    return RP_OK;
}

static rp_status read_content(const rp_json *json, rp_role role, rp_message_list *out,
                              rp_error *err) {
    const rp_json_type type = rp_json_type_of(json);
    if (type == RP_JSON_STRING) return read_part(json, role, out, err);
    if (type != RP_JSON_ARRAY && type != RP_JSON_NULL) {
        return rp_fail_field(err, RP_INVALID, "content", "must be a string or an array, not %s",
                             rp_json_type_name(type));
    }
    for (size_t i = 0; i < rp_json_count(json); i++) {
        RP_TRY(rp_within_item(err, read_part(rp_json_at(json, i), role, out, err), "content", i));
    }
    return RP_OK;
}

static rp_status check_tool_call(const rp_json *call, rp_error *err) {
    const rp_json *id = rp_json_get(call, "id"), *function = rp_json_get(call, "function");
    const rp_json *arguments = rp_json_get(function, "arguments");
    RP_TRY(rp_json_expect(call, RP_JSON_OBJECT, "", err));
    if (id) RP_TRY(rp_json_expect(id, RP_JSON_STRING, "id", err));
    RP_TRY(rp_json_expect(function, RP_JSON_OBJECT, "function", err));
    RP_TRY(rp_json_expect(rp_json_get(function, "name"), RP_JSON_STRING, "function.name", err));
    if (!arguments || rp_json_type_of(arguments) == RP_JSON_OBJECT) return RP_OK;
    return rp_json_expect(arguments, RP_JSON_STRING, "function.arguments", err);
}

static rp_status read_text(const rp_json *json, const char *key, rp_slice *out, rp_error *err) {
    return rp_json_field_string(json, key, &out->data, &out->size, err);
}

static rp_status read_message(const rp_json *json, rp_message_list *out, rp_error *err) {
    const rp_json *role = rp_json_get(json, "role");
    RP_TRY(rp_json_expect(json, RP_JSON_OBJECT, "", err));
    RP_TRY(rp_json_expect(role, RP_JSON_STRING, "role", err));
    rp_message message = {.role = rp_read_role(json)};
    if (message.role == RP_ROLE_UNKNOWN) {
        return rp_fail_field(err, RP_INVALID, "role",
                             "must be system, developer, user, assistant or tool, not '%.40s'",
                             rp_json_string(role, NULL));
    }
    RP_TRY(read_text(json, "name", &message.name, err));
    RP_TRY(read_text(json, "tool_call_id", &message.tool_call_id, err));
    RP_TRY(read_text(json, "reasoning", &message.reasoning, err));
    RP_TRY(read_text(json, "reasoning_content", &message.reasoning, err));
    RP_TRY(rp_json_field(json, "tool_calls", RP_JSON_ARRAY, &message.tool_calls, err));
    for (size_t i = 0; i < rp_json_count(message.tool_calls); i++) {
        const rp_status status = check_tool_call(rp_json_at(message.tool_calls, i), err);
        RP_TRY(rp_within_item(err, status, "tool_calls", i));
    }
    rp_messages_add(out, message);
    return read_content(rp_json_get(json, "content"), message.role, out, err);
}

rp_status rp_messages_read(const rp_json *json, rp_message_list *out, rp_error *err) {
    *out = (rp_message_list){0};
    if (rp_json_type_of(json) != RP_JSON_ARRAY || rp_json_count(json) == 0) {
        return rp_fail_field(err, RP_INVALID, "messages",
                             "must be an array of at least one message");
    }
    for (size_t i = 0; i < rp_json_count(json); i++) {
        RP_TRY(rp_within_item(err, read_message(rp_json_at(json, i), out, err), "messages", i));
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

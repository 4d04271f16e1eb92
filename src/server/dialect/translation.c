#include "server/dialect/translation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Replaces message[at, at + size) with `text`. */
static void splice(rp_error *err, size_t at, size_t size, const char *text) {
    const rp_error old = *err;
    rp_error_set(err, "%.*s%s%s", (int)at, old.message, text, old.message + at + size);
}

rp_status rp_within(rp_error *err, rp_status status, const char *path) {
    if (status == RP_OK || err->message[0] != '\'') return status;
    if (err->message[1] != '\'') splice(err, 1, 0, ".");
    splice(err, 1, 0, path);
    return status;
}

rp_status rp_require(const rp_json *object, const char *key, rp_json_type type, const rp_json **out,
                     rp_error *err) {
    if (!rp_json_get(object, key)) return rp_fail(err, RP_INVALID, "'%s' is required", key);
    return rp_json_field(object, key, type, out, err);
}

static bool is_of_kind(const char *type, const rp_kind *kind) {
    const size_t size = strlen(kind->type);
    const bool is_family = size > 0 && kind->type[size - 1] == '_';
    return strncmp(type, kind->type, is_family ? size : size + 1) == 0;
}

static rp_status refuse_kind(const char *type, const rp_kind *kinds, rp_error *err) {
    char list[256] = "";
    for (const rp_kind *kind = kinds; kind->type; kind++) {
        if (!kind->type[0] || !kind->translate) continue;
        const size_t size = strlen(list);
        snprintf(list + size, sizeof list - size, "%s%s", size ? ", " : "", kind->type);
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "'' has the type '%.40s', which is not supported here; use one of: %s", type,
                   list);
}

rp_status rp_translate_kind(rp_translation *t, const rp_json *object, const rp_kind *kinds,
                            rp_error *err) {
    if (rp_json_type_of(object) != RP_JSON_OBJECT) {
        return rp_fail(err, RP_INVALID, "'' must be an object, not %s",
                       rp_json_type_name(rp_json_type_of(object)));
    }
    const char *type = "";
    RP_TRY(rp_json_field_string(object, "type", &type, NULL, err));
    for (const rp_kind *kind = kinds; kind->type; kind++) {
        if (!is_of_kind(type, kind)) continue;
        return kind->translate ? kind->translate(t, object, err) : RP_OK;
    }
    return type[0] ? refuse_kind(type, kinds, err) : rp_fail(err, RP_INVALID, "'type' is required");
}

rp_status rp_translate_list(rp_translation *t, const rp_json *object, const char *key,
                            const rp_kind *kinds, int32_t *index, rp_error *err) {
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(object, key, RP_JSON_ARRAY, &list, err));
    for (size_t i = 0; i < rp_json_count(list); i++) {
        if (index) *index = (int32_t)i;
        const size_t outer = t->path.size;
        rp_buffer_printf(&t->path, "%s%s[%zu]", outer ? "." : "", key, i);
        const rp_status status = rp_translate_kind(t, rp_json_at(list, i), kinds, err);
        rp_buffer_truncate(&t->path, outer);
        if (status == RP_OK) continue;
        char path[64];
        snprintf(path, sizeof path, "%s[%zu]", key, i);
        return rp_within(err, status, path);
    }
    if (index) *index = -1;
    return RP_OK;
}

rp_status rp_translate_content(rp_translation *t, const rp_json *object, const char *key,
                               const rp_kind *kinds, rp_error *err) {
    const rp_json *content = rp_json_get(object, key);
    const rp_json_type type = rp_json_type_of(content);
    if (type == RP_JSON_ARRAY) return rp_translate_list(t, object, key, kinds, NULL, err);
    if (type == RP_JSON_STRING) rp_add_text(t, content);
    if (type == RP_JSON_STRING || type == RP_JSON_NULL) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' must be a string or an array, not %s", key,
                   rp_json_type_name(type));
}

rp_status rp_translate_string(rp_translation *t, const rp_json *object, const char *key,
                              void (*add)(rp_translation *, const rp_json *), rp_error *err) {
    const rp_json *text = NULL;
    RP_TRY(rp_require(object, key, RP_JSON_STRING, &text, err));
    add(t, text);
    return RP_OK;
}

void rp_open_message(rp_translation *t, rp_role role) {
    static const char *const names[] = {[RP_ROLE_SYSTEM] = "system",
                                        [RP_ROLE_USER] = "user",
                                        [RP_ROLE_ASSISTANT] = "assistant",
                                        [RP_ROLE_TOOL] = "tool"};
    if (t->reasoning.size > 0) {
        rp_build_string(&t->chat, t->message, "reasoning_content", t->reasoning.data,
                        t->reasoning.size);
        rp_buffer_truncate(&t->reasoning, 0);
    }
    t->role = role;
    t->message = t->content = t->calls = NULL;
    if (role == RP_ROLE_UNKNOWN) return;
    t->message = rp_build_object(&t->chat, t->messages, NULL);
    rp_build_text(&t->chat, t->message, "role", names[role]);
    rp_tokens_push(&t->message_origins, t->origin);
}

void rp_open_result(rp_translation *t, const rp_json *call_id) {
    rp_open_message(t, RP_ROLE_TOOL);
    rp_build_shared(&t->chat, t->message, "tool_call_id", call_id);
}

static rp_json *content_of(rp_translation *t) {
    if (!t->content) t->content = rp_build_array(&t->chat, t->message, "content");
    return t->content;
}

void rp_add_text(rp_translation *t, const rp_json *text) {
    rp_build_shared(&t->chat, content_of(t), NULL, text);
}

/* "keep" marks a document, which pruning leaves in place. */
rp_status rp_translate_text(rp_translation *t, const rp_json *object, rp_error *err) {
    bool keep = false;
    RP_TRY(rp_json_field_bool(object, "keep", &keep, err));
    if (!keep) return rp_translate_string(t, object, "text", rp_add_text, err);
    const rp_json *text = NULL;
    RP_TRY(rp_require(object, "text", RP_JSON_STRING, &text, err));
    rp_json *part = rp_build_object(&t->chat, content_of(t), NULL);
    rp_build_text(&t->chat, part, "type", "text");
    rp_build_shared(&t->chat, part, "text", text);
    rp_build_bool(&t->chat, part, "keep", true);
    return RP_OK;
}

void rp_add_words(rp_translation *t, const char *words) {
    rp_build_text(&t->chat, content_of(t), NULL, words);
}

void rp_add_reasoning(rp_translation *t, const rp_json *text) {
    size_t size;
    const char *bytes = rp_json_string(text, &size);
    if (size > 0 && t->reasoning.size > 0) rp_buffer_byte(&t->reasoning, '\n');
    rp_buffer_append(&t->reasoning, bytes, size);
}

void rp_add_media(rp_translation *t, rp_media_kind kind, const rp_json *file,
                  const rp_json *detail) {
    const char *type = kind == RP_MEDIA_IMAGE ? "image_url" : "input_audio";
    rp_json *part = rp_build_object(&t->chat, content_of(t), NULL);
    rp_build_text(&t->chat, part, "type", type);
    rp_build_shared(&t->chat, part, type, file);
    rp_build_shared(&t->chat, part, "detail", detail);
    rp_build_text(&t->chat, part, "origin", rp_buffer_string(&t->path));
}

static rp_json *add_function(rp_translation *t, rp_json *wrapper, const char *name) {
    rp_build_text(&t->chat, wrapper, "type", "function");
    rp_json *function = rp_build_object(&t->chat, wrapper, "function");
    rp_build_text(&t->chat, function, "name", name);
    return function;
}

rp_json *rp_add_call(rp_translation *t, const rp_json *id, const char *name) {
    if (!t->calls) t->calls = rp_build_array(&t->chat, t->message, "tool_calls");
    rp_json *call = rp_build_object(&t->chat, t->calls, NULL);
    rp_build_shared(&t->chat, call, "id", id);
    return add_function(t, call, name);
}

rp_json *rp_add_tool(rp_translation *t, const char *name) {
    rp_tokens_push(&t->tool_origins, t->origin);
    rp_tokens_push(&t->tool_origins, t->inner_origin);
    return add_function(t, rp_build_object(&t->chat, t->tools, NULL), name);
}

void rp_name_tool(rp_translation *t, rp_json *parent, const char *key, const char *name) {
    add_function(t, rp_build_object(&t->chat, parent, key), name);
}

void rp_set_format(rp_translation *t, const char *field, const rp_json *format,
                   bool always_strict) {
    t->format_field = field;
    rp_json *outer = rp_build_object(&t->chat, t->chat.root, "response_format");
    rp_build_shared(&t->chat, outer, "type", rp_json_get(format, "type"));
    rp_json *inner = rp_build_object(&t->chat, outer, "json_schema");
    for (rp_json_member member = {0}; rp_json_next(format, &member);) {
        rp_build_shared(&t->chat, inner, member.key, member.value);
    }
    if (always_strict) rp_build_bool(&t->chat, inner, "strict", true);
}

/* Replaces `old` if it stands at `at`. */
static void rename_at(rp_error *err, size_t at, const char *old, const char *name) {
    if (strncmp(err->message + at, old, strlen(old)) == 0) splice(err, at, strlen(old), name);
}

/* The message has "tools[" at `at`. */
static void rename_tool(const rp_translation *t, const rp_source *source, size_t at,
                        rp_error *err) {
    char *end;
    const size_t index = strtoul(err->message + at + strlen("tools["), &end, 10);
    if (*end != ']' || index >= t->tool_origins.count / 2) return;
    const size_t after = (size_t)(end + 1 - err->message);
    if (err->message[after] == '.') rename_at(err, after + 1, "parameters", source->schema_field);
    const int32_t *origin = t->tool_origins.ids + 2 * index;
    char path[64];
    const int size = snprintf(path, sizeof path, "tools[%d]", origin[0]);
    if (origin[1] >= 0) snprintf(path + size, sizeof path - (size_t)size, ".tools[%d]", origin[1]);
    splice(err, at, after - at, path);
}

/* Returns false unless the message starts with the name of a picture or recording. */
static bool rename_media(const rp_translation *t, rp_error *err) {
    static const char list[] = "'messages[", parts[] = "].content[";
    if (strncmp(err->message, list, strlen(list)) != 0) return false;
    char *end;
    const rp_json *message =
        rp_json_at(t->messages, strtoul(err->message + strlen(list), &end, 10));
    if (strncmp(end, parts, strlen(parts)) != 0) return false;
    const size_t index = strtoul(end + strlen(parts), &end, 10);
    const rp_json *part = rp_json_at(rp_json_get(message, "content"), index);
    const char *origin = rp_json_string(rp_json_get(part, "origin"), NULL);
    if (!origin) return false;
    const bool is_detail = strncmp(end, "].detail", strlen("].detail")) == 0;
    splice(err, 1, is_detail ? (size_t)(end - err->message) : strcspn(err->message + 1, "'"),
           origin);
    return true;
}

/* Gives the first field that an error about the chat form names the client's name for it. Messages
 * were checked while they were read, so only their media or the list as a whole can be at fault. */
static void rename_field(const rp_translation *t, const rp_source *source, rp_error *err) {
    if (rename_media(t, err)) return;
    const char *quote = strchr(err->message, '\'');
    if (!quote) return;
    const size_t at = (size_t)(quote + 1 - err->message);
    const char *function = strstr(quote, ".function.");
    if (function && function < quote + 1 + strcspn(quote + 1, "'")) {
        splice(err, (size_t)(function - err->message), strlen(".function"), "");
    }
    if (strncmp(quote + 1, "tools[", strlen("tools[")) == 0) rename_tool(t, source, at, err);
    rename_at(err, at, "tool_choice.allowed_tools", "tool_choice");
    rename_at(err, at, "messages", source->messages_field);
    rename_at(err, at, "response_format.json_schema", t->format_field);
    rename_at(err, at, "response_format", t->format_field);
}

static rp_status make_item(rp_translation *t, const rp_source *source, const rp_json *body,
                           rp_error *err) {
    /* Chat's own fields count here too, unless the dialect's fields set them again. */
    static const char *const kept[] = {"chat_template_kwargs", "response_format"};
    for (size_t i = 0; i < RP_COUNT(kept); i++) {
        rp_build_shared(&t->chat, t->chat.root, kept[i], rp_json_get(body, kept[i]));
    }
    rp_settings *settings = &t->call->settings; /* only chat's replies can leave reasoning out */
    if (settings->hides_reasoning) settings->unmet_by_reasoning = settings->hides_reasoning;
    RP_TRY(source->translate(t, body, err));
    rp_open_message(t, RP_ROLE_UNKNOWN);
    const size_t count = t->message_origins.count;
    int32_t *origins = rp_call_alloc(t->call, count, sizeof *origins);
    if (!origins || t->chat.failed || t->reasoning.failed || t->message_origins.failed ||
        t->tool_origins.failed || t->path.failed) {
        return rp_no_memory(err);
    }
    if (count == 0) {
        return rp_fail(err, RP_INVALID, "'%s' must hold a message", source->messages_field);
    }
    const rp_status status = rp_call_read_chat(t->call, t->chat.root, err);
    if (status != RP_OK) {
        rename_field(t, source, err);
        return status;
    }
    t->call->items[0].origins = memcpy(origins, t->message_origins.ids, count * sizeof *origins);
    return RP_OK;
}

rp_status rp_translate(const rp_source *source, const rp_json *body, rp_call *call, void *state,
                       rp_error *err) {
    rp_translation t = {
        .call = call,
        .chat = rp_build_begin(),
        .role = RP_ROLE_UNKNOWN,
        .origin = -1,
        .inner_origin = -1,
        .format_field = "response_format",
        .state = state,
    };
    t.messages = rp_build_array(&t.chat, t.chat.root, "messages");
    t.tools = rp_build_array(&t.chat, t.chat.root, "tools");
    const rp_status status = make_item(&t, source, body, err);
    rp_json_free(&t.chat.root);
    rp_buffer_free(&t.reasoning);
    rp_buffer_free(&t.path);
    rp_tokens_free(&t.message_origins);
    rp_tokens_free(&t.tool_origins);
    return status;
}

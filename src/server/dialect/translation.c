#include "server/dialect/translation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

rp_status rp_require(const rp_json *object, const char *key, rp_json_type type, const rp_json **out,
                     rp_error *err) {
    if (!rp_json_get(object, key)) return rp_fail_field(err, RP_INVALID, key, "is required");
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
    return rp_fail_field(err, RP_UNSUPPORTED, "",
                         "has the type '%.40s', which is not supported here; use one of: %s", type,
                         list);
}

rp_status rp_translate_kind(rp_translation *t, const rp_json *object, const rp_kind *kinds,
                            rp_error *err) {
    if (rp_json_type_of(object) != RP_JSON_OBJECT) {
        return rp_fail_field(err, RP_INVALID, "", "must be an object, not %s",
                             rp_json_type_name(rp_json_type_of(object)));
    }
    const char *type = "";
    RP_TRY(rp_json_field_string(object, "type", &type, NULL, err));
    for (const rp_kind *kind = kinds; kind->type; kind++) {
        if (!is_of_kind(type, kind)) continue;
        return kind->translate ? kind->translate(t, object, err) : RP_OK;
    }
    return type[0] ? refuse_kind(type, kinds, err)
                   : rp_fail_field(err, RP_INVALID, "type", "is required");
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
        RP_TRY(rp_within_item(err, status, key, i));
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
    return rp_fail_field(err, RP_INVALID, key, "must be a string or an array, not %s",
                         rp_json_type_name(type));
}

rp_status rp_translate_string(rp_translation *t, const rp_json *object, const char *key,
                              void (*add)(rp_translation *, const rp_json *), rp_error *err) {
    const rp_json *text = NULL;
    RP_TRY(rp_require(object, key, RP_JSON_STRING, &text, err));
    add(t, text);
    return RP_OK;
}

/* A copy that lasts as long as the messages do. */
static rp_slice keep_text(rp_translation *t, const rp_buffer *text) {
    rp_build_string(&t->chat, t->kept, NULL, rp_buffer_string(text), text->size);
    return rp_json_slice(rp_json_at(t->kept, rp_json_count(t->kept) - 1));
}

static void open_message(rp_translation *t, rp_message message) {
    if (t->role != RP_ROLE_UNKNOWN && !t->messages.failed) {
        rp_message *last = &t->messages.items[t->messages.count - 1];
        last->tool_calls = t->calls;
        if (t->reasoning.size > 0) last->reasoning = keep_text(t, &t->reasoning);
    }
    rp_buffer_truncate(&t->reasoning, 0);
    t->role = message.role;
    t->has_content = false;
    t->calls = NULL;
    if (message.role == RP_ROLE_UNKNOWN) return;
    rp_messages_add(&t->messages, message);
    rp_tokens_push(&t->message_origins, t->origin);
}

void rp_open_message(rp_translation *t, rp_role role) {
    open_message(t, (rp_message){.role = role});
}

void rp_open_result(rp_translation *t, const rp_json *call_id) {
    open_message(t, (rp_message){.role = RP_ROLE_TOOL, .tool_call_id = rp_json_slice(call_id)});
}

static void add_text(rp_translation *t, rp_slice text, bool is_document) {
    rp_messages_add_text(&t->messages, text, is_document);
    t->has_content = true;
}

void rp_add_text(rp_translation *t, const rp_json *text) {
    add_text(t, rp_json_slice(text), false);
}

rp_status rp_translate_text(rp_translation *t, const rp_json *object, rp_error *err) {
    bool is_document;
    const rp_json *text = NULL;
    RP_TRY(rp_read_keep(object, t->role == RP_ROLE_USER, &is_document, err));
    RP_TRY(rp_require(object, "text", RP_JSON_STRING, &text, err));
    add_text(t, rp_json_slice(text), is_document);
    return RP_OK;
}

void rp_add_words(rp_translation *t, const char *words) {
    add_text(t, (rp_slice){words, strlen(words)}, false);
}

void rp_add_reasoning(rp_translation *t, const rp_json *text) {
    size_t size;
    const char *bytes = rp_json_string(text, &size);
    if (size > 0 && t->reasoning.size > 0) rp_buffer_byte(&t->reasoning, '\n');
    rp_buffer_append(&t->reasoning, bytes, size);
}

void rp_add_media(rp_translation *t, rp_media_kind kind, const rp_json *file, rp_detail detail) {
    rp_messages_add_file(&t->messages, (rp_message_file){.stated_kind = kind,
                                                         .data = rp_json_slice(file),
                                                         .is_encoded = true,
                                                         .detail = detail,
                                                         .path = keep_text(t, &t->path).data});
    t->has_content = true;
}

static rp_json *add_function(rp_translation *t, rp_json *wrapper, const char *name) {
    rp_build_text(&t->chat, wrapper, "type", "function");
    rp_json *function = rp_build_object(&t->chat, wrapper, "function");
    rp_build_text(&t->chat, function, "name", name);
    return function;
}

rp_json *rp_add_call(rp_translation *t, const rp_json *id, const char *name) {
    if (!t->calls) t->calls = rp_build_array(&t->chat, t->kept, NULL);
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

/* Steps over `start`, if the path begins with it. */
static bool skip(const char **path, const char *start) {
    const bool found = strncmp(*path, start, strlen(start)) == 0;
    if (found) *path += strlen(start);
    return found;
}

/* Steps over "LIST[INDEX]" likewise. */
static bool skip_item(const char **path, const char *list, size_t *index) {
    const char *at = *path;
    if (!skip(&at, list) || !skip(&at, "[")) return false;
    char *end;
    *index = strtoul(at, &end, 10);
    *path = end + 1;
    return true;
}

/* The client's path for `rest` in tool `index`. */
static rp_json_path tool_path(const rp_translation *t, const rp_source *source, size_t index,
                              const char *rest) {
    const int32_t *origin = t->tool_origins.ids + 2 * index;
    const rp_json_path inner =
        origin[1] < 0 ? (rp_json_path){""} : rp_field_path(".tools[%d]", origin[1]);
    skip(&rest, ".function");
    const bool is_schema = skip(&rest, ".parameters");
    return rp_field_path("tools[%d]%s%s%s%s", origin[0], inner.text, is_schema ? "." : "",
                         is_schema ? source->schema_field : "", rest);
}

/* The client's path for a field of the chat form. Media have theirs already. */
static rp_json_path client_path(const rp_translation *t, const rp_source *source,
                                const char *path) {
    size_t index;
    if (skip_item(&path, "tools", &index)) return tool_path(t, source, index, path);
    if (skip(&path, "tool_choice")) {
        skip(&path, ".allowed_tools");
        const rp_json_path item = skip_item(&path, ".tools", &index)
                                      ? rp_field_path(".tools[%zu]", index)
                                      : (rp_json_path){""};
        skip(&path, ".function");
        return rp_field_path("tool_choice%s%s", item.text, path);
    }
    if (strcmp(path, "messages") == 0) path = source->messages_field;
    if (strcmp(path, "response_format") == 0) path = t->format_field;
    return rp_field_path("%s", path);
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
    if (!origins || t->messages.failed || t->chat.failed || t->reasoning.failed ||
        t->message_origins.failed || t->tool_origins.failed || t->path.failed) {
        return rp_no_memory(err);
    }
    if (count == 0) {
        return rp_fail_field(err, RP_INVALID, source->messages_field, "must hold a message");
    }
    const rp_status status = rp_call_read_chat(t->call, t->chat.root, &t->messages, err);
    if (status != RP_OK) {
        if (err->field_at) rp_error_rename(err, client_path(t, source, err->field.text).text);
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
    t.kept = rp_build_array(&t.chat, t.chat.root, "kept");
    t.tools = rp_build_array(&t.chat, t.chat.root, "tools");
    const rp_status status = make_item(&t, source, body, err);
    rp_messages_free(&t.messages);
    rp_json_free(&t.chat.root);
    rp_buffer_free(&t.reasoning);
    rp_buffer_free(&t.path);
    rp_tokens_free(&t.message_origins);
    rp_tokens_free(&t.tool_origins);
    return status;
}

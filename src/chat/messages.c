#include "chat/messages.h"

#include <stdlib.h>

#include "text/jinja/text.h"

/* The message being read. */
typedef struct {
    const rp_conversation *conversation;
    rp_sense sense;
    rp_heap *heap;
    size_t index;
    rp_mark mark;
    rp_error *err;
    bool opens_system; /* it is the first message, and a system message */
    bool had_header;
} reader;

/* The path of a field within its message, such as ".content[1].text". */
static rp_json_path item_field(const char *list, size_t index, const char *rest) {
    return rp_field_path(".%s[%zu]%s", list, index, rest);
}

static rp_status wrong_type(const reader *r, const char *path, const char *wanted,
                            const rp_json *found) {
    return rp_fail_field(r->err, RP_INVALID, rp_field_path("messages[%zu]%s", r->index, path).text,
                         "must be %s, not %s", wanted, rp_json_type_name(rp_json_type_of(found)));
}

static rp_status expect(const reader *r, const char *path, const rp_json *json, rp_json_type type) {
    return rp_json_type_of(json) == type ? RP_OK
                                         : wrong_type(r, path, rp_json_type_name(type), json);
}

void rp_set_member(rp_heap *heap, rp_value dict, const char *key, rp_value value) {
    rp_dict_set(heap, dict, rp_value_text(key), value);
}

rp_value rp_member(rp_heap *heap, rp_value dict, const char *key) {
    const size_t index = rp_dict_find(heap, dict, rp_value_text(key));
    return index ? rp_list_at(dict, index) : RP_UNDEFINED;
}

rp_value rp_join_texts(rp_heap *heap, rp_value a, rp_value separator, rp_value b) {
    if (a.size > 0 && b.size > 0) a = rp_string_concat(heap, a, separator);
    return rp_string_concat(heap, a, b);
}

static const struct {
    const char *name, *alias;
} roles[RP_ROLE_UNKNOWN] = {
    [RP_ROLE_SYSTEM] = {"system", "developer"},
    [RP_ROLE_USER] = {"user", NULL},
    [RP_ROLE_ASSISTANT] = {"assistant", NULL},
    [RP_ROLE_TOOL] = {"tool", "function"},
};

rp_role rp_message_role(const rp_json *message) {
    const rp_json *json = rp_json_get(message, "role");
    for (size_t i = 0; i < RP_COUNT(roles); i++) {
        if (rp_json_equals(json, roles[i].name) ||
            (roles[i].alias && rp_json_equals(json, roles[i].alias))) {
            return (rp_role)i;
        }
    }
    return RP_ROLE_UNKNOWN;
}

static const rp_json *content_at(const rp_json *messages, int32_t index) {
    return rp_json_get(rp_json_at(messages, (size_t)index), "content");
}

static bool is_document(const rp_json *part) {
    return rp_json_is_true(rp_json_get(part, "keep"));
}

int32_t rp_count_documents(const rp_json *messages, rp_message_range range) {
    int32_t count = 0;
    for (int32_t message = range.begin; message < range.end; message++) {
        const rp_json *content = content_at(messages, message);
        for (size_t i = 0; i < rp_json_count(content); i++)
            count += is_document(rp_json_at(content, i));
    }
    return count;
}

double rp_document_share(const rp_json *messages, int32_t index) {
    const rp_json *content = content_at(messages, index);
    size_t all = 0, in_documents = 0;
    for (size_t i = 0; i < rp_json_count(content); i++) {
        const rp_json *part = rp_json_at(content, i), *text = rp_json_get(part, "text");
        size_t size;
        if (!rp_json_string(text ? text : part, &size)) continue;
        all += size;
        if (is_document(part)) in_documents += size;
    }
    return in_documents > 0 ? (double)in_documents / (double)all : 0;
}

/* Templates build control tokens from the role, so it is our own unmarked copy. */
static rp_status read_role(const reader *r, const rp_json *message, rp_value *out) {
    const rp_json *json = rp_json_get(message, "role");
    RP_TRY(expect(r, ".role", json, RP_JSON_STRING));
    const rp_role role = rp_message_role(message);
    if (role != RP_ROLE_UNKNOWN) {
        *out = rp_value_text(roles[role].name);
        return RP_OK;
    }
    return rp_fail_field(r->err, RP_INVALID, rp_field_path("messages[%zu].role", r->index).text,
                         "must be system, developer, user, assistant or tool, not "
                         "'%.40s'",
                         rp_json_string(json, NULL));
}

static rp_status read_part(const reader *r, const rp_json *part, size_t index, rp_value *out) {
    if (rp_json_type_of(part) != RP_JSON_STRING) {
        RP_TRY(expect(r, item_field("content", index, "").text, part, RP_JSON_OBJECT));
        const rp_json *type = rp_json_get(part, "type");
        RP_TRY(expect(r, item_field("content", index, ".type").text, type, RP_JSON_STRING));
        const bool is_refusal = rp_json_equals(type, "refusal");
        if (!is_refusal && !rp_json_equals(type, "text") && !rp_json_equals(type, "input_text") &&
            !rp_json_equals(type, "output_text")) {
            return rp_fail_field(r->err, RP_UNSUPPORTED,
                                 rp_field_path("messages[%zu].content[%zu]", r->index, index).text,
                                 "has the type '%.40s', which is not "
                                 "supported here; use one of: text, image_url, input_audio",
                                 rp_json_string(type, NULL));
        }
        const char *key = is_refusal ? ".refusal" : ".text";
        part = rp_json_get(part, key + 1);
        RP_TRY(expect(r, item_field("content", index, key).text, part, RP_JSON_STRING));
    }
    *out = rp_value_from_json(r->heap, part, r->mark);
    return RP_OK;
}

/* Claude Code starts its system prompt with this line. It is meant for Anthropic's billing and
 * changes with each request, so nothing after it would ever be an exact hit. */
static rp_value drop_billing_header(reader *r, rp_value text) {
    static const char header[] = "x-anthropic-billing-header:";
    if (!r->opens_system || text.size < sizeof header - 1 ||
        memcmp(text.data, header, sizeof header - 1) != 0) {
        return text;
    }
    r->had_header = true;
    size_t at = 0;
    while (at < text.size && text.data[at] != '\n') at++;
    while (at < text.size && (text.data[at] == '\n' || text.data[at] == '\r')) at++;
    return rp_value_string(text.data + at, text.size - at, r->mark);
}

static int compare_attachments(const void *first, const void *second) {
    const rp_attachment *a = first, *b = second;
    return a->message != b->message ? a->message - b->message : a->part - b->part;
}

/* Or NULL. */
static const rp_attachment *find_attachment(const reader *r, size_t part) {
    const rp_attachment wanted = {.message = (int32_t)r->index, .part = (int32_t)part};
    const size_t count = r->conversation->n_attachments;
    if (count == 0) return NULL;
    return bsearch(&wanted, r->conversation->attachments, count, sizeof wanted,
                   compare_attachments);
}

static rp_status check_keep(const reader *r, const rp_json *part, size_t index, bool is_text) {
    const rp_json *keep = rp_json_get(part, "keep");
    if (!keep) return RP_OK;
    const rp_json_path path = item_field("content", index, ".keep");
    RP_TRY(expect(r, path.text, keep, RP_JSON_BOOL));
    const rp_role role = rp_message_role(rp_json_at(r->conversation->messages, r->index));
    if (!is_document(part) || (is_text && role == RP_ROLE_USER)) return RP_OK;
    return rp_fail_field(r->err, RP_INVALID,
                         rp_field_path("messages[%zu]%s", r->index, path.text).text,
                         "is only for the text parts of user messages");
}

static rp_value empty_line(const reader *r) {
    return rp_value_string("\n\n", 2, r->mark);
}

/* The templates of models with other senses join parts with nothing. A transcript is ours, and gets
 * a line of its own among text. An empty line follows a document. */
static rp_status read_parts(reader *r, const rp_json *json, rp_value *out) {
    bool follows_transcript = false, follows_media = false, follows_document = false;
    for (size_t i = 0; i < rp_json_count(json); i++) {
        const rp_attachment *attached = find_attachment(r, i);
        RP_TRY(check_keep(r, rp_json_at(json, i), i, !attached));
        const bool is_media = attached && attached->media, is_transcript = attached && !is_media;
        rp_value part;
        if (is_media) {
            const rp_mark index = (rp_mark)(attached - r->conversation->attachments);
            part = rp_value_string("?", 1, RP_MARK_ATTACHMENT + index);
        } else if (is_transcript) {
            part = rp_value_string(attached->text, attached->text_size, r->mark);
        } else {
            RP_TRY(read_part(r, rp_json_at(json, i), i, &part));
            if (i == 0) part = drop_billing_header(r, part);
        }
        if (part.size == 0) continue;
        const bool breaks = !is_media && !follows_media &&
                            (r->sense == RP_SENSE_NONE || is_transcript || follows_transcript);
        const rp_value separator =
            follows_document ? empty_line(r) : rp_value_string("\n", breaks, r->mark);
        *out = rp_join_texts(r->heap, *out, separator, part);
        follows_document = is_document(rp_json_at(json, i));
        follows_transcript = is_transcript;
        follows_media = is_media;
    }
    return RP_OK;
}

/* Always a string: most templates fail on anything else, or print "None". */
static rp_status read_content(reader *r, const rp_json *json, rp_value *out) {
    const rp_json_type type = rp_json_type_of(json);
    *out = type == RP_JSON_STRING ? rp_value_from_json(r->heap, json, r->mark) : rp_value_text("");
    *out = drop_billing_header(r, *out);
    if (type == RP_JSON_STRING || type == RP_JSON_NULL) return RP_OK;
    if (type != RP_JSON_ARRAY) return wrong_type(r, ".content", "a string or an array", json);
    return read_parts(r, json, out);
}

/* Puts the documents of the turns that were cut before the content of the first message that stays.
 * They count as part of that message. The pruner has had them checked. */
static rp_status carry_documents(const reader *r, rp_value *content) {
    const rp_cut cut = r->conversation->cut;
    int32_t n_seen = 0;
    rp_value carried = rp_value_text("");
    for (int32_t message = cut.turns.begin; message < cut.turns.end; message++) {
        const rp_json *parts = content_at(r->conversation->messages, message);
        for (size_t i = 0; i < rp_json_count(parts); i++) {
            if (!is_document(rp_json_at(parts, i)) || n_seen++ < cut.n_documents) continue;
            rp_value text;
            RP_TRY(read_part(r, rp_json_at(parts, i), i, &text));
            carried = rp_join_texts(r->heap, carried, empty_line(r), text);
        }
    }
    if (carried.size > 0) *content = rp_join_texts(r->heap, carried, empty_line(r), *content);
    return RP_OK;
}

static rp_status check_tool_call(const reader *r, const rp_json *call, size_t index) {
    RP_TRY(expect(r, item_field("tool_calls", index, "").text, call, RP_JSON_OBJECT));
    const rp_json *id = rp_json_get(call, "id"), *function = rp_json_get(call, "function");
    if (id) RP_TRY(expect(r, item_field("tool_calls", index, ".id").text, id, RP_JSON_STRING));
    RP_TRY(expect(r, item_field("tool_calls", index, ".function").text, function, RP_JSON_OBJECT));
    RP_TRY(expect(r, item_field("tool_calls", index, ".function.name").text,
                  rp_json_get(function, "name"), RP_JSON_STRING));
    const rp_json *arguments = rp_json_get(function, "arguments");
    if (!arguments || rp_json_type_of(arguments) == RP_JSON_OBJECT) return RP_OK;
    return expect(r, item_field("tool_calls", index, ".function.arguments").text, arguments,
                  RP_JSON_STRING);
}

/* Templates want an object. Text that is not one stays a string: a model may have written it, and
 * refusing it would end the conversation. Numbers keep their spelling, or 1.50 would end a hit. */
static void parse_arguments(const reader *r, rp_value function) {
    const rp_value given = rp_member(r->heap, function, "arguments");
    if (given.kind == RP_VALUE_DICT) return;
    const rp_value text = rp_value_truth(given) ? given : rp_value_string("{}", 2, r->mark);
    const rp_value parsed = rp_value_parse_spelled_json(r->heap, text);
    if (parsed.kind == RP_VALUE_DICT) rp_set_member(r->heap, function, "arguments", parsed);
}

/* Some templates print the whole of it, so the client's order and its extra members must go. */
static rp_value tidy_function(rp_heap *heap, rp_value given) {
    const rp_value function = rp_dict_new(heap), arguments = rp_member(heap, given, "arguments");
    rp_set_member(heap, function, "name", rp_member(heap, given, "name"));
    rp_set_member(heap, function, "arguments", arguments);
    return function;
}

static rp_status read_tool_calls(const reader *r, const rp_json *json, rp_value message) {
    if (!json) return RP_OK;
    RP_TRY(expect(r, ".tool_calls", json, RP_JSON_ARRAY));
    const rp_value calls = rp_value_from_json(r->heap, json, r->mark);
    for (size_t i = 0; i < rp_json_count(json); i++) {
        RP_TRY(check_tool_call(r, rp_json_at(json, i), i));
        const rp_value call = rp_list_at(calls, i);
        const rp_value function = tidy_function(r->heap, rp_member(r->heap, call, "function"));
        parse_arguments(r, function);
        rp_set_member(r->heap, call, "function", function);
    }
    /* Templates ask whether the key is there, so an empty list must not be. */
    if (rp_list_count(calls) > 0) rp_set_member(r->heap, message, "tool_calls", calls);
    return RP_OK;
}

static rp_status read_message(reader *r, const rp_json *json, rp_value message) {
    static const struct {
        const char *path, *key;
    } passed[] = {{".name", "name"},
                  {".tool_call_id", "tool_call_id"},
                  {".reasoning", "reasoning_content"},
                  {".reasoning_content", "reasoning_content"}};
    rp_value role, content;
    RP_TRY(expect(r, "", json, RP_JSON_OBJECT));
    RP_TRY(read_role(r, json, &role));
    r->opens_system = r->index == 0 && rp_message_role(json) == RP_ROLE_SYSTEM;
    RP_TRY(read_content(r, rp_json_get(json, "content"), &content));
    if (r->index == (size_t)r->conversation->cut.turns.end) RP_TRY(carry_documents(r, &content));
    rp_set_member(r->heap, message, "role", role);
    rp_set_member(r->heap, message, "content", content);
    for (size_t i = 0; i < RP_COUNT(passed); i++) {
        const rp_json *member = rp_json_get(json, passed[i].path + 1);
        if (!member) continue;
        RP_TRY(expect(r, passed[i].path, member, RP_JSON_STRING));
        rp_set_member(r->heap, message, passed[i].key,
                      rp_value_from_json(r->heap, member, r->mark));
    }
    return read_tool_calls(r, rp_json_get(json, "tool_calls"), message);
}

static bool is_system(rp_heap *heap, rp_value message) {
    return rp_string_is(rp_member(heap, message, "role"), "system");
}

static bool is_within(rp_message_range range, size_t index) {
    return index >= (size_t)range.begin && index < (size_t)range.end;
}

static rp_status read_messages(const rp_conversation *conversation, rp_sense sense, rp_heap *heap,
                               rp_value list, rp_error *err) {
    const rp_json *json = conversation->messages;
    const rp_cut cut = conversation->cut;
    if (rp_json_type_of(json) != RP_JSON_ARRAY || rp_json_count(json) == 0) {
        return rp_fail_field(err, RP_INVALID, "messages",
                             "must be an array of at least one message");
    }
    for (size_t i = 0; i < rp_json_count(json); i++) {
        if (is_within(cut.turns, i) || is_within(cut.steps, i)) continue;
        reader r = {.conversation = conversation,
                    .sense = sense,
                    .heap = heap,
                    .index = i,
                    .mark = (rp_mark)(RP_MARK_MESSAGE + i),
                    .err = err};
        const rp_value message = rp_dict_new(heap), first = rp_list_at(list, 0);
        RP_TRY(read_message(&r, rp_json_at(json, i), message));
        const bool only_header =
            r.had_header && !rp_value_truth(rp_member(heap, message, "content"));
        if (only_header && rp_json_count(json) > 1) continue;
        if (rp_list_count(list) == 1 && is_system(heap, first) && is_system(heap, message)) {
            rp_set_member(heap, first, "content",
                          rp_join_texts(heap, rp_member(heap, first, "content"), empty_line(&r),
                                        rp_member(heap, message, "content")));
        } else {
            rp_list_push(heap, list, message);
        }
    }
    return RP_OK;
}

static rp_status check_tools(const rp_json *tools, rp_error *err) {
    if (tools && rp_json_type_of(tools) != RP_JSON_ARRAY) {
        return rp_fail_field(err, RP_INVALID, "tools", "must be an array");
    }
    for (size_t i = 0; i < rp_json_count(tools); i++) {
        if (rp_json_type_of(rp_json_at(tools, i)) == RP_JSON_OBJECT) continue;
        return rp_fail_field(err, RP_INVALID, rp_field_path("tools[%zu]", i).text,
                             "must be an object");
    }
    return RP_OK;
}

static rp_status add_variables(rp_heap *heap, const rp_json *json, rp_value variables,
                               rp_error *err) {
    static const char *const reserved[] = {"messages", "tools", "add_generation_prompt"};
    enum { MAX_VARIABLES = 1000 };
    if (!json) return RP_OK;
    if (rp_json_type_of(json) != RP_JSON_OBJECT || rp_json_count(json) > MAX_VARIABLES) {
        return rp_fail_field(err, RP_INVALID, "chat_template_kwargs",
                             "must be an object of at most %d members", MAX_VARIABLES);
    }
    const rp_value given = rp_value_from_json(heap, json, RP_MARK_VARIABLES);
    for (size_t i = 0; i < RP_COUNT(reserved); i++) {
        if (rp_member(heap, given, reserved[i]).kind == RP_VALUE_UNDEFINED) continue;
        return rp_fail_field(err, RP_INVALID,
                             rp_field_path("chat_template_kwargs.%s", reserved[i]).text,
                             "cannot be set; use the request's own field");
    }
    rp_dict_update(heap, variables, given);
    return RP_OK;
}

rp_status rp_chat_add_conversation(const rp_conversation *conversation, rp_sense sense,
                                   rp_heap *heap, rp_value variables, rp_error *err) {
    const rp_value messages = rp_list_new(heap);
    const rp_json *tools = conversation->tools;
    RP_TRY(read_messages(conversation, sense, heap, messages, err));
    RP_TRY(check_tools(tools, err));
    rp_set_member(heap, variables, "messages", messages);
    rp_set_member(heap, variables, "tools",
                  rp_json_count(tools) ? rp_value_from_json(heap, tools, RP_MARK_TOOLS) : RP_NONE);
    rp_set_member(heap, variables, "documents", RP_NONE); /* as transformers does */
    rp_set_member(heap, variables, "add_generation_prompt",
                  rp_value_bool(conversation->add_generation_prompt));
    if (conversation->effort != RP_EFFORT_USUAL) {
        rp_set_member(heap, variables, "enable_thinking",
                      rp_value_bool(conversation->effort == RP_EFFORT_SOME));
    }
    return add_variables(heap, conversation->variables, variables, err);
}

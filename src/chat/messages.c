#include "chat/messages.h"

#include "jinja/text.h"

/* The message being read. */
typedef struct {
    const rp_conversation *conversation;
    rp_modality modality;
    rp_heap *heap;
    int32_t index;
    rp_mark mark;
    bool opens_system; /* it is the first message, and a system message */
    bool had_header;
} reader;

void rp_set_member(rp_heap *heap, rp_value dict, const char *key, rp_value value) {
    rp_dict_set(heap, dict, rp_value_text(key), value);
}

rp_value rp_member(rp_heap *heap, rp_value dict, const char *key) {
    const size_t index = rp_dict_find(heap, dict, rp_value_text(key));
    return index ? rp_list_at(dict, index) : RP_UNDEFINED;
}

bool rp_has_role(rp_heap *heap, rp_value message, const char *role) {
    return rp_string_is(rp_member(heap, message, "role"), role);
}

rp_value rp_join_texts(rp_heap *heap, rp_value a, rp_value separator, rp_value b) {
    if (a.size > 0 && b.size > 0) a = rp_string_concat(heap, a, separator);
    return rp_string_concat(heap, a, b);
}

rp_value rp_replace_markup(rp_heap *heap, rp_value text, const char *old, const char *instead) {
    const rp_value part = rp_value_text(old);
    rp_value out = rp_value_text("");
    size_t done = 0;
    for (size_t at = 0; (at = rp_string_find(heap, text, part, at)) != RP_NOWHERE;
         at += part.size) {
        const rp_value run = rp_string_run(text, at);
        if (run.mark != RP_MARK_TEMPLATE || run.size < part.size) continue;
        out = rp_string_concat(heap, out, rp_string_slice(text, done, at));
        out = rp_string_concat(heap, out, rp_value_text(instead));
        done = at + part.size;
    }
    return done > 0 ? rp_string_concat(heap, out, rp_string_slice(text, done, text.size)) : text;
}

void rp_add_thinking(rp_heap *heap, rp_value messages) {
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i);
        const rp_value reasoning = rp_member(heap, message, "reasoning_content");
        if (reasoning.kind == RP_VALUE_STRING) rp_set_member(heap, message, "thinking", reasoning);
    }
}

/* What is borrowed counts towards the template's limits, as it does for JSON. */
static rp_value borrow(const reader *r, rp_slice text) {
    r->heap->borrowed += text.size;
    return rp_value_string(text.data, text.size, r->mark);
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

static rp_value empty_line(const reader *r) {
    return rp_value_string("\n\n", 2, r->mark);
}

/* Always a string: most templates fail on anything else, or print "None". The templates of models
 * with other modalities join parts with nothing. A transcript is ours, and gets a line of its own
 * among text. An empty line follows a document. */
static rp_value join_parts(reader *r) {
    const rp_message_list *list = r->conversation->messages;
    rp_value joined = rp_value_text("");
    bool follows_transcript = false, follows_media = false, follows_document = false;
    for (int32_t i = 0; i < list->items[r->index].n_parts; i++) {
        const rp_content *content = rp_messages_part(list, r->index, i);
        const rp_attachment *attached =
            content->file < 0 ? NULL : &r->conversation->attachments[content->file];
        const bool is_media = attached && attached->media, is_transcript = attached && !is_media;
        rp_value part;
        if (is_media) {
            part = rp_value_string("?", 1, RP_MARK_ATTACHMENT + (rp_mark)content->file);
        } else if (is_transcript) {
            part = rp_value_string(attached->text, attached->text_size, r->mark);
        } else {
            part = borrow(r, content->text);
            if (i == 0) part = drop_billing_header(r, part);
        }
        if (part.size == 0) continue;
        const bool breaks =
            !is_media && !follows_media &&
            (r->modality == RP_MODALITY_NONE || is_transcript || follows_transcript);
        const rp_value separator =
            follows_document ? empty_line(r) : rp_value_string("\n", breaks, r->mark);
        joined = rp_join_texts(r->heap, joined, separator, part);
        follows_document = content->is_document;
        follows_transcript = is_transcript;
        follows_media = is_media;
    }
    return joined;
}

/* The documents of the turns that were cut go before the content of the first message that stays.
 * They count as part of that message. */
static rp_value carried_documents(const reader *r) {
    const rp_message_list *list = r->conversation->messages;
    const rp_cut cut = r->conversation->cut;
    int32_t n_seen = 0;
    rp_value carried = rp_value_text("");
    for (int32_t i = list->items[cut.turns.begin].first_part;
         i < list->items[cut.turns.end].first_part; i++) {
        if (!list->parts[i].is_document || n_seen++ < cut.n_documents) continue;
        carried = rp_join_texts(r->heap, carried, empty_line(r), borrow(r, list->parts[i].text));
    }
    return carried;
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

static rp_value make_tool_calls(const reader *r, const rp_json *json) {
    const rp_value calls = rp_value_from_json(r->heap, json, r->mark);
    for (size_t i = 0; i < rp_json_count(json); i++) {
        const rp_value call = rp_list_at(calls, i);
        const rp_value function = tidy_function(r->heap, rp_member(r->heap, call, "function"));
        parse_arguments(r, function);
        rp_set_member(r->heap, call, "function", function);
    }
    return calls;
}

static void set_if_given(const reader *r, rp_value dict, const char *key, rp_slice text) {
    if (text.data) rp_set_member(r->heap, dict, key, borrow(r, text));
}

static rp_value make_message(reader *r) {
    const rp_message *message = &r->conversation->messages->items[r->index];
    const rp_value dict = rp_dict_new(r->heap);
    r->opens_system = r->index == 0 && message->role == RP_ROLE_SYSTEM;
    rp_value content = join_parts(r);
    if (r->index == r->conversation->cut.turns.end) {
        content = rp_join_texts(r->heap, carried_documents(r), empty_line(r), content);
    }
    /* Templates build control tokens from the role, so it has no mark. */
    rp_set_member(r->heap, dict, "role", rp_value_text(rp_role_names[message->role]));
    rp_set_member(r->heap, dict, "content", content);
    set_if_given(r, dict, "name", message->name);
    set_if_given(r, dict, "tool_call_id", message->tool_call_id);
    set_if_given(r, dict, "reasoning_content", message->reasoning);
    /* Templates ask whether the key is there, so an empty list must not be. */
    if (rp_json_count(message->tool_calls) > 0) {
        rp_set_member(r->heap, dict, "tool_calls", make_tool_calls(r, message->tool_calls));
    }
    return dict;
}

static bool is_system(rp_heap *heap, rp_value message) {
    return rp_has_role(heap, message, "system");
}

static bool is_within(rp_message_range range, int32_t index) {
    return index >= range.begin && index < range.end;
}

static rp_value make_messages(const rp_conversation *conversation, rp_modality modality,
                              rp_heap *heap) {
    const int32_t count = conversation->messages->count;
    const rp_cut cut = conversation->cut;
    const rp_value list = rp_list_new(heap);
    for (int32_t i = 0; i < count; i++) {
        if (is_within(cut.turns, i) || is_within(cut.steps, i)) continue;
        reader r = {.conversation = conversation,
                    .modality = modality,
                    .heap = heap,
                    .index = i,
                    .mark = (rp_mark)(RP_MARK_MESSAGE + i)};
        const rp_value message = make_message(&r), first = rp_list_at(list, 0);
        const bool only_header =
            r.had_header && !rp_value_truth(rp_member(heap, message, "content"));
        if (only_header && count > 1) continue;
        if (rp_list_count(list) == 1 && is_system(heap, first) && is_system(heap, message)) {
            rp_set_member(heap, first, "content",
                          rp_join_texts(heap, rp_member(heap, first, "content"), empty_line(&r),
                                        rp_member(heap, message, "content")));
        } else {
            rp_list_push(heap, list, message);
        }
    }
    return list;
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

rp_status rp_chat_add_conversation(const rp_conversation *conversation, rp_modality modality,
                                   rp_heap *heap, rp_value variables, rp_error *err) {
    const rp_json *tools = conversation->tools;
    RP_TRY(check_tools(tools, err));
    rp_set_member(heap, variables, "messages", make_messages(conversation, modality, heap));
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

#include "chat/reply_rig.h"

#include <stdlib.h>

#include "base/utf8.h"

const rp_chat_format *rig_format(rp_call_syntax syntax) {
    static const rp_chat_format formats[] = {
        {.syntax = RP_CALLS_TAGGED,
         .markers = {{"<think>", -1},
                     {"</think>", -1},
                     {"<tool_call>", -1},
                     {"</tool_call>", -1},
                     [RP_ANSWER_OPEN] = {"<response>", -1},
                     {"</response>", -1}},
         .after_text = "\n"},
        {.syntax = RP_CALLS_BARE, .markers = {[RP_CALL_OPEN] = {"<|python_tag|>", 3}}},
        {.syntax = RP_CALLS_ARRAY,
         .markers = {[RP_CALL_OPEN] = {"[TOOL_CALLS]", 3}},
         .call_alias = "<tool_call>"},
        {.syntax = RP_CALLS_NAMED,
         .markers = {{"[THINK]", 1},
                     {"[/THINK]", 2},
                     {"[TOOL_CALLS]", 3},
                     {NULL, -1},
                     {"[CALL_ID]", 5},
                     {"[ARGS]", 6}}},
        {.syntax = RP_CALLS_XML,
         .markers = {{"<think>", -1}, {"</think>", -1}, {"<tool_call>", -1}, {"</tool_call>", 4}},
         .after_text = "\n\n"},
        {.syntax = RP_CALLS_PYTHON,
         .markers = {[RP_CALL_OPEN] = {"<|tool_call_start|>", 3}, {"<|tool_call_end|>", 4}}},
        {.syntax = RP_CALLS_GEMMA,
         .markers = {{"<|channel>", 1},
                     {"<channel|>", 2},
                     {"<|tool_call>", 3},
                     {"<tool_call|>", 4},
                     [RP_STRING_QUOTE] = {"<|\"|>", 5}},
         .think_label = "thought"},
        {.syntax = RP_CALLS_HARMONY,
         .markers = {{"<|channel|>", 1}, {"<|end|>", 2}, [RP_HEADER_END] = {"<|message|>", 6}}},
        {.syntax = RP_CALLS_ARRAY,
         .markers = {[RP_CALL_OPEN] = {"<TOOLCALL>", -1}, {"</TOOLCALL>", -1}}},
    };
    return &formats[syntax];
}

static rp_status read_parameter(const void *context, size_t function, const rp_parameter *parameter,
                                rp_value_reading *out) {
    (void)context, (void)function;
    const bool is_number = strspn(parameter->text.data, "0123456789") == parameter->text.size;
    *out = !is_number            ? RP_READ_AS_STRING
           : parameter->is_whole ? RP_READ_AS_JSON
                                 : RP_READ_UNDECIDED;
    if (strcmp(parameter->name.data, "s") == 0) *out = RP_READ_AS_STRING;
    if (strcmp(parameter->name.data, "j") == 0) *out = RP_READ_AS_JSON;
    if (strcmp(parameter->name.data, "u") == 0 && *out == RP_READ_AS_JSON) {
        *out = parameter->branch == RP_BRANCH_UNKNOWN ? RP_READ_BY_BRANCH
               : parameter->branch == 1               ? RP_READ_AS_STRING
                                                      : RP_READ_AS_JSON;
    }
    return RP_OK;
}

/* The parameter `u` is a string in a call that also has `s`. */
static rp_status find_branch(const void *context, size_t function, rp_slice text, int32_t *out) {
    (void)context, (void)function;
    *out = strstr(text.data, "=s>") ? 1 : 2;
    return RP_OK;
}

rp_reply_form rig_form(rp_call_syntax syntax) {
    static const char *const names[] = {"get", "get_all"};
    return (rp_reply_form){.format = rig_format(syntax),
                           .names = names,
                           .n_names = 2,
                           .read_parameter = read_parameter,
                           .find_branch = find_branch};
}

static void require(bool condition) {
    if (!condition) abort();
}

static void describe(const rp_parts *parts, rp_buffer *out) {
    size_t n_calls = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const rp_part *part = &parts->items[i];
        const bool is_call = part->kind == RP_PART_CALL, is_text = part->kind == RP_PART_TEXT;
        require(part->closed && part->text.size > 0);
        require(rp_utf8_valid_prefix(part->text.data, part->text.size) == part->text.size);
        require(i == 0 || is_call || (is_text && part[-1].kind != RP_PART_TEXT));
        require(!is_call || (part->call_index == n_calls++ && part->text.data[0] == '{' &&
                             strlen(part->id) == RP_CALL_ID_SIZE - 1));
        if (i > 0) rp_buffer_byte(out, ' ');
        rp_buffer_text(out, is_call ? part->name : is_text ? "text" : "think");
        rp_buffer_text(out, is_call && !part->complete ? "?(" : "(");
        rp_buffer_append(out, part->text.data, part->text.size);
        rp_buffer_byte(out, ')');
    }
    require(n_calls == parts->n_calls);
}

static rp_status release(rp_reply_parser *parser, int32_t token, const rp_buffer *spelled,
                         size_t lag, size_t *released) {
    const size_t from = *released;
    if (spelled->size > from + lag) *released = spelled->size - lag;
    return rp_reply_parser_push(parser, token, rp_buffer_string(spelled) + from, *released - from,
                                spelled->size - *released, NULL);
}

static const rp_marker *find_control(const rp_chat_format *format, char byte) {
    for (size_t kind = 0; byte >= 1 && kind < RP_MARKER_COUNT; kind++) {
        if (format->markers[kind].control == byte) return &format->markers[kind];
    }
    return NULL;
}

rp_status rig_parse(const rp_reply_form *form, const char *text, size_t size, size_t first,
                    size_t step, size_t lag, rp_buffer *out) {
    rp_parts parts = {0};
    rp_buffer spelled = {0};
    rp_reply_parser *parser;
    size_t released = 0;
    const bool ends_turn = size > 0 && text[size - 1] == END[0];
    size -= ends_turn;
    rp_status status = rp_reply_parser_create(form, &parts, &parser, NULL);
    for (size_t i = 0; i < size && status == RP_OK; i++) {
        const rp_marker *marker = find_control(form->format, text[i]);
        const bool is_control = marker != NULL;
        if (!is_control) rp_buffer_byte(&spelled, text[i]);
        if (is_control && form->show_control) rp_buffer_text(&spelled, marker->text);
        if (is_control || (i + 1 >= first && (i + 1 - first) % step == 0)) {
            status = release(parser, is_control ? text[i] : -1, &spelled, lag, &released);
        }
    }
    if (status == RP_OK) status = release(parser, -1, &spelled, 0, &released);
    if (status == RP_OK && ends_turn) rp_reply_parser_end_turn(parser);
    if (status == RP_OK) status = rp_reply_parser_finish(parser, NULL);
    if (spelled.failed) status = RP_NO_MEMORY;
    if (status == RP_OK) describe(&parts, out);
    rp_reply_parser_free(&parser);
    rp_parts_free(&parts);
    rp_buffer_free(&spelled);
    return out->failed ? RP_NO_MEMORY : status;
}

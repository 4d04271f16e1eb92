/*   START -> REASONING -> AFTER_REASONING -> TEXT <-> ARGUMENTS -> TAIL -> TEXT
 *              ^  v                          ^
 *            EARLY_CALL ---------------------+
 *
 * In the harmony format, a HEADER comes before REASONING, TEXT and ARGUMENTS, and after them.
 *
 * Each step looks at the input's first byte, and takes it, or takes the markup that starts there,
 * or waits for more. */
#include "chat/reply_parser.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "chat/arguments.h"
#include "chat/call_markup.h"
#include "chat/harmony.h"

typedef enum { START, REASONING, EARLY_CALL, AFTER_REASONING, TEXT, ARGUMENTS, TAIL, HEADER } phase;

/* A control token whose place in the text has not been reached yet. */
typedef struct {
    size_t offset;
    rp_marker_kind kind;
} due_marker;

struct rp_reply_parser {
    rp_reply_form form;
    rp_parts *parts;
    phase phase;
    bool ended, turn_ended, failed;

    size_t received; /* bytes of text so far */
    size_t to_skip;  /* of a marker's spelling, where control tokens are shown */
    due_marker *due;
    size_t next_due, n_due, due_capacity;

    rp_buffer input; /* not yet taken, from `at` on */
    size_t at;
    rp_buffer spaces; /* taken, but they may turn out to belong to markup */
    bool fresh;       /* no text has come since the answer's start or the last call */
    bool in_answer_tags;

    size_t searched;       /* bytes after `at` in which the reasoning does not close */
    bool calls_are_drafts; /* the reasoning is known to close, or to be cut short */

    size_t depth; /* within arguments that are JSON */
    rp_quote_state quotes;
    rp_arguments arguments; /* any others */
};

rp_status rp_reply_parser_create(const rp_reply_form *form, rp_parts *parts, rp_reply_parser **out,
                                 rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    const bool thinks = form->format->markers[RP_THINK_OPEN].text != NULL;
    **out = (rp_reply_parser){
        .form = *form, .parts = parts, .phase = thinks ? START : TEXT, .fresh = true};
    return RP_OK;
}

void rp_reply_parser_free(rp_reply_parser **parser) {
    if (!*parser) return;
    rp_free((*parser)->due);
    rp_arguments_end(&(*parser)->arguments, NULL);
    rp_buffer_free(&(*parser)->input);
    rp_buffer_free(&(*parser)->spaces);
    rp_free(*parser);
    *parser = NULL;
}

void rp_parts_free(rp_parts *parts) {
    for (size_t i = 0; i < parts->count; i++) rp_buffer_free(&parts->items[i].text);
    rp_free(parts->items);
    *parts = (rp_parts){0};
}

/* The last part, unless it is closed. */
static rp_part *open_part(const rp_reply_parser *p) {
    rp_part *last = p->parts->count ? &p->parts->items[p->parts->count - 1] : NULL;
    return last && !last->closed ? last : NULL;
}

static void close_part(rp_reply_parser *p) {
    rp_part *part = open_part(p);
    if (!part) return;
    part->closed = true;
    if (part->kind != RP_PART_CALL) return;
    rp_arguments_end(&p->arguments, part);
    p->failed |= p->arguments.failed || part->text.failed;
    if (p->failed) return;
    rp_json *json = NULL;
    const rp_status status =
        rp_json_parse(rp_buffer_string(&part->text), part->text.size, RP_JSON_REQUEST, &json, NULL);
    rp_json_free(&json);
    part->complete = status == RP_OK;
    p->failed |= status == RP_NO_MEMORY;
}

static rp_part *start_part(rp_reply_parser *p, rp_part_kind kind) {
    rp_parts *parts = p->parts;
    close_part(p);
    p->failed |= !rp_grow(&parts->items, &parts->capacity, parts->count + 1, sizeof *parts->items);
    if (p->failed) return NULL;
    parts->items[parts->count] = (rp_part){.kind = kind};
    return &parts->items[parts->count++];
}

static void append(rp_reply_parser *p, rp_part_kind kind, const char *text, size_t size) {
    if (size == 0) return;
    rp_part *part = open_part(p);
    if (!part) part = start_part(p, kind);
    if (!part) return;
    rp_buffer_append(&part->text, text, size);
    p->failed |= part->text.failed;
}

static void drop_spaces(rp_reply_parser *p) {
    rp_buffer_truncate(&p->spaces, 0);
}

static void release_spaces(rp_reply_parser *p, rp_part_kind kind) {
    append(p, kind, p->spaces.data, p->spaces.size);
    drop_spaces(p);
}

static char peek(const rp_reply_parser *p) {
    return p->input.data[p->at];
}

static void hold_space(rp_reply_parser *p) {
    rp_buffer_byte(&p->spaces, p->input.data[p->at++]);
}

/* A control token that marks nothing is hidden or shown like any other. */
static void take_byte(rp_reply_parser *p, rp_part_kind kind) {
    const char byte = p->input.data[p->at++];
    const bool is_control = (uint8_t)byte >= RP_CONTROL_BYTE;
    if (is_control && !p->form.show_control) return;
    const char *text =
        is_control ? p->form.format->markers[(uint8_t)byte - RP_CONTROL_BYTE].text : &byte;
    release_spaces(p, kind);
    append(p, kind, text, is_control ? strlen(text) : 1);
    if (kind == RP_PART_TEXT) p->fresh = false;
}

static rp_markup look_from(const rp_reply_parser *p, size_t at) {
    return rp_markup_begin(&p->form, p->input.data + at, p->input.size - at, p->ended);
}

static rp_markup look(const rp_reply_parser *p) {
    return look_from(p, p->at);
}

static rp_markup look_for(const rp_reply_parser *p, rp_marker_kind kind) {
    rp_markup markup = look(p);
    rp_markup_marker(&markup, kind);
    return markup;
}

static void take_markup(rp_reply_parser *p, const rp_markup *markup) {
    p->at = (size_t)(markup->at - p->input.data);
}

/* The steps return false to wait for more. */

static bool step_start(rp_reply_parser *p) {
    if (rp_is_json_space(peek(p))) {
        hold_space(p);
        return true;
    }
    rp_markup open = look(p);
    rp_markup_think_open(&open);
    if (open.state == RP_MATCH_UNDECIDED) return false;
    if (open.state == RP_MATCH_YES) take_markup(p, &open);
    const bool thinks = open.state == RP_MATCH_YES || p->form.thinking == RP_THINKING_OPEN;
    if (thinks) drop_spaces(p);
    p->phase = thinks ? REASONING : TEXT;
    return true;
}

/* Most templates write their own line breaks around the reasoning. Where none will, and a call may
 * follow, they stay in it, so that the message renders as it was made. */
static bool step_reasoning(rp_reply_parser *p) {
    const rp_chat_format *format = p->form.format;
    const bool keeps_breaks =
        (format->omits_reasoning || format->copies_reasoning) && p->form.n_names > 0;
    if (peek(p) == '\n' && !keeps_breaks) {
        hold_space(p);
        if (!open_part(p)) drop_spaces(p);
        return true;
    }
    if (p->form.n_names > 0 && !p->calls_are_drafts) {
        rp_markup call = look(p);
        rp_markup_head(&call, !open_part(p), false);
        if (call.state == RP_MATCH_YES) p->phase = EARLY_CALL;
        if (call.state != RP_MATCH_NO) return call.state == RP_MATCH_YES;
    }
    const rp_markup close = look_for(p, RP_THINK_CLOSE);
    if (close.state == RP_MATCH_NO) take_byte(p, RP_PART_REASONING);
    if (close.state != RP_MATCH_YES) return close.state == RP_MATCH_NO;
    take_markup(p, &close);
    /* Gemma 4 ends a thought with a line break or without, and a call brings it back either way. */
    if (format->syntax == RP_CALLS_GEMMA && p->form.n_names > 0)
        release_spaces(p, RP_PART_REASONING);
    drop_spaces(p);
    close_part(p);
    p->phase = AFTER_REASONING;
    return true;
}

/* A call has started inside the reasoning. Nothing is taken until the block or the reply ends. */
static bool step_early_call(rp_reply_parser *p) {
    rp_match closes = RP_MATCH_NO;
    while (closes == RP_MATCH_NO && p->at + p->searched < p->input.size) {
        rp_markup close = look_from(p, p->at + p->searched);
        rp_markup_marker(&close, RP_THINK_CLOSE);
        closes = close.state;
        p->searched += closes == RP_MATCH_NO;
    }
    if (closes != RP_MATCH_YES && !p->ended) return false;
    p->calls_are_drafts = closes == RP_MATCH_YES || !p->turn_ended;
    p->phase = p->calls_are_drafts ? REASONING : TEXT;
    if (p->calls_are_drafts) return true;
    p->fresh = !open_part(p);
    drop_spaces(p);
    close_part(p);
    return true;
}

static bool step_after_reasoning(rp_reply_parser *p) {
    if (peek(p) == '\n') {
        p->at++;
        return true;
    }
    const rp_markup again = look_for(p, RP_THINK_CLOSE); /* SmolLM3 often closes a block twice */
    if (again.state == RP_MATCH_YES) take_markup(p, &again);
    if (again.state != RP_MATCH_NO) return again.state == RP_MATCH_YES;
    const rp_markup open = look_for(p, RP_ANSWER_OPEN);
    if (open.state == RP_MATCH_UNDECIDED) return false;
    p->in_answer_tags = open.state == RP_MATCH_YES;
    if (p->in_answer_tags) take_markup(p, &open);
    p->phase = TEXT;
    return true;
}

/* The text keeps all but the white space that the template will write again, so that the message
 * renders as it was made. */
static void end_text(rp_reply_parser *p) {
    const char *spacing = p->form.format->after_text;
    const size_t size = strlen(spacing), held = p->spaces.size;
    if (held >= size && strcmp(rp_buffer_string(&p->spaces) + held - size, spacing) == 0) {
        rp_buffer_truncate(&p->spaces, held - size);
    }
    if (open_part(p)) release_spaces(p, RP_PART_TEXT);
    drop_spaces(p);
}

static void start_call(rp_reply_parser *p, rp_call_head head) {
    end_text(p);
    rp_part *call = start_part(p, RP_PART_CALL);
    if (!call) return;
    call->name = p->form.names[head.function];
    call->call_index = p->parts->n_calls++;
    char *digits = stpcpy(call->id, "call_"), *end = call->id + RP_CALL_ID_SIZE - 1;
    for (; digits < end; digits += 8) rp_spell_id(rp_random(), digits, 8);
    if (head.short_id) memcpy(end - RP_SHORT_ID_SIZE, head.short_id, RP_SHORT_ID_SIZE);
    p->phase = ARGUMENTS;
    p->depth = 0;
    p->quotes = (rp_quote_state){0};
    p->arguments = (rp_arguments){.form = &p->form, .function = head.function};
    if (!rp_arguments_are_json(p->form.format->syntax)) append(p, RP_PART_CALL, "{", 1);
}

static bool step_text(rp_reply_parser *p) {
    const size_t n_calls = p->parts->n_calls;
    if (p->in_answer_tags) {
        rp_markup end = look(p);
        rp_markup_answer_end(&end);
        if (end.state == RP_MATCH_YES) take_markup(p, &end);
        if (end.state != RP_MATCH_NO) return end.state == RP_MATCH_YES;
    }
    if (p->form.n_names > 0 && rp_is_json_space(peek(p))) {
        hold_space(p);
        return true;
    }
    if (p->form.n_names > 0 && !(p->form.one_call && n_calls > 0)) {
        rp_markup markup = look(p);
        const rp_call_head head = rp_markup_head(&markup, p->fresh, n_calls > 0);
        if (markup.state == RP_MATCH_UNDECIDED) return false;
        if (markup.state == RP_MATCH_YES) {
            take_markup(p, &markup);
            start_call(p, head);
            return true;
        }
    }
    if (p->form.n_names > 0 && p->form.format->syntax == RP_CALLS_ARRAY) {
        rp_markup empty = look(p);
        rp_markup_no_calls(&empty);
        if (empty.state == RP_MATCH_YES) take_markup(p, &empty);
        /* An answer follows, as it follows reasoning: after line breaks that are no part of it. */
        if (empty.state == RP_MATCH_YES && p->fresh) p->phase = AFTER_REASONING;
        if (empty.state != RP_MATCH_NO) return empty.state == RP_MATCH_YES;
    }
    take_byte(p, RP_PART_TEXT);
    return true;
}

static void end_arguments(rp_reply_parser *p, phase next) {
    close_part(p);
    p->phase = next;
    p->fresh = true;
}

/* Only the brackets are followed. Should they never close, the next marker ends the call. */
static bool step_json_arguments(rp_reply_parser *p) {
    const char byte = peek(p);
    if (!p->quotes.in_string || (uint8_t)byte >= RP_CONTROL_BYTE) {
        const rp_match close = look_for(p, RP_CALL_CLOSE).state;
        const rp_match open = look_for(p, RP_CALL_OPEN).state;
        if (close == RP_MATCH_UNDECIDED || open == RP_MATCH_UNDECIDED) return false;
        if (close == RP_MATCH_YES || open == RP_MATCH_YES) {
            end_arguments(p, close == RP_MATCH_YES ? TAIL : TEXT);
            return true;
        }
    }
    take_byte(p, RP_PART_CALL);
    if (rp_follow_quotes(&p->quotes, byte)) return true;
    if (byte == ',' && p->depth == 1 && !p->failed) {
        open_part(p)->members_size = open_part(p)->text.size - 1;
    } else if (byte == '{' || byte == '[') {
        p->depth++;
    } else if ((byte == '}' || byte == ']') && --p->depth == 0) {
        end_arguments(p, TAIL);
    }
    return true;
}

static bool step_arguments(rp_reply_parser *p) {
    const rp_call_syntax syntax = p->form.format->syntax;
    if (rp_arguments_are_json(syntax)) return step_json_arguments(p);
    if ((uint8_t)peek(p) >= RP_CONTROL_BYTE && peek(p) != rp_control_byte(RP_STRING_QUOTE)) {
        end_arguments(p, TAIL);
        return true;
    }
    rp_arguments *arguments = &p->arguments;
    rp_part *call = open_part(p);
    const char byte = peek(p);
    const bool goes_on = syntax == RP_CALLS_XML ? rp_xml_arguments_take(arguments, byte, call)
                         : syntax == RP_CALLS_GEMMA
                             ? rp_gemma_arguments_take(arguments, byte, call)
                             : rp_python_arguments_take(arguments, byte, call);
    p->failed |=
        arguments->failed || arguments->name.failed || arguments->held.failed || call->text.failed;
    p->at += goes_on || (uint8_t)byte < 0x80; /* a character that breaks the call stays whole */
    if (!goes_on) end_arguments(p, TAIL);
    return true;
}

static bool step_tail(rp_reply_parser *p) {
    rp_markup markup = look(p);
    rp_markup_tail(&markup);
    if (markup.state == RP_MATCH_UNDECIDED) return false;
    take_markup(p, &markup);
    p->phase = TEXT;
    return true;
}

/* The steps of the harmony format. A reply may start with a recipient, or with no header at all. */

static bool step_harmony_start(rp_reply_parser *p) {
    rp_markup recipient = look(p);
    rp_markup_text(&recipient, RP_HARMONY_RECIPIENT);
    if (p->form.thinking == RP_THINKING_CLOSED) recipient.state = RP_MATCH_NO;
    if (recipient.state == RP_MATCH_UNDECIDED) return false;
    p->phase = recipient.state == RP_MATCH_YES ? HEADER : TEXT;
    return true;
}

/* Messages of one kind that follow each other become paragraphs of one part. */
static bool step_header(rp_reply_parser *p) {
    const size_t count = p->parts->count;
    rp_markup markup = look(p);
    rp_header header = rp_markup_header(&markup, !(p->form.one_call && p->parts->n_calls > 0));
    if (markup.state == RP_MATCH_UNDECIDED) return false;
    if (markup.state == RP_MATCH_NO) header.kind = RP_PART_TEXT;
    if (count > 0 && header.kind == RP_PART_REASONING) { /* only the first part is reasoning */
        if (p->parts->items[count - 1].kind != RP_PART_REASONING) header.kind = RP_PART_TEXT;
        if (p->parts->items[count - 1].closed) header.kind = RP_PART_TEXT;
    }
    drop_spaces(p);
    if (open_part(p) && open_part(p)->kind != header.kind) close_part(p);
    p->phase = header.kind == RP_PART_REASONING ? REASONING : TEXT;
    if (markup.state == RP_MATCH_NO) {
        take_byte(p, RP_PART_TEXT);
        return true;
    }
    take_markup(p, &markup);
    if (open_part(p)) rp_buffer_text(&p->spaces, "\n\n");
    if (header.kind == RP_PART_CALL) start_call(p, (rp_call_head){.function = header.function});
    return true;
}

static bool step_body(rp_reply_parser *p) {
    if (peek(p) == rp_control_byte(RP_THINK_OPEN) || peek(p) == rp_control_byte(RP_THINK_CLOSE)) {
        p->phase = HEADER;
    } else {
        take_byte(p, p->phase == REASONING ? RP_PART_REASONING : RP_PART_TEXT);
    }
    return true;
}

typedef bool step(rp_reply_parser *p);

static void run(rp_reply_parser *p) {
    static step *const harmony_steps[] = {
        [START] = step_harmony_start, [HEADER] = step_header,       [REASONING] = step_body,
        [TEXT] = step_body,           [ARGUMENTS] = step_arguments, [TAIL] = step_tail,
    };
    static step *const usual_steps[] = {
        [START] = step_start,
        [REASONING] = step_reasoning,
        [EARLY_CALL] = step_early_call,
        [AFTER_REASONING] = step_after_reasoning,
        [TEXT] = step_text,
        [ARGUMENTS] = step_arguments,
        [TAIL] = step_tail,
    };
    step *const *steps = p->form.format->syntax == RP_CALLS_HARMONY ? harmony_steps : usual_steps;
    p->failed |= p->input.failed;
    while (!p->failed && p->at < p->input.size && steps[p->phase](p)) continue;
    p->failed |= p->spaces.failed;
    if (p->at == 0) return;
    memmove(p->input.data, p->input.data + p->at, p->input.size - p->at);
    rp_buffer_truncate(&p->input, p->input.size - p->at);
    p->at = 0;
}

static size_t spelled_size(const rp_reply_parser *p, rp_marker_kind kind) {
    return p->form.show_control ? strlen(p->form.format->markers[kind].text) : 0;
}

/* `end` is where the token ends in the text. */
static void note_token(rp_reply_parser *p, int32_t token, size_t end) {
    for (rp_marker_kind kind = 0; token >= 0 && kind < RP_MARKER_COUNT; kind++) {
        if (p->form.format->markers[kind].control != token) continue;
        if (end < p->received + spelled_size(p, kind)) return; /* a stop string has cut it */
        if (p->next_due == p->n_due) p->next_due = p->n_due = 0;
        p->failed |= !rp_grow(&p->due, &p->due_capacity, p->n_due + 1, sizeof *p->due);
        if (!p->failed) p->due[p->n_due++] = (due_marker){end - spelled_size(p, kind), kind};
    }
}

static void enter_due_markers(rp_reply_parser *p) {
    while (p->next_due < p->n_due && p->due[p->next_due].offset <= p->received) {
        const rp_marker_kind kind = p->due[p->next_due++].kind;
        rp_buffer_byte(&p->input, rp_control_byte(kind));
        p->to_skip = spelled_size(p, kind);
    }
}

rp_status rp_reply_parser_push(rp_reply_parser *parser, int32_t token, const char *text,
                               size_t size, size_t held_size, rp_error *err) {
    note_token(parser, token, parser->received + size + held_size);
    enter_due_markers(parser);
    for (size_t i = 0; i < size; i++) {
        if (parser->to_skip > 0) {
            parser->to_skip--;
        } else {
            rp_buffer_byte(&parser->input, text[i]);
        }
        parser->received++;
        enter_due_markers(parser);
    }
    run(parser);
    return parser->failed ? rp_no_memory(err) : RP_OK;
}

void rp_reply_parser_end_turn(rp_reply_parser *parser) {
    parser->turn_ended = true;
}

/* Where the stop string that is completed first begins; or the text's size. */
static size_t size_before_stop(const rp_reply_form *form, const rp_buffer *text) {
    size_t begin = text->size, end = text->size;
    for (size_t i = 0; i < form->n_stops; i++) {
        const char *found = memmem(text->data, end, form->stops[i].text, form->stops[i].size);
        if (!found) continue;
        const size_t at = (size_t)(found - text->data);
        if (at + form->stops[i].size < end || at < begin) begin = at;
        end = at + form->stops[i].size;
    }
    return begin;
}

/* A stream has already sent the text as reasoning, so it stays there too. */
static void repeat_reasoning_as_answer(rp_reply_parser *p) {
    if (p->parts->count == 0) return;
    const rp_buffer reasoning = p->parts->items[0].text; /* a copy, as the parts may move */
    append(p, RP_PART_TEXT, reasoning.data, size_before_stop(&p->form, &reasoning));
    close_part(p);
}

rp_status rp_reply_parser_finish(rp_reply_parser *parser, rp_error *err) {
    parser->ended = true;
    run(parser);
    const bool follows_call = parser->fresh && parser->parts->n_calls > 0;
    if (!follows_call && parser->form.format->syntax != RP_CALLS_HARMONY) {
        const bool thinks = parser->phase == REASONING ||
                            (parser->phase == START && parser->form.thinking == RP_THINKING_OPEN);
        release_spaces(parser, thinks ? RP_PART_REASONING : RP_PART_TEXT);
    }
    close_part(parser);
    if (parser->phase == REASONING && parser->turn_ended && !parser->failed) {
        repeat_reasoning_as_answer(parser);
    }
    return parser->failed ? rp_no_memory(err) : RP_OK;
}

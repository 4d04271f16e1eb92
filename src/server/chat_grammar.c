#include "server/chat_grammar.h"

#include "grammar/parameters.h"
#include "server/bare_call.h"
#include "server/harmony_grammar.h"
#include "server/output_format.h"

/* A small model that has been made to call may never stop by itself. */
enum { MAX_CALLS = 32, MAX_REQUIRED_CALLS = 8 };

typedef rp_grammar_part part;

/* What the reply's parser needs to read XML parameters. It lasts as long as the call. */
typedef struct {
    const rp_grammar *grammar;
    part arguments[]; /* of each function that may be called */
} signatures;

typedef struct {
    rp_grammar_builder *builder;
    const rp_tokenizer *tokenizer;
    const rp_chat_format *format;
    rp_thinking thinking;
    signatures *signatures;
} composer;

static part literal(const composer *c, const char *text) {
    return rp_grammar_literal(c->builder, text);
}

/* As one token where there is one, since that is how it will come back. */
static part marker(const composer *c, rp_marker_kind kind) {
    const char *text = c->format->markers[kind].text;
    const int32_t token = rp_tokenizer_find(c->tokenizer, text, strlen(text));
    return token >= 0 ? rp_grammar_token(c->builder, token) : literal(c, text);
}

/* The plain text that counts as the marker, or NULL if only a control token does. */
static const char *spelling(const composer *c, rp_marker_kind kind) {
    const rp_marker *wanted = &c->format->markers[kind];
    if (wanted->control < 0) return wanted->text;
    return kind == RP_CALL_OPEN ? c->format->call_alias : NULL;
}

/* The text that starts a call even without the marker, or NULL. */
static const char *unmarked_start(const composer *c, rp_marker_kind kind) {
    return kind == RP_CALL_OPEN && c->format->syntax == RP_CALLS_XML ? RP_XML_FUNCTION : NULL;
}

static part text_without(const composer *c, rp_marker_kind kind) {
    return rp_grammar_text_without_either(c->builder, spelling(c, kind), unmarked_start(c, kind));
}

static part text_through(const composer *c, rp_marker_kind kind) {
    const char *text = spelling(c, kind);
    if (c->format->markers[kind].control < 0) {
        return rp_grammar_text_through_first(c->builder, text, unmarked_start(c, kind));
    }
    const part through_token = RP_SEQUENCE(c->builder, text_without(c, kind), marker(c, kind));
    if (!text) return through_token;
    return RP_CHOICE(c->builder, through_token, rp_grammar_text_through(c->builder, text));
}

static part ascii_character(const composer *c, bool (*is_allowed)(char)) {
    part options[128];
    size_t count = 0;
    for (int code = 1; code < 128; code++) {
        const char text[] = {(char)code, 0};
        if (is_allowed(text[0])) options[count++] = literal(c, text);
    }
    return rp_grammar_choice(c->builder, options, count);
}

static part short_id(const composer *c) {
    return rp_grammar_repeat(c->builder, ascii_character(c, rp_is_alphanumeric), RP_SHORT_ID_SIZE,
                             RP_SHORT_ID_SIZE);
}

static rp_status arguments_of(const composer *c, const rp_function *function, part *out,
                              rp_error *err) {
    const rp_chat_format *format = c->format;
    const bool is_xml = format->syntax == RP_CALLS_XML,
               is_python = format->syntax == RP_CALLS_PYTHON;
    if (!function->parameters) {
        *out = literal(c, is_xml ? RP_XML_FUNCTION_END : is_python ? "()" : "{}");
        return RP_OK;
    }
    const unsigned flags = (function->strict ? RP_SCHEMA_STRICT : 0) |
                           (is_xml ? RP_SCHEMA_XML : 0) | (is_python ? RP_SCHEMA_PYTHON : 0) |
                           (format->syntax == RP_CALLS_GEMMA ? RP_SCHEMA_GEMMA : 0) |
                           (format->python_words ? RP_SCHEMA_PYTHON_WORDS : 0) |
                           (format->single_quotes ? RP_SCHEMA_SINGLE_QUOTES : 0) |
                           (format->json_lists ? RP_SCHEMA_JSON_LISTS : 0);
    const rp_status status =
        rp_grammar_arguments(c->builder, function->name, function->parameters, flags, out, err);
    return rp_error_in_field(err, status,
                             rp_field_path("tools[%zu].function.parameters", function->index).text);
}

static part after_name(const composer *c, const rp_tools *tools) {
    if (c->format->syntax == RP_CALLS_BARE) {
        return tools->required ? literal(c, "\", \"parameters\": ")
                               : rp_bare_call_after_name(c->builder);
    }
    if (c->format->syntax == RP_CALLS_XML) return literal(c, ">\n");
    if (c->format->syntax == RP_CALLS_PYTHON || c->format->syntax == RP_CALLS_GEMMA)
        return literal(c, "");
    if (c->format->syntax != RP_CALLS_NAMED) return literal(c, "\", \"arguments\": ");
    const part arguments = marker(c, RP_CALL_ARGUMENTS);
    if (!c->format->markers[RP_CALL_ID].text) return arguments;
    return RP_SEQUENCE(c->builder, marker(c, RP_CALL_ID), short_id(c), arguments);
}

static rp_status compile_signatures(const composer *c, const rp_tools *tools, rp_error *err) {
    /* Strict tools come first, so that loose ones cannot use up the builder's allowance. */
    for (int strict = 1; strict >= 0; strict--) {
        for (size_t i = 0; i < tools->count; i++) {
            const rp_function *function = &tools->functions[i];
            if (function->strict != strict) continue;
            RP_TRY(arguments_of(c, function, &c->signatures->arguments[i], err));
        }
    }
    return RP_OK;
}

/* Any one function, from its name to the end of its arguments. */
static part any_function(const composer *c, const rp_tools *tools, part between) {
    part options[RP_MAX_TOOLS];
    for (size_t i = 0; i < tools->count; i++) {
        options[i] = RP_SEQUENCE(c->builder, literal(c, tools->functions[i].name), between,
                                 c->signatures->arguments[i]);
    }
    return rp_grammar_choice(c->builder, options, tools->count);
}

static part list_of(const composer *c, part item, part separator, int32_t most) {
    const part further = RP_SEQUENCE(c->builder, separator, item);
    return RP_SEQUENCE(c->builder, item, rp_grammar_repeat(c->builder, further, 0, most - 1));
}

/* What comes between a call's marker, with its white space, and the name. */
static part before_name(const composer *c) {
    if (c->format->syntax == RP_CALLS_XML) return literal(c, RP_XML_FUNCTION);
    if (c->format->syntax == RP_CALLS_GEMMA) return literal(c, RP_GEMMA_CALL);
    const bool is_object =
        c->format->syntax != RP_CALLS_NAMED && c->format->syntax != RP_CALLS_PYTHON;
    return literal(c, is_object ? "{\"name\": \"" : "");
}

static part closing_marker(const composer *c) {
    return RP_SEQUENCE(c->builder, literal(c, c->format->before_close), marker(c, RP_CALL_CLOSE));
}

static part listed_calls(const composer *c, part function, int32_t most) {
    rp_grammar_builder *b = c->builder;
    const bool is_closed = c->format->markers[RP_CALL_CLOSE].text;
    part call = RP_SEQUENCE(b, before_name(c), function);
    if (!is_closed && !c->format->omits_calls) {
        const part id = RP_SEQUENCE(b, literal(c, ", \"id\": \""), short_id(c), literal(c, "\""));
        call = RP_SEQUENCE(b, call, rp_grammar_optional(b, id));
    }
    if (c->format->syntax == RP_CALLS_ARRAY) call = RP_SEQUENCE(b, call, literal(c, "}"));
    return RP_SEQUENCE(b, literal(c, "["), list_of(c, call, literal(c, ", "), most),
                       literal(c, "]"), is_closed ? closing_marker(c) : literal(c, ""));
}

/* Calls that have markers of their own, from the first one's name on. */
static part marked_calls(const composer *c, part function, int32_t most) {
    rp_grammar_builder *b = c->builder;
    const rp_chat_format *format = c->format;
    const part next = RP_SEQUENCE(b, literal(c, format->between_calls), marker(c, RP_CALL_OPEN),
                                  literal(c, format->after_open), before_name(c));
    if (format->syntax == RP_CALLS_NAMED) return list_of(c, function, next, most);
    const part brace = literal(c, format->syntax == RP_CALLS_TAGGED ? "}" : "");
    const part call = RP_SEQUENCE(b, function, brace, closing_marker(c));
    /* A model that ends its last call with a line break must not be forced into another. */
    const part last_break = literal(c, most > 1 ? format->between_calls : "");
    return RP_SEQUENCE(b, list_of(c, call, next, most), rp_grammar_optional(b, last_break));
}

/* All of a reply's calls, but for the first marker. */
static part calls_after_marker(const composer *c, part function, int32_t most) {
    rp_grammar_builder *b = c->builder;
    const rp_call_syntax syntax = c->format->syntax;
    if (syntax == RP_CALLS_BARE) return RP_SEQUENCE(b, before_name(c), function, literal(c, "}"));
    const part space = literal(c, c->format->after_open);
    if (rp_calls_are_listed(syntax)) return RP_SEQUENCE(b, space, listed_calls(c, function, most));
    return RP_SEQUENCE(b, space, before_name(c), marked_calls(c, function, most));
}

/* Qwen3-Coder often leaves out the marker before its first call. */
static part text_and_unmarked_calls(const composer *c, part function, int32_t most) {
    const part text =
        rp_grammar_text_through_first(c->builder, RP_XML_FUNCTION, spelling(c, RP_CALL_OPEN));
    return RP_SEQUENCE(c->builder, text, marked_calls(c, function, most));
}

/* Left to itself, Llama may also write what its template does not: the marker, a type, and other
 * spacing. */
static part text_or_bare_call(const composer *c, part function) {
    rp_grammar_builder *b = c->builder;
    const part head = RP_CHOICE(b, literal(c, "{\"name\": \""),
                                literal(c, "{\"type\": \"function\", \"name\": \""));
    const part text = rp_text_unlike_bare_call(b);
    const part start = RP_CHOICE(b, RP_SEQUENCE(b, text, marker(c, RP_CALL_OPEN), head),
                                 rp_bare_call_before_name(b));
    return RP_CHOICE(b, RP_SEQUENCE(b, start, function, literal(c, "}")), text);
}

/* Granite writes its marker and an empty list when no function fits. To bar that list would make it
 * invent a call, and to let the turn end there would leave no answer, so `answer` must follow. */
static part or_no_calls(const composer *c, part calls, part answer) {
    if (c->format->syntax != RP_CALLS_ARRAY || !c->format->omits_calls) return calls;
    const part breaks = rp_grammar_repeat(c->builder, literal(c, "\n"), 0, 2);
    return RP_CHOICE(c->builder, calls, RP_SEQUENCE(c->builder, literal(c, "[]"), breaks, answer));
}

/* Text that is not empty and holds no call. Its first byte cannot start a marker. */
static part some_text(const composer *c) {
    bool members[256];
    for (int byte = 0; byte < 256; byte++)
        members[byte] = !rp_is_json_space((char)byte) && byte != '<';
    return RP_SEQUENCE(c->builder, rp_grammar_byte(c->builder, members),
                       text_without(c, RP_CALL_OPEN));
}

static part compose_answer(const composer *c, const rp_tools *tools, const rp_grammar *json) {
    rp_grammar_builder *b = c->builder;
    if (tools->count == 0) return json ? rp_grammar_embed(b, json) : text_without(c, RP_CALL_OPEN);
    const part function = any_function(c, tools, after_name(c, tools));
    const int32_t most = tools->one_call ? 1 : tools->required ? MAX_REQUIRED_CALLS : MAX_CALLS;
    const bool is_bare = c->format->syntax == RP_CALLS_BARE;
    const part rest = calls_after_marker(c, function, most);
    const part open =
        c->format->prefers_alias ? literal(c, c->format->call_alias) : marker(c, RP_CALL_OPEN);
    const part space = literal(c, c->thinking == RP_THINKING_CLOSED ? c->format->before_calls : "");
    const part start = is_bare ? literal(c, "") : RP_SEQUENCE(b, space, open);
    if (tools->required) return RP_SEQUENCE(b, start, rest);
    if (json) {
        const part value = rp_grammar_embed(b, json);
        return RP_CHOICE(b, RP_SEQUENCE(b, start, or_no_calls(c, rest, value)), value);
    }
    if (is_bare) return text_or_bare_call(c, function);
    const part after_marker = or_no_calls(c, rest, some_text(c));
    const part answer = RP_CHOICE(b, RP_SEQUENCE(b, text_through(c, RP_CALL_OPEN), after_marker),
                                  text_without(c, RP_CALL_OPEN));
    if (c->format->syntax != RP_CALLS_XML) return answer;
    return RP_CHOICE(b, answer, text_and_unmarked_calls(c, function, most));
}

/* Where the answer is not free, a model that is not known to think must not escape into that. */
static part add_reasoning(const composer *c, bool answer_is_free, part answer) {
    const rp_thinking thinking = c->thinking;
    rp_grammar_builder *b = c->builder;
    const bool may_open = thinking == RP_THINKING_UNSAID &&
                          c->format->markers[RP_THINK_OPEN].text &&
                          (answer_is_free || c->format->switches_think);
    if (thinking != RP_THINKING_OPEN && !may_open) return answer;
    part block = RP_SEQUENCE(b, text_through(c, RP_THINK_CLOSE),
                             rp_grammar_repeat(b, literal(c, "\n"), 0, 2));
    /* A model that forgets to close the block may end in it, if what it wrote is an answer. */
    if (answer_is_free) block = rp_grammar_optional(b, block);
    if (may_open) block = rp_grammar_optional(b, RP_SEQUENCE(b, marker(c, RP_THINK_OPEN), block));
    return RP_SEQUENCE(b, block, answer);
}

static part compose_reply(const composer *c, const rp_tools *tools, const rp_grammar *json) {
    if (c->format->syntax != RP_CALLS_HARMONY) {
        return add_reasoning(c, !json && !tools->required, compose_answer(c, tools, json));
    }
    const rp_harmony_grammar harmony = {c->builder, c->tokenizer,
                                        tools->count > 0 && tools->required};
    const rp_harmony_calls between = rp_harmony_after_name(&harmony);
    const rp_harmony_calls calls = {any_function(c, tools, between.before_channel),
                                    any_function(c, tools, between.after_channel)};
    return rp_harmony_reply(&harmony, c->thinking, tools->count > 0 ? &calls : NULL, json);
}

static rp_status read_parameter(const void *context, size_t function, const rp_parameter *parameter,
                                rp_value_reading *out) {
    const signatures *s = context;
    return rp_grammar_read_parameter(s->grammar, s->arguments[function], parameter, out, NULL);
}

static rp_status find_branch(const void *context, size_t function, rp_slice text, int32_t *out) {
    const signatures *s = context;
    return rp_grammar_find_branch(s->grammar, s->arguments[function], text, out, NULL);
}

rp_status rp_chat_constrain(rp_call *call, const rp_tools *tools, rp_settings *settings,
                            rp_error *err) {
    const rp_grammar *json = settings->request.grammar;
    const bool adds_to_json = tools->count > 0 || call->form.format->markers[RP_THINK_OPEN].text;
    const bool has_headers = call->form.format->syntax == RP_CALLS_HARMONY;
    if (!has_headers && !(json ? adds_to_json : tools->offered)) return RP_OK;
    signatures *known = rp_call_alloc(call, 1, sizeof *known + tools->count * sizeof(part));
    if (!known) return rp_no_memory(err);
    composer c = {NULL, call->service->tokenizer, call->form.format, call->form.thinking, known};
    RP_TRY(rp_grammar_builder_create(&c.builder, err));
    for (const rp_tool_note *at = call->tool_notes; at && tools->count > 0; at = at->next) {
        rp_unenforced_add(c.builder, &at->note);
    }
    rp_grammar_set_quote(c.builder, c.format->markers[RP_STRING_QUOTE].control);
    rp_status status = compile_signatures(&c, tools, err);
    if (status == RP_OK) {
        status =
            rp_call_set_grammar(call, settings, c.builder, compose_reply(&c, tools, json), err);
    }
    known->grammar = settings->request.grammar;
    call->form.read_parameter = read_parameter;
    call->form.find_branch = find_branch;
    call->form.context = known;
    rp_grammar_builder_free(&c.builder);
    return status;
}

#include "chat/adapt.h"

#include "chat/gemma_turns.h"
#include "chat/harmony.h"
#include "chat/messages.h"
#include "jinja/builtin.h"

static const char GENERIC_OPENING[] =
    "You can call functions. Each line between these tags describes one:\n<tools>";
/* The call's form comes last, and no other tag is named: small models copy the last that they saw.
 */
static const char GENERIC_CLOSING[] =
    "\n</tools>\n\nIf no function is needed, or you have its result, answer in plain text. To call "
    "a function, reply in exactly this form:\n"
    "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {\"KEY\": \"VALUE\"}}\n</tool_call>";

static rp_value calls_of(rp_heap *heap, rp_value message) {
    return rp_member(heap, message, "tool_calls");
}

static rp_value content_of(rp_heap *heap, rp_value message) {
    return rp_member(heap, message, "content");
}

static rp_value new_message(rp_heap *heap, const char *role, rp_value content) {
    const rp_value message = rp_dict_new(heap);
    rp_set_member(heap, message, "role", rp_value_text(role));
    rp_set_member(heap, message, "content", content);
    return message;
}

static rp_value add(rp_heap *heap, rp_value text, const char *markup) {
    return rp_string_concat(heap, text, rp_value_text(markup));
}

static rp_value add_json(rp_heap *heap, rp_value text, rp_value value) {
    return rp_string_concat(heap, text, rp_filter_tojson(heap, &(rp_invocation){.self = value}));
}

static rp_value paragraphs(rp_heap *heap, rp_value a, rp_value b) {
    return rp_join_texts(heap, a, rp_value_text("\n\n"), b);
}

static bool has_calls(rp_heap *heap, rp_value messages) {
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        if (rp_list_count(calls_of(heap, rp_list_at(messages, i))) > 0) return true;
    }
    return false;
}

static bool is_false(rp_value value) {
    return value.kind == RP_VALUE_BOOL && !value.integer;
}

/* Tool loops as plain text, for the generic format and for templates that omit calls. */

static rp_value describe_tools(rp_heap *heap, rp_value tools) {
    rp_value text = rp_value_text(GENERIC_OPENING);
    for (size_t i = 0; i < rp_list_count(tools); i++) {
        text = add_json(heap, add(heap, text, "\n"),
                        rp_member(heap, rp_list_at(tools, i), "function"));
    }
    return add(heap, text, GENERIC_CLOSING);
}

static rp_value add_call(rp_heap *heap, rp_value text, rp_value call) {
    const rp_value function = rp_member(heap, call, "function");
    text = add_json(heap, add(heap, text, "{\"name\": "), rp_member(heap, function, "name"));
    text = add(heap, text, ", \"arguments\": ");
    return add(heap, add_json(heap, text, rp_member(heap, function, "arguments")), "}");
}

static rp_value add_python_call(rp_heap *heap, rp_value text, rp_value call) {
    const rp_value function = rp_member(heap, call, "function");
    const rp_value arguments = rp_member(heap, function, "arguments");
    text = add(heap, rp_string_concat(heap, text, rp_member(heap, function, "name")), "(");
    for (size_t i = 0; i < rp_list_count(arguments); i += 2) {
        const rp_value value = rp_list_at(arguments, i + 1);
        if (i > 0) text = add(heap, text, ", ");
        text = add(heap, rp_string_concat(heap, text, rp_list_at(arguments, i)), "=");
        const bool is_word = value.kind == RP_VALUE_BOOL || value.kind == RP_VALUE_NONE;
        text = is_word ? rp_string_concat(heap, text, rp_value_to_string(heap, value))
                       : add_json(heap, text, value);
    }
    return add(heap, text, ")");
}

/* In the tagged, array or Python syntax, spaced as server/chat_grammar.c makes the model write
 * them. */
static rp_value add_calls(const rp_chat_format *format, rp_heap *heap, rp_value text,
                          rp_value calls) {
    const char *open =
        format->prefers_alias ? format->call_alias : format->markers[RP_CALL_OPEN].text;
    const char *close = format->markers[RP_CALL_CLOSE].text;
    const bool is_array = rp_calls_are_listed(format->syntax);
    if (text.size > 0) text = add(heap, text, format->after_text);
    if (is_array) text = add(heap, add(heap, text, open), "[");
    for (size_t i = 0; i < rp_list_count(calls); i++) {
        if (i > 0) text = add(heap, text, is_array ? ", " : format->between_calls);
        if (!is_array) text = add(heap, add(heap, text, open), format->after_open);
        text = format->syntax == RP_CALLS_PYTHON ? add_python_call(heap, text, rp_list_at(calls, i))
                                                 : add_call(heap, text, rp_list_at(calls, i));
        if (!is_array) text = add(heap, add(heap, text, format->before_close), close);
    }
    return is_array ? add(heap, add(heap, text, "]"), close ? close : "") : text;
}

/* The reply parser has left the line breaks in the reasoning, but not those after the block. Models
 * that close a thought on a line of its own, as Qwen taught many to, put an empty line there. */
static rp_value spell_reasoning(const rp_chat_format *format, rp_heap *heap, rp_value message) {
    const rp_value reasoning = rp_member(heap, message, "reasoning_content");
    if (!rp_value_truth(reasoning)) return rp_value_text("");
    const bool closes_line = reasoning.data[reasoning.size - 1] == '\n' &&
                             rp_string_strip(heap, reasoning, RP_NONE, RP_SIDE_LEFT).size > 0;
    rp_value text = rp_value_text(format->markers[RP_THINK_OPEN].text);
    text = add(heap, rp_string_concat(heap, text, reasoning), format->markers[RP_THINK_CLOSE].text);
    return add(heap, text, closes_line ? "\n\n" : format->after_thought);
}

/* Moves a message's calls into its content, and with them the reasoning that led to them. */
static void spell_calls(const rp_chat_format *format, bool with_reasoning, rp_heap *heap,
                        rp_value message) {
    const size_t index = rp_dict_find(heap, message, rp_value_text("tool_calls"));
    if (!index) return;
    rp_value text = add_calls(format, heap, content_of(heap, message), calls_of(heap, message));
    if (with_reasoning) text = rp_string_concat(heap, spell_reasoning(format, heap, message), text);
    rp_set_member(heap, message, "content", text);
    rp_list_remove(heap, message, index - 1, index + 1);
}

static rp_value spell_results(rp_heap *heap, rp_value messages, size_t *at) {
    rp_value text = rp_value_text("");
    for (; rp_has_role(heap, rp_list_at(messages, *at), "tool"); ++*at) {
        text = add(heap, text, text.size > 0 ? "\n<tool_response>\n" : "<tool_response>\n");
        text = rp_string_concat(heap, text, content_of(heap, rp_list_at(messages, *at)));
        text = add(heap, text, "\n</tool_response>");
    }
    return text;
}

static rp_value spell_loops(const rp_chat_format *format, bool may_think, rp_heap *heap,
                            rp_value messages) {
    const rp_value out = rp_list_new(heap);
    for (size_t at = 0; at < rp_list_count(messages) && heap->status == RP_OK;) {
        const rp_value message = rp_list_at(messages, at);
        if (rp_has_role(heap, message, "tool") && (format->generic || format->result_is_user)) {
            rp_list_push(heap, out, new_message(heap, "user", spell_results(heap, messages, &at)));
            continue;
        }
        spell_calls(format, format->omits_reasoning && may_think, heap, message);
        rp_list_push(heap, out, message);
        at++;
    }
    return out;
}

/* Adds a paragraph to the system message. Returns false if the conversation has none. */
static bool extend_system(rp_heap *heap, rp_value messages, rp_value text) {
    const rp_value first = rp_list_at(messages, 0);
    if (!rp_has_role(heap, first, "system")) return false;
    rp_set_member(heap, first, "content", paragraphs(heap, content_of(heap, first), text));
    return true;
}

/* The same, but a conversation without a system message gets one. */
static rp_value add_to_system(rp_heap *heap, rp_value messages, rp_value text) {
    if (extend_system(heap, messages, text)) return messages;
    const rp_value out = rp_list_new(heap);
    rp_list_push(heap, out, new_message(heap, "system", text));
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        rp_list_push(heap, out, rp_list_at(messages, i));
    }
    return out;
}

/* The demands of particular templates. */

static bool is_alphanumeric(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (!rp_is_alphanumeric(text[i])) return false;
    }
    return true;
}

/* An id like ours ends in what the model wrote, if it wrote one. Others are hashed (FNV-1a). */
static void shorten_id(rp_heap *heap, rp_value holder, const char *key) {
    enum { OUR_DIGITS = 24 };
    rp_value id = rp_member(heap, holder, key);
    if (id.kind != RP_VALUE_STRING) id = rp_value_text("");
    const bool is_ours = id.size > OUR_DIGITS && id.data[id.size - OUR_DIGITS - 1] == '_';
    const size_t digits = is_ours ? OUR_DIGITS : id.size;
    if ((is_ours || id.size == RP_SHORT_ID_SIZE) &&
        is_alphanumeric(id.data + id.size - digits, digits)) {
        rp_set_member(heap, holder, key, rp_string_slice(id, id.size - RP_SHORT_ID_SIZE, id.size));
        return;
    }
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < id.size; i++) hash = (hash ^ (uint8_t)id.data[i]) * 0x100000001B3;
    char spelled[RP_SHORT_ID_SIZE + 1] = {0};
    rp_spell_id(hash, spelled, RP_SHORT_ID_SIZE);
    rp_object *text = rp_heap_object(heap);
    rp_text_literal(heap, text, spelled, id.mark);
    rp_set_member(heap, holder, key, rp_text_finish(text));
}

static void shorten_ids(rp_heap *heap, rp_value messages) {
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i), calls = calls_of(heap, message);
        if (rp_has_role(heap, message, "tool")) shorten_id(heap, message, "tool_call_id");
        for (size_t k = 0; k < rp_list_count(calls); k++) {
            shorten_id(heap, rp_list_at(calls, k), "id");
        }
    }
}

/* Brings the call's result to `at`, if it is among the next few. */
static void fetch_result(rp_heap *heap, rp_value messages, size_t at, rp_value call) {
    enum { REACH = 64 };
    const rp_value id = rp_member(heap, call, "id"), first = rp_list_at(messages, at);
    for (size_t i = at; i < at + REACH && rp_has_role(heap, rp_list_at(messages, i), "tool"); i++) {
        const rp_value result = rp_list_at(messages, i);
        if (!rp_value_equal(heap, id, rp_member(heap, result, "tool_call_id"))) continue;
        rp_list_set(heap, messages, at, result);
        rp_list_set(heap, messages, i, first);
        return;
    }
}

static rp_value split_calls(rp_heap *heap, rp_value messages) {
    const rp_value out = rp_list_new(heap);
    for (size_t at = 0; at < rp_list_count(messages);) {
        const rp_value message = rp_list_at(messages, at++), calls = calls_of(heap, message);
        if (rp_list_count(calls) < 2) rp_list_push(heap, out, message);
        for (size_t i = 0; rp_list_count(calls) >= 2 && i < rp_list_count(calls); i++) {
            const rp_value single = new_message(heap, "assistant", rp_value_text("")),
                           one = rp_list_new(heap);
            if (i == 0) rp_dict_update(heap, single, message); /* its text and reasoning */
            rp_list_push(heap, one, rp_list_at(calls, i));
            rp_set_member(heap, single, "tool_calls", one);
            rp_list_push(heap, out, single);
            if (!rp_has_role(heap, rp_list_at(messages, at), "tool")) continue;
            fetch_result(heap, messages, at, rp_list_at(calls, i));
            rp_list_push(heap, out, rp_list_at(messages, at++));
        }
    }
    return out;
}

/* Arguments that are no JSON object, as after a limit, are still a string. Calls without JSON can
 * show that only as the value of an argument. */
static void wrap_broken_arguments(rp_heap *heap, rp_value messages) {
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value calls = calls_of(heap, rp_list_at(messages, i));
        for (size_t k = 0; k < rp_list_count(calls); k++) {
            const rp_value function = rp_member(heap, rp_list_at(calls, k), "function");
            const rp_value given = rp_member(heap, function, "arguments");
            if (given.kind == RP_VALUE_DICT) continue;
            const rp_value wrapped = rp_dict_new(heap);
            rp_set_member(heap, wrapped, "arguments", given);
            rp_set_member(heap, function, "arguments", wrapped);
        }
    }
}

static void fold_system(rp_heap *heap, rp_value messages) {
    const rp_value first = rp_list_at(messages, 0), second = rp_list_at(messages, 1);
    if (!rp_has_role(heap, first, "system")) return;
    rp_set_member(heap, first, "role", rp_value_text("user"));
    if (!rp_has_role(heap, second, "user")) return;
    rp_set_member(heap, first, "content",
                  paragraphs(heap, content_of(heap, first), content_of(heap, second)));
    rp_list_remove(heap, messages, 1, 2);
}

static void demote_later_systems(rp_heap *heap, rp_value messages) {
    for (size_t i = 1; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i);
        if (!rp_has_role(heap, message, "system")) continue;
        rp_set_member(heap, message, "role", rp_value_text("user"));
    }
}

/* Templates that count turns skip calls and results, so a user who speaks after those needs an
 * assistant's turn first. They want the user to begin, and some refuse an empty reply. */
static rp_value alternate(rp_heap *heap, rp_value messages) {
    const rp_value out = rp_list_new(heap);
    rp_value last = RP_UNDEFINED;
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i);
        if (rp_has_role(heap, message, "assistant")) {
            if (rp_list_count(out) == 0 || rp_has_role(heap, last, "system")) {
                rp_list_push(heap, out, last = new_message(heap, "user", rp_value_text("Hello.")));
            }
            const bool is_empty = content_of(heap, message).size == 0;
            if (is_empty && rp_list_count(calls_of(heap, message)) == 0) continue;
        }
        const bool is_user = rp_has_role(heap, message, "user");
        const bool is_result = rp_has_role(heap, message, "tool");
        const bool last_called = rp_list_count(calls_of(heap, last)) > 0;
        if (i > 0 && !is_result && !last_called &&
            rp_has_role(heap, last, is_user ? "user" : "assistant")) {
            const rp_value text =
                paragraphs(heap, content_of(heap, last), content_of(heap, message));
            rp_dict_update(heap, last, message);
            rp_set_member(heap, last, "content", text);
            continue;
        }
        if (is_user && (last_called || rp_has_role(heap, last, "tool"))) {
            rp_list_push(heap, out, new_message(heap, "assistant", rp_value_text("OK.")));
        }
        rp_list_push(heap, out, last = message);
    }
    return out;
}

/* With thinking off the model wrote each call after an empty block, which Qwen3's template writes
 * again only for reasoning that is not empty. It strips this line break. */
static void keep_empty_thoughts(rp_heap *heap, rp_value messages) {
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i);
        if (rp_list_count(calls_of(heap, message)) > 0 &&
            !rp_value_truth(rp_member(heap, message, "reasoning_content"))) {
            rp_set_member(heap, message, "reasoning_content", rp_value_text("\n"));
        }
    }
}

/* A system message displaces the template's own, which alone tells the model how to call or to
 * reason. As in that one, tools take the place of reasoning. */
static void keep_instruction(const rp_chat_format *format, bool has_tools, rp_heap *heap,
                             rp_value variables) {
    const bool thinks = rp_value_truth(rp_member(heap, variables, "thinking"));
    const char *text = has_tools ? format->tools_instruction : format->thinking_instruction;
    if (!text[0] || !(has_tools || thinks)) return;
    extend_system(heap, rp_member(heap, variables, "messages"), rp_value_text(text));
}

void rp_chat_adapt(const rp_chat_format *format, rp_heap *heap, rp_value variables) {
    const rp_value tools = rp_member(heap, variables, "tools");
    const rp_value thinking = rp_member(heap, variables, "enable_thinking");
    rp_value messages = rp_member(heap, variables, "messages");
    const bool has_tools = rp_list_count(tools) > 0, called = has_calls(heap, messages);
    if (format->renames_reasoning) rp_add_thinking(heap, messages);
    if (format->switches_think && !format->shows_no_thought && !format->think_label &&
        is_false(thinking)) {
        keep_empty_thoughts(heap, messages);
    }
    if (format->heeds_no_think && is_false(thinking)) {
        messages = add_to_system(heap, messages, rp_value_text(RP_NO_THINK));
    }
    if (!rp_arguments_are_json(format->syntax)) wrap_broken_arguments(heap, messages);
    if (format->renames_switch && thinking.kind == RP_VALUE_BOOL &&
        rp_member(heap, variables, "thinking").kind == RP_VALUE_UNDEFINED) {
        rp_set_member(heap, variables, "thinking", thinking);
    }
    keep_instruction(format, has_tools, heap, variables);
    if (format->generic && has_tools) {
        messages = add_to_system(heap, messages, describe_tools(heap, tools));
        rp_set_member(heap, variables, "tools", RP_NONE);
    }
    if (format->omits_calls ||
        (format->generic && (has_tools || (called && !format->shows_calls)))) {
        messages = spell_loops(format, !is_false(thinking), heap, messages);
    } else if (format->syntax == RP_CALLS_BARE) {
        messages = split_calls(heap, messages);
    } else if (format->syntax == RP_CALLS_HARMONY) {
        rp_harmony_adapt(heap, messages, tools);
        messages = split_calls(heap, messages);
    } else if (format->syntax == RP_CALLS_GEMMA) {
        messages = rp_gemma_adapt(format, rp_value_truth(thinking), heap, messages);
    } else if (!format->markers[RP_CALL_CLOSE].text) { /* Mistral's two syntaxes */
        shorten_ids(heap, messages);
    }
    if (format->refuses_system || (format->loses_system && (has_tools || called))) {
        fold_system(heap, messages);
    }
    if (format->one_system || format->alternates) demote_later_systems(heap, messages);
    if (format->alternates) messages = alternate(heap, messages);
    rp_set_member(heap, variables, "messages", messages);
}

rp_value rp_chat_finish(const rp_chat_format *format, rp_heap *heap, rp_value text) {
    if (format->syntax == RP_CALLS_GEMMA) return rp_gemma_finish(heap, text);
    if (format->syntax != RP_CALLS_HARMONY) return text;
    return rp_harmony_finish(format->swaps_header, heap, text);
}

static void set_default(rp_heap *heap, rp_value variables, const char *name, rp_value value) {
    if (rp_member(heap, variables, name).kind != RP_VALUE_UNDEFINED) return;
    rp_set_member(heap, variables, name, value);
}

/* The higher of two that are as near. RP_DEGREE_UNSAID if the template refuses them all. */
static int nearest_degree(const rp_chat_format *format, int wanted) {
    for (int away = 0; away < RP_DEGREE_COUNT; away++) {
        const int above = wanted + away, below = wanted - away;
        if (above < RP_DEGREE_COUNT && format->takes_degree[above]) return above;
        if (below > RP_DEGREE_UNSAID && format->takes_degree[below]) return below;
    }
    return RP_DEGREE_UNSAID;
}

bool rp_chat_thinking_is_off(rp_heap *heap, rp_value variables) {
    return is_false(rp_member(heap, variables, "enable_thinking"));
}

/* Nemotron's templates have a switch for their one lower degree. */
void rp_chat_set_degree(const rp_chat_format *format, rp_reasoning_degree degree, rp_heap *heap,
                        rp_value variables) {
    if (rp_chat_thinking_is_off(heap, variables)) {
        /* gpt-oss is told an effort in any case, and is kept from reasoning by other means. */
        degree = format->syntax == RP_CALLS_HARMONY ? RP_DEGREE_LOW : RP_DEGREE_UNSAID;
    }
    if (degree == RP_DEGREE_UNSAID) return;
    const char *name = rp_degree_names[nearest_degree(format, (int)degree)];
    if (name) set_default(heap, variables, "reasoning_effort", rp_value_text(name));
    set_default(heap, variables, "low_effort", rp_value_bool(degree <= RP_DEGREE_LOW));
    set_default(heap, variables, "medium_effort", rp_value_bool(degree <= RP_DEGREE_MEDIUM));
}

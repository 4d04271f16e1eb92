#include "chat/gemma_turns.h"

#include "chat/messages.h"
#include "jinja/text.h"

/* U+FFFF, which Unicode keeps for a program's own use. */
#define BORDER "\xEF\xBF\xBF"

/* The first thing that the template writes of a call is its name. So the text becomes the name of
 * a further call, whose markup rp_gemma_finish removes. */
static void put_text_first(rp_heap *heap, rp_value message, rp_value calls, bool after_no_thought) {
    const rp_value border = rp_value_text(BORDER);
    rp_value text = rp_member(heap, message, "content");
    if (after_no_thought && !rp_value_truth(rp_member(heap, message, "reasoning_content"))) {
        text = rp_string_concat(heap, rp_value_text(RP_GEMMA_NO_THOUGHT), text);
    }
    if (text.size == 0) return;
    const rp_value carrier = rp_dict_new(heap), function = rp_dict_new(heap);
    const rp_value all = rp_list_new(heap);
    rp_set_member(heap, function, "name", rp_join_texts(heap, border, text, border));
    rp_set_member(heap, function, "arguments", rp_dict_new(heap));
    rp_set_member(heap, carrier, "id", border);
    rp_set_member(heap, carrier, "function", function);
    rp_list_push(heap, all, carrier);
    rp_list_extend(heap, all, calls);
    rp_set_member(heap, message, "tool_calls", all);
    rp_set_member(heap, message, "content", rp_value_text(""));
}

/* The templates add a line break to a thought, though the model may have written none. The reply
 * parser has kept the model's own, and rp_gemma_finish removes the one after this border. */
static void mark_end_of_thought(rp_heap *heap, rp_value message) {
    const rp_value thought = rp_member(heap, message, "reasoning_content");
    if (!rp_value_truth(thought)) return;
    rp_set_member(heap, message, "reasoning_content",
                  rp_string_concat(heap, thought, rp_value_text(BORDER)));
}

/* Early templates print null as None. It becomes a string, whose quotes rp_gemma_finish removes. */
static void spell_nulls(rp_heap *heap, rp_value values) {
    for (size_t i = 0; i < rp_list_count(values); i++) {
        const rp_value value = rp_list_at(values, i);
        if (value.kind == RP_VALUE_NONE) rp_list_set(heap, values, i, rp_value_text(BORDER "null"));
        if (value.kind == RP_VALUE_LIST || value.kind == RP_VALUE_DICT) spell_nulls(heap, value);
    }
}

/* A result names its call by id, or else answers the call that is in its own place. */
static rp_value name_of_call(rp_heap *heap, rp_value calls, rp_value result, size_t place) {
    const rp_value id = rp_member(heap, result, "tool_call_id");
    rp_value call = rp_list_at(calls, place);
    for (size_t i = 0; i < rp_list_count(calls) && heap->status == RP_OK &&
                       !rp_value_equal(heap, id, rp_member(heap, call, "id"));
         i++) {
        const rp_value other = rp_list_at(calls, i);
        if (rp_value_equal(heap, id, rp_member(heap, other, "id"))) call = other;
    }
    return rp_member(heap, rp_member(heap, call, "function"), "name");
}

/* The templates fail on a result that has no name and whose id is no call's. */
static void name_results(rp_heap *heap, rp_value calls, rp_value messages, size_t first) {
    for (size_t at = first; rp_has_role(heap, rp_list_at(messages, at), "tool"); at++) {
        const rp_value result = rp_list_at(messages, at);
        const rp_value name = name_of_call(heap, calls, result, at - first);
        rp_set_member(heap, result, "name", name.size > 0 ? name : rp_value_text("unknown"));
    }
}

/* The first published template knows no role "tool". It wants the results, and the answer that
 * follows them, in the calling message. *at moves past those. */
static void embed_results(rp_heap *heap, rp_value message, rp_value messages, size_t *at) {
    const rp_value responses = rp_list_new(heap);
    for (; rp_has_role(heap, rp_list_at(messages, *at), "tool"); ++*at) {
        const rp_value result = rp_list_at(messages, *at), response = rp_dict_new(heap);
        rp_set_member(heap, response, "name", rp_member(heap, result, "name"));
        rp_set_member(heap, response, "response", rp_member(heap, result, "content"));
        rp_list_push(heap, responses, response);
    }
    rp_set_member(heap, message, "tool_responses", responses);
    const rp_value next = rp_list_at(messages, *at);
    if (rp_has_role(heap, next, "assistant") &&
        !rp_value_truth(rp_member(heap, next, "tool_calls"))) {
        rp_set_member(heap, message, "content", rp_member(heap, next, "content"));
        ++*at;
    }
}

rp_value rp_gemma_adapt(const rp_chat_format *format, bool thinks, rp_heap *heap,
                        rp_value messages) {
    const rp_value out = rp_list_new(heap);
    for (size_t at = 0; at < rp_list_count(messages);) {
        const rp_value message = rp_list_at(messages, at++);
        const rp_value calls = rp_member(heap, message, "tool_calls");
        const bool starts_turn = rp_has_role(heap, rp_list_at(out, rp_list_count(out) - 1), "user");
        const bool after_no_thought = format->drops_no_thought && !thinks && starts_turn;
        rp_list_push(heap, out, message);
        if (rp_list_count(calls) == 0) continue;
        mark_end_of_thought(heap, message);
        for (size_t i = 0; i < rp_list_count(calls); i++) {
            const rp_value function = rp_member(heap, rp_list_at(calls, i), "function");
            spell_nulls(heap, rp_member(heap, function, "arguments"));
        }
        name_results(heap, calls, messages, at);
        if (format->misplaces_text) put_text_first(heap, message, calls, after_no_thought);
        if (format->embeds_results) embed_results(heap, message, messages, &at);
    }
    return out;
}

rp_value rp_gemma_finish(rp_heap *heap, rp_value text) {
    static const char *const changes[][2] = {{"<|tool_call>" RP_GEMMA_CALL BORDER, ""},
                                             {BORDER "{}<tool_call|>", ""},
                                             {BORDER "\n<channel|>", "<channel|>"},
                                             {"<|\"|>" BORDER "null<|\"|>", "null"},
                                             {BORDER, ""}};
    for (size_t i = 0; i < RP_COUNT(changes); i++) {
        text = rp_replace_markup(heap, text, changes[i][0], changes[i][1]);
    }
    return text;
}

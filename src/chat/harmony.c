#include "chat/harmony.h"

#include "chat/messages.h"
#include "jinja/builtin.h"

/* The template joins these to its own text with `+`, which takes only strings. */
static void make_printable(rp_heap *heap, rp_value function) {
    if (function.kind != RP_VALUE_DICT) return;
    if (rp_member(heap, function, "description").kind != RP_VALUE_STRING) {
        rp_set_member(heap, function, "description", rp_value_text(""));
    }
    const rp_value parameters = rp_member(heap, function, "parameters");
    const rp_value properties = rp_member(heap, parameters, "properties");
    for (size_t i = 1; properties.kind == RP_VALUE_DICT && i < rp_list_count(properties); i += 2) {
        const rp_value schema = rp_list_at(properties, i);
        const rp_value usual = rp_member(heap, schema, "default");
        const bool is_joined = rp_value_truth(rp_member(heap, schema, "enum")) ||
                               rp_value_truth(rp_member(heap, schema, "oneOf"));
        if (!is_joined || usual.kind == RP_VALUE_UNDEFINED || usual.kind == RP_VALUE_STRING)
            continue;
        rp_set_member(heap, schema, "default",
                      rp_filter_tojson(heap, &(rp_invocation){.self = usual}));
    }
}

/* The template refuses a reply that spells a header, as one that explains this format does. A
 * zero-width space gets the text past its check. */
static void break_spelled_headers(rp_heap *heap, rp_value message, const char *key) {
    static const char broken[] = RP_HARMONY_CHANNEL "\xE2\x80\x8B";
    const rp_value text = rp_member(heap, message, key);
    if (text.kind != RP_VALUE_STRING || text.size == 0) return;
    const rp_value instead = rp_value_string(broken, strlen(broken), rp_string_run(text, 0).mark);
    rp_set_member(heap, message, key,
                  rp_string_replace(heap, text, rp_value_text(RP_HARMONY_CHANNEL), instead, -1));
}

/* The template refuses a call that has both reasoning and text. The text becomes the message that
 * the model wrote it in, at the end of the reasoning. */
static void join_preamble(rp_heap *heap, rp_value message) {
    static const char between[] = RP_HARMONY_END RP_HARMONY_START "assistant" RP_HARMONY_CHANNEL
                                                                  "commentary" RP_HARMONY_MESSAGE;
    const rp_value reasoning = rp_member(heap, message, "thinking");
    const rp_value text = rp_member(heap, message, "content");
    if (!rp_value_truth(reasoning) || !rp_value_truth(rp_member(heap, message, "tool_calls")))
        return;
    rp_set_member(heap, message, "thinking",
                  rp_join_texts(heap, reasoning, rp_value_text(between), text));
    rp_set_member(heap, message, "content", rp_value_text(""));
}

void rp_harmony_adapt(rp_heap *heap, rp_value messages, rp_value tools) {
    for (size_t i = 0; i < rp_list_count(tools); i++) {
        make_printable(heap, rp_member(heap, rp_list_at(tools, i), "function"));
    }
    for (size_t i = 0; i < rp_list_count(messages); i++) {
        const rp_value message = rp_list_at(messages, i);
        if (!rp_has_role(heap, message, "assistant")) continue;
        break_spelled_headers(heap, message, "content");
        break_spelled_headers(heap, message, "thinking");
        join_preamble(heap, message);
    }
}

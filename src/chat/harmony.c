#include "chat/harmony.h"

#include "chat/messages.h"
#include "jinja/builtin.h"

#define HEADER(channel) RP_HARMONY_START "assistant" RP_HARMONY_CHANNEL channel

static void default_to_empty(rp_heap *heap, rp_value dict, const char *key) {
    if (dict.kind == RP_VALUE_DICT && rp_member(heap, dict, key).kind != RP_VALUE_STRING) {
        rp_set_member(heap, dict, key, rp_value_text(""));
    }
}

/* The templates join these to their own text with `+`, which takes only strings. */
static void make_printable(rp_heap *heap, rp_value function) {
    default_to_empty(heap, function, "description");
    const rp_value parameters = rp_member(heap, function, "parameters");
    const rp_value properties = rp_member(heap, parameters, "properties");
    for (size_t i = 1; properties.kind == RP_VALUE_DICT && i < rp_list_count(properties); i += 2) {
        const rp_value schema = rp_list_at(properties, i);
        default_to_empty(heap, schema, "description");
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

/* The templates show a call's text as reasoning, and refuse a call that has both. So the text is
 * given the reasoning, and then the header that the model wrote it under. */
static void join_preamble(rp_heap *heap, rp_value message) {
    static const char between[] = RP_HARMONY_END HEADER("commentary") RP_HARMONY_MESSAGE;
    rp_value shown = rp_member(heap, message, "thinking");
    const rp_value text = rp_member(heap, message, "content");
    if (text.size > 0) {
        shown = rp_string_concat(heap, rp_string_concat(heap, shown, rp_value_text(between)), text);
    }
    rp_set_member(heap, message, "content", shown);
    rp_set_member(heap, message, "thinking", rp_value_text(""));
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
        const bool has_calls = rp_value_truth(rp_member(heap, message, "tool_calls"));
        /* Early templates give an earlier answer its channel only if it has this member. */
        if (has_calls || i + 1 < rp_list_count(messages))
            default_to_empty(heap, message, "thinking");
        if (has_calls) join_preamble(heap, message);
    }
}

rp_value rp_harmony_finish(bool swaps_header, rp_heap *heap, rp_value text) {
    /* Text before a call, with no reasoning before it, has left an empty message. */
    text = rp_replace_markup(heap, text, HEADER("analysis") RP_HARMONY_MESSAGE RP_HARMONY_END, "");
    if (!swaps_header) return text;
    text = rp_replace_markup(heap, text, RP_HARMONY_BEFORE_NAME,
                             HEADER("commentary") RP_HARMONY_RECIPIENT);
    return rp_replace_markup(heap, text, RP_HARMONY_AFTER_NAME,
                             " " RP_HARMONY_CONSTRAIN "json" RP_HARMONY_MESSAGE);
}

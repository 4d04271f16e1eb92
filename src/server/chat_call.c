/* A call from a chat in OpenAI's form, into which the other dialects translate theirs. */
#include "chat/prune.h"
#include "server/chat_grammar.h"
#include "server/output_format.h"

/* No template that we know has degrees of thinking, so all but "none" only switch it on. */
static rp_status read_effort(const rp_json *body, rp_conversation *conversation, rp_error *err) {
    static const char *const efforts[] = {"none", "minimal", "low", "medium",
                                          "high", "xhigh",   "max"};
    const rp_json *effort = rp_json_get(body, "reasoning_effort");
    for (size_t i = 0; i < RP_COUNT(efforts); i++) {
        if (!rp_json_equals(effort, efforts[i])) continue;
        conversation->effort = i == 0 ? RP_EFFORT_NONE : RP_EFFORT_SOME;
        return RP_OK;
    }
    if (!effort) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "'reasoning_effort' must be none, minimal, low, medium, high, xhigh or max");
}

static rp_status render(rp_call *call, const rp_json *body, rp_prompt *prompt, rp_error *err) {
    const rp_service *service = call->service;
    rp_text_owner owner;
    rp_conversation conversation = {
        .owner = rp_call_owner(call, &owner),
        .messages = rp_json_get(body, "messages"),
        .tools = rp_json_get(body, "tools"),
        .add_generation_prompt = call->settings.add_generation_prompt,
        .prefill = call->settings.prefill,
        .adapt = true,
    };
    if (!conversation.messages) return rp_fail(err, RP_INVALID, "'messages' is required");
    RP_TRY(
        rp_json_field(body, "chat_template_kwargs", RP_JSON_OBJECT, &conversation.variables, err));
    RP_TRY(read_effort(body, &conversation, err));
    if (call->settings.prune) {
        RP_TRY(rp_chat_render_pruned(service->chat, &conversation, service->info.context_size,
                                     call->settings.request.max_tokens, prompt, err));
    } else {
        RP_TRY(rp_chat_render(service->chat, &conversation, prompt, err));
    }
    rp_buffer_free(&prompt->text);
    if (prompt->tokens.count == 0) return rp_fail(err, RP_INVALID, "'messages' give no tokens");
    return RP_OK;
}

rp_status rp_call_read_chat(rp_call *call, const rp_json *body, rp_error *err) {
    static const rp_field fields[] = {RP_CUSTOM("response_format", rp_field_output_format), {0}};
    RP_TRY(rp_fields_read(fields, body, call, &call->settings, err));
    rp_tools tools;
    RP_TRY(rp_tools_read(call, body, &tools, err));
    const char **names = rp_call_alloc(call, tools.count, sizeof *names);
    if (!names) return rp_no_memory(err);
    for (size_t i = 0; i < tools.count; i++) names[i] = tools.functions[i].name;

    RP_TRY(rp_call_make_items(call, 1, err));
    rp_item *item = &call->items[0];
    RP_TRY(render(call, body, &item->prompt, err));
    item->settings.request.starts_afresh = item->prompt.starts_afresh;
    call->form = (rp_reply_form){
        .format = item->prompt.format,
        .thinking = item->prompt.thinking,
        .names = names,
        .n_names = tools.count,
        .one_call = tools.one_call,
        .show_control = call->settings.request.show_control,
    };
    return rp_chat_constrain(call, &tools, &item->settings, err);
}

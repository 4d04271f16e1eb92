/* A call from a chat, in any dialect. */
#include "chat/message_json.h"
#include "server/chat_grammar.h"
#include "server/output_format.h"

typedef struct {
    rp_call *call;
    rp_tools tools;
} reading;

/* Settles the reply's form, and gives the settings its grammar. */
static rp_status shape_reply(reading *r, const rp_prompt *prompt, rp_settings *settings,
                             rp_error *err) {
    if (rp_may_reason(prompt->format, prompt->thinking) && settings->unmet_by_reasoning) {
        return rp_fail_field(err, RP_UNSUPPORTED, settings->unmet_by_reasoning,
                             "is not supported with this value: the reply has the reasoning in a "
                             "part of its own. Leave it out, or switch reasoning off");
    }
    r->call->form.format = prompt->format;
    r->call->form.thinking = prompt->thinking;
    return rp_chat_constrain(r->call, &r->tools, settings, err);
}

static bool is_wanted(void *context) {
    const rp_client *client = &((reading *)context)->call->client;
    return !client->is_waiting || client->is_waiting(client->context);
}

/* A fault in a tool's schema, or a full queue, should not take as long to find as a transcript. */
static rp_status before_slow_work(void *context, const rp_prompt *draft, rp_error *err) {
    reading *r = context;
    rp_settings settings = r->call->settings;
    RP_TRY(shape_reply(r, draft, &settings, err));
    if (r->call->key && !settings.only_count) {
        RP_TRY(rp_engine_check_room(r->call->service->engine, r->call->key, err));
    }
    if (r->call->client.step_aside) r->call->client.step_aside(r->call->client.context);
    return RP_OK;
}

static rp_status render(reading *r, const rp_json *body, const rp_message_list *messages,
                        rp_prompt *prompt, rp_error *err) {
    const rp_call *call = r->call;
    rp_text_owner owner;
    rp_conversation conversation = {
        .owner = rp_call_owner(call, &owner),
        .messages = messages,
        .tools = rp_json_get(body, "tools"),
        .add_generation_prompt = call->settings.add_generation_prompt,
        .prefill = call->settings.prefill,
        .effort = call->settings.effort,
        .degree = call->settings.degree,
    };
    RP_TRY(
        rp_json_field(body, "chat_template_kwargs", RP_JSON_OBJECT, &conversation.variables, err));
    rp_request request = call->settings.request;
    if (call->key) request.tenant.key = *call->key;
    const rp_preparation how = {.prune = call->settings.prune,
                                .only_count = call->settings.only_count,
                                .is_wanted = is_wanted,
                                .before_slow_work = before_slow_work,
                                .context = r};
    RP_TRY(rp_service_prepare(call->service, conversation, &request, &how, prompt, err));
    if (prompt->tokens.count == 0)
        return rp_fail_field(err, RP_INVALID, "messages", "give no tokens");
    return RP_OK;
}

static rp_status render_json(reading *r, const rp_json *body, rp_prompt *prompt, rp_error *err) {
    const rp_json *json = rp_json_get(body, "messages");
    if (!json) return rp_fail_field(err, RP_INVALID, "messages", "is required");
    rp_message_list messages;
    rp_status status = rp_messages_read(json, &messages, err);
    if (status == RP_OK) status = render(r, body, &messages, prompt, err);
    rp_messages_free(&messages);
    return status;
}

rp_status rp_call_read_chat(rp_call *call, const rp_json *body, const rp_message_list *messages,
                            rp_error *err) {
    static const rp_field fields[] = {RP_CUSTOM("response_format", rp_field_output_format), {0}};
    RP_TRY(rp_fields_read(fields, body, call, &call->settings, err));
    reading r = {.call = call};
    RP_TRY(rp_tools_read(call, body, &r.tools, err));
    const char **names = rp_call_alloc(call, r.tools.count, sizeof *names);
    if (!names) return rp_no_memory(err);
    for (size_t i = 0; i < r.tools.count; i++) names[i] = r.tools.functions[i].name;
    call->form = (rp_reply_form){
        .names = names,
        .n_names = r.tools.count,
        .stops = call->settings.request.stops,
        .n_stops = call->settings.request.n_stops,
        .one_call = r.tools.one_call,
        .show_control = call->settings.request.show_control,
    };

    RP_TRY(rp_call_make_items(call, 1, err));
    rp_item *item = &call->items[0];
    RP_TRY(messages ? render(&r, body, messages, &item->prompt, err)
                    : render_json(&r, body, &item->prompt, err));
    return shape_reply(&r, &item->prompt, &item->settings, err);
}

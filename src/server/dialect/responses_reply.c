/* The replies and events of /v1/responses. Each of a choice's parts is an output item. */
#include <stdio.h>
#include <string.h>

#include "server/dialect/responses.h"
#include "server/render.h"

typedef enum { REASONING, MESSAGE, FUNCTION, CUSTOM } item_kind;

static const struct {
    const char *type, *id_prefix;
    const char *events;   /* between "response." and ".delta" or ".done" */
    const char *text_key; /* in the item, or in its one content part */
} kinds[] = {
    [REASONING] = {"reasoning", "rs", "reasoning_text", "text"},
    [MESSAGE] = {"message", "msg", "output_text", "text"},
    [FUNCTION] = {"function_call", "fc", "function_call_arguments", "arguments"},
    [CUSTOM] = {"custom_tool_call", "ctc", "custom_tool_call_input", "input"},
};

typedef struct {
    const rp_reply *reply;
    const rp_part *part;
    size_t index;
    item_kind kind;
    const rp_tool_alias *alias; /* or NULL */
    char id[64];
} output_item;

static rp_responses_state *state_of(const rp_reply *reply) {
    return reply->call->dialect_state;
}

static output_item item_at(const rp_reply *reply, size_t index) {
    const rp_part *part = &reply->choices->parts.items[index];
    output_item item = {.reply = reply, .part = part, .index = index};
    item.kind = part->kind == RP_PART_REASONING ? REASONING : MESSAGE;
    if (part->kind == RP_PART_CALL) {
        item.alias = state_of(reply)->aliases;
        while (item.alias && strcmp(item.alias->shown, part->name) != 0) {
            item.alias = item.alias->next;
        }
        item.kind = item.alias && item.alias->is_custom ? CUSTOM : FUNCTION;
    }
    snprintf(item.id, sizeof item.id, "%s_%s%zu", kinds[item.kind].id_prefix, reply->id, index);
    return item;
}

static bool is_call(const output_item *item) {
    return item->part->kind == RP_PART_CALL;
}

static const char *status_of(const output_item *item) {
    const rp_choice *choice = item->reply->choices;
    const bool was_cut = !item->part->closed || (item->index + 1 == choice->parts.count &&
                                                 choice->summary.finish == RP_FINISH_LENGTH);
    return (is_call(item) ? item->part->complete : !was_cut) ? "completed" : "incomplete";
}

/* Of a custom tool, the argument "input"; or all that the model wrote, if that has none. */
static void write_text(rp_writer *writer, const char *key, const output_item *item, bool whole) {
    const rp_buffer *text = &item->part->text;
    rp_json *arguments = NULL;
    if (whole && item->kind == CUSTOM && item->part->complete &&
        rp_json_parse(text->data, text->size, RP_JSON_REQUEST, &arguments, NULL) == RP_NO_MEMORY) {
        writer->out->failed = true;
    }
    size_t size;
    const char *input = rp_json_string(rp_json_get(arguments, "input"), &size);
    if (input) {
        rp_write_string(writer, key, input, size);
    } else {
        rp_write_string(writer, key, rp_buffer_string(text), whole ? text->size : 0);
    }
    rp_json_free(&arguments);
}

static void write_empty_list(rp_writer *writer, const char *key) {
    rp_write_raw(writer, key, "[]", 2);
}

static void write_content(rp_writer *writer, const char *key, const output_item *item, bool whole) {
    rp_write_object(writer, key);
    rp_write_text(writer, "type", kinds[item->kind].events);
    write_text(writer, "text", item, whole);
    if (item->kind == MESSAGE) {
        write_empty_list(writer, "annotations");
        write_empty_list(writer, "logprobs");
    }
    rp_write_object_end(writer);
}

static void write_item(rp_writer *writer, const char *key, const output_item *item, bool whole) {
    rp_write_object(writer, key);
    rp_write_text(writer, "id", item->id);
    rp_write_text(writer, "type", kinds[item->kind].type);
    rp_write_text(writer, "status", whole ? status_of(item) : "in_progress");
    if (item->kind == REASONING) write_empty_list(writer, "summary");
    if (item->kind == MESSAGE) rp_write_text(writer, "role", "assistant");
    if (is_call(item)) {
        const rp_tool_alias *alias = item->alias;
        rp_write_text(writer, "call_id", item->part->id);
        if (alias && alias->space) rp_write_text(writer, "namespace", alias->space);
        rp_write_text(writer, "name", alias ? alias->name : item->part->name);
        write_text(writer, kinds[item->kind].text_key, item, whole);
    } else {
        rp_write_array(writer, "content");
        if (whole) write_content(writer, NULL, item, true);
        rp_write_array_end(writer);
    }
    rp_write_object_end(writer);
}

static void write_usage(rp_writer *writer, const rp_reply *reply) {
    const rp_totals totals = rp_choice_total(reply->choices);
    rp_write_object(writer, "usage");
    rp_write_int(writer, "input_tokens", totals.prompt_tokens);
    rp_write_object(writer, "input_tokens_details");
    rp_write_int(writer, "cached_tokens", totals.cached_tokens);
    rp_write_int(writer, "cache_write_tokens", 0);
    rp_write_object_end(writer);
    rp_write_int(writer, "output_tokens", totals.generated_tokens);
    rp_write_object(writer, "output_tokens_details");
    rp_write_int(writer, "reasoning_tokens", reply->choices->reasoning_tokens);
    rp_write_object_end(writer);
    rp_write_int(writer, "total_tokens", totals.prompt_tokens + totals.generated_tokens);
    rp_render_cache(writer, &totals);
    rp_write_object_end(writer);
    rp_render_report(writer, &totals, &reply->call->items[0].settings);
}

typedef enum { IN_PROGRESS, COMPLETED, INCOMPLETE, FAILED } stage;

static stage last_stage(const rp_reply *reply) {
    return rp_choice_ending(reply->choices) == RP_END_LENGTH ? INCOMPLETE : COMPLETED;
}

static void write_settings(rp_writer *writer, const rp_reply *reply) {
    const rp_settings *settings = &reply->call->settings;
    const char *echo = state_of(reply)->echo;
    rp_write_text(writer, "model", reply->call->service->model_name);
    rp_write_raw(writer, NULL, echo, strlen(echo));
    rp_write_float(writer, "temperature", settings->request.sampling.temperature);
    rp_write_float(writer, "top_p", settings->request.sampling.top_p);
    rp_write_text(writer, "truncation", settings->prune ? "auto" : "disabled");
    rp_write_bool(writer, "store", false);
    rp_write_null(writer, "previous_response_id");
}

/* There is a fault only at the stage FAILED. */
static void write_response(rp_writer *writer, const char *key, const rp_reply *reply, stage at,
                           const rp_fault *fault) {
    static const char *const statuses[] = {"in_progress", "completed", "incomplete", "failed"};
    char id[64];
    snprintf(id, sizeof id, "resp_%s", reply->id);
    rp_write_object(writer, key);
    rp_write_text(writer, "id", id);
    rp_write_text(writer, "object", "response");
    rp_write_int(writer, "created_at", reply->created);
    rp_write_text(writer, "status", statuses[at]);
    if (fault) {
        rp_write_object(writer, "error");
        rp_write_text(writer, "code", "server_error");
        rp_write_text(writer, "message", fault->error.message);
        rp_write_object_end(writer);
    } else {
        rp_write_null(writer, "error");
    }
    const char *details = at == INCOMPLETE ? "{\"reason\":\"max_output_tokens\"}" : "null";
    rp_write_raw(writer, "incomplete_details", details, strlen(details));
    write_settings(writer, reply);
    rp_write_array(writer, "output");
    for (size_t i = 0; at != IN_PROGRESS && i < reply->choices->parts.count; i++) {
        const output_item item = item_at(reply, i);
        write_item(writer, NULL, &item, true);
    }
    rp_write_array_end(writer);
    if (at == COMPLETED || at == INCOMPLETE) {
        write_usage(writer, reply);
    } else {
        rp_write_null(writer, "usage");
    }
    rp_write_object_end(writer);
}

static void write_reply(const rp_reply *reply, rp_writer *writer) {
    write_response(writer, NULL, reply, last_stage(reply), NULL);
}

static rp_writer begin_event(rp_buffer *out, const rp_reply *reply, const char *type) {
    rp_writer writer = rp_event_begin(out, type);
    rp_write_int(&writer, "sequence_number", state_of(reply)->n_events++);
    return writer;
}

static void send_response(rp_buffer *out, const rp_reply *reply, const char *type, stage at,
                          const rp_fault *fault) {
    rp_writer writer = begin_event(out, reply, type);
    write_response(&writer, "response", reply, at, fault);
    rp_event_end(&writer);
}

static void send_start(rp_buffer *out, const rp_reply *reply) {
    if (state_of(reply)->n_events > 0) return;
    send_response(out, reply, "response.created", IN_PROGRESS, NULL);
    send_response(out, reply, "response.in_progress", IN_PROGRESS, NULL);
}

static void send_item(rp_buffer *out, const output_item *item, bool done) {
    rp_writer writer = begin_event(
        out, item->reply, done ? "response.output_item.done" : "response.output_item.added");
    rp_write_uint(&writer, "output_index", item->index);
    write_item(&writer, "item", item, done);
    rp_event_end(&writer);
}

/* For an event about what is inside an item. */
static rp_writer begin_inner_event(rp_buffer *out, const output_item *item, const char *subject,
                                   const char *verb) {
    char type[64];
    snprintf(type, sizeof type, "response.%s.%s", subject, verb);
    rp_writer writer = begin_event(out, item->reply, type);
    rp_write_text(&writer, "item_id", item->id);
    rp_write_uint(&writer, "output_index", item->index);
    if (!is_call(item)) rp_write_int(&writer, "content_index", 0);
    return writer;
}

static void send_content(rp_buffer *out, const output_item *item, bool done) {
    if (is_call(item)) return;
    rp_writer writer = begin_inner_event(out, item, "content_part", done ? "done" : "added");
    write_content(&writer, "part", item, done);
    rp_event_end(&writer);
}

static void send_text(rp_buffer *out, const output_item *item, bool done) {
    rp_writer writer =
        begin_inner_event(out, item, kinds[item->kind].events, done ? "done" : "delta");
    if (done || item->kind == CUSTOM) {
        write_text(&writer, done ? kinds[item->kind].text_key : "delta", item, true);
    } else {
        size_t size;
        const char *text = rp_part_text(item->part, &size);
        rp_write_string(&writer, "delta", text, size);
    }
    if (item->kind == MESSAGE) write_empty_list(&writer, "logprobs");
    rp_event_end(&writer);
}

static void write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    send_start(out, reply);
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        const output_item item = item_at(reply, i);
        const rp_part *part = item.part;
        if (!part->start_sent) {
            send_item(out, &item, false);
            send_content(out, &item, false);
        }
        /* A custom tool's input is known only once its call can be parsed. */
        if (item.kind == CUSTOM ? part->closed : part->text.size > part->text_sent) {
            send_text(out, &item, false);
        }
        if (!part->closed) continue;
        send_text(out, &item, true);
        send_content(out, &item, true);
        send_item(out, &item, true);
    }
}

static void write_end(const rp_reply *reply, rp_buffer *out) {
    const stage at = last_stage(reply);
    send_response(out, reply, at == COMPLETED ? "response.completed" : "response.incomplete", at,
                  NULL);
}

/* The openai package raises on an event with an "error" member; Codex reads "response.failed". */
static void write_failure(const rp_reply *reply, const rp_fault *fault, rp_buffer *out) {
    send_start(out, reply);
    rp_writer writer = begin_event(out, reply, "error");
    rp_write_text(&writer, "code", rp_fault_code(fault));
    rp_write_text(&writer, "message", fault->error.message);
    rp_write_null(&writer, "param");
    rp_fault_write_member(fault, &writer);
    rp_event_end(&writer);
    send_response(out, reply, "response.failed", FAILED, fault);
}

const rp_dialect rp_responses = {
    .parse = rp_responses_parse,
    .write_reply = write_reply,
    .write_chunk = write_chunk,
    .write_end = write_end,
    .write_fault = rp_fault_write,
    .write_failure = write_failure,
};

/* The replies, events and errors of /v1/messages. Each of a choice's parts is a content block. */
#include <stdio.h>
#include <string.h>

#include "server/dialect/anthropic.h"
#include "server/render.h"

static const struct {
    const char *type, *delta_type, *delta_key;
} blocks[] = {
    [RP_PART_REASONING] = {"thinking", "thinking_delta", "thinking"},
    [RP_PART_TEXT] = {"text", "text_delta", "text"},
    [RP_PART_CALL] = {"tool_use", "input_json_delta", "partial_json"},
};

/* Nothing checks it, but clients send no thinking block back that lacks one. */
static const char signature[] = "unsigned";

/* It must be an object, so a call that was cut short has the arguments that were finished. */
static void write_input(rp_writer *writer, const rp_part *call) {
    if (call->complete) {
        rp_write_raw(writer, "input", call->text.data, call->text.size);
        return;
    }
    rp_buffer finished = {0};
    rp_buffer_append(&finished, call->text.data, call->members_size);
    rp_buffer_byte(&finished, '}');
    rp_json *json = NULL;
    const rp_status status =
        rp_json_parse(rp_buffer_string(&finished), finished.size, RP_JSON_REQUEST, &json, NULL);
    rp_write_raw(writer, "input", json ? finished.data : "{}", json ? finished.size : 2);
    writer->out->failed |= finished.failed || status == RP_NO_MEMORY;
    rp_json_free(&json);
    rp_buffer_free(&finished);
}

static void write_block(rp_writer *writer, const char *key, const rp_part *part, bool whole) {
    const char *type = blocks[part->kind].type, *text = rp_buffer_string(&part->text);
    rp_write_object(writer, key);
    rp_write_text(writer, "type", type);
    if (part->kind == RP_PART_CALL) {
        rp_write_text(writer, "id", part->id);
        rp_write_text(writer, "name", part->name);
        if (whole) write_input(writer, part);
        if (!whole) rp_write_raw(writer, "input", "{}", 2);
    } else {
        rp_write_string(writer, type, text, whole ? part->text.size : 0);
    }
    if (part->kind == RP_PART_REASONING) rp_write_text(writer, "signature", whole ? signature : "");
    rp_write_object_end(writer);
}

static const char *stop_reason(const rp_choice *choice) {
    const int32_t limit = choice->result->item->settings.request.max_tokens;
    switch (rp_choice_ending(choice)) {
    case RP_END_CALLS: return "tool_use";
    case RP_END_STOP_STRING: return "stop_sequence";
    case RP_END_LENGTH:
        return choice->summary.n_tokens == limit ? "max_tokens" : "model_context_window_exceeded";
    default: return "end_turn";
    }
}

static void write_stop(rp_writer *writer, const rp_choice *choice, bool ended) {
    rp_write_text(writer, "stop_reason", ended ? stop_reason(choice) : NULL);
    if (ended && rp_choice_ending(choice) == RP_END_STOP_STRING) {
        const rp_stop *stop = &choice->result->item->settings.request.stops[choice->summary.stop];
        rp_write_string(writer, "stop_sequence", stop->text, stop->size);
    } else {
        rp_write_null(writer, "stop_sequence");
    }
}

/* Caching costs nothing here, so no token counts as written to the cache. */
static void write_usage(rp_writer *writer, const rp_reply *reply, bool ended) {
    const rp_totals totals = rp_choice_total(reply->choices);
    rp_write_object(writer, "usage");
    rp_write_int(writer, "input_tokens", totals.prompt_tokens - totals.cached_tokens);
    rp_write_int(writer, "cache_creation_input_tokens", 0);
    rp_write_int(writer, "cache_read_input_tokens", totals.cached_tokens);
    rp_write_int(writer, "output_tokens", ended ? totals.generated_tokens : 0);
    if (ended) rp_render_cache(writer, &totals);
    rp_write_object_end(writer);
    if (ended) rp_render_report(writer, &totals, &reply->call->items[0].settings);
}

static void write_message(rp_writer *writer, const char *key, const rp_reply *reply, bool ended) {
    const rp_parts *parts = &reply->choices->parts;
    char id[64];
    snprintf(id, sizeof id, "msg_%s", reply->id);
    rp_write_object(writer, key);
    rp_write_text(writer, "id", id);
    rp_write_text(writer, "type", "message");
    rp_write_text(writer, "role", "assistant");
    rp_write_text(writer, "model", reply->call->service->model_name);
    rp_write_array(writer, "content");
    for (size_t i = 0; ended && i < parts->count; i++) {
        write_block(writer, NULL, &parts->items[i], true);
    }
    rp_write_array_end(writer);
    write_stop(writer, reply->choices, ended);
    write_usage(writer, reply, ended);
    rp_write_object_end(writer);
}

static void write_reply(const rp_reply *reply, rp_writer *writer) {
    write_message(writer, NULL, reply, true);
}

static rp_writer begin_block_event(rp_buffer *out, const char *type, size_t index) {
    rp_writer writer = rp_event_begin(out, type);
    rp_write_uint(&writer, "index", index);
    return writer;
}

static void send_delta(rp_buffer *out, size_t index, const char *type, const char *key,
                       const char *text, size_t size) {
    rp_writer writer = begin_block_event(out, "content_block_delta", index);
    rp_write_object(&writer, "delta");
    rp_write_text(&writer, "type", type);
    rp_write_string(&writer, key, text, size);
    rp_write_object_end(&writer);
    rp_event_end(&writer);
}

static void send_part(rp_buffer *out, const rp_part *part, size_t index) {
    if (!part->start_sent) {
        rp_writer writer = begin_block_event(out, "content_block_start", index);
        write_block(&writer, "content_block", part, false);
        rp_event_end(&writer);
    }
    size_t size;
    const char *text = rp_part_text(part, &size);
    if (size > 0) {
        send_delta(out, index, blocks[part->kind].delta_type, blocks[part->kind].delta_key, text,
                   size);
    }
    if (!part->closed) return;
    if (part->kind == RP_PART_REASONING) {
        send_delta(out, index, "signature_delta", "signature", signature, sizeof signature - 1);
    }
    rp_writer writer = begin_block_event(out, "content_block_stop", index);
    rp_event_end(&writer);
}

static void write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    if (!choice->opened) {
        rp_writer writer = rp_event_begin(out, "message_start");
        write_message(&writer, "message", reply, false);
        rp_event_end(&writer);
    }
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        send_part(out, &choice->parts.items[i], i);
    }
}

static void write_end(const rp_reply *reply, rp_buffer *out) {
    rp_writer writer = rp_event_begin(out, "message_delta");
    rp_write_object(&writer, "delta");
    write_stop(&writer, reply->choices, true);
    rp_write_object_end(&writer);
    write_usage(&writer, reply, true);
    rp_event_end(&writer);
    writer = rp_event_begin(out, "message_stop");
    rp_event_end(&writer);
}

static const char *error_type(const rp_fault *fault) {
    switch (rp_fault_http_status(fault)) {
    case 413: return "request_too_large";
    case 500: return "api_error";
    case 503: return "overloaded_error";
    default: return rp_fault_type(fault);
    }
}

static void write_fault(const rp_fault *fault, rp_writer *writer) {
    const char *field = rp_fault_field(fault);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "type", "error");
    rp_write_object(writer, "error");
    rp_write_text(writer, "type", error_type(fault));
    rp_write_text(writer, "message", fault->error.message);
    if (field && strcmp(field, "thread") == 0) {
        rp_write_object(writer, "details"); /* on this, tool_runner sends whole histories */
        rp_write_text(writer, "error_code", "thread_unsupported_request");
        rp_write_object_end(writer);
    }
    rp_write_object_end(writer);
    rp_write_object_end(writer);
}

static void write_failure(const rp_reply *reply, const rp_fault *fault, rp_buffer *out) {
    (void)reply;
    rp_buffer_text(out, "event: error\n");
    rp_writer writer = rp_sse_begin(out);
    write_fault(fault, &writer);
    rp_sse_end(&writer);
}

const rp_dialect rp_anthropic = {
    .parse = rp_anthropic_parse,
    .write_reply = write_reply,
    .write_chunk = write_chunk,
    .write_end = write_end,
    .write_fault = write_fault,
    .write_failure = write_failure,
};

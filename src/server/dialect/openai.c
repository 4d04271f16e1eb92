#include "server/dialect/openai.h"

#include <stdio.h>

#include "server/render.h"

static rp_status read_stream_options(const rp_field_input *input, rp_error *err) {
    static const rp_field fields[] = {
        RP_FLAG("include_usage", stream_usage),
        RP_FLAG("continuous_usage_stats", running_usage),
        RP_FLAG("include_progress", stream_progress),
        {0},
    };
    const rp_json *options = NULL;
    RP_TRY(rp_json_field(input->object, input->name, RP_JSON_OBJECT, &options, err));
    return rp_fields_read(fields, options, input->call, input->settings, err);
}

static rp_status check_best_of(const rp_field_input *input, rp_error *err) {
    int32_t best_of = 1;
    RP_TRY(rp_json_field_int(input->object, input->name, 1, INT32_MAX, &best_of, err));
    if (best_of <= input->settings->request.n_choices) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, "best_of", "is supported only up to 'n'");
}

static rp_status check_model(const rp_field_input *input, rp_error *err) {
    const char *name;
    return rp_json_field_string(input->object, input->name, &name, NULL, err);
}

static const rp_field shared_fields[] = {
    RP_CUSTOM("model", check_model),
    RP_LIMIT("max_tokens", 0),
    RP_LIMIT("max_completion_tokens", 0),
    RP_FLAG("stream", stream),
    RP_CUSTOM("stream_options", read_stream_options),
    RP_FLAG("return_token_ids", show_ids),
    RP_CUSTOM("n_probs", rp_field_n_probs),
    RP_CUSTOM("best_of", check_best_of),
    RP_ONLY_NULL("prompt_logprobs"),
    {0},
};

rp_status rp_openai_begin(const rp_openai_shape *shape, const rp_json *body, rp_call *call,
                          rp_error *err) {
    rp_openai_shape *kept = call->dialect_state = rp_call_alloc(call, 1, sizeof *kept);
    if (!kept) return rp_no_memory(err);
    *kept = *shape;
    RP_TRY(rp_fields_read_shared(body, call, err));
    RP_TRY(rp_fields_read(shared_fields, body, call, &call->settings, err));
    return rp_fields_read(shape->fields, body, call, &call->settings, err);
}

/* Leaves the object and its array of choices open. */
static void write_head(const rp_reply *reply, rp_writer *writer) {
    const rp_call *call = reply->call;
    const rp_openai_shape *shape = call->dialect_state;
    char id[64];
    snprintf(id, sizeof id, "%s-%s", shape->id_prefix, reply->id);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "id", id);
    rp_write_text(writer, "object",
                  call->settings.stream ? shape->chunk_object : shape->reply_object);
    rp_write_int(writer, "created", reply->created);
    rp_write_text(writer, "model", call->service->model_name);
    rp_write_text(writer, "system_fingerprint", call->service->info.fingerprint);
    rp_write_array(writer, "choices");
}

static void write_choice(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    static const char *const reasons[] = {[RP_END_TURN] = "stop",
                                          [RP_END_STOP_STRING] = "stop",
                                          [RP_END_LENGTH] = "length",
                                          [RP_END_CALLS] = "tool_calls"};
    const rp_openai_shape *shape = reply->call->dialect_state;
    rp_write_object(writer, NULL);
    rp_write_uint(writer, "index", choice->index);
    shape->write_content(reply, choice, writer);
    if (reply->call->settings.show_ids) {
        rp_render_ids(writer, "token_ids", &choice->tokens, choice->tokens_sent);
    }
    rp_write_text(writer, "finish_reason",
                  choice->finished ? reasons[rp_choice_ending(choice)] : NULL);
    rp_write_object_end(writer);
}

/* `cache` is repeated here because client libraries drop it from the top level of a stream. */
static void write_usage(const rp_totals *totals, bool with_cache, rp_writer *writer) {
    rp_write_object(writer, "usage");
    rp_write_int(writer, "prompt_tokens", totals->prompt_tokens);
    rp_write_int(writer, "completion_tokens", totals->generated_tokens);
    rp_write_int(writer, "total_tokens", totals->prompt_tokens + totals->generated_tokens);
    rp_write_object(writer, "prompt_tokens_details");
    rp_write_int(writer, "cached_tokens", totals->cached_tokens);
    rp_write_object_end(writer);
    if (with_cache) rp_render_cache(writer, totals);
    rp_write_object_end(writer);
}

static void write_tail(const rp_reply *reply, rp_writer *writer) {
    const rp_totals totals = rp_results_total(reply->results, reply->n_results);
    rp_write_array_end(writer);
    write_usage(&totals, true, writer);
    rp_render_report(writer, &totals, &reply->call->items[0].settings);
    rp_write_object_end(writer);
}

void rp_openai_write_reply(const rp_reply *reply, rp_writer *writer) {
    write_head(reply, writer);
    for (size_t i = 0; i < reply->n_choices; i++) {
        write_choice(reply, &reply->choices[i], writer);
    }
    write_tail(reply, writer);
}

void rp_openai_write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    const rp_settings *settings = &reply->call->settings;
    const rp_totals totals = rp_results_total(choice->result, 1);
    rp_writer writer = rp_sse_begin(out);
    write_head(reply, &writer);
    write_choice(reply, choice, &writer);
    rp_write_array_end(&writer);
    if (settings->running_usage) {
        write_usage(&totals, choice->finished, &writer);
    } else if (settings->stream_usage) {
        rp_write_null(&writer, "usage");
    }
    if (choice->finished) {
        rp_render_report(&writer, &totals, &choice->result->item->settings);
    } else if (settings->stream_progress && !choice->opened) {
        rp_render_cache(&writer, &totals); /* a short prefill may have had no comment */
    }
    rp_write_object_end(&writer);
    rp_sse_end(&writer);
}

void rp_openai_write_end(const rp_reply *reply, rp_buffer *out) {
    if (reply->call->settings.stream_usage) {
        rp_writer writer = rp_sse_begin(out);
        write_head(reply, &writer);
        write_tail(reply, &writer);
        rp_sse_end(&writer);
    }
    rp_buffer_text(out, "data: [DONE]\n\n");
}

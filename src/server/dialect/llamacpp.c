/* llama.cpp's /completion. */
#include "server/dialect/dialect.h"
#include "server/fields.h"
#include "server/output_format.h"
#include "server/render.h"
#include "server/salt.h"

/* Another name for n_probs, but OpenAI's clients send false for none. */
static rp_status read_logprobs(const rp_field_input *input, rp_error *err) {
    return rp_field_only_empty(input, NULL) == RP_OK ? RP_OK : rp_field_n_probs(input, err);
}

static const rp_field fields[] = {
    RP_LIMIT("max_tokens", -1),
    RP_LIMIT("max_completion_tokens", -1),
    RP_LIMIT("n_predict", -1),
    RP_FLAG("stream", stream),
    RP_FLAG("return_tokens", show_ids),
    RP_CUSTOM("logprobs", read_logprobs),
    RP_CUSTOM("n_probs", rp_field_n_probs),
    RP_CUSTOM("response_format", rp_field_output_format),
    {0},
};

static rp_status parse(const rp_json *body, rp_call *call, rp_error *err) {
    const unsigned forms = RP_PROMPT_TEXT | RP_PROMPT_IDS | RP_PROMPT_MIXED;
    RP_TRY(rp_fields_read_shared(body, call, err));
    RP_TRY(rp_fields_read(fields, body, call, &call->settings, err));
    call->settings.show_ids |= call->settings.stream;
    RP_TRY(rp_call_read_salted_prompts(call, body, "prompt", forms, true, err));
    rp_call_draw_seeds(call);
    return RP_OK;
}

static void write_ending(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    static const char *const stop_types[] = {[RP_FINISH_END_TOKEN] = "eos",
                                             [RP_FINISH_STOP_STRING] = "word",
                                             [RP_FINISH_LENGTH] = "limit"};
    const rp_settings *settings = &choice->result->item->settings;
    const rp_stop word = choice->summary.finish == RP_FINISH_STOP_STRING
                             ? settings->request.stops[choice->summary.stop]
                             : (rp_stop){"", 0};
    const rp_totals totals = rp_choice_total(choice);
    rp_write_text(writer, "model", reply->call->service->model_name);
    rp_write_text(writer, "stop_type", stop_types[choice->summary.finish]);
    rp_write_string(writer, "stopping_word", word.text, word.size);
    rp_write_bool(writer, "truncated", false);
    rp_render_report(writer, &totals, settings);
}

static void write_choice(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    const rp_settings *settings = &reply->call->settings;
    const rp_token_list *tokens = &choice->tokens;
    size_t size;
    const char *text = rp_choice_text(choice, &size);
    rp_write_object(writer, NULL);
    rp_write_uint(writer, "index", choice->index);
    rp_write_string(writer, "content", text, size);
    rp_render_ids(writer, "tokens", tokens,
                  settings->show_ids ? choice->tokens_sent : tokens->count);
    rp_write_bool(writer, "stop", choice->finished);
    rp_write_uint(writer, "tokens_predicted", tokens->count);
    rp_write_uint(writer, "tokens_evaluated", choice->result->item->prompt.tokens.count);
    if (settings->request.n_logprobs >= 0) {
        rp_render_logprobs(writer, "completion_probabilities", reply->call->service->tokenizer,
                           tokens, choice->tokens_sent);
    }
    if (choice->finished) write_ending(reply, choice, writer);
    rp_write_object_end(writer);
}

static void write_reply(const rp_reply *reply, rp_writer *writer) {
    if (reply->n_choices > 1) rp_write_array(writer, NULL);
    for (size_t i = 0; i < reply->n_choices; i++) write_choice(reply, &reply->choices[i], writer);
    if (reply->n_choices > 1) rp_write_array_end(writer);
}

static void write_chunk(const rp_reply *reply, const rp_choice *choice, rp_buffer *out) {
    rp_writer writer = rp_sse_begin(out);
    write_choice(reply, choice, &writer);
    rp_sse_end(&writer);
}

static void write_fault(const rp_fault *fault, rp_writer *writer) {
    const bool too_long = fault->kind == RP_FAULT_TOO_LONG;
    rp_write_object(writer, NULL);
    rp_write_object(writer, "error");
    rp_write_uint(writer, "code", rp_fault_http_status(fault));
    rp_write_text(writer, "message", fault->error.message);
    rp_write_text(writer, "type", too_long ? "exceed_context_size_error" : rp_fault_type(fault));
    rp_write_object_end(writer);
    rp_write_object_end(writer);
}

const rp_dialect rp_llamacpp = {parse, write_reply, write_chunk, NULL, write_fault, NULL};

/* OpenAI's /v1/completions. */
#include <math.h>
#include <string.h>

#include "base/utf8.h"
#include "server/dialect/openai.h"
#include "server/output_format.h"
#include "server/salt.h"

static rp_status read_logprobs(const rp_field_input *input, rp_error *err) {
    /* Routers fill in the chat route's default. */
    if (rp_json_type_of(input->value) == RP_JSON_BOOL && !rp_json_is_true(input->value)) {
        return RP_OK;
    }
    return rp_json_field_int(input->object, input->name, 0, RP_MAX_TOP_LOGPROBS,
                             &input->settings->request.n_logprobs, err);
}

static const rp_field fields[] = {
    RP_CUSTOM("logprobs", read_logprobs),
    RP_FLAG("echo", echo),
    RP_CUSTOM("response_format", rp_field_output_format),
    RP_FLAG("add_special_tokens", add_special),
    RP_ONLY_EMPTY("suffix"),
    {0},
};

/* Logprobs come as four parallel arrays. A column writes one token's entry in one of them. */
typedef struct {
    rp_writer *writer;
    const rp_tokenizer *tokenizer;
    const rp_token_list *list;
    size_t base; /* characters before the list's text */
    rp_buffer name;
} table;

/* Names serve as keys, so different tokens must get different ones, and none may hold a NUL. */
static const char *token_name(table *t, int32_t id) {
    size_t size;
    const char *bytes = rp_tokenizer_bytes(t->tokenizer, id, &size);
    rp_buffer_truncate(&t->name, 0);
    if (size == 0) {
        rp_buffer_printf(&t->name, "token_id:%d", id);
    } else if (rp_utf8_valid_prefix(bytes, size) == size && !memchr(bytes, 0, size)) {
        rp_buffer_append(&t->name, bytes, size);
    } else {
        rp_buffer_text(&t->name, "bytes:");
        for (size_t i = 0; i < size; i++) rp_buffer_printf(&t->name, "\\x%02x", (uint8_t)bytes[i]);
    }
    return rp_buffer_string(&t->name);
}

static void write_token(table *t, const rp_scored_token *scored) {
    rp_write_text(t->writer, NULL, token_name(t, scored->token));
}

static void write_logprob(table *t, const rp_scored_token *scored) {
    rp_write_float(t->writer, NULL, scored->logprob);
}

static void write_offset(table *t, const rp_scored_token *scored) {
    rp_write_uint(t->writer, NULL, t->base + scored->offset);
}

static void write_top(table *t, const rp_scored_token *scored) {
    if (isnan(scored->logprob)) {
        rp_write_null(t->writer, NULL);
        return;
    }
    bool has_chosen = false;
    rp_write_object(t->writer, NULL);
    for (int32_t k = 0; k < scored->n_top; k++) {
        const rp_token_value *top = &t->list->top[scored->first_top + (size_t)k];
        rp_write_float(t->writer, token_name(t, top->token), top->value);
        has_chosen |= top->token == scored->token;
    }
    if (!has_chosen) rp_write_float(t->writer, token_name(t, scored->token), scored->logprob);
    rp_write_object_end(t->writer);
}

static void write_logprobs(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    static const struct {
        const char *key;
        void (*write)(table *t, const rp_scored_token *scored);
    } columns[] = {{"tokens", write_token},
                   {"token_logprobs", write_logprob},
                   {"top_logprobs", write_top},
                   {"text_offset", write_offset}};
    const rp_token_list *prompt = &choice->result->prompt_tokens; /* empty without an echo */
    table t = {.writer = writer, .tokenizer = reply->call->service->tokenizer};
    rp_write_object(writer, "logprobs");
    for (size_t c = 0; c < RP_COUNT(columns); c++) {
        rp_write_array(writer, columns[c].key);
        t.list = prompt;
        t.base = 0;
        for (size_t i = 0; !choice->opened && i < prompt->count; i++) {
            columns[c].write(&t, &prompt->items[i]);
        }
        t.list = &choice->tokens;
        t.base = prompt->characters;
        for (size_t i = choice->tokens_sent; i < choice->tokens.count; i++) {
            columns[c].write(&t, &choice->tokens.items[i]);
        }
        rp_write_array_end(writer);
    }
    rp_write_object_end(writer);
    writer->out->failed |= t.name.failed;
    rp_buffer_free(&t.name);
}

static void write_content(const rp_reply *reply, const rp_choice *choice, rp_writer *writer) {
    const rp_buffer *echo = &choice->result->item->prompt.text; /* empty unless asked for */
    size_t size;
    const char *text = rp_choice_text(choice, &size);
    rp_buffer joined = {0};
    if (!choice->opened) rp_buffer_append(&joined, echo->data, echo->size);
    rp_buffer_append(&joined, text, size);
    rp_write_string(writer, "text", rp_buffer_string(&joined), joined.size);
    writer->out->failed |= joined.failed;
    rp_buffer_free(&joined);

    if (reply->call->settings.request.n_logprobs >= 0) {
        write_logprobs(reply, choice, writer);
    } else {
        rp_write_null(writer, "logprobs");
    }
}

static rp_status parse(const rp_json *body, rp_call *call, rp_error *err) {
    static const rp_openai_shape shape = {fields, "cmpl", "text_completion", "text_completion",
                                          write_content};
    RP_TRY(rp_openai_begin(&shape, body, call, err));
    rp_request *request = &call->settings.request;
    if (call->settings.echo && request->n_logprobs >= 0) request->prompt_logprobs_from = 0;
    return rp_call_read_salted_prompts(call, body, "prompt", RP_PROMPT_TEXT | RP_PROMPT_IDS, true,
                                       err);
}

const rp_dialect rp_openai_completions = {
    .parse = parse,
    .write_reply = rp_openai_write_reply,
    .write_chunk = rp_openai_write_chunk,
    .write_end = rp_openai_write_end,
    .write_fault = rp_fault_write,
};

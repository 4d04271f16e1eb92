/* Gives each input to every parser of request bodies. What one accepts must be fit for the engine,
 * and all that the server writes back must be JSON. The body's member "modality" chooses the model,
 * and "key_fields" stands for what follows the API key. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "server/reply_limit.h"
#include "server/routes.h"
#include "server/seeing_models.h"
#include "support/check.h"

enum { VOCABULARY_SIZE = 264 }; /* the last few ids are padding, as in real models */

static rp_chat *chats[N_SEEING_MODELS];

static rp_service service = {
    .model_name = "fuzz",
    .allow_shift = true,
    .info = {.context_size = 1024, .vocabulary_size = VOCABULARY_SIZE},
    .defaults = {.max_tokens = -1,
                 .n_choices = 1,
                 .least_run = RP_DEFAULT_LEAST_RUN,
                 .sampling = {.repetition_penalty = 1, .temperature = 1, .top_p = 1},
                 .n_logprobs = -1,
                 .prompt_logprobs_from = -1},
};

static void require(bool condition) {
    if (!condition) abort();
}

/* A token for each byte, in GPT-2's alphabet; one merge; one control token; and placeholders. */
static void write_tokenizer(rp_buffer *out) {
    rp_buffer_text(out,
                   "{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},"
                   "\"decoder\":{\"type\":\"ByteLevel\"},"
                   "\"added_tokens\":[{\"id\":257,\"content\":\"<|end|>\",\"special\":true},"
                   "{\"id\":258,\"content\":\"<image>\"},{\"id\":259,\"content\":\"<|AUDIO|>\"}],"
                   "\"model\":{\"type\":\"BPE\",\"merges\":[\"a b\"],\"vocab\":{\"ab\":256");
    for (int byte = 0, moved = 256; byte < 256; byte++) {
        const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        rp_buffer_printf(out, ",\"\\u%04x\":%d", printable ? byte : moved++, byte);
    }
    rp_buffer_text(out, "}}}");
}

static void open_service(void) {
    static const char config[] = "{\"eos_token\":\"<|end|>\",\"chat_template\":\"{{ date }}"
                                 "{% for m in messages %}{{ m.role }}:"
                                 "{% if m.content is string %}{{ m.content }}{% else %}"
                                 "{% for p in m.content %}{{ p.text or '<image>' }}{% endfor %}"
                                 "{% endif %}<|end|>"
                                 "{% endfor %}{% if add_generation_prompt %}>{% endif %}\"}";
    rp_buffer definition = {0};
    write_tokenizer(&definition);
    const rp_path folder = scratch_create();
    scratch_write(&folder, "tokenizer.json", definition.data, definition.size);
    scratch_write(&folder, "tokenizer_config.json", config, sizeof config - 1);
    rp_tokenizer *tokenizer = NULL;
    check_ok(rp_tokenizer_open(folder.text, &tokenizer, &check_error));
    for (size_t i = 0; i < N_SEEING_MODELS; i++) {
        scratch_write(&folder, "config.json", seeing_models[i].config,
                      strlen(seeing_models[i].config));
        check_ok(rp_chat_open(folder.text, tokenizer, &chats[i], &check_error));
    }
    service.tokenizer = tokenizer;
    scratch_remove(&folder);
    rp_buffer_free(&definition);
}

static void choose_model(const rp_json *body) {
    uint64_t modality = 0;
    rp_json_uint(rp_json_get(body, "modality"), &modality);
    service.chat = chats[modality % N_SEEING_MODELS];
    service.info.encoders = seeing_models[modality % N_SEEING_MODELS].encoders;
}

static void check_media(const rp_prompt *prompt) {
    int32_t at = 0;
    for (int32_t i = 0; i < prompt->n_media; i++) {
        const rp_media_span *span = &prompt->media[i];
        require(span->begin >= at && span->count > 0);
        require((size_t)span->begin + (size_t)span->count <= prompt->tokens.count);
        require(span->piece == 0 || (i > 0 && span->piece == span[-1].piece + 1));
        for (at = span->begin; at < span->begin + span->count; at++) {
            require(prompt->tokens.ids[at] ==
                    service.info.encoders.of[span->media->facts.kind].placeholder);
        }
    }
}

static void check_item(const rp_item *item) {
    check_media(&item->prompt);
    const rp_request *request = &item->settings.request;
    const rp_tokens *prompt = &item->prompt.tokens;
    require(prompt->count > 0 && request->prompt_logprobs_from < (int64_t)prompt->count);
    require(request->least_run >= 1);
    require(request->n_choices >= 1 && request->n_choices <= RP_MAX_CHOICES);
    require(request->n_logprobs <= RP_MAX_TOP_LOGPROBS && request->sampling.top_k >= 0);
    require(request->sampling.temperature >= 0 && request->sampling.repetition_penalty > 0);
    for (size_t i = 0; i < prompt->count; i++) require((uint32_t)prompt->ids[i] < VOCABULARY_SIZE);
    for (size_t i = 0; i < request->sampling.n_bias; i++) {
        const rp_token_value *bias = &request->sampling.bias[i];
        require((uint32_t)bias->token < VOCABULARY_SIZE && bias->value < INFINITY);
    }
    for (size_t i = 0; i < request->n_stops; i++) {
        const rp_stop *stop = &request->stops[i];
        require(stop->size > 0 && rp_utf8_valid_prefix(stop->text, stop->size) == stop->size);
    }
}

static void check_json(rp_buffer *text) {
    rp_json *json = NULL;
    require(rp_json_parse(text->data, text->size, RP_JSON_FILE, &json, NULL) == RP_OK);
    rp_json_free(&json);
    rp_buffer_free(text);
}

static void check_fault(rp_status status, rp_fault *fault,
                        void (*write)(const rp_fault *, rp_writer *)) {
    require(status == RP_INVALID || status == RP_UNSUPPORTED || status == RP_TOO_LONG);
    fault->kind = rp_fault_kind_of(status);
    rp_buffer text = {0};
    write(fault, &(rp_writer){.out = &text});
    check_json(&text);
}

static void check_events(rp_buffer *stream) {
    for (const char *at = rp_buffer_string(stream); (at = strstr(at, "data: "));) {
        const size_t size = strcspn(at += strlen("data: "), "\n");
        rp_buffer data = {0};
        rp_buffer_append(&data, at, size);
        if (strcmp(data.data, "[DONE]") != 0) check_json(&data);
        rp_buffer_free(&data);
        at += size;
    }
    rp_buffer_free(stream);
}

/* The model says the strings of the body's member "said", as one token each. */
static void try_reply(const rp_dialect *dialect, const rp_call *call, const rp_json *said) {
    rp_reply reply;
    rp_buffer out = {0};
    require(rp_reply_begin(&reply, call, NULL) == RP_OK);
    for (size_t i = 0; i <= rp_json_count(said); i++) {
        rp_event event = {.type = i < rp_json_count(said) ? RP_EVENT_TOKEN : RP_EVENT_FINISH};
        event.text = rp_json_string(rp_json_at(said, i), &event.text_size);
        if (!event.text) event.text = "";
        require(rp_reply_add(&reply, 0, &event, NULL) == RP_OK);
        if (!call->settings.stream) continue;
        dialect->write_chunk(&reply, reply.choices, &out);
        rp_choice_mark_sent(reply.choices);
    }
    if (call->settings.stream) {
        dialect->write_end(&reply, &out);
        check_events(&out);
    } else {
        dialect->write_reply(&reply, &(rp_writer){.out = &out});
        check_json(&out);
    }
    rp_reply_free(&reply);
}

static void try_dialect(const rp_dialect *dialect, const rp_json *body) {
    rp_fault fault;
    rp_call call = rp_call_begin(&service);
    call.client.key_fields[0] = rp_json_string(rp_json_get(body, "key_fields"), NULL);
    rp_status status = dialect->parse(body, &call, &fault.error);
    if (status == RP_OK) status = rp_call_limit_reply(&call, &fault.error);
    if (status == RP_OK) {
        require(call.n_items >= 1 && call.n_items <= RP_MAX_WAITING);
        for (size_t i = 0; i < call.n_items; i++) check_item(&call.items[i]);
        const bool is_one_chat = call.form.format && call.settings.request.n_choices == 1;
        if (is_one_chat) try_reply(dialect, &call, rp_json_get(body, "said"));
    } else {
        check_fault(status, &fault, dialect->write_fault);
    }
    rp_call_free(&call);
}

static void try_handler(rp_handler *handler, const rp_json *body) {
    rp_fault fault;
    rp_buffer text = {0};
    const rp_query query = {.service = &service, .body = body};
    const rp_status status = handler(&query, &(rp_writer){.out = &text}, &fault.error);
    if (status == RP_OK) {
        check_json(&text);
    } else {
        check_fault(status, &fault, rp_fault_write);
    }
    rp_buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const paths[] = {"/v1/chat/completions",
                                        "/v1/completions",
                                        "/generate",
                                        "/completion",
                                        "/tokenize",
                                        "/detokenize",
                                        "/v1/messages",
                                        "/v1/messages/count_tokens",
                                        "/v1/responses",
                                        "/v1/responses/input_tokens"};
    if (!service.tokenizer) open_service();
    rp_fault fault;
    rp_json *body = NULL;
    const rp_status status = rp_route_parse_body((const char *)data, size, &body, &fault.error);
    if (status != RP_OK) check_fault(status, &fault, rp_fault_write);
    choose_model(body);
    for (size_t i = 0; body && i < RP_COUNT(paths); i++) {
        const rp_route *route = rp_route_find(paths[i]);
        if (route->dialect) {
            try_dialect(route->dialect, body);
        } else {
            try_handler(route->handler, body);
        }
    }
    rp_json_free(&body);
    return 0;
}

/* Texts and chats into tokens, and tokens into text. */
#include "api/text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "chat/message_json.h"
#include "service/media_part.h"

static const rp_struct_layout LAYOUT = RP_LAYOUT(reprise_chat_options, reserved);
static const reprise_chat_options DEFAULTS = {.max_tokens = -1, .add_generation_prompt = 1};

/* Hands the ids to the caller, as a pointer even if there are none. */
static rp_status hand_over(rp_tokens *from, int32_t **tokens, size_t *n_tokens, rp_error *err) {
    if (!from->ids) from->ids = rp_alloc(0, sizeof *from->ids);
    if (from->failed || !from->ids) return rp_no_memory(err);
    *tokens = from->ids;
    *n_tokens = from->count;
    *from = (rp_tokens){0};
    return RP_OK;
}

static rp_status encode(const reprise_model *model, const char *text, size_t size, uint32_t flags,
                        rp_tokens *out, rp_error *err) {
    RP_TRY(rp_check_range("flags", flags, 0, REPRISE_TEXT_CONTROL | REPRISE_TEXT_FRAME, err));
    if (size > INT32_MAX) return rp_fail(err, RP_INVALID, "'text' must be shorter than 2 GiB");
    const size_t valid = rp_utf8_valid_prefix(text, size);
    if (valid < size) return rp_fail(err, RP_INVALID, "'text' is not UTF-8 at byte %zu", valid);
    uint8_t *plain = NULL;
    if (!(flags & REPRISE_TEXT_CONTROL)) {
        plain = rp_alloc(size, 1);
        if (!plain) return rp_no_memory(err);
        memset(plain, 1, size);
    }
    const rp_status status = rp_tokenizer_encode(model->bundle->tokenizer, text, size, plain,
                                                 flags & REPRISE_TEXT_FRAME, out, err);
    rp_free(plain);
    return status;
}

reprise_status reprise_tokenize(const reprise_model *model, const char *text, size_t text_size,
                                uint32_t flags, int32_t **tokens, size_t *n_tokens) {
    if (tokens) *tokens = NULL;
    if (n_tokens) *n_tokens = 0;
    RP_REQUIRE(model && tokens && n_tokens, "'model', 'tokens' or 'n_tokens' is NULL");
    RP_REQUIRE(text || text_size == 0, "'text' is NULL");
    rp_error err;
    rp_tokens made = {0};
    rp_status status = encode(model, text ? text : "", text_size, flags, &made, &err);
    if (status == RP_OK) status = hand_over(&made, tokens, n_tokens, &err);
    rp_tokens_free(&made);
    return rp_api_result(status, &err);
}

static rp_status decode(const reprise_model *model, const int32_t *tokens, size_t count,
                        uint32_t flags, rp_buffer *out, rp_error *err) {
    const int32_t known = rp_tokenizer_size(model->bundle->tokenizer),
                  rows = model->bundle->config.spec.vocabulary_size;
    RP_TRY(rp_check_range("flags", flags, 0, REPRISE_TEXT_CONTROL | REPRISE_TEXT_FRAME, err));
    RP_TRY(rp_check_tokens("tokens", tokens, count, known > rows ? known : rows, err));
    bool drops_space =
        flags & REPRISE_TEXT_FRAME && rp_tokenizer_has_prefix_space(model->bundle->tokenizer);
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *bytes = rp_tokenizer_bytes(model->bundle->tokenizer, tokens[i], &size);
        if (flags & REPRISE_TEXT_CONTROL ||
            !rp_tokenizer_is_control(model->bundle->tokenizer, tokens[i])) {
            const size_t prefix = drops_space && size > 0 && bytes[0] == ' ';
            rp_buffer_append(out, bytes + prefix, size - prefix);
            drops_space &= size == 0;
        }
    }
    if (!out->data) out->data = rp_copy_text("", 0);
    return out->failed || !out->data ? rp_no_memory(err) : RP_OK;
}

reprise_status reprise_detokenize(const reprise_model *model, const int32_t *tokens,
                                  size_t n_tokens, uint32_t flags, char **text, size_t *text_size) {
    if (text) *text = NULL;
    if (text_size) *text_size = 0;
    RP_REQUIRE(model && text, "'model' or 'text' is NULL");
    rp_error err;
    rp_buffer made = {0};
    const rp_status status = decode(model, tokens, n_tokens, flags, &made, &err);
    if (status != RP_OK) rp_buffer_free(&made);
    *text = made.data;
    if (text_size) *text_size = made.size;
    return rp_api_result(status, &err);
}

reprise_status reprise_chat_options_defaults(reprise_chat_options *options, size_t size) {
    rp_error err;
    return rp_api_result(rp_layout_write(&LAYOUT, &DEFAULTS, options, size, &err), &err);
}

static rp_status read_options(const reprise_chat_options *theirs, reprise_chat_options *o,
                              rp_error *err) {
    *o = DEFAULTS;
    RP_TRY(rp_layout_read(&LAYOUT, theirs, o, err));
    RP_TRY(rp_check_range("context_size", o->context_size, 0, RP_MAX_POSITION, err));
    RP_TRY(rp_check_range("add_generation_prompt", o->add_generation_prompt, 0, 1, err));
    return rp_check_range("reserved", o->reserved, 0, 0, err);
}

static rp_status parse(const char *name, const char *text, rp_json_type type, rp_json **out,
                       rp_error *err) {
    if (!text) return RP_OK;
    rp_status status = rp_json_parse(text, strlen(text), RP_JSON_REQUEST, out, err);
    if (status == RP_OK && rp_json_type_of(*out) != type) {
        status = rp_fail(err, RP_INVALID, "must be %s", rp_json_type_name(type));
    }
    return rp_error_context(err, status, "'%s'", name);
}

static rp_status refuse_media(const rp_message_list *messages, rp_error *err) {
    if (messages->n_files == 0) return RP_OK;
    rp_error_set(err, "a picture or recording, which tokens cannot hold; use "
                      "reprise_prompt_create and reprise_generate_from");
    return rp_media_part_blame(&messages->files[0], "is", RP_UNSUPPORTED, err);
}

static rp_status fit(const rp_service *service, rp_conversation conversation,
                     const reprise_chat_options *o, rp_prompt *prompt, rp_error *err) {
    rp_request request = service->defaults;
    request.max_tokens = o->max_tokens;
    const bool prune = o->context_size > 0;
    const rp_preparation how = {
        .prune = prune, .only_count = !prune && !service->engine, .context_size = o->context_size};
    RP_TRY(rp_service_prepare(service, conversation, &request, &how, prompt, err));
    if (!prune || prompt->tokens.count <= (size_t)o->context_size) return RP_OK;
    return rp_fail(err, RP_TOO_LONG,
                   "the chat has %zu tokens even when pruned, but the context holds %d",
                   prompt->tokens.count, o->context_size);
}

rp_status rp_api_render(const rp_service *service, const char *text,
                        const reprise_chat_options *options, rp_prompt *prompt, rp_error *err) {
    reprise_chat_options o;
    RP_TRY(read_options(options, &o, err));
    rp_json *messages = NULL, *tools = NULL, *variables = NULL;
    rp_status status = parse("messages", text, RP_JSON_ARRAY, &messages, err);
    if (status == RP_OK) status = parse("tools", o.tools, RP_JSON_ARRAY, &tools, err);
    if (status == RP_OK) status = parse("variables", o.variables, RP_JSON_OBJECT, &variables, err);
    rp_message_list list = {0};
    if (status == RP_OK) status = rp_messages_read(messages, &list, err);
    if (status == RP_OK && !service->engine) status = refuse_media(&list, err);
    if (status == RP_OK) {
        const rp_conversation conversation = {.messages = &list,
                                              .tools = tools,
                                              .variables = variables,
                                              .add_generation_prompt = o.add_generation_prompt};
        status = fit(service, conversation, &o, prompt, err);
    }
    rp_messages_free(&list);
    rp_json_free(&messages);
    rp_json_free(&tools);
    rp_json_free(&variables);
    return status;
}

reprise_status reprise_chat_render(const reprise_model *model, const char *messages,
                                   const reprise_chat_options *options, int32_t **tokens,
                                   size_t *n_tokens, size_t *n_pruned) {
    if (tokens) *tokens = NULL;
    if (n_tokens) *n_tokens = 0;
    if (n_pruned) *n_pruned = 0;
    RP_REQUIRE(model && messages, "'model' or 'messages' is NULL");
    RP_REQUIRE(tokens && n_tokens, "'tokens' or 'n_tokens' is NULL");
    rp_error err;
    rp_prompt prompt = {0};
    const rp_service text_only = {.chat = model->bundle->chat,
                                  .info.encoders = model->bundle->encoders};
    const rp_host host = rp_api_enter();
    rp_status status = rp_api_render(&text_only, messages, options, &prompt, &err);
    rp_api_leave(&host);
    /* This function has no way to say that a document was dropped. */
    if (status == RP_OK && prompt.cut.n_documents > 0) {
        status = rp_fail(&err, RP_TOO_LONG,
                         "the chat's documents do not all fit the context; leave out the oldest "
                         "%d, or use reprise_prompt_create, which does so",
                         prompt.cut.n_documents);
    }
    if (status == RP_OK) status = hand_over(&prompt.tokens, tokens, n_tokens, &err);
    if (status == RP_OK && n_pruned) *n_pruned = (size_t)rp_cut_count(prompt.cut);
    rp_prompt_free(&prompt);
    return rp_api_result(status, &err);
}

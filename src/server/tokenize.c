/* /tokenize and /detokenize, as llama.cpp ("content") and vLLM ("prompt") spell them; and the
 * routes that count a request's tokens. */
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "server/dialect/anthropic.h"
#include "server/render.h"
#include "server/routes.h"

/* A reply can be twenty times the size of its request, and more. */
enum { MAX_IDS = 1 << 23, MAX_PIECES = 1 << 20, MAX_TEXT_BYTES = 16 << 20 };

/* `at_least` is as in rp_tokenizer_encode_within. */
static rp_status encode_text(const rp_query *query, size_t limit, rp_tokens *out, size_t *at_least,
                             rp_error *err) {
    const rp_json *body = query->body;
    const char *text = NULL;
    size_t size = 0;
    RP_TRY(rp_json_field_string(body, "content", &text, &size, err));
    bool add_special = !text, parse_special = true; /* each spelling keeps its server's default */
    if (!text) RP_TRY(rp_json_field_string(body, "prompt", &text, &size, err));
    if (!text) {
        rp_error_set(err, "'prompt' or 'messages' is required");
        rp_error_blame(err, RP_INVALID, "", "content", ", ");
        return RP_INVALID;
    }
    RP_TRY(rp_json_field_bool(body, "add_special", &add_special, err));
    RP_TRY(rp_json_field_bool(body, "add_special_tokens", &add_special, err));
    RP_TRY(rp_json_field_bool(body, "parse_special", &parse_special, err));

    uint8_t *plain = NULL;
    if (!parse_special) {
        plain = rp_alloc(size, 1);
        if (!plain) return rp_no_memory(err);
        memset(plain, 1, size);
    }
    const rp_status status = rp_tokenizer_encode_within(
        query->service->tokenizer, NULL, text, size, plain, add_special, limit, out, at_least, err);
    rp_free(plain);
    return status;
}

/* By a route's own parser, so that the tokens are those that it would submit. */
static rp_status encode_request(const rp_query *query, rp_parser *parse, rp_tokens *out,
                                rp_error *err) {
    rp_call call = rp_call_begin(query->service);
    call.key = query->key;
    call.client = query->client;
    call.settings.only_count = true;
    const rp_status status = parse(query->body, &call, err);
    if (status == RP_OK) {
        *out = call.items[0].prompt.tokens;
        call.items[0].prompt.tokens = (rp_tokens){0};
    }
    rp_call_free(&call);
    return status;
}

static void write_piece(rp_writer *writer, const rp_tokenizer *tokenizer, int32_t id) {
    size_t size;
    const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
    rp_write_object(writer, NULL);
    rp_write_int(writer, "id", id);
    if (rp_utf8_valid_prefix(bytes, size) == size) {
        rp_write_string(writer, "piece", bytes, size);
    } else {
        rp_render_bytes(writer, "piece", tokenizer, id);
    }
    rp_write_object_end(writer);
}

static void write_tokens(const rp_service *service, const rp_tokens *tokens, bool with_pieces,
                         rp_writer *writer) {
    rp_write_object(writer, NULL);
    rp_write_array(writer, "tokens");
    for (size_t i = 0; i < tokens->count; i++) {
        if (with_pieces) {
            write_piece(writer, service->tokenizer, tokens->ids[i]);
        } else {
            rp_write_int(writer, NULL, tokens->ids[i]);
        }
    }
    rp_write_array_end(writer);
    rp_write_uint(writer, "count", tokens->count);
    rp_write_int(writer, "max_model_len", service->info.context_size);
    rp_write_object_end(writer);
}

rp_status rp_handle_tokenize(const rp_query *query, rp_writer *writer, rp_error *err) {
    bool with_pieces = false;
    RP_TRY(rp_json_field_bool(query->body, "with_pieces", &with_pieces, err));
    rp_tokens tokens = {0};
    const size_t limit = with_pieces ? MAX_PIECES : MAX_IDS;
    size_t at_least = 0;
    rp_status status = rp_json_get(query->body, "messages")
                           ? encode_request(query, rp_openai_chat.parse, &tokens, err)
                           : encode_text(query, limit, &tokens, &at_least, err);
    if (status == RP_OK && (at_least > 0 || tokens.count > limit)) {
        status = rp_fail(err, RP_INVALID,
                         "the text has %s%zu tokens; the limit%s is %zu. Send it in parts",
                         at_least ? "at least " : "", at_least ? at_least : tokens.count,
                         with_pieces ? " with 'with_pieces'" : "", limit);
    }
    if (status == RP_OK) write_tokens(query->service, &tokens, with_pieces, writer);
    rp_tokens_free(&tokens);
    return status;
}

static rp_status count_request(const rp_query *query, rp_parser *parse, const char *object,
                               rp_writer *writer, rp_error *err) {
    rp_tokens tokens = {0};
    RP_TRY(encode_request(query, parse, &tokens, err));
    rp_write_object(writer, NULL);
    if (object) rp_write_text(writer, "object", object);
    rp_write_uint(writer, "input_tokens", tokens.count);
    rp_write_object_end(writer);
    rp_tokens_free(&tokens);
    return RP_OK;
}

rp_status rp_handle_count_messages(const rp_query *query, rp_writer *writer, rp_error *err) {
    return count_request(query, rp_anthropic_read, NULL, writer, err);
}

rp_status rp_handle_count_input(const rp_query *query, rp_writer *writer, rp_error *err) {
    return count_request(query, rp_responses.parse, "response.input_tokens", writer, err);
}

static rp_status decode_tokens(const rp_query *query, rp_buffer *text, rp_error *err) {
    const rp_tokenizer *tokenizer = query->service->tokenizer;
    const rp_json *tokens = NULL;
    bool skip_special = false;
    RP_TRY(rp_json_field(query->body, "tokens", RP_JSON_ARRAY, &tokens, err));
    RP_TRY(rp_json_field_bool(query->body, "skip_special_tokens", &skip_special, err));
    if (!tokens) return rp_fail_field(err, RP_INVALID, "tokens", "is required");
    for (size_t i = 0; i < rp_json_count(tokens); i++) {
        int32_t id;
        RP_TRY(rp_read_token_id(query->service, rp_json_at(tokens, i), "tokens", &id, err));
        size_t size;
        const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
        if (!skip_special || !rp_tokenizer_is_control(tokenizer, id)) {
            rp_buffer_append(text, bytes, size);
        }
        if (text->size > MAX_TEXT_BYTES) {
            return rp_fail_field(err, RP_INVALID, "tokens",
                                 "spell more than the limit of %d MiB; send them in parts",
                                 MAX_TEXT_BYTES >> 20);
        }
    }
    return text->failed ? rp_no_memory(err) : RP_OK;
}

rp_status rp_handle_detokenize(const rp_query *query, rp_writer *writer, rp_error *err) {
    rp_buffer text = {0};
    const rp_status status = decode_tokens(query, &text, err);
    if (status == RP_OK) {
        const char *bytes = rp_buffer_string(&text);
        const size_t prefix =
            bytes[0] == ' ' && rp_tokenizer_has_prefix_space(query->service->tokenizer);
        rp_write_object(writer, NULL);
        rp_write_string(writer, "content", bytes, text.size);
        rp_write_string(writer, "prompt", bytes + prefix, text.size - prefix);
        rp_write_object_end(writer);
    }
    rp_buffer_free(&text);
    return status;
}

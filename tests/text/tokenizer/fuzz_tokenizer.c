/* An input is a tokenizer.json on one line, and then a text. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "text/tokenizer/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void encode(const rp_tokenizer *tokenizer, const char *text, size_t size,
                   const uint8_t *plain) {
    rp_tokens tokens = {0};
    rp_error err;
    const rp_status status =
        rp_tokenizer_encode(tokenizer, text, size, plain, !plain, &tokens, &err);
    if (status != RP_OK && tokens.count > 0) abort();
    for (size_t i = 0; i < tokens.count; i++) {
        if (tokens.ids[i] < 0 || tokens.ids[i] >= rp_tokenizer_size(tokenizer)) abort();
        size_t token_size;
        const char *bytes = rp_tokenizer_bytes(tokenizer, tokens.ids[i], &token_size);
        if (token_size > 0 && rp_tokenizer_find(tokenizer, bytes, token_size) < 0) abort();
    }
    rp_tokens_free(&tokens);
}

static void encode_repaired(const rp_tokenizer *tokenizer, const char *bytes, size_t size) {
    rp_buffer text = {0};
    rp_utf8_repair(&text, bytes, size);
    uint8_t *plain = rp_alloc(text.size, 1);
    if (plain && !text.failed) {
        for (size_t i = 0; i < text.size; i++) plain[i] = i % 16 >= 12;
        encode(tokenizer, text.data, text.size, NULL);
        encode(tokenizer, text.data, text.size, plain);
    }
    rp_free(plain);
    rp_buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = (const char *)data;
    const char *newline = memchr(input, '\n', size);
    const size_t json_size = newline ? (size_t)(newline - input) + 1 : size;
    rp_json *definition = NULL;
    rp_tokenizer *tokenizer = NULL;
    rp_error err;
    if (rp_json_parse(input, json_size, RP_JSON_FILE, &definition, &err) == RP_OK &&
        rp_tokenizer_create(definition, &tokenizer, &err) == RP_OK) {
        rp_json_free(&definition); /* the tokenizer must hold nothing of it */
        encode_repaired(tokenizer, input + json_size, size - json_size);
    }
    rp_tokenizer_free(&tokenizer);
    rp_json_free(&definition);
    return 0;
}

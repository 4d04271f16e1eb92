/* An input is a tokenizer.json on one line or a GGUF header, and then a text. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "format/gguf.h"
#include "tokenizer/ascii_check.h"
#include "tokenizer/lists.h"
#include "tokenizer/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The first pass fills the memo, and the second reads it. */
static void compare_recalled(const rp_tokenizer *tokenizer, const char *text, size_t size,
                             const uint8_t *plain, const rp_tokens *fresh) {
    static const rp_text_owner owner;
    for (int pass = 0; pass < 2; pass++) {
        rp_tokens again = {0};
        rp_tokenizer_encode_for(tokenizer, &owner, text, size, plain, !plain, &again, NULL);
        if (again.count != fresh->count) abort();
        if (again.count && memcmp(again.ids, fresh->ids, again.count * sizeof *again.ids) != 0)
            abort();
        rp_tokens_free(&again);
    }
}

static void encode(const rp_tokenizer *tokenizer, const char *text, size_t size,
                   const uint8_t *plain) {
    rp_tokens tokens = {0};
    rp_error err;
    const rp_status status =
        rp_tokenizer_encode(tokenizer, text, size, plain, !plain, &tokens, &err);
    if (status != RP_OK && tokens.count > 0) abort();
    if (status == RP_OK && rp_tokenizer_least_tokens(tokenizer, text, size) > tokens.count) abort();
    compare_recalled(tokenizer, text, size, plain, &tokens);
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

/* Moves past the next spelling of a list. */
static void expect(const char **list, const char *spelling) {
    if (!spelling || strcmp(*list, spelling) != 0) abort();
    *list += strlen(spelling) + 1;
}

static void compare_vocab(const rp_lists *lists, const rp_json *vocab) {
    if (rp_json_count(vocab) < lists->ids.count) return; /* json-c folds repeated tokens */
    const char *token = lists->tokens.data;
    size_t count = 0;
    for (rp_json_member member = {0}; rp_json_next(vocab, &member); count++) {
        if (count == lists->ids.count || rp_json_double(member.value) != lists->ids.ids[count])
            abort();
        expect(&token, member.key);
    }
}

static void compare_merges(const rp_lists *lists, const rp_json *merges) {
    if (rp_json_count(merges) != lists->n_merges) abort();
    const char *at = lists->merges.data;
    for (size_t i = 0; i < lists->n_merges; i++) {
        const rp_json *merge = rp_json_at(merges, i);
        const char *joined = rp_json_string(merge, NULL);
        if (joined) {
            const size_t size = strlen(at);
            if (strncmp(joined, at, size) != 0 || joined[size] != ' ') abort();
            at += size + 1;
            expect(&at, joined + size + 1);
        }
        for (size_t k = 0; !joined && k < 2; k++)
            expect(&at, rp_json_string(rp_json_at(merge, k), NULL));
    }
}

/* What the reader of the lists accepts, json-c must read alike, though it has no key with a NUL. */
static void compare_lists(const char *text, size_t size) {
    rp_lists lists = {0};
    rp_json *rest, *whole = NULL;
    if (rp_lists_read(text, size, &lists, &rest, NULL) == RP_OK &&
        !memmem(text, size, "\\u0000", 6)) {
        if (rp_json_parse(text, size, RP_JSON_FILE, &whole, NULL) != RP_OK) abort();
        const rp_json *model = rp_json_get(whole, "model"), *merges = rp_json_get(model, "merges");
        compare_vocab(&lists, rp_json_get(model, "vocab"));
        if (rp_json_type_of(merges) == RP_JSON_ARRAY) compare_merges(&lists, merges);
    }
    rp_json_free(&rest);
    rp_json_free(&whole);
    rp_lists_free(&lists);
}

/* On the end of the input only, since the comparison takes quadratic time. */
static void compare_ascii_matches(const char *bytes, size_t size) {
    const size_t skipped = size > 200 ? size - 200 : 0;
    rp_buffer text = {0};
    rp_utf8_repair(&text, bytes + skipped, size - skipped);
    if (!text.failed && !ascii_matches_agree(text.data, text.size)) abort();
    rp_buffer_free(&text);
}

static void encode_with_gguf(const char *input, size_t size) {
    rp_gguf file;
    rp_error err;
    if (rp_gguf_parse(input, size, &file, &err) != RP_OK) return;
    rp_tokenizer *tokenizer;
    if (rp_tokenizer_from_gguf(&file, &tokenizer, &err) == RP_OK) {
        encode_repaired(tokenizer, input + file.header_size, size - file.header_size);
    }
    rp_tokenizer_free(&tokenizer);
    rp_gguf_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = (const char *)data;
    encode_with_gguf(input, size);
    const char *newline = memchr(input, '\n', size);
    const size_t json_size = newline ? (size_t)(newline - input) + 1 : size;
    compare_lists(input, json_size);
    compare_ascii_matches(input, size);
    rp_tokenizer *tokenizer;
    rp_error err;
    if (rp_tokenizer_parse(input, json_size, &tokenizer, &err) == RP_OK) {
        encode_repaired(tokenizer, input + json_size, size - json_size);
    }
    rp_tokenizer_free(&tokenizer);
    return 0;
}

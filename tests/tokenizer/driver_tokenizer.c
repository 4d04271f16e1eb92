/* driver_tokenizer FOLDER|GGUF MODE, for the Python tests. Numbers are int32_t in the machine's
 * order, and a record is a count followed by that many bytes or numbers.
 *
 *   encode   reads records of text, and writes a record of ids for each
 *   special  the same, with the post-processor
 *   plain    the same, with every byte marked plain
 *   again    the same, each text after itself for one owner
 *   kept     the same, but writes only how many ids were remembered
 *   bytes    writes a record of each token's bytes
 */
#include <stdio.h>
#include <string.h>

#include "tokenizer/tokenizer.h"

static void write_record(const void *items, size_t count, size_t size) {
    const int32_t header = (int32_t)count;
    fwrite(&header, sizeof header, 1, stdout);
    if (count > 0) fwrite(items, size, count, stdout);
}

static rp_status encode_record(const rp_tokenizer *tokenizer, const char *mode, size_t size,
                               rp_error *err) {
    rp_buffer buffer = {0};
    char *text = rp_buffer_extend(&buffer, 2 * size);
    if (!text) return rp_no_memory(err);
    const uint8_t *plain = strcmp(mode, "plain") == 0 ? memset(text + size, 1, size) : NULL;
    rp_tokens tokens = {0};
    static const rp_text_owner someone;
    const bool counts = strcmp(mode, "kept") == 0;
    const rp_text_owner *owner = counts || strcmp(mode, "again") == 0 ? &someone : NULL;
    rp_status status = fread(text, 1, size, stdin) < size
                           ? rp_fail(err, RP_IO, "the input ends inside a record")
                           : RP_OK;
    for (int pass = 0; status == RP_OK && pass < (owner ? 2 : 1); pass++) {
        tokens.count = 0;
        status = rp_tokenizer_encode_for(tokenizer, owner, text, size, plain,
                                         strcmp(mode, "special") == 0, &tokens, err);
    }
    if (counts) {
        tokens.count = 0;
        rp_tokens_push(&tokens, (int32_t)rp_tokenizer_forget(tokenizer, &someone.key));
    }
    write_record(tokens.ids, tokens.count, sizeof *tokens.ids);
    rp_tokens_free(&tokens);
    rp_buffer_free(&buffer);
    return status;
}

static rp_status run(const rp_tokenizer *tokenizer, const char *mode, rp_error *err) {
    if (strcmp(mode, "bytes") == 0) {
        for (int32_t id = 0; id < rp_tokenizer_size(tokenizer); id++) {
            size_t size;
            const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
            write_record(bytes, size, 1);
        }
        return RP_OK;
    }
    for (int32_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        RP_TRY(encode_record(tokenizer, mode, (size_t)size, err));
    }
    return RP_OK;
}

int main(int argc, char **argv) {
    rp_error err = {
        .message = "usage: driver_tokenizer FOLDER|GGUF encode|special|plain|again|kept|bytes"};
    rp_tokenizer *tokenizer = NULL;
    rp_status status = argc == 3 ? rp_tokenizer_open(argv[1], &tokenizer, &err) : RP_INVALID;
    if (status == RP_OK) status = run(tokenizer, argv[2], &err);
    rp_tokenizer_free(&tokenizer);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    return status != RP_OK;
}

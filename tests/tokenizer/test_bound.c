/* The lower bound on a text's tokens, and tokenizing that gives up at a limit. */
#include "support/check.h"

#include <string.h>

#include "base/alloc.h"
#include "tokenizer/tokenizer.h"

#define BYTES "\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},"
#define MODEL                                                                                      \
    "\"model\":{\"vocab\":{\"a\":0,\"b\":1,\"Ġ\":2,\"aa\":3,\"aaaa\":4,\"Ì\":5,\"ģ\":6},"       \
    "\"merges\":[\"a a\",\"aa aa\"]}"
#define CHARACTERS(options)                                                                        \
    "\"model\":{" options                                                                          \
    "\"vocab\":{\"a\":0,\"b\":1,\" \":2,\"aa\":3,\"?\":4},\"merges\":[\"a a\"]}"

static rp_tokenizer *make_tokenizer(const char *definition) {
    rp_tokenizer *tokenizer;
    check_ok(rp_tokenizer_parse(definition, strlen(definition), &tokenizer, &check_error));
    return tokenizer;
}

static rp_buffer repeat(const char *piece, size_t count) {
    rp_buffer text = {0};
    for (size_t i = 0; i < count; i++) rp_buffer_text(&text, piece);
    return text;
}

/* Each loses bytes in another way. All lack a token for '.'. */
TEST(the_bound_never_exceeds_the_count) {
    static const char *const definitions[] = {
        "{" BYTES MODEL "}",
        "{\"normalizer\":{\"type\":\"NFC\"}," BYTES MODEL "}",
        "{\"normalizer\":{\"type\":\"Replace\",\"pattern\":{\"String\":\"bbbbbbbb\"},"
        "\"content\":\"a\"}," BYTES MODEL "}",
        "{\"added_tokens\":[{\"content\":\"<s>\",\"lstrip\":true,\"rstrip\":true}]," BYTES MODEL
        "}",
        "{\"added_tokens\":[{\"content\":\"bbbbbbbbbbbbbbbb\"}]," BYTES MODEL "}",
        "{\"pre_tokenizer\":{\"type\":\"Split\",\"pattern\":{\"String\":\"b\"},"
        "\"behavior\":\"Removed\"}," CHARACTERS("") "}",
        "{\"pre_tokenizer\":{\"type\":\"Metaspace\",\"replacement\":\"▁\"}," CHARACTERS("") "}",
        "{" CHARACTERS("\"unk_token\":\"?\",\"fuse_unk\":true,") "}",
    };
    static const char *const pieces[] = {"a", "b", " ", ".", "a\xCC\x81", "<s>", "\xE2\x80\x83"};
    uint64_t seed = 1;
    for (size_t i = 0; i < RP_COUNT(definitions); i++) {
        rp_tokenizer *tokenizer = make_tokenizer(definitions[i]);
        for (int round = 0; round < 300; round++) {
            rp_buffer text = {0};
            for (int run = random_below(&seed, 3); run >= 0; run--) {
                const char *piece = pieces[random_below(&seed, RP_COUNT(pieces))];
                const int32_t most = random_below(&seed, 2) ? 200 : 1;
                for (int32_t n = random_below(&seed, most); n >= 0; n--)
                    rp_buffer_text(&text, piece);
            }
            rp_tokens tokens = {0};
            check_ok(rp_tokenizer_encode(tokenizer, text.data, text.size, NULL, false, &tokens,
                                         &check_error));
            assert_true(rp_tokenizer_least_tokens(tokenizer, text.data, text.size) <= tokens.count);
            rp_tokens_free(&tokens);
            rp_buffer_free(&text);
        }
        rp_tokenizer_free(&tokenizer);
    }
}

static bool allow_a_mebibyte(rp_meter *meter, size_t new_used) {
    (void)meter;
    return new_used <= 1 << 20;
}

/* Returns at_least, and fails if finding it takes more than 1 MiB. */
static size_t give_up_on(const char *definition, const char *piece, size_t count, size_t limit) {
    static const rp_text_owner owner;
    rp_tokenizer *tokenizer = make_tokenizer(definition);
    rp_buffer text = repeat(piece, count);
    rp_tokens tokens = {0};
    size_t at_least;
    rp_meter meter = {.ask = allow_a_mebibyte};
    rp_meter_use(&meter);
    const rp_status status =
        rp_tokenizer_encode_within(tokenizer, &owner, text.data, text.size, NULL, false, limit,
                                   &tokens, &at_least, &check_error);
    rp_meter_use(NULL);
    check_ok(status);
    assert_int_equal(tokens.count, 0);
    rp_tokens_free(&tokens);
    rp_buffer_free(&text);
    rp_tokenizer_free(&tokenizer);
    return at_least;
}

TEST(a_text_that_cannot_fit_takes_no_memory) {
    assert_int_equal(give_up_on("{" BYTES MODEL "}", "aaaa", 300000, 1000), 300000);
    /* With NFC and missing bytes there is no bound for the whole text, but there is for a word, */
    static const char unbounded[] = "{\"normalizer\":{\"type\":\"NFC\"}," BYTES MODEL "}";
    assert_int_equal(give_up_on(unbounded, "aaaa", 300000, 1000), 300000);
    /* and short words are counted only until they are far too many. */
    assert_in_range(give_up_on(unbounded, " bab", 300000, 1000), 2001, 5000);
}

TEST(a_long_text_that_fits_or_nearly_fits_is_tokenized) {
    rp_tokenizer *tokenizer = make_tokenizer("{" BYTES MODEL "}");
    rp_buffer text = repeat("b...............................", 40000);
    for (size_t limit = 30000; limit <= 40000; limit += 10000) {
        rp_tokens tokens = {0};
        size_t at_least;
        check_ok(rp_tokenizer_encode_within(tokenizer, NULL, text.data, text.size, NULL, false,
                                            limit, &tokens, &at_least, &check_error));
        assert_int_equal(at_least, 0);
        assert_int_equal(tokens.count, 40000);
        rp_tokens_free(&tokens);
    }
    rp_buffer_free(&text);
    rp_tokenizer_free(&tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bound_never_exceeds_the_count),
        cmocka_unit_test(a_text_that_cannot_fit_takes_no_memory),
        cmocka_unit_test(a_long_text_that_fits_or_nearly_fits_is_tokenized),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

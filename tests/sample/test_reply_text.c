#include "support/check.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "sample/reply_text.h"
#include "tokenizer/tokenizer.h"

/* The bytes E2 82 AC are the euro sign, and are spelled âĤ¬. */
static const char DEFINITION[] =
    "{\"pre_tokenizer\":{\"type\":\"ByteLevel\"},"
    "\"added_tokens\":[{\"content\":\"<end>\",\"special\":true}],"
    "\"model\":{\"merges\":[],\"vocab\":{\"a\":0,\"b\":1,\"c\":2,\"ab\":3,\"abc\":4,\"aab\":5,"
    "\"â\":6,\"Ĥ\":7,\"¬\":8,\"Ĥ¬a\":9,\"bâ\":10,\"ÿ\":11}}}";
enum { A, B, C, AB, ABC, AAB, EURO_1, EURO_2, EURO_3, EURO_23_A, B_EURO_1, STRAY, END, N_TOKENS };

static rp_tokenizer *tokenizer;

static int set_up(void **state) {
    (void)state;
    check_ok(rp_tokenizer_parse(DEFINITION, strlen(DEFINITION), &tokenizer, &check_error));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    rp_tokenizer_free(&tokenizer);
    return 0;
}

static rp_stop stop_of(const char *text) {
    return (rp_stop){text, strlen(text)};
}

static rp_reply_text *create(const rp_stop *stops, size_t n_stops, bool show_control) {
    rp_reply_text *reply;
    check_ok(rp_reply_text_create(tokenizer, stops, n_stops, show_control, &reply, &check_error));
    return reply;
}

static void check_push(rp_reply_text *reply, int32_t token, const char *piece, int stop) {
    rp_buffer out = {0};
    assert_int_equal(rp_reply_text_push(reply, token, &out), stop);
    assert_string_equal(rp_buffer_string(&out), piece);
    rp_buffer_free(&out);
}

static void check_finish(rp_reply_text **reply, const char *piece) {
    rp_buffer out = {0};
    rp_reply_text_finish(*reply, &out);
    assert_string_equal(rp_buffer_string(&out), piece);
    rp_buffer_free(&out);
    rp_reply_text_free(reply);
}

TEST(characters_come_out_whole_or_replaced) {
    rp_reply_text *reply = create(NULL, 0, false);
    check_push(reply, B_EURO_1, "b", -1);
    check_push(reply, END, "", -1);
    check_push(reply, N_TOKENS, "", -1);
    check_push(reply, EURO_23_A, "€a", -1);
    check_push(reply, STRAY, "\uFFFD", -1);
    check_push(reply, EURO_1, "", -1);
    check_push(reply, B_EURO_1, "\uFFFDb", -1);
    check_push(reply, EURO_2, "", -1);
    check_finish(&reply, "\uFFFD");
}

TEST(a_stop_string_is_held_back_until_it_is_decided) {
    const rp_stop stop = stop_of("abc");
    rp_reply_text *reply = create(&stop, 1, true);
    check_push(reply, AAB, "a", -1);
    check_push(reply, END, "ab<end>", -1);
    check_push(reply, AB, "", -1);
    check_push(reply, A, "ab", -1);
    check_finish(&reply, "a");

    reply = create(&stop, 1, false);
    check_push(reply, AAB, "a", -1);
    check_push(reply, C, "", 0);
    check_push(reply, B, "", 0);
    check_finish(&reply, "");
}

TEST(the_first_stop_to_end_wins_and_then_the_longest) {
    const rp_stop stops[] = {stop_of("abc"), stop_of("b"), stop_of("ab")};
    rp_reply_text *reply = create(stops, 2, false);
    check_push(reply, ABC, "a", 1);
    check_finish(&reply, "");
    reply = create(stops, 3, false);
    check_push(reply, ABC, "", 2);
    check_finish(&reply, "");
}

/* Cuts the whole text where a stop string first ends. */
static int dull_cut(rp_buffer *text, const rp_stop *stops, size_t n_stops) {
    for (size_t end = 1; end <= text->size; end++) {
        int best = -1;
        for (size_t i = 0; i < n_stops; i++) {
            const size_t size = stops[i].size;
            if (size > end || memcmp(text->data + end - size, stops[i].text, size) != 0) continue;
            if (best < 0 || size > stops[best].size) best = (int)i;
        }
        if (best < 0) continue;
        rp_buffer_truncate(text, end - stops[best].size);
        return best;
    }
    return -1;
}

static void check_random_reply(uint64_t *seed, const rp_stop *stops, size_t n_stops) {
    rp_reply_text *reply = create(stops, n_stops, false);
    rp_buffer bytes = {0}, wanted = {0}, joined = {0};
    int stop = -1;
    for (int32_t left = random_below(seed, 20); left > 0; left--) {
        const int32_t token = random_below(seed, random_below(seed, 2) ? EURO_1 : END);
        size_t size;
        const char *token_bytes = rp_tokenizer_bytes(tokenizer, token, &size);
        rp_buffer_append(&bytes, token_bytes, size);
        stop = rp_reply_text_push(reply, token, &joined);
        assert_int_equal(rp_utf8_valid_prefix(joined.data, joined.size), joined.size);
    }
    rp_reply_text_finish(reply, &joined);
    rp_utf8_repair(&wanted, bytes.data, bytes.size);
    assert_int_equal(stop, dull_cut(&wanted, stops, n_stops));
    assert_string_equal(rp_buffer_string(&joined), rp_buffer_string(&wanted));
    rp_buffer_free(&bytes);
    rp_buffer_free(&wanted);
    rp_buffer_free(&joined);
    rp_reply_text_free(&reply);
}

TEST(pieces_join_to_the_whole_text_cut_at_its_stop) {
    static const char *const letters[] = {"a", "a", "a", "b", "b", "c", "€", "₭"};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        rp_buffer texts[4] = {{0}};
        rp_stop stops[4];
        const size_t n_stops = (size_t)random_below(&seed, 5);
        for (size_t i = 0; i < n_stops; i++) {
            for (int32_t left = random_below(&seed, 6); left >= 0; left--) {
                rp_buffer_text(&texts[i], letters[random_below(&seed, RP_COUNT(letters))]);
            }
            stops[i] = (rp_stop){rp_buffer_string(&texts[i]), texts[i].size};
        }
        check_random_reply(&seed, stops, n_stops);
        for (size_t i = 0; i < n_stops; i++) rp_buffer_free(&texts[i]);
    }
}

/* In quadratic time, this would not end. */
TEST(a_long_stop_string_that_nearly_matches) {
    enum { SIZE = 1 << 20 };
    rp_buffer text = {0}, out = {0};
    for (int i = 0; i < SIZE; i++) rp_buffer_byte(&text, i + 1 < SIZE ? 'a' : 'b');
    rp_reply_text *reply = create(&(rp_stop){text.data, text.size}, 1, false);
    for (int i = 0; i < 2 * SIZE; i++) rp_reply_text_push(reply, A, &out);
    assert_int_equal(rp_reply_text_push(reply, B, &out), 0);
    assert_int_equal(out.size, SIZE + 1);
    check_finish(&reply, "");
    rp_buffer_free(&text);
    rp_buffer_free(&out);
}

TEST(creation_fails_cleanly) {
    const rp_stop stops[] = {stop_of("ab"), stop_of("c"), stop_of("\xE2"), stop_of("")};
    rp_reply_text *reply;
    check_fails(rp_reply_text_create(tokenizer, stops, 3, false, &reply, &check_error), RP_INVALID,
                "valid UTF-8");
    check_fails(rp_reply_text_create(tokenizer, stops + 3, 1, false, &reply, &check_error),
                RP_INVALID, "not empty");
    for (int successes = 0; !reply; successes++) {
        rp_alloc_fail_after(successes);
        const rp_status status = rp_reply_text_create(tokenizer, stops, 2, false, &reply, NULL);
        rp_alloc_fail_after(-1);
        assert_int_equal(status, reply ? RP_OK : RP_NO_MEMORY);
    }
    check_push(reply, C, "", 1);
    rp_reply_text_free(&reply);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(characters_come_out_whole_or_replaced),
        cmocka_unit_test(a_stop_string_is_held_back_until_it_is_decided),
        cmocka_unit_test(the_first_stop_to_end_wins_and_then_the_longest),
        cmocka_unit_test(pieces_join_to_the_whole_text_cut_at_its_stop),
        cmocka_unit_test(a_long_stop_string_that_nearly_matches),
        cmocka_unit_test(creation_fails_cleanly),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

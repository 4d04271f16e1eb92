/* Remembered tokens against fresh ones. */
#include "support/check.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "tokenizer/memo.h"

static const char DEFINITION[] =
    "{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},"
    "\"added_tokens\":[{\"content\":\"<s>\",\"special\":true}],"
    "\"model\":{\"vocab\":{\"a\":0,\"b\":1,\"Ġ\":2,\"ab\":3,\"Ġa\":4,\"ĠĠ\":5,\"bb\":6,\"<\":7},"
    "\"merges\":[\"a b\",\"Ġ a\",\"Ġ Ġ\",\"b b\"]}}";

static const rp_text_owner OWNER = {{{1}}, {{0}}}, SALTED = {{{1}}, {{1}}}, OTHER = {{{2}}, {{0}}};

static rp_tokenizer *make_tokenizer(void) {
    rp_tokenizer *tokenizer;
    check_ok(rp_tokenizer_parse(DEFINITION, strlen(DEFINITION), &tokenizer, &check_error));
    return tokenizer;
}

static void add_random_text(uint64_t *seed, size_t size, rp_buffer *out) {
    static const char *const pieces[] = {"a", "b", "b", " ", " ", "."};
    for (size += out->size; out->size < size;) {
        const int32_t rare = random_below(seed, 3000);
        if (rare == 0) rp_buffer_text(out, "<s>");
        if (rare == 1) rp_buffer_printf(out, "%*s", 250 + random_below(seed, 12), "");
        rp_buffer_text(out, pieces[random_below(seed, RP_COUNT(pieces))]);
    }
}

static bool equals_fresh(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                         const rp_buffer *text, const uint8_t *plain) {
    rp_tokens fresh = {0}, again = {0};
    const bool is_equal = rp_tokenizer_encode(tokenizer, text->data, text->size, plain, true,
                                              &fresh, NULL) == RP_OK &&
                          rp_tokenizer_encode_for(tokenizer, owner, text->data, text->size, plain,
                                                  true, &again, NULL) == RP_OK &&
                          fresh.count == again.count &&
                          memcmp(fresh.ids, again.ids, fresh.count * sizeof *fresh.ids) == 0;
    rp_tokens_free(&fresh);
    rp_tokens_free(&again);
    return is_equal;
}

/* Returns NULL if all was well. Every thread starts from the same text. */
static void *edit_and_compare(void *tokenizer) {
    enum { SIZE = 12000 };
    uint8_t plain[2 * SIZE];
    uint64_t seed = 1;
    rp_buffer text = {0};
    add_random_text(&seed, SIZE, &text);
    bool is_sound = true;
    for (int round = 0; round < 60; round++) {
        memset(plain, round % 3 == 0, sizeof plain);
        is_sound &= equals_fresh(tokenizer, &OWNER, &text, plain);
        const size_t at = (size_t)random_below(&seed, SIZE);
        text.data[at] = ' ';
        if (round % 2) rp_buffer_truncate(&text, at);
        if (text.size < SIZE) add_random_text(&seed, SIZE - text.size, &text);
        if (round % 25 == 24) rp_tokenizer_forget(tokenizer, &OWNER.key);
    }
    rp_buffer_free(&text);
    return is_sound ? NULL : tokenizer;
}

TEST(edited_texts_give_fresh_ids_on_several_threads) {
    rp_tokenizer *tokenizer = make_tokenizer();
    pthread_t threads[3];
    for (size_t i = 0; i < RP_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, edit_and_compare, tokenizer), 0);
    }
    for (size_t i = 0; i < RP_COUNT(threads); i++) {
        void *fault;
        pthread_join(threads[i], &fault);
        assert_null(fault);
    }
    rp_tokenizer_free(&tokenizer);
}

TEST(a_text_is_kept_once_for_each_owner) {
    rp_tokenizer *tokenizer = make_tokenizer();
    rp_buffer text = {0};
    uint64_t seed = 2;
    add_random_text(&seed, 30000, &text);
    assert_true(equals_fresh(tokenizer, &OTHER, &text, NULL));
    const size_t once = rp_tokenizer_forget(tokenizer, &OTHER.key);
    assert_true(once > 15000);

    const rp_text_owner *owners[] = {&OWNER, &OTHER, &SALTED, &OWNER, NULL};
    for (size_t i = 0; i < RP_COUNT(owners); i++) {
        assert_true(equals_fresh(tokenizer, owners[i], &text, NULL));
    }
    rp_buffer_text(&text, " and a question");
    assert_true(equals_fresh(tokenizer, &OTHER, &text, NULL));
    assert_int_equal(rp_tokenizer_forget(tokenizer, &OWNER.key), 2 * once);
    assert_in_range(rp_tokenizer_forget(tokenizer, &OTHER.key), once, once + 2048);
    assert_int_equal(rp_tokenizer_forget(tokenizer, &OTHER.key), 0);
    rp_buffer_free(&text);
    rp_tokenizer_free(&tokenizer);
}

TEST(the_least_recently_used_give_way) {
    rp_memo *memo;
    check_ok(rp_memo_create(&memo, &check_error));
    rp_digest first, name;
    rp_tokens recalled = {0};
    for (int32_t id = 0; id < 10 * RP_MEMO_ENTRIES; id++) {
        assert_true(rp_memo_name(memo, &OWNER, &id, sizeof id, &name));
        assert_false(rp_memo_recall(memo, &name, &recalled));
        rp_memo_keep(memo, &OWNER, &name, &id, 1);
        if (id == 0) first = name;
        assert_true(rp_memo_recall(memo, &first, &recalled));
        assert_int_equal(recalled.ids[id], 0);
    }
    assert_int_equal(rp_memo_forget(memo, &OWNER.key), RP_MEMO_ENTRIES);
    rp_tokens_free(&recalled);
    rp_memo_free(&memo);
}

TEST(a_failed_allocation_leaves_nothing_wrong_behind) {
    rp_tokenizer *tokenizer = make_tokenizer();
    rp_buffer text = {0};
    uint64_t seed = 3;
    add_random_text(&seed, 5000, &text);
    int failures = 0;
    for (int successes = 0; successes < 40; successes++) {
        rp_tokens tokens = {0};
        rp_alloc_fail_after(successes);
        const rp_status status = rp_tokenizer_encode_for(tokenizer, &OWNER, text.data, text.size,
                                                         NULL, false, &tokens, NULL);
        rp_alloc_fail_after(-1);
        assert_true(status == RP_OK || status == RP_NO_MEMORY);
        failures += status != RP_OK;
        assert_true(equals_fresh(tokenizer, &OWNER, &text, NULL));
        rp_tokenizer_forget(tokenizer, &OWNER.key);
        rp_tokens_free(&tokens);
    }
    assert_in_range(failures, 5, 35);
    rp_buffer_free(&text);
    rp_tokenizer_free(&tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edited_texts_give_fresh_ids_on_several_threads),
        cmocka_unit_test(a_text_is_kept_once_for_each_owner),
        cmocka_unit_test(the_least_recently_used_give_way),
        cmocka_unit_test(a_failed_allocation_leaves_nothing_wrong_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

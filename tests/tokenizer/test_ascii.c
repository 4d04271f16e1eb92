#include "support/check.h"

#include "base/buffer.h"
#include "tokenizer/ascii.h"
#include "tokenizer/ascii_check.h"

/* Of each class, one within ASCII and one beyond it; a long s, which folds to an s; and a
 * combining mark. */
static const char *const CHARACTERS[] = {"'", "s", "L", "l",      "r",     "E",  "e",
                                         "7", "/", " ", "\t",     "\n",    "\r", "é",
                                         "²", "—", "ſ", "\u00a0", "\u0301"};

static void check_agreement(rp_buffer *text) {
    if (!ascii_matches_agree(text->data, text->size)) fail_msg("on \"%s\"", text->data);
    rp_buffer_truncate(text, 0);
}

TEST(every_pair_of_bytes_after_each_lead) {
    rp_buffer text = {0};
    for (int first = 0; first < 128; first++) {
        for (int second = 0; second < 128; second++) {
            rp_buffer_printf(&text, "'%c%c ab%c%cdefgh", first, second, first, second);
        }
        check_agreement(&text);
    }
    rp_buffer_free(&text);
}

TEST(every_text_of_four_characters) {
    const size_t base = RP_COUNT(CHARACTERS);
    rp_buffer text = {0};
    for (size_t number = 0; number < base * base * base * base; number++) {
        for (size_t i = 0, rest = number; i < 4; i++, rest /= base) {
            rp_buffer_text(&text, CHARACTERS[rest % base]);
        }
        check_agreement(&text);
    }
    rp_buffer_free(&text);
}

TEST(random_runs_of_characters) {
    uint64_t seed = 1;
    rp_buffer text = {0};
    for (int round = 0; round < 3000; round++) {
        for (int run = 0; run < 6; run++) {
            const char *character = CHARACTERS[random_below(&seed, RP_COUNT(CHARACTERS))];
            const int32_t count = 1 + random_below(&seed, random_below(&seed, 2) ? 2 : 20);
            for (int32_t i = 0; i < count; i++) rp_buffer_text(&text, character);
        }
        check_agreement(&text);
    }
    rp_buffer_free(&text);
}

TEST(other_patterns_have_no_shortcut) {
    assert_null(rp_ascii_rules_for("\\p{L}+"));
    assert_null(rp_ascii_rules_for(rp_gpt2_pattern + 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_bytes_after_each_lead),
        cmocka_unit_test(every_text_of_four_characters),
        cmocka_unit_test(random_runs_of_characters),
        cmocka_unit_test(other_patterns_have_no_shortcut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

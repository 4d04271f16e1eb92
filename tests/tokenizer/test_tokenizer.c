/* What the `tokenizers` package cannot judge: marks, refusals, long runs and failed allocations.
 * JSON is written here with ` for ". */
#include "support/check.h"

#include <string.h>

#include "base/alloc.h"
#include "tokenizer/tokenizer.h"

enum { A, B, AB, SPACE, AA, SPACES, LESS, MORE, CC, ACUTE, DOT, K, LESS_A, TAG, START, TOOL, KK };

#define BYTE_LEVEL "{`type`:`ByteLevel`,`add_prefix_space`:false,`use_regex`:false}"
#define THEN_BYTES(step)                                                                           \
    "`pre_tokenizer`:{`type`:`Sequence`,`pretokenizers`:[" step "," BYTE_LEVEL "]}"
#define SPLIT(regex)                                                                               \
    THEN_BYTES("{`type`:`Split`,`behavior`:`Isolated`,`pattern`:{`Regex`:`" regex "`}}")
#define TEMPLATE(id)                                                                               \
    "`post_processor`:{`type`:`TemplateProcessing`,`single`:[{`SpecialToken`:{`id`:`s`}},"         \
    "{`Sequence`:{`id`:`A`}}],`special_tokens`:{`s`:{`ids`:[" id "]}}}"
#define LLAMA3                                                                                     \
    SPLIT("[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}{1,3}| ?[^\\\\s\\\\p{L}\\\\p{N}]+"      \
          "[\\\\r\\\\n]*|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+")

/* Spaces are written as K here. */
#define METASPACE                                                                                  \
    "`pre_tokenizer`:{`type`:`Metaspace`,`replacement`:`K`,`split`:false},"                        \
    "`decoder`:{`type`:`Metaspace`,`replacement`:`K`}"
#define PREPEND                                                                                    \
    "`pre_tokenizer`:null,`normalizer`:{`type`:`Sequence`,`normalizers`:["                         \
    "{`type`:`Prepend`,`prepend`:`K`},{`type`:`Replace`,`pattern`:{`String`:` `},`content`:`K`}]}"

/* The last of a repeated key counts, so `top` and `model` replace members of this definition. */
static rp_buffer define(const char *top, const char *model) {
    rp_buffer text = {0};
    rp_buffer_printf(
        &text,
        "{`normalizer`:{`type`:`NFC`},`pre_tokenizer`:" BYTE_LEVEL ",`added_tokens`:["
        "{`content`:`<a>`,`special`:true},{`content`:`<s>`,`special`:true},{`content`:`<tool>`},"
        "{`content`:`KK`,`special`:true,`normalized`:true}],"
        "`model`:{`type`:`BPE`,`vocab`:{`a`:0,`b`:1,`ab`:2,`Ġ`:3,`aa`:4,`ĠĠ`:5,`<`:6,`>`:7,`Ì`:8,"
        "`ģ`:9,`£`:10,`K`:11,`<a`:12,`<a>`:13},`merges`:[`a b`,`a a`,`Ġ Ġ`,`< a`,`<a >`]%s%s}%s%s}",
        *model ? "," : "", model, *top ? "," : "", top);
    for (char *at = text.data; (at = strchr(at, '`'));) *at = '"';
    return text;
}

static rp_status parse(const char *top, const char *model, rp_tokenizer **out) {
    rp_buffer text = define(top, model);
    const rp_status status = rp_tokenizer_parse(text.data, text.size, out, &check_error);
    rp_buffer_free(&text);
    return status;
}

static rp_tokenizer *create(const char *top, const char *model) {
    rp_tokenizer *tokenizer;
    check_ok(parse(top, model, &tokenizer));
    return tokenizer;
}

/* `marks` is NULL, or has ^ under each plain byte. The ids end with -1. */
static void check_ids(const rp_tokenizer *tokenizer, const char *text, const char *marks,
                      bool add_special, const int32_t *ids) {
    uint8_t plain[64] = {0};
    for (size_t i = 0; marks && marks[i]; i++) plain[i] = marks[i] == '^';
    rp_tokens tokens = {0};
    rp_tokens_push(&tokens, 99);
    check_ok(rp_tokenizer_encode(tokenizer, text, strlen(text), marks ? plain : NULL, add_special,
                                 &tokens, &check_error));
    assert_int_equal(tokens.ids[0], 99);
    for (size_t i = 1; i < tokens.count; i++) assert_int_equal(tokens.ids[i], *ids++);
    assert_int_equal(*ids, -1);
    rp_tokens_free(&tokens);
}

#define IDS(...) ((const int32_t[]){__VA_ARGS__, -1})

TEST(one_plain_byte_prevents_a_control_token) {
    rp_tokenizer *tokenizer = create("", "");
    check_ids(tokenizer, "a<s>b", NULL, false, IDS(A, START, B));
    check_ids(tokenizer, "a<s>b", "^   ^", false, IDS(A, START, B));
    check_ids(tokenizer, "a<s>b", " ^   ", false, IDS(A, LESS, MORE, B));
    check_ids(tokenizer, "a<s>b", "   ^ ", false, IDS(A, LESS, MORE, B));
    check_ids(tokenizer, "<tool>", "^^^^^^", false, IDS(TOOL));
    rp_tokenizer_free(&tokenizer);
}

TEST(the_model_never_makes_a_control_token) {
    rp_tokenizer *tokenizer = create("", "`ignore_merges`:true");
    check_ids(tokenizer, "<a>", NULL, false, IDS(TAG));
    check_ids(tokenizer, "<a>", "^^^", false, IDS(LESS_A, MORE));
    rp_tokenizer_free(&tokenizer);
}

TEST(marks_follow_a_text_through_normalization) {
    rp_tokenizer *tokenizer = create("", ""); /* NFC turns the Kelvin sign into K */
    check_ids(tokenizer, "\u212AK", "    ", false, IDS(KK));
    check_ids(tokenizer, "\u212AK", "^^^ ", false, IDS(K, K));
    check_ids(tokenizer, "\u212AaKK", "^^^^  ", false, IDS(K, A, KK));
    check_ids(tokenizer, "\u212AaKK", "    ^^", false, IDS(K, A, K, K));
    rp_tokenizer_free(&tokenizer);
}

TEST(a_change_of_marks_brings_no_prefix) {
    static const char *const tops[] = {METASPACE, PREPEND};
    for (size_t i = 0; i < RP_COUNT(tops); i++) {
        rp_tokenizer *tokenizer = create(tops[i], "");
        check_ids(tokenizer, "<s>ab b<s>", "    ^^^   ", false, IDS(START, K, AB, K, B, START));
        check_ids(tokenizer, "a<a>b", " ^^^ ", false, IDS(K, A, LESS_A, MORE, B));
        rp_tokenizer_free(&tokenizer);
    }
}

TEST(a_token_may_hold_a_nul) {
    static const char text[] =
        "{\"model\":{\"vocab\":{\"a\":0,\"\\u0000\":1,\"a\\u0000\":2},\"merges\":[\"a \\u0000\"]}}";
    rp_tokenizer *tokenizer;
    rp_tokens tokens = {0};
    check_ok(rp_tokenizer_parse(text, strlen(text), &tokenizer, &check_error));
    check_ok(rp_tokenizer_encode(tokenizer, "\0a\0", 3, NULL, false, &tokens, &check_error));
    assert_int_equal(tokens.count, 2);
    assert_memory_equal(tokens.ids, IDS(1, 2), 2 * sizeof *tokens.ids);
    assert_int_equal(rp_tokenizer_find(tokenizer, "a", 2), 2);
    rp_tokens_free(&tokens);
    rp_tokenizer_free(&tokenizer);
}

TEST(bos_is_added_once) {
    rp_tokenizer *tokenizer = create(TEMPLATE("14"), "");
    check_ids(tokenizer, "ab", NULL, false, IDS(AB));
    check_ids(tokenizer, "ab", NULL, true, IDS(START, AB));
    check_ids(tokenizer, "<s>ab", NULL, true, IDS(START, AB));
    check_ids(tokenizer, "<s>", "^^^", true, IDS(START, LESS, MORE));
    check_ids(tokenizer, "", NULL, true, IDS(START));
    rp_tokenizer_free(&tokenizer);
}

TEST(tokens_are_found_by_id_and_by_bytes) {
    rp_tokenizer *tokenizer = create("", "");
    assert_int_equal(rp_tokenizer_size(tokenizer), KK + 1);
    size_t size;
    for (int32_t id = 0; id <= KK; id++) {
        const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
        assert_int_equal(rp_tokenizer_find(tokenizer, bytes, size), id);
        assert_int_equal(rp_tokenizer_is_control(tokenizer, id),
                         id == TAG || id == START || id == KK);
    }
    assert_int_equal(rp_tokenizer_find(tokenizer, "  ", 2), SPACES);
    assert_int_equal(rp_tokenizer_find(tokenizer, "\xCC", 1), CC);
    assert_int_equal(rp_tokenizer_find(tokenizer, "Ġ", 2), -1);
    assert_int_equal(rp_tokenizer_find(tokenizer, "", 0), -1);
    const int32_t unknown[] = {-1, KK + 1, INT32_MAX};
    for (size_t i = 0; i < RP_COUNT(unknown); i++) {
        assert_non_null(rp_tokenizer_bytes(tokenizer, unknown[i], &size));
        assert_int_equal(size, 0);
        assert_false(rp_tokenizer_is_control(tokenizer, unknown[i]));
    }
    rp_tokenizer_free(&tokenizer);
}

TEST(an_empty_token_keeps_its_id) {
    rp_tokenizer *tokenizer = create("", "`vocab`:{`a`:0,``:1},`merges`:[]");
    assert_int_equal(rp_tokenizer_find(tokenizer, "<a>", 3), 2);
    assert_int_equal(rp_tokenizer_find(tokenizer, "", 0), -1);
    rp_tokenizer_free(&tokenizer);
}

TEST(what_is_wrong_or_unsupported_is_named) {
    static const struct {
        const char *top, *model;
        rp_status status;
        const char *words;
    } cases[] = {
        {"", "`type`:`Unigram`", RP_UNSUPPORTED, "'Unigram'"},
        {"", "`byte_fallback`:true", RP_UNSUPPORTED, "'byte_fallback'"},
        {"", "`dropout`:0.1", RP_UNSUPPORTED, "'dropout'"},
        {"", "`end_of_word_suffix`:`</w>`", RP_UNSUPPORTED, "'end_of_word_suffix'"},
        {"", "`merges`:null", RP_INVALID, "'merges'"},
        {"", "`merges`:[`a b`,`ab`]", RP_INVALID, "merge 1 must be"},
        {"", "`merges`:[[`a`,1]]", RP_INVALID, "merge 0 must be"},
        {"", "`merges`:[`b a`]", RP_INVALID, "'b' and 'a'"},
        {"", "`vocab`:[]", RP_INVALID, "'vocab'"},
        {"", "`vocab`:{`a`:-1}", RP_INVALID, "the id of 'a'"},
        {"", "`vocab`:{`a`:0.5}", RP_INVALID, "the id of 'a'"},
        {"", "`vocab`:{`a`:09}", RP_INVALID, "malformed number"},
        {"", "`vocab`:{`a`:0,`b`:0}", RP_INVALID, "two tokens have the id 0"},
        {"", "`unk_token`:`?`", RP_INVALID, "unk_token '?'"},
        {"`model`:null", "", RP_INVALID, "'model'"},
        {"`normalizer`:{`type`:`NFKC`}", "", RP_UNSUPPORTED, "normalizer 'NFKC'"},
        {"`normalizer`:7", "", RP_INVALID, "must have a 'type'"},
        {"`decoder`:{`type`:`WordPiece`}", "", RP_UNSUPPORTED, "decoder 'WordPiece'"},
        {"`post_processor`:{`type`:`BertProcessing`}", "", RP_UNSUPPORTED, "'BertProcessing'"},
        {TEMPLATE("17"), "", RP_INVALID, "outside the vocabulary"},
        {"`added_tokens`:[{`id`:3}]", "", RP_INVALID, "added token 0: 'content'"},
        {"`pre_tokenizer`:null,`decoder`:{`type`:`ByteLevel`}", "", RP_UNSUPPORTED,
         "without the pre_tokenizer 'ByteLevel': the decoder 'ByteLevel'"},
        {"`decoder`:{`type`:`Fuse`}", "", RP_UNSUPPORTED, "decoder 'Fuse'"},
        {"`pre_tokenizer`:null,`decoder`:{`type`:`Strip`,`content`:` `,`start`:1}", "",
         RP_UNSUPPORTED, "after 'Fuse'"},
        {"`normalizer`:{`type`:`Replace`,`pattern`:{`Regex`:` +`},`content`:` `}", "",
         RP_UNSUPPORTED, "'Replace': 'pattern'"},
        {"`normalizer`:{`type`:`Prepend`,`prepend`:``}", "", RP_UNSUPPORTED, "one character"},
        {"`pre_tokenizer`:{`type`:`Metaspace`,`replacement`:`_`,`prepend_scheme`:`last`}", "",
         RP_UNSUPPORTED, "prepend_scheme 'last'"},
        {THEN_BYTES("{`type`:`Metaspace`,`replacement`:`_`}"), "", RP_UNSUPPORTED,
         "after 'Metaspace'"},
        {THEN_BYTES("{`type`:`Whitespace`}"), "", RP_UNSUPPORTED, "pre_tokenizer 'Whitespace'"},
        {THEN_BYTES(BYTE_LEVEL), "", RP_UNSUPPORTED, "only once"},
        {THEN_BYTES(BYTE_LEVEL ",{`type`:`Digits`}"), "", RP_UNSUPPORTED, "after 'ByteLevel'"},
        {THEN_BYTES("{`type`:`Split`,`behavior`:`Contiguous`}"), "", RP_UNSUPPORTED,
         "'Contiguous'"},
        {SPLIT("(a"), "", RP_INVALID, "wrong at byte 2"},
        {SPLIT("a\\\\h"), "", RP_UNSUPPORTED, "'\\h'"},
        {SPLIT("\\\\p{Han}"), "", RP_UNSUPPORTED, "'\\p{Han}'"},
        {SPLIT("[a-z&&b]"), "", RP_UNSUPPORTED, "'&&b]'"},
        {SPLIT("a{1,3}+"), "", RP_UNSUPPORTED, "'{1,3}+'"},
        {SPLIT("(?m:.)"), "", RP_UNSUPPORTED, "'(?m:.)'"},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_tokenizer *tokenizer;
        check_fails(parse(cases[i].top, cases[i].model, &tokenizer), cases[i].status,
                    cases[i].words);
        assert_null(tokenizer);
    }
}

TEST(any_spelling_of_the_lists_gives_the_same_tokens) {
    static const char *const models[] = {
        "`model`:{`vocab`:{`a`:0,`Ġ`:1,`Ġa`:2,`\\`\\\\`:3},`merges`:[`Ġ a`]}",
        ("\r\n`x` : [{`model`:`}\\``}] ,\t`mod\\u0065l` : { `merges` : [ [ `\\u0120` , `a` ] ] ,"
         " `vocab` : { `\\u0061` : 0 , `\\u0120a` : 2 , `Ġ` : 1 , `\\u0022\\u005C` : 3 } }"),
        "`model`:{`vocab`:{`a`:0,`Ġ`:1,`Ġa`:2,`\\`\\\\`:3,`\\ud83d\\ude00`:4},`merges`:[`Ġ a`]}",
    };
    for (size_t i = 0; i < RP_COUNT(models); i++) {
        rp_buffer text = {0};
        rp_buffer_printf(&text, "\uFEFF{%s,`pre_tokenizer`:" BYTE_LEVEL "}\n", models[i]);
        for (char *at = text.data; (at = strchr(at, '`'));) *at = '"';
        rp_tokenizer *tokenizer;
        check_ok(rp_tokenizer_parse(text.data, text.size, &tokenizer, &check_error));
        check_ids(tokenizer, "a  a", NULL, false, IDS(0, 1, 2));
        assert_int_equal(rp_tokenizer_find(tokenizer, "\"\\", 2), 3);
        rp_tokenizer_free(&tokenizer);
        for (size_t size = 0; size + 1 < text.size; size++) {
            check_fails(rp_tokenizer_parse(text.data, size, &tokenizer, &check_error), RP_INVALID,
                        "invalid");
        }
        rp_buffer_free(&text);
    }
}

TEST(errors_name_the_file) {
    const rp_path folder = scratch_create();
    rp_tokenizer *tokenizer;
    check_fails(rp_tokenizer_open(folder.text, &tokenizer, &check_error), RP_NOT_FOUND,
                "tokenizer.json");
    scratch_write(&folder, "tokenizer.model", "\n", 1);
    check_fails(rp_tokenizer_open(folder.text, &tokenizer, &check_error), RP_UNSUPPORTED,
                "tokenizer.model is not supported");
    scratch_write(&folder, "tokenizer.json", "{}", 2);
    check_fails(rp_tokenizer_open(folder.text, &tokenizer, &check_error), RP_INVALID,
                "tokenizer.json: 'model'");
    scratch_remove(&folder);
}

TEST(a_text_that_fails_adds_no_tokens) {
    rp_tokenizer *tokenizer = create(SPLIT("b|(?:a|aa)+[bc]"), "");
    rp_tokens tokens = {0};
    check_fails(rp_tokenizer_encode(tokenizer, "a\xC3", 2, NULL, false, &tokens, &check_error),
                RP_INVALID, "invalid UTF-8 at byte 1");
    char text[80] = "b"; /* the pattern takes exponential time on what follows */
    memset(text + 1, 'a', sizeof text - 1);
    check_fails(
        rp_tokenizer_encode(tokenizer, text, sizeof text, NULL, false, &tokens, &check_error),
        RP_INVALID, "cannot split this text");
    assert_int_equal(tokens.count, 0);
    rp_tokens_free(&tokens);
    rp_tokenizer_free(&tokenizer);
}

/* In quadratic time, none of these would end. */
TEST(a_megabyte_of_one_thing) {
    enum { SIZE = 1 << 20 };
    static const struct {
        const char *top, *unit;
        size_t count;
        int32_t first, last;
    } cases[] = {
        {LLAMA3, " ", SIZE / 2, SPACES, SPACES},
        {LLAMA3, "a", SIZE / 2, AA, AA},
        {LLAMA3, "\u0301\u0323", SIZE, CC, ACUTE},
        {METASPACE, "a", SIZE / 2 + 1, K, AA},
        {METASPACE, " ", SIZE, K, K},
        {"", "<", SIZE, LESS, LESS},
        {"`added_tokens`:[{`content`:` `,`rstrip`:true}]", " ", SIZE, START, START},
        {"`added_tokens`:[{`content`:` `,`lstrip`:true}]", " ", SIZE, START, START},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_tokenizer *tokenizer = create(cases[i].top, "");
        rp_buffer text = {0};
        while (text.size < SIZE) rp_buffer_text(&text, cases[i].unit);
        rp_tokens tokens = {0};
        check_ok(
            rp_tokenizer_encode(tokenizer, text.data, SIZE, NULL, false, &tokens, &check_error));
        assert_int_equal(tokens.count, cases[i].count);
        assert_int_equal(tokens.ids[0], cases[i].first);
        assert_int_equal(tokens.ids[tokens.count - 1], cases[i].last);
        rp_tokens_free(&tokens);
        rp_buffer_free(&text);
        rp_tokenizer_free(&tokenizer);
    }
}

static rp_status create_and_encode(const rp_buffer *json, const rp_buffer *text,
                                   rp_tokens *tokens) {
    static const uint8_t plain[256];
    rp_tokenizer *tokenizer;
    RP_TRY(rp_tokenizer_parse(json->data, json->size, &tokenizer, &check_error));
    const rp_status status =
        rp_tokenizer_encode(tokenizer, text->data, text->size, plain, true, tokens, &check_error);
    rp_tokenizer_free(&tokenizer);
    return status;
}

static void fail_each_allocation(const char *top, const char *model) {
    rp_buffer json = define(top, model);
    rp_buffer text = {0};
    rp_buffer_printf(&text, "ab<s>a\u0301\u0323\u212AK \U0001FAE8%100s<tool>", "");
    rp_tokens wanted = {0};
    check_ok(create_and_encode(&json, &text, &wanted));
    /* A success does not end the loop: the loader and PCRE2 have slower ways to fall back on. */
    enum { MORE_THAN_NEEDED = 200 };
    rp_status status = RP_OK;
    for (int successes = 0; successes < MORE_THAN_NEEDED; successes++) {
        rp_tokens tokens = {0};
        rp_alloc_fail_after(successes);
        status = create_and_encode(&json, &text, &tokens);
        rp_alloc_fail_after(-1);
        if (status == RP_OK) {
            assert_int_equal(tokens.count, wanted.count);
            assert_memory_equal(tokens.ids, wanted.ids, wanted.count * sizeof *wanted.ids);
        } else {
            assert_int_equal(status, RP_NO_MEMORY);
        }
        rp_tokens_free(&tokens);
    }
    assert_int_equal(status, RP_OK);
    rp_tokens_free(&wanted);
    rp_buffer_free(&text);
    rp_buffer_free(&json);
}

TEST(any_allocation_may_fail) {
    const char *const bytes = TEMPLATE("14") ",`pre_tokenizer`:{`type`:`ByteLevel`}";
    fail_each_allocation(bytes, "`unk_token`:`b`");
    fail_each_allocation(bytes, "`merges`:[`a b`,[`a`,`a`]]");
    fail_each_allocation(METASPACE, "`unk_token`:`b`");
    fail_each_allocation(PREPEND, "");
}

TEST(any_allocation_may_fail_for_a_gguf_file) {
    static const char *const paths[] = {RP_TEST_DATA "/fuzz/tokenizer/gguf_llama",
                                        RP_TEST_DATA "/fuzz/tokenizer/gguf_gpt2"};
    static const int32_t ab[] = {10, 3};
    for (size_t i = 0; i < RP_COUNT(paths); i++) {
        rp_gguf file;
        check_ok(rp_gguf_open(paths[i], &file, &check_error));
        rp_status status = RP_NO_MEMORY;
        for (int successes = 0; successes < 100; successes++) {
            rp_tokenizer *tokenizer;
            rp_alloc_fail_after(successes);
            status = rp_tokenizer_from_gguf(&file, &tokenizer, &check_error);
            rp_alloc_fail_after(-1);
            assert_int_equal(status, tokenizer ? RP_OK : RP_NO_MEMORY);
            if (tokenizer) assert_int_equal(rp_tokenizer_find(tokenizer, "ab", 2), ab[i]);
            rp_tokenizer_free(&tokenizer);
        }
        assert_int_equal(status, RP_OK);
        rp_gguf_close(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_plain_byte_prevents_a_control_token),
        cmocka_unit_test(the_model_never_makes_a_control_token),
        cmocka_unit_test(marks_follow_a_text_through_normalization),
        cmocka_unit_test(a_change_of_marks_brings_no_prefix),
        cmocka_unit_test(a_token_may_hold_a_nul),
        cmocka_unit_test(bos_is_added_once),
        cmocka_unit_test(tokens_are_found_by_id_and_by_bytes),
        cmocka_unit_test(an_empty_token_keeps_its_id),
        cmocka_unit_test(what_is_wrong_or_unsupported_is_named),
        cmocka_unit_test(any_spelling_of_the_lists_gives_the_same_tokens),
        cmocka_unit_test(errors_name_the_file),
        cmocka_unit_test(a_text_that_fails_adds_no_tokens),
        cmocka_unit_test(a_megabyte_of_one_thing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_may_fail_for_a_gguf_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

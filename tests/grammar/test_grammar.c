#include "support/check.h"

#include <string.h>

#include "base/alloc.h"
#include "grammar/network.h"
#include "grammar/parameters.h"
#include "grammar/rig.h"

static const char SCHEMA[] =
    "{\"properties\":{\"name\":{\"pattern\":\"^a+(b|é)$\",\"minLength\":3},\"kind\":{\"enum\":"
    "[1,\"a\"]},\"n\":{\"items\":{\"minimum\":0.5}}},\"required\":[\"name\"],"
    "\"patternProperties\":{\"^x\":{\"const\":{\"a\":1,\"b\":2},\"not\":false}},"
    "\"additionalProperties\":{\"$ref\":\"#\"}}";

/* Text, with calls after "<call>" or after the control token. */
static rp_status build_calls(const rp_json *schema, rp_grammar **out) {
    rp_grammar *inner;
    rp_grammar_builder *b;
    *out = NULL;
    RP_TRY(rig_compile(schema, RP_SCHEMA_CANONICAL, &inner, &check_error));
    rp_status status = rp_grammar_builder_create(&b, &check_error);
    if (status == RP_OK) {
        const rp_grammar_part start =
            RP_CHOICE(b, rp_grammar_text_through(b, "<call>"), rp_grammar_token(b, RIG_CONTROL));
        const rp_grammar_part call =
            RP_SEQUENCE(b, start, rp_grammar_embed(b, inner), rp_grammar_literal(b, ";"));
        const rp_grammar_part reply =
            RP_SEQUENCE(b, rp_grammar_repeat(b, call, 0, 2), rp_grammar_text_without(b, "<call>"));
        status = rp_grammar_finish(b, reply, out, &check_error);
    }
    rp_grammar_builder_free(&b);
    rp_grammar_free(&inner);
    return status;
}

static rp_json *parse(const char *text) {
    rp_json *json;
    check_ok(rp_json_parse(text, strlen(text), RP_JSON_FILE, &json, &check_error));
    return json;
}

static bool accepts(const rp_grammar *grammar, const char *text) {
    return rig_accepts(grammar, text, strlen(text));
}

TEST(free_text_is_constrained_only_after_its_marker) {
    rp_json *schema = parse(SCHEMA);
    rp_grammar *grammar;
    check_ok(build_calls(schema, &grammar));
    assert_true(accepts(grammar, "") && accepts(grammar, "<call"));
    assert_true(accepts(grammar, "<<call>{\"name\": \"aab\", \"n\": [1, 2]};x"));
    assert_false(accepts(grammar, "<call>") || accepts(grammar, "<call>{\"name\":\"aab\"};"));
#define CALL "<call>{\"name\": \"aab\"};"
    assert_true(accepts(grammar, CALL CALL) && !accepts(grammar, CALL CALL CALL));
    for (uint64_t seed = 0; seed < 20; seed++) {
        rp_buffer text = {0};
        check_ok(rig_wander(grammar, seed, 100, &text, &check_error));
        rp_buffer_free(&text);
    }
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
}

TEST(a_draft_is_cut_where_it_is_forbidden_and_goes_on_with_forced_text) {
    rp_json *schema = parse(SCHEMA);
    rp_grammar *grammar;
    rp_matcher *matcher;
    check_ok(build_calls(schema, &grammar));
    check_ok(rp_matcher_create(grammar, rig_index(), false, &matcher, &check_error));
    assert_true(rp_matcher_is_free(matcher));
    check_ok(rp_matcher_accept(matcher, RIG_CONTROL, &check_error));
    assert_false(rp_matcher_is_free(matcher));
    check_fails(rp_matcher_accept(matcher, RIG_END, &check_error), RP_INVALID, "does not allow");
    rp_draft draft = {.count = 3, .tokens = {0, rig_token("{\""), '\n', 'y'}, .chances = {1}};
    rp_matcher_shape_draft(matcher, 10, &draft);
    assert_int_equal(draft.count, 3);
    assert_int_equal(draft.tokens[2], rig_token("name"));
    assert_int_equal(draft.tokens[3], rig_token("\": \""));
    rp_matcher_free(&matcher);
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
}

/* The longest plain token, of 24 letters, is the first to feel the bound. */
TEST(masks_stay_right_while_a_pattern_counts_up_to_its_bound) {
    static const char *const schemas[] = {"{\"pattern\":\"^(a|é){1,50}x+$\"}",
                                          "{\"pattern\":\"^([ab]+ ){14,40}c$\"}"};
    for (size_t i = 0; i < RP_COUNT(schemas); i++) {
        rp_json *schema = parse(schemas[i]);
        rp_grammar *grammar;
        check_ok(rig_compile(schema, 0, &grammar, &check_error));
        for (uint64_t seed = 0; seed < 100; seed++) {
            rp_buffer text = {0};
            check_ok(rig_wander(grammar, seed, 60, &text, &check_error));
            rp_buffer_free(&text);
        }
        rp_grammar_free(&grammar);
        rp_json_free(&schema);
    }
}

TEST(any_allocation_may_fail) {
    rp_json *schema = parse(SCHEMA);
    const rp_token_index *known = rig_index();
    int64_t n_failures = 0;
    for (int64_t n = 0; n < n_failures + 100; n++) {
        rp_grammar *grammar = NULL;
        rp_token_index *index;
        rp_buffer text = {0};
        rp_alloc_fail_after(n);
        rp_status status =
            rp_token_index_create(known->tokenizer, known->size, NULL, 0, &index, &check_error);
        if (status == RP_OK) status = rig_compile(schema, 0, &grammar, &check_error);
        if (status == RP_OK) status = rig_wander(grammar, 1, 12, &text, &check_error);
        rp_grammar_free(&grammar);
        if (status == RP_OK) status = build_calls(schema, &grammar);
        rp_alloc_fail_after(-1);
        if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
        n_failures += status != RP_OK;
        rp_grammar_free(&grammar);
        rp_token_index_free(&index);
        rp_buffer_free(&text);
    }
    assert_true(n_failures > 100);
    rp_json_free(&schema);
}

TEST(any_allocation_of_a_lazy_automaton_may_fail) {
    rp_json *schema = parse("{\"pattern\":\"^[ab]*a[ab]{24}$\"}");
    rp_grammar *grammar;
    check_ok(rig_compile(schema, RP_SCHEMA_STRICT, &grammar, &check_error));
    rig_index();
    int64_t n_failures = 0;
    for (int64_t n = 0; n < n_failures + 100; n++) {
        rp_buffer text = {0};
        rp_alloc_fail_after(n);
        const rp_status status = rig_wander(grammar, 1, 6, &text, &check_error);
        rp_alloc_fail_after(-1);
        rp_buffer_free(&text);
        if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
        n_failures += status != RP_OK;
    }
    assert_true(n_failures > 50);
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
}

static rp_status build_tools(const rp_json *schemas, rp_grammar **out) {
    rp_grammar_builder *b;
    *out = NULL;
    RP_TRY(rp_grammar_builder_create(&b, &check_error));
    rp_grammar_part parts[2] = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; i < 2 && status == RP_OK; i++) {
        const rp_json *schema = rp_json_at(schemas, i);
        status = rp_grammar_arguments(b, "f", schema, 0, &parts[i], &check_error);
    }
    if (status == RP_OK) {
        status = rp_grammar_finish(b, rp_grammar_sequence(b, parts, 2), out, &check_error);
    }
    rp_grammar_builder_free(&b);
    return status;
}

/* The first tool fails after it has made a number's rule and notes, which must all be undone. */
TEST(a_tool_that_cannot_be_used_leaves_no_trace_and_no_lack_of_memory_loosens_one) {
    rp_json *schemas = parse(
        "[{\"properties\":{\"a\":{\"minimum\":3,\"multipleOf\":2},\"b\":{\"type\":1},\"c\":false},"
        "\"required\":[\"c\"]},"
        "{\"properties\":{\"a\":{\"minimum\":3},\"b\":{\"pattern\":\"^a$\",\"maxLength\":2}}}]");
    int64_t n_failures = 0;
    for (int64_t n = 0; n < n_failures + 10; n++) {
        rp_grammar *grammar;
        rp_alloc_fail_after(n);
        const rp_status status = build_tools(schemas, &grammar);
        rp_alloc_fail_after(-1);
        if (status != RP_OK) {
            check_fails(status, RP_NO_MEMORY, "out of memory");
            n_failures++;
            continue;
        }
        size_t count;
        const rp_unenforced *notes = rp_grammar_unenforced(grammar, &count);
        assert_true(count == 1 && !notes[0].keyword && strstr(notes[0].reason, "no object meets"));
        assert_true(accepts(grammar, "{\"z\": 1}{\"b\": \"a\", \"a\": 4}"));
        assert_false(accepts(grammar, "{}{\"a\": 2}") || accepts(grammar, "{}{\"b\": \"b\"}"));
        rp_grammar_free(&grammar);
    }
    rp_json_free(&schemas);
}

TEST(a_lack_of_memory_does_not_turn_a_parameter_into_a_string) {
    rp_json *schema = parse("{\"additionalProperties\":{\"anyOf\":[{\"maxLength\":9},"
                            "{\"items\":{\"pattern\":\"a|[A-Z].{20,100}\"}}]}}");
    const rp_parameter parameter = {{"k", 1}, {"[\"a\",\"a\"]", 9}, true, RP_BRANCH_UNKNOWN};
    rp_grammar *grammar;
    check_ok(rig_compile(schema, RP_SCHEMA_XML, &grammar, &check_error));
    rp_status status = RP_NO_MEMORY;
    rp_value_reading reading = RP_READ_UNDECIDED;
    for (int64_t n = 0; status != RP_OK; n++) {
        rp_alloc_fail_after(n);
        status =
            rp_grammar_read_parameter(grammar, grammar->start, &parameter, &reading, &check_error);
        rp_alloc_fail_after(-1);
        if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
    }
    assert_int_equal(reading, RP_READ_AS_JSON);
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free_text_is_constrained_only_after_its_marker),
        cmocka_unit_test(a_draft_is_cut_where_it_is_forbidden_and_goes_on_with_forced_text),
        cmocka_unit_test(masks_stay_right_while_a_pattern_counts_up_to_its_bound),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_lack_of_memory_does_not_turn_a_parameter_into_a_string),
        cmocka_unit_test(any_allocation_of_a_lazy_automaton_may_fail),
        cmocka_unit_test(
            a_tool_that_cannot_be_used_leaves_no_trace_and_no_lack_of_memory_loosens_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* In these texts a backtick stands for a double quote. */
#include "base/alloc.h"
#include "chat/reply_rig.h"
#include "support/check.h"

#define OPEN(name) "<tool_call>\n{`name`: `" name "`, `arguments`: "
#define TAGGED(name, arguments) OPEN(name) arguments "}\n</tool_call>"
#define BARE(name) "{`name`: `" name "`, `parameters`: {`a`: 1}}"
#define FUNCTION(name) "<tool_call>\n<function=" name ">\n"
#define XML(name, parameters) FUNCTION(name) parameters "</function>\n" CALLS_END
#define PARAMETER(name, value) "<parameter=" name ">\n" value "\n</parameter>\n"

static rp_buffer quoted(const char *text) {
    rp_buffer out = {0};
    for (; *text; text++) rp_buffer_byte(&out, (char)(*text == '`' ? '"' : *text));
    return out;
}

/* In two pieces at every place; and then byte by byte, with more and more held back. */
static void check_form(rp_reply_form form, const char *reply, const char *parts) {
    rp_buffer text = quoted(reply), wanted = quoted(parts);
    for (size_t i = 0; i <= text.size + 20; i++) {
        rp_buffer got = {0};
        const bool halves = i <= text.size;
        assert_int_equal(rig_parse(&form, text.data, text.size, halves ? i : 0,
                                   halves ? SIZE_MAX : 1, halves ? 0 : i - text.size - 1, &got),
                         RP_OK);
        assert_string_equal(rp_buffer_string(&got), rp_buffer_string(&wanted));
        rp_buffer_free(&got);
    }
    rp_buffer_free(&text);
    rp_buffer_free(&wanted);
}

static void check(rp_call_syntax syntax, const char *reply, const char *parts) {
    check_form(rig_form(syntax), reply, parts);
}

#define check_text(syntax, reply) check(syntax, reply, "text(" reply ")")

TEST(tagged_calls) {
    check(RP_CALLS_TAGGED, TAGGED("get", "{}"), "get({})");
    check(RP_CALLS_TAGGED, "\n\n" TAGGED("get_all", "{`é`: [{}]}") "\n" TAGGED("get", "{}") "\n",
          "get_all({`é`: [{}]}) get({})");
    check(RP_CALLS_TAGGED, "<tool_call>{`name`:`get`,`arguments`:{ }}</tool_call>", "get({ })");
    check(RP_CALLS_TAGGED, TAGGED("get", "{`a`: `}\\`</tool_call>\\\\`}"),
          "get({`a`: `}\\`</tool_call>\\\\`})");
    check(RP_CALLS_TAGGED, OPEN("get") "{}}\n" TAGGED("get", "{}"), "get({}) get({})");
}

TEST(text_keeps_all_but_the_templates_own_spacing) {
    check(RP_CALLS_TAGGED, "Look.\n" TAGGED("get", "{}"), "text(Look.) get({})");
    check(RP_CALLS_TAGGED, " Look. \n\n" TAGGED("get", "{}"), "text( Look. \n) get({})");
    check(RP_CALLS_TAGGED, "a<" TAGGED("get", "{}") " b\n", "text(a<) get({}) text( b\n)");
    check(RP_CALLS_ARRAY, "a\n" CALLS "[{`name`: `get`, `arguments`: {}}]", "text(a\n) get({})");
    check_text(RP_CALLS_TAGGED, " \n");
    check(RP_CALLS_TAGGED, "", "");
}

TEST(what_only_looks_like_a_call_is_text) {
    check_text(RP_CALLS_TAGGED, "So:\n" TAGGED("got", "{}"));
    check_text(RP_CALLS_TAGGED, TAGGED("ge", "{}") TAGGED("get_", "{}"));
    check_text(RP_CALLS_TAGGED, TAGGED("get", "[1]"));
    check_text(RP_CALLS_TAGGED, "Use <tool_call> tags.");
    check_text(RP_CALLS_TAGGED, "a\n<tool_c");
    check_text(RP_CALLS_TAGGED, OPEN("get"));
    check_text(RP_CALLS_BARE, "{`name`: `Sancho`, `parameters`: {}}");
    check_text(RP_CALLS_BARE, "Such as " BARE("get"));
    check(RP_CALLS_TAGGED, "<tool_call>" TAGGED("get", "{}"), "text(<tool_call>) get({})");
    check(RP_CALLS_ARRAY, CALLS "[1]", "text([1])");
}

TEST(a_call_that_is_cut_or_broken_keeps_its_text) {
    check(RP_CALLS_TAGGED, OPEN("get") "{`a`: `b", "get?({`a`: `b)");
    check(RP_CALLS_TAGGED, TAGGED("get", "{a: 1}"), "get?({a: 1})");
    check(RP_CALLS_TAGGED, TAGGED("get", "{`a`: [[1") "b", "get?({`a`: [[1}\n) text(b)");
    check(RP_CALLS_TAGGED, OPEN("get") "{}}\n</tool_", "get({})");
    check(RP_CALLS_NAMED, CALLS "get" ARGS "{`a" CALLS "get" ARGS "{}", "get?({`a) get({})");
}

TEST(llamas_calls) {
    check(RP_CALLS_BARE, BARE("get"), "get({`a`: 1})");
    check(RP_CALLS_BARE, CALLS BARE("get") "; " BARE("get"), "get({`a`: 1}) get({`a`: 1})");
    check(RP_CALLS_BARE, "So " CALLS BARE("get"), "text(So ) get({`a`: 1})");
    check(RP_CALLS_BARE, "\n{`type`: `function`, `name`: `get`, `parameters`: {}}", "get({})");
}

TEST(mistrals_calls) {
    check(RP_CALLS_ARRAY,
          CALLS " [{`name`: `get`, `arguments`: {}, `id`: `abcdefghi`}, {`name`: `get_all`, "
                "`arguments`: {`id`: 1}}]",
          "get({}) get_all({`id`: 1})");
    check(RP_CALLS_NAMED, "a" CALLS "get" ID "abcdefghi" ARGS "{}" CALLS "get_all" ARGS "{`b`: 2}",
          "text(a) get({}) get_all({`b`: 2})");
}

TEST(xml_calls) {
    check(RP_CALLS_XML, "So.\n\n" XML("get", "") "\n" XML("get_all", PARAMETER("j", "None")) "\n",
          "text(So.) get({}) get_all({`j`: null})");
    check(RP_CALLS_XML,
          XML("get", PARAMETER("s", "\n1\\`é</parameter>\n</p\n") PARAMETER("é", "a")),
          "get({`s`: `\\n1\\\\\\`é</parameter>\\n</p\\n`, `é`: `a`})");
    check(RP_CALLS_XML, XML("get", PARAMETER("a", "1234567890") PARAMETER("b", "123456789é")),
          "get({`a`: 1234567890, `b`: `123456789é`})");
    check(RP_CALLS_XML, XML("get", PARAMETER("j", "[`None`, {`a`: true}]") PARAMETER("s", "")),
          "get({`j`: [`None`, {`a`: true}], `s`: ``})");
    check(RP_CALLS_XML, "a\n\n<function=get>\n</function>", "text(a) get({})");
    check(RP_CALLS_XML, XML("get", PARAMETER("a", "1") PARAMETER("u", "2") PARAMETER("s", "3")),
          "get({`a`: 1, `u`: `2`, `s`: `3`})");
    check(RP_CALLS_XML, FUNCTION("get") PARAMETER("u", "2") "<parameter=a>\n3",
          "get?({`u`: 2, `a`: `3)");
    check_text(RP_CALLS_XML, FUNCTION("got") "<functional>");
}

TEST(python_calls) {
    check(RP_CALLS_PYTHON, "So." CALLS "[get(), get_all(a=True, b=-1e5, c=None)]" CALLS_END,
          "text(So.) get({}) get_all({`a`: true, `b`: -1e5, `c`: null})");
    check(RP_CALLS_PYTHON, CALLS "[get(a='`),\\'\n\\é', b=[{'c': False}, `'\\``])]" CALLS_END "d",
          "get({`a`: `\\`),'\\n\\\\é`, `b`: [{`c`: false}, `'\\``]}) text(d)");
    check_text(RP_CALLS_PYTHON, "[get()]");
}

TEST(xml_and_python_calls_that_are_cut_or_broken) {
    check(RP_CALLS_XML, FUNCTION("get") "<parameter=a>\n12\n</par", "get?({`a`: `12)");
    check(RP_CALLS_XML, FUNCTION("get") "<parameter=s>\n1" CALLS_END "a", "get?({`s`: `1) text(a)");
    check(RP_CALLS_XML, FUNCTION("get") "é", "get?({) text(é)");
    check(RP_CALLS_PYTHON, CALLS "[get(a='b", "get?({`a`: `b)");
    check(RP_CALLS_PYTHON, CALLS "[get(1)]" CALLS_END, "get?({)");
}

TEST(a_list_may_have_a_closing_marker) {
    check(CLOSED_ARRAY, "<TOOLCALL>[" BARE("get") ", " BARE("get") "]</TOOLCALL>\n",
          "get({`a`: 1}) get({`a`: 1})");
}

TEST(granite_may_spell_its_marker) {
    check(RP_CALLS_ARRAY, "a<tool_call>[{`name`: `get`, `arguments`: {}}]", "text(a) get({})");
    check_text(RP_CALLS_ARRAY, "<tool_call>{`name`: `get`, `arguments`: {}}");
    check_text(RP_CALLS_ARRAY, "<tool_c");
}

TEST(an_empty_list_of_calls_is_no_text) {
    check(RP_CALLS_ARRAY, CALLS "[]\n\nNo.", "text(No.)");
    check(RP_CALLS_ARRAY, "Hm.<tool_call>[]\nNo.", "text(Hm.\nNo.)");
    check(RP_CALLS_ARRAY, CALLS "[]", "");
    check_text(RP_CALLS_ARRAY, "[]");
}

TEST(a_control_token_cannot_be_spelled) {
    rp_reply_form form = rig_form(RP_CALLS_NAMED);
    check_text(RP_CALLS_NAMED, "[THINK][TOOL_CALLS]get[ARGS]{}");
    form.show_control = true;
    check_form(form, "[TOOL_CALLS]" CALLS "get" ARGS "{}", "text([TOOL_CALLS]) get({})");
    check_form(form, CALLS "got" ARGS "{}", "text([TOOL_CALLS]got[ARGS]{})");
}

TEST(the_form_limits_calls) {
    rp_reply_form form = rig_form(RP_CALLS_TAGGED);
    form.one_call = true;
    check_form(form, TAGGED("get", "{}") TAGGED("get", "{}"),
               "get({}) text(" TAGGED("get", "{}") ")");
    form.n_names = 0;
    check_form(form, TAGGED("get", "{}"), "text(" TAGGED("get", "{}") ")");
}

TEST(reasoning) {
    check(RP_CALLS_TAGGED, "<think>\na\n\n</b>\n</think>\n\nc", "think(a\n\n</b>) text(c)");
    check(RP_CALLS_TAGGED, "\n<think>\n\n</think>\n\nc", "text(c)");
    check(RP_CALLS_TAGGED, "<think>" TAGGED("get", "{}") "</think>\n\n" TAGGED("get", "{}"),
          "think(" TAGGED("get", "{}") ") get({})");
    check(RP_CALLS_TAGGED, "<think>\na\n</thi", "think(a\n</thi)");
    check(RP_CALLS_NAMED, "\1a\2b", "think(a) text(b)");
    check(RP_CALLS_TAGGED, "<think>a</think>\n</think>\nb</think>", "think(a) text(b</think>)");
    check_text(RP_CALLS_TAGGED, "a <think>b</think>");
    check_text(RP_CALLS_TAGGED, " <thin");
    check_text(RP_CALLS_BARE, "<think>a</think>");
    rp_reply_form form = rig_form(RP_CALLS_TAGGED);
    form.thinking = RP_THINKING_OPEN;
    check_form(form, "a\n</think>\n\nb", "think(a) text(b)");
    check_form(form, "<think>\na</think>b", "think(a) text(b)");
}

TEST(reasoning_keeps_the_line_breaks_that_no_template_will_write_again) {
    rp_chat_format format = *rig_format(RP_CALLS_TAGGED);
    format.omits_reasoning = true;
    rp_reply_form form = rig_form(RP_CALLS_TAGGED);
    form.format = &format;
    check_form(form, "<think>\na\n</think>\n\n" TAGGED("get", "{}"), "think(\na\n) get({})");
    form.n_names = 0;
    check_form(form, "<think>\na\n</think>\n\nb", "think(a) text(b)");
}

TEST(the_tags_around_an_answer_are_no_text) {
    check(RP_CALLS_TAGGED, "<think>a</think><response>b</response>" END, "think(a) text(b)");
    check(RP_CALLS_TAGGED, "<think>a</think>\n<response>b </response>\n", "think(a) text(b )");
    check(RP_CALLS_TAGGED, "<think>a</think><response><response>b</response> c</response>",
          "think(a) text(<response>b</response> c)");
    check(RP_CALLS_TAGGED, "<think>a</think><response>" TAGGED("get", "{}") "</response>",
          "think(a) get({})");
    check(RP_CALLS_TAGGED, "<think>a</think><response>b</resp", "think(a) text(b</resp)");
    check(RP_CALLS_TAGGED, "<think>a</think><resp", "think(a) text(<resp)");
    check(RP_CALLS_TAGGED, "<think>a</think>b</response>", "think(a) text(b</response>)");
    check_text(RP_CALLS_TAGGED, "<response>b</response>");
}

TEST(a_turn_that_ends_inside_the_reasoning_has_an_answer) {
    check(RP_CALLS_TAGGED, "<think>\nIt is 4.\n" END, "think(It is 4.\n) text(It is 4.\n)");
    check(RP_CALLS_NAMED, "\1a" END, "think(a) text(a)");
    check(RP_CALLS_TAGGED, "<think>" END, "");
    check(RP_CALLS_TAGGED, "<think>a</think>" END, "think(a)");
    check(RP_CALLS_TAGGED, "<think>It is", "think(It is)");
    rp_reply_form form = rig_form(RP_CALLS_TAGGED);
    form.thinking = RP_THINKING_OPEN;
    check_form(form, "a <tool_call> b" END, "think(a <tool_call> b) text(a <tool_call> b)");
    form.stops = (rp_stop[]){{"bcde", 4}, {"d", 1}, {"cd", 2}};
    form.n_stops = 3;
    check_form(form, "abcde" END, "think(abcde) text(ab)");
    check_form(form, "d" END, "think(d)");
}

TEST(a_call_in_reasoning_counts_only_if_the_turn_ends_there) {
    check(RP_CALLS_TAGGED, "<think>\nSo.\n" TAGGED("get", "{}") "\n" TAGGED("get_all", "{}") END,
          "think(So.) get({}) get_all({})");
    check(RP_CALLS_NAMED, "\1a" CALLS "get" ARGS "{}" END, "think(a) get({})");
    check(RP_CALLS_TAGGED, "<think>" TAGGED("get", "{}") "\nNo.</think>b" END,
          "think(" TAGGED("get", "{}") "\nNo.) text(b)");
    check(RP_CALLS_TAGGED, "<think>a\n" TAGGED("get", "{}"), "think(a\n" TAGGED("get", "{}") ")");
    rp_reply_form form = rig_form(RP_CALLS_TAGGED);
    form.thinking = RP_THINKING_OPEN;
    check_form(form, TAGGED("get", "{`a`: `</thi`}") END, "get({`a`: `</thi`})");
}

TEST(arguments_come_as_they_are_written_under_the_models_id) {
    const rp_reply_form form = rig_form(RP_CALLS_NAMED);
    rp_parts parts = {0};
    rp_reply_parser *parser;
    check_ok(rp_reply_parser_create(&form, &parts, &parser, &check_error));
    static const char *const pieces[] = {CALLS, "get", ID, "abcdefghi", ARGS, "{\"a"};
    for (size_t i = 0; i < RP_COUNT(pieces); i++) {
        assert_int_equal(parts.count, 0);
        const char *piece = pieces[i];
        check_ok(rp_reply_parser_push(parser, i % 2 ? -1 : piece[0], piece,
                                      i % 2 ? strlen(piece) : 0, 0, &check_error));
    }
    assert_true(parts.count == 1 && !parts.items[0].closed);
    assert_string_equal(parts.items[0].text.data, "{\"a");
    assert_string_equal(parts.items[0].id + 20, "abcdefghi");
    rp_reply_parser_free(&parser);
    rp_parts_free(&parts);
}

static void check_allocations(rp_call_syntax syntax, const char *text, const char *parts) {
    const rp_reply_form form = rig_form(syntax);
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status != RP_OK; successes++) {
        rp_buffer got = {0};
        rp_alloc_fail_after(successes);
        status = rig_parse(&form, text, strlen(text), 0, 1, 0, &got);
        rp_alloc_fail_after(-1);
        if (status == RP_OK) assert_string_equal(got.data, parts);
        rp_buffer_free(&got);
    }
}

TEST(any_allocation_may_fail) {
    check_allocations(RP_CALLS_NAMED, "\1a\n\2b " CALLS "get" ARGS "{\"c\": 1}",
                      "think(a) text(b ) get({\"c\": 1})");
    check_allocations(RP_CALLS_XML, XML("get", PARAMETER("c", "1")), "get({\"c\": 1})");
    check_allocations(RP_CALLS_XML, XML("get", PARAMETER("u", "1")), "get({\"u\": 1})");
    check_allocations(RP_CALLS_PYTHON, CALLS "[get(c=None)]", "get({\"c\": null})");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tagged_calls),
        cmocka_unit_test(text_keeps_all_but_the_templates_own_spacing),
        cmocka_unit_test(what_only_looks_like_a_call_is_text),
        cmocka_unit_test(a_call_that_is_cut_or_broken_keeps_its_text),
        cmocka_unit_test(llamas_calls),
        cmocka_unit_test(mistrals_calls),
        cmocka_unit_test(xml_calls),
        cmocka_unit_test(python_calls),
        cmocka_unit_test(xml_and_python_calls_that_are_cut_or_broken),
        cmocka_unit_test(a_list_may_have_a_closing_marker),
        cmocka_unit_test(granite_may_spell_its_marker),
        cmocka_unit_test(an_empty_list_of_calls_is_no_text),
        cmocka_unit_test(a_control_token_cannot_be_spelled),
        cmocka_unit_test(the_form_limits_calls),
        cmocka_unit_test(reasoning),
        cmocka_unit_test(reasoning_keeps_the_line_breaks_that_no_template_will_write_again),
        cmocka_unit_test(the_tags_around_an_answer_are_no_text),
        cmocka_unit_test(a_turn_that_ends_inside_the_reasoning_has_an_answer),
        cmocka_unit_test(a_call_in_reasoning_counts_only_if_the_turn_ends_there),
        cmocka_unit_test(arguments_come_as_they_are_written_under_the_models_id),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

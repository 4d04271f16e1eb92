#include "server/bare_call.h"

#include "chat/reply_parser.h"

typedef rp_grammar_part part;
typedef bool byte_class(char byte);

/* In these patterns a space stands for any white space, or none, and a star for a name. */
static const char OPENING[] = " { \"";
static const char TYPE[] = "type\" : \"function\" , \"";
static const char NAME[] = "name\" : \"";
static const char AFTER_NAME[] = "\" , \"";
static const char PARAMETERS[] = "parameters\" :", ARGUMENTS[] = "arguments\" :";

static byte_class *class_of(char symbol) {
    return symbol == ' ' ? rp_is_json_space : symbol == '*' ? rp_is_name_byte : NULL;
}

static part one_byte(rp_grammar_builder *b, char byte) {
    return rp_grammar_literal(b, (const char[]){byte, 0});
}

static part run_of(rp_grammar_builder *b, byte_class *is_member) {
    bool members[256];
    for (int byte = 0; byte < 256; byte++) members[byte] = is_member((char)byte);
    return rp_grammar_repeat(b, rp_grammar_byte(b, members), 0, RP_UNBOUNDED);
}

static part matching(rp_grammar_builder *b, const char *pattern) {
    if (!pattern[0]) return rp_grammar_literal(b, "");
    byte_class *run = class_of(pattern[0]);
    return RP_SEQUENCE(b, run ? run_of(b, run) : one_byte(b, pattern[0]), matching(b, pattern + 1));
}

part rp_bare_call_before_name(rp_grammar_builder *builder) {
    return RP_SEQUENCE(builder, matching(builder, OPENING),
                       rp_grammar_optional(builder, matching(builder, TYPE)),
                       matching(builder, NAME));
}

part rp_bare_call_after_name(rp_grammar_builder *builder) {
    return RP_SEQUENCE(
        builder, matching(builder, AFTER_NAME),
        RP_CHOICE(builder, matching(builder, PARAMETERS), matching(builder, ARGUMENTS)),
        run_of(builder, rp_is_json_space));
}

/* The text ends here, or goes on with a byte that is neither `expected` nor in the class `run`
 * (which may be NULL), and is then free. */
static part departure(rp_grammar_builder *b, const char *expected, byte_class *run) {
    bool others[256];
    for (int byte = 0; byte < 256; byte++) others[byte] = !run || !run((char)byte);
    for (; *expected; expected++) others[(uint8_t)*expected] = false;
    return rp_grammar_optional(
        b, RP_SEQUENCE(b, rp_grammar_byte(b, others), rp_grammar_text_without(b, NULL)));
}

/* Text that departs from the pattern somewhere, or that matches it and goes on as `rest`. */
static part unlike(rp_grammar_builder *b, const char *pattern, part rest) {
    if (!pattern[0]) return rest;
    byte_class *run = class_of(pattern[0]);
    if (run) pattern++;
    const part next =
        RP_CHOICE(b, departure(b, (const char[]){pattern[0], 0}, run),
                  RP_SEQUENCE(b, one_byte(b, pattern[0]), unlike(b, pattern + 1, rest)));
    return run ? RP_SEQUENCE(b, run_of(b, run), next) : next;
}

/* The same for two patterns that differ in their first letter. */
static part unlike_both(rp_grammar_builder *b, const char *first, part after_first,
                        const char *second, part after_second) {
    return RP_CHOICE(b, departure(b, (const char[]){first[0], second[0], 0}, NULL),
                     RP_SEQUENCE(b, one_byte(b, first[0]), unlike(b, first + 1, after_first)),
                     RP_SEQUENCE(b, one_byte(b, second[0]), unlike(b, second + 1, after_second)));
}

/* Built from the end of the head to its start. */
part rp_text_unlike_bare_call(rp_grammar_builder *b) {
    const part no_brace = unlike(b, " {", rp_grammar_choice(b, NULL, 0));
    const part key = unlike_both(b, PARAMETERS, no_brace, ARGUMENTS, no_brace);
    const part name = unlike(b, "*\" , \"", key);
    const part first_key = unlike_both(b, TYPE, unlike(b, NAME, name), NAME, name);
    /* Stop strings count only in free text. Both of the last keys end in s", so text without that
     * is no call, and stays free even while it follows the head. */
    return RP_CHOICE(b, unlike(b, OPENING, first_key), rp_grammar_text_without(b, "s\""));
}

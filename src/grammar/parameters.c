#include "grammar/parameters.h"

#include <string.h>

#include "grammar/lazy.h"
#include "grammar/threads.h"

static bool is_named(const rp_grammar *g, const rp_member *member, rp_slice name) {
    const size_t before = strlen(RP_XML_PARAMETER);
    return (size_t)member->size == before + name.size + 1 &&
           memcmp(g->text.items + member->name + before, name.data, name.size) == 0;
}

static bool leads_anywhere(const rp_grammar *g, rp_grammar_part rule) {
    return g->states.items[rule].need != RP_NEVER;
}

static bool take_byte(rp_threads *t, char byte) {
    if (!rp_threads_take_byte(t, 0, (uint8_t)byte, true) || t->tally.failed) return false;
    rp_threads_commit(t, 1);
    rp_threads_forget_lazy_states(t);
    return true;
}

/* The end of the white space at `at` if that is only layout, or else `at`. */
static size_t skip_layout(rp_slice text, size_t at, bool is_whole) {
    size_t end = at;
    while (end < text.size && rp_is_json_space(text.data[end])) end++;
    if (at == 0 || end == at) return at;
    if (end == text.size) return is_whole ? at : end;
    return strchr("[{,:", text.data[at - 1]) || strchr("]},:", text.data[end]) ? end : at;
}

/* Rules know one spacing. Where a string may stand too, nothing has kept the model to it. */
static bool take_respaced(rp_threads *t, rp_slice text, bool is_whole) {
    rp_quote_state quotes = {0};
    for (size_t at = 0; at < text.size; at++) {
        if (!quotes.in_string) at = skip_layout(text, at, is_whole);
        if (at == text.size) break;
        const char byte = text.data[at];
        const bool separates = !rp_follow_quotes(&quotes, byte) && (byte == ',' || byte == ':');
        if (!take_byte(t, byte) || (separates && !take_byte(t, ' '))) return false;
    }
    return true;
}

static bool take_exactly(rp_threads *t, rp_slice text) {
    size_t at = 0;
    while (at < text.size && take_byte(t, text.data[at])) at++;
    return at == text.size;
}

typedef enum { WHOLE_VALUE, START_OF_VALUE, START_OF_ARGUMENTS } text_kind;

/* Whether the rule takes the text, or if that is not whole, one that starts with it. */
static bool rule_takes(const rp_grammar *g, rp_grammar_part rule, rp_slice text, text_kind kind,
                       rp_effort *effort) {
    if (!leads_anywhere(g, rule)) return false;
    rp_threads *t = rp_alloc(1, sizeof *t);
    const bool started = t && rp_threads_start(t, g, rule);
    const bool is_whole = kind == WHOLE_VALUE;
    const bool taken =
        started &&
        (kind == START_OF_ARGUMENTS ? take_exactly(t, text) : take_respaced(t, text, is_whole)) &&
        (!is_whole || t->levels[0].complete);
    if (!started || t->tally.failed) effort->status = RP_NO_MEMORY;
    if (t) rp_threads_free(t);
    rp_free(t);
    return taken;
}

/* Either spelling of true, false and null counts, whichever the rule has. */
static bool may_be_json(const rp_grammar *g, const rp_member *member, const rp_parameter *parameter,
                        rp_effort *effort) {
    const rp_json_word *word = rp_json_word_find(parameter->text);
    const text_kind kind = word || parameter->is_whole ? WHOLE_VALUE : START_OF_VALUE;
    if (!word) return rule_takes(g, member->typed, parameter->text, kind, effort);
    return rule_takes(g, member->typed, (rp_slice){word->json, strlen(word->json)}, kind, effort) ||
           rule_takes(g, member->typed, (rp_slice){word->python, strlen(word->python)}, kind,
                      effort);
}

typedef struct {
    bool as_string, as_json;
} readings;

static readings read_in_branch(const rp_grammar *g, const rp_object *object,
                               const rp_parameter *parameter, rp_effort *effort) {
    const rp_slice name = parameter->name;
    readings may = {0};
    for (int32_t k = 0; k < object->n_named + object->n_others; k++) {
        const rp_member *member = &g->members.items[object->first + k];
        const bool applies =
            k < object->n_named
                ? is_named(g, member, name)
                : rp_automaton_accepts(&g->strings.items[member->automaton].automaton, name.data,
                                       name.size, effort);
        may.as_string |= applies && leads_anywhere(g, member->string);
        may.as_json = may.as_json || (applies && may_be_json(g, member, parameter, effort));
    }
    return may;
}

/* A branch's number is its object's index plus 1. */
rp_status rp_grammar_read_parameter(const rp_grammar *grammar, rp_grammar_part arguments,
                                    const rp_parameter *parameter, rp_value_reading *out,
                                    rp_error *err) {
    rp_effort effort = {.left = SIZE_MAX};
    bool as_string = false, as_json = false, only_as_string = false; /* in some branch */
    for (int32_t i = 0; (size_t)i < grammar->objects.count; i++) {
        const rp_object *object = &grammar->objects.items[i];
        if (object->arguments != arguments) continue;
        if (parameter->branch > 0 && parameter->branch != i + 1) continue;
        const readings may = read_in_branch(grammar, object, parameter, &effort);
        as_string |= may.as_string;
        as_json |= may.as_json;
        only_as_string |= may.as_string && !may.as_json;
    }
    *out = as_json ? RP_READ_AS_JSON : RP_READ_AS_STRING;
    if (as_json && as_string && !parameter->is_whole) {
        *out = RP_READ_UNDECIDED;
    } else if (as_json && only_as_string && parameter->branch == RP_BRANCH_UNKNOWN) {
        *out = RP_READ_BY_BRANCH;
    }
    return rp_effort_check(&effort, err);
}

rp_status rp_grammar_find_branch(const rp_grammar *grammar, rp_grammar_part arguments,
                                 rp_slice text, int32_t *out, rp_error *err) {
    rp_effort effort = {.left = SIZE_MAX};
    *out = RP_NO_BRANCH;
    for (int32_t i = 0; (size_t)i < grammar->objects.count && *out == RP_NO_BRANCH; i++) {
        const rp_object *object = &grammar->objects.items[i];
        if (object->arguments != arguments) continue;
        if (rule_takes(grammar, object->rule, text, START_OF_ARGUMENTS, &effort)) *out = i + 1;
    }
    return rp_effort_check(&effort, err);
}

/* "enum" and "const": the values that the other keywords leave, as a tree of literals. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_write.h"
#include "grammar/compiler.h"

/* With RP_MAX_NESTING around it, a listed value stays well within RP_JSON_MAX_DEPTH. */
enum { MAX_LISTED_DEPTH = 32 };

/* Each listed value whose members may come in any order is a thread of the matcher. Further ones
 * keep the schema's order. */
enum { MAX_REORDERED = 1024 };

static bool has_const(const rp_terms *terms, int32_t index) {
    return terms->kinds[index] == RP_TERM_KEYWORDS && rp_json_has(terms->schemas[index], "const");
}

int32_t rp_terms_find_enum(const rp_terms *terms) {
    for (int32_t i = 0; i < terms->count; i++) {
        if (has_const(terms, i) || rp_terms_get(terms, i, "enum")) return i;
    }
    return -1;
}

bool rp_terms_listed(const rp_terms *terms, int32_t index, size_t which, const rp_json **out) {
    const rp_json *list = rp_terms_get(terms, index, "enum");
    *out = list ? rp_json_at(list, which) : rp_terms_get(terms, index, "const");
    return which < (list ? rp_json_count(list) : 1);
}

static unsigned type_of(const rp_json *value) {
    static const unsigned types[] = {
        [RP_JSON_NULL] = RP_TYPE_NULL,     [RP_JSON_BOOL] = RP_TYPE_BOOLEAN,
        [RP_JSON_INT] = RP_TYPE_INTEGER,   [RP_JSON_FLOAT] = RP_TYPE_INTEGER,
        [RP_JSON_STRING] = RP_TYPE_STRING, [RP_JSON_ARRAY] = RP_TYPE_ARRAY,
        [RP_JSON_OBJECT] = RP_TYPE_OBJECT};
    const double number = rp_json_double(value);
    if (!isfinite(number)) return 0;
    return number == trunc(number) ? types[rp_json_type_of(value)] : RP_TYPE_FRACTION;
}

static bool equal(rp_effort *effort, const rp_json *a, const rp_json *b) {
    size_t size, other_size;
    const char *text = rp_json_string(a, &size), *other = rp_json_string(b, &other_size);
    int64_t whole[2] = {0};
    if (!rp_effort_spend(effort, 8 + size / 16) || type_of(a) != type_of(b) || size != other_size ||
        rp_json_count(a) != rp_json_count(b) || rp_json_is_true(a) != rp_json_is_true(b) ||
        rp_json_double(a) != rp_json_double(b) ||
        (rp_json_int(a, &whole[0]) && rp_json_int(b, &whole[1]) && whole[0] != whole[1])) {
        return false;
    }
    rp_json_member member = {0};
    for (size_t i = 0; i < rp_json_count(a); i++) {
        const bool same = rp_json_next(a, &member)
                              ? rp_json_has(b, member.key) &&
                                    equal(effort, member.value, rp_json_get(b, member.key))
                              : equal(effort, rp_json_at(a, i), rp_json_at(b, i));
        if (!same) return false;
    }
    return size == 0 || memcmp(text, other, size) == 0;
}

bool rp_terms_admit(rp_effort *effort, const rp_terms *terms, int32_t index, const rp_json *value) {
    const unsigned type = type_of(value);
    if (!rp_effort_spend(effort, 32 * (size_t)terms->count) || !(type & terms->types)) return false;
    for (int32_t i = 0; i < terms->count; i++) {
        if (has_const(terms, i) && !equal(effort, value, rp_terms_get(terms, i, "const"))) {
            return false;
        }
        const rp_json *list = i == index ? NULL : rp_terms_get(terms, i, "enum");
        bool found = !list;
        for (size_t k = 0; k < rp_json_count(list) && !found; k++) {
            found = equal(effort, value, rp_json_at(list, k));
        }
        if (!found) return false;
    }
    return !(type & RP_TYPE_NUMBER) || rp_terms_bound(terms, value);
}

/* With canonical spacing. False if it is too deep, or holds a number that is not finite or a name
 * that cannot be written. */
static bool spell(const rp_compiler *c, rp_form form, const rp_json *value, int depth,
                  rp_buffer *out) {
    rp_writer writer = {.out = out};
    const rp_json_type type = rp_json_type_of(value);
    size_t size;
    const char *text = rp_json_string(value, &size);
    int64_t small;
    uint64_t large;
    if (type == RP_JSON_ARRAY || type == RP_JSON_OBJECT) {
        if (depth == MAX_LISTED_DEPTH) return false;
        form = rp_form_of_container(c, form, type == RP_JSON_OBJECT);
        rp_buffer_byte(out, type == RP_JSON_ARRAY ? '[' : '{');
        rp_json_member member = {0};
        for (size_t i = 0; i < rp_json_count(value); i++) {
            if (i) rp_buffer_text(out, rp_form_comma(form));
            if (rp_json_next(value, &member)) {
                if (rp_form_limits_names(form) &&
                    (strchr(" }", member.key[0]) || strchr(member.key, ':')))
                    return false;
                rp_form_spell_string(c, form, (rp_slice){member.key, strlen(member.key)}, out);
                rp_buffer_text(out, rp_form_colon(form));
            }
            const rp_json *item = member.key ? member.value : rp_json_at(value, i);
            if (!spell(c, rp_form_of_item(form), item, depth + 1, out)) return false;
        }
        rp_buffer_byte(out, type == RP_JSON_ARRAY ? ']' : '}');
    } else if (text) {
        rp_form_spell_string(c, form, (rp_slice){text, size}, out);
    } else if (type == RP_JSON_FLOAT) {
        rp_write_double(&writer, NULL, rp_json_double(value));
    } else if (rp_json_int(value, &small)) {
        rp_write_int(&writer, NULL, small);
    } else if (rp_json_uint(value, &large)) {
        rp_write_uint(&writer, NULL, large);
    } else {
        const char *word = !value ? "null" : rp_json_is_true(value) ? "true" : "false";
        rp_buffer_text(out, rp_form_word(c, form, word));
    }
    return type_of(value) != 0;
}

static int in_order(const void *a, const void *b) {
    return strcmp(((const rp_buffer *)a)->data, ((const rp_buffer *)b)->data);
}

/* The texts are sorted, and agree before `from`. What they share is one literal, so that a long
 * list does not make many threads. */
static int32_t write_tree(rp_grammar_builder *builder, const rp_buffer *texts, size_t count,
                          size_t from) {
    if (!rp_effort_spend(&builder->effort, 4 * count)) return RP_FAIL;
    const char *first = texts[0].data, *last = texts[count - 1].data;
    size_t shared = from;
    while (first[shared] && first[shared] == last[shared]) shared++;
    int32_t rest = RP_FAIL;
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        const char byte = texts[begin].data[shared];
        while (end < count && texts[end].data[shared] == byte) end++;
        rest = rp_state_fork(builder, rest,
                             byte ? write_tree(builder, texts + begin, end - begin, shared)
                                  : RP_RETURN);
    }
    return rp_state_bytes(builder, first + from, shared - from, rest);
}

static bool has_members_to_reorder(const rp_json *value) {
    rp_json_member member = {0};
    for (size_t i = 0; i < rp_json_count(value); i++) {
        const bool is_object = rp_json_next(value, &member);
        if ((is_object && i > 0) ||
            has_members_to_reorder(is_object ? member.value : rp_json_at(value, i))) {
            return true;
        }
    }
    return false;
}

/* The rule for a value that `spell` takes, with the members of its objects in any order. */
static rp_grammar_part write_in_any_order(rp_compiler *c, rp_form form, const rp_json *value) {
    rp_grammar_builder *b = c->builder;
    const size_t count = rp_json_count(value);
    const rp_form inner = rp_form_of_container(c, form, rp_json_type_of(value) == RP_JSON_OBJECT);
    rp_grammar_part rule = RP_FAIL;
    if (count == 0) {
        rp_buffer text = {0};
        spell(c, form, value, 0, &text);
        if (text.failed) b->effort.status = RP_NO_MEMORY;
        rule = rp_state_bytes(b, text.data, text.size, RP_RETURN);
        rp_buffer_free(&text);
    } else if (rp_json_type_of(value) == RP_JSON_ARRAY) {
        rule = rp_grammar_literal(b, "]");
        for (size_t i = count; i-- > 0;) {
            rule = rp_state_call(b, write_in_any_order(c, inner, rp_json_at(value, i)), rule);
            rule = rp_state_text(b, i > 0 ? rp_form_comma(inner) : "[", rule);
        }
    } else {
        rp_member_rule *members = rp_effort_alloc(&b->effort, count, sizeof *members),
                       *at = members;
        if (!members) return RP_FAIL;
        for (rp_json_member member = {0}; rp_json_next(value, &member); at++) {
            *at = (rp_member_rule){.name = member.key,
                                   .value =
                                       write_in_any_order(c, rp_form_of_item(inner), member.value),
                                   .required = true,
                                   .rank = (int32_t)(at - members)};
        }
        const bool canonical = c->canonical;
        const rp_form outer = c->form;
        c->canonical = true;
        c->form = inner;
        rule = rp_compile_members(c, members, count, false, RP_UNBOUNDED);
        c->canonical = canonical;
        c->form = outer;
        rp_free(members);
    }
    return rule;
}

static rp_status check_listed(rp_compiler *c, const rp_terms *terms, const rp_json *value,
                              int32_t *automaton, bool *valid) {
    size_t size;
    const char *text = rp_json_string(value, &size);
    *valid = true;
    if (type_of(value) & (RP_TYPE_ARRAY | RP_TYPE_OBJECT)) {
        return rp_terms_ignore_rest(&c->reader, terms, type_of(value), true);
    }
    if (!text) return RP_OK;
    rp_string_spec spec;
    if (*automaton < 0) RP_TRY(rp_compile_string_terms(c, terms, &spec, automaton));
    *valid = rp_strings_include(c, *automaton, text, size);
    return RP_OK;
}

rp_status rp_terms_admit_name(rp_compiler *c, const rp_terms *terms, const char *name, bool *out) {
    rp_effort *effort = c->reader.effort;
    const int32_t index = rp_terms_find_enum(terms);
    bool listed = index < 0;
    const rp_json *value;
    for (size_t i = 0;
         !listed && rp_terms_listed(terms, index, i, &value) && rp_effort_spend(effort, 4); i++) {
        listed = rp_json_equals(value, name) && rp_terms_admit(effort, terms, index, value);
    }
    *out = listed;
    if (!listed || (terms->count == 0 && !rp_form_limits_names(c->form))) return RP_OK;
    rp_string_spec spec;
    int32_t automaton;
    RP_TRY(rp_compile_string_terms(c, terms, &spec, &automaton));
    *out = rp_strings_include(c, automaton, name, strlen(name));
    return RP_OK;
}

rp_status rp_compile_enum(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out) {
    rp_effort *effort = c->reader.effort;
    const int32_t index = rp_terms_find_enum(terms);
    RP_LIST(rp_buffer) texts = {0};
    rp_status status = RP_OK;
    int32_t automaton = -1, n_reordered = 0;
    *out = RP_FAIL;
    const rp_json *value;
    for (size_t i = 0; status == RP_OK && rp_terms_listed(terms, index, i, &value); i++) {
        bool valid =
            type_of(value) & rp_form_types(c->form) && rp_terms_admit(effort, terms, index, value);
        if (valid) status = check_listed(c, terms, value, &automaton, &valid);
        rp_buffer text = {0};
        /* A string without escapes may hold a NUL, which the tree cannot. */
        valid = valid && spell(c, c->form, value, 0, &text) &&
                strlen(rp_buffer_string(&text)) == text.size;
        if (text.failed) effort->status = RP_NO_MEMORY;
        rp_effort_spend(effort, text.capacity);
        const bool reorders = valid && n_reordered < MAX_REORDERED && has_members_to_reorder(value);
        if (reorders) *out = rp_state_fork(c->builder, *out, write_in_any_order(c, c->form, value));
        n_reordered += reorders;
        if (!valid || reorders || !RP_LIST_PUSH(effort, texts, text)) rp_buffer_free(&text);
    }
    if (texts.count > 0) {
        qsort(texts.items, texts.count, sizeof *texts.items, in_order);
        *out = rp_state_fork(c->builder, *out, write_tree(c->builder, texts.items, texts.count, 0));
    }
    for (size_t i = 0; i < texts.count; i++) rp_buffer_free(&texts.items[i]);
    rp_free(texts.items);
    return status;
}

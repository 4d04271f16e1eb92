#include "grammar/terms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/bounds.h"
#include "grammar/formats.h"

enum { MAX_CHAIN = 64 }; /* of $ref and allOf, with no value in between */

typedef enum {
    ANY,
    FLAG,
    COUNT,
    NUMBER,
    BOUND,
    TEXT,
    LIST,
    NAMES,
    SCHEMA,
    SCHEMAS,
    MAP,
    ITEMS
} form;

static const char *const form_names[] = {
    [FLAG] = "true or false",
    [COUNT] = "an integer of at least 0",
    [NUMBER] = "a number",
    [BOUND] = "a number",
    [TEXT] = "a string",
    [LIST] = "an array",
    [NAMES] = "an array of strings",
    [SCHEMA] = "a schema",
    [SCHEMAS] = "an array of schemas",
    [MAP] = "an object of schemas",
    [ITEMS] = "a schema",
};

typedef struct {
    const char *name;
    form form;
    unsigned types; /* on which it bears; 0 if it only leads to other terms */
    bool ignored;
} keyword;

/* Any other word is an annotation. */
static const keyword keywords[] = {
    {"type", ANY, 0, false},
    {"$ref", TEXT, 0, false},
    {"allOf", SCHEMAS, 0, false},
    {"anyOf", SCHEMAS, 0, false},
    {"oneOf", SCHEMAS, 0, false},
    {"nullable", FLAG, 0, false},
    {"enum", LIST, RP_TYPE_ANY, false},
    {"const", ANY, RP_TYPE_ANY, false},
    {"discriminator", ANY, RP_TYPE_ANY, false},
    {"minimum", NUMBER, RP_TYPE_NUMBER, false},
    {"maximum", NUMBER, RP_TYPE_NUMBER, false},
    {"exclusiveMinimum", BOUND, RP_TYPE_NUMBER, false},
    {"exclusiveMaximum", BOUND, RP_TYPE_NUMBER, false},
    {"minLength", COUNT, RP_TYPE_STRING, false},
    {"maxLength", COUNT, RP_TYPE_STRING, false},
    {"pattern", TEXT, RP_TYPE_STRING, false},
    {"format", TEXT, RP_TYPE_STRING, false},
    {"items", ITEMS, RP_TYPE_ARRAY, false},
    {"prefixItems", SCHEMAS, RP_TYPE_ARRAY, false},
    {"additionalItems", SCHEMA, RP_TYPE_ARRAY, false},
    {"minItems", COUNT, RP_TYPE_ARRAY, false},
    {"maxItems", COUNT, RP_TYPE_ARRAY, false},
    {"properties", MAP, RP_TYPE_OBJECT, false},
    {"required", NAMES, RP_TYPE_OBJECT, false},
    {"additionalProperties", SCHEMA, RP_TYPE_OBJECT, false},
    {"patternProperties", MAP, RP_TYPE_OBJECT, false},
    {"propertyNames", SCHEMA, RP_TYPE_OBJECT, false},
    {"minProperties", COUNT, RP_TYPE_OBJECT, false},
    {"maxProperties", COUNT, RP_TYPE_OBJECT, false},
    {"not", ANY, RP_TYPE_ANY, true},
    {"if", ANY, RP_TYPE_ANY, true},
    {"$dynamicRef", ANY, RP_TYPE_ANY, true},
    {"$recursiveRef", ANY, RP_TYPE_ANY, true},
    {"multipleOf", ANY, RP_TYPE_NUMBER, true},
    {"uniqueItems", FLAG, RP_TYPE_ARRAY, true},
    {"contains", ANY, RP_TYPE_ARRAY, true},
    {"unevaluatedItems", ANY, RP_TYPE_ARRAY, true},
    {"dependencies", ANY, RP_TYPE_OBJECT, true},
    {"dependentRequired", ANY, RP_TYPE_OBJECT, true},
    {"dependentSchemas", ANY, RP_TYPE_OBJECT, true},
    {"unevaluatedProperties", ANY, RP_TYPE_OBJECT, true},
};

bool rp_schema_is_keyword(const char *word) {
    for (size_t i = 0; i < RP_COUNT(keywords); i++) {
        if (strcmp(word, keywords[i].name) == 0) return true;
    }
    return false;
}

static bool is_schema(const rp_json *json) {
    return rp_json_type_of(json) == RP_JSON_OBJECT || rp_json_type_of(json) == RP_JSON_BOOL;
}

static bool has_form(const rp_json *value, form wanted) {
    const rp_json_type type = rp_json_type_of(value);
    double number;
    switch (wanted) {
    case ANY: return true;
    case FLAG: return type == RP_JSON_BOOL;
    case COUNT: return rp_json_number(value, &number) && number >= 0 && number == trunc(number);
    case NUMBER: return rp_json_number(value, &number);
    case BOUND: return type == RP_JSON_BOOL || rp_json_number(value, &number);
    case TEXT: return type == RP_JSON_STRING;
    case LIST: return type == RP_JSON_ARRAY;
    case SCHEMA: return is_schema(value);
    case ITEMS: return is_schema(value) || has_form(value, SCHEMAS);
    default: break;
    }
    rp_json_member member = {0};
    for (size_t i = 0; i < rp_json_count(value); i++) {
        const rp_json *item = rp_json_next(value, &member) ? member.value : rp_json_at(value, i);
        if (!has_form(item, wanted == NAMES ? TEXT : SCHEMA)) return false;
    }
    return type == (wanted == MAP ? RP_JSON_OBJECT : RP_JSON_ARRAY);
}

static rp_status read_types(const rp_schema_reader *reader, const rp_json *schema,
                            rp_terms *terms) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"null", RP_TYPE_NULL},       {"boolean", RP_TYPE_BOOLEAN},
                 {"integer", RP_TYPE_INTEGER}, {"number", RP_TYPE_NUMBER},
                 {"string", RP_TYPE_STRING},   {"array", RP_TYPE_ARRAY},
                 {"object", RP_TYPE_OBJECT}};
    const rp_json *value = rp_json_get(schema, "type");
    if (!value) return RP_OK;
    const bool is_list = rp_json_type_of(value) == RP_JSON_ARRAY;
    unsigned types = 0;
    for (size_t i = 0; i < (is_list ? rp_json_count(value) : 1); i++) {
        const rp_json *name = is_list ? rp_json_at(value, i) : value;
        size_t k = 0;
        while (k < RP_COUNT(names) && !rp_json_equals(name, names[k].name)) k++;
        if (k == RP_COUNT(names)) {
            return rp_schema_fail(reader, RP_INVALID, schema, "type", "must be ",
                                  "null, boolean, integer, number, string, array or object");
        }
        types |= names[k].types;
    }
    terms->types &= types;
    terms->typed = true;
    return RP_OK;
}

/* One step of a JSON pointer in a URI's fragment, from just after its slash. */
static const rp_json *follow_step(const rp_json *from, const char **pointer) {
    char name[1024];
    size_t size = 0;
    const char *at = *pointer;
    for (; *at && *at != '/'; at++) {
        if (size == sizeof name - 1) return NULL;
        char c = *at;
        if (c == '%' && at[1] && at[2]) {
            const char hex[] = {at[1], at[2], 0};
            c = (char)strtol(hex, NULL, 16);
            at += 2;
        } else if (c == '~' && (at[1] == '0' || at[1] == '1')) {
            c = *++at == '0' ? '~' : '/';
        }
        name[size++] = c;
    }
    name[size] = 0;
    *pointer = at;
    if (rp_json_type_of(from) != RP_JSON_ARRAY) return rp_json_get(from, name);
    char *end;
    const size_t index = strtoul(name, &end, 10);
    return size && !*end ? rp_json_at(from, index) : NULL;
}

static const rp_json *resolve(const rp_json *root, const char *reference) {
    if (*reference++ != '#') return NULL;
    while (root && *reference == '/') {
        reference++;
        root = follow_step(root, &reference);
    }
    return *reference ? NULL : root;
}

static rp_status push(const rp_schema_reader *reader, rp_terms *terms, rp_term_kind kind,
                      const rp_json *schema) {
    for (int32_t i = 0; i < terms->count; i++) {
        if (terms->schemas[i] == schema && terms->kinds[i] == kind) return RP_OK;
    }
    if (terms->count == RP_MAX_TERMS) {
        return rp_schema_fail(reader, RP_INVALID, schema, "allOf", "joins too many schemas", "");
    }
    terms->kinds[terms->count] = kind;
    terms->schemas[terms->count++] = schema;
    return RP_OK;
}

static rp_status check_forms(const rp_schema_reader *reader, const rp_json *schema, bool *has_own) {
    for (size_t i = 0; i < RP_COUNT(keywords); i++) {
        const keyword *k = &keywords[i];
        if (!rp_json_has(schema, k->name)) continue;
        const rp_json *value = rp_json_get(schema, k->name);
        size_t size;
        rp_json_string(value, &size);
        rp_effort_spend(reader->effort, size + 4 * rp_json_count(value));
        if (value && !has_form(value, k->form)) {
            return rp_schema_fail(reader, RP_INVALID, schema, k->name, "must be ",
                                  form_names[k->form]);
        }
        *has_own |= k->types != 0;
    }
    rp_effort_spend(reader->effort, 8 * RP_COUNT(keywords));
    return rp_effort_check(reader->effort, reader->err);
}

static rp_status add(const rp_schema_reader *reader, rp_terms *terms, const rp_json *schema,
                     bool may_be_null, int depth) {
    if (rp_json_type_of(schema) != RP_JSON_OBJECT) {
        if (schema && !rp_json_is_true(schema)) terms->types = 0;
        return RP_OK;
    }
    bool has_own = false;
    RP_TRY(check_forms(reader, schema, &has_own));
    if (may_be_null && rp_json_is_true(rp_json_get(schema, "nullable"))) {
        return push(reader, terms, RP_TERM_NULLABLE, schema);
    }
    RP_TRY(read_types(reader, schema, terms));
    const rp_json *negated = rp_json_get(schema, "not"), *all = rp_json_get(schema, "allOf");
    if (rp_json_is_true(negated) ||
        (rp_json_type_of(negated) == RP_JSON_OBJECT && rp_json_count(negated) == 0)) {
        terms->types = 0;
    }
    const char *reference = rp_json_string(rp_json_get(schema, "$ref"), NULL);
    if (reference) {
        const rp_json *target = resolve(reader->root, reference);
        if (!is_schema(target)) {
            return rp_schema_fail(
                reader, RP_INVALID, schema, "$ref",
                "must point to a schema within this one, as #/$defs/NAME does, not to ", reference);
        }
        if (depth >= MAX_CHAIN) {
            return rp_schema_fail(reader, RP_INVALID, schema, "$ref", "leads in a circle", "");
        }
        RP_TRY(add(reader, terms, target, true, depth + 1));
    }
    for (size_t i = 0; i < rp_json_count(all); i++) {
        RP_TRY(add(reader, terms, rp_json_at(all, i), true, depth + 1));
    }
    if (has_own) RP_TRY(push(reader, terms, RP_TERM_KEYWORDS, schema));
    if (rp_json_get(schema, "anyOf")) RP_TRY(push(reader, terms, RP_TERM_ANY_OF, schema));
    return rp_json_get(schema, "oneOf") ? push(reader, terms, RP_TERM_ONE_OF, schema) : RP_OK;
}

rp_status rp_terms_add(const rp_schema_reader *reader, rp_terms *terms, const rp_json *schema) {
    const rp_terms before = *terms;
    const rp_status status = add(reader, terms, schema, true, 0);
    if (!rp_schema_forgive(reader, status, schema)) return status;
    *terms = before;
    return RP_OK;
}

const rp_json *rp_terms_get(const rp_terms *terms, int32_t index, const char *word) {
    return terms->kinds[index] == RP_TERM_KEYWORDS ? rp_json_get(terms->schemas[index], word)
                                                   : NULL;
}

void rp_terms_counts(const rp_terms *terms, const char *least_keyword, const char *most_keyword,
                     int32_t *least, int32_t *most) {
    *least = 0;
    *most = INT32_MAX;
    for (int32_t i = 0; i < terms->count; i++) {
        double count;
        if (rp_json_number(rp_terms_get(terms, i, least_keyword), &count)) {
            *least = (int32_t)fmax(*least, fmin(count, INT32_MAX - 1));
        }
        if (rp_json_number(rp_terms_get(terms, i, most_keyword), &count)) {
            *most = (int32_t)fmin(*most, count);
        }
    }
}

unsigned rp_terms_meant_types(const rp_terms *terms) {
    unsigned meant = 0;
    for (int32_t i = 0; i < terms->count && !terms->typed; i++) {
        for (const keyword *k = keywords; k < keywords + RP_COUNT(keywords); k++) {
            const rp_json *value = rp_terms_get(terms, i, k->name);
            if (k->types == RP_TYPE_ANY || !value) continue;
            /* An unknown format, such as "int64", need not be one of strings. */
            if (strcmp(k->name, "format") == 0 && !rp_format_find(rp_json_string(value, NULL))) {
                continue;
            }
            meant |= k->types & terms->types; /* gcc 12.2 miscompiles this & in the last line */
        }
    }
    return meant ? meant : terms->types;
}

int32_t rp_terms_find_choice(const rp_terms *terms) {
    for (int32_t i = 0; i < terms->count; i++) {
        if (terms->kinds[i] != RP_TERM_KEYWORDS) return i;
    }
    return -1;
}

static const rp_json *branches_of(const rp_terms *terms, int32_t index) {
    const bool is_any = terms->kinds[index] == RP_TERM_ANY_OF;
    return rp_json_get(terms->schemas[index], is_any ? "anyOf" : "oneOf");
}

size_t rp_terms_count_branches(const rp_terms *terms, int32_t index) {
    return terms->kinds[index] == RP_TERM_NULLABLE ? 2 : rp_json_count(branches_of(terms, index));
}

rp_status rp_terms_branch(const rp_schema_reader *reader, const rp_terms *terms, int32_t index,
                          size_t branch, rp_terms *out) {
    *out = (rp_terms){.types = terms->types, .typed = terms->typed};
    for (int32_t i = 0; i < terms->count; i++) {
        if (i != index) RP_TRY(push(reader, out, terms->kinds[i], terms->schemas[i]));
    }
    if (terms->kinds[index] != RP_TERM_NULLABLE) {
        return rp_terms_add(reader, out, rp_json_at(branches_of(terms, index), branch));
    }
    if (branch == 0) return add(reader, out, terms->schemas[index], false, 0);
    out->types &= RP_TYPE_NULL;
    return RP_OK;
}

rp_status rp_terms_of_member(const rp_schema_reader *reader, const rp_terms *terms,
                             const char *name, const uint32_t *matched, rp_terms *out) {
    *out = (rp_terms){.types = RP_TYPE_ANY};
    uint32_t bits = matched ? *matched : 0;
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *own = name ? rp_json_get(rp_terms_get(terms, i, "properties"), name) : NULL;
        const rp_json *patterns = rp_terms_get(terms, i, "patternProperties");
        bool is_additional = !own && (matched || rp_json_count(patterns) == 0);
        RP_TRY(rp_terms_add(reader, out, own));
        for (rp_json_member member = {0}; bits && rp_json_next(patterns, &member); bits >>= 1) {
            if (!(bits & 1)) continue;
            RP_TRY(rp_terms_add(reader, out, member.value));
            is_additional = false;
        }
        if (!is_additional) continue;
        RP_TRY(rp_terms_add(reader, out, rp_terms_get(terms, i, "additionalProperties")));
    }
    return RP_OK;
}

/* Before 2020, a tuple was an array under "items", and the rest was under "additionalItems". */
static const rp_json *prefix_of(const rp_terms *terms, int32_t index, const rp_json **rest) {
    const rp_json *items = rp_terms_get(terms, index, "items");
    const bool is_tuple = rp_json_type_of(items) == RP_JSON_ARRAY;
    *rest = is_tuple ? rp_terms_get(terms, index, "additionalItems") : items;
    return is_tuple ? items : rp_terms_get(terms, index, "prefixItems");
}

rp_status rp_terms_of_item(const rp_schema_reader *reader, const rp_terms *terms, size_t index,
                           rp_terms *out) {
    *out = (rp_terms){.types = RP_TYPE_ANY};
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *rest, *own = rp_json_at(prefix_of(terms, i, &rest), index);
        RP_TRY(rp_terms_add(reader, out, own ? own : rest));
    }
    return RP_OK;
}

size_t rp_terms_count_prefix(const rp_terms *terms) {
    size_t most = 0;
    for (int32_t i = 0; i < terms->count; i++) {
        const rp_json *rest;
        const size_t count = rp_json_count(prefix_of(terms, i, &rest));
        if (count > most) most = count;
    }
    return most;
}

const char *rp_terms_required(const rp_terms *terms, int32_t index, size_t which) {
    const rp_json *names = rp_terms_get(terms, index, "required");
    if (which != rp_json_count(names)) return rp_json_string(rp_json_at(names, which), NULL);
    return rp_json_string(rp_json_get(rp_terms_get(terms, index, "discriminator"), "propertyName"),
                          NULL);
}

rp_status rp_terms_ignore_rest(const rp_schema_reader *reader, const rp_terms *terms,
                               unsigned types, bool all) {
    for (int32_t i = 0; i < terms->count; i++) {
        for (const keyword *k = keywords; k < keywords + RP_COUNT(keywords); k++) {
            if (!(k->types & types) || !(all ? k->types != RP_TYPE_ANY : k->ignored)) continue;
            const rp_json *value = rp_terms_get(terms, i, k->name);
            if (!value || (k->form == FLAG && !rp_json_is_true(value))) continue;
            RP_TRY(rp_schema_ignore(reader, terms->schemas[i], k->name,
                                    all ? "it stands beside an array or object in 'enum'" : ""));
        }
    }
    return RP_OK;
}

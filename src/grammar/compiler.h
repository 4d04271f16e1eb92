/* grammar/compiler.h: what the files that turn one schema into rules share. */
#ifndef RP_GRAMMAR_COMPILER_H
#define RP_GRAMMAR_COMPILER_H

#include "grammar/numbers.h"
#include "grammar/terms.h"

enum { RP_RULE_BUCKETS = 1024 };

/* Where a value stands, which decides how it is written. */
typedef enum {
    RP_FORM_JSON,
    RP_FORM_CALL,         /* the object of an XML or Python call's arguments, and their names */
    RP_FORM_XML_STRING,   /* a parameter's value if it is a string, with the line break after it */
    RP_FORM_XML_TYPED,    /* the same if it is anything else, without that line break */
    RP_FORM_KEYWORD,      /* an argument of a Python call */
    RP_FORM_REPR,         /* a list as Python prints it, and all within */
    RP_FORM_GEMMA,        /* a value at any depth of a Gemma 4 call */
    RP_FORM_GEMMA_OBJECT, /* an object there, and its names */
} rp_form;

typedef struct {
    rp_terms terms;
    rp_form form;
    rp_grammar_part rule;
    size_t earlier; /* in its bucket, plus 1 */
} rp_value_rule;

typedef struct rp_number_rule {
    rp_number_range range;
    rp_grammar_part rule;
} rp_number_rule;

typedef struct {
    rp_grammar_builder *builder;
    rp_schema_reader reader;
    unsigned flags;
    bool canonical;
    rp_form form;                  /* of the rule that is being filled in */
    rp_grammar_part whole;         /* the root's rule */
    const rp_json *parameters;     /* the root, under RP_SCHEMA_OBJECT */
    RP_LIST(rp_value_rule) values; /* equal terms in one form get one rule */
    size_t buckets[RP_RULE_BUCKETS];
} rp_compiler;

/* spelling.c */

/* The form of an array or object that stands in `form`. */
rp_form rp_form_of_container(const rp_compiler *c, rp_form form, bool is_object);

/* The form of the items or the members' values of a container whose form is `form`. */
rp_form rp_form_of_item(rp_form form);

/* What stands between items, and after a name with its closer, under canonical spacing. */
const char *rp_form_comma(rp_form form);
const char *rp_form_colon(rp_form form);

rp_quoting rp_form_quoting(const rp_compiler *c, rp_form form);
unsigned rp_form_types(rp_form form);

/* `word` is "true", "false" or "null". */
const char *rp_form_word(const rp_compiler *c, rp_form form, const char *word);

/* Whether the form's names have no escapes, so that some cannot be written. */
static inline bool rp_form_limits_names(rp_form form) {
    return form == RP_FORM_CALL || form == RP_FORM_GEMMA_OBJECT;
}

/* Appends the string with its opening and its closer. */
void rp_form_spell_string(const rp_compiler *c, rp_form form, rp_slice text, rp_buffer *out);

/* schema.c: the rule for a value under these terms. It is filled in later, so schemas may recur. */
rp_grammar_part rp_compile_value(rp_compiler *c, const rp_terms *terms, rp_form form);

/* Like rp_terms_branch. It also refuses or notes a "oneOf" whose branches may overlap. */
rp_status rp_compile_branch(rp_compiler *c, const rp_terms *terms, int32_t choice, size_t index,
                            rp_terms *out);

/* The rest take terms that have no alternatives, and ignore their types. They write the compiler's
 * form. */

/* scalars.c */

rp_grammar_part rp_compile_number(rp_compiler *c, const rp_terms *terms, bool whole);
bool rp_terms_leave_no_number(const rp_terms *terms);
bool rp_terms_bound(const rp_terms *terms, const rp_json *value);

/* string_rules.c */

typedef struct {
    const char *text;
    size_t size;
    bool negated;
    /* Where it came from, if it may be ignored by itself. */
    const rp_json *schema;
    const char *keyword;
} rp_pattern;

/* What a string must be. */
typedef struct {
    int32_t least, most; /* code points */
    rp_pattern patterns[1 + 2 * RP_MAX_TERMS + RP_MAX_NAME_PATTERNS];
    int32_t n_patterns;
    const char *const *excluded;
    size_t n_excluded;
} rp_string_spec;

/* Gives the index of the automaton, or sets *fault to what its patterns have that prevents one. */
rp_status rp_compile_automaton(rp_compiler *c, const rp_string_spec *spec, int32_t *out,
                               const char **fault);

/* Gives as much of what the terms ask of a string as can be enforced, and its automaton. */
rp_status rp_compile_string_terms(rp_compiler *c, const rp_terms *terms, rp_string_spec *spec,
                                  int32_t *automaton);

bool rp_strings_exist(const rp_compiler *c, int32_t automaton);
bool rp_strings_include(rp_compiler *c, int32_t automaton, const char *text, size_t size);

/* The state at the opening quote. `kind` is RP_STATE_STRING or RP_STATE_KEY. */
int32_t rp_compile_string(rp_compiler *c, rp_state_kind kind, int32_t automaton, int32_t next);

/* containers.c */

typedef struct {
    const char *name; /* or NULL for any of the automaton's strings */
    int32_t automaton;
    rp_grammar_part value; /* of an XML parameter: as anything but a string */
    bool required;
    int32_t rank;           /* rises in the order of the schema */
    rp_grammar_part string; /* only of an XML parameter */
} rp_member_rule;

/* Gives the rule its value. */
void rp_compile_member_value(rp_compiler *c, const rp_terms *terms, rp_member_rule *rule);

/* An object of at most `most` members, which leaves room for the required ones. The named rules
 * come first and differ, and no automaton has their names. */
rp_grammar_part rp_compile_members(rp_compiler *c, const rp_member_rule *rules, size_t count,
                                   bool needs_one, int32_t most);

rp_status rp_compile_array(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out);

/* objects.c */

rp_status rp_compile_object(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out);

/* enums.c */

/* The first term with "const" or "enum", or -1; and the values that it lists, one at a time. */
int32_t rp_terms_find_enum(const rp_terms *terms);
bool rp_terms_listed(const rp_terms *terms, int32_t index, size_t which, const rp_json **out);

/* Whether a value listed by term `index` also meets the types, the bounds and the other lists. */
bool rp_terms_admit(rp_effort *effort, const rp_terms *terms, int32_t index, const rp_json *value);

/* Whether a member's name meets the terms of "propertyNames". */
rp_status rp_terms_admit_name(rp_compiler *c, const rp_terms *terms, const char *name, bool *out);

rp_status rp_compile_enum(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out);

#endif

/* decode/grammar/compiler.h: what the files that turn one schema into rules share. */
#ifndef RP_DECODE_GRAMMAR_COMPILER_H
#define RP_DECODE_GRAMMAR_COMPILER_H

#include "decode/grammar/numbers.h"
#include "decode/grammar/terms.h"

enum { RP_RULE_BUCKETS = 1024 };

typedef struct {
    rp_terms terms;
    rp_grammar_part rule;
    size_t earlier; /* in its bucket, plus 1 */
} rp_value_rule;

typedef struct {
    rp_number_range range;
    rp_grammar_part rule;
} rp_number_rule;

typedef struct {
    rp_buffer key;
    int32_t index; /* among the grammar's strings */
} rp_known_string;

typedef struct {
    rp_grammar_builder *builder;
    rp_schema_reader reader;
    bool canonical;
    const rp_json *parameters; /* the root, under RP_SCHEMA_OBJECT */
    /* What is the same is made once. */
    RP_LIST(rp_value_rule) values;
    RP_LIST(rp_number_rule) numbers;
    RP_LIST(rp_known_string) strings;
    size_t buckets[RP_RULE_BUCKETS];
} rp_compiler;

/* schema.c: the rule for a value under these terms. It is filled in later, so schemas may recur. */
rp_grammar_part rp_compile_value(rp_compiler *c, const rp_terms *terms);

/* The rest take terms that have no alternatives, and ignore their types. */

/* scalars.c */

rp_grammar_part rp_compile_number(rp_compiler *c, const rp_terms *terms, bool whole);
bool rp_terms_leave_no_number(const rp_terms *terms);
bool rp_terms_bound(const rp_terms *terms, const rp_json *value);

/* Gives the index of the automaton for the terms' strings, less the `excluded` ones. */
rp_status rp_compile_automaton(rp_compiler *c, const rp_terms *terms, const char *const *excluded,
                               size_t n_excluded, int32_t *out);
rp_grammar_part rp_compile_string(rp_compiler *c, int32_t automaton);

/* containers.c */

rp_status rp_compile_array(rp_compiler *c, const rp_terms *terms, rp_grammar_part *out);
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

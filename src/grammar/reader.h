/* grammar/reader.h: one schema while it is read, and what is said about its keywords. */
#ifndef RP_GRAMMAR_READER_H
#define RP_GRAMMAR_READER_H

#include "grammar/network.h"

/* The keywords of this schema that are in the grammar's list already. Starts as {0}. */
typedef struct {
    struct {
        const rp_json *schema;
        const char *keyword;
    } items[RP_MAX_UNENFORCED];
    size_t count;
    size_t n_searched; /* values that were passed on the way to their paths */
} rp_noted_keywords;

typedef struct {
    const rp_json *root;
    const char *tool; /* or NULL */
    bool strict;
    rp_grammar_builder *builder;
    rp_effort *effort;
    rp_noted_keywords *noted;
    rp_error *err;
} rp_schema_reader;

/* Fails with "'KEYWORD' at PATH PROBLEM" and the detail. `schema` is the one with the keyword. */
rp_status rp_schema_fail(const rp_schema_reader *reader, rp_status status, const rp_json *schema,
                         const char *keyword, const char *problem, const char *detail);

/* For a keyword that is not enforced, and `why` (which may be empty). A strict reader fails, and
 * any other adds it to the grammar's list. `keyword` must outlive the reader. */
rp_status rp_schema_ignore(const rp_schema_reader *reader, const rp_json *schema,
                           const char *keyword, const char *why);

/* For a failure to read `schema`, whose message is in `err`. Within a loose tool's schema, a
 * malformed part allows any value: this adds it to the grammar's list, and returns true. */
bool rp_schema_forgive(const rp_schema_reader *reader, rp_status status, const rp_json *schema);

#endif

/* grammar/terms.h: what a schema says of one value, as a list of terms that must all hold.
 *
 * $ref and allOf only add terms, so merging them takes no more than reading each keyword from all
 * of the terms. A term with alternatives is replaced by each of them in turn. */
#ifndef RP_GRAMMAR_TERMS_H
#define RP_GRAMMAR_TERMS_H

#include "grammar/reader.h"

enum { RP_MAX_TERMS = 24, RP_MAX_NAME_PATTERNS = 16 };

enum {
    RP_TYPE_NULL = 1,
    RP_TYPE_BOOLEAN = 2,
    RP_TYPE_INTEGER = 4,
    RP_TYPE_FRACTION = 8, /* the numbers that are not integers */
    RP_TYPE_STRING = 16,
    RP_TYPE_ARRAY = 32,
    RP_TYPE_OBJECT = 64,
    RP_TYPE_NUMBER = RP_TYPE_INTEGER | RP_TYPE_FRACTION,
    RP_TYPE_ANY = 127,
};

typedef enum { RP_TERM_KEYWORDS, RP_TERM_ANY_OF, RP_TERM_ONE_OF, RP_TERM_NULLABLE } rp_term_kind;

/* Starts as {.types = ...}. */
typedef struct {
    unsigned types; /* that the value may have */
    bool typed;     /* a term has named them */
    int32_t count;
    uint8_t kinds[RP_MAX_TERMS];
    const rp_json *schemas[RP_MAX_TERMS];
} rp_terms;

/* Whether the word constrains a value, enforced or not. Any other word is an annotation. */
bool rp_schema_is_keyword(const char *word);

/* Checks the form of the schema's own keywords, and adds what it says. NULL says nothing. */
rp_status rp_terms_add(const rp_schema_reader *reader, rp_terms *terms, const rp_json *schema);

/* A keyword of term `index`, or NULL. */
const rp_json *rp_terms_get(const rp_terms *terms, int32_t index, const char *keyword);

/* The narrowest of the counts that the terms give under two keywords. */
void rp_terms_counts(const rp_terms *terms, const char *least_keyword, const char *most_keyword,
                     int32_t *least, int32_t *most);

/* The types to write. Where none is named, they are those that the keywords speak of. */
unsigned rp_terms_meant_types(const rp_terms *terms);

/* The first term with alternatives, or -1; their number; and the terms with one in its place. */
int32_t rp_terms_find_choice(const rp_terms *terms);
size_t rp_terms_count_branches(const rp_terms *terms, int32_t index);
rp_status rp_terms_branch(const rp_schema_reader *reader, const rp_terms *terms, int32_t index,
                          size_t branch, rp_terms *out);

/* The terms of an object's member, or with a `name` of NULL of one that no term names. `matched`
 * has a bit for each of the terms' "patternProperties" in turn, which is set if the name matches.
 * If it is NULL they are left out, and so is "additionalProperties" beside them, which depends on
 * them. */
rp_status rp_terms_of_member(const rp_schema_reader *reader, const rp_terms *terms,
                             const char *name, const uint32_t *matched, rp_terms *out);
rp_status rp_terms_of_item(const rp_schema_reader *reader, const rp_terms *terms, size_t index,
                           rp_terms *out);

/* How many items have schemas of their own. */
size_t rp_terms_count_prefix(const rp_terms *terms);

/* The names that term `index` requires, one at a time from 0; NULL after the last. A union's
 * discriminator is among them: without it, nothing would tell the alternatives apart. */
const char *rp_terms_required(const rp_terms *terms, int32_t index, size_t which);

/* Calls rp_schema_ignore for each keyword on these types that is never enforced; with `all`, for
 * every keyword that is on these types alone. */
rp_status rp_terms_ignore_rest(const rp_schema_reader *reader, const rp_terms *terms,
                               unsigned types, bool all);

#endif

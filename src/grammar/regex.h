/* grammar/regex.h: conditions on a string, as one nondeterministic automaton over code
 * points. Patterns have the syntax of ECMA-262, and match anywhere unless they are anchored. */
#ifndef RP_GRAMMAR_REGEX_H
#define RP_GRAMMAR_REGEX_H

#include "grammar/charset.h"

enum { RP_MAX_CONDITIONS = 32, RP_MAX_PATTERN_SIZE = 8192 };

typedef enum {
    RP_REGEX_SET,   /* takes a character of set `other` */
    RP_REGEX_FORK,  /* goes on at `next` and at `other` */
    RP_REGEX_BEGIN, /* ^ */
    RP_REGEX_END,   /* $ */
    RP_REGEX_MATCH,
} rp_regex_kind;

typedef struct {
    uint8_t kind, condition;
    int32_t next, other;
} rp_regex_state;

typedef struct {
    int32_t start;
    bool searches; /* a match may begin anywhere */
    bool negated;
} rp_condition;

/* Starts as {.effort = ..., .least = ..., .most = ...}, which allows any string of that length. */
typedef struct {
    rp_effort *effort;
    int32_t least, most; /* code points */
    RP_LIST(rp_regex_state) states;
    RP_LIST(rp_charset) sets;
    rp_condition conditions[RP_MAX_CONDITIONS];
    int32_t n_conditions;
} rp_regex;

/* The string must also match this pattern, which is valid UTF-8; or with `negated` must not.
 * Returns NULL, or else what in the pattern stands in the way; the regex can then only be freed. */
const char *rp_regex_require(rp_regex *regex, const char *pattern, size_t size, bool negated);

/* The string must be none of these. Only as the first condition. */
void rp_regex_exclude(rp_regex *regex, const char *const *words, size_t count);

void rp_regex_free(rp_regex *regex);

#endif

/* grammar/charset.h: sets of code points, as ranges that include both ends. */
#ifndef RP_GRAMMAR_CHARSET_H
#define RP_GRAMMAR_CHARSET_H

#include "grammar/effort.h"

enum { RP_FIRST_SURROGATE = 0xD800, RP_LAST_SURROGATE = 0xDFFF, RP_LAST_CODE = 0x10FFFF };

typedef struct {
    int32_t low, high;
} rp_code_range;

/* Starts as {0}; its owner frees the items. */
typedef RP_LIST(rp_code_range) rp_charset;

void rp_charset_add(rp_effort *effort, rp_charset *set, int32_t low, int32_t high);

/* Sorts and joins the ranges. */
void rp_charset_tidy(rp_charset *set);
void rp_charset_invert(rp_effort *effort, rp_charset *set);

/* The set must be tidy. */
bool rp_charset_has(const rp_charset *set, int32_t code);

/* Adds \d, \s or \w, by its letter. Validators differ on these beyond ASCII. It adds what all of
 * them match, or with `wide` what any may match, which is the safe side where it is negated. */
void rp_charset_add_class(rp_effort *effort, rp_charset *set, char letter, bool wide);

/* Adds a general category of Unicode, such as "L" or "Lu". False if there is none of that name. */
bool rp_charset_add_category(rp_effort *effort, rp_charset *set, const char *name, size_t size);

#endif

/* grammar/formats.h: the values of "format", as patterns. */
#ifndef RP_GRAMMAR_FORMATS_H
#define RP_GRAMMAR_FORMATS_H

#include <stdint.h>

typedef struct {
    const char *name;
    /* Only valid strings match it, though not all of them. NULL if the format asks nothing. */
    const char *pattern;
    int32_t max_length; /* or 0 */
} rp_format;

/* NULL for an unknown one. */
const rp_format *rp_format_find(const char *name);

#endif

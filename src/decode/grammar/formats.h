/* decode/grammar/formats.h: the values of "format", as patterns. */
#ifndef RP_DECODE_GRAMMAR_FORMATS_H
#define RP_DECODE_GRAMMAR_FORMATS_H

/* A pattern that only valid strings match, though not all of them. It is empty for a format that
 * asks nothing of a string, and NULL for an unknown one. */
const char *rp_format_pattern(const char *name);

#endif

/* The shortcut for ASCII against the patterns that it stands for. */
#ifndef RP_TESTS_ASCII_CHECK_H
#define RP_TESTS_ASCII_CHECK_H

#include <stdbool.h>
#include <stddef.h>

/* Whether, at each character of valid UTF-8 and for each known pattern, the shortcut gives PCRE2's
 * match. It may decline only if the rest of the text goes beyond ASCII. */
bool ascii_matches_agree(const char *text, size_t size);

#endif

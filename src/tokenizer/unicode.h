/* tokenizer/unicode.h: character classes as the `tokenizers` package sees them.
 *
 * That package takes its regular expressions from Unicode 16, its digits from Unicode 17 and its
 * normalization from Unicode 9. The tables here make up the difference for a PCRE2 and a utf8proc
 * of Unicode 14 to 16. A test compares every code point with the package. */
#ifndef RP_TOKENIZER_UNICODE_H
#define RP_TOKENIZER_UNICODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

bool rp_unicode_is_space(int32_t code);
bool rp_unicode_is_number(int32_t code);

/* A regular expression's \w. */
bool rp_unicode_is_word(int32_t code);

/* Whether normalization must leave it alone, and move or join nothing across it. */
bool rp_unicode_is_inert(int32_t code);

/* The text that PCRE2 should see: each character that it may misjudge gives way to an old one of
 * the same category and size. Returns `text` if there is none, otherwise a copy that is kept in
 * `copy`, or NULL if memory ran out. */
const char *rp_unicode_for_patterns(const char *text, size_t size, rp_buffer *copy);

#endif
